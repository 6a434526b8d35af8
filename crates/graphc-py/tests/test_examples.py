"""Runs the examples: on MiniLM from the hub, on Silero from its makers' package, and on a toy decoder."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import soundfile
import tokenizers

EXAMPLES = Path(__file__).parents[3] / "examples/python"


def test_semantic_search_goes_by_meaning(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text(
        "Interest rates rose again this quarter, and lenders expect more of the same.\n\n"
        "Knead the dough, let it rise,\nand put it in a hot oven.\n\nThe striker scored twice.\n"
    )
    command = [sys.executable, EXAMPLES / "semantic_search.py", "How is bread made?", notes]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert len(lines) == 3
    assert lines[0].endswith("Knead the dough, let it rise, and put it in a hot oven.")


def test_voice_activity_streams_as_onnx_runtime_does(tmp_path):
    example = runpy.run_path(EXAMPLES / "voice_activity.py")
    model, recording = example["packaged_model"](), tmp_path / "hum.wav"
    seconds = np.arange(44_100) / 44_100
    hum = sum(np.sin(2 * np.pi * k * (120 + 30 * seconds) * seconds) / k for k in range(1, 20)) / 4
    soundfile.write(recording, np.stack([hum, hum / 2], axis=1), 44_100, "PCM_24")
    samples = example["read_mono"](recording)
    assert samples.shape == (16_000,)

    peer, state, expected = onnxruntime.InferenceSession(model), np.zeros((2, 1, 128), "f4"), []
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (64, 384)), 576)[::512]
    for window in windows:
        feed = {"input": window[None], "state": state, "sr": np.array(16_000)}
        probability, state = peer.run(None, feed)
        expected.append(probability.item())
    np.testing.assert_allclose(list(example["probabilities"](model, samples)), expected, rtol=1e-3)

    steps = [0.4, 0.9, 0.4, 0.1, 0.9] + [0.1] * 20 + [0.6]
    assert example["stretches"](steps) == [(0.032, 0.16), (0.8, 0.832)]


def test_chat_reads_each_token_once(tmp_path):
    """The decoder's next token is the sum of all so far, modulo 11, and 0 ends an answer."""
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21]>
        g (int64[batch_size, new] input_ids, int64[batch_size, past_sequence_length] "past_key_values.0")
            => (logits, "present.0") <int64 one = {1}, int64 words = {11}, float[2] flags = {0, 1}> {
          "present.0" = Concat<axis=1>("past_key_values.0", input_ids)
          sums = CumSum("present.0", one)
          next = Mod(sums, words)
          logits = OneHot(next, words, flags)
        }""")
    onnx.save(model, tmp_path / "model.onnx")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(n): n for n in range(11)}))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    settings = {
        "eos_token": "0",
        "chat_template": "{% for m in messages %}{{ m.content }} {% endfor %}",
    }
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))

    options = ["--model", tmp_path, "--file", "model.onnx", "--most-tokens", "3"]
    command = [sys.executable, EXAMPLES / "chat.py", "1 2", "2", "3"]
    assert subprocess.check_output(command + options, text=True).splitlines() == [
        "3 6 1",
        "4 8 5",
        "2 4 8",
    ]
