"""Makes an array of an argument that is neither a NumPy array nor a DLPack tensor."""

from typing import Any

import numpy as np


def to_array(value: Any, declared: np.dtype[Any] | None) -> np.ndarray[Any, Any]:
    """Python's own numbers and lists take the declared dtype, unless that would cut them.

    Anything else keeps its dtype, so that the run names a mismatch.
    """
    array = np.asarray(value)
    if declared is None or type(value) not in (bool, int, float, list, tuple):
        return array
    if array.size == 0 or ("float" in declared.name and array.dtype.kind in "biuf"):
        return array.astype(declared)
    if array.dtype.kind in "biu" and np.array_equal(whole := array.astype(declared), array):
        return whole
    return array
