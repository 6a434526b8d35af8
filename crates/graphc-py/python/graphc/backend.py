"""graphc as an ONNX backend, for `onnx.backend.test.BackendTest(graphc.backend)`.

It needs the `onnx` package.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from ._compile import compile
from ._native import Program, UnsupportedError


class GraphcRep(BackendRep):
    """A compiled model."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._outputs = namedtupledict("Outputs", list(program.outputs))

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Take one array, a sequence or a mapping. The outputs go by position or by name."""
        if isinstance(inputs, Mapping):
            return self._outputs(*self.program.run(inputs).values())
        results = self.program(*inputs) if isinstance(inputs, Sequence) else self.program(inputs)
        return self._outputs(*results) if isinstance(results, tuple) else self._outputs(results)


class GraphcBackend(Backend):
    """The module's functions are this class's methods."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """graphc runs on the CPU alone."""
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> GraphcRep:
        """Compile a model. ONNX's runner passes its tolerances as keywords, which are ignored."""
        if not cls.supports_device(device):
            raise UnsupportedError(f"graphc runs on the CPU, not on {device}")
        return GraphcRep(compile(model.SerializeToString()))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one operator, of the newest operator set or of `opset_version`."""
        arrays = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        version = kwargs.get("opset_version", onnx.defs.onnx_opset_version())
        model = helper.make_model(
            helper.make_graph([node], node.op_type, declared, results),
            opset_imports=[helper.make_opsetid(node.domain, version)],
        )
        return cls.prepare(model, device).run(arrays)


is_compatible = GraphcBackend.is_compatible
prepare = GraphcBackend.prepare
run_model = GraphcBackend.run_model
run_node = GraphcBackend.run_node
supports_device = GraphcBackend.supports_device
