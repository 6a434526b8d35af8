"""The part of ONNX Runtime's interface that an inference script uses."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ._compile import compile
from ._native import Descriptor, Error

_CPU = "CPUExecutionProvider"

# Where ONNX's name for a type is not NumPy's without its underscore.
_ONNX_NAMES = {
    "float32": "float",
    "float64": "double",
    "float4_e2m1fn": "float4e2m1",
    "float8_e8m0fnu": "float8e8m0",
}


class GraphOptimizationLevel(IntEnum):
    """For `SessionOptions`. graphc optimises alike at every level."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """For `SessionOptions`. graphc runs one kernel at a time in either mode."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """graphc heeds `intra_op_num_threads` and the overrides of dimensions.

    Any other attribute may be set, and has no effect.
    """

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.inter_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self._dims: dict[str, int] = {}

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Pin a named dimension."""
        self._dims[name] = size


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. Where the model declares no rank, it has no type and no axes."""

    name: str
    type: str | None
    shape: list[int | str]


def get_available_providers() -> list[str]:
    """graphc runs on the CPU alone."""
    return [_CPU]


def set_seed(seed: int) -> None:
    """Give each later session this seed, unless it is given its own."""
    InferenceSession._default_seed = seed % 2**64


class InferenceSession:
    """Compiles a model's file or the bytes of an ONNX model. `program` is the result.

    With a `seed`, random operators give the same sequence of runs.
    """

    _default_seed: ClassVar[int | None] = None

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        seed: int | None = None,
    ) -> None:
        for provider in providers or ():
            if (name := provider if isinstance(provider, str) else provider[0]) != _CPU:
                warnings.warn(f"graphc has no {name}, and runs on the CPU", stacklevel=2)
        options = sess_options or SessionOptions()
        source = Path(path_or_bytes) if isinstance(path_or_bytes, str) else path_or_bytes
        self.program = compile(
            source,
            threads=options.intra_op_num_threads,
            dims=options._dims,
            seed=self._default_seed if seed is None else seed,
        )
        self._output_names = self.program._listed_outputs

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: None = None,
    ) -> list[np.ndarray[Any, Any]]:
        """Return the named outputs in that order, or all if none is named."""
        if run_options is not None:
            raise Error("graphc has no run options; `session.program.run` takes a timeout")
        outputs = self.program.run(input_feed)
        try:
            return [outputs[name] for name in output_names or self._output_names]
        except KeyError as unknown:
            raise Error(f"there is no output {unknown}; the model has {list(outputs)}") from None

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that every run gives."""
        return _describe(self.program.inputs)

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, in the order in which `run` returns them."""
        described = {output.name: output for output in _describe(self.program.outputs)}
        return [described[name] for name in self._output_names]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return _describe(self.program.optional_inputs)

    def get_providers(self) -> list[str]:
        """As `get_available_providers`."""
        return get_available_providers()


def _describe(descriptors: Mapping[str, Descriptor | None]) -> list[NodeArg]:
    return [
        NodeArg(name, _onnx_type(known.dtype.name), list(known.shape))
        if known
        else NodeArg(name, None, [])
        for name, known in descriptors.items()
    ]


def _onnx_type(dtype: str) -> str:
    return f"tensor({_ONNX_NAMES.get(dtype, dtype.replace('_', ''))})"
