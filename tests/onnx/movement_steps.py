"""Steps that move elements, and compute the shapes and indices for that as exporters do."""

import math
from typing import Any

import numpy as np
from draws import between, chance, i64, maybe, pick, rng, some, whole
from graph import (
    ANY_RANK,
    BOOL,
    END,
    EXACT,
    F32,
    I32,
    I64,
    Graph,
    Size,
    Tensor,
    axis_of,
    number,
    step,
)
from onnx import numpy_helper


def product(g: Graph, sizes: tuple[Size, ...]) -> Size:
    numbers = [size for size in sizes if isinstance(size, int)]
    return math.prod(numbers) if len(numbers) == len(sizes) else g.fresh()


@step(weight=3)
def transpose(g: Graph, x: Tensor) -> Tensor:
    order = maybe([int(axis) for axis in rng.permutation(x.rank)])
    sizes = [x.sizes[axis] for axis in order] if order else x.sizes[::-1]
    return x.but(g.op("Transpose", x, perm=order), sizes)


@step(ranks=(2, 5), weight=2)
def merge_axes(g: Graph, x: Tensor) -> Tensor:
    axis = between(0, x.rank - 2)
    merged = [-1] if chance() else g.op("Mul", g.size_of(x, axis), g.size_of(x, axis + 1))
    before = [[0] if chance() else g.size_of(x, each) for each in range(axis)]
    after = [g.size_of(x, each) for each in range(axis + 2, x.rank)]
    target = g.op("Concat", *before, merged, *after, axis=0)
    sizes = [*x.sizes[:axis], product(g, x.sizes[axis : axis + 2]), *x.sizes[axis + 2 :]]
    return x.but(g.op("Reshape", x, target), sizes)


@step()
def split_axis(g: Graph, x: Tensor) -> Tensor:
    axis = axis_of(x)
    doubled = g.op("Concat", x, x, axis=axis)
    target = [g.size_of(x, each) for each in range(x.rank)]
    parts = [pick([-1], target[axis], g.amount(-1, -1)), [2]]
    shape = g.op("Concat", *target[:axis], *parts, *target[axis + 1 :], axis=0)
    keeps_zeros = some(allowzero=1) if g.opset >= 14 and parts[0] is target[axis] else {}
    return x.but(g.op("Reshape", doubled, shape, **keeps_zeros), x.resized(axis, x.sizes[axis], 2))


@step()
def flatten(g: Graph, x: Tensor) -> Tensor:
    axis = between(0, x.rank)
    flat = g.op("Flatten", x, axis=g.signed(axis, x.rank) if axis < x.rank else axis)
    if chance(0.3):
        return x.but(g.op("Reshape", flat, g.op("Shape", x)))
    return x.but(flat, [product(g, x.sizes[:axis]), product(g, x.sizes[axis:])])


@step(ranks=ANY_RANK, weight=2)
def add_or_drop_axis(g: Graph, x: Tensor) -> Tensor:
    if 1 in x.sizes:
        axis = x.sizes.index(1)
        y = g.with_list("Squeeze", x, "axes", [g.signed(axis, x.rank)], 13)
        return x.but(y, x.resized(axis))
    axis = between(0, x.rank)
    y = g.unsqueeze(x, [g.signed(axis, x.rank + 1)])
    return x.but(y, [*x.sizes[:axis], 1, *x.sizes[axis:]])


@step(weight=3)
def concat(g: Graph, x: Tensor) -> Tensor:
    axis = axis_of(x)
    others = [g.with_sizes(x.dtype, x.resized(axis, pick(1, 2, "a", "c"))) or x for _ in "ab"]
    parts = [x, *others[: pick(0, 1, 1, 2)]][:: pick(1, -1)]
    y = g.op("Concat", *parts, axis=g.signed(axis, x.rank))
    return x.but(y, x.resized(axis, g.fresh()), bits=max(part.bits for part in parts))


@step(weight=4)
def cut(g: Graph, x: Tensor) -> Tensor:
    axis = axis_of(x)
    start, end = pick(0, 0, 1, 2, -1, -2, -9), pick(END, END, 1, 3, -1, -2, 2**31 - 1)
    sizes = x.resized(axis, g.fresh())
    if g.opset < 10:
        return x.but(g.op("Slice", x, starts=[start], ends=[end], axes=[axis]), sizes)
    stride = pick(1, 1, 1, 2, 3, -1, -2)
    if stride < 0:
        start, end = pick(-1, END, 2, -2), pick(-END, -END - 1, 0, -4)
    limits: list[Any] = [[start], [end]]
    if chance(0.3):
        size = g.size_of(x, axis_of(x))
        limits[pick(0, 1)] = g.op(*pick(("Div", size, [2]), ("Sub", size, [2]), ("Neg", size)))
    elif chance(0.3):
        limits[pick(0, 1)] = g.amount(-5, 5)
    return x.but(g.op("Slice", x, *limits, [g.signed(axis, x.rank)], [stride]), sizes)


@step()
def split(g: Graph, x: Tensor) -> Tensor:
    axis = axis_of(x)
    if g.opset >= 18 and chance():
        parts = g.ops(2, "Split", x, axis=axis, num_outputs=2)
    elif g.opset >= 13 and chance():
        lengths = g.op("Concat", [1], g.op("Sub", g.size_of(x, axis), [1]), axis=0)
        parts = g.ops(2, "Split", x, lengths, axis=g.signed(axis, x.rank))
    else:
        count = {"num_outputs": 2} if g.opset >= 18 else {}
        return x.but(pick(*g.ops(2, "Split", g.op("Concat", x, x, axis=axis), axis=axis, **count)))
    return x.but(pick(*parts), x.resized(axis, g.fresh()))


@step("s", weight=3)
def pad(g: Graph, x: Tensor) -> Tensor:
    mode = pick("constant", "constant", "edge", "reflect", *["wrap"] * (g.opset >= 19))
    axes = sorted({axis_of(x), axis_of(x)})
    amounts = whole(-1 if mode == "constant" and chance(0.3) else 0, 2, 2 * len(axes))
    every = [0] * 2 * x.rank
    for place, amount in zip([*axes, *(axis + x.rank for axis in axes)], amounts):
        every[place] = amount
    sizes = [g.fresh() if axis in axes else size for axis, size in enumerate(x.sizes)]
    if g.opset < 11:
        return x.but(g.op("Pad", x, pads=every, mode=mode, value=maybe(2.0)), sizes)
    if g.opset >= 18 and chance():
        return x.but(g.op("Pad", x, amounts, maybe(number(x, 2)), axes, mode=mode), sizes)
    return x.but(g.op("Pad", x, every, maybe(number(x, 2)), mode=mode), sizes)


@step("s", since=11)
def pad_by_computed_amounts(g: Graph, x: Tensor) -> Tensor:
    axis = axis_of(x)
    missing = g.op("Mod", g.op("Neg", g.size_of(x, axis)), [pick(3, 4)])
    before = [[0] * axis, pick([0], g.amount(-1, 2)), [0] * (x.rank - 1)]
    amounts = g.op("Concat", *before, missing, [0] * (x.rank - axis - 1), axis=0)
    return x.but(g.op("Pad", x, amounts), x.resized(axis, g.fresh()))


@step(weight=2)
def repeat(g: Graph, x: Tensor) -> Tensor:
    if chance():
        repeats = [pick(1, 1, 1, 2) for _ in x.sizes]
        sizes = [size if times == 1 else g.fresh() for size, times in zip(x.sizes, repeats)]
        return x.but(g.op("Tile", x, repeats), sizes)
    source = pick(*g.inputs)
    target = g.op("Concat", pick(g.amount(0, 3), g.size_of(source, 0) if source.rank else [3]), [1] * x.rank, axis=0)  # fmt: skip
    return x.but(g.op("Expand", x, target), [g.fresh(), *x.sizes])


@step(weight=2)
def gather(g: Graph, x: Tensor) -> Tensor:
    axis, shape = axis_of(x), pick((), (), (1,), (3,), (2, 2))
    if chance(0.3):
        given = g.indices(-1 if g.opset >= 11 else 0, 0, pick([], ["b"], [2, "c"]))
        return x.but(g.op("Gather", x, given, axis=axis), x.resized(axis, *given.sizes))
    indices = rng.integers(-1 if g.opset >= 11 else 0, pick(1, 2), shape)
    y = g.op("Gather", x, np.array(indices, pick(I32, I64)), axis=g.signed(axis, x.rank))
    return x.but(y, x.resized(axis, *shape))


def steps_along(g: Graph, x: Tensor, axis: int, stride: int = 1) -> str:
    return g.op("Range", i64(0), g.op("Gather", g.op("Shape", x), i64(axis)), i64(stride))


@step(since=11)
def gather_a_range(g: Graph, x: Tensor) -> Tensor:
    axis = axis_of(x)
    indices = steps_along(g, x, axis, pick(1, 2, 3))
    if chance():
        indices = g.op("Sub", i64(-1), indices)
    return x.but(g.op("Gather", x, indices, axis=axis), x.resized(axis, g.fresh()))


@step("fi", since=11, most_bits=EXACT - 2)
def add_positions(g: Graph, x: Tensor) -> Tensor:
    positions = g.op("Mod", steps_along(g, x, x.rank - 1), i64(5))
    return x.but(g.op("Add", x, g.cast(positions, x.dtype)), bits=max(x.bits, 3) + 1)


@step(ranks=ANY_RANK)
def from_shape(g: Graph, x: Tensor) -> Tensor:
    if chance(0.3):
        return Tensor(g.op("Size", x), I64, (), EXACT - 1)
    value = numpy_helper.from_array(np.array([2], F32))
    return x.but(g.op("ConstantOfShape", g.op("Shape", x), value=value), dtype=F32, bits=2)


@step("s", since=11, weight=2)
def index_elements(g: Graph, x: Tensor) -> Tensor:
    """The indices rotate an axis, so that none comes twice."""
    axis = axis_of(x)
    steps = g.op("Sub", steps_along(g, x, axis), i64(1))
    column = g.unsqueeze(steps, list(range(1, x.rank - axis))) if axis < x.rank - 1 else steps
    indices = g.op("Expand", column, g.op("Shape", x))
    if chance():
        return x.but(g.op("GatherElements", x, indices, axis=g.signed(axis, x.rank)))
    how = pick(None, *["add"] * (g.opset >= 16), *["max", "min"] * (g.opset >= 18))
    y = g.op("ScatterElements", g.op("Neg", x), indices, x, axis=axis, reduction=how)
    return x.but(y, bits=x.bits + 1)


@step("si", since=11)
def index_rows(g: Graph, x: Tensor) -> Tensor:
    indices = g.unsqueeze(steps_along(g, x, 0, 2), [1])
    rows = g.op("GatherND", x, indices)
    if chance():
        return x.but(rows, x.resized(0, g.fresh()))
    return x.but(g.op("ScatterND", x, indices, g.op("Neg", rows)))


@step("si", (2, 5), since=14)
def triangle(g: Graph, x: Tensor) -> Tensor:
    return x.but(g.op("Trilu", x, maybe(i64(between(-2, 2))), **some(upper=0)))


@step("i", (1, 3), since=11, weight=2)
def one_hot(g: Graph, x: Tensor) -> Tensor:
    axis = between(0, x.rank)
    y = g.op("OneHot", g.cast(x, I64), i64(3), np.array([-1, 2], F32), axis=axis)
    return x.but(y, [*x.sizes[:axis], 3, *x.sizes[axis:]], dtype=F32, bits=2)


@step("s", since=11, most_bits=EXACT)
def top(g: Graph, x: Tensor) -> Tensor:
    axis = axis_of(x)
    count = pick(g.amount(0, 2), g.size_of(x, axis), g.op("Div", g.size_of(x, axis), [2]))
    values, positions = g.ops(2, "TopK", x, count, axis=g.signed(axis, x.rank), **some(largest=0))
    sizes = x.resized(axis, g.fresh())
    return pick(x.but(values, sizes), x.but(positions, sizes, dtype=I64, bits=8))


@step("s", since=11, most_bits=EXACT, weight=2)
def select_by_data(g: Graph, x: Tensor) -> Tensor:
    is_kept, form = g.op("Greater", x, number(x, pick(0, 1, 3))), between(0, 3)
    if form == 0:
        return Tensor(g.op("NonZero", is_kept), I64, (x.rank, g.fresh()), 8)
    if form == 1:
        return x.but(g.op("GatherND", x, g.op("Transpose", g.op("NonZero", is_kept))), [g.fresh()])
    if form == 2:
        return x.but(g.op("Compress", x, g.op("Reshape", is_kept, [-1])), [g.fresh()])
    return x.but(g.op("Unique", x, **some(sorted=0)), [g.fresh()])


@step("si", since=11)
def through_a_sequence(g: Graph, x: Tensor) -> Tensor:
    axis = axis_of(x)
    if chance():
        pair = g.op("SequenceConstruct", x, g.op("Neg", x))
        y = g.op("ConcatFromSequence", pair, axis=axis, new_axis=1)
        return x.but(y, x.resized(axis, 2, x.sizes[axis]))
    parts = g.op("SplitToSequence", x, axis=axis, keepdims=0)
    return x.but(g.op("SequenceAt", parts, i64(pick(0, -1))), x.resized(axis))


@step("fi", (2, 5), since=10)
def reverse_sequences(g: Graph, x: Tensor) -> Tensor:
    batch = pick(0, 1)
    lengths = g.op("Mod", g.amount(1, 9), g.op("Add", g.size_of(x, 1 - batch), [1]))
    lengths = g.op("Expand", lengths, g.size_of(x, batch))
    return x.but(g.op("ReverseSequence", x, lengths, batch_axis=batch, time_axis=1 - batch))


@step("si", since=18)
def crop_or_pad_centred(g: Graph, x: Tensor) -> Tensor:
    axis = axis_of(x)
    y = g.op("CenterCropPad", x, g.amount(1, 6), axes=[g.signed(axis, x.rank)])
    return x.but(y, x.resized(axis, g.fresh()))


@step("s", (2, 2))
def add_a_diagonal(g: Graph, x: Tensor) -> Tensor:
    return x.but(g.op("Add", x, g.op("EyeLike", x, k=between(-2, 2))), bits=x.bits + 1)


@step("si", since=11, most_bits=EXACT)
def select_slices(g: Graph, x: Tensor) -> Tensor:
    """The sizes come from data. Compress's condition may be shorter than the axis."""
    axis = axis_of(x)
    if x.dtype != I32 and chance():
        results = g.ops(4, "Unique", x, axis=g.signed(axis, x.rank), **some(sorted=0))
        return pick(x.but(results[0], x.resized(axis, g.fresh())),
                    Tensor(pick(*results[1:]), I64, (g.fresh(),), 8))  # fmt: skip
    y = g.op("Compress", x, g.input(BOOL, [pick(1, 2, "a")]), axis=g.signed(axis, x.rank))
    return x.but(y, x.resized(axis, g.fresh()))


@step("s", since=11)
def meet_a_size_from_data(g: Graph, x: Tensor) -> Tensor:
    """A vector as long as the last axis, or of one element, broadcasts against it."""
    length = g.op("Where", g.op("Equal", g.amount(0, 1), [0]), [1], g.size_of(x, x.rank - 1))
    return x.but(g.op("Add", x, g.op("Expand", number(x, 1), length)), bits=x.bits + 1)
