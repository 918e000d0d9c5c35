"""Exporting estimators to ONNX, and running them."""
