"""The parts of ONNX Runtime's interface that libraries use."""

import pickle
import subprocess
import sys
import threading

import graphc
import numpy as np
import onnx
import onnxruntime
import pytest

BOTH = pytest.mark.parametrize("ort", [graphc, onnxruntime])
SCALE = "g (float[batch, 2] x, float factor) => (float[batch, 2] y) { y = Mul(x, factor) }"
X, THREE = np.float32([[1, 2], [3, 4]]), np.array(3, np.float32)


@BOTH
def test_metadata_and_leniency(ort, tmp_path, onnx_model):
    model = onnx.load_from_string(onnx_model(SCALE))
    model.producer_name, model.doc_string, model.model_version = "mill", "Scales.", 3
    onnx.helper.set_model_props(model, {"character": "a\nb"})
    (tmp_path / "weights.bin").write_bytes(model.SerializeToString())
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("absent", 4)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(tmp_path / "weights.bin", options, disabled_optimizers=[])
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.description, meta.version) == ("mill", "Scales.", 3)
    assert (meta.graph_name, meta.custom_metadata_map) == ("g", {"character": "a\nb"})
    assert session.run(None, {"x": X, "factor": THREE[None]})[0].tolist() == (3 * X).tolist()


@BOTH
def test_outputs_show_the_models_own_names(ort, onnx_model):
    model = onnx_model("""g (float[n] x) => (float[kept] y, float[?] z, float[?] w)
        <int64[1] start = {0}, int64[1] end = {100}> {
        y = Slice(x, start, end)  z = Concat<axis=0>(x, x)  w = Neg(x) }""")
    shapes = [y.shape for y in ort.InferenceSession(model).get_outputs()]
    assert shapes == [["kept"], [None], ["n"]]


@BOTH
def test_bindings_read_and_write_the_callers_memory(ort, onnx_model):
    session, x, y = ort.InferenceSession(onnx_model(SCALE)), X.copy(), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_ortvalue_input("factor", factor := ort.OrtValue.ortvalue_from_numpy(THREE))
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    x += 1
    session.run_with_iobinding(binding)
    assert y.tolist() == binding.copy_outputs_to_cpu()[0].tolist() == (3 * x).tolist()
    binding.clear_binding_outputs()
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    [value] = binding.get_outputs()
    assert (value.shape(), value.data_type()) == ([2, 2], "tensor(float)")
    assert session.run(None, {"x": value, "factor": factor})[0].tolist() == (9 * x).tolist()


@BOTH
def test_exceptions_have_onnx_runtimes_classes(ort, tmp_path, onnx_model):
    errors, session = ort.capi.onnxruntime_pybind11_state, ort.InferenceSession(onnx_model(SCALE))
    with pytest.raises(errors.NoSuchFile):
        ort.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(errors.InvalidProtobuf):
        ort.InferenceSession(b"\xff" * 9)
    with pytest.raises(errors.InvalidArgument):
        session.run(None, {"x": X[:, :1], "factor": THREE})
    with pytest.raises(ValueError, match="factor"):
        session.run(None, {"x": X})


@BOTH
def test_terminate_stops_a_run(ort, onnx_model):
    model = onnx_model("""g (int64 steps, float[1] x) => (float[1] y) {
        y = Loop(steps, "", x) <body = b (int64 i, bool go, float[1] s) => (bool on, float[1] t) {
            on = Identity(go)  t = Sin(s) }> }""")
    session, options = ort.InferenceSession(model), ort.RunOptions()
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.Fail):
        session.run(None, {"steps": np.array(2**31 - 1), "x": X[0, :1]}, options)
    options.terminate = False
    assert session.run(None, {"steps": np.array(0), "x": X[0, :1]}, options)[0] == 1


def test_a_setting_that_changes_results_is_honoured_or_refused(onnx_model):
    options = graphc.SessionOptions()
    with pytest.raises(graphc.UnsupportedError, match="gelu"):
        options.add_session_config_entry("optimization.enable_gelu_approximation", "1")
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = graphc.InferenceSession(onnx_model(SCALE), options)
    assert not session.run(None, {"x": X * 1e-40, "factor": THREE})[0].any()


@pytest.mark.parametrize("hide", ["", "sys.path = [p for p in sys.path if 'packages' not in p]"])
def test_it_takes_the_place_of_onnx_runtime(hide):
    script = f"""
import sys, graphc
{hide}
graphc.replace_onnxruntime()
import importlib.util, onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
assert onnxruntime.InferenceSession is graphc.InferenceSession
assert issubclass(InvalidArgument, graphc.Error) and importlib.util.find_spec("onnxruntime")
"""
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True)


def test_a_pickle_holds_the_weights_once(onnx_model):
    model = onnx.load_from_string(onnx_model("g (float[n, 256] x) => (y) { y = MatMul(x, w) }"))
    weights = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    stored = pickle.dumps(graphc.compile(model.SerializeToString()))
    assert len(stored) < 1.05 * weights.nbytes
    np.testing.assert_array_equal(pickle.loads(stored)(np.eye(256, dtype="f4")), weights)
