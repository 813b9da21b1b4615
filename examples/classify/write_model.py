"""Writes classifier.onnx beside this file: a small network with seeded weights."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser

GRAPH = """
<ir_version: 10, opset_import: ["": 18]>
classifier (float[batch, 4] features) => (float[batch, 3] probabilities) {
  hidden = Gemm(features, up, up_bias)
  active = Relu(hidden)
  logits = Gemm(active, down, down_bias)
  probabilities = Softmax(logits)
}
"""
SHAPES = {"up": (4, 128), "up_bias": (128,), "down": (128, 3), "down_bias": (3,)}

model = onnx.parser.parse_model(GRAPH)
generator = np.random.default_rng(0)
for name, shape in SHAPES.items():
    values = 0.2 * generator.standard_normal(shape, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
onnx.save(model, Path(__file__).with_name("classifier.onnx"))
