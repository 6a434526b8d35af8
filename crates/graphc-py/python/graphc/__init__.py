"""graphc compiles a tensor graph into fused native kernels for this CPU, and runs it.

>>> import graphc
>>> normalize = graphc.compile("fn main(x: f32[n]) -> (y) { y = x / sum(x) }")
>>> normalize([1, 3])
array([0.25, 0.75], dtype=float32)
"""

from ._compile import compile
from ._native import VERSION as __version__
from ._native import Context, Descriptor, Error, Program, UnsupportedError, load_trusted
from ._session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    NodeArg,
    SessionOptions,
    get_available_providers,
    set_seed,
)

__all__ = [
    "Context",
    "Descriptor",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "NodeArg",
    "Program",
    "SessionOptions",
    "UnsupportedError",
    "__version__",
    "compile",
    "get_available_providers",
    "load_trusted",
    "set_seed",
]
