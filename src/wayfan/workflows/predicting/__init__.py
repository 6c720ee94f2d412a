"""Forecast with a trained run: into files, from a data frame, or as an ONNX graph."""
