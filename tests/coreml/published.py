"""basic-pitch, whose wheel has one network as both nmp.mlpackage and nmp.onnx."""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime as ort
from cases import Call, Case, Group

GROUP = Group()
TOLERANCE = 2e-3  # that of the workload in benches/peers


@GROUP.add
def basic_pitch(package: Path) -> Case:
    with tempfile.TemporaryDirectory() as folder:
        download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder]
        subprocess.run([*download, "--disable-pip-version-check", "basic-pitch==0.4.0"], check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            wheel.extractall(folder)
        models = Path(folder, "basic_pitch/saved_models/icassp_2022")
        shutil.copytree(models / "nmp.mlpackage", package, dirs_exist_ok=True)
        session = ort.InferenceSession(models / "nmp.onnx")
    tone = np.sin(np.arange(43844) * (2 * np.pi * 440 / 22050))
    noise = np.random.default_rng(0).normal(scale=0.1, size=tone.shape)
    audio = (tone + noise).astype(np.float32)[None, :, None]
    names = [f"StatefulPartitionedCall:{position}" for position in range(3)]
    expected = session.run(names, {"serving_default_input_2:0": audio})
    return Case([Call({"input_2": audio}, expected)], TOLERANCE)
