"""Run a seeded sample of coremltools' own operator tests, with graphc in the place of Core ML.

The tests come from the installed package. One counts only if it got as far as running graphc. The
exit status is 1 if too few do, or if one fails for a reason that known.txt doesn't list.
"""

import argparse
import gc
import importlib.util
import logging
import os
import random
import re
import sys
import warnings
import zlib
from collections import Counter
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

# Read when coremltools is imported: ML Programs only, in both precisions, at every opset that has
# the operator, with no progress bars.
os.environ.update(
    PYMIL_TEST_TARGETS="mlprogram",
    INCLUDE_MIL_FP32_UNIT_TESTS="1",
    RUN_BACKWARD_COMPATIBILITY="1",
    TQDM_DISABLE="1",
)
logging.disable(logging.WARNING)
warnings.simplefilter("ignore")

# Each test is run with one of these.
FLAGS: list[list[str]] = [[], ["--dynamic"], ["--isa", "portable"]]
# Tests with such names ask only coremltools, for a shape, a constant's value or an error.
WITHOUT_A_BACKEND = re.compile(r"_eval|_inference|invalid|error")
# A file with such a line can't be imported without PyTorch. Others skip the tests that need it.
NEEDS_TORCH = re.compile(r"^(import torch|torch\.)", re.MULTILINE)


def known_failures() -> list[tuple[re.Pattern[str], re.Pattern[str]]]:
    lines = Path(__file__).with_name("known.txt").read_text().splitlines()
    rows = (line.split(maxsplit=1) for line in lines if line and not line.startswith("#"))
    return [(re.compile(test), re.compile(message)) for test, message in rows]


def parameters_of(item: pytest.Function) -> str:
    return " ".join(str(item.callspec.params).split()) if hasattr(item, "callspec") else ""


class Sampler:
    """A plug-in for pytest that draws the tests and judges them."""

    def __init__(self, options: argparse.Namespace, backend: Any) -> None:
        self.options, self.backend, self.known = options, backend, known_failures()
        self.verdicts: Counter[str] = Counter()

    def seed_for(self, name: str) -> int:
        """What a test draws depends on its name and the seed, and not on the other tests."""
        return zlib.crc32(f"{self.options.seed} {name}".encode())

    def count(self) -> int:
        return self.verdicts.total() - self.verdicts["not run"]

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        if collection_path.suffix == ".py" and not importlib.util.find_spec("torch"):
            return bool(NEEDS_TORCH.search(collection_path.read_text())) or None
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_generate_tests(self, metafunc: Any) -> None:
        """Thin the parameters before pytest makes a test of each, as there are very many."""
        draw = random.Random(self.seed_for(metafunc.definition.nodeid))
        parametrize = metafunc.parametrize

        def thinned(argnames: Any, argvalues: Iterable[Any], **named: Any) -> None:
            every = list(argvalues)
            chosen = draw.sample(range(len(every)), min(self.options.each, len(every)))
            named["ids"] = [str(position) for position in chosen]
            parametrize(argnames, [every[position] for position in chosen], **named)

        metafunc.parametrize = thinned

    def pytest_collection_modifyitems(self, items: list[pytest.Function]) -> None:
        items[:] = [item for item in items if not WITHOUT_A_BACKEND.search(item.originalname)]
        items.sort(key=lambda item: self.seed_for(item.nodeid))
        # Each conversion collects garbage, which would mostly be a walk over the imports.
        gc.freeze()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Function) -> Generator[None, None, None]:
        seed = self.seed_for(item.nodeid)
        np.random.seed(seed)
        if "torch" in sys.modules:
            sys.modules["torch"].manual_seed(seed)
        self.backend.flags = [*random.Random(seed).choice(FLAGS), "--seed", str(seed)]
        self.backend.runs, self.backend.has_halves = 0, "float16" in parameters_of(item)
        try:
            yield
        except (Exception, pytest.fail.Exception) as error:  # noqa: BLE001
            self.judge(item, error)
        else:
            self.judge(item, None)
        if self.count() == self.options.tests:
            item.session.shouldstop = "the sample is complete"

    def judge(self, item: pytest.Function, error: BaseException | None) -> None:
        name, message = f"{item.nodeid} {parameters_of(item)}", " ".join(str(error).split())
        if not self.backend.runs:
            verdict = "not run"
        elif error is None:
            verdict = "right"
        elif any(test.search(name) and why.search(message) for test, why in self.known):
            verdict = "known"
        else:
            verdict = "WRONG"
        self.verdicts[verdict] += 1
        if verdict == "WRONG" or self.options.verbose:
            print(verdict, item.nodeid, *self.backend.flags, flush=True)
            if error:
                print(f"    {parameters_of(item)[:600]}\n    {message[:600]}")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.verdicts["WRONG"] += 1
            print("WRONG", report.nodeid, report.longreprtext)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphc", required=True, help="the binary to judge")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each", type=int, default=1, help="sets of parameters for each test")
    parser.add_argument("--tests", type=int, help="stop when this many have run graphc")
    parser.add_argument("--only", default="", help="the tests to run, as for pytest's -k")
    parser.add_argument("--verbose", action="store_true", help="print every verdict")
    options = parser.parse_args()

    import coremltools
    from backend import Backend

    backend = Backend(options.graphc)
    backend.install()
    # The tests give up on the cases that meet a bug in Core ML, which graphc should get right.
    setattr(pytest, "xfail", lambda reason="": None)  # noqa: B010
    sampler = Sampler(options, backend)
    tests = Path(coremltools.__file__).parent / "converters/mil/mil/ops/tests"
    quiet = ["-p", "no:terminal", "-p", "no:cacheprovider", "-p", "no:logging", "--capture=no"]
    alone = ["-c", os.devnull, f"--rootdir={tests}", "--noconftest", "--assert=plain"]
    pytest.main([*quiet, *alone, "-k", options.only, *map(str, tests.glob("iOS*"))], [sampler])
    print(", ".join(f"{count} {verdict}" for verdict, count in sampler.verdicts.most_common()))
    return int(bool(sampler.verdicts["WRONG"]) or sampler.count() < (options.tests or 1))


if __name__ == "__main__":
    sys.exit(main())
