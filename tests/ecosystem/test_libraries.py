"""Libraries that were written for ONNX Runtime give its results on graphc. `-s` shows the speed-ups."""

import json
import subprocess
import sys

import libraries
import pytest


def flattened(result):
    return [x for part in result for x in flattened(part)] if isinstance(result, list) else [result]


@pytest.mark.parametrize("library", libraries.LIBRARIES)
def test_a_library_runs_unchanged(library):
    def run(runtime):
        printed = subprocess.check_output([sys.executable, libraries.__file__, library, runtime])
        report = json.loads(printed.splitlines()[-1])
        assert report["engine"] == runtime
        return flattened(report["result"]), report["seconds"]

    (ours, our_time), (theirs, their_time) = run("graphc"), run("onnxruntime")
    print(f"{library}: {1e3 * our_time:.1f} ms, speed-up {their_time / our_time:.2f}")
    assert theirs and ours == pytest.approx(theirs, abs=2e-3)
