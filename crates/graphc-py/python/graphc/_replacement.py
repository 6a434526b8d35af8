"""Stands in for the package `onnxruntime`."""

import importlib.util
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ._session import CPU
from .capi import onnxruntime_pybind11_state as exceptions

# The release whose interface and kernels graphc follows. Libraries compare it with their needs.
_VERSION = "1.32.0"


def get_available_providers() -> list[str]:
    """graphc runs on the CPU alone."""
    return [CPU]


def get_device() -> str:
    return "CPU"


def do_nothing(*arguments: Any, **keywords: Any) -> None:
    """graphc has no log, no telemetry and no libraries to load."""


def _module(name: str, contents: dict[str, Any]) -> ModuleType:
    module = importlib.util.module_from_spec(ModuleSpec(name, None, is_package=True))
    vars(module).update(contents)
    return module


def replace_onnxruntime() -> None:
    """Make every later `import onnxruntime` give graphc, whether that is installed or not.

    If it is, its tools in Python, such as `onnxruntime.quantization`, can still be imported.
    """
    import graphc

    present = sys.modules.get("onnxruntime")
    if getattr(present, "InferenceSession", None) is graphc.InferenceSession:
        return
    if present is not None:
        warnings.warn("what has imported onnxruntime already goes on using it", stacklevel=2)
    installed = importlib.util.find_spec("onnxruntime")
    folders = list(installed.submodule_search_locations or ()) if installed else []
    for name in [name for name in sys.modules if name.startswith("onnxruntime.")]:
        del sys.modules[name]

    api = {name: getattr(graphc, name) for name in graphc.__all__}
    state = api | {name: getattr(exceptions, name) for name in exceptions.__all__}
    modules = {
        "onnxruntime": api | {"__version__": _VERSION, "__path__": folders or graphc.__path__},
        "onnxruntime.capi": {},
        "onnxruntime.capi.onnxruntime_pybind11_state": state,
        "onnxruntime.capi._pybind_state": state,
        "onnxruntime.capi.onnxruntime_inference_collection": api,
    }
    for name, contents in modules.items():
        sys.modules[name] = _module(name, contents)
        if (parent := name.rpartition(".")[0]) in modules:
            setattr(sys.modules[parent], name.rpartition(".")[2], sys.modules[name])
