"""A random ONNX graph in the making, and the list of the steps that can extend it."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from draws import between, chance, f32, i64, integers, pick, real
from judge import Arrays, defaults
from onnx import helper, numpy_helper

SYMBOLS = ("a", "b", "c")
# Each has a twin that equals it or is 1, and so broadcasts in some calls only.
TWINS = {symbol: f"{symbol}_or_1" for symbol in SYMBOLS}
F32, F64, I32, I64, BOOL = (np.dtype(name) for name in ("f4", "f8", "i4", "i8", "?"))
LARGE = 100  # more elements than graphc ever compiles a variant for
END = np.iinfo(np.int64).max

# A size is a number or a label. Sizes with one label are equal.
Size = int | str

# The values of `Tensor.bits` for data of whole numbers, for other data, and for rounded results.
SMALL, EXACT, ROUNDED = 3, 24, math.inf


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: np.dtype
    sizes: tuple[Size, ...]
    # Below `EXACT`, the elements are whole numbers of this many bits. Up to it, every runtime must
    # get the same values, so they may be compared, rounded or sorted.
    bits: float

    @property
    def rank(self) -> int:
        return len(self.sizes)

    def but(self, name: str, sizes: Sequence[Size] | None = None, **changes: Any) -> "Tensor":
        return replace(self, name=name, sizes=self.sizes if sizes is None else (*sizes,), **changes)

    def resized(self, axis: int, *sizes: Size) -> list[Size]:
        """The sizes with these in the place of one axis."""
        return [*self.sizes[:axis], *sizes, *self.sizes[axis + 1 :]]


def data(dtype: np.dtype, bits: float, shape: Sequence[int]) -> np.ndarray:
    if dtype == BOOL:
        return np.asarray(real(*shape) > 0)
    return (integers(-4, 4, *shape) if bits == SMALL else real(*shape)).astype(dtype)


def without_dead_nodes(nodes: Sequence[onnx.NodeProto], needed: set[str]) -> list[onnx.NodeProto]:
    """The nodes that the `needed` names follow from. What they read joins those names."""
    live = []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            live.append(node)
            needed.update(node.input)
            for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
                needed.update(output.name for output in body.output)
                kept = without_dead_nodes(list(body.node), needed)
                del body.node[:]
                body.node.extend(kept)
    return live[::-1]


class Graph:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.states_defaults = chance(0.3)
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.inputs: list[Tensor] = []
        self.tensors: list[Tensor] = []  # those that later steps may read
        self.limits: dict[str, tuple[int, int]] = {}  # for inputs that hold indices or sizes
        self.names = 0

    def fresh(self, prefix: str = "size") -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def ops(self, count: int, operator: str, *operands: Any, **attributes: Any) -> list[str]:
        """Adds a node. An operand is a tensor, a name, an array, a list of `i64`s or None."""
        names = [self.operand(x) for x in operands]
        while names and not names[-1]:
            names.pop()
        stated = {name: value for name, value in attributes.items() if value is not None}
        if self.states_defaults:
            stated = defaults("", operator, self.opset) | stated
        outputs = [self.fresh("v") for _ in range(count)]
        self.nodes.append(helper.make_node(operator, names, outputs, **stated))
        return outputs

    def op(self, operator: str, *operands: Any, **attributes: Any) -> str:
        return self.ops(1, operator, *operands, **attributes)[0]

    def operand(self, x: Any) -> str:
        if x is None or isinstance(x, str):
            return x or ""
        if isinstance(x, Tensor):
            return x.name
        name = self.fresh("k")
        array = i64(x) if isinstance(x, list) else np.asarray(x)
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def with_list(
        self, operator: str, x: Any, name: str, values: Any, moved: int, **attributes: Any
    ) -> str:
        """A node whose attribute `name` became its second input in the opset `moved`."""
        if self.opset < moved:
            return self.op(operator, x, **{name: values}, **attributes)
        return self.op(operator, x, values, **attributes)

    def unsqueeze(self, x: Any, axes: list[int]) -> str:
        return self.with_list("Unsqueeze", x, "axes", axes, 13)

    def reduce(self, name: str, x: Any, axes: list[int] | None, **attributes: Any) -> str:
        moved = 13 if name == "Sum" else 18
        return self.with_list("Reduce" + name, x, "axes", axes, moved, **attributes)

    def cast(self, x: Any, dtype: np.dtype) -> str:
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))

    def size_of(self, x: Any, axis: int) -> str:
        """The size of an axis as a vector of one element, in one of the ways of exporters."""
        if self.opset >= 15 and chance():
            return self.op("Shape", x, start=axis, end=axis + 1)
        if chance():
            return self.op("Gather", self.op("Shape", x), [axis])
        return self.unsqueeze(self.op("Gather", self.op("Shape", x), i64(axis)), [0])

    def signed(self, axis: int, rank: int) -> int:
        """The axis, counted from either end where the opset allows."""
        return axis - rank if self.opset >= 11 and chance() else axis

    def input(self, dtype: np.dtype, sizes: Sequence[Size]) -> Tensor:
        bits = pick(SMALL, EXACT) if dtype.kind == "f" else SMALL
        self.inputs.append(Tensor(self.fresh("x"), dtype, (*sizes,), bits))
        return self.inputs[-1]

    def indices(self, least: int, most: int, sizes: Sequence[Size]) -> Tensor:
        x = self.input(I64, sizes)
        self.limits[x.name] = least, most
        return x

    def amount(self, least: int, most: int) -> Any:
        """A vector of one `i64`, which is a constant or an input, or follows from data."""
        if chance(0.4):
            return [between(least, most)]
        if chance():
            return self.indices(least, most, [1])
        values = self.cast(self.indices(least, most, [LARGE]), F32)
        return self.cast(self.op("Gather", values, [between(0, LARGE - 1)]), I64)

    def any_input(self) -> Tensor:
        sizes = [
            pick(*SYMBOLS, *SYMBOLS, 1, 2, 3, 4, 6, 17) for _ in range(pick(1, 2, 2, 3, 3, 4, 4))
        ]
        return self.input(pick(F32, F32, F32, F32, F32, F32, F64, I32, I64), sizes)

    def weights(self, dtype: np.dtype, *shape: int) -> Tensor:
        bits = pick(SMALL, EXACT) if dtype.kind == "f" else SMALL
        return Tensor(self.operand(data(dtype, bits, shape)), dtype, shape, bits)

    def with_sizes(self, dtype: np.dtype, sizes: Sequence[Size]) -> Tensor | None:
        """An earlier tensor, a constant or a new input, if one can have these sizes."""
        earlier = [x for x in self.tensors if (x.dtype, x.sizes) == (dtype, (*sizes,))]
        numbers = [size for size in sizes if isinstance(size, int)]
        if earlier and chance():
            return pick(*earlier)
        if len(numbers) == len(sizes) and chance():
            return self.weights(dtype, *numbers)
        if all(isinstance(size, int) or size in SYMBOLS for size in sizes):
            return self.input(dtype, sizes)
        return pick(*earlier) if earlier else None

    def partner(self, x: Tensor, dtype: np.dtype | None = None) -> Tensor:
        """A tensor that broadcasts to the sizes of `x`."""
        sizes = pick(x.sizes, [pick(1, size) for size in x.sizes[between(0, x.rank) :]])
        dtype = x.dtype if dtype is None else dtype
        if chance(0.15) and all(isinstance(size, int) or size in SYMBOLS for size in sizes):
            return self.input(dtype, [TWINS.get(size, size) for size in sizes])
        return self.with_sizes(dtype, sizes) or self.weights(dtype)

    def fixed(self, x: Tensor, axis: int, size: int) -> Tensor:
        """`x` with a number for the size of an axis, by repeating its first position if need be."""
        if x.sizes[axis] == size:
            return x
        limit = x.sizes[axis] if isinstance(x.sizes[axis], int) else 1
        indices = [position % int(limit) for position in range(size)]
        return x.but(self.op("Gather", x, indices, axis=axis), x.resized(axis, size))

    def body(self, name: str, inputs: list[Tensor], outputs: list[Tensor]) -> onnx.GraphProto:
        """The nodes of the innermost `subgraph`. Sizes are left undeclared."""

        def declared(x: Tensor) -> onnx.ValueInfoProto:
            data_type = helper.np_dtype_to_tensor_dtype(x.dtype)
            return helper.make_tensor_value_info(x.name, data_type, None if x.rank else [])

        copies = [x.but(self.op("Identity", x)) for x in outputs]
        return helper.make_graph(
            self.nodes, name, [*map(declared, inputs)], [*map(declared, copies)]
        )

    @contextmanager
    def subgraph(self) -> Iterator[None]:
        outer = self.nodes, self.tensors
        self.nodes, self.tensors = [], list(self.tensors)
        yield
        self.nodes, self.tensors = outer

    def extend(self, x: Tensor) -> Tensor | None:
        """Applies a step that suits `x`. One that gives up leaves nothing behind."""
        step = pick(*[step for step in STEPS if step.suits(x, self.opset)])
        before = len(self.nodes), len(self.initializers), len(self.inputs)
        y = step.function(self, x)
        if y is None or y.rank > MAX_RANK:
            del self.nodes[before[0] :], self.initializers[before[1] :], self.inputs[before[2] :]
            return None
        self.tensors.append(y)
        return y

    def model(self, outputs: list[Tensor]) -> onnx.ModelProto:
        """The model, without what steps made and then passed over."""
        needed = {y.name for y in outputs}
        self.nodes = without_dead_nodes(self.nodes, needed)
        self.inputs = [x for x in self.inputs if x.name in needed]
        self.initializers = [x for x in self.initializers if x.name in needed]
        inputs = [
            helper.make_tensor_value_info(x.name, helper.np_dtype_to_tensor_dtype(x.dtype), x.sizes)
            for x in self.inputs
        ]
        results = [onnx.ValueInfoProto(name=y.name) for y in outputs]
        graph = helper.make_graph(self.nodes, "random", inputs, results, self.initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def arrays(self, values: dict[str, int]) -> Arrays:
        """Inputs for these values of the symbols."""

        def shape(x: Tensor) -> list[int]:
            return [size if isinstance(size, int) else values[size] for size in x.sizes]

        def array(x: Tensor) -> np.ndarray:
            if x.name in self.limits:
                return i64(integers(*self.limits[x.name], *shape(x)))
            return data(x.dtype, x.bits, shape(x))

        values = values | {twin: pick(1, values[symbol]) for symbol, twin in TWINS.items()}
        return {x.name: array(x) for x in self.inputs}


# More axes than this make arrays large, and find nothing new.
MAX_RANK = 5

Function = Callable[[Graph, Tensor], Tensor | None]


@dataclass
class Step:
    function: Function
    kinds: str  # NumPy's letters for the kinds of dtype, or `s` for `f32` alone
    ranks: range
    since: int
    most_bits: float

    def suits(self, x: Tensor, opset: int) -> bool:
        is_typed = x.dtype.kind in self.kinds or x.dtype == F32 and "s" in self.kinds
        return (
            is_typed and x.rank in self.ranks and opset >= self.since and x.bits <= self.most_bits
        )


STEPS: list[Step] = []


def step(
    kinds: str = "fib",
    ranks: tuple[int, int] = (1, MAX_RANK),
    since: int = 9,
    most_bits: float = ROUNDED,
    weight: int = 1,
) -> Callable[[Function], Function]:
    """Registers a step, `weight` times as likely as others, for the tensors that it suits."""

    def register(function: Function) -> Function:
        entry = Step(function, kinds, range(ranks[0], ranks[1] + 1), since, most_bits)
        STEPS.extend([entry] * weight)
        return function

    return register


ANY_RANK = (0, MAX_RANK)


def axis_of(x: Tensor) -> int:
    return between(0, x.rank - 1)


def number(x: Tensor, value: float) -> np.ndarray:
    return f32(value).astype(x.dtype)
