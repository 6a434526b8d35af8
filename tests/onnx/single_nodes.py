"""Compare `graphc run` with ONNX Runtime on single nodes with random attributes and shapes.

It covers what ONNX's own operator tests don't: the com.microsoft operators, and the many
combinations of the attributes of convolutions, pools, resizes and recurrent layers. A case that
ONNX Runtime refuses is skipped. Every other case must agree, with pinned and with symbolic shapes.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

MICROSOFT = "com.microsoft"
rng = np.random.default_rng(0)
f32, i32, i64, u8 = (partial(np.array, dtype=name) for name in ("f4", "i4", "i8", "u1"))


@dataclass
class Case:
    operator: str
    operands: list[Any]  # None for one that is left out
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    inputs: int = 1  # how many operands, from the first on, are not constants
    domain: str = ""
    opset: int = 21


GENERATORS: list[Callable[[], Case]] = []


def generator(function: Callable[[], Case]) -> Callable[[], Case]:
    GENERATORS.append(function)
    return function


def real(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape).astype(np.float32)


def octets(*shape: int) -> np.ndarray:
    return rng.integers(0, 256, shape, dtype=np.uint8)


def whole(least: int, most: int, count: int) -> list[int]:
    return [int(x) for x in rng.integers(least, most + 1, count)]


def pick(*choices: Any) -> Any:
    return choices[rng.integers(len(choices))]


def maybe(value: Any) -> Any:
    return pick(value, None)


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
    x, w = real(2, 2 * groups, *whole(2, 5, rank)), real(2 * groups, 3, *whole(3, 6, rank))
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
                maybe(real(passes, 2 * rows)), maybe(i32(whole(1, time, 2))),
                maybe(real(passes, 2, 3))]  # fmt: skip
    if name == "LSTM":
        operands += [maybe(real(passes, 2, 3)), maybe(real(passes, 9))]
    attributes = {"hidden_size": 3, "direction": direction} | own | pick({}, {}, {"clip": 0.8})
    return Case(name, operands, attributes, 2 + (name == "LSTM"))


@generator
def quantized_lstm() -> Case:
    direction = pick("forward", "bidirectional")
    passes = 1 + (direction == "bidirectional")
    shape = pick((passes,), (passes, 12))
    steps = [np.abs(real(*shape)) / 200, np.full(shape, 128, np.uint8)]
    operands = [real(3, 1, 5), octets(passes, 5, 12), octets(passes, 3, 12), real(passes, 24),
                None, maybe(real(passes, 1, 3)), None, None, *steps, *steps]  # fmt: skip
    attributes = {"hidden_size": 3, "direction": direction}
    return Case("DynamicQuantizeLSTM", operands, attributes, 3, domain=MICROSOFT)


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


def scaling() -> list[Any]:
    """A scale and a zero point."""
    return [f32(rng.uniform(0.01, 0.05)), octets()]


@generator
def quantized_elementwise() -> Case:
    x, y = [octets(2, 3, 4), *scaling()], [octets(2, 3, 4), *scaling()]
    rows = {"axis": pick(1, -1), "opset": pick(11, 13)}
    name, operands, attributes = pick(
        (pick("Add", "Mul"), [*x, octets(3, 1), *scaling(), *scaling()], {}),
        ("LeakyRelu", [*x, *scaling()], pick({}, {"alpha": 0.2})),
        ("Sigmoid", [*x, *scaling()], {}),
        ("Softmax", [*x, f32(1 / 256), u8(0)], rows),
        ("Where", [real(2, 3, 4) > 0, *x, *y, *scaling()], {}),
        ("Concat", [*scaling(), *x, *y], {"axis": pick(0, -1)}),
    )
    return Case("QLinear" + name, operands, attributes, domain=MICROSOFT)


@generator
def quantized_pool() -> Case:
    window = {"kernel_shape": whole(2, 3, 2), "strides": whole(1, 2, 2), "pads": whole(0, 1, 4),
              "count_include_pad": pick(0, 1)}  # fmt: skip
    name, attributes = pick(("QLinearAveragePool", window), ("QLinearGlobalAveragePool", {}))
    operands = [octets(2, 4, 5, 6), *scaling(), *scaling()]
    return Case(name, operands, attributes | {"channels_last": pick(0, 1)}, domain=MICROSOFT)


@generator
def quantized_gemm() -> Case:
    columns = pick(scaling(), [np.abs(real(4)) / 50, octets(4)])
    operands = [octets(4, 4), *scaling(), octets(4, 4), *columns, maybe(i32(whole(-900, 900, 4)))]
    attributes = {"transA": pick(0, 1), "transB": pick(0, 1), "alpha": pick(1.0, 0.3)}
    return Case("QGemm", operands + pick([], scaling()), attributes, domain=MICROSOFT)


@generator
def fused_activation() -> Case:
    name, more, attributes = pick(("Gelu", [], {}), ("BiasGelu", [real(4)], {}),
                                  ("FastGelu", [maybe(real(4))], {}),
                                  ("QuickGelu", [], pick({}, {"alpha": 0.9})))  # fmt: skip
    return Case(name, [real(2, 3, 4), *more], attributes, domain=MICROSOFT)


@generator
def skip_layer_norm() -> Case:
    name, shift = pick(("SkipLayerNormalization", [maybe(real(8))]),
                       ("SkipSimplifiedLayerNormalization", []))  # fmt: skip
    operands = [real(2, 3, 8), pick(real(2, 3, 8), real(3, 8)), real(8), *shift, maybe(real(8))]
    return Case(name, operands, {"epsilon": 1e-3}, pick(1, 4), inputs=2, domain=MICROSOFT)


@generator
def simplified_layer_norm() -> Case:
    return Case("SimplifiedLayerNormalization", [real(2, 3, 8), real(8)], {}, pick(1, 2))


@generator
def embed_layer_norm() -> Case:
    segments = pick([i32([[0, 0, 1]] * 2), real(2, 8)], [None, None])
    operands = [i32([[1, 4, 2], [0, 3, 3]]), segments[0], real(5, 8), real(6, 8), segments[1],
                real(8), real(8), maybe(i32([[1, 1, 0], [1, 1, 1]]))]  # fmt: skip
    return Case("EmbedLayerNormalization", operands, {}, 3, domain=MICROSOFT)


@generator
def fused_matmul() -> Case:
    attributes = {name: pick(0, 1) for name in ("transA", "transB", "transBatchA", "transBatchB")}
    operands = [real(3, 3, 3), real(3, 3, 3)]
    return Case("FusedMatMul", operands, attributes | {"alpha": 0.5}, domain=MICROSOFT)


@generator
def integer_matmul() -> Case:
    weights, scales, zeros, bias = octets(6, 4), np.abs(real(4)), maybe(octets(4)), maybe(real(4))
    if pick(True, False):
        operands = [real(2, 3, 6), weights, scales, zeros, bias]
        return Case("DynamicQuantizeMatMul", operands, domain=MICROSOFT)
    operands = [octets(2, 3, 6), weights, f32([0.1]), scales, octets(1), zeros, bias]
    return Case("MatMulIntegerToFloat", operands, domain=MICROSOFT)


@generator
def matmul_n_bits() -> Case:
    bits, inner = pick(2, 4, 8), pick(32, 48, 40)
    blocks = -(-inner // 16)
    zeros = pick(None, octets(5, -(-blocks * bits // 8)), real(5, blocks))
    operands = [real(2, 3, inner), octets(5, blocks, 2 * bits), real(5, blocks), zeros]
    attributes = {"K": inner, "N": 5, "bits": bits, "block_size": 16}
    return Case("MatMulNBits", [*operands, None, maybe(real(5))], attributes, domain=MICROSOFT)


@generator
def gather_block_quantized() -> Case:
    bits = pick(4, 8)
    zeros = maybe(octets(5, -(-3 * bits // 8)))
    operands = [octets(5, 6 * bits), i64([[4, -2], [0, 0]]), real(5, 3), zeros]
    attributes = {"bits": bits, "block_size": 16}
    return Case("GatherBlockQuantized", operands, attributes, inputs=0, domain=MICROSOFT)


@generator
def rotary_embedding() -> Case:
    turning = pick(4, 8)
    positions = pick(i64([2]), i64([[0, 1, 2], [5, 3, 4]]))
    operands = [pick(real(2, 3, 16), real(2, 2, 3, 8)), positions, *real(2, 9, turning // 2)]
    stated = {"rotary_embedding_dim": 4, "num_heads": 2} if turning == 4 else {}
    attributes = {"interleaved": pick(0, 1)} | stated
    return Case("RotaryEmbedding", operands, attributes, inputs=2, domain=MICROSOFT)


def key_mask(total: int) -> np.ndarray | None:
    flags = i32([[1] * total, [1] * (total - 1) + [0]])
    return pick(None, flags, i32([total, total - 1]))


@generator
def multi_head_attention() -> Case:
    past = pick(0, 2)
    cache = [real(2, 2, past, 4), real(2, 2, past, 4)] if past else []
    operands = [*real(3, 2, 3, 8), maybe(real(24)), key_mask(3 + past),
                maybe(real(1, 2, 3, 3 + past)), *cache]  # fmt: skip
    attributes = {"num_heads": 2, "unidirectional": pick(0, 1)} | pick({}, {"scale": 0.3})
    return Case("MultiHeadAttention", operands, attributes, 1 + len(cache), 8, MICROSOFT)


@generator
def projected_attention() -> Case:
    past = pick(0, 2)
    operands = [real(2, 3, 6), real(6, 24), real(24), key_mask(3 + past)]
    operands += [real(2, 2, 2, past, 4)] if past else [None, maybe(real(2, 2, 3, 3))]
    attributes = {"num_heads": 2, "unidirectional": pick(0, 1)}
    return Case("Attention", operands, attributes, 1 + bool(past), domain=MICROSOFT)


@generator
def group_query_attention() -> Case:
    batch, new, past = pick((2, 4, 0), (2, 1, 5), (1, 3, 4))
    apart = [real(batch, new, 64), real(batch, new, 32), real(batch, new, 32)]
    tokens = pick(apart, [real(batch, new, 128), None, None])
    cache = [real(batch, 2, past, 16), real(batch, 2, past, 16)]
    last = i32([past + new - 1] * batch)
    if new == 1:  # a shorter sequence, whose cache ends with the slot for the new token
        last[1] -= 1
    rotary = pick(0, 1)
    tables = [real(12, 8), real(12, 8)] if rotary else [None, None]
    operands = [*tokens, *cache, last, np.int32(past + new), *tables, None,
                maybe(real(batch, 4, new, past + new)), maybe(real(4))]  # fmt: skip
    attributes = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": rotary,
                  "rotary_interleaved": pick(0, 1), "local_window_size": pick(-1, 2),
                  "softcap": pick(0.0, 1.5), "smooth_softmax": pick(0, 1)}  # fmt: skip
    return Case("GroupQueryAttention", operands, attributes, 3, 7, MICROSOFT)


def build(case: Case) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """The model, in which each size of an input but 1 is a symbol of its own, and its inputs."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(case.operands)]
    arrays = {name: np.asarray(x) for name, x in zip(names, case.operands) if name}
    inputs = {name: arrays[name] for name in names[: case.inputs] if name}
    outputs = [f"y{i}" for i in range(case.outputs)]
    declared = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(x.dtype),
            [1 if size == 1 else f"{name}_{axis}" for axis, size in enumerate(x.shape)],
        )
        for name, x in inputs.items()
    ]
    graph = helper.make_graph(
        [helper.make_node(case.operator, names, outputs, domain=case.domain, **case.attributes)],
        "case",
        declared,
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(x, name) for name, x in arrays.items() if name not in inputs],
    )
    opsets = [helper.make_opsetid("", case.opset), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs


def outcome(graphc: list[str], case: Case) -> str:
    model, inputs = build(case)
    try:
        expected = ort.InferenceSession(model.SerializeToString()).run(None, inputs)
    except Exception:  # noqa: BLE001 - ONNX Runtime's errors share no other base class
        return "skipped"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(model, folder / "model.onnx")
        (folder / "in").mkdir()
        (folder / "out").mkdir()
        for i, (key, x) in enumerate(inputs.items()):
            onnx.save_tensor(numpy_helper.from_array(x, key), folder / f"in/input_{i}.pb")
        arguments = [f"{name}/model.onnx", "--inputs", f"{name}/in", "--outputs", f"{name}/out/"]
        for flags in ([], ["--dynamic"]):
            done = subprocess.run(
                [*graphc, *arguments, *flags], check=False, capture_output=True, text=True
            )
            if done.returncode:
                return f"failed {flags}: {done.stderr.strip()}"
            for i, want in enumerate(expected):
                got = numpy_helper.to_array(onnx.load_tensor(folder / f"out/output_{i}.pb"))
                if not agrees(got, want):
                    return f"output {i} differs {flags}"
    return "agreed"


def agrees(got: np.ndarray, want: np.ndarray) -> bool:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    return np.allclose(got, want, rtol=0, atol=1e-4 * np.abs(want).max(initial=1))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphc", required=True, help="the binary to judge")
    parser.add_argument("--only", default="", help="a regular expression on the kinds of case")
    parser.add_argument("--rounds", type=int, default=25, help="the cases of each kind")
    options = parser.parse_args()
    ort.set_default_logger_severity(4)
    failed = False
    for generate in (g for g in GENERATORS if re.search(options.only, g.__name__)):
        count: Counter[str] = Counter()
        for case in (generate() for _ in range(options.rounds)):
            result = outcome([options.graphc, "run"], case)
            if result not in ("agreed", "skipped"):
                shapes = [None if x is None else np.shape(x) for x in case.operands]
                print(f"  {case.operator} {case.attributes} {shapes}: {result}")
                result = "failed"
            count[result] += 1
        print(f"{generate.__name__}: {dict(count)}")
        failed |= count["failed"] > 0 or count["agreed"] == 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
