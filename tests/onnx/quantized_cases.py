"""com.microsoft's operators on quantised arrays."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from draws import (
    between,
    chance,
    f32,
    i32,
    i64,
    integers,
    maybe,
    octets,
    pick,
    real,
    rng,
    some,
    whole,
)
from judge import Tolerance
from node_case import Case, generator, microsoft
from onnx import TensorProto, helper


@dataclass
class Quantizer:
    """With scales that are powers of two, arithmetic is exact and often ends in a tie."""

    signed: bool = field(default_factory=chance)
    is_exact: bool = field(default_factory=chance)

    def scales(self, *shape: int) -> np.ndarray:
        exponents = rng.uniform(-6, -4, shape)
        return f32(2.0 ** (exponents.round() if self.is_exact else exponents))

    def codes(self, *shape: int) -> np.ndarray:
        return octets(*shape, signed=self.signed)

    def weights(self, *shape: int) -> np.ndarray:
        """Without VNNI, ONNX Runtime saturates on signed weights of more than 7 bits."""
        return self.codes(*shape) // 2 if self.signed else self.codes(*shape)

    def parameters(self, optional: bool = False) -> list[Any]:
        """A scale and a zero point."""
        return [self.scales(), None if optional and chance(0.3) else self.codes()]

    def case(self, operator: str, operands: list[Any], attributes: dict[str, Any]) -> Case:
        tolerance = Tolerance(steps=0 if self.is_exact else 1)
        return microsoft(operator, operands, attributes, tolerance=tolerance)


@generator
def quantized_arithmetic() -> Case:
    q, shapes = Quantizer(), [(2, 3, 20), pick((2, 3, 20), (3, 1), (20,), ())][:: pick(1, -1)]
    operands = [x for shape in shapes for x in (q.codes(*shape), *q.parameters())]
    operands += q.parameters()
    return q.case(pick("QLinearAdd", "QLinearMul"), operands, {})


@generator
def quantized_elementwise() -> Case:
    q = Quantizer()
    x, y = ([q.codes(2, 3, 4), *q.parameters()] for _ in range(2))
    unary = [x[0], *q.parameters(optional=True), *q.parameters(optional=True)]
    name, operands, attributes = pick(
        ("LeakyRelu", unary, some(alpha=0.25)),
        ("Sigmoid", unary, {}),
        ("Where", [real(*pick((2, 3, 4), (3, 1))) > 0, *x, *y, *pick(x[1:], q.parameters())], {}),
        ("Concat", [*pick(x[1:], q.parameters()), *x, *y], {"axis": pick(0, 1, -1)}),
    )
    return q.case("QLinear" + name, operands, attributes)


@generator
def quantized_softmax() -> Case:
    q = Quantizer()
    zero_point = np.int8(-128) if q.signed else np.uint8(pick(0, 3))
    result = [f32(pick(1 / 256, 1 / 255, 0.03)), zero_point]
    operands = [q.codes(2, 3, 4), f32(0.01), maybe(q.codes()), *result]
    attributes = {"opset": pick(11, 13)} | some(axis=pick(0, 1, -1))
    return microsoft("QLinearSoftmax", operands, attributes)


@generator
def quantized_pool() -> Case:
    q, rank, is_last = Quantizer(), pick(1, 2, 2, 3), pick(0, 1)
    sizes, kernel = whole(2, 6, rank), whole(1, 2, rank)
    padding = pick({}, {"pads": [between(0, size - 1) for size in kernel * 2]},
                   {"auto_pad": pick("SAME_UPPER", "SAME_LOWER", "VALID")})  # fmt: skip
    strides = [between(1, size) for size in kernel]
    window = {"kernel_shape": kernel, "strides": strides} | padding
    window = pick(window, window, {"kernel_shape": sizes}) | some(count_include_pad=1, ceil_mode=1)
    name, attributes = pick(*[("QLinearAveragePool", window)] * 3, ("QLinearGlobalAveragePool", {}))
    x = q.codes(2, *sizes, 3) if is_last else q.codes(2, 3, *sizes)
    # Only a division by a power of two is exact.
    is_global = attributes.get("kernel_shape", sizes) == sizes
    q.is_exact &= not is_global or all(size in (2, 4) for size in sizes)
    operands = [x, *q.parameters(), *q.parameters()]
    return q.case(name, operands, attributes | {"channels_last": is_last})


@generator
def quantized_gemm() -> Case:
    q = Quantizer()
    w = Quantizer(q.signed or chance(), q.is_exact)
    columns = pick(w.parameters(), [w.scales(4), w.codes(4)])
    bias = maybe(integers(-900, 900, *pick((), (4,), (4, 1), (4, 4))))
    result = pick([], [q.scales() * 8, q.codes()])
    operands = [q.codes(4, 4), *q.parameters(), w.weights(4, 4), *columns, bias, *result]
    return q.case("QGemm", operands, some(transA=1, transB=1, alpha=0.25))


@generator
def integer_matmul() -> Case:
    q, batch = Quantizer(), pick((), (), (2,))
    rows = pick((2, 3), (2, 4)) if batch else pick((2, 3), (4,), (1,), ())
    columns = (*batch, 1, 4) if batch else (4,)
    weights, bias = q.weights(*batch, 6, 4), maybe(real(4))
    scales = q.scales(*pick((), (1,), (4,), columns))
    zeros = maybe(q.codes(*pick((), columns)))
    if chance(0.3):
        x = real(*rows, 6) + pick(0, 0, 5)
        return microsoft("DynamicQuantizeMatMul", [x, weights, scales, zeros, bias])
    x = Quantizer(q.signed and chance())
    both = [x.scales(*pick((), (1,), (*rows, 1))), scales][:: pick(1, -1)]
    operands = [x.codes(*rows, 6), weights, *both, maybe(x.codes(*pick((), (1,)))), zeros, bias]
    return microsoft("MatMulIntegerToFloat", operands)


def typed(numbers: np.ndarray, data_type: int) -> np.ndarray:
    return numbers.astype(helper.tensor_dtype_to_np_dtype(data_type))


@generator
def quantize_linear() -> Case:
    axis, q = pick(None, 0, 1, -1), Quantizer(is_exact=True)
    shape = pick((), (3,))
    dtype = pick(np.uint8, np.int8, np.uint16, np.int16)
    parameters = [q.scales(*shape), octets(*shape).astype(dtype)]
    if chance():
        return microsoft("QuantizeLinear", [f32(integers(-999, 999, 3, 3, 3) / 128), *parameters], {"axis": axis})  # fmt: skip
    operands = [octets(3, 3, 3).astype(dtype), parameters[0], maybe(parameters[1])]
    return microsoft("DequantizeLinear", operands, {"axis": axis})


@generator
def matmul_n_bits() -> Case:
    bits, inner, block, outputs = pick(2, 4, 8), pick(7, 32, 48, 40), pick(16, 32), pick(1, 5)
    blocks, is_flat = -(-inner // block), chance(0.3)
    zeros = pick(None, octets(outputs, -(-blocks * bits // 8)), real(outputs, blocks))
    parameters = [x.ravel() if is_flat and x is not None else x for x in (real(outputs, blocks), zeros)]  # fmt: skip
    # ONNX Runtime reorders only codes of 4 bits, and then overlooks packed zero points.
    can_reorder = bits == 4 and (zeros is None or zeros.dtype != np.uint8)
    groups = maybe(integers(0, blocks - 1, inner)) if can_reorder else None
    x = real(*pick((), (1,), (2, 3)), inner) / 16
    operands = [x, octets(outputs, blocks, block * bits // 8), *parameters, groups, maybe(real(outputs))]  # fmt: skip
    attributes = {"K": inner, "N": outputs, "bits": bits, "block_size": block}
    case = microsoft("MatMulNBits", operands, attributes | some(accuracy_level=pick(0, 1)))
    return case.in_halves() if chance(0.2) else case


@generator
def matmul_by_table() -> Case:
    inner, block, outputs = pick(7, 32, 40), pick(16, 64), pick(1, 5)
    x, count = real(*pick((), (1,), (2, 3)), inner), inner * outputs
    attributes = {"K": inner, "N": outputs, "block_size": block, "quant_type": pick(0, 1)}
    operands = [x, octets(-(-count // 2)), real(-(-count // block))]
    return microsoft("MatMulBnb4", operands, attributes)


@generator
def gather_from_packed_bytes() -> Case:
    bits, leading = pick(2, 4, 8), pick((5,), (5, 2))
    zeros = maybe(octets(*leading, -(-3 * bits // 8)))
    indices = pick(i32, i64)(integers(-5, 4, *pick((), (3,), (2, 2))))
    operands = [octets(*leading, pick(5, 6) * bits), indices, real(*leading, 3), zeros]
    attributes = {"bits": bits, "block_size": 16, "quantize_axis": pick(-1, len(leading))}
    case = microsoft("GatherBlockQuantized", operands, attributes, inputs=0)
    return case.in_halves() if chance(0.2) else case


@generator
def gather_from_narrow_types() -> Case:
    data_type = pick(TensorProto.INT4, TensorProto.UINT4, TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT4E2M1)  # fmt: skip
    is_integer = data_type in (TensorProto.INT4, TensorProto.UINT4)
    axis, block = between(0, 2), 16 if is_integer else pick(16, 0)
    shape = [pick(32, 35) if each == axis else 3 for each in range(3)]
    blocks = [3 if is_integer else pick(1, 3) for _ in shape]
    blocks[axis] = -(-shape[axis] // block) if block else 1
    zeros = maybe(typed(integers(0, 7, *blocks), data_type)) if is_integer else None
    table = typed(f32(integers(-4 * (data_type != TensorProto.UINT4), 4, *shape)), data_type)
    operands = [table, i64(integers(-3, 2, 2, 2)), real(*blocks), zeros]
    attributes = {"block_size": block, "quantize_axis": axis, "gather_axis": between(-3, 2)}
    return microsoft("GatherBlockQuantized", operands, attributes, inputs=0)


@generator
def quantized_embed_layer_norm() -> Case:
    q, batch, length = Quantizer(), between(1, 3), between(1, 4)
    operands: list[Any] = [
        integers(0, 4, batch, length), integers(0, 1, batch, length), q.codes(5, 8), q.codes(6, 8),
        q.codes(2, 8), q.codes(8), q.codes(8), maybe(integers(-1, 2, batch, length)),
        *q.scales(5), *q.codes(5),
    ]  # fmt: skip
    for position in pick((), (1, 4, 10, 15)):
        operands[position] = None
    return microsoft("QEmbedLayerNormalization", operands, some(epsilon=0.1), 2, inputs=2)


@generator
def quantized_lstm() -> Case:
    q, direction = Quantizer(), pick("forward", "reverse", "bidirectional")
    passes, time, batch = 1 + (direction == "bidirectional"), pick(1, 3), pick(1, 2)
    shape = pick((passes,), (passes, 12))
    zeros = np.zeros(shape, np.int8) if q.signed else np.full(shape, 128, np.uint8)
    steps = [q.scales(*shape) / 8, zeros]
    operands = [real(time, batch, 5), q.weights(passes, 5, 12), q.weights(passes, 3, 12),
                maybe(real(passes, 24)), maybe(integers(1, time, batch)),
                maybe(real(passes, batch, 3)), maybe(real(passes, batch, 3)),
                maybe(real(passes, 9)), *steps, *steps]  # fmt: skip
    attributes = {"hidden_size": 3, "direction": direction} | some(input_forget=1, clip=0.8)
    return microsoft("DynamicQuantizeLSTM", operands, attributes, 3)
