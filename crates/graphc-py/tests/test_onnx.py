import re
import unittest
import warnings

import graphc
import graphc.backend
import numpy as np
import onnx
import onnx.backend.test
import onnxruntime
import pytest

MODEL = """
g (float[batch, 2] x, int64[1] shift, float[2] scale) => (float[batch, 2] y, bool[batch, 2] low)
  <float[2] scale = {2, 3}> {
  y = Mul(x, scale)
  limit = Cast<to=1>(shift)
  low = Less(y, limit)
}"""


def script(ort, path):
    """Is written for ONNX Runtime."""
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    session = ort.InferenceSession(path, sess_options=options, providers=["CPUExecutionProvider"])
    options.add_free_dimension_override_by_name("batch", 5)
    pinned = ort.InferenceSession(path, options)

    arguments = session.get_inputs() + session.get_outputs() + pinned.get_inputs()
    arguments += session.get_overridable_initializers()
    feed = {"x": np.float32([[1, 2], [3, 4]]), "shift": [7]}
    results = session.run(None, feed) + session.run(["low", "y"], feed)
    results += session.run(output_names=["y"], input_feed=feed | {"scale": np.float32([0, 1])})
    return (
        session.get_providers(),
        [(each.name, each.type, each.shape) for each in arguments],
        [(each.dtype, each.tolist()) for each in results],
    )


def test_a_script_for_onnx_runtime_gives_the_same(tmp_path, onnx_model):
    path = tmp_path / "model.onnx"
    path.write_bytes(onnx_model(MODEL))
    assert script(graphc, str(path)) == script(onnxruntime, str(path))


def test_a_session_names_what_it_lacks(onnx_model):
    with pytest.warns(UserWarning, match="no CUDAExecutionProvider"):
        session = graphc.InferenceSession(onnx_model(MODEL), providers=["CUDAExecutionProvider"])
    with pytest.raises(graphc.Error, match="there is no output 'z'"):
        session.run(["z"], {"x": [[1, 2]], "shift": [0]})


def test_the_backend_runs_one_node():
    node = onnx.helper.make_node("Clip", ["x", "", "most"], ["y"])
    outputs = graphc.backend.run_node(node, [np.float32([1, 5]), np.float32(3)])
    assert outputs["y"].tolist() == outputs[0].tolist() == [1, 3]


def test_onnx_s_own_runner_passes():
    """On cases that differ in how arrays get in and out; the command line runs all the others."""
    chosen = re.compile("test_(add|cast_.*(INT[24]|FLOAT4|BFLOAT)|loop11|nonzero|reshape).*_cpu")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = onnx.backend.test.BackendTest(graphc.backend).tests
    outcome = unittest.TestResult()
    unittest.TestSuite(map(cases, filter(chosen.match, dir(cases)))).run(outcome)
    assert outcome.failures + outcome.errors + outcome.skipped == []
    assert outcome.testsRun > 40


def test_a_session_returns_an_output_as_often_as_it_is_listed(onnx_model):
    model = onnx_model("g (float[n] x) => (y, z, y) { y = Neg(x)  z = Abs(x) }")
    session = graphc.InferenceSession(model)
    assert [output.name for output in session.get_outputs()] == ["y", "z", "y"]
    assert [y.tolist() for y in session.run(None, {"x": [2.0]})] == [[-2], [2], [-2]]
