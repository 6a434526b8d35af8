"""A package for each operator and mode. Control flow, lists and states are in the Rust tests."""

from typing import Any

import coremltools as ct
import numpy as np
import oracles
from coremltools.converters.mil.mil import types
from one_operator import GROUP, Input, case

__all__ = ["GROUP"]

rng = np.random.default_rng(0)
IOS15, IOS16 = ct.target.iOS15, ct.target.iOS16


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape).astype(np.float32)


def integers(low: int, high: int, *shape: int, dtype: Any = np.int32) -> np.ndarray:
    return rng.integers(low, high, shape).astype(dtype)


def narrow(name: str, *shape: int) -> np.ndarray:
    """All the values of a type such as uint3."""
    ty = types.string_to_builtin(name)
    limits = types.type_mapping.builtin_to_range(ty)
    return integers(limits.low, limits.high + 1, *shape, dtype=types.nptype_from_builtin(ty))


image = normal(2, 4, 5, 6)
x, y = Input(image, flexible=(0, 2)), Input(normal(4, 1, 6))
fixed = Input(image)


def elementwise() -> None:
    share = Input(rng.uniform(0.05, 0.95, (3, 7)).astype(np.float32))
    halves = Input(np.arange(-3, 3, 0.5, dtype=np.float32))
    for name in ["acos", "asin", "atanh", "inverse", "log", "rsqrt", "sqrt", "tan"]:
        case(name, x=share)
    for name in ["abs", "atan", "cos", "cosh", "erf", "exp", "exp2", "sin", "sinh", "square"]:
        case(name, x=halves)
    for name in ["ceil", "floor", "round", "sign", "tanh", "relu", "sigmoid", "softplus"]:
        case(name, x=halves)
    case("softsign", x=halves)
    case("relu6", x=Input(image * 5))
    case("silu", image * oracles.sigmoid(image), x=fixed)
    for name in ["elu", "leaky_relu", "threshold", "thresholded_relu"]:
        case(name, x=halves, alpha=0.5)
    for name in ["clamped_relu", "clip", "linear_activation", "scaled_tanh", "sigmoid_hard"]:
        case(name, x=halves, alpha=0.3, beta=0.7)
    for mode in ["EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION"]:
        case("gelu", x=halves, mode=mode)
    case("prelu", x=fixed, alpha=normal(4))
    case("softplus_parametric", x=fixed, alpha=normal(4), beta=normal(4))
    case("cast", x=halves, dtype="int32")
    case("cast", x=Input(integers(-9, 9, 5)), dtype="int16")
    for name in ["add", "sub", "mul", "real_div", "maximum", "minimum", "mod", "floor_div"]:
        case(name, x=fixed, y=y)
    case("pow", x=share, y=normal(7))
    case("add", x=Input(image.astype(np.float16)), y=normal(4, 5, 6).astype(np.float16))
    whole = Input(np.arange(-7, 8, dtype=np.int32))
    for name in ["mod", "floor_div", "equal", "not_equal", "less", "less_equal", "greater"]:
        case(name, x=whole, y=[[3], [-2]])
    case("greater_equal", x=whole, y=3)
    for name in ["logical_and", "logical_or", "logical_xor"]:
        case(name, x=image > 0, y=y.array > 0)
    case("logical_not", x=image > 0)
    case("select", cond=image > 0, a=fixed, b=y)


def reductions() -> None:
    for name in ["l1_norm", "l2_norm", "log_sum_exp", "max", "mean", "min", "prod", "sum_square"]:
        case(f"reduce_{name}", x=fixed, axes=[-1, 1])
    case("reduce_sum", x=x, keep_dims=True)
    case("reduce_log_sum", x=Input(np.abs(image)), axes=[2])
    case("reduce_argmax", x=x, axis=1, output_dtype="uint16")
    case("reduce_argmin", x=fixed, keep_dims=True, target=IOS15)
    case("cumsum", x=x, axis=2, reverse=True)
    case("cumsum", np.cumsum(image, 1) - image, x=fixed, axis=1, exclusive=True)
    case("argsort", x=fixed, axis=1)
    case("topk", x=x, k=2, axis=1, ascending=True)
    case("topk", x=fixed, k=3, return_indices=False)
    case("non_zero", x=Input(integers(0, 2, 3, 4)))
    case("softmax", x=x, axis=2)
    case("layer_norm", x=fixed, axes=[1, -1], gamma=normal(4, 6), beta=normal(4, 6))
    case("l2_norm", x=x)
    gamma, beta, mean, variance = np.abs(normal(4, 4, 1, 1))
    scaled: dict[str, Any] = {"x": x, "gamma": gamma.ravel(), "beta": beta.ravel(), "epsilon": 0.1}
    want = (image - mean) / np.sqrt(variance + 0.1) * gamma + beta
    case("batch_norm", want, mean=mean.ravel(), variance=variance.ravel(), **scaled)
    centred = image - image.mean((2, 3), keepdims=True)
    want = centred / np.sqrt(image.var((2, 3), keepdims=True) + 0.1) * gamma + beta
    case("instance_norm", want, **scaled)
    for size in [2, 3]:
        squares = np.pad(image**2, [(0, 0), (1, size - 2), (0, 0), (0, 0)])
        power = oracles.sliding_window_view(squares, size, 1).mean(-1)
        case("local_response_norm", image / (1 + power / 2) ** 0.75, x=x, size=size, alpha=0.5)


def products() -> None:
    case("linear", x=Input(normal(2, 3, 6), (1,)), weight=normal(5, 6), bias=normal(5))
    case("matmul", x=fixed, y=Input(normal(4, 3, 5)), transpose_x=True, transpose_y=True)
    case("matmul", x=Input(normal(5)), y=normal(5, 6))
    case("einsum", values=(fixed, Input(normal(1, 6, 5, 3))), equation="nchw,nwhu->nchu")
    keys, values = Input(normal(2, 4, 3, 6)), Input(normal(2, 4, 3, 2))
    for mask in [None, np.tri(5, 3, dtype=bool), Input(normal(5, 3))]:
        case("scaled_dot_product_attention", query=fixed, key=keys, value=values, attn_mask=mask)


def windows() -> None:
    w, bias = normal(6, 2, 2, 3), normal(6)
    for pad_type, pad in [("valid", [0] * 4), ("custom", [2, 0, 1, 3]), ("same", [1, 1, 1, 2])]:
        want = oracles.conv(image, w, 2, [(pad[0], pad[1]), (pad[2], pad[3])], 2, 2)
        sliding: dict[str, Any] = {"strides": [2, 2], "dilations": [2, 2], "pad_type": pad_type}
        case("conv", want + bias[:, None, None], x=x, weight=w, bias=bias, groups=2, **sliding,
             pad=pad if pad_type == "custom" else None)  # fmt: skip
    want = oracles.conv(image, w, 1, [(1, 0), (1, 1)], 1, 2)
    case("conv", want, x=x, weight=w, groups=2, pad_type="same_lower")

    w = normal(4, 3, 3, 4)
    whole, sliding = oracles.conv_transpose(image, w, 2), {"weight": w, "strides": [2, 2]}
    case(
        "conv_transpose", whole[..., 1:, 2:-3], x=x, pad_type="custom", pad=[1, 0, 2, 3], **sliding
    )
    case("conv_transpose", whole[..., :-1, 1:-1], x=x, pad_type="same", **sliding)
    want = whole[..., 1:-1, 1:-2]
    case("conv_transpose", want, x=fixed, pad_type="same", output_shape=list(want.shape), **sliding)
    want = np.pad(whole, [(0, 0), (0, 0), (0, 1), (0, 1)])
    case("conv_transpose", want, x=fixed, output_shape=list(want.shape), **sliding)

    pool: dict[str, Any] = {"x": x, "kernel_sizes": [3, 3], "strides": [2, 2]}
    seen = oracles.windows(image, [3, 3], 2, [(1, 1), (0, 1)], np.nan)
    case("max_pool", np.nanmax(seen, (4, 5)), pad_type="same", **pool)
    case("l2_pool", np.nansum(seen**2, (4, 5)) ** 0.5, pad_type="same", **pool)
    case("avg_pool", np.nansum(seen, (4, 5)) / 9, pad_type="custom", pad=[1, 1, 0, 1], **pool)
    pool["exclude_padding_from_average"] = True
    case("avg_pool", np.nanmean(seen, (4, 5)), pad_type="same", **pool)
    seen = oracles.windows(image, [3, 3], 2, [(0, 0), (0, 1)], np.nan)
    case("avg_pool", np.nanmean(seen, (4, 5)), pad_type="valid", ceil_mode=True, **pool)
    want = np.moveaxis(oracles.sliding_window_view(image, 3, 2)[:, :, ::2], 4, 3)
    case("sliding_windows", want, x=fixed, axis=2, size=3, stride=2)


def resizing() -> None:
    places = {
        "DEFAULT": lambda i, old: i * old / len(i),
        "STRICT_ALIGN_CORNERS": lambda i, old: np.linspace(0, old - 1, len(i)),
        "ALIGN_CORNERS": lambda i, old: np.linspace(0, old - 1, len(i)),
        "OFFSET_CORNERS": lambda i, old: (i + 0.5) * (old - 1) / len(i),
        "UNALIGN_CORNERS": lambda i, old: (i + 0.5) * old / len(i) - 0.5,
    }
    sizes: dict[str, Any] = {"x": x, "target_size_height": 9, "target_size_width": 9}
    wanted = {mode: oracles.interpolate(image, 9, place) for mode, place in places.items()}
    for mode, want in wanted.items():
        case("resize_bilinear", want, sampling_mode=mode, **sizes)
    middle = image[:, :, 2:3, 2:4].mean(3, keepdims=True)
    case("resize_bilinear", middle, x=fixed, sampling_mode="ALIGN_CORNERS")
    shape = Input(np.array([7, 9, 9], np.int32))
    case("resize", wanted["DEFAULT"], x=x, shape=shape, resized_dims=np.uint32(2))
    factors: dict[str, Any] = {"x": x, "scale_factor_height": 1.8, "scale_factor_width": 1.5}
    case("upsample_bilinear", wanted["STRICT_ALIGN_CORNERS"], **factors)
    case("upsample_bilinear", wanted["UNALIGN_CORNERS"], align_corners=False, **factors)
    factors |= {"align_corners": False, "half_pixel_centers": False}
    case("upsample_bilinear", wanted["DEFAULT"], **factors)
    rows, columns = ((np.arange(1, 18, 2) * old) // 18 for old in (5, 6))
    case("resize_nearest_neighbor", image[:, :, rows][..., columns], **sizes)
    want = image.repeat(2, 2)[..., np.arange(9) * 6 // 9]
    case("upsample_nearest_neighbor", want, x=x, scale_factor_height=2.0, scale_factor_width=1.5)

    # Points that lie half-way between the rows, and from 2 columns before the image to 2 after it.
    grid = np.meshgrid(np.arange(-2, 8), np.arange(4) + 0.5)
    points = Input(np.stack([np.stack(grid, -1)] * 2).astype(np.float32))
    between, margins = (image[:, :, 1:] + image[:, :, :-1]) / 2, [(0, 0)] * 3 + [(2, 2)]
    for mode, want in {
        "constant": np.pad(between, margins, constant_values=3),
        "border": np.pad(between, margins, "edge"),
        "reflection": np.pad(between, margins, "reflect"),
        "symmetric": np.pad(between, margins, "symmetric"),
    }.items():
        case("resample", want, x=fixed, coordinates=points, sampling_mode="bilinear",
             padding_mode=mode, padding_value=3.0, coordinates_mode="unnormalized",
             align_corners=True)  # fmt: skip


def shapes() -> None:
    case("identity", x=x)
    case("shape", x=x)
    case("reshape", x=fixed, shape=[-1, 2, 0])
    case("reshape", x=x, shape=[0, -1, 0, 2], target=IOS15)
    case("reshape", x=fixed, shape=Input(np.array([12, 20], np.int32)))
    case("reshape_like", image.reshape(4, 2, 5, 6), x=fixed, ref_tensors=(y, fixed, fixed),
         begins=(0, 0, -2), ends=(1, 1, 0), end_masks=(False, False, True))  # fmt: skip
    case("flatten2d", x=x, axis=-1)
    case("expand_dims", x=y, axes=[-1, 1])
    case("squeeze", y.array[:, 0], x=y, axes=[0, -2])
    case("squeeze", image[:1, :, 0], x=Input(image[:1, :, :1], flexible=(0,)))
    case("transpose", x=x, perm=[2, -1, 0, 1])
    case("tile", x=x, reps=[2, 1, 3, 1])
    case("concat", values=(x, normal(2, 4, 3, 6)), axis=-2)
    want = np.stack([image, -image], 2).reshape(2, 8, 5, 6)
    case("concat", want, values=(fixed, -image), axis=1, interleave=True)
    case("stack", values=(y, normal(4, 1, 6)), axis=-1)
    case("split", x=x, axis=-1, num_splits=3)
    case("split", x=fixed, axis=2, split_sizes=[1, 4])
    deep = normal(2, 8, 2, 3)
    blocks_first = deep.reshape(2, 2, 2, 2, 2, 3).transpose(0, 3, 4, 1, 5, 2).reshape(2, 2, 4, 6)
    blocks_last = deep.reshape(2, 2, 2, 2, 2, 3).transpose(0, 1, 4, 2, 5, 3).reshape(2, 2, 4, 6)
    case("depth_to_space", blocks_first, x=Input(deep), block_size=2)
    case("space_to_depth", deep, x=Input(blocks_first), block_size=2)
    case("pixel_shuffle", blocks_last, x=Input(deep), upscale_factor=2)
    case("pixel_unshuffle", deep, x=Input(blocks_last), downscale_factor=np.uint32(2))
    margins = [[1, 0], [1, 2]]
    padded = np.pad(image, [(0, 0), (0, 0), (1, 0), (1, 2)])
    batched = np.concatenate([padded[:, :, i::2, j::3] for i in range(2) for j in range(3)])
    case("space_to_batch", batched, x=fixed, block_shape=[2, 3], paddings=margins)
    case("batch_to_space", image, x=Input(batched), block_shape=[2, 3], crops=margins)


def slices() -> None:
    yes, no = True, False
    cut: dict[str, Any] = {"begin": [-1, 0, 1, 0], "end": [0, -1, 9, 1], "stride": [1, 2, 1, -2]}
    cut |= {"begin_mask": [no, no, no, yes], "squeeze_mask": [yes, no, no, no]}
    case("slice_by_index", x=x, **cut)
    case("slice_update", x=x, update=Input(normal(2, 4, 2)), **cut)
    begin = Input(np.array([0, -3, 2, 1], np.int32))
    case("slice_by_index", x=fixed, begin=begin, end=[0, 3, -1, 0], end_mask=[yes, no, no, yes])
    case("slice_update", x=fixed, update=normal(2, 2, 1, 5), begin=begin, end=[2, 3, 3, 6])
    case("slice_by_size", x=x, begin=[1, -3, 2, 0], size=[1, 2, -1, 4])
    case("slice_by_size", x=fixed, begin=begin, size=[1, 2, -1, 4])
    for mode in ["constant", "reflect", "replicate"]:
        case("pad", x=x, pad=[1, 2, 3, 0], mode=mode, constant_val=1.5)
    case("crop", image[:, :, 1:-2, :-1], x=x, crop_height=[1, 2], crop_width=[0, 1])
    case("reverse", x=x, axes=[0, -2])
    want = np.stack([image[0][:, [2, 1, 0, 3, 4]], image[1][:, ::-1]])
    case("reverse_sequence", want, x=fixed, lengths=[3, 5], seq_axis=2, batch_axis=0)
    case("band_part", x=x, lower=1, upper=2)
    case("fill", shape=Input(np.array([2, 3], np.int32)), value=7)
    case("fill_like", ref_tensor=x, value=1.5)
    case("range_1d", start=9, end=2, step=-3)
    case("range_1d", start=0.5, end=4.0, step=0.75)
    want = np.eye(4)[[3, 0, 1]].T * 3 - 1
    case("one_hot", want, indices=Input(np.array([3, 0, 1], np.int32)), one_hot_vector_size=4,
         axis=0, on_value=2.0, off_value=-1.0)  # fmt: skip


def indexing() -> None:
    case("gather", x=x, indices=Input(integers(-4, 4, 3, 2)), axis=1, target=IOS15)
    case("gather", x=fixed, indices=integers(0, 6, 2, 3, dtype=np.uint16), axis=3, batch_dims=1)
    along = integers(0, 4, 2, 3, 5, 6)
    case("gather_along_axis", x=fixed, indices=Input(along), axis=1)
    pairs = np.array([[[3, 4], [0, 1]], [[2, 2], [3, 0]]], np.int32)
    want = image[[[0], [1]], pairs[..., 0], pairs[..., 1]]
    case("gather_nd", want, x=fixed, indices=Input(pairs), batch_dims=1)
    updates, at = normal(2, 3, 5, 6), np.array([2, 0, 2], np.int32)
    for mode, function in {
        "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide,
        "max": np.maximum, "min": np.minimum,
    }.items():  # fmt: skip
        want = oracles.scatter(image, (slice(None), at), updates, function)
        case("scatter", want, data=fixed, indices=Input(at), updates=updates, axis=1, mode=mode)
    case("scatter_along_axis", data=fixed, indices=along, updates=updates, axis=1, mode="update")
    want = oracles.scatter(image, ([1, 0], [3, 2]), updates[0, :2], np.add)
    case("scatter_nd", want, data=fixed, indices=[[1, 3], [0, 2]], updates=updates[0, :2])


def recurrence() -> None:
    steps, h, c = normal(4, 2, 5), normal(2, 3), normal(2, 3)
    given: dict[str, Any] = {"x": Input(steps, flexible=(0,)), "initial_h": Input(h)}

    def named(weights: list[np.ndarray], suffix: str = "") -> dict[str, Any]:
        names = ["weight_ih", "weight_hh", "bias", "peephole"]
        return {name + suffix: array for name, array in zip(names, weights)}

    w, r, bias = normal(3, 5), normal(3, 3), normal(3)
    last = oracles.rnn(steps, h, w, r, bias)[1]
    case("rnn", [last[None], last], activation="relu", **given, **named([w, r, bias]))
    given["output_sequence"] = True
    w, r, bias, input_bias = normal(9, 5), normal(9, 3), normal(9), normal(9)
    want = oracles.gru(steps[::-1], h, w, r, bias, None)
    case("gru", want, direction="reverse", **given, **named([w, r, bias]))
    want = oracles.gru(steps, h, w, r, bias, input_bias)
    case("gru", want, reset_after=True, input_bias=input_bias, **given, **named([w, r, bias]))
    forward, back = ([normal(12, 5), normal(12, 3), normal(12), normal(9)] for _ in range(2))
    case("lstm", oracles.lstm(steps, h, c, forward), initial_c=c, **given, **named(forward))
    h, c = normal(2, 6), normal(2, 6)
    given |= {"initial_h": h, "initial_c": c, **named(forward), **named(back, "_back")}
    want = oracles.bidirectional_lstm(steps, h, c, forward, back)
    case("lstm", want, direction="bidirectional", **given)


def compression() -> None:
    # Arrays of more than 1,024 elements are expanded by compiled code, and smaller ones at once.
    rows, columns = 36, 34
    scale, zero = np.abs(normal(4)) / 20, narrow("int8", 4) // 8
    case("quantize", input=x, scale=scale, zero_point=zero, axis=1, output_dtype="int8")
    case("dequantize", input=narrow("uint8", 3, 4), scale=0.5, zero_point=np.uint8(7))
    case("constexpr_affine_dequantize", quantized_data=narrow("int8", 300, 4), scale=scale,
         zero_point=zero, axis=-1, target=IOS16)  # fmt: skip
    case("constexpr_cast", source_val=image.astype(np.float16), output_dtype="fp32", target=IOS16)
    shape, mask = np.array([rows, columns], np.uint32), narrow("uint1", rows, columns)
    for bits in [1, 2, 4, 6, 8]:
        packed = narrow("uint8", rows * columns * bits // 8)
        case(
            "constexpr_lut_to_dense", indices=packed, lut=normal(2**bits), shape=shape, target=IOS16
        )
    kept, packed = int(mask.sum()), np.packbits(mask, bitorder="little")
    case("constexpr_sparse_to_dense", nonzero_data=normal(kept), mask=packed, shape=shape,
         target=IOS16)  # fmt: skip
    case("constexpr_sparse_to_dense", nonzero_data=normal(kept).astype(np.float16), mask=mask)
    for bits in [1, 2, 3, 4, 6, 8]:
        codes, tables = narrow(f"uint{bits}", rows + 3, columns + 1), normal(3, 1, 2**bits, 1)
        case("constexpr_lut_to_dense", indices=codes, lut=tables)
    case("constexpr_lut_to_dense", indices=narrow("uint3", 1, 5), lut=normal(1, 1, 8, 1))
    vectors: dict[str, Any] = {"lut": normal(2, 1, 16, 3), "vector_axis": 0}
    case("constexpr_lut_to_dense", indices=narrow("uint4", rows, columns), **vectors)
    codes = narrow("uint4", kept)
    case("constexpr_lut_to_sparse", indices_mask=mask, indices_nonzero_data=codes, **vectors)
    for name in ["int4", "uint4", "int8"]:
        blocks: dict[str, Any] = {"scale": normal(rows, 2), "offset": narrow(name, rows, 2)}
        case("constexpr_blockwise_shift_scale", data=narrow(name, rows, columns), **blocks)
        data = narrow(name, kept)
        case("constexpr_sparse_blockwise_shift_scale", data_mask=mask, nonzero_data=data, **blocks)


FAMILIES = [elementwise, reductions, products, windows, resizing, shapes, slices, indexing]
for family in [*FAMILIES, recurrence, compression]:
    family()
