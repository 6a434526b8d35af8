"""Caches as states, and the formats that language models come in."""

import graphc
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator

ATTENTION = onnx.parser.parse_model("""
<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
g (float[batch, new, 64] x, int32[batch] last, int32 total,
   float[batch, 1, past, 16] past_k, float[batch, 1, past, 16] past_v) => (y, next_k, next_v) {
  sizes = Constant<value_ints=[32, 16, 16]>()
  q, k, v = Split<axis=2>(x, sizes)
  y, next_k, next_v = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>
                      (q, k, v, past_k, past_v, last, total)
}""").SerializeToString()

rng = np.random.default_rng(0)


class Conversation:
    """Takes each step in a context and in ONNX Runtime, and compares the two."""

    def __init__(self, **options):
        self.program = graphc.compile(ATTENTION, states={"next_*": "past_*"}, **options)
        self.context, self.peer = self.program.context(), onnxruntime.InferenceSession(ATTENTION)
        self.caches = {name: np.zeros((2, 1, 0, 16), "f4") for name in ("past_k", "past_v")}

    def step(self, new, lengths):
        feed = {"x": rng.standard_normal((2, new, 64), "f4"), "last": np.int32(lengths) - 1}
        feed["total"] = np.array(max(lengths), np.int32)
        y, *caches = self.peer.run(None, feed | self.caches)
        self.caches = dict(zip(self.caches, caches))
        np.testing.assert_allclose(self.context.run(feed)["y"], y, atol=1e-5)
        for name, cache in self.caches.items():
            for own, wanted, length in zip(self.context.state(name), cache, lengths):
                np.testing.assert_array_equal(own[:, :length], wanted[:, :length])


def test_a_cache_grows_and_is_cut_back():
    talk = Conversation()
    for new, length in [(5, 5), (1, 6), (1, 7)]:
        talk.step(new, [length] * 2)
    talk.context.truncate_states("past", 4)
    talk.caches = {name: cache[:, :, :4].copy() for name, cache in talk.caches.items()}
    talk.step(1, [5, 5])

    with pytest.raises(graphc.Error, match="from 0 to 5, not 6"):
        talk.context.truncate_states("past", 6)
    with pytest.raises(graphc.Error, match="no dimension `future`"):
        talk.context.truncate_states("future", 0)


def test_sequences_of_unequal_length_take_the_general_form():
    talk = Conversation()
    for new, lengths in [(5, [5, 5]), (1, [6, 3]), (1, [7, 4])]:
        talk.step(new, lengths)
    talk.context.truncate_states("past", 2)
    talk.caches = {name: cache[:, :, :2].copy() for name, cache in talk.caches.items()}
    talk.step(1, [3, 3])


def test_a_cache_may_be_a_buffer_as_long_as_its_bound():
    talk = Conversation(dims={"past": (0, 8)})
    talk.caches = {name: np.zeros((2, 1, 8, 16), "f4") for name in talk.caches}
    for name, buffer in talk.caches.items():
        talk.context.set_state(name, buffer)
    talk.step(3, [3, 3])
    talk.step(1, [4, 4])
    assert talk.context.state("past_k").shape == (2, 1, 8, 16)


# The elements and the bytes of a block.
GGUF = {
    "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34),
    "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144), "q5_k": (256, 176),
    "q6_k": (256, 210), "q8_k": (256, 292), "iq4_nl": (32, 18), "iq4_xs": (256, 136),
    "tq1_0": (256, 54), "tq2_0": (256, 66), "mxfp4": (32, 17), "nvfp4": (64, 36), "q1_0": (128, 18),
    "q2_0": (64, 18),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # random bytes make some scales infinite
@pytest.mark.parametrize("name", GGUF)
def test_gguf_blocks_decode_as_in_the_reference(name):
    elements, size = GGUF[name]
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 29]>
        g (uint8[{40 * size}] x) => (y) {{
          y = DequantizePacked<format="gguf:{name}", shape=[20, {2 * elements}]>(x)
        }}""")
    x = rng.integers(0, 256, 40 * size, np.uint8)
    (wanted,) = ReferenceEvaluator(model).run(None, {"x": x})
    np.testing.assert_allclose(graphc.compile(model.SerializeToString())(x), wanted, rtol=1e-6)
