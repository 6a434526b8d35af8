"""Use a library as its users do, on graphc or on ONNX Runtime, and print its result and time as JSON."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Job = Callable[[], Any]


def magika() -> Job:
    from magika import Magika

    identify, files = Magika().identify_bytes, sorted(Path(json.__file__).parent.glob("*.py"))
    contents = [file.read_bytes() for file in files]
    return lambda: [[x.output.label, x.score] for x in map(identify, contents)]


def rapidocr() -> Job:
    import cv2
    from rapidocr import RapidOCR

    reader, page = RapidOCR(), np.full((480, 800, 3), 255, np.uint8)
    for line, text in enumerate(["Twelve boxes of pears", "Delivered on 3 May", "Total 48.50"]):
        cv2.putText(page, text, (40, 100 + 120 * line), cv2.FONT_HERSHEY_SIMPLEX, 1.5, (0, 0, 0), 3)
    return lambda: [(found := reader(page)).txts, found.scores]


def fastembed() -> Job:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    embedder = TextEmbedding(name)
    texts = [f"The ferry leaves at {hour}, weather permitting." for hour in range(8)]
    return lambda: [row.tolist() for row in embedder.embed(texts)]


def silero_vad() -> Job:
    import torch
    from silero_vad import load_silero_vad

    model, seconds = load_silero_vad(onnx=True), torch.arange(48_000) / 16_000
    hum = sum(torch.sin(6.28 * k * (120 + 30 * seconds) * seconds) / k for k in range(1, 20)) / 4
    return lambda: model.audio_forward(hum, 16_000).tolist()


def piper() -> Job:
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    files = [hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json")]
    voice, steady = PiperVoice.load(*files), SynthesisConfig(noise_scale=0, noise_w_scale=0)
    text = "The ferry leaves at noon, weather permitting."
    return lambda: next(iter(voice.synthesize(text, steady))).audio_float_array[::64].tolist()


LIBRARIES = {job.__name__: job for job in (magika, rapidocr, fastembed, silero_vad, piper)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=LIBRARIES)
    parser.add_argument("runtime", choices=["graphc", "onnxruntime"])
    options = parser.parse_args()
    if options.runtime == "graphc":
        import graphc

        graphc.replace_onnxruntime()
    job, times = LIBRARIES[options.library](), []
    for _ in range(6):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    engine = sys.modules["onnxruntime"].InferenceSession.__module__.partition(".")[0]
    print(json.dumps({"result": result, "seconds": min(times), "engine": engine}))


if __name__ == "__main__":
    main()
