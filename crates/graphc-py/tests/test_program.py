import doctest

import graphc
import numpy as np
import pytest
from numpy.testing import assert_array_equal

TWO = "fn main(a: f32[n, 2], b: f32[2]) -> (total, rows) { total = a + b; rows = sum(a, 1) }"
RUNNING = "fn main(x: f32[2], state total: f32[2]) -> (y) { y = total + x; total <- y }"


def test_the_docstring_is_true():
    assert doctest.testmod(graphc) == (0, 3)


def test_every_kind_of_source_compiles(tmp_path, onnx_model):
    text, model = tmp_path / "fn (1).graph", tmp_path / "negate.onnx"
    text.write_text("fn main(x: f32[1]) -> (y) { y = -x }")
    model.write_bytes(onnx_model("g (float[1] x) => (float[1] y) { y = Neg(x) }"))
    saved = tmp_path / "negate.gcx"
    graphc.compile(model).save(saved)
    sources = [text, str(text), text.read_text(), model, model.read_bytes(), saved]
    for program in [*map(graphc.compile, sources), graphc.load_trusted(saved)]:
        assert program([2]).tolist() == [-2]


def test_inputs_go_by_position_or_by_name():
    program, a, b = graphc.compile(TWO), [[1, 2]], [10, 20]
    by_name = program.run({"b": b, "a": a})
    assert list(by_name) == ["total", "rows"]
    for total, rows in [program(a, b), program(a, b=b), program(b=b, a=a), by_name.values()]:
        assert (total.tolist(), rows.tolist()) == ([[11, 22]], [3])


@pytest.mark.parametrize(
    "args, kwargs, message",
    [
        ([[[1, 2]]], {}, "the input `b` is missing"),
        ([1, 2, 3], {}, "expected 2 input arrays, found 3"),
        ([[[1, 2]]], {"a": [[1, 2]]}, "`a` is given twice"),
        ([], {"c": 1}, "there is no input `c`; the model has `a`, `b`"),
        ([np.ones((1, 2)), [1, 2]], {}, "`a` must be f32, but is f64"),
        ([[[1, 2, 3]], [1, 2]], {}, "axis 1 of `a` must be 2, but is 3"),
    ],
)
def test_a_wrong_call_names_its_fault(args, kwargs, message):
    with pytest.raises(graphc.Error, match=message):
        graphc.compile(TWO)(*args, **kwargs)


def test_a_wrong_model_or_option_names_its_fault(onnx_model):
    with pytest.raises(FileNotFoundError, match="absent.onnx"):
        graphc.compile("absent.onnx")
    with pytest.raises(graphc.Error, match="`z`"):
        graphc.compile("fn main() -> (y) { y = z }")
    with pytest.raises(graphc.UnsupportedError, match="Levitate"):
        graphc.compile(onnx_model("g (float[1] x) => (float[1] y) { y = Levitate(x) }"))
    with pytest.raises(graphc.Error, match="there is no dimension `m`"):
        graphc.compile(TWO, dims={"m": 1})
    with pytest.raises(ValueError, match="precision must be one of"):
        graphc.compile(TWO, precision="f8")
    with pytest.raises(TypeError, match="threads"):
        graphc.compile(TWO, threads=-1)


def test_options_reach_the_compiler():
    assert graphc.compile(TWO, threads=3).threads == 3
    assert graphc.compile(TWO, dims={"n": 5}).outputs["rows"].shape == (5,)
    assert graphc.compile(TWO, shapes={"a": (7, 2)}).outputs["rows"].shape == (7,)
    with pytest.raises(graphc.Error, match="from 2 to 4, but is 1"):
        graphc.compile(TWO, dims={"n": (2, 4)})([[1, 2]], [1, 2])
    for flush in (False, True):
        half = graphc.compile("fn main(x: f32) -> (y) { y = x / 2 }", flush_denormals=flush)
        assert (half(1e-40) == 0) == flush


def test_functions_are_chosen_by_name():
    text = "fn one() -> (y) { y = 1 }\nfn two() -> (y) { y = 2 }"
    two = graphc.compile(text, function="two")
    assert (two.name, two.functions, two(), two.function("one")()) == ("two", ["one", "two"], 2, 1)
    with pytest.raises(graphc.Error, match="the model has `one`, `two`"):
        graphc.compile(text)


def test_a_descriptor_resolves():
    a = graphc.compile(TWO).inputs["a"]
    assert (a.dtype, a.shape, a.rank, a.has_dynamic_shape) == (np.float32, ("n", 2), 2, True)
    with pytest.raises(graphc.Error, match="dynamic"):
        a.preferred_strides()
    five = a.resolving_dynamic_dimensions((5, 2))
    assert (five.preferred_strides(), five.minimum_byte_count()) == ((2, 1), 40)
    assert {five, a} == {a.resolving_dynamic_dimensions([5, 2]), a} and five != a


def test_a_context_sets_shapes_and_fills_arrays():
    context = graphc.compile(TWO).context()
    assert context.set_dynamic_shapes({"a": (4, 2)}) == {"total": (4, 2), "rows": (4,)}
    shapes = context.set_batch_size(1)
    assert context.descriptor("rows").shape == (1,) and context.workspace_size > 0
    total, rows = (np.empty(shape, np.float32) for shape in shapes.values())
    context.run_into([[[1, 2]], [10, 20]], [total[:, ::-1], rows])
    assert (total.tolist(), rows.tolist()) == ([[22, 11]], [3])


def test_a_size_may_depend_on_data():
    program = graphc.compile("fn main(x: i32[n]) -> (y) { y = nonzero(x) }")
    assert program([0, 7, 7]).tolist() == [[1, 2]]
    context, room = program.context(), np.full((1, 3), -1)
    context.run_into([[0, 0, 7]], [room])
    assert (context.descriptor("y").shape, room.tolist()) == ((1, 1), [[2, -1, -1]])


def test_each_context_has_its_own_states():
    program = graphc.compile(RUNNING)
    first, second = program.context(), program.context()
    second.set_state("total", [100, 200])
    first([1, 2])
    before = first.state("total")
    with pytest.raises(graphc.Error):
        first([1, 2, 3])
    assert (first([1, 2]).tolist(), before.tolist()) == ([2, 4], [1, 2])
    assert second.run({"x": [1, 2]})["y"].tolist() == [101, 202]
    first.reset_states()
    assert first.state("total").tolist() == [0, 0]


def test_the_caller_may_own_the_states():
    program, total = graphc.compile(RUNNING), np.float32([10, 20])
    program.run({"x": [1, 2]}, out={"total": total[::-1]})
    assert_array_equal(total, [12, 21])
    with pytest.raises(graphc.Error, match="the state `total` is missing"):
        program([1, 2])


def test_an_onnx_input_and_output_become_a_growing_state(onnx_model):
    model = onnx_model(
        "g (float[1] x, float[n] past) => (float[m] all) { all = Concat<axis=0>(past, x) }"
    )
    program = graphc.compile(model, states={"all": "past"})
    assert (list(program.inputs), list(program.states)) == (["x"], ["past"])
    context = program.context()
    assert [context([step]) for step in range(3)] == [()] * 3
    assert context.state("past").tolist() == [0, 1, 2]
