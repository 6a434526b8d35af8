"""Run the ONNX project's own operator tests through `graphc run`, and count the outcomes.

A case passes, is refused (exit status 1 with a message), is wrong, or crashes. The exit status
is 1 if any case is wrong or crashes, if fewer than --at-least pass, or if the refused cases are
not those that the file --known lists.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

ROOT = Path(os.environ.get("GRAPHC_WORKLOADS", Path.home() / ".cache/graphc-workloads"))
CASES = ROOT / f"onnx-{onnx.__version__}-node-tests"
DATA = "test_data_set_0"
RANDOM = re.compile(r"bernoulli|training_dropout(?!_zero)|random")  # no one right answer
# Its expected values count the ceil_mode overhang in the divisor, as PyTorch and ORT do not.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def is_numeric_tensor(value: onnx.ValueInfoProto) -> bool:
    kind = value.type
    return kind.HasField("tensor_type") and kind.tensor_type.elem_type != onnx.TensorProto.STRING


def write_cases() -> None:
    """Write every case whose inputs and outputs are numeric tensors, in ONNX's folder layout."""
    from onnx.backend.test.case.node import collect_testcases

    partial = CASES.with_name("partial")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    for case in cases:
        if case.model is None or case.data_sets is None:
            continue
        graph = case.model.graph
        if RANDOM.search(case.name) or case.name == DISPUTED:
            continue
        if not all(map(is_numeric_tensor, [*graph.input, *graph.output])):
            continue
        data = partial / case.name / DATA
        data.mkdir(parents=True, exist_ok=True)
        onnx.save(case.model, data.parent / "model.onnx")
        (data.parent / "tolerance").write_text(f"{case.rtol} {case.atol}")
        for side, infos, values in zip(
            ("input", "output"), (graph.input, graph.output), case.data_sets[0]
        ):
            for i, (info, value) in enumerate(zip(infos, values)):
                if not isinstance(value, onnx.TensorProto):
                    value = numpy_helper.from_array(np.asarray(value), info.name)
                onnx.save_tensor(value, data / f"{side}_{i}.pb")
    partial.rename(CASES)


def read(path: Path) -> np.ndarray:
    return numpy_helper.to_array(onnx.load_tensor(path))


def agrees(got: np.ndarray, want: np.ndarray, case: Path) -> bool:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    if want.dtype.kind in "biu":
        return np.array_equal(got, want)
    rtol, atol = map(float, (case / "tolerance").read_text().split())
    rtol = {"float16": max(rtol, 2**-9), "bfloat16": max(rtol, 2**-6)}.get(want.dtype.name, rtol)
    if re.search("dft|stft", case.name):  # a transform's error scales with its largest term
        atol = max(atol, 1e-6 * np.abs(want).max())
    elif atol > 0 or "expanded" in case.name:  # a zero tests accuracy near zero, and stays
        atol = max(atol, 1e-6)
    wide = complex if want.dtype.kind == "c" else float
    return np.allclose(got.astype(wide), want.astype(wide), rtol, atol, equal_nan=True)


def with_defaults_stated(path: Path, folder: str) -> Path:
    """A copy of the model in which each node states every attribute that has a default."""
    model = onnx.load(path)
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    for node in model.graph.node:
        if onnx.defs.has(node.op_type, opsets[node.domain], node.domain):
            schema = onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain)
            stated = {attribute.name for attribute in node.attribute}
            defaults = (each.default_value for each in schema.attributes.values())
            node.attribute.extend(x for x in defaults if x.type and x.name not in stated)
    onnx.save(model, Path(folder, path.name))
    return Path(folder, path.name)


def outcome(graphc: list[str], case: Path, states_defaults: bool) -> tuple[str, str]:
    with tempfile.TemporaryDirectory() as out:
        model = case / "model.onnx"
        if states_defaults:
            model = with_defaults_stated(model, out)
        files = [model, "--inputs", case / DATA, "--outputs", out + "/"]
        command = [*graphc, *map(str, files)]
        try:
            done = subprocess.run(
                command, capture_output=True, errors="replace", timeout=30, check=False
            )
        except subprocess.TimeoutExpired:
            return "crashed", "no answer in 30 s"
        message = " ".join(done.stderr.split())[:160]
        if done.returncode:
            return "refused" if done.returncode == 1 and message else "crashed", message
        for want in (case / DATA).glob("output_*.pb"):
            try:
                got = read(Path(out, want.name))
            except (OSError, ValueError, TypeError, DecodeError) as error:
                return "wrong", f"{want.name}: {error}"
            if not agrees(got, read(want), case):
                return "wrong", want.name
    return "passed", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphc", required=True, help="the binary to judge")
    parser.add_argument("--flags", default="", help="more for `run`, as --flags='--isa portable'")
    parser.add_argument("--only", default="", help="a regular expression on case names")
    parser.add_argument("--at-least", type=int, default=0)
    parser.add_argument("--known", type=Path, help="a list of the cases that may be refused")
    parser.add_argument("--state-defaults", action="store_true", help="on every node")
    options = parser.parse_args()

    if not CASES.exists():
        write_cases()
    cases = sorted(case for case in CASES.iterdir() if re.search(options.only, case.name))
    if not cases:
        sys.exit(f"no case matches {options.only!r}")
    graphc = [options.graphc, "run", *options.flags.split()]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda case: outcome(graphc, case, options.state_defaults), cases))
    for case, (kind, detail) in zip(cases, results):
        if kind != "passed":
            print(f"{kind:8} {case.name}: {detail}")
    count = Counter(kind for kind, _ in results)
    kinds = ("passed", "refused", "wrong", "crashed")
    print(f"{len(cases)} cases: " + ", ".join(f"{count[kind]} {kind}" for kind in kinds))
    news = set()
    if options.known:
        listed = set(options.known.read_text().split()) & {case.name for case in cases}
        news = listed ^ {case.name for case, (kind, _) in zip(cases, results) if kind != "passed"}
        for name in sorted(news):
            print(f"{name} {'passes, and is' if name in listed else 'is not'} in {options.known}")
    faults = count["wrong"] + count["crashed"] + len(news)
    return int(faults > 0 or count["passed"] < options.at_least)


if __name__ == "__main__":
    sys.exit(main())
