//! The ONNX frontend of graphc.
