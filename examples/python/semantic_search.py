"""Find the paragraphs of some text files that are nearest in meaning to a question, with MiniLM.

pip install huggingface_hub "tokenizers<1"
python semantic_search.py "How do I stop a run that takes too long?" docs/*.md
"""

import argparse
import re
from pathlib import Path

import graphc
import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

BATCH = 16
MOST_TOKENS = 256

# A text's embedding is the sum of its tokens', without the padding, scaled to a length of 1.
POOL = """
fn main(tokens: f32[batch, seq, width], mask: i64[batch, seq]) -> (embeddings) {
  total = sum(tokens * f32(mask)[:, :, none], axes = 1)
  embeddings = total / sqrt(sum(total * total, axes = 1, keepdims = true))
}"""


def find(model: str, file: str) -> str:
    return str(Path(model, file)) if Path(model).is_dir() else hf_hub_download(model, file)


def embed(model: str, texts: list[str]) -> np.ndarray:
    """A unit vector for each text. One compilation serves every batch size and length."""
    tokenizer = Tokenizer.from_file(find(model, "tokenizer.json"))
    tokenizer.enable_truncation(MOST_TOKENS)
    tokenizer.enable_padding()
    encoder, pool = graphc.compile(find(model, "onnx/model.onnx")), graphc.compile(POOL)

    # Texts of like length share a batch, so that little of it is padding.
    order = np.argsort([len(text) for text in texts])
    embeddings = []
    for start in range(0, len(texts), BATCH):
        batch = tokenizer.encode_batch([texts[at] for at in order[start : start + BATCH]])
        mask = np.array([text.attention_mask for text in batch])
        tokens = encoder(
            input_ids=[text.ids for text in batch],
            token_type_ids=[text.type_ids for text in batch],
            attention_mask=mask,
        )
        embeddings.append(pool(tokens, mask))
    return np.concatenate(embeddings)[np.argsort(order)]


def paragraphs(path: Path) -> list[str]:
    parts = re.split(r"\n\s*\n", path.read_text(encoding="utf-8-sig"))
    return [" ".join(words) for part in parts if (words := part.split())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("question")
    parser.add_argument("files", nargs="+", type=Path, help="UTF-8 text")
    parser.add_argument("--top", type=int, default=3, help="how many paragraphs to show")
    parser.add_argument(
        "--model",
        default="Xenova/all-MiniLM-L6-v2",
        help="a name on the Hugging Face hub, or a folder with tokenizer.json and onnx/model.onnx",
    )
    options = parser.parse_args()

    try:
        places = [(path, text) for path in options.files for text in paragraphs(path)]
        embeddings = embed(options.model, [options.question] + [text for _, text in places])
    except (OSError, ValueError, graphc.Error) as error:
        parser.exit(1, f"{error}\n")
    scores = embeddings[1:] @ embeddings[0]
    for at in np.argsort(-scores)[: options.top]:
        path, text = places[at]
        print(f"{scores[at]:.2f}  {path}: {text}")


if __name__ == "__main__":
    main()
