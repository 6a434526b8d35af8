"""Fills fuzz/corpus from the repository's own graphs, manual and operator tests."""

import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GRAPHC = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "graphc"

# Larger seeds slow the fuzzer down more than they teach it.
LARGEST_SEED = 4096
# One in this many ONNX models is also converted to the other forms.
CONVERTED = 10
# As in fuzz_targets/gcx.rs.
SEPARATOR = b"\xfe"
# As in fuzz_targets/coreml.rs.
BEFORE_WEIGHTS = b"\xfeweights\xfe"
# Saved beside some models. A name that a model lacks is refused, which is a seed too.
OPTIONS = {
    "dims": {"n": [1, 8]},
    "shapes": {"x": [2]},
    "layouts": {"x": {"order": [0], "interleave": {"dimension": 0, "factor": 2}}},
    "states": {"y": "x"},
    "required_inputs": ["x"],
    "extra_outputs": ["x"],
    "watch_non_finite": True,
}


def main() -> None:
    subprocess.run(["cargo", "build", "--workspace", "--bins", "--tests"], cwd=ROOT, check=True)
    add("gcx", (ROOT / "tests/fixtures/format-1.gcx").read_bytes())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        graphs = set(written_graphs())
        for number, model in enumerate(onnx_models(folder)):
            add("onnx", model.read_bytes())
            if number % CONVERTED == 0:
                graphs.add(graphc("dump", model, "--after", "import"))
                add_sections({"model.onnx": model.read_bytes()}, number // CONVERTED)
        for number, graph in enumerate(sorted(graphs)):
            add("text", graph)
            add_compiled(graph, folder, number)
        for model in core_ml_models(folder):
            weights = [file.read_bytes() for file in model.parent.glob("weights/weight.bin")]
            add("coreml", BEFORE_WEIGHTS.join([model.read_bytes(), *weights]))


def written_graphs() -> Iterator[bytes]:
    """Each function in a file, a snapshot, a test or the manual, and each case of the language."""
    patterns = ["*.graph", "*.snap", "*.md", "*tests/*.rs"]
    names = subprocess.check_output(["git", "ls-files", *patterns], cwd=ROOT, text=True)
    for name in names.splitlines():
        text = (ROOT / name).read_bytes()
        yield from re.findall(rb"```graph\n(.*?)```", text, re.DOTALL)
        if name.endswith((".graph", ".snap")):
            yield from re.findall(rb"^fn .*?^}", text, re.DOTALL | re.MULTILINE)
        elif name.endswith(".rs"):
            yield from re.findall(rb'"\s*(fn [^"]*})\s*"', text)
            for body in re.findall(rb'^[ "r#]*(y\b.*) => ', text, re.MULTILINE):
                yield b"fn main(x: f32[2, n]) -> (y) {\n" + body + b"\n}"


def onnx_models(folder: Path) -> list[Path]:
    environment = {**os.environ, "GRAPHC_ONNX_SEEDS": str(folder)}
    command = ["cargo", "test", "--workspace", "--lib", "--", "--skip", "misused"]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)
    return sorted(folder.glob("*.onnx"))


def core_ml_models(folder: Path) -> list[Path]:
    check = [sys.executable, str(ROOT / "tests/coreml/check.py"), "operators"]
    subprocess.run([*check, "--graphc", GRAPHC, "--keep", folder], check=True)
    return sorted(folder.glob("*.mlpackage/Data/*/model.mlmodel"))


def add_compiled(graph: bytes, folder: Path, number: int) -> None:
    """Adds the JSON form of a graph, which a .gcx file holds, and that file's lasting sections."""
    source, program = folder / "seed.graph", folder / f"{number}.gcx"
    source.write_bytes(graph)
    graphc("compile", source, "-o", program)
    if program.exists():
        file = program.read_bytes()
        index = json.loads(file[int.from_bytes(file[16:24], "little") :])
        sections = {
            name: file[place["offset"] :][: place["length"]]
            for name, place in index.items()
            if not name.startswith("cache/")
        }
        add("json", sections["model.json"])
        add_sections(sections, number)


def add_sections(sections: dict[str, bytes], number: int) -> None:
    options = [{}, *({key: value} for key, value in OPTIONS.items())]
    sections["options.json"] = json.dumps(options[number % len(options)]).encode()
    add("gcx", SEPARATOR.join(name.encode() + b"\n" + data for name, data in sections.items()))


def add(target: str, seed: bytes) -> None:
    folder = ROOT / "fuzz" / "corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    if 0 < len(seed) <= LARGEST_SEED:
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def graphc(*arguments: str | Path) -> bytes:
    """What a command prints, which is nothing if it refuses the model."""
    return subprocess.run([GRAPHC, *arguments], capture_output=True, check=False).stdout


if __name__ == "__main__":
    main()
