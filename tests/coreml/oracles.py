"""NumPy for the operators that coremltools defines in words but can't evaluate."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import sliding_window_view

Pairs = Sequence[tuple[int, int]]


def windows(x: ndarray, span: Sequence[int], stride: int, pad: Pairs, fill: float) -> ndarray:
    padded = np.pad(x, [(0, 0), (0, 0), *pad], constant_values=fill)
    return sliding_window_view(padded, tuple(span), (2, 3))[:, :, ::stride, ::stride]


def conv(x: ndarray, w: ndarray, stride: int, pad: Pairs, dilation: int, groups: int) -> ndarray:
    span = [(taps - 1) * dilation + 1 for taps in w.shape[2:]]
    seen = windows(x, span, stride, pad, 0)[..., ::dilation, ::dilation]
    parts = zip(np.split(seen, groups, 1), np.split(w, groups))
    return np.concatenate([np.einsum("nchwij,ocij->nohw", *part) for part in parts], 1)


def conv_transpose(x: ndarray, w: ndarray, stride: int) -> ndarray:
    """The whole result, of which nothing is cut off."""
    reach = [(size - 1) * stride + 1 for size in x.shape[2:]]
    y = np.zeros((len(x), w.shape[1], reach[0] + w.shape[2] - 1, reach[1] + w.shape[3] - 1))
    for i, j in np.ndindex(w.shape[2:]):
        share = np.einsum("nchw,co->nohw", x, w[:, :, i, j])
        y[:, :, i : i + reach[0] : stride, j : j + reach[1] : stride] += share
    return y


def interpolate(x: ndarray, size: int, place: Callable[[ndarray, int], ndarray]) -> ndarray:
    """The last two axes, linear at the places that follow from the new positions and old size."""

    def line(old: ndarray) -> ndarray:
        return np.interp(place(np.arange(size), len(old)), np.arange(len(old)), old)

    return np.apply_along_axis(line, -1, np.apply_along_axis(line, -2, x))


def scatter(data: ndarray, index: tuple, updates: ndarray, function: np.ufunc) -> ndarray:
    result = data.copy()
    function.at(result, index, updates)
    return result


def sigmoid(x: ndarray) -> ndarray:
    return 1 / (1 + np.exp(-x))


def rnn(x: ndarray, h: ndarray, w: ndarray, r: ndarray, bias: ndarray) -> list[ndarray]:
    steps = [h := np.maximum(step @ w.T + h @ r.T + bias, 0) for step in x]
    return [np.stack(steps), h]


def gru(
    x: ndarray, h: ndarray, w: ndarray, r: ndarray, bias: ndarray, input_bias: ndarray | None
) -> list[ndarray]:
    """With an input bias the reset gate comes after the product, as in PyTorch."""
    steps = []
    for step in x:
        driven = np.split(step @ w.T + (0 if input_bias is None else input_bias), 3, 1)
        fed = np.split(h @ r.T + bias, 3, 1)
        reset, update = sigmoid(driven[0] + fed[0]), sigmoid(driven[2] + fed[2])
        before = np.split((reset * h) @ r.T + bias, 3, 1)[1]
        candidate = np.tanh(driven[1] + (before if input_bias is None else reset * fed[1]))
        steps.append(h := (1 - update) * candidate + update * h)
    return [np.stack(steps), h]


def lstm(x: ndarray, h: ndarray, c: ndarray, weights: Sequence[ndarray]) -> list[ndarray]:
    (w, r, bias, peepholes), steps = weights, []
    sees = np.split(peepholes, 3)
    for step in x:
        i, f, o, z = np.split(step @ w.T + h @ r.T + bias, 4, 1)
        c = sigmoid(f + sees[1] * c) * c + sigmoid(i + sees[0] * c) * np.tanh(z)
        steps.append(h := sigmoid(o + sees[2] * c) * np.tanh(c))
    return [np.stack(steps), h, c]


def bidirectional_lstm(
    x: ndarray, h: ndarray, c: ndarray, forward: Sequence[ndarray], backward: Sequence[ndarray]
) -> list[ndarray]:
    (h0, h1), (c0, c1) = np.split(h, 2, 1), np.split(c, 2, 1)
    first, second = lstm(x, h0, c0, forward), lstm(x[::-1], h1, c1, backward)
    second[0] = second[0][::-1]
    return [np.concatenate(pair, -1) for pair in zip(first, second)]
