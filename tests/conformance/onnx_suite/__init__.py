"""ONNX's node tests on Keen, and Keen's exports on ONNX Runtime."""
