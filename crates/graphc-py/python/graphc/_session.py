"""ONNX Runtime's `InferenceSession`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from . import _errors
from ._binding import IOBinding, OrtValue, onnx_type
from ._compile import compile_with
from ._native import Descriptor, Error
from ._settings import FLUSH_DENORMALS, RunOptions, SessionOptions

CPU = "CPUExecutionProvider"

_Providers = Sequence[str | tuple[str, Mapping[str, Any]]] | None
_Source = str | bytes | os.PathLike[str]


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. Where the model declares no rank, it has no type and no axes."""

    name: str
    type: str | None
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says about itself."""

    producer_name: str
    domain: str
    version: int
    description: str
    graph_name: str
    graph_description: str
    custom_metadata_map: dict[str, str]


def set_seed(seed: int) -> None:
    """Give each later session this seed, unless it is given its own."""
    InferenceSession._default_seed = seed % 2**64


class InferenceSession:
    """Compiles a model's file or the bytes of an ONNX model. `program` is the result.

    With a `seed`, random operators give the same sequence of runs. ONNX Runtime's further keywords,
    such as `disabled_optimizers`, have no effect.
    """

    _default_seed: ClassVar[int | None] = None

    # Libraries read these, although ONNX Runtime keeps them private.
    _model_path: str | None = None
    _sess_options: SessionOptions | None = None
    _providers: Sequence[str] = (CPU,)
    _provider_options: Mapping[str, Mapping[str, Any]] = {CPU: {}}

    def __init__(
        self,
        path_or_bytes: _Source,
        sess_options: SessionOptions | None = None,
        providers: _Providers = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        seed: int | None = None,
        **ignored: Any,
    ) -> None:
        _warn_of_others(providers)
        self._sess_options = options = sess_options or SessionOptions()
        if not isinstance(path_or_bytes, bytes):
            self._model_path, path_or_bytes = os.fspath(path_or_bytes), Path(path_or_bytes)
        try:
            self.program = compile_with(
                path_or_bytes,
                threads=options.intra_op_num_threads,
                dims=options._dims,
                flush_denormals=options._entries.get(FLUSH_DENORMALS) == "1" or None,
                seed=self._default_seed if seed is None else seed,
                is_lenient=True,
            )
        except (Error, FileNotFoundError) as error:
            raise _errors.of_loading(error) from None

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Return the named outputs in that order, or all if none is named."""
        program = self.program
        if run_options is not None:
            if run_options.terminate:
                raise _errors.Fail("the run's `terminate` flag is set")
            program = program._stopped_by(run_options._stop)
        for name in self._scalar_inputs:
            if getattr(input_feed.get(name), "shape", ()) != () and np.size(input_feed[name]) == 1:
                input_feed = {**input_feed, name: np.asarray(input_feed[name]).reshape(())}
        try:
            outputs: dict[str, Any] = program.run(input_feed)
        except Error as error:
            raise _errors.of_running(error) from None
        wanted = output_names or self._output_names
        for name, (labels, holds_maps) in self._labels.items():
            if name in wanted and holds_maps:
                keys = labels.tolist()
                outputs[name] = [dict(zip(keys, row)) for row in outputs[name].tolist()]
            elif name in wanted:
                outputs[name] = labels[outputs[name]]
        try:
            return [outputs[name] for name in wanted]
        except KeyError as unknown:
            message = f"there is no output {unknown}; the model has {list(outputs)}"
            raise _errors.InvalidArgument(message) from None

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(y) for y in self.run(output_names, input_dict_ort_values, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        names = list(iobinding._buffers)
        iobinding._deliver(dict(zip(names, self.run(names, iobinding._inputs, run_options))))

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that every run gives."""
        return [_describe(*each) for each in self.program.inputs.items()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return [_describe(*each) for each in self.program.optional_inputs.items()]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs in the order of `run`. A size that the model has no name for is `None`."""
        return [self._outputs[name] for name in self._output_names]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self.program._metadata[0])

    def get_session_options(self) -> SessionOptions:
        return self._sess_options or SessionOptions()

    def get_providers(self) -> list[str]:
        """The CPU's alone."""
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, Any]]:
        return {CPU: {}}

    def set_providers(self, providers: _Providers = None, provider_options: Any = None) -> None:
        _warn_of_others(providers)

    def enable_fallback(self) -> None:
        """There is no other provider to fall back on."""

    disable_fallback = enable_fallback

    def end_profiling(self) -> str:
        """A session writes no profile, so this is no file's name. See `graphc profile`."""
        return ""

    @cached_property
    def _output_names(self) -> list[str]:
        return self.program._listed_outputs

    @cached_property
    def _scalar_inputs(self) -> list[str]:
        inputs = self.program.inputs | self.program.optional_inputs
        return [name for name, known in inputs.items() if known and known.rank == 0]

    @cached_property
    def _labels(self) -> dict[str, tuple[np.ndarray[Any, Any], bool]]:
        return {
            name: (np.array(labels, object), name in self.program._map_outputs)
            for name, labels in self.program.labels.items()
        }

    @cached_property
    def _outputs(self) -> dict[str, NodeArg]:
        declared, (_, names) = self.program._declared_outputs, self.program._metadata
        described = {}
        for name, inferred in self.program.outputs.items():
            found = _describe(name, inferred or declared.get(name))
            stated = _describe(name, declared.get(name)).shape
            stated = stated if len(stated) == len(found.shape) else found.shape
            kind, shape = found.type, [_size(*pair, names) for pair in zip(found.shape, stated)]
            if name in self.program._map_outputs:
                key = "string" if isinstance(self._labels[name][0][0], str) else "int64"
                kind, shape = f"seq(map({key},tensor(float)))", []
            elif name in self._labels:
                kind = "tensor(string)"
            described[name] = NodeArg(name, kind, shape)
        return described


def _size(inferred: int | str | None, declared: int | str | None, names: set[str]) -> Any:
    if isinstance(inferred, int):
        return inferred
    return next((x for x in (declared, inferred) if isinstance(x, int) or x in names), None)


def _describe(name: str, known: Descriptor | None) -> NodeArg:
    if known is None:
        return NodeArg(name, None, [])
    return NodeArg(name, onnx_type(known.dtype), list(known.shape))


def _warn_of_others(providers: _Providers) -> None:
    for provider in providers or ():
        if (name := provider if isinstance(provider, str) else provider[0]) != CPU:
            warnings.warn(f"graphc has no {name}, and runs on the CPU", stacklevel=3)
