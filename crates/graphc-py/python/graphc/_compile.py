import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from . import _native

# A line break, or the start of a function. No usual path has either.
_TEXT_FORM = re.compile(r"\n|^\s*fn\s[^(]*\(|;\s*fn\s")


def compile(
    source: str | bytes | os.PathLike[str],
    *,
    function: str | None = None,
    threads: int = 0,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    layouts: Mapping[str, Sequence[int]] | None = None,
    states: Mapping[str, str] | None = None,
    last_rows: Sequence[str] = (),
    isa: Literal["native", "avx512", "avx2", "portable"] = "native",
    precision: Literal["f32", "bf16"] | None = None,
    direct_convolutions: bool | None = None,
    flush_denormals: bool | None = None,
    seed: int | None = None,
) -> _native.Program:
    """Compile a model's file, the bytes of an ONNX model, or a string in the text form.

    A .gcx file keeps the options that it was saved with, where these leave them open.

    Args:
        function: The one that a call runs. By default the only one, or else `main`.
        threads: Those that share a large kernel. 0 is as many as the process may use.
        dims: For a named dimension, its size, or its least and greatest size.
        shapes: For an input or a state, its whole shape.
        layouts: For an input or an output, its axes from the largest stride to the smallest.
        states: For an output, the input that it replaces after each run. The two become a state.
            A `*` in both stands for the same text.
        last_rows: The outputs of which only the last position of the last axis but one is wanted.
        isa: The vector instructions.
        precision: With "bf16", the operands of products and convolutions may be rounded.
        direct_convolutions: Whether to do without Winograd's form, which rounds more.
        flush_denormals: Whether kernels take denormal numbers as zero.
        seed: From 0 to 2**64 - 1. It makes random operators give the same sequence of runs.
    """
    if isinstance(source, str) and not _TEXT_FORM.search(source):
        source = Path(source)
    return compile_with(
        source,
        function=function,
        threads=threads,
        dims=dict(dims or {}),
        shapes=dict(shapes or {}),
        layouts=dict(layouts or {}),
        states=dict(states or {}),
        last_rows=last_rows,
        isa=isa,
        precision=precision,
        direct_convolutions=direct_convolutions,
        flush_denormals=flush_denormals,
        seed=seed,
    )


def compile_with(source: str | bytes | os.PathLike[str], **options: object) -> _native.Program:
    """The native function needs every option. It takes a `str` for the text form."""
    defaults: dict[str, object] = {"threads": 0, "last_rows": (), "isa": "native"}
    defaults |= {name: {} for name in ("dims", "shapes", "layouts", "states")}
    defaults |= dict.fromkeys(["function", "precision", "direct_convolutions", "flush_denormals"])
    return _native.compile(source, defaults | {"seed": None, "is_lenient": False} | options)
