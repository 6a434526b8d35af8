"""Time a language model in the forms that hubs offer, through a session of graphc and of ONNX Runtime.

Each form is made from the `f32` file of ONNX Runtime GenAI's builder, by ONNX Runtime's own tools.
The exit status is 1 if graphc's logits are wrong or a speed-up is under --at-least.
"""

import argparse
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import graphc
import onnx
import onnxruntime
from generate import export, logits_error, race, sample_tokens, session
from onnxruntime.quantization import matmul_nbits_quantizer, quantize_dynamic
from onnxruntime.transformers.float16 import convert_float_to_float16

Step = Callable[[Path, Path], None]  # from one model's file to another's


def to_fp16(source: Path, target: Path) -> None:
    onnx.save(convert_float_to_float16(onnx.load(source), disable_shape_infer=True), target)


def to_q4(source: Path, target: Path) -> None:
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(
        onnx.load(source), block_size=32, is_symmetric=True
    )
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def to_int8(source: Path, target: Path) -> None:
    quantize_dynamic(source, target, per_channel=True, reduce_range=True,
                     extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT})  # fmt: skip


FORMS: dict[str, list[Step]] = {
    "fp16": [to_fp16],
    "q4": [to_q4],
    "q4f16": [to_q4, to_fp16],
    "int8": [to_int8],
}


def prepare(repo: str, form: str) -> Path:
    wide = export(repo, "fp32")
    folder, source = wide.with_name(f"{wide.name}-to-{form}"), wide / "model.onnx"
    if not (folder / "genai_config.json").exists():
        folder.mkdir(exist_ok=True)
        for step in FORMS[form]:
            step(source, folder / "model.onnx")
            source = folder / "model.onnx"
        for name in ("tokenizer.json", "genai_config.json"):
            shutil.copy(wide / name, folder)
    return folder


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forms", nargs="*", help=f"of {', '.join(FORMS)} (default: all)")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Llama")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=2, help="0 only makes the files")
    parser.add_argument("--at-least", type=float, default=0.0)
    options = parser.parse_args()
    folders = {form: prepare(options.model, form) for form in options.forms or FORMS}
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])

    failed = False
    for form, folder in folders.items() if options.rounds else ():
        ours, theirs = (session(each, folder, options.threads) for each in (graphc, onnxruntime))
        tokens = sample_tokens(folder)
        error = logits_error(ours, theirs, tokens)
        speeds = race({f"graphc, {form}": ours, "ONNX Runtime": theirs}, tokens, options.rounds)
        speedups = speeds[0] / speeds[1]
        print(f"logits differ by {error:.3f};", ", ".join(f"{each:.2f}x" for each in speedups))
        # With one scale for a whole array, a flipped rounding step is amplified by every later layer.
        failed |= not error < (0.5 if form == "int8" else 0.1) or speedups.min() < options.at_least
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
