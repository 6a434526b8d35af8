"""The Ray example, on a local Ray with two workers, of which one dies."""

import os
import runpy
import signal
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet

# Ray reads these when it is imported. The second keeps it on the loopback interface.
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
import ray

EXAMPLES = Path(__file__).parents[2] / "examples/python"
MODEL = "Xenova/all-MiniLM-L6-v2"


def test_every_row_is_embedded_although_a_worker_dies(tmp_path):
    example = runpy.run_path(EXAMPLES / "embed_parquet.py")
    texts = [f"Parcel {number} went to gate {number % 7}." for number in range(256)]
    (source := tmp_path / "source").mkdir()
    for part in range(8):
        pyarrow.parquet.write_table(
            pyarrow.table({"text": texts[part::8]}), source / f"{part}.parquet"
        )

    class Mortal(example["Embedder"]):
        def __call__(self, rows):
            if texts[3] in rows["text"] and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(rows)

    ray.init(address="local", num_cpus=3, include_dashboard=False, _node_ip_address="127.0.0.1")
    try:
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        rows = ray.data.read_parquet(str(source))
        embedded = example["embed"](rows, MODEL, "text", 2, Mortal).take_all()
    finally:
        ray.shutdown()
    assert (tmp_path / "died").exists()
    assert sorted(row["text"] for row in embedded) == sorted(texts)
    expected = runpy.run_path(EXAMPLES / "semantic_search.py")["embed"](MODEL, texts)
    for row in embedded:
        np.testing.assert_allclose(row["embedding"], expected[texts.index(row["text"])], atol=1e-5)
