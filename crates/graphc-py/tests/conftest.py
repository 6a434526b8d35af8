import onnx
import pytest


@pytest.fixture
def onnx_model():
    """Makes the bytes of an ONNX model from a graph in ONNX's text syntax."""
    header = '<ir_version: 10, opset_import: ["" : 21]>\n'
    return lambda graph: onnx.parser.parse_model(header + graph).SerializeToString()
