"""Compile the workloads to objects, check their results from C, and time them beside the JIT.

The timed program has forbidden itself executable memory. With --aarch64 it runs under QEMU, and is
only checked. The exit status is 1 if a result is wrong.
"""

import argparse
import json
import math
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from compare import output_of
from workloads import Workload, prepare, select

DRIVER = Path(__file__).with_name("object_driver.c")
AARCH64 = ["--target", "aarch64-unknown-linux-gnu", "--features", "dotprod"]


def build(work: Workload, options: argparse.Namespace, folder: Path) -> dict[str, int]:
    """Leaves the program and its arrays in the folder, and returns each output's file."""
    inputs, expected = (dict(np.load(work.folder / f"{x}.npz")) for x in ("inputs", "expected"))
    files = [work.folder / "model.onnx", "--inputs", work.folder / "inputs.npz"]
    command = [options.graphc, "compile", *files, "-o", folder / "net.o"]
    subprocess.run(command + AARCH64 * options.aarch64, check=True)
    comment = (folder / "net.h").read_text().split("int net_run(")[0].rsplit("/*", 1)[1]
    arrays, outputs = [], {}
    for role, meaning in re.findall(r"^ \*   (in|out|shape)_\w+: (.*)", comment, re.MULTILINE):
        if role == "shape":
            arrays.append(np.zeros(int(meaning.split()[-3]), np.int64))
            continue
        name = meaning.split("`")[1]
        if role == "out":
            outputs[name] = len(arrays)
        arrays.append(inputs[name] if role == "in" else np.zeros_like(expected[name]))
    for number, array in enumerate(arrays):
        (folder / str(number)).write_bytes(array.tobytes())
    sizes = ", ".join(str(array.nbytes) for array in arrays)
    arguments = ", ".join(f"a[{number}]" for number in range(len(arrays)))
    (folder / "call.h").write_text(f"#define SIZES {sizes}\n#define ARGUMENTS {arguments}\n")
    compiler = ["aarch64-linux-gnu-gcc", "-static"] if options.aarch64 else ["cc"]
    sources = ["-I.", str(DRIVER.resolve()), "net.o", "-o", "main"]
    subprocess.run([*compiler, "-O2", "-s", *sources], cwd=folder, check=True)
    return outputs


def error_of(work: Workload, outputs: dict[str, int], folder: Path) -> float:
    """The largest error, as a share of its array's largest magnitude."""
    errors = []
    for name, want in np.load(work.folder / "expected.npz").items():
        got = np.fromfile(folder / str(outputs[name]), want.dtype).reshape(want.shape)
        errors.append(np.abs(got.astype(float) - want).max() / np.abs(want).max())
    return float(np.max(errors))


def race(work: Workload, options: argparse.Namespace, folder: Path) -> tuple[float, float]:
    """The best median of the object and of the JIT, in microseconds. The two take turns."""
    files = [work.folder / "model.onnx", "--inputs", work.folder / "inputs.npz"]
    bench = [options.graphc, "bench", *files, "--threads", "1", "--seconds", "0.3", "--json"]
    own = jit = math.inf
    for _ in range(options.rounds):
        times = output_of(["env", "-C", folder, "./main", "0.3"], 1).split()
        own = min(own, statistics.median(map(float, times)))
        jit = min(jit, json.loads(output_of(bench, 1))["median_us"])
    return own, jit


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", help="names or groups")
    parser.add_argument("--graphc", required=True)
    parser.add_argument("--aarch64", action="store_true")
    parser.add_argument("--rounds", type=int, default=5, help="0 checks results only")
    options = parser.parse_args()

    works, wrong = select(options.workloads), 0
    for work in works:
        prepare(work)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            outputs = build(work, options, folder)
            subprocess.run(["qemu-aarch64"] * options.aarch64 + ["./main"], cwd=folder, check=True)
            error, size = error_of(work, outputs, folder), (folder / "main").stat().st_size
            is_right = error <= work.tolerance
            wrong += not is_right
            line = f"{work.name:18} {size / 1e3:9.0f} KB, error {error:.0e}"
            if options.rounds and not options.aarch64:
                own, jit = race(work, options, folder)
                line += f", {own:9.1f} us, {own / jit:.2f} of the JIT's time"
            print(line + ("" if is_right else ", WRONG"), flush=True)
    print(f"{len(works) - wrong}/{len(works)} right")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
