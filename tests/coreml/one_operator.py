"""Makes a case of one MIL operator, with coremltools' own builder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
from cases import F16_TOLERANCE, F32_TOLERANCE, Call, Case, Group
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import Function, get_new_symbol, types

GROUP = Group()


@dataclass
class Input:
    """An operand that is given at run time. All others are constants."""

    array: np.ndarray
    flexible: tuple[int, ...] = ()  # axes

    def spec(self) -> Any:
        sizes = enumerate(self.array.shape)
        shape = tuple(get_new_symbol() if axis in self.flexible else size for axis, size in sizes)
        return mb.placeholder(shape, types.numpy_type_to_builtin_type(self.array.dtype))


def case(operator: str, expect: Any = None, target: Any = ct.target.iOS18, **operands: Any) -> None:
    """Without `expect`, the results are those that coremltools works out for constant operands."""

    def apply(value_of: Any) -> list[Any]:
        def resolve(operand: Any) -> Any:
            if isinstance(operand, tuple):
                return tuple(map(resolve, operand))
            return value_of(operand) if isinstance(operand, Input) else operand

        results = getattr(mb, operator)(**{name: resolve(x) for name, x in operands.items()})
        results = list(results) if isinstance(results, list | tuple) else [results]
        if operator.startswith("constexpr") and len(results) == 2:
            return [mb.constexpr_sparse_to_dense(mask=results[0], nonzero_data=results[1])]
        return results

    def evaluate() -> list[np.ndarray]:
        with Function({}, opset_version=target):
            results = apply(lambda operand: operand.array.copy())
        return [x.op.materialized_val_inference() if x.val is None else x.val for x in results]

    def build(package: Path) -> Case:
        parts = [x for own in operands.values() for x in (own if isinstance(own, tuple) else [own])]
        inputs = {f"x{id(x)}": x for x in parts if isinstance(x, Input)}
        # Core ML has no function without inputs.
        inputs = inputs or {"unused": Input(np.zeros(1, np.float32))}
        with Function({name: x.spec() for name, x in inputs.items()}, target) as main:
            results = apply(lambda operand: main.inputs[f"x{id(operand)}"])
            is_half = results[0].dtype == types.fp16
            main.set_outputs([mb.cast(x=result, dtype="fp32") for result in results])
        save(main, inputs, target, package)
        wanted = evaluate() if expect is None else expect if isinstance(expect, list) else [expect]
        arrays = {name: x.array for name, x in inputs.items()}
        flags = [[], ["--dynamic"]] if any(x.flexible for x in inputs.values()) else [[]]
        calls = [Call(arrays, wanted, each) for each in flags]
        return Case(calls, F16_TOLERANCE if is_half else F32_TOLERANCE, [operator])

    GROUP.add(build, operator)


def save(main: Function, inputs: dict[str, Input], target: Any, package: Path) -> None:
    """Write a function as it is, with none of the converter's rewrites."""
    program = ct.converters.mil.Program()
    program.add_function("main", main)
    model = ct.convert(
        program,
        minimum_deployment_target=target,
        compute_precision=ct.precision.FLOAT32,
        pass_pipeline=ct.PassPipeline.EMPTY,
        skip_model_load=True,
        package_dir=str(package),
    )
    spec = model.get_spec()
    for feature in spec.description.input:
        for axis in inputs[feature.name].flexible:
            feature.type.multiArrayType.shapeRange.sizeRanges[axis].upperBound = -1
    next(package.glob("Data/*/*.mlmodel")).write_bytes(spec.SerializeToString())
