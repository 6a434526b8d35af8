"""Puts the graphc binary in the place of Core ML, so that coremltools' `predict` works anywhere."""

import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
from cases import F16_TOLERANCE, Arrays
from coremltools.converters.mil import testing_utils
from coremltools.proto import MIL_pb2

# Newer than any that coremltools 9 asks for.
MACOS_VERSION = (26, 0)
SPECIFICATION_VERSION = 10


class Failure(Exception):
    """What graphc printed when it ended with an error."""


@dataclass
class Backend:
    binary: str
    flags: list[str] = field(default_factory=list)
    runs: int = 0
    # Whether the test rounds an operand to `f16`, which may leave no trace in its program.
    has_halves: bool = False

    def install(self) -> None:
        """Make coremltools believe that it is on a Mac. Its tests compare nothing elsewhere."""
        backend = self

        class Proxy:
            def __init__(self, package: str, *_: Any) -> None:
                self.package = package

            @staticmethod
            def maximum_supported_specification_version() -> int:
                return SPECIFICATION_VERSION

            def newState(self) -> Arrays:
                return {}

            def predict(self, inputs: Arrays, state: Arrays | None) -> Arrays:
                return backend.predict(self.package, inputs, {} if state is None else state)

        ct.models.model._MLModelProxy = Proxy
        ct.models.model._is_macos = lambda: True
        ct.models.model._macos_version = ct.utils._macos_version = lambda: MACOS_VERSION
        testing_utils._IS_MACOS = True
        testing_utils.compare_backend = self.allowing_for_halves(testing_utils.compare_backend)

    def allowing_for_halves(self, compare: Callable[..., Any]) -> Callable[..., Any]:
        """Tests of `f16` operands also come in `f32` precision, with the tolerance of `f32`."""

        def comparing(mlmodel: Any, *rest: Any, **named: Any) -> Any:
            has_halves = self.has_halves or "fp16" in str(mlmodel._mil_program)
            if has_halves and named.get("dtype") != "fp16":
                named |= {key: max(named.get(key, 0), F16_TOLERANCE) for key in ("atol", "rtol")}
            return compare(mlmodel, *rest, **named)

        return comparing

    def predict(self, package: str, inputs: Arrays, state: Arrays) -> Arrays:
        """As Core ML does, this converts the inputs to their types and gives no array of rank 0."""
        main = ct.utils.load_spec(package).mlProgram.functions["main"]
        types = {x.name: x.type.tensorType.dataType for x in main.inputs}
        arguments = {name: x.astype(numpy_type(types[name])) for name, x in inputs.items()}
        self.runs += 1
        with tempfile.TemporaryDirectory() as folder:
            given, results = Path(folder, "in.npz"), Path(folder, "out.npz")
            np.savez(given, allow_pickle=False, **arguments, **state)
            command = [self.binary, "run", package, "--inputs", given, "--outputs", results]
            done = subprocess.run(
                [*map(str, command), *self.flags],
                capture_output=True,
                text=True,
                timeout=300,
                check=False,
            )
            if done.returncode:
                raise Failure(done.stderr.strip() or f"the exit status is {done.returncode}")
            outputs = dict(np.load(results))
        for x in main.inputs:
            if x.type.HasField("stateType"):
                state[x.name] = outputs.pop(x.name)
        return {name: np.atleast_1d(y) for name, y in outputs.items()}


def numpy_type(data_type: int) -> np.dtype:
    return np.dtype(MIL_pb2.DataType.Name(data_type).lower())
