"""graphc compiles a tensor graph into fused native kernels for this CPU, and runs it.

>>> import graphc
>>> normalize = graphc.compile("fn main(x: f32[n]) -> (y) { y = x / sum(x) }")
>>> normalize([1, 3])
array([0.25, 0.75], dtype=float32)
"""

from . import capi
from ._binding import IOBinding, OrtValue
from ._compile import compile
from ._native import VERSION as __version__
from ._native import Context, Descriptor, Error, Program, RunError, UnsupportedError, load_trusted
from ._replacement import do_nothing as _do_nothing
from ._replacement import get_available_providers, get_device, replace_onnxruntime
from ._session import InferenceSession, ModelMetadata, NodeArg, set_seed
from ._settings import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)

get_all_providers = get_available_providers
set_default_logger_severity = set_default_logger_verbosity = _do_nothing
disable_telemetry_events = enable_telemetry_events = preload_dlls = _do_nothing

__all__ = [
    "Context",
    "Descriptor",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "Program",
    "RunError",
    "RunOptions",
    "SessionOptions",
    "UnsupportedError",
    "__version__",
    "capi",
    "compile",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "load_trusted",
    "preload_dlls",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
