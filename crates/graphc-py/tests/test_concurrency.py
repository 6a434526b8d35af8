import multiprocessing
import pickle
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import graphc
import numpy as np
import pytest
from numpy.testing import assert_array_equal

ENDLESS = """
fn main(steps: i64, state runs: i64) -> (y) {
  bind count = steps where count <= 2_000_000_000
  y = for i in 0..count with (y = 0.0) {
    z = for j in 0..1_000_000 with (z = y) { yield z + 1 }
    yield z
  }
  runs <- runs + 1
}"""
FOR_EVER = {"steps": 2_000_000_000}

# Large enough for its threads to share it.
PRODUCT = graphc.compile("fn main(x: f32[n, n]) -> (y) { y = x @ x }", threads=2)
SQUARES = [np.full((256, 256), value, np.float32) for value in range(4)]


def test_threads_share_a_program():
    with ThreadPoolExecutor(4) as pool:
        for x, y in zip(SQUARES * 8, pool.map(PRODUCT, SQUARES * 8)):
            assert_array_equal(y, x * x * 256)


def test_other_threads_go_on_during_a_run_and_find_the_context_taken():
    context, refusals = graphc.compile(ENDLESS).context(), []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(context.run, FOR_EVER, timeout=0.5)
        while not running.done() and not refusals:
            try:
                context.descriptor("y")
            except graphc.Error as error:
                refusals.append(str(error))
        with pytest.raises(TimeoutError, match="500ms"):
            running.result()
    assert refusals == ["the context is in use; make one for each thread"]


@pytest.mark.parametrize("in_context", [False, True])
def test_ctrl_c_stops_a_run_and_leaves_the_states(in_context):
    program, runs = graphc.compile(ENDLESS), np.array(0)
    context = program.context()
    run, states = (context.run, {}) if in_context else (program.run, {"out": {"runs": runs}})
    # A shell starts its background jobs with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    start, limit = time.monotonic(), 60
    with pytest.raises(KeyboardInterrupt):
        run(FOR_EVER, timeout=limit, **states)
    assert time.monotonic() - start < limit, "the timeout ended the run, and not the signal"
    assert run({"steps": 1}, **states)["y"] == 1_000_000
    assert (context.state("runs") if in_context else runs) == 1


def test_a_timeout_is_a_duration():
    with pytest.raises(ValueError, match="can't be -1 seconds"):
        PRODUCT.run({"x": SQUARES[0]}, timeout=-1)


def test_a_pickle_needs_no_file_and_keeps_the_options(tmp_path):
    np.save(tmp_path / "w.npy", np.float32([1, 2]))
    (tmp_path / "m.graph").write_text(
        'w = load("w.npy")\nfn a() -> (y) { y = w }\nfn b(x: f32[n, 2]) -> (y) { y = x * w }'
    )
    program = graphc.compile(tmp_path / "m.graph", function="b", threads=3, dims={"n": 1})
    stored = pickle.dumps(program)
    for file in tmp_path.iterdir():
        file.unlink()
    copy = pickle.loads(pickle.dumps(pickle.loads(stored)))
    assert (copy.threads, copy.inputs) == (3, program.inputs)
    assert (copy([[3, 3]]).tolist(), copy.function("a")().tolist()) == ([[3, 6]], [1, 2])


def test_an_unpickled_session_still_compiles_variants(onnx_model):
    model = onnx_model("g (float[2,2] x, int64[1] axes) => (y) { y = ReduceSum(x, axes) }")
    session = pickle.loads(pickle.dumps(graphc.InferenceSession(model)))
    sums = [session.run(None, {"x": [[1, 2], [3, 4]], "axes": [axis]})[0] for axis in (0, 1)]
    assert [y.tolist() for y in sums] == [[[4, 6]], [[3], [7]]]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_get_a_program_and_give_back_results_and_errors(method):
    expected = [PRODUCT(x) for x in SQUARES]
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert_array_equal(pool.map_async(PRODUCT, SQUARES).get(120), expected)
        with pytest.raises(graphc.Error, match="must be f32, but is f64"):
            pool.apply_async(PRODUCT, [np.ones((1, 1))]).get(120)


def run_inherited_program():
    threads = len(list(Path("/proc/self/task").iterdir()))
    return PRODUCT(SQUARES[1]), len(list(Path("/proc/self/task").iterdir())) - threads


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="it counts threads as Linux does")
def test_a_forked_child_starts_threads_of_its_own():
    expected = PRODUCT(SQUARES[1])
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        y, started = pool.submit(run_inherited_program).result(120)
    assert_array_equal(y, expected)
    assert started == 1
