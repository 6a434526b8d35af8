"""com.microsoft's fused activations, norms, embeddings, products and convolutions."""

from draws import between, chance, integers, maybe, pick, real, some, whole
from node_case import Case, generator, microsoft


@generator
def fused_activation() -> Case:
    name, more, attributes = pick(("Gelu", [], {}), ("BiasGelu", [real(4)], {}),
                                  ("FastGelu", [maybe(real(4))], {}),
                                  ("QuickGelu", [], some(alpha=pick(0.9, 1.0, -1.0))))  # fmt: skip
    return microsoft(name, [3 * real(*whole(1, 3, between(0, 3)), 4), *more], attributes)


@generator
def skip_layer_norm() -> Case:
    name, shift = pick(("SkipLayerNormalization", [maybe(real(8))]),
                       ("SkipSimplifiedLayerNormalization", []))  # fmt: skip
    x, skip = pick((real(2, 3, 8), real(*pick((2, 3), (1, 3), (3,)), 8)), real(2, 3, 8))
    operands = [x, skip, real(8), *shift, maybe(real(8))]
    case = microsoft(name, operands, some(epsilon=0.1), pick(1, 4), inputs=2)
    return case.in_halves() if chance(0.2) else case


@generator
def simplified_layer_norm() -> Case:
    """ONNX Runtime puts this operator of its own in the default domain."""
    axis = pick(-1, 2, 1, -3)
    operands = [real(2, 3, 8), real(*(2, 3, 8)[axis:])]
    attributes = {"axis": axis} | some(epsilon=0.1)
    return Case("SimplifiedLayerNormalization", operands, attributes, pick(1, 2))


@generator
def embed_layer_norm() -> Case:
    batch, length = between(1, 3), between(1, 4)
    segments, table = pick((integers(0, 1, batch, length), real(2, 8)), (None, maybe(real(2, 8))))
    operands = [integers(0, 4, batch, length), segments, real(5, 8), real(6, 8), table, real(8),
                real(8), maybe(integers(-1, 2, batch, length)),
                maybe(integers(0, 5, pick(1, batch), length))]  # fmt: skip
    attributes = some(epsilon=0.1, mask_index_type=pick(0, 1))
    return microsoft("EmbedLayerNormalization", operands, attributes, between(2, 3), inputs=2)


@generator
def fused_matmul() -> Case:
    names = ("transA", "transB", "transBatchA", "transBatchB")
    attributes = {name: pick(0, 1) for name in names}
    ranks = [pick(3, 4)] * 2
    if chance():
        ranks, attributes["transBatchA"], attributes["transBatchB"] = whole(1, 4, 2), 0, 0
        # Against a vector, ONNX Runtime misreads a transposed matrix.
        attributes["transA"] *= ranks[1] > 1
    operands = [real(*[3] * rank) for rank in ranks]
    return microsoft("FusedMatMul", operands, attributes | some(alpha=0.5))


@generator
def fused_conv() -> Case:
    rank, groups = pick(1, 2, 2, 3), pick(1, 2)
    name, numbers = pick(("Relu", None), ("Tanh", None), ("Sigmoid", None), ("HardSwish", None),
                         ("LeakyRelu", [0.3]), ("Clip", [-0.5, 1.5]), ("HardSigmoid", [0.3, 0.4]),
                         (None, None))  # fmt: skip
    sizes, stride = whole(3, 6, rank), pick(1, 2)
    padding = pick({"pads": [1] * 2 * rank}, {"auto_pad": pick("SAME_UPPER", "SAME_LOWER")})
    residual = real(2, 3 * groups, *[-(-size // stride) for size in sizes])
    operands = [real(2, 2 * groups, *sizes), real(3 * groups, 2, *[3] * rank) / 3,
                maybe(real(3 * groups)), maybe(residual)]  # fmt: skip
    attributes = {"activation": name, "activation_params": numbers, "group": groups,
                  "strides": [stride] * rank}  # fmt: skip
    return microsoft("FusedConv", operands, attributes | padding | some(kernel_shape=[3] * rank))


@generator
def fused_gemm() -> Case:
    name = pick("Celu", "Elu", "HardSigmoid", "LeakyRelu", "ParametricSoftplus", "Relu",
                "ScaledTanh", "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu")  # fmt: skip
    bias = maybe(real(*pick((), (3,), (3, 1), (1, 3), (3, 3))))
    attributes = {"activation": name, "activation_alpha": 0.3, "activation_beta": 0.6,
                  "activation_gamma": 1.5}  # fmt: skip
    attributes |= some(alpha=0.7, beta=pick(0.0, -2.0), transA=1, transB=1)
    return microsoft("FusedGemm", [real(3, 3), real(3, 3), bias], attributes)
