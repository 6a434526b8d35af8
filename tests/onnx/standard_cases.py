"""ONNX's operators whose attributes have more combinations than its own tests try."""

import numpy as np
from draws import between, chance, f32, i32, i64, maybe, octets, pick, real, rng, some, u8, whole
from node_case import Case, generator


@generator
def conv() -> Case:
    rank, groups = pick(1, 2, 3), pick(1, 2)
    padding = pick({"pads": whole(0, 2, 2 * rank), "dilations": whole(1, 2, rank)},
                   {"auto_pad": pick("SAME_UPPER", "SAME_LOWER", "VALID")})  # fmt: skip
    x, w = real(2, 2 * groups, *whole(5, 7, rank)), real(3 * groups, 2, *whole(1, 3, rank))
    attributes = {"group": groups, "strides": whole(1, 3, rank)} | padding
    return Case("Conv", [x, w, maybe(real(3 * groups))], attributes)


@generator
def conv_transpose() -> Case:
    rank, groups = pick(1, 2), pick(1, 2)
    strides = whole(1, 3, rank)
    x, w = real(2, 2 * groups, *whole(1, 5, rank)), real(2 * groups, 3, *whole(3, 6, rank))
    extra = [int(rng.integers(stride)) for stride in strides]
    padding = pick({"pads": whole(0, 3, 2 * rank), "output_padding": extra},
                   {"auto_pad": pick("SAME_UPPER", "SAME_LOWER")},
                   {"output_shape": [n * s - 1 for n, s in zip(x.shape[2:], strides)]})  # fmt: skip
    attributes = {"group": groups, "strides": strides, "dilations": pick([1] * rank, [2] * rank)}
    return Case("ConvTranspose", [x, w, maybe(real(3 * groups))], attributes | padding)


@generator
def pool() -> Case:
    rank = pick(1, 2)
    attributes = {"kernel_shape": whole(2, 3, rank), "strides": whole(1, 3, rank),
                  "pads": whole(0, 1, 2 * rank), "dilations": whole(1, 2, rank),
                  "ceil_mode": pick(0, 1)}  # fmt: skip
    name, own, outputs = pick(("MaxPool", {"storage_order": pick(0, 1)}, 2),
                              ("AveragePool", {"count_include_pad": pick(0, 1)}, 1),
                              ("LpPool", {"p": pick(1, 2, 3)}, 1))  # fmt: skip
    return Case(name, [real(2, 2, *whole(5, 8, rank))], attributes | own, outputs)


@generator
def resize() -> Case:
    grids = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    mode = pick("nearest", "linear", "cubic")
    attributes = {"mode": mode, "coordinate_transformation_mode": pick(*grids),
                  "nearest_mode": pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
                  "exclude_outside": pick(0, 1) if mode == "cubic" else 0}  # fmt: skip
    scales = f32([1, 1, pick(0.5, 1, 2, 4), pick(0.25, 2, 4)])
    target = pick([scales], [None, i64([1, 2, pick(1, 2, 8), pick(4, 16)])])
    return Case("Resize", [real(1, 2, 4, 8), None, *target], attributes)


@generator
def upsample() -> Case:
    scales = f32([1, 1, pick(0.5, 1, 2, 3), pick(0.75, 1.5, 2)])
    return Case("Resize", [real(1, 2, 5, 6), scales], {"mode": pick("nearest", "linear")}, opset=10)


@generator
def grid_sample() -> Case:
    attributes = {"mode": pick("linear", "nearest", "cubic"), "align_corners": pick(0, 1),
                  "padding_mode": pick("zeros", "border", "reflection")}  # fmt: skip
    return Case("GridSample", [real(2, 3, 4, 5), real(2, 3, 6, 2)], attributes, inputs=2)


@generator
def roi_align() -> Case:
    corners = np.sort(rng.uniform(-3, 20, (4, 2, 2)), axis=1).reshape(4, 4).astype(np.float32)
    attributes = {"mode": pick("avg", "max"), "sampling_ratio": pick(0, 2), "spatial_scale": 0.5,
                  "output_height": 2, "output_width": 3}  # fmt: skip
    operands = [real(2, 3, 8, 9), corners, i64(whole(0, 1, 4))]
    return Case("RoiAlign", operands, attributes, inputs=3, opset=pick(10, 16))


@generator
def recurrent() -> Case:
    name, gates, own = pick(("RNN", 1, {}), ("GRU", 3, {"linear_before_reset": pick(0, 1)}),
                            ("LSTM", 4, {"input_forget": pick(0, 1)}))  # fmt: skip
    direction, time = pick("forward", "reverse", "bidirectional"), pick(1, 4)
    passes, rows = 1 + (direction == "bidirectional"), gates * 3
    operands = [real(time, 2, 5), real(passes, rows, 5), real(passes, rows, 3),
                maybe(real(passes, 2 * rows)), maybe(i32(whole(0, time, 2))),
                maybe(real(passes, 2, 3))]  # fmt: skip
    if name == "LSTM":
        operands += [maybe(real(passes, 2, 3)), maybe(real(passes, 9))]
    attributes = {"hidden_size": 3, "direction": direction} | own | pick({}, {}, {"clip": 0.8})
    if chance():
        count = passes * {"RNN": 1, "GRU": 2, "LSTM": 3}[name]
        activation = pick("Softsign", "HardSigmoid", "ScaledTanh")
        attributes |= {"activations": [activation] * count, "activation_alpha": [0.4] * count,
                       "activation_beta": [0.6] * count}  # fmt: skip
    return Case(name, operands, attributes, 2 + (name == "LSTM"))


@generator
def slicing() -> Case:
    limits = [i64(whole(-8, 8, 2)) for _ in range(2)]
    steps = i64([pick(1, 2, -1, -3), pick(1, 3, -2)])
    return Case("Slice", [real(5, 2, 6), *limits, i64([0, -1]), steps])


@generator
def quantized_conv() -> Case:
    scale, zero = np.float32(0.02), np.uint8(120)
    weights = [octets(3, 2, 2, 2), f32([0.01, 0.02, 0.03]), u8([128] * 3)]
    operands = [octets(1, 2, 4, 4), scale, zero, *weights, np.float32(0.13), zero]
    return Case("QLinearConv", [*operands, maybe(i32([5, -90, 700]))], {"pads": [1] * 4})


@generator
def attention() -> Case:
    shared, count, new, past = pick(1, 2, 4), between(1, 3), between(1, 3), pick(0, 0, 2)
    operands = [real(2, 4, count, 4), real(2, shared, new, 4), real(2, shared, new, 2)]
    # Against ONNX's text, ONNX Runtime lets a single query see all of several new keys.
    attributes = some(is_causal=int(count > 1 or new == 1), scale=0.3, softcap=1.5)
    if chance():
        operands = [x.swapaxes(1, 2).reshape(2, x.shape[2], -1) for x in operands]
        attributes |= {"q_num_heads": 4, "kv_num_heads": shared}
    mask = real(*pick((), (1,), (2, 1), (1, 4), (2, 4)), count, past + new)
    caches = [real(2, shared, past, 4), real(2, shared, past, 2)] if past else []
    operands += [pick(None, mask, mask > -1), *caches]
    return Case("Attention", operands, attributes, 1 + len(caches), 6, opset=23)
