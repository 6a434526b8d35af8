"""Steps that compute: functions of elements, reductions, norms and products.

A step keeps its operands away from where a rounding error would grow, such as a divisor near 0.
"""

import numpy as np
from draws import between, chance, f32, i64, maybe, pick, rng, some
from graph import (
    ANY_RANK,
    BOOL,
    EXACT,
    F32,
    F64,
    I32,
    I64,
    ROUNDED,
    SMALL,
    SYMBOLS,
    Graph,
    Size,
    Tensor,
    axis_of,
    number,
    step,
)

# No sum here has more than 2¹² terms but for rare graphs, whose small terms mostly cancel.
SUM_BITS = 12


def above_one(g: Graph, x: Tensor) -> str:
    return g.op("Add", g.op("Abs", x), number(x, 1))


@step("s", ANY_RANK, weight=3)
def smooth_function(g: Graph, x: Tensor) -> Tensor:
    names = ["Sigmoid", "Tanh", "Erf", "Softplus", "Softsign", "Elu", "Selu", "LeakyRelu", "Atan",
             "HardSigmoid", "Asinh", *["Celu"] * (g.opset >= 12), *["HardSwish"] * (g.opset >= 14),
             *["Mish"] * (g.opset >= 18), *["Gelu"] * (g.opset >= 20)]  # fmt: skip
    name, operand = pick(
        (pick(*names), lambda: x),
        (pick(*names), lambda: x),
        (pick("Log", "Sqrt", "Reciprocal"), lambda: above_one(g, x)),
        (pick("Exp", "Sin", "Cos", "Tan", "Sinh", "Cosh"), lambda: g.op("Tanh", x)),
    )
    return x.but(g.op(name, operand()), bits=ROUNDED)


@step("fi", ANY_RANK, weight=2)
def exact_function(g: Graph, x: Tensor) -> Tensor:
    if x.dtype == F32 and chance():
        low, high = maybe(-1.0), maybe(2.0)
        if g.opset < 11:
            return x.but(pick(g.op("Clip", x, min=low, max=high), g.op("Relu", x)))
        return x.but(g.op("Clip", x, low and f32(low), high and f32(high)))
    return x.but(g.op(pick("Neg", "Abs", "Identity"), x))


@step("s", ANY_RANK, most_bits=EXACT)
def step_function(g: Graph, x: Tensor) -> Tensor:
    name = pick("Floor", "Ceil", "Sign", "Shrink", *["Round", "ThresholdedRelu"] * (g.opset >= 11))
    return x.but(g.op(name, g.op("Mul", x, f32(0.5))), bits=EXACT)


@step("fi", ANY_RANK, weight=5)
def arithmetic(g: Graph, x: Tensor) -> Tensor | None:
    y = g.partner(x)
    names = ["Add", "Sub", "Mul", *["Min", "Max"] * (x.dtype == F32 or g.opset >= 12)]
    name = pick(*names, *["Sum"] * (x.dtype == F32))
    most = max(x.bits, y.bits)
    bits = {"Mul": x.bits + y.bits, "Min": most, "Max": most}.get(name, most + 1)
    if x.dtype.kind == "i" and bits >= EXACT:
        return None
    return x.but(g.op(name, *[x, y][:: pick(1, -1)]), bits=bits)


@step("fi", ANY_RANK)
def quotient(g: Graph, x: Tensor) -> Tensor:
    y = g.partner(x)
    if x.dtype.kind == "f":
        return x.but(g.op("Div", x, pick(above_one(g, y), number(x, 3))), bits=ROUNDED)
    divisor = pick(above_one(g, y), number(x, pick(2, 3, -3, 4)))
    if g.opset >= 10 and chance():
        return x.but(g.op("Mod", x, divisor, fmod=pick(0, 1)), bits=max(x.bits, y.bits + 1))
    return x.but(g.op("Div", x, divisor))


@step("s", ANY_RANK)
def power(g: Graph, x: Tensor) -> Tensor:
    exponent = f32(pick(2, 3, 0.5, -1, -0.5, 1.7, 0, 1))
    return x.but(g.op("Pow", above_one(g, x.but(g.op("Softsign", x))), exponent), bits=ROUNDED)


@step("s", ANY_RANK)
def prelu(g: Graph, x: Tensor) -> Tensor:
    return x.but(g.op("PRelu", x, g.partner(x)), bits=ROUNDED)


@step("si", ANY_RANK, most_bits=EXACT, weight=2)
def compare(g: Graph, x: Tensor) -> Tensor | None:
    y = g.partner(x)
    names = ["Less", "Greater", *["Equal"] * (g.opset >= 11 or x.dtype.kind == "i"),
             *["LessOrEqual", "GreaterOrEqual"] * (g.opset >= 12)]  # fmt: skip
    return x.but(g.op(pick(*names), x, y), dtype=BOOL, bits=1) if y.bits <= EXACT else None


@step("b", ANY_RANK, weight=3)
def logic(g: Graph, x: Tensor) -> Tensor:
    return x.but(g.op("Not", x) if chance(0.3) else g.op(pick("And", "Or", "Xor"), x, g.partner(x)))


@step("b", ANY_RANK, weight=12)
def choose(g: Graph, x: Tensor) -> Tensor:
    dtype = pick(F32, F32, I64)
    yes, no = g.partner(x, dtype), g.partner(x, dtype)
    return x.but(g.op("Where", x, yes, no), dtype=dtype, bits=max(yes.bits, no.bits))


@step("si", ANY_RANK)
def masked_fill(g: Graph, x: Tensor) -> Tensor:
    other = g.partner(x)
    return x.but(g.op("Where", g.partner(x, BOOL), x, other), bits=max(x.bits, other.bits))


@step("fib", ANY_RANK, weight=2)
def cast(g: Graph, x: Tensor) -> Tensor:
    dtype = pick(F32, F32, F64, I32, I64, BOOL) if x.bits <= EXACT else F32
    if dtype == F32 and x.dtype == F32 and x.bits <= 10:
        return x.but(g.cast(g.cast(x, pick(np.dtype("f2"), I32)), F32))
    bits = x.bits if dtype.kind == "f" else min(x.bits, EXACT - 1)
    return x.but(g.cast(x, dtype), dtype=dtype, bits=bits)


@step("i", ANY_RANK, since=18)
def bitwise(g: Graph, x: Tensor) -> Tensor:
    y = g.partner(x)
    name = "Bitwise" + pick("And", "Or", "Xor")
    return x.but(g.op(name, x, y), bits=max(x.bits, y.bits))


@step("s", most_bits=EXACT, since=13)
def quantize_and_back(g: Graph, x: Tensor) -> Tensor:
    axis, dtype = axis_of(x), pick(np.uint8, np.int8)
    shape = pick((), (x.sizes[axis],)) if isinstance(x.sizes[axis], int) else ()
    parameters = f32(2.0 ** rng.integers(-3, 2, shape)), np.array(rng.integers(0, 9, shape), dtype)
    codes = g.op("QuantizeLinear", x, *parameters, axis=axis)
    return x.but(g.op("DequantizeLinear", codes, *parameters, axis=axis), bits=EXACT)


@step("fi", weight=4)
def reduction(g: Graph, x: Tensor) -> Tensor | None:
    names = ["Sum", "Max", "Min", "Mean"]
    name = pick(*names, *["L1", "L2", "SumSquare", "LogSumExp", "Prod"] * (x.dtype == F32))
    axes, keeps = [int(axis) for axis in rng.permutation(x.rank)[: pick(1, 1, 2, 3)]], pick(0, 1)
    stated = pick(*[[g.signed(axis, x.rank) for axis in axes]] * 5, None)
    bits = {"Sum": x.bits + SUM_BITS, "Max": x.bits, "Min": x.bits}.get(name, ROUNDED)
    if x.dtype.kind == "i":
        if x.bits + SUM_BITS >= EXACT or g.opset < 12 and x.dtype == I64:
            return None
        bits = min(bits, x.bits + SUM_BITS)
    operand = g.op("Tanh", x) if name == "Prod" else x
    reduced = axes if stated else range(x.rank)
    sizes = [1 if axis in reduced else size for axis, size in enumerate(x.sizes)
             if keeps or axis not in reduced]  # fmt: skip
    return x.but(g.reduce(name, operand, stated, keepdims=keeps), sizes, bits=bits)


@step("s", most_bits=EXACT)
def position_of_extreme(g: Graph, x: Tensor) -> Tensor:
    axis, keeps = axis_of(x), pick(0, 1)
    last = some(select_last_index=1) if g.opset >= 12 else {}
    y = g.op(pick("ArgMax", "ArgMin"), x, axis=g.signed(axis, x.rank), keepdims=keeps, **last)
    return x.but(y, x.resized(axis, *[1] * keeps), dtype=I64, bits=8)


@step("fi", since=11, most_bits=EXACT - SUM_BITS - 1)
def running_sum(g: Graph, x: Tensor) -> Tensor:
    y = g.op("CumSum", x, i64(g.signed(axis_of(x), x.rank)), **some(exclusive=1, reverse=1))
    return x.but(y, bits=x.bits + SUM_BITS)


@step("s", weight=2)
def softmax(g: Graph, x: Tensor) -> Tensor:
    name = pick("Softmax", "LogSoftmax", *["Hardmax"] * (x.bits <= EXACT))
    return x.but(g.op(name, x, axis=g.signed(axis_of(x), x.rank)), bits=ROUNDED)


@step("s", since=17, weight=2)
def layer_norm(g: Graph, x: Tensor) -> Tensor | None:
    axis = axis_of(x)
    scale, bias = (g.with_sizes(F32, x.sizes[axis:]) for _ in range(2))
    if scale is None:
        return None
    name, shift = pick(
        ("LayerNormalization", bias), *[("RMSNormalization", None)] * (g.opset >= 23)
    )
    y = g.op(name, x, scale, shift, axis=g.signed(axis, x.rank), epsilon=0.1)
    return x.but(y, bits=ROUNDED)


@step("s")
def spelled_out_norm(g: Graph, x: Tensor) -> Tensor:
    axes = [g.signed(axis_of(x), x.rank)]
    centred = g.op("Sub", x, g.reduce("Mean", x, axes))
    variance = g.reduce("Mean", g.op("Pow", centred, f32(2)), axes)
    return x.but(g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, f32(0.1)))), bits=ROUNDED)


@step("s", (2, 5), weight=2)
def channel_norm(g: Graph, x: Tensor) -> Tensor:
    x = g.fixed(x, 1, 4)
    scale, bias, mean = (g.weights(F32, 4) for _ in range(3))
    if x.rank > 2 and g.opset >= 21 and chance():
        y = g.op("GroupNormalization", x, scale, bias, num_groups=pick(1, 2, 4), epsilon=0.1)
    elif x.rank > 2 and chance():
        y = g.op("InstanceNormalization", x, scale, bias, epsilon=0.1)
    elif x.rank == 4 and chance():
        y = g.op("LRN", x, size=3, alpha=0.1)
    else:
        y = g.op("BatchNormalization", x, scale, bias, mean, f32(rng.uniform(0.5, 2, 4)))
    return x.but(y, bits=ROUNDED)


def product_bits(x: Tensor, y: Tensor) -> float:
    return x.bits + y.bits + SUM_BITS


@step("si", weight=4)
def matmul(g: Graph, x: Tensor) -> Tensor | None:
    columns: list[Size] = pick([], [1], [5], [16], ["b"])
    batch = [pick(1, size) for size in x.sizes[between(0, x.rank) : -2]] if columns else []
    y = g.with_sizes(x.dtype, [*batch, x.sizes[-1], *columns])
    if y is None and x.rank > 1:
        order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        y, columns = x.but(g.op("Transpose", x, perm=order)), [x.sizes[-2]]
    if y is None or x.dtype.kind == "i" and product_bits(x, y) >= EXACT:
        return None
    return x.but(g.op("MatMul", x, y), [*x.sizes[:-1], *columns], bits=product_bits(x, y))


@step("s", (2, 2), weight=3)
def gemm(g: Graph, x: Tensor) -> Tensor | None:
    flips, columns = (pick(0, 1), pick(0, 1)), pick(1, 5, "c")
    rows, inner = x.sizes[:: -1 if flips[0] else 1]
    y, result = g.with_sizes(F32, [inner, columns][:: -1 if flips[1] else 1]), x.but("", [rows, columns])  # fmt: skip
    if y is None:
        return None
    bias = g.partner(result) if g.opset < 11 or chance() else None
    factors = some(alpha=0.3, beta=pick(0.0, -2.0))
    return result.but(g.op("Gemm", x, y, bias, transA=flips[0], transB=flips[1], **factors), bits=ROUNDED)  # fmt: skip


@step("s", (1, 4), since=12)
def einsum(g: Graph, x: Tensor) -> Tensor:
    own = "ijkl"[: x.rank]
    sizes = dict(zip(own, x.sizes)) | {"m": 3}
    other = "".join(rng.permutation([*sizes])[: between(1, 3)])
    y = g.with_sizes(F32, [sizes[label] for label in other])
    terms, operands = ([own], [x]) if y is None else ([own, other], [x, y])
    kept = "".join(rng.permutation(sorted(set("".join(terms))))[: between(0, 3)])
    result = g.op("Einsum", *operands, equation=f"{','.join(terms)}->{kept}")
    return x.but(result, [sizes[label] for label in kept], bits=product_bits(x, y or x))


@step("s", (4, 4), since=23, weight=4)
def attention(g: Graph, x: Tensor) -> Tensor | None:
    queries, length = g.fixed(g.fixed(x, 1, 2), 3, 4), pick(x.sizes[2], "b", 3)
    sizes = [x.sizes[0], pick(1, 2), length, 4]
    keys, values = g.with_sizes(F32, sizes), g.with_sizes(F32, sizes)
    if keys is None or values is None:
        return None
    mask = g.with_sizes(F32, [x.sizes[2], length]) if chance() else None
    options = some(is_causal=1, scale=0.2)
    y = g.op("Attention", g.op("Tanh", queries), keys, values, mask, **options)
    return queries.but(y, bits=ROUNDED)


@step("s", (3, 3))
def recurrent(g: Graph, x: Tensor) -> Tensor:
    name, gates = pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction, x = pick("forward", "reverse", "bidirectional"), g.fixed(x, 2, 2)
    passes = 1 + (direction == "bidirectional")
    weights = [f32(rng.uniform(-0.5, 0.5, (passes, gates * 3, size))) for size in (2, 3)]
    steps, last = g.ops(2, name, g.op("Tanh", x), *weights, hidden_size=3, direction=direction)
    if chance():
        return x.but(last, [passes, x.sizes[1], 3], bits=ROUNDED)
    return x.but(steps, [x.sizes[0], passes, x.sizes[1], 3], bits=ROUNDED)


@step("s", since=10, most_bits=SMALL)
def integer_matmul(g: Graph, x: Tensor) -> Tensor:
    x = g.fixed(x, x.rank - 1, 4)
    codes = g.cast(g.op("Add", x, f32(8)), np.dtype("u1"))
    weights = rng.integers(-9, 9, (4, 5)).astype(np.int8)
    y = g.op("MatMulInteger", codes, weights, maybe(np.uint8(8)))
    return x.but(y, [*x.sizes[:-1], 5], dtype=I32, bits=11)


@step("i", ANY_RANK, since=14, most_bits=7, weight=2)
def narrow_integers(g: Graph, x: Tensor) -> Tensor:
    """Arithmetic that wraps, in a type of 8 or 16 bits."""
    dtype = np.dtype(pick("i1", "u1", "i2", "u2"))
    a, b = g.cast(x, dtype), g.cast(g.partner(x), dtype)
    y = g.op(pick("Add", "Sub", "Mul", *["Min", "Max"] * (dtype.itemsize == 1)), a, b)
    if dtype == np.uint8 and chance():
        y = g.op("BitShift", y, np.uint8(between(0, 7)), direction=pick("LEFT", "RIGHT"))
    return x.but(g.cast(y, x.dtype), bits=16)


@step("s", ANY_RANK, since=10, most_bits=EXACT)
def non_finite(g: Graph, x: Tensor) -> Tensor | None:
    """Quotients by zeros, and what finds them."""
    divisor = g.partner(x)
    quotients = g.op("Div", x, g.op("Abs", divisor))
    is_odd = pick(g.op("IsNaN", quotients), g.op("IsInf", quotients, **some(detect_negative=0)))
    return x.but(is_odd, dtype=BOOL, bits=1) if divisor.bits <= EXACT else None


@step("s", ANY_RANK)
def seldom_used(g: Graph, x: Tensor) -> Tensor:
    form = between(0, 2)
    if form == 0:
        return x.but(g.op("Dropout", x))
    if form == 1:
        return x.but(g.op("Mean", x, g.partner(x), g.partner(x)), bits=ROUNDED)
    half = g.op("Mul", g.op("Tanh", x), f32(0.5))
    return x.but(g.op(pick("Asin", "Acos", "Atanh"), half), bits=ROUNDED)


@step("s")
def unit_norm(g: Graph, x: Tensor) -> Tensor:
    y = g.op("LpNormalization", above_one(g, x), axis=g.signed(axis_of(x), x.rank), p=pick(1, 2))
    return x.but(y, bits=ROUNDED)


@step("s", (2, 4), since=13)
def loss(g: Graph, x: Tensor) -> Tensor | None:
    sizes = x.resized(1)
    if not all(isinstance(size, int) or size in SYMBOLS for size in sizes):
        return None
    name, how = pick("SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"), pick("none", "sum", "mean")  # fmt: skip
    operands = g.fixed(x, 1, 3), g.indices(0, 2, sizes), maybe(f32([0.5, 1, 2]))
    y = g.op(name, *operands, reduction=how, **some(ignore_index=1))
    return x.but(y, sizes if how == "none" else [], bits=ROUNDED)


@step("s", (2, 3), since=17)
def fourier_transform(g: Graph, x: Tensor) -> Tensor:
    signal, options = g.unsqueeze(x, [x.rank]), pick({}, {"inverse": 1}, {"onesided": 1})
    length = maybe(i64(between(1, 9)))
    if g.opset >= 20:
        y = g.op("DFT", signal, length, i64(1), **options)
    else:
        y = g.op("DFT", signal, length, axis=1, **options)
    return x.but(y, [*x.resized(1, g.fresh()), 2], bits=ROUNDED)


@step("s", since=11, most_bits=SMALL)
def quantize_dynamically(g: Graph, x: Tensor) -> Tensor:
    """With 0 and 255 among the values, the scale is 1, and no code is near a tie."""
    limits = g.op("Concat", g.op("Reshape", g.op("Abs", x), [-1]), f32([255]), axis=0)
    codes, scale, zero_point = g.ops(3, "DynamicQuantizeLinear", limits)
    return x.but(g.op("DequantizeLinear", codes, scale, zero_point), [g.fresh()], bits=8)
