"""ONNX Runtime's `OrtValue` and `IOBinding`, for the CPU's memory."""

import ctypes
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._errors import InvalidArgument

Array: TypeAlias = np.ndarray[Any, Any]

# ONNX's numbers for the types that NumPy has, and for strings.
_DTYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 8: "O", 9: "?"}
_DTYPES |= {10: "f2", 11: "f8", 12: "u4", 13: "u8"}

# Where ONNX's name for a type is not NumPy's without its underscore.
_ONNX_NAMES = {
    "float32": "float",
    "float64": "double",
    "float4_e2m1fn": "float4e2m1",
    "float8_e8m0fnu": "float8e8m0",
    "object": "string",
}


def onnx_type(dtype: np.dtype[Any]) -> str:
    return f"tensor({_ONNX_NAMES.get(dtype.name, dtype.name.replace('_', ''))})"


class OrtValue:
    """An array, whose memory it shares."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _require_cpu(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        _require_cpu(device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def numpy(self) -> Array:
        return self._array

    def update_inplace(self, np_arr: Array) -> None:
        _copy(np.asarray(np_arr), self._array, "the value")

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return onnx_type(self._array.dtype)

    def element_type(self) -> int:
        return next(number for number, code in _DTYPES.items() if self._array.dtype == code)

    def data_ptr(self) -> int:
        return int(self._array.ctypes.data)

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True


class IOBinding:
    """The inputs and outputs of `run_with_iobinding`. An output is copied into a bound buffer."""

    def __init__(self, session: object) -> None:
        self._inputs: dict[str, Any] = {}
        self._buffers: dict[str, Array | None] = {}
        self._results: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue.numpy()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """The caller keeps the memory alive for as long as it is bound."""
        _require_cpu(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without a pointer, each run allocates the output."""
        _require_cpu(device_type)
        if buffer_ptr is None:
            self._buffers[name] = None
        elif element_type is None or shape is None:
            raise InvalidArgument(f"the buffer of `{name}` needs an `element_type` and a `shape`")
        else:
            self._buffers[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._buffers[name] = ortvalue.numpy()

    def get_outputs(self) -> list[OrtValue]:
        """The last run's results, in the order in which they were bound."""
        return [OrtValue(result) for result in self._results.values()]

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [result.copy() for result in self._results.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """The CPU has nothing to wait for."""

    synchronize_outputs = synchronize_inputs

    def _deliver(self, results: Mapping[str, Any]) -> None:
        self._results = dict(results)
        for name, buffer in self._buffers.items():
            if buffer is not None:
                _copy(results[name], buffer, f"`{name}`")
                self._results[name] = buffer


def _require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise InvalidArgument(f"graphc runs on the CPU, and has no memory on {device_type!r}")


def _dtype(element_type: Any) -> np.dtype[Any]:
    if isinstance(element_type, int) and element_type not in _DTYPES:
        raise InvalidArgument(f"give ONNX's type {element_type} as a dtype of ml_dtypes")
    return np.dtype(_DTYPES[element_type] if isinstance(element_type, int) else element_type)


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    dtype = _dtype(element_type)
    if (size := math.prod(shape) * dtype.itemsize) == 0:
        return np.empty(shape, dtype)
    if not address:
        raise InvalidArgument("a buffer's pointer is null")
    memory = memoryview((ctypes.c_byte * size).from_address(address))
    return np.frombuffer(memory, dtype).reshape(shape)


def _copy(source: Array, target: Array, what: str) -> None:
    found, room = (f"{x.dtype}{list(x.shape)}" for x in (source, target))
    if found != room:
        raise InvalidArgument(f"{what} is {found}, but its buffer is {room}")
    np.copyto(target, source)
