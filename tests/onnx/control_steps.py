"""Steps with subgraphs: branches, loops and scans."""

import numpy as np
from draws import between, chance, i64, pick
from graph import BOOL, I64, ROUNDED, Graph, Tensor, axis_of, step

# How many random steps are tried for a subgraph. Most change the sizes, and are of no use.
TRIES = 4


def alike(g: Graph, x: Tensor, needs_sizes: bool) -> Tensor:
    """The result of a step that keeps the type and rank of `x`, and perhaps its sizes, or `x`."""
    for _ in range(TRIES):
        nodes, tensors = len(g.nodes), len(g.tensors)
        y = g.extend(x)
        if y and (y.dtype, y.rank) == (x.dtype, x.rank) and (y.sizes == x.sizes or not needs_sizes):
            return y
        del g.nodes[nodes:], g.tensors[tensors:]
    return x


def boolean(name: str) -> Tensor:
    return Tensor(name, BOOL, (), 1)


@step("fi", weight=2)
def branch(g: Graph, x: Tensor) -> Tensor:
    if chance():
        condition = g.op("Greater", g.size_of(x, axis_of(x)), [between(0, 4)])
    else:
        condition = g.input(BOOL, []).name
    results, bodies = [], {}
    for name in ("then_branch", "else_branch"):
        with g.subgraph():
            results.append(alike(g, x, needs_sizes=g.opset < 11))
            bodies[name] = g.body(name, [], results[-1:])
    yes, no = results
    sizes = [a if a == b else g.fresh() for a, b in zip(yes.sizes, no.sizes)]
    return x.but(g.op("If", condition, **bodies), sizes, bits=max(yes.bits, no.bits))


@step("s", (1, 3))
def loop(g: Graph, x: Tensor) -> Tensor:
    """It runs at least once, since nothing says what shape no iteration's results stack to."""
    size = g.op("Gather", g.op("Shape", x), i64(axis_of(x)))
    trips = i64(between(1, 3)) if chance() else g.op("Add", size, i64(1))
    with g.subgraph():
        index, goes_on = Tensor(g.fresh("i"), I64, (), 8), boolean(g.fresh("c"))
        state = x.but(g.fresh("s"), bits=ROUNDED)
        # A contraction, so that errors don't grow with the iterations.
        mixed = g.op("Softsign", alike(g, state, needs_sizes=True))
        after = state.but(g.op("Add", g.op("Mul", mixed, np.float32(0.1)), x))
        again = (
            boolean(g.op("Less", g.cast(index, x.dtype), np.float32(2))) if chance() else goes_on
        )
        body = g.body("body", [index, goes_on, state], [again, after, after])
    last, each = g.ops(2, "Loop", trips, np.array(True), x, body=body)
    return pick(x.but(last, bits=ROUNDED), x.but(each, [g.fresh(), *x.sizes], bits=ROUNDED))


@step("s", (2, 4))
def scan(g: Graph, x: Tensor) -> Tensor:
    axis = axis_of(x)
    first = g.reduce("Sum", x, [axis], keepdims=0)
    with g.subgraph():
        state, row = (x.but(g.fresh("s"), x.resized(axis), bits=ROUNDED) for _ in range(2))
        after = state.but(g.op("Add", g.op("Tanh", state), alike(g, row, needs_sizes=True)))
        body = g.body("body", [state, row], [after, after])
    walk = {"scan_input_axes": [axis], "scan_output_axes": [axis], "scan_input_directions": [pick(0, 1)]}  # fmt: skip
    last, each = g.ops(2, "Scan", first, x, body=body, num_scan_inputs=1, **walk)
    return pick(state.but(last), x.but(each, bits=ROUNDED))
