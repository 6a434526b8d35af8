"""Print when someone speaks in a WAV file, with Silero's voice activity detector.

pip install soundfile soxr && pip install --no-deps silero-vad
python voice_activity.py interview.wav
"""

import argparse
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

import graphc
import numpy as np
import soundfile
import soxr

RATE = 16_000
STEP = 512  # new samples in each run
OVERLAP = 64  # earlier samples that the model sees again
STARTS_ABOVE, ENDS_BELOW = 0.5, 0.35
SHORTEST_PAUSE = 0.3  # seconds


def packaged_model() -> str:
    """Finds the file without importing the package, which would need PyTorch."""
    return str(metadata.distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx"))


def read_mono(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
    return soxr.resample(samples.mean(axis=1), rate, RATE)


def probabilities(model: str, samples: np.ndarray) -> Iterator[float]:
    """How likely each step is to be speech. The context carries the model's memory along."""
    shapes = {"input": (1, OVERLAP + STEP), "state": (2, 1, 128)}
    program = graphc.compile(model, threads=1, shapes=shapes, states={"stateN": "state"})
    detector, rate = program.context(), np.array(RATE)
    padded = np.pad(samples, (OVERLAP, STEP))[None]
    for start in range(0, len(samples), STEP):
        yield detector(input=padded[:, start : start + OVERLAP + STEP], sr=rate).item()


def stretches(steps: Iterable[float]) -> list[tuple[float, float]]:
    """The start and the end of each stretch of speech, in seconds."""
    found: list[tuple[float, float]] = []
    is_speech = False
    for step, probability in enumerate(steps):
        is_speech = probability > (ENDS_BELOW if is_speech else STARTS_ABOVE)
        start, end = step * STEP / RATE, (step + 1) * STEP / RATE
        if is_speech and found and start - found[-1][1] < SHORTEST_PAUSE:
            found[-1] = (found[-1][0], end)
        elif is_speech:
            found.append((start, end))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("recording", type=Path, help="of any sample rate, depth and channels")
    parser.add_argument("--model", help="a silero_vad.onnx, in place of the silero-vad package's")
    options = parser.parse_args()

    try:
        samples = read_mono(options.recording)
        model = options.model or packaged_model()
        for start, end in stretches(probabilities(model, samples)):
            print(f"{start:7.2f} s to {end:7.2f} s")
    except (OSError, ImportError, soundfile.SoundFileError, graphc.Error) as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
