"""Time tree ensembles from Python beside ONNX Runtime, on one thread.

It needs tests/ecosystem/requirements.txt. The exit status is 1 if a result differs.
"""

import sys
import time
import timeit
from collections.abc import Callable
from functools import partial

import graphc
import numpy as np
import onnxruntime
from workloads import ROOT

ROWS, FEATURES = 10_000, 28


def boosted(x: np.ndarray, y: np.ndarray) -> bytes:
    """300 trees of 63 leaves"""
    import lightgbm
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType

    fitted = lightgbm.LGBMRegressor(n_estimators=300, num_leaves=63, verbose=-1).fit(x, y)
    inputs = [("X", FloatTensorType([None, FEATURES]))]
    return onnxmltools.convert_lightgbm(fitted, initial_types=inputs).SerializeToString()


def forest(x: np.ndarray, y: np.ndarray) -> bytes:
    """100 trees, 12 deep"""
    import skl2onnx
    from sklearn.ensemble import RandomForestRegressor

    fitted = RandomForestRegressor(max_depth=12, max_features=0.3, n_jobs=-1, random_state=0)
    return skl2onnx.to_onnx(fitted.fit(x, y), x[:1]).SerializeToString()


def trained(train: Callable[[np.ndarray, np.ndarray], bytes]) -> bytes:
    path = ROOT / f"{train.__name__}.onnx"
    if not path.exists():
        rng = np.random.default_rng(0)
        x = rng.standard_normal((ROWS, FEATURES), np.float32)
        y = np.sin(x @ rng.normal(0, 0.3, (FEATURES, 8))).sum(1) + x[:, 0] * x[:, 1]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(train(x, y))
    return path.read_bytes()


def main() -> int:
    x, is_wrong = np.random.default_rng(1).standard_normal((ROWS, FEATURES), np.float32), False
    for train in (boosted, forest):
        model, runs = trained(train), []
        for ort in (graphc, onnxruntime):
            options, start = ort.SessionOptions(), time.perf_counter()
            options.intra_op_num_threads = 1
            runs.append(partial(ort.InferenceSession(model, options).run, None))
            print(f"{train.__doc__}: {ort.__name__} loads in {time.perf_counter() - start:.2f} s")
        got, wanted = (run({"X": x})[0] for run in runs)
        is_wrong |= not np.allclose(got, wanted, atol=1e-4)
        # Each single row is another, as in a service, so that no branch is learnt.
        for feeds in ([{"X": x}], [{"X": row[None]} for row in x[:1000]]):
            rounds = [[seconds(run, feeds) for run in runs] for _ in range(5)]
            (ours, theirs), rows = np.min(rounds, axis=0), len(feeds[0]["X"])
            print(f"  {rows:6} rows: {1e6 * ours:9.1f} us, speed-up {theirs / ours:.2f}")
    return int(is_wrong)


def seconds(run: Callable[[dict], object], feeds: list[dict]) -> float:
    return timeit.timeit(lambda: [run(feed) for feed in feeds], number=1) / len(feeds)


if __name__ == "__main__":
    sys.exit(main())
