"""Steps on images `[batch, channels, sizes…]`."""

from typing import Any

import numpy as np
from draws import chance, f32, integers, maybe, pick, real, some, u8, whole
from graph import EXACT, F32, I32, I64, ROUNDED, SMALL, Graph, Size, Tensor, step

IMAGES = (3, 5)


def padding(kernel: list[int]) -> dict[str, Any]:
    amounts = [pick(0, size // 2, size - 1) for size in kernel * 2]
    automatic = pick("SAME_UPPER", "SAME_LOWER", "VALID")
    return pick({}, {"pads": amounts}, {"pads": amounts}, {"auto_pad": automatic})


def new_sizes(g: Graph, x: Tensor, channels: Size) -> list[Size]:
    return [x.sizes[0], channels, *(g.fresh() for _ in x.sizes[2:])]


@step("s", IMAGES, weight=5)
def conv(g: Graph, x: Tensor) -> Tensor:
    channels = x.sizes[1] if isinstance(x.sizes[1], int) else pick(1, 4)
    x, rank, groups = g.fixed(x, 1, channels), x.rank - 2, pick(1, 1, channels)
    kernel, outputs = whole(1, 3, rank), groups * pick(1, 2, 5)
    attributes = padding(kernel) | some(strides=whole(1, 2, rank), kernel_shape=kernel)
    if "auto_pad" not in attributes:
        attributes |= some(dilations=whole(1, 2, rank))
    bias = g.weights(F32, outputs) if chance() else None
    if chance(0.7):
        name, weights = "Conv", g.weights(F32, outputs, channels // groups, *kernel)
    else:
        name, weights = "ConvTranspose", g.weights(F32, channels, outputs // groups, *kernel)
    y = g.op(name, x, weights, bias, group=groups, **attributes)
    return x.but(y, new_sizes(g, x, outputs), bits=ROUNDED)


@step("s", IMAGES, weight=4)
def pool(g: Graph, x: Tensor) -> Tensor:
    name, rank = pick("MaxPool", "AveragePool", "LpPool"), x.rank - 2
    bits = x.bits if name == "MaxPool" else ROUNDED
    if chance(0.2):
        return x.but(g.op("Global" + name, x), [*x.sizes[:2], *[1] * rank], bits=bits)
    kernel = whole(1, 3, rank)
    attributes = padding(kernel) | some(strides=whole(1, 2, rank))
    if name == "AveragePool":
        attributes |= some(count_include_pad=1)
    if g.opset >= (18 if name == "LpPool" else 10) and "auto_pad" not in attributes:
        attributes |= some(ceil_mode=1)
    y = g.op(name, x, kernel_shape=kernel, **attributes)
    return x.but(y, new_sizes(g, x, x.sizes[1]), bits=bits)


@step("s", (4, 4), weight=5)
def resize(g: Graph, x: Tensor) -> Tensor:
    """Scales are powers of two, since ONNX Runtime rounds positions in `f32` where others tie."""
    mode = pick("nearest", "linear", *["cubic"] * (g.opset >= 11))
    result = x.but("", new_sizes(g, x, x.sizes[1]), bits=x.bits if mode == "nearest" else ROUNDED)
    if g.opset < 11:
        name = "Upsample" if g.opset == 9 else "Resize"
        return result.but(g.op(name, x, f32([1, 1, pick(1, 2), pick(2, 4)]), mode=mode))
    grid = pick("half_pixel", "asymmetric", "pytorch_half_pixel", *["align_corners"] * (mode != "nearest"))  # fmt: skip
    options = {"mode": mode, "coordinate_transformation_mode": grid}
    options |= some(nearest_mode=pick("floor", "ceil", "round_prefer_ceil"))
    unused = f32([]) if g.opset < 13 else maybe(f32([]))
    if chance():
        scales: Any = f32([1, 1, pick(0.5, 1, 2), pick(0.5, 2, 4)])
        if chance(0.3):
            scales = g.op("Concat", scales[:3], g.cast(g.amount(1, 2), F32), axis=0)
        return result.but(g.op("Resize", x, unused, scales, **options))
    target = g.op("Mul", g.op("Shape", x), [1, 1, 2, pick(1, 4)])
    if mode != "nearest" and chance():
        target = g.op("Add", g.op("Shape", x), [0, 0, 1, 3])
    return result.but(
        g.op("Resize", x, unused, f32([]) if g.opset < 13 else None, target, **options)
    )


@step("s", (4, 4), weight=2)
def move_blocks(g: Graph, x: Tensor) -> Tensor:
    if chance():
        order = some(mode="CRD") if g.opset >= 11 else {}
        return x.but(
            g.op("DepthToSpace", g.fixed(x, 1, 8), blocksize=2, **order), new_sizes(g, x, 2)
        )
    y = g.op("SpaceToDepth", g.op("Tile", x, [1, 1, 2, 2]), blocksize=2)
    return x.but(y, x.resized(1, g.fresh()))


@step("s", (4, 4), since=16)
def grid_sample(g: Graph, x: Tensor) -> Tensor:
    batch = g.op("Concat", g.size_of(x, 0), [1, 1, 1], axis=0)
    options = some(align_corners=1, padding_mode=pick("border", "reflection"))
    y = g.op("GridSample", x, g.op("Expand", real(1, 2, 3, 2), batch), **options)
    return x.but(y, [*x.sizes[:2], 2, 3], bits=ROUNDED)


@step("s", (3, 4), since=10, most_bits=SMALL, weight=3)
def integer_conv(g: Graph, x: Tensor) -> Tensor:
    kernel, x = whole(1, 3, x.rank - 2), g.fixed(x, 1, 3)
    codes = g.cast(g.op("Add", x, f32(8)), np.dtype("u1"))
    weights, zero, attributes = u8(integers(0, 9, 5, 3, *kernel)), u8(8), padding(kernel)
    if chance():
        y = g.op("ConvInteger", codes, weights, maybe(zero), maybe(zero), **attributes)
    else:
        parameters = f32(1), zero, weights, f32(1), u8(4), f32(pick(1, 4)), u8(100)
        y = g.cast(g.op("QLinearConv", codes, *parameters, **attributes), I32)
    return x.but(y, new_sizes(g, x, 5), dtype=I32, bits=12)


@step("s", (3, 4), since=11, most_bits=EXACT)
def pool_and_back(g: Graph, x: Tensor) -> Tensor:
    window = {"kernel_shape": [2] * (x.rank - 2), "strides": [2] * (x.rank - 2)}
    greatest, positions = g.ops(2, "MaxPool", x, **window)
    if chance():
        return x.but(positions, new_sizes(g, x, x.sizes[1]), dtype=I64, bits=EXACT - 1)
    return x.but(g.op("MaxUnpool", greatest, positions, g.op("Shape", x), **window))


@step("s", (4, 4), since=10)
def align_regions(g: Graph, x: Tensor) -> Tensor:
    count = pick(2, "c")
    corners = g.op("Add", g.op("Abs", g.input(F32, [count, 1])), f32([0.1, 0.3, 2.2, 3.4]))
    options = {"output_height": 2, "output_width": 3, "sampling_ratio": 2}
    y = g.op("RoiAlign", x, corners, g.indices(0, 0, [count]), **options)
    return x.but(y, [count, x.sizes[1], 2, 3], bits=ROUNDED)
