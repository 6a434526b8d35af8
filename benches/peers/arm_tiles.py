"""Estimate how close the inner loops of AArch64 tiles come to their multiply-adds alone.

Each layer is compiled for AArch64. Its loop with the most multiply-adds goes through llvm-mca, once
whole and once with nothing else. These are a model's estimates, with every load from L1. The exit
status is 1 if a loop touches the stack or multiplies an address.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from workloads import from_text

CPUS = ("neoverse-n1", "neoverse-v2", "apple-m1")
MULTIPLY_ADDS = ("fmla", "sdot", "usdot")
ADDRESS_PRODUCT = re.compile(r"(madd|msub|mul)\s+x")


def layers(folder: Path) -> dict[str, Path]:
    rng = np.random.default_rng(0)

    def real(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    def model(signature: str, body: str, **weights: np.ndarray) -> Path:
        path = folder / f"{len(list(folder.iterdir()))}.onnx"
        from_text(path, f"g {signature} {{ {body} }}", **weights)
        return path

    product = "(float[m, 512] x) => (float[m, 384] y)"
    blocks = "K=512, N=384, bits=4, block_size=32, accuracy_level=4"
    return {
        "f32 product": model(product, "y = MatMul(x, w)", w=real(512, 384)),
        "int8 product": model(
            "(uint8[m, 512] x) => (int32[m, 384] y)",
            "y = MatMulInteger(x, w)",
            w=rng.integers(-128, 128, (512, 384), np.int8),
        ),
        "depthwise 3x3": model(
            "(float[1, 56, 56, 96] x) => (float[1, 56, 56, 96] y)",
            """a = Transpose<perm=[0,3,1,2]>(x)  c = Conv<pads=[1,1,1,1], group=96>(a, w)
               y = Transpose<perm=[0,2,3,1]>(c)""",
            w=real(96, 1, 3, 3),
        ),
        "4-bit product": model(
            product,
            f"y = com.microsoft.MatMulNBits<{blocks}>(x, w, scales)",
            w=rng.integers(0, 256, (384, 16, 16), np.uint8),
            scales=real(384 * 16),
        ),
    }


def output_of(*command: str | Path, given: str | None = None) -> str:
    return subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout


def hottest_loop(listing: str) -> list[str]:
    """The innermost loop with the most multiply-adds, without its branch."""
    lines = re.findall(r"^\s*([0-9a-f]+):\s+(.*)", listing, re.MULTILINE)
    position = {int(address, 16): at for at, (address, _) in enumerate(lines)}
    jumps = [(at, re.match(r"(?:b|b\.\w+)\s+0x(\w+)", text)) for at, (_, text) in enumerate(lines)]
    spans = [(position.get(int(jump[1], 16), at), at) for at, jump in jumps if jump]
    loops = [(start, end) for start, end in spans if start < end]
    inner = [a for a in loops if not any(a != b and a[0] <= b[0] and b[1] <= a[1] for b in loops)]
    bodies = [[text.split("//")[0] for _, text in lines[start:end]] for start, end in inner]
    return max(bodies, key=lambda body: sum(text.startswith(MULTIPLY_ADDS) for text in body))


def cycles(instructions: list[str], cpu: str, suffix: str) -> int:
    """The loop's own branch is put back, and each address becomes a label."""
    text = "\n".join(re.sub(r"0x\w+ <.*>", "top", line) for line in instructions)
    flags = ["-mtriple=aarch64", f"-mcpu={cpu}", "-mattr=+dotprod,+i8mm", "-iterations=200"]
    report = output_of(f"llvm-mca{suffix}", *flags, given=f"top:\n{text}\nb.lt top\n")
    return int(re.findall(r"Total Cycles:\s*(\d+)", report)[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphc", required=True)
    parser.add_argument("--llvm", default="-19", help="what follows the names of LLVM's programs")
    parser.add_argument("--show", action="store_true", help="print each loop")
    options = parser.parse_args()

    faults = 0
    print(f"{'':14} multiply-adds  others  stack  address products", *CPUS, sep="  ")
    with tempfile.TemporaryDirectory() as name:
        for label, model in layers(Path(name)).items():
            target = ["--target", "aarch64-unknown-linux-gnu", "--features", "dotprod"]
            output_of(options.graphc, "compile", model, "-o", model.with_suffix(".o"), *target)
            flags = ["-d", "--no-show-raw-insn", "--mattr=+dotprod"]
            loop = hottest_loop(
                output_of(f"llvm-objdump{options.llvm}", *flags, model.with_suffix(".o"))
            )
            work = [line for line in loop if line.startswith(MULTIPLY_ADDS)]
            spills = sum("[sp" in line for line in loop)
            products = sum(bool(ADDRESS_PRODUCT.match(line)) for line in loop)
            ratios = [
                cycles(loop, cpu, options.llvm) / cycles(work, cpu, options.llvm) for cpu in CPUS
            ]
            counts = f"{len(work):13} {len(loop) - len(work):7} {spills:6} {products:17}"
            print(
                f"{label:14} {counts}",
                *(f"{r:{len(c)}.2f}" for r, c in zip(ratios, CPUS)),
                sep="  ",
            )
            if options.show:
                print("\n".join(loop))
            faults += spills + products
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
