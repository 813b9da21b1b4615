"""The plugins of tests/plugins, which the build makes, and models that use their layers."""

import onnx

import harness
import onnx_models

ACME, LAYERS, MODELS, SCHEDULES = (
    harness.BUILD / "plugins" / f"{name}.so" for name in ["acme", "layers", "models", "schedules"]
)


def parse(graph, **initializers):
    model = onnx_models.parse(graph, **initializers)
    model.opset_import.extend(onnx.helper.make_opsetid(domain, 1) for domain in ["acme", "test"])
    return model


def kinds_of(model):
    return [kernel["kind"] for kernel in model.plan["kernels"]]
