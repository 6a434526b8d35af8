"""Add an embedding to each row of a folder of Parquet files, with Ray Data.

pip install "ray[data]" huggingface_hub "tokenizers<1"
python embed_parquet.py reviews/ embedded/ --column text --workers 4

It joins the cluster that RAY_ADDRESS names, or else starts one on this machine.
"""

import argparse
from pathlib import Path

import graphc
import numpy as np
import ray
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

BATCH = 32
MOST_TOKENS = 256


class Embedder:
    """Ray makes one in each worker, which unpickles the program once."""

    def __init__(self, encoder: graphc.Program, tokenizer: str, column: str) -> None:
        self.encoder, self.tokenizer, self.column = encoder, Tokenizer.from_str(tokenizer), column
        self.tokenizer.enable_truncation(MOST_TOKENS)
        self.tokenizer.enable_padding()

    def __call__(self, rows: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        texts = self.tokenizer.encode_batch([text or "" for text in rows[self.column]])
        mask = np.array([text.attention_mask for text in texts])
        tokens = self.encoder(
            input_ids=[text.ids for text in texts],
            token_type_ids=[text.type_ids for text in texts],
            attention_mask=mask,
        )
        sums = np.einsum("btw,bt->bw", tokens, mask.astype(np.float32))
        return rows | {"embedding": sums / np.linalg.norm(sums, axis=1, keepdims=True)}


def embed(
    rows: ray.data.Dataset, model: str, column: str, workers: int, embedder: type = Embedder
) -> ray.data.Dataset:
    def find(file: str) -> Path:
        return Path(model, file) if Path(model).is_dir() else Path(hf_hub_download(model, file))

    encoder = graphc.compile(find("onnx/model.onnx"), threads=1)
    return rows.map_batches(
        embedder,
        fn_constructor_args=(encoder, find("tokenizer.json").read_text("utf-8"), column),
        compute=ray.data.ActorPoolStrategy(size=workers),
        batch_size=BATCH,
        num_cpus=1,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", help="a folder of Parquet files")
    parser.add_argument("target", help="a folder for the results")
    parser.add_argument("--column", default="text")
    parser.add_argument(
        "--workers", type=int, default=1, help="each takes a CPU; leave one to read"
    )
    parser.add_argument(
        "--model",
        default="Xenova/all-MiniLM-L6-v2",
        help="a name on the Hugging Face hub, or a folder with tokenizer.json and onnx/model.onnx",
    )
    options = parser.parse_args()
    rows = ray.data.read_parquet(options.source)
    embed(rows, options.model, options.column, options.workers).write_parquet(options.target)


if __name__ == "__main__":
    main()
