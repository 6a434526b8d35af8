"""What a case is: a package, and calls with the results that they must give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

Arrays = dict[str, np.ndarray]

# The largest error allowed, as a share of the largest expected magnitude.
F32_TOLERANCE = 2e-5
F16_TOLERANCE = 1e-2


@dataclass
class Call:
    inputs: Arrays  # states among them
    expected: Sequence[np.ndarray]  # the outputs in order, and then the states
    flags: Sequence[str] = ()


@dataclass
class Case:
    calls: list[Call]
    tolerance: float = F32_TOLERANCE
    # The operators that the case is about, which the converter must not have replaced.
    operators: Sequence[str] = ()
    # Whether the calls are repeated on one saved program, whose sizes are all symbolic.
    is_saved: bool = False


@dataclass
class Group:
    """Functions by name, each of which writes a package to a path and returns its case."""

    builders: dict[str, Callable[[Path], Case]] = field(default_factory=dict)

    def add(self, build: Callable[[Path], Case], name: str = "") -> None:
        name = name or build.__name__
        while name in self.builders:
            name += "'"
        self.builders[name] = build
