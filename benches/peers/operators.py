"""More cases of sweep.py: one for each operator that layers.py lacks, if it moves or computes data
and ONNX Runtime has it. Operators that only handle shapes, or draw random numbers, are left out.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from layers import Case, Draw, Family, case, f32, ints


def maps(d: Draw) -> Iterator[Case]:
    x = {"x:n": d.normal(d.about(200000))}
    for (
        op
    ) in """Abs Asinh Ceil Celu Cos Cosh Erf Exp Floor HardSigmoid LeakyRelu Neg Reciprocal Relu
                 Shrink Sigmoid Sign Sin Softsign Tanh ThresholdedRelu Dropout Identity
                 com.microsoft.FastGelu com.microsoft.QuickGelu""".split():  # noqa: SIM905
        yield case(op, f"y = {op}(x)", x)
    share = np.tanh(np.abs(x["x:n"])) * 0.9 + 0.01
    for op in ("Acos", "Asin", "Atanh", "Log", "Sqrt"):
        yield case(op, f"y = {op}(x)", {"x:n": share})
    yield case("Acosh", "y = Acosh(x)", {"x:n": share + 1})
    special = np.where(share > 0.8, f32(np.nan), np.where(share < 0.1, f32(np.inf), share))
    for op in ("IsInf", "IsNaN"):
        yield case(op, f"y = {op}(x)", {"x:n": special})
    yield case("Clip", "y = Clip(x, low, high)", x, low=f32(0), high=f32(6))
    two = x | {"z:n": share}
    for op in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Mean", "Sum", "PRelu", "Greater", "Less"):
        yield case(op, f"y = {op}(x, z)", two)
    flags = {"p:n": share > 0.5, "q:n": x["x:n"] > 0}
    for op in ("And", "Or", "Xor"):
        yield case(op, f"y = {op}(p, q)", flags)
    yield case("Not", "y = Not(p)", {"p:n": share > 0.5})
    yield case("Where", "y = Where(p, x, z)", {"p:n": share > 0.5} | two)
    words = {f"{name}:n": d.whole(1, 30, len(share), of=np.uint32) for name in "ab"}
    for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", 'BitShift<direction="LEFT">', "Mod", "Div"):
        yield case(f"u32 {op.partition('<')[0]}", f"y = {op}(a, b)", words)
    ids = {f"{name}:n": d.whole(1, 300, len(share)) for name in "ab"}
    for op in ("Equal", "GreaterOrEqual", "LessOrEqual", "Mod", "Div"):
        yield case(f"i64 {op}", f"y = {op}(a, b)", ids)
    for name, code in [("f16", 10), ("i32", 6), ("i64", 7), ("f64", 11)]:
        yield case(f"Cast to {name}", f"y = Cast<to={code}>(x)", x)
    pixels = {"x:n": d.whole(0, 256, len(share), of=np.uint8)}
    step: dict[str, Any] = {"s": f32(0.02), "z": np.uint8(128)}
    yield case("u8 Add", "y = Add(x, x)", pixels)
    yield case("BitwiseNot", "y = BitwiseNot(x)", pixels)
    yield case("QuantizeLinear", "y = QuantizeLinear(x, s, z)", x, 0.01, **step)
    yield case("DequantizeLinear", "y = DequantizeLinear(x, s, z)", pixels, **step)
    yield case("DynamicQuantizeLinear", "y, s, z = DynamicQuantizeLinear(x)", x, 0.01)


def folds(d: Draw) -> Iterator[Case]:
    rows, columns = d.about(1000), d.about(384, 2)
    x = {"x:n": d.normal(rows, columns)}
    near_one = {"x:n": 1 + x["x:n"] / 100}
    for op in ("ReduceL1", "ReduceLogSum", "ReduceMin", "ReduceProd", "ReduceSumSquare"):
        for axis in (0, 1):
            yield case(f"{op} {axis}", f"y = {op}(x, axes)", near_one, axes=ints([axis]))
    for op in ("ArgMin<axis=1>", "LogSoftmax", "Hardmax", "LpNormalization"):
        yield case(op, f"y = {op}(x)", x)
    yield case("sorting TopK", "y, i = TopK(x, k)", x, k=ints([columns]))
    gain, bias = d.normal(columns), d.normal(columns)
    yield newer(case("RMSNormalization", "y = RMSNormalization(x, g)", x, g=gain))
    body = "y = com.microsoft.SkipLayerNormalization(x, x, g, b)"
    yield case("SkipLayerNormalization", body, x, g=gain, b=bias)
    labels = x | {"t:n": d.whole(0, columns, rows)}
    for op in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        yield case(op, f'y = {op}<reduction="none">(x, t)', labels)
    image = {"x:b_hw": d.normal(2, 64, d.about(56, 2), d.about(56, 2))}
    for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", "MeanVarianceNormalization"):
        yield case(op, f"y = {op}(x)", image)
    halving = "kernel_shape=[2,2], strides=[2,2]"
    for op in ("LpPool", "AveragePool", "MaxPool"):
        yield case(f"{op} 2", f"y = {op}<{halving}>(x)", image)
    yield case("MaxPool's indices", f"v, y = MaxPool<{halving}>(x)", image)
    yield case("MaxUnpool", f"v, i = MaxPool<{halving}>(x)  y = MaxUnpool<{halving}>(v, i)", image)
    body = "y = BatchNormalization(x, s, s, s, s)"
    yield case("BatchNormalization", body, image, s=np.abs(d.normal(64)) + 0.5)


def moves(d: Draw) -> Iterator[Case]:
    rows, columns = d.about(1000), d.about(500, 2)
    x = {"x:mn": d.normal(rows, columns)}
    for axis in (0, 1):
        yield case(f"Concat {axis}", f"y = Concat<axis={axis}>(x, x)", x)
        keep = {"keep:k": d.normal([rows, columns][axis]) > 0}
        yield case(f"Compress {axis}", f"y = Compress<axis={axis}>(x, keep)", x | keep)
    yield case("Split", "y, z = Split<axis=1, num_outputs=2>(x)", x)
    for step, start, end in [(1, 5, -5), (2, 0, columns), (-1, -1, -1 - columns)]:
        limits = {"s": ints([start]), "e": ints([end]), "a": ints([1]), "k": ints([step])}
        yield case(f"Slice by {step}", "y = Slice(x, s, e, a, k)", x, 0, **limits)
    for mode in ("constant", "edge", "wrap"):
        yield case(f"{mode} Pad", f'y = Pad<mode="{mode}">(x, p)', x, p=ints([2, 3, 2, 3]))
    yield case("Reshape", "y = Reshape(x, s)", x, s=ints([-1, 2]))
    yield case("Expand", "y = Expand(x, s)", {"x:m": d.normal(rows, 1)}, s=ints([1, columns]))
    yield case("CenterCropPad", "y = CenterCropPad(x, s)", x, s=ints([512, 768]))
    yield case("EyeLike", "y = EyeLike(x)", x)
    yield case("ConstantOfShape", "s = Shape(x)  y = ConstantOfShape<value=float[1]{2}>(s)", x)
    yield case("Range", "n = Size(x)  y = Range(one, n, one)", x, one=ints(1))
    classes = {"i:n": d.whole(0, 100, d.about(4000))}
    yield case("OneHot", "y = OneHot(i, depth, v)", classes, depth=ints(100), v=f32([0, 1]))
    yield case("GatherND of rows", "y = GatherND(x, i)", x | {"i:k": d.whole(0, rows, 700, 1)})
    points = np.stack(np.divmod(d.rng.permutation(rows * columns)[:50000], columns), 1)
    yield case("GatherND of points", "y = GatherND(x, i)", x | {"i:k": points})
    updates = {"i:k": points, "u:k": d.normal(len(points))}
    yield case("ScatterND of points", "y = ScatterND(x, i, u)", x | updates)
    steps = {"x:tb": d.normal(100, 16, d.about(256)), "n:b": d.whole(1, 100, 16)}
    yield case("ReverseSequence", "y = ReverseSequence(x, n)", steps)
    body = "s = SplitToSequence<axis=1>(x)  y = ConcatFromSequence<axis=0>(s)"
    yield case("sequences", body, {"x:t": steps["x:tb"]})
    cache = {"x:b": d.normal(1, 8, d.about(1000), 64), "u:b_s": d.normal(1, 8, 4, 64)}
    yield newer(case("TensorScatter", "y = TensorScatter(x, u, i)", cache | {"i:b": ints([9])}))
    image = {"x:b_hw": d.normal(1, 32, d.about(112, 2), d.about(112, 2))}
    yield case("SpaceToDepth", "y = SpaceToDepth<blocksize=2>(x)", image)
    yield case("channels last", "y = Transpose<perm=[0,2,3,1]>(x)", image)
    side = d.about(48)
    windows = {"x:b": d.normal(1, 16 * 9, side * side)}
    body = "y = Col2Im<pads=[1,1,1,1]>(x, size, block)"
    yield case("Col2Im", body, windows, size=ints([side, side]), block=ints([3, 3]))


def rare_layers(d: Draw) -> Iterator[Case]:
    size = ints([4, 3, d.about(200), d.about(200)])
    yield case("AffineGrid", "y = AffineGrid(x, size)", {"x": d.normal(4, 2, 3)}, size=size)
    height, width = d.about(32), d.about(32)
    image = {"x:b_hw": d.normal(1, 64, height, width)}
    offsets = {"o:b_hw": d.normal(1, 18, height, width)}
    body = "y = DeformConv<pads=[1,1,1,1]>(x, w, o)"
    yield newer(case("DeformConv", body, image | offsets, w=d.normal(64, 64, 3, 3)))
    grid = {"grid:buv": d.normal(1, 64, 64, 2, scale=0.5)}
    for mode in ("nearest", "cubic"):
        yield case(f"{mode} GridSample", f'y = GridSample<mode="{mode}">(x, grid)', image | grid)
    yield case("cubic x2", 'y = Resize<mode="cubic">(x, , s)', image, s=f32([1, 1, 2, 2]))
    yield case("Det", "y = Det(x)", {"x:n": d.normal(d.about(5000), 4, 4)})
    for length in (512, 400):
        yield case("DFT", "y = DFT(x)", {"x:n": d.normal(d.about(100), length, 2)})
    given = {"a:b": d.normal(8, d.about(100), 12, 64), "c:b": d.normal(8, d.about(100), 12, 64)}
    yield case("Einsum", 'y = Einsum<equation="bqhd,bkhd->bhqk">(a, c)', given)
    given = {"x:m": d.normal(d.about(64), 512)}
    w = d.normal(d.about(1000), 512)
    yield case("Gemm", "y = Gemm<transB=1, alpha=0.5>(x, w, b)", given, w=w, b=d.normal(len(w)))
    w, r = (d.normal(1, 128, n, scale=0.05) for n in (80, 128))
    steps = {"x:tb": d.normal(d.about(200), 4, 80)}
    yield case("RNN", "y = RNN<hidden_size=128>(x, w, r)", steps, w=w, r=r)
    body = """last, y = Scan<num_scan_inputs=1, body=step (float[4,80] s, float[4,80] e) => (t, u)
              { a = Add(s, e)  t = Tanh(a)  u = Identity(t) }>(first, x)"""
    yield case("Scan", body, steps, first=d.normal(4, 80))
    body = """y = Loop<body=step (int64 i, bool go, float[t,b,80] s) => (more, t)
              { more = Identity(go)  t = Sin(s) }>(count, go, x)"""
    yield case("Loop", body, steps, count=ints(20), go=np.True_)
    length = d.about(300)
    heads = {f"{name}:b_s": d.normal(1, 8, length, 64) for name in "qkv"}
    yield newer(case("causal Attention", "y = Attention<is_causal=1>(q, k, v)", heads))
    given = {"x:b_s": heads["q:b_s"], "i:bs": np.arange(length)[None]}
    for interleaved in (0, 1):
        body = f"y = RotaryEmbedding<interleaved={interleaved}>(x, t, t, i)"
        yield newer(case(f"RotaryEmbedding {interleaved}", body, given, t=d.normal(512, 32)))
    tokens = {"x:bs": d.normal(4, d.about(128), 384)}
    body = "y = com.microsoft.MultiHeadAttention<num_heads=12>(x, x, x)"
    yield case("MultiHeadAttention", body, tokens)


def newer(older: Case) -> Case:
    return replace(older, opset=24)


OPERATORS: dict[str, Family] = {f.__name__: f for f in (maps, folds, moves, rare_layers)}
