"""Chat with a language model in ONNX form, from a hub or a folder.

pip install huggingface_hub jinja2 "tokenizers<1"
python chat.py "Why is the sky blue?"
python chat.py --model my-folder --file model.onnx
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import graphc
import numpy as np
from huggingface_hub import snapshot_download
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

Message = dict[str, str]


class Chat:
    """A model and its cache. Each answer reads only the tokens that the cache doesn't hold yet."""

    def __init__(self, folder: Path, file: str) -> None:
        settings = json.loads((folder / "tokenizer_config.json").read_text("utf-8"))
        source = settings.get("chat_template") or (folder / "chat_template.jinja").read_text(
            "utf-8"
        )
        templates = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        self.template = templates.from_string(source, globals=settings)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.end = self.tokenizer.token_to_id(settings["eos_token"])
        self.program = graphc.compile(
            folder / file,
            dims={"batch_size": 1},
            states={"present.*": "past_key_values.*"},
            last_rows=["logits"],
        )
        self.context = self.program.context()
        self.cached: list[int] = []

    def answer(self, messages: list[Message], most_tokens: int) -> Iterator[str]:
        """The pieces of the likeliest next message, a token at a time."""
        prompt = self.template.render(messages=messages, add_generation_prompt=True)
        tokens = self.tokenizer.encode(prompt, add_special_tokens=False).ids
        shared = 0
        while (
            shared < min(len(self.cached), len(tokens) - 1)
            and self.cached[shared] == tokens[shared]
        ):
            shared += 1
        self.context.truncate_states("past_sequence_length", shared)
        del self.cached[shared:]

        new, text = tokens[shared:], DecodeStream(skip_special_tokens=True)
        for _ in range(most_tokens):
            new = [int(self.logits(new).argmax())]
            if new[0] == self.end:
                return
            yield text.step(self.tokenizer, new[0]) or ""

    def logits(self, new: list[int]) -> np.ndarray:
        """Reads more tokens, and scores every token that could follow."""
        total = len(self.cached) + len(new)
        inputs = {
            "input_ids": np.array([new], np.int64),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(len(self.cached), total, dtype=np.int64)[None],
        }
        logits = self.context.run({name: inputs[name] for name in self.program.inputs})["logits"]
        self.cached += new
        return logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", nargs="*", help="default: each line of the standard input")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--file", default="onnx/model_q4.onnx", help="in the model's folder")
    parser.add_argument("--most-tokens", type=int, default=256, help="in each answer")
    options = parser.parse_args()
    folder = Path(options.model)
    if not folder.is_dir():
        files = [f"{options.file}*", "tokenizer*.json", "chat_template.jinja"]
        folder = Path(snapshot_download(options.model, allow_patterns=files))

    chat, messages = Chat(folder, options.file), []
    for question in options.questions or sys.stdin:
        messages.append({"role": "user", "content": question.strip()})
        answer = ""
        for piece in chat.answer(messages, options.most_tokens):
            print(piece, end="", flush=True)
            answer += piece
        print()
        messages.append({"role": "assistant", "content": answer})


if __name__ == "__main__":
    main()
