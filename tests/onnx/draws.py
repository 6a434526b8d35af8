"""Random choices and arrays, all from one generator that each case seeds anew."""

import zlib
from functools import partial
from typing import Any

import numpy as np

rng = np.random.default_rng(0)
f32, i32, i64, u8 = (partial(np.array, dtype=name) for name in ("f4", "i4", "i8", "u1"))


def reseed(kind: str, seed: int) -> None:
    rng.bit_generator.state = np.random.PCG64([zlib.crc32(kind.encode()), seed]).state


def pick(*choices: Any) -> Any:
    return choices[rng.integers(len(choices))]


def chance(share: float = 0.5) -> bool:
    return bool(rng.random() < share)


def maybe(value: Any) -> Any:
    return pick(value, None)


def some(**attributes: Any) -> dict[str, Any]:
    """About half of these."""
    return {name: value for name, value in attributes.items() if chance()}


def between(least: int, most: int) -> int:
    return int(rng.integers(least, most + 1))


def whole(least: int, most: int, count: int) -> list[int]:
    return [between(least, most) for _ in range(count)]


def real(*shape: int) -> np.ndarray:
    return f32(rng.standard_normal(shape))


def integers(least: int, most: int, *shape: int) -> np.ndarray:
    return i32(rng.integers(least, most + 1, shape))


def octets(*shape: int, signed: bool = False) -> np.ndarray:
    return u8(rng.integers(0, 256, shape)).view(np.int8 if signed else np.uint8)
