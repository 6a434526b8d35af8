"""A model of one node, and the list of the functions that draw such cases."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from judge import MICROSOFT, Arrays, Tolerance, defaults
from onnx import helper, numpy_helper


@dataclass
class Case:
    operator: str
    operands: list[Any]  # None for one that is left out
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    inputs: int = 1  # how many operands, from the first on, are not constants
    domain: str = ""
    opset: int = 21
    tolerance: Tolerance = field(default_factory=Tolerance)
    last_type: int = 0  # of the last output, where ONNX Runtime can't infer it

    def in_halves(self) -> "Case":
        """The case in `f16`."""

        def halved(x: Any) -> Any:
            return x.astype(np.float16) if x is not None and x.dtype == np.float32 else x

        return replace(
            self,
            operands=[halved(x) for x in self.operands],
            tolerance=replace(self.tolerance, share=1e-2),
            last_type=self.last_type and onnx.TensorProto.FLOAT16,
        )

    def with_defaults_stated(self) -> "Case":
        stated = defaults(self.domain, self.operator, self.opset)
        return replace(self, attributes=stated | self.attributes)

    def build(self) -> tuple[onnx.ModelProto, Arrays]:
        """The model, in which each size of an input but 1 has its own symbol, and its inputs."""
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.operands)]
        arrays = {name: np.asarray(x) for name, x in zip(names, self.operands) if name}
        inputs = {name: arrays[name] for name in names[: self.inputs] if name}
        declared = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                [1 if size == 1 else f"{name}_{axis}" for axis, size in enumerate(x.shape)],
            )
            for name, x in inputs.items()
        ]
        outputs = [onnx.ValueInfoProto(name=f"y{i}") for i in range(self.outputs)]
        if self.last_type:
            outputs[-1].type.tensor_type.elem_type = self.last_type
        results = [output.name for output in outputs]
        graph = helper.make_graph(
            [
                helper.make_node(
                    self.operator, names, results, domain=self.domain, **self.attributes
                )
            ],
            "case",
            declared,
            outputs,
            [numpy_helper.from_array(x, name) for name, x in arrays.items() if name not in inputs],
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs


GENERATORS: list[Callable[[], Case]] = []


def generator(function: Callable[[], Case]) -> Callable[[], Case]:
    GENERATORS.append(function)
    return function


def microsoft(operator: str, operands: list[Any], *more: Any, **options: Any) -> Case:
    return replace(Case(operator, operands, *more, **options), domain=MICROSOFT)
