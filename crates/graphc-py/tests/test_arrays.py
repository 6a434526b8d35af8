import ctypes
import gc
import subprocess
import sys
import tracemalloc

import graphc
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

NEGATE = graphc.compile("fn main(x: f32[m, n]) -> (y) { y = -x }")


def grid(rows=3, columns=4):
    return np.arange(rows * columns, dtype=np.float32).reshape(rows, columns)


def unaligned():
    array = np.zeros(49, np.uint8)[1:].view(np.float32).reshape(3, 4)
    array[...] = grid()
    return array


def field():
    records = np.zeros((3, 4), [("value", np.float32), ("tag", np.uint8)])
    records["value"] = grid()
    return records["value"]


LAYOUTS = {
    "row-major": grid,
    "column-major": lambda: np.asfortranarray(grid()),
    "sliced": lambda: grid(7, 9)[1::2, 1::2],
    "reversed": lambda: grid()[::-1, ::-1],
    "byte-swapped": lambda: grid().astype(">f4"),
    "unaligned": unaligned,
    "field": field,
    "empty": lambda: grid()[:0, ::-1],
}


class Tensor:
    """Offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldTensor(Tensor):
    def __dlpack__(self):
        return self.array.__dlpack__()


class Patched(OldTensor):
    """Has one byte of its DLTensor changed, to what NumPy can't export."""

    def __init__(self, array, offset, byte):
        self.array, self.offset, self.byte = array, offset, byte

    def __dlpack__(self):
        capsule = super().__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint8.from_address(address + self.offset).value = self.byte
        return capsule


@pytest.mark.parametrize("make", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_is_read_and_written(make):
    x, y = make(), make()
    assert_array_equal(NEGATE(x), -x, strict=True)
    assert NEGATE.run({"x": x}, out={"y": y}) == {}
    assert_array_equal(y, -x)


def test_a_broadcast_array_is_read():
    x = np.broadcast_to(grid(1), (3, 4))
    assert_array_equal(NEGATE(x), -x)


def test_numpy_copies_nothing_in_or_out():
    x = grid(1000, 1000)

    def allocated(argument):
        tracemalloc.start()
        NEGATE(argument)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    assert max(map(allocated, [x, x.T, x[::2, 1:], Tensor(x.T)])) < 10_000
    assert allocated(x[::-1]) >= x.nbytes


def test_a_result_outlives_its_program_and_later_runs():
    program = graphc.compile("fn main(x: f32[m, n]) -> (y) { y = x + 1 }")
    first = program(grid())[1:]
    program(-grid())
    del program
    gc.collect()
    first += 1
    assert_array_equal(first, grid()[1:] + 2)


def test_a_chosen_layout_is_that_of_the_result():
    program = graphc.compile("fn main(x: f32[3, 4]) -> (y) { y = -x }", layouts={"y": (1, 0)})
    assert program.outputs["y"].preferred_strides() == (1, 3)
    assert program(grid()).strides == (4, 12)
    assert_array_equal(program(grid()), -grid())


@pytest.mark.parametrize(
    "name, dtype",
    [(f"{kind}{8 * size}", f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
    + [("f16", "f2"), ("f32", "f4"), ("f64", "f8"), ("i64", np.longlong), ("bool", bool)]
    + [("bf16", ml_dtypes.bfloat16), ("f4e2m1", ml_dtypes.float4_e2m1fn)]
    + [(f"{kind[0]}{bits}", f"{kind}{bits}") for kind in ("int", "uint") for bits in (2, 4)]
    + [(f"f8{x}", f"float8_{x}") for x in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")]
    + [("f8e8m0", ml_dtypes.float8_e8m0fnu)],
)
def test_every_type_keeps_its_values(name, dtype):
    text = f"fn main(x: {name}[n]) -> (wide, flipped) {{ wide = f32(x); flipped = x[::-1] }}"
    program, x = graphc.compile(text), np.array([1, 2, -1, 0, 3]).astype(np.int8).astype(dtype)
    wide, flipped = program(x)
    assert_array_equal(wide, x.astype(np.float32))
    assert flipped.dtype == x.dtype == program.inputs["x"].dtype
    assert_array_equal(flipped.astype(np.float32), wide[::-1])

    into = np.zeros(10, dtype)[::2]
    program.run({"x": x}, out={"flipped": into})
    assert_array_equal(into.astype(np.float32), wide[::-1])


def test_ml_dtypes_is_imported_only_for_its_types():
    script = """
import sys, graphc
for name in "f32", "bf16":
    graphc.compile(f"fn main(x: {name}) -> (y) {{ y = -x }}")(1)
    print("ml_dtypes" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"False", b"True"]


def test_any_byte_but_zero_is_true():
    count = graphc.compile("fn main(x: bool[n]) -> (y) { y = sum(i32(x)) }")
    x = np.array([255, 0, 2, 1], np.uint8).view(bool)
    assert (count(x), count(x[::2])) == (3, 2)


def test_python_numbers_take_the_declared_type_unless_it_cuts_them():
    program = graphc.compile("fn main(x: f32, k: u8[n]) -> (y) { y = x * f32(k) }")
    assert_array_equal(program(0.5, [2, 255]), np.float32([1, 127.5]), strict=True)
    assert program(1, []).shape == (0,)
    for x, k in [(1, [1.5]), (1, [256]), (1, [-1]), (np.float64(1), [1])]:
        with pytest.raises(graphc.Error, match="must be (u8|f32), but is"):
            program(x, k)


@pytest.mark.parametrize("x", [grid().astype(complex), None, "text"])
def test_other_elements_are_refused(x):
    with pytest.raises(graphc.Error, match="`x` is .*, which graphc can't read"):
        NEGATE(x)


@pytest.mark.parametrize("wrap", [Tensor, OldTensor])
@pytest.mark.parametrize("layout", ["row-major", "column-major", "sliced", "reversed", "empty"])
def test_a_dlpack_tensor_is_read_and_let_go(wrap, layout):
    x = LAYOUTS[layout]()
    references = sys.getrefcount(x)
    assert_array_equal(NEGATE(wrap(x)), -x)
    assert sys.getrefcount(x) == references


def test_a_dlpack_tensor_is_written():
    y = np.zeros((4, 3), np.float32).T
    NEGATE.run({"x": grid()}, out={"y": Tensor(y)})
    assert_array_equal(y, -grid())


def test_dlpack_has_bf16_and_other_devices():
    widen = graphc.compile("fn main(x: bf16[2]) -> (y) { y = f32(x) }")
    bits = np.array([1.5, -3], ml_dtypes.bfloat16).view(np.uint16)
    device, type_code = 8, 20
    assert_array_equal(widen(Patched(bits, type_code, 4)), [1.5, -3])
    with pytest.raises(graphc.Error, match="move it to the CPU"):
        widen(Patched(bits, device, 2))


def test_an_output_must_be_writable_and_its_own():
    x, frozen = grid(), grid()
    frozen.flags.writeable = False
    for y in [frozen, Tensor(frozen), x.tolist()]:
        with pytest.raises(graphc.Error, match="`y` must be an array that can be written"):
            NEGATE.run({"x": x}, out={"y": y})
    with pytest.raises(graphc.Error, match="`x` and `y` overlap"):
        NEGATE.run({"x": x[:2]}, out={"y": x[1:]})
    NEGATE.run({"x": x[:, ::2]}, out={"y": x[:, 1::2]})
    assert_array_equal(x[:, 1::2], -grid()[:, ::2])
