"""Runs a model in ONNX Runtime and in `graphc run`, and compares the results."""

import argparse
import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import _pybind_state

MICROSOFT = "com.microsoft"
PINNED: list[str] = []
DYNAMIC = ["--dynamic"]
FAILURES = Path(__file__).resolve().parents[2] / "target/tmp/onnx"

Arrays = dict[str, np.ndarray]


@dataclass
class Tolerance:
    share: float = 1e-4  # of a float result's largest magnitude, or of 1 if that is more
    steps: int = 0  # of an integer result
    specified: Sequence[np.ndarray] = ()  # for the first results, where they have a defined value


def parser(description: str | None, seeds: str) -> argparse.ArgumentParser:
    def span(text: str) -> range:
        first, _, end = text.partition("..")
        return range(int(first), int(end) if end else int(first) + 1)

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--graphc", required=True, help="the binary to judge")
    parser.add_argument("--seeds", type=span, default=seeds, help="one seed, or FIRST..END")
    return parser


@cache
def defaults(domain: str, operator: str, opset: int) -> dict[str, Any]:
    """The attributes that have a default in the operator's schema."""
    schemas = [
        schema
        for schema in all_schemas()
        if (schema.domain, schema.name) == (domain, operator) and schema.since_version <= opset
    ]
    attributes = max(schemas, key=lambda schema: schema.since_version).attributes
    parsed = {
        name: onnx.AttributeProto.FromString(attribute._default_value)
        for name, attribute in attributes.items()
    }
    return {name: helper.get_attribute_value(value) for name, value in parsed.items() if value.type}


all_schemas = cache(_pybind_state.get_all_operator_schema)


def run_onnxruntime(model: bytes, inputs: Arrays) -> list[np.ndarray]:
    ort.set_default_logger_severity(4)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model, options).run(None, inputs)


def run_reference(model: bytes, inputs: Arrays) -> list[np.ndarray]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [np.asarray(y) for y in ReferenceEvaluator(model).run(None, inputs)]


@cache
def worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1)


def opinion(
    run: Callable[[bytes, Arrays], list[np.ndarray]], model: onnx.ModelProto, inputs: Arrays
) -> list[np.ndarray] | None:
    """A peer's results, unless it refuses or crashes, which it does in a process of its own."""
    try:
        return worker().submit(run, model.SerializeToString(), inputs).result()
    except BrokenProcessPool:
        worker.cache_clear()
        return None
    except Exception:  # noqa: BLE001 - the peers' errors share no other base class
        return None


def write(folder: Path, model: onnx.ModelProto, inputs: Arrays) -> None:
    (folder / "inputs").mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for position, (name, x) in enumerate(inputs.items()):
        onnx.save_tensor(numpy_helper.from_array(x, name), folder / f"inputs/input_{position}.pb")


def run_graphc(
    graphc: str, model: onnx.ModelProto, inputs: Arrays, flags: list[str]
) -> list[np.ndarray] | str:
    """The results, or why there are none."""
    with tempfile.TemporaryDirectory() as name:
        write(Path(name), model, inputs)
        files = [f"{name}/model.onnx", "--inputs", f"{name}/inputs", "--outputs", f"{name}/out/"]
        command = [graphc, "run", *files, *flags]
        try:
            done = subprocess.run(command, check=False, capture_output=True, text=True, timeout=120)
        except subprocess.TimeoutExpired as error:
            return f"no answer in {error.timeout} s"
        if done.returncode:
            return f"exit status {done.returncode}: {' '.join(done.stderr.split())[:300]}"
        paths = (f"{name}/out/output_{position}.pb" for position in range(len(model.graph.output)))
        return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def fault(got: list[np.ndarray] | str, wanted: list[np.ndarray], tolerance: Tolerance) -> str:
    """What is wrong with what `run_graphc` gave, or nothing."""
    if isinstance(got, str):
        return got
    for position, (y, want) in enumerate(zip(got, wanted, strict=True)):
        if (y.shape, y.dtype) != (want.shape, want.dtype):
            return f"output {position} is {y.dtype}{y.shape}, not {want.dtype}{want.shape}"
        if position < len(tolerance.specified):
            is_specified = np.broadcast_to(tolerance.specified[position], y.shape)
            y, want = y[is_specified], want[is_specified]
        limit: float = tolerance.steps
        if want.dtype.kind == "f":
            # The lowest float marks a masked score, and says nothing of the others' scale.
            magnitudes = np.abs(want[np.abs(want) < np.finfo(want.dtype).max])
            limit = tolerance.share * float(magnitudes.max(initial=1))
        is_wrong = ~np.isclose(y.astype(float), want.astype(float), 0, limit, equal_nan=True)
        if is_wrong.any():
            first = f"{y[is_wrong][0]} for {want[is_wrong][0]}"
            return f"output {position} has {is_wrong.sum()} of {y.size} wrong, as {first}"
    return ""


def keep(name: str, model: onnx.ModelProto, inputs: Arrays, wanted: list[np.ndarray]) -> Path:
    """Leaves a case that failed, in the form that `graphc check --expected` takes."""
    folder = FAILURES / name
    shutil.rmtree(folder, ignore_errors=True)
    write(folder, model, inputs)
    (folder / "expected").mkdir()
    for position, (output, y) in enumerate(zip(model.graph.output, wanted)):
        tensor = numpy_helper.from_array(y, output.name)
        onnx.save_tensor(tensor, folder / f"expected/output_{position}.pb")
    return folder
