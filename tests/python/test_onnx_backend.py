"""`frit.onnx_backend` as its callers use it. `test_onnx_nodes.py` has ONNX's own cases."""

import numpy as np
import onnx
import pytest

import frit
from onnx_models import parse, random_floats


@pytest.fixture
def compiles(monkeypatch):
    """The arguments of each run of the compiler."""
    runs = []
    run = frit._compile.run_compiler
    monkeypatch.setattr(
        frit._compile, "run_compiler", lambda *given: runs.append(given) or run(*given)
    )
    return runs


def test_an_input_that_decides_a_rank_compiles_once_for_each_value(compiles):
    model = parse("(float[6] x, int64[2] axes) => (y) { a = Abs(axes)  y = Unsqueeze(x, a) }")
    name = model.graph.input[1].name = model.graph.node[0].input[0] = 'the "形", \\ 1'
    prepared = frit.onnx_backend.prepare(model)
    compiles.clear()
    for seed, axes in enumerate([(0, 1), (0, 2), (0, 1)]):
        x = random_floats(6, seed=seed)
        outputs = prepared.run({"x": x, name: np.array(axes)})
        np.testing.assert_array_equal(outputs["y"], np.expand_dims(x, axes))
    assert len(compiles) == 2
    with pytest.raises(frit.Error, match="the axes"):
        prepared.run([x, np.array([4, 4])])


@pytest.mark.parametrize(("options", "count"), [({}, 2), ({"dims": {"n": (1, 8)}}, 1)])
def test_open_dimensions(compiles, options, count):
    model = parse("(float[n, 2] x) => (y) { y = Mul(x, w) }", w=random_floats(2))
    prepared = frit.onnx_backend.prepare(model, **options)
    for rows in (3, 5, 3):
        x = random_floats(rows, 2)
        np.testing.assert_array_equal(prepared.run([x])[0], x * random_floats(2))
    assert len(compiles) == count


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ([], "takes the inputs"),
        ({"z": random_floats(1, 2)}, "takes the inputs"),
        ([[1, 2]], "must be a NumPy array"),
        ([random_floats(1, 3)], "input 'x' must be"),
        ([np.zeros((1, 2))], "but is float64"),
    ],
)
def test_inputs_that_do_not_fit(inputs, words):
    model = parse("(float[n, 2] x) => (y) { y = Neg(x) }")
    with pytest.raises(frit.Error, match=words):
        frit.onnx_backend.run_model(model, inputs)


def test_one_node_at_an_opset():
    node = onnx.helper.make_node("Softmax", ["x"], ["y"], axis=1)
    (y,) = frit.onnx_backend.run_node(node, [np.zeros((2, 3, 4), np.float32)], opset_version=11)
    np.testing.assert_allclose(y, np.full((2, 3, 4), 1 / 12), rtol=1e-6)


def test_what_frit_lacks_is_refused_when_it_is_prepared():
    assert frit.onnx_backend.supports_device("CPU")
    assert not frit.onnx_backend.supports_device("TPU")
    with pytest.raises(frit.Error, match="does not have: Det"):
        frit.onnx_backend.prepare(parse("(float[2, 2] x) => (y) { y = Det(x) }"))
