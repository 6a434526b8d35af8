"""Compare graphc with ONNX Runtime on single nodes with random attributes and shapes.

It covers what ONNX's own operator tests don't: the com.microsoft operators, and the many
combinations of the attributes of convolutions, pools, resizes and recurrent layers. A case that
ONNX Runtime refuses is skipped. Every other case must agree, with pinned and with symbolic shapes.
"""

import re
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

# Each registers its generators.
import attention_cases  # noqa: F401
import judge
import language_cases  # noqa: F401
import layer_cases  # noqa: F401
import quantized_cases  # noqa: F401
import standard_cases  # noqa: F401
from draws import chance, reseed
from node_case import GENERATORS, Case


def outcome(graphc: str, generate: Callable[[], Case], seed: int) -> str:
    reseed(generate.__name__, seed)
    case = generate()
    if chance():
        case = case.with_defaults_stated()
    if chance(0.25):
        case = replace(case, inputs=len(case.operands))
    model, inputs = case.build()
    wanted = judge.opinion(judge.run_onnxruntime, model, inputs)
    if wanted is None:
        return "skipped"
    for flags in (judge.PINNED, judge.DYNAMIC):
        got = judge.run_graphc(graphc, model, inputs, flags)
        if fault := judge.fault(got, wanted, case.tolerance):
            folder = judge.keep(f"{generate.__name__}-{seed}", model, inputs, wanted)
            print(f"  seed {seed} {flags}: {fault}; see {folder}", flush=True)
            return "failed"
    return "agreed"


def main() -> int:
    parser = judge.parser(__doc__, seeds="0..8")
    parser.add_argument("--only", default="", help="a regular expression on the kinds of case")
    options = parser.parse_args()
    chosen = [generate for generate in GENERATORS if re.search(options.only, generate.__name__)]
    failed = not chosen
    for generate in chosen:
        count = Counter(outcome(options.graphc, generate, seed) for seed in options.seeds)
        print(f"{generate.__name__}: {dict(count)}", flush=True)
        failed |= count["failed"] > 0 or count["agreed"] == 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
