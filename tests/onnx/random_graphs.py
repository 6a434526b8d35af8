"""Compare graphc with ONNX Runtime on random graphs with symbolic sizes, at opsets 9 to 23.

Each seed gives a chain of operators, and three sets of sizes: any, some of 1, and one of 0. Sizes
that ONNX Runtime refuses are skipped. Where it differs from graphc, ONNX's own reference decides.
"""

import sys
from collections import Counter

# Each registers its steps.
import arithmetic_steps  # noqa: F401
import control_steps  # noqa: F401
import image_steps  # noqa: F401
import judge
import movement_steps  # noqa: F401
import onnx
from draws import between, chance, pick, reseed
from graph import SYMBOLS, Graph

OPSETS = (9, 23)
STEPS = (2, 9)
# Errors add up along a chain, and ONNX Runtime's own elementary functions are off by 1e-5.
TOLERANCE = judge.Tolerance(share=5e-4)


def random_graph() -> tuple[Graph, onnx.ModelProto]:
    g = Graph(between(*OPSETS))
    g.tensors.append(g.any_input())
    steps, read = between(*STEPS), set()
    while len(g.tensors) <= steps:
        x = g.tensors[-1] if chance(0.8) else pick(*g.tensors)
        if g.extend(x):
            read.add(x.name)
    return g, g.model([y for y in g.tensors[1:] if y.name not in read or chance(0.1)])


def trials() -> list[tuple[dict[str, int], list[list[str]]]]:
    """Values for the symbols, and the ways to compile for each."""
    usual = [{symbol: pick(2, 3, 4, 5, 6, 7, 8, 9, 16, 19) for symbol in SYMBOLS} for _ in range(3)]
    ones = {symbol: 1 for symbol in SYMBOLS if chance()} | {pick(*SYMBOLS): 1}
    modes = [judge.DYNAMIC, judge.PINNED]
    return [
        (usual[0], modes),
        (usual[1] | ones, modes[: pick(1, 2)]),
        (usual[2] | {pick(*SYMBOLS): 0}, modes[: pick(1, 2)]),
    ]


def outcomes(graphc: str, seed: int) -> list[str]:
    reseed("graph", seed)
    g, model = random_graph()
    found = []
    for sizes, modes in trials():
        inputs = g.arrays(sizes)
        wanted = judge.opinion(judge.run_onnxruntime, model, inputs)
        if wanted is None:
            found.append("skipped")
            continue
        for flags in modes:
            got = judge.run_graphc(graphc, model, inputs, flags)
            fault = judge.fault(got, wanted, TOLERANCE)
            second = judge.opinion(judge.run_reference, model, inputs) if fault else None
            if not fault:
                found.append("agreed")
            elif second is not None and not judge.fault(got, second, TOLERANCE):
                found.append("agreed with the reference alone")
            else:
                folder = judge.keep(f"graph-{seed}", model, inputs, wanted)
                print(f"seed {seed} {sizes} {flags}: {fault}; see {folder}", flush=True)
                return [*found, "failed"]
    return found


def main() -> int:
    options = judge.parser(__doc__, seeds="0..150").parse_args()
    count = Counter(each for seed in options.seeds for each in outcomes(options.graphc, seed))
    print(f"{len(options.seeds)} graphs; runs: {dict(count)}")
    return int(count["failed"] > 0 or count["agreed"] == 0)


if __name__ == "__main__":
    sys.exit(main())
