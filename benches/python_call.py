"""Time a Python call on a one-element graph, beside ONNX Runtime's. Fails if graphc's costs more."""

import statistics
import sys
import timeit

import graphc
import numpy as np
import onnx
import onnxruntime

CALLS, ROUNDS = 5_000, 31
PEER = "onnxruntime.InferenceSession.run"
MODEL = """
<ir_version: 9, opset_import: ["" : 18]>
double (float[1] x) => (float[1] y) { y = Add(x, x) }"""


def main() -> int:
    model = onnx.parser.parse_model(MODEL).SerializeToString()
    one_thread = onnxruntime.SessionOptions()
    one_thread.intra_op_num_threads = 1
    peer = onnxruntime.InferenceSession(model, one_thread)
    session = graphc.InferenceSession(model)
    program, context = session.program, session.program.context()
    x = np.ones(1, np.float32)
    calls = {
        PEER: lambda: peer.run(None, {"x": x})[0],
        "graphc.InferenceSession.run": lambda: session.run(None, {"x": x})[0],
        "program(x)": lambda: program(x),
        "context(x)": lambda: context(x),
    }
    for call in calls.values():
        np.testing.assert_array_equal(call(), x + x, strict=True)

    # The calls take turns, so that a slow spell of the machine hits all alike.
    rounds = [[timeit.timeit(call, number=CALLS) for call in calls.values()] for _ in range(ROUNDS)]
    times = dict(zip(calls, map(statistics.median, zip(*rounds))))
    for name, time in times.items():
        print(f"{name:34} {time / CALLS * 1e6:5.2f} µs  {times[PEER] / time:4.2f}×")
    return int(max(times.values()) > times[PEER])


if __name__ == "__main__":
    sys.exit(main())
