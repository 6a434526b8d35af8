"""com.microsoft's operators for current language models: experts, gates and recurrent layers."""

from typing import Any

import numpy as np
from draws import between, chance, f32, i64, integers, maybe, octets, pick, real, some
from judge import Tolerance
from node_case import Case, generator, microsoft


def routed(hidden: int, experts: int) -> tuple[list[np.ndarray], dict[str, Any], int]:
    """The tokens and their scores, the attributes, and the first layer's outputs for each feature."""
    tokens = pick((1,), (5,), (2, 9))
    x, scores = real(*tokens, hidden), real(int(np.prod(tokens)), experts)
    activation = pick("relu", "gelu", "silu", "identity", "swiglu", "swiglu")
    attributes = {"k": between(1, experts), "activation_type": activation}
    attributes |= some(normalize_routing_weights=1)
    if activation == "swiglu":
        attributes |= {"swiglu_fusion": 1}
        attributes |= some(activation_alpha=1.702, activation_beta=1.0, swiglu_limit=0.7)
    return [x, pick(scores, scores.round())], attributes, 2 if activation == "swiglu" else 1


@generator
def experts() -> Case:
    count, hidden, inner = between(1, 5), pick(8, 20), pick(4, 12)
    operands, attributes, fused = routed(hidden, count)
    for outputs, depth in [(fused * inner, hidden), (hidden, inner)]:
        operands += [real(count, outputs, depth) / 3, maybe(real(count, outputs))]
    return microsoft("MoE", operands, attributes, inputs=2)


@generator
def quantized_experts() -> Case:
    count, hidden, inner, bits = between(2, 4), pick(32, 64), pick(32, 96), pick(2, 4, 4, 8)
    operands: list[Any]
    operands, attributes, fused = routed(hidden, count)
    block, has_zeros = pick(None, 16, 32), chance()
    zeros: list[np.ndarray | None] = []
    for outputs, depth in [(fused * inner, hidden), (hidden, inner)]:
        groups = (outputs, depth // block) if block else (outputs,)
        operands += [octets(count, outputs, depth * bits // 8), real(count, *groups) / (2 << bits),
                     maybe(real(count, outputs))]  # fmt: skip
        zeros += [octets(count, *groups[:-1], -(-groups[-1] * bits // 8)) if has_zeros else None]
    optional: list[Any] = [None, None, None, *zeros, None, maybe(np.abs(real(*operands[1].shape)))]
    operands += optional
    attributes |= {"expert_weight_bits": bits, "block_size": block} | some(accuracy_level=4)
    # Each side may round the rows to bytes.
    return microsoft("QMoE", operands, attributes, inputs=2, tolerance=Tolerance(share=3e-2))


@generator
def blocks_in_bytes() -> Case:
    """Whole numbers, of which each block has a 127, so that rounding them to bytes changes nothing."""
    bits, block, outputs = pick(2, 4, 4, 8), pick(16, 32, 32, 64, 128), pick(3, 40, 64)
    inner = pick(256, 512, 500)
    blocks = -(-inner // block)
    x = f32(integers(-127, 127, *pick((), (1,), (13,), (2, 15)), inner))
    x[..., ::block] = 127
    scales = pick(real(outputs, blocks), f32(real(outputs, blocks).astype(np.float16)))
    zeros = maybe(octets(outputs, -(-blocks * bits // 8)))
    operands = [x / 256, octets(outputs, blocks, block * bits // 8), scales, zeros, None,
                maybe(real(outputs))]  # fmt: skip
    attributes = {"K": inner, "N": outputs, "bits": bits, "block_size": block, "accuracy_level": 4}
    return microsoft("MatMulNBits", operands, attributes)


@generator
def gates() -> Case:
    x = real(2, 3, 12)
    norm = some(activation=pick("silu", "swish", "sigmoid"), epsilon=0.1)
    rate = maybe(real(*x.shape))
    return pick(
        microsoft("GatedAdd", [x, real(*x.shape), real(2, 3, 1)], inputs=3),
        microsoft("GatedRMSNorm", [x / 100, real(pick(4, 12)), real(*x.shape)], norm),
        microsoft(
            "LinearAttentionGate", [9 * x, real(12), real(12), rate], {}, 1 + (rate is not None)
        ),
    )


@generator
def causal_convolution() -> Case:
    taps, dilation, is_last = between(1, 4), pick(1, 2), chance()
    channels = pick((6,), (2, 3)) if is_last else (6,)
    x, past = (real(2, n, *channels) if is_last else real(2, 6, n)
               for n in (between(1, 7), (taps - 1) * dilation))  # fmt: skip
    attributes = {"dilation": dilation, "channels_last": int(is_last)} | some(activation="silu")
    operands = [x, real(6, 1, taps), maybe(real(6)), maybe(past)]
    return microsoft("CausalConvWithState", operands, attributes, 2)


@generator
def linear_attention() -> Case:
    rule, length = pick("linear", "gated", "delta", "gated_delta"), between(1, 5)
    queries, keys, states = pick((2, 2, 2), (4, 2, 2), (2, 4, 4), (2, 2, 4))
    decay = -np.abs(real(2, length, states * pick(1, 4))) if "gated" in rule else None
    rate = np.abs(real(2, length, pick(1, states))) if "delta" in rule else None
    operands = [real(2, length, queries * 4), real(2, length, keys * 4) / 3, real(2, length, states * 3),
                maybe(real(2, states, 4, 3)), decay, rate]  # fmt: skip
    attributes = {"q_num_heads": queries, "kv_num_heads": states, "update_rule": rule}
    return microsoft("LinearAttention", operands, attributes | some(scale=0.3), 2)


@generator
def rotary_by_three_positions() -> Case:
    pairs, length = pick(6, 8), between(1, 4)
    rows, columns = between(0, 2), between(0, 2)
    attributes = {"mrope_section": [pairs - rows - columns, rows, columns], "num_heads": 2,
                  "rotary_embedding_dim": 2 * pairs}  # fmt: skip
    attributes |= some(interleaved=1, mrope_layout=1, scale=0.5)
    x = pick(real(2, length, 32), real(2, 2, length, 16))
    operands = [x, i64(integers(0, 8, 3, 2, length)), real(9, pairs), real(9, pairs)]
    return microsoft("MRotaryEmbedding", operands, attributes, inputs=2)
