"""Small ONNX models from ONNX's text syntax, and ONNX Runtime as their oracle."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import frit

# For a test that takes `compile_model`, and whose kernels are of kinds that others check on CUDA.
cuda_if_full = pytest.mark.parametrize(
    "target", ["cpu", pytest.param("cuda", marks=pytest.mark.full)]
)


def parse(graph, opset=18, **initializers):
    """`graph` is "(inputs) => (outputs) { nodes }", then any functions of the domain `local`."""
    opsets = f'"": {opset}, "com.microsoft": 1, "local": 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> model {graph}")
    for name, values in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    return model


def save(model, folder):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "model.onnx"
    onnx.save(model, path)
    return path


def oracle(model):
    """A proto or a path as a function of named inputs, with no optimisation in between."""
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def assert_like_oracle(compiled, model, inputs, tolerance=1e-5):
    expected = oracle(model)(inputs)
    actual = compiled.run(inputs)
    assert list(actual) == list(expected)
    for name, values in expected.items():
        assert (name, actual[name].dtype, actual[name].shape) == (name, values.dtype, values.shape)
        if values.dtype.kind == "f" and values.any():
            assert relative_error(actual[name], values) < tolerance, name
        else:
            np.testing.assert_array_equal(actual[name], values, name)


def refusal(path, **options):
    with pytest.raises(frit.Error) as caught:
        frit.compile(path, **options)
    return str(caught.value)


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    expected = expected.astype(np.float64)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def random_floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)
