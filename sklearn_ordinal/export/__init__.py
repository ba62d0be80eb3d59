"""Fitted models as ONNX graphs, which a service runs with onnxruntime alone."""

from ._onnx import onnx_inputs, to_onnx

__all__ = ["onnx_inputs", "to_onnx"]
