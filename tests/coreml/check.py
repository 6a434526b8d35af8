"""Convert models with coremltools, and compare graphc's results with an oracle's.

The group `operators` has a package for each operator, with NumPy as the oracle. `networks` has
models from PyTorch, which is their oracle. `published` has a model that ships as both Core ML and
ONNX, with ONNX Runtime as the oracle. The exit status is 1 if a result is wrong.
"""

import argparse
import gc
import importlib
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from cases import Call, Case

GROUPS = ("operators", "published", "networks")


def graphc(binary: str, *arguments: str | Path) -> str:
    done = subprocess.run(
        [binary, *arguments], capture_output=True, text=True, timeout=600, check=False
    )
    if done.returncode:
        raise RuntimeError(done.stderr.strip())
    return done.stdout


def error_of(binary: str, model: Path, call: Call) -> float:
    """The largest error of any result, as a share of its largest expected magnitude."""
    inputs, outputs = model.with_name("in.npz"), model.with_name("out.npz")
    np.savez(inputs, allow_pickle=False, **call.inputs)
    graphc(binary, "run", model, "--inputs", inputs, "--outputs", outputs, *call.flags)
    errors = []
    for (name, got), want in zip(np.load(outputs).items(), call.expected, strict=True):
        if got.shape != np.shape(want):
            raise RuntimeError(f"{name} has the shape {got.shape}, not {np.shape(want)}")
        wanted = np.asarray(want, float)
        errors.append(np.abs(got - wanted).max() / (np.abs(wanted).max() or 1))
    return float(np.max(errors))


def largest_error(binary: str, package: Path, case: Case) -> float:
    if case.operators and (
        absent := set(case.operators) - set(graphc(binary, "inspect", package).split())
    ):
        raise RuntimeError(f"the package has no {absent}")
    errors = [error_of(binary, package, call) for call in case.calls]
    if case.is_saved:
        saved = package.with_suffix(".gcx")
        graphc(binary, "compile", package, "-o", saved)
        trusted = [Call(x.inputs, x.expected, [*x.flags, "--trust"]) for x in case.calls]
        errors += [error_of(binary, saved, call) for call in trusted]
    return float(np.max(errors))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="+", choices=GROUPS)
    parser.add_argument("--graphc", required=True, help="the binary to judge")
    parser.add_argument("--only", nargs="*", default=[""], help="the starts of the cases' names")
    parser.add_argument("--keep", type=Path, help="a folder to leave the packages in")
    options = parser.parse_args()

    # coremltools reports every pass, and every part of it that needs macOS.
    os.environ["TQDM_DISABLE"] = "1"
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")

    count, wrong = 0, []
    for group in options.groups:
        builders = importlib.import_module(group).GROUP.builders
        # Each conversion collects garbage, which would mostly be a walk over the imports.
        gc.freeze()
        for name, build in builders.items():
            if not name.startswith(tuple(options.only)):
                continue
            with tempfile.TemporaryDirectory() as scratch:
                package = Path(options.keep or scratch, f"{name}.mlpackage")
                case = build(package)
                try:
                    error = largest_error(options.graphc, package, case)
                    is_right = error <= case.tolerance
                    verdict = f"error {error:.1e}, allowed {case.tolerance:.0e}"
                except RuntimeError as failure:
                    is_right, verdict = False, str(failure)
            count += 1
            wrong += [] if is_right else [name]
            print(f"{name:40} {'' if is_right else 'WRONG: '}{verdict}", flush=True)
    print(f"{count - len(wrong)}/{count} right", *wrong)
    return int(bool(wrong) or not count)


if __name__ == "__main__":
    sys.exit(main())
