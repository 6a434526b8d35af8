"""com.microsoft's attention operators, in every form of their masks, caches and positions."""

from typing import Any

import numpy as np
from draws import between, chance, f32, i32, i64, integers, maybe, octets, pick, real, rng, some
from judge import Tolerance
from node_case import Case, generator, microsoft
from onnx import TensorProto

LOWEST = float(np.finfo(np.float32).min)


def key_masks(batch: int, count: int, total: int) -> list[np.ndarray | None]:
    """Flags of any sign, for keys or for queries and keys, and lengths in two forms."""
    ends = integers(0, total + 1, batch)
    with_offsets = np.concatenate([ends, integers(0, total, 2 * batch + 2)])
    flags = [integers(-1, 2, batch, total), integers(-1, 2, batch, count, total)]
    return [None, *flags, ends, with_offsets]


def projected_masks(batch: int, count: int, total: int) -> list[np.ndarray | None]:
    ends_and_starts = integers(0, total + 1, 2 * batch)
    return [*key_masks(batch, count, total), ends_and_starts, integers(0, 1, pick(1, batch), 1)]


def score_bias(batch: int, heads: int, count: int, total: int) -> np.ndarray:
    return real(pick(1, batch), pick(1, heads), count, total)


def masking(heads: int) -> dict[str, Any]:
    penalty = pick(-10000.0, -2.0, -1e9, LOWEST)
    options = some(scale=pick(0.0, 0.3), mask_filter_value=penalty, unidirectional=pick(0, 1, 1))
    return {"num_heads": heads} | options


# Where all keys are masked, the scores lie near -10,000, and an `f32` there has steps of 0.001.
ALL_MASKED = Tolerance(share=1e-3)


@generator
def multi_head_attention() -> Case:
    batch, heads, count, new = between(1, 3), between(1, 3), between(1, 4), between(1, 4)
    features, past = 4, pick(None, None, 0, 2)
    value_features = pick(4, 2) if past is None else 4
    widths = [heads * features, heads * features, heads * value_features]
    operands = [real(batch, count, widths[0]), real(batch, new, widths[1]),
                real(batch, new, widths[2]), maybe(real(sum(widths)))]  # fmt: skip
    if past is None and chance(0.3):
        operands[1:3] = [real(batch, heads, new, size) for size in (features, value_features)]
    total = new + (past or 0)
    operands += [
        pick(*key_masks(batch, count, total)),
        maybe(score_bias(batch, heads, count, total)),
    ]
    if past is not None:
        operands += [real(batch, heads, past, size) for size in (features, value_features)]
    outputs = pick(3, 4) if past is not None else pick(1, 1, 3, 4)
    last_type = TensorProto.FLOAT if outputs == 4 else 0
    options = {"tolerance": ALL_MASKED, "last_type": last_type}
    return microsoft("MultiHeadAttention", operands, masking(heads), outputs, 8, **options)


@generator
def multi_head_attention_in_a_buffer() -> Case:
    groups, beams, past = pick(1, 2), pick(1, 2), between(1, 3)
    batch, sources = groups * beams, maybe(integers(0, beams - 1, groups, beams, 7))
    count = 1 if sources is not None else pick(1, 3)
    mask = maybe(i32(np.ones((batch, past + count))))
    if mask is not None:
        mask[0, 0] = 0
    operands = [*real(3, batch, count, 8), maybe(real(24)), mask, None, *real(2, batch, 2, 7, 4),
                i32([past]), sources]  # fmt: skip
    return microsoft(
        "MultiHeadAttention", operands, {"num_heads": 2} | some(unidirectional=1), 3, 10
    )


@generator
def projected_attention() -> Case:
    batch, heads, count, past = between(1, 3), between(1, 3), between(1, 4), pick(None, None, 0, 2)
    attributes = masking(heads) | some(
        do_rotary=0, past_present_share_buffer=0, rotary_embedding_dim=0
    )
    widths, total = [4 * heads] * 3, count + (past or 0)
    if past is None and chance():
        widths[2] = heads * pick(2, 4)
        attributes["qkv_hidden_sizes"] = widths
    operands = [real(batch, count, 5), real(5, sum(widths)) / 2, maybe(real(sum(widths))),
                pick(*projected_masks(batch, count, total))]  # fmt: skip
    if past is None:
        operands += [None, maybe(score_bias(batch, heads, count, total))]
    else:
        operands += [real(2, batch, heads, past, 4), None, maybe(i32([past]))]
    outputs = 2 if past is not None or widths[2] == widths[0] and chance() else 1
    return microsoft("Attention", operands, attributes, outputs, pick(1, 7), tolerance=ALL_MASKED)


@generator
def quantized_attention() -> Case:
    batch, heads, count, past = between(1, 3), between(1, 3), between(1, 4), pick(None, None, 0, 2)
    width, signed = 12 * heads, chance()
    columns = pick((), (1,), (width,))
    # Without VNNI, ONNX Runtime saturates on signed weights of more than 7 bits.
    weights = octets(6, width, signed=signed) // 2
    operands = [octets(batch, count, 6), weights, real(width), f32(0.01),
                f32(rng.uniform(0.002, 0.005, columns)),
                pick(*projected_masks(batch, count, count + (past or 0))), maybe(octets()),
                maybe(octets(*pick((), columns), signed=signed)),
                None if past is None else real(2, batch, heads, past, 4)]  # fmt: skip
    attributes = masking(heads) | some(do_rotary=0, past_present_share_buffer=0)
    outputs = pick(1, 2) if past is None else 2
    return microsoft("QAttention", operands, attributes, outputs, tolerance=ALL_MASKED)


@generator
def rotary_embedding() -> Case:
    batch, heads, length, turning = between(1, 2), between(1, 3), between(1, 3), pick(2, 4, 8)
    x = pick(real(batch, length, heads * 8), real(batch, heads, length, 8))
    positions = i64(pick(2, [3], integers(0, 8, batch, length)))
    stated = {"rotary_embedding_dim": turning, "num_heads": heads}
    if turning == 8:
        stated = pick(stated, some(rotary_embedding_dim=0, num_heads=pick(0, heads)))
    options = some(interleaved=pick(0, 1), scale=pick(1.0, 2.0), is_packed_batching=pick(0, 1))
    operands = [x, positions, *real(2, 9, pick(4, turning // 2))]
    case = microsoft("RotaryEmbedding", operands, stated | options, inputs=2)
    return case.in_halves() if chance(0.2) else case


HEADS, FEATURES = 4, 16


def group_query(count: int, new: int, rows: int | None, lengths: np.ndarray, total: int) -> Case:
    """A step of `count` queries and `new` keys on caches of `rows`, with random options."""
    batch, shared = len(lengths), pick(1, 2, 4)
    tokens: list[Any] = [
        real(batch, count, HEADS * FEATURES),
        *real(2, batch, new, shared * FEATURES),
    ]
    if new and chance(0.3):
        tokens = [np.concatenate(tokens, axis=2), None, None]
    caches = [None, None] if rows is None else real(2, batch, shared, rows, FEATURES)
    rotary, tables = chance(), list(real(2, 24, FEATURES // 2))
    positions = maybe(i64(integers(0, 12, batch, count + pick(0, 0, 1))))
    operands = [*tokens, *caches, i32(lengths - 1), i32(pick(total, [total])),
                *([*tables, positions] if rotary else [None] * 3),
                maybe(score_bias(batch, HEADS, count, total)), pick(None, None, real(HEADS))]  # fmt: skip
    attributes = {"num_heads": HEADS, "kv_num_heads": shared, "do_rotary": int(rotary)}
    attributes |= some(rotary_interleaved=pick(0, 1), softcap=pick(0.0, 1.5), scale=pick(0.0, 0.1),
                       smooth_softmax=pick(-1, 0, 1), local_window_size=pick(-1, 0, 1, 2, 3))  # fmt: skip
    # ONNX Runtime's kernels differ on the window of a query that is padding.
    is_real = np.arange(count)[:, None] < lengths[:, None, None]
    tolerance = Tolerance(
        specified=[is_real] if attributes.get("local_window_size", -1) > 0 else []
    )
    return microsoft("GroupQueryAttention", operands, attributes, 3, 7, tolerance=tolerance)


def ragged(batch: int, least: int, most: int) -> np.ndarray:
    """Lengths of which one is the most."""
    return rng.permutation([most, *integers(least, most, batch - 1)])


def any_step() -> Case:
    """A first prompt, a later one or one token, on a cache that grows or has room."""
    count, past = pick((between(1, 5), 0), (1, between(1, 6)), (between(2, 4), between(1, 4)))
    total = count + past
    lengths = ragged(1 if count > 1 and past else between(1, 3), 1, total)
    if chance(0.2):  # another layer's cache
        return group_query(count, 0, total + pick(0, 2), lengths, total)
    return group_query(count, count, pick(past or None, past, total, total + 3), lengths, total)


@generator
def group_query_attention() -> Case:
    case = any_step()
    if "local_window_size" not in case.attributes and chance(0.3):
        case.attributes["causal"] = 0
    if not case.tolerance.specified and chance(0.3):
        case.attributes["qk_output"], case.outputs, case.last_type = (
            pick(1, 2),
            4,
            TensorProto.FLOAT,
        )
    return case.in_halves() if chance(0.2) else case


@generator
def group_query_attention_on_padded_chunks() -> Case:
    batch, count = between(1, 3), between(1, 4)
    cached, tokens = integers(0, 4, batch), integers(0, count, batch)
    tokens[cached == 0] = np.maximum(tokens[cached == 0], 1)
    rows = 4 + count
    case = group_query(count, count, rows, cached + tokens, rows)
    case.operands += [None] * 4 + [tokens]
    case.tolerance.specified = [np.arange(count)[:, None] < tokens[:, None, None]]
    return case


@generator
def group_query_attention_in_a_window() -> Case:
    window, count = between(1, 4), pick(1, 1, 2, 6)
    capacity, total = window + pick(0, 1, 3), count + pick(0, between(1, 11))
    lengths = ragged(between(1, 3) if count == 1 else 1, count, total)
    case = group_query(count, count, capacity, lengths, total)
    case.attributes |= {"sliding_window_cache": 1, "local_window_size": window}
    block = capacity - window + 1
    resident = lengths + np.maximum(lengths - capacity, 0) // -block * block
    is_resident = np.arange(capacity)[:, None] < resident[:, None, None, None]
    case.tolerance.specified = [np.array(True), is_resident, is_resident]
    return case


@generator
def group_query_attention_on_quantized_caches() -> Case:
    case, bits, kind = any_step(), pick(4, 8), pick("PER_TENSOR", "PER_CHANNEL")
    batch, shared = len(case.operands[5]), case.attributes["kv_num_heads"]
    rows = 0 if case.operands[3] is None else case.operands[3].shape[2]
    case.operands[3:5] = octets(2, batch, shared, rows, FEATURES * bits // 8, signed=bits == 8)
    shape = (1,) if kind == "PER_TENSOR" else (1, shared, 1, FEATURES)
    case.operands += list(f32(2.0 ** (integers(1, 2, 2, *shape) - bits)))
    case.attributes |= {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    return case
