import os
import pickle

import graphc
import numpy as np
import pytest

NOISE = "g (float[n] x) => (float[n] y) { y = RandomUniformLike(x) }"
X = np.zeros(4, np.float32)


def two_runs(run):
    return [run(X).tolist() for _ in range(2)]


def test_a_seed_repeats_the_sequence(onnx_model):
    seeded, free = (graphc.compile(onnx_model(NOISE), seed=seed) for seed in (7, None))
    expected = two_runs(seeded)
    assert expected[0] != expected[1]
    assert two_runs(free) != two_runs(free.context())
    context = free.context()
    context.set_seed(7)
    unpickled = pickle.loads(pickle.dumps(free.with_seed(7)))
    for run in (seeded.context(), free.with_seed(7), context, unpickled):
        assert two_runs(run) == expected


def test_a_session_takes_a_seed(onnx_model, monkeypatch):
    def runs(**seed):
        session = graphc.InferenceSession(onnx_model(NOISE), **seed)
        return two_runs(lambda x: session.run(None, {"x": x})[0])

    monkeypatch.setattr(graphc.InferenceSession, "_default_seed", None)
    assert runs() != runs()
    graphc.set_seed(7)
    assert runs() == runs(seed=7) != runs(seed=0)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_children_of_fork_draw_their_own(onnx_model):
    program = graphc.compile(onnx_model(NOISE), threads=1)
    program(X)
    reading, writing = os.pipe()
    for _ in range(2):
        if (child := os.fork()) == 0:
            try:
                os.write(writing, program(X).tobytes())
            finally:
                os._exit(0)
        os.waitpid(child, 0)
    os.close(writing)
    draws = {os.read(reading, X.nbytes), os.read(reading, X.nbytes), program(X).tobytes()}
    os.close(reading)
    assert [len(each) for each in draws] == [X.nbytes] * 3
