"""ONNX's random ops, by the statistics of what they draw."""

import numpy as np
import pytest

import frit
from onnx_models import cuda_if_full, parse, save

COUNT = 100_000


def drawing(node):
    return parse(f"(float[1, {COUNT}] x) => (y) {{ y = {node} }}", weights=np.log([[1.0, 3, 4]]))


@cuda_if_full
@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomNormalLike<mean = 2.0, scale = 3.0>(x)", 2, 3),
        (f"RandomNormal<shape = [{COUNT}], seed = 4.0>()", 0, 1),
        ("RandomUniformLike<low = -1.0, high = 5.0>(x)", 2, 6 / 12**0.5),
        ("Bernoulli(x)", 0.25, (0.25 * 0.75) ** 0.5),
        (f"Multinomial<sample_size = {COUNT}>(weights)", 11 / 8, 31**0.5 / 8),
    ],
)
def test_mean_and_deviation(compile_model, node, mean, deviation):
    y = compile_model(drawing(node)).run({"x": np.full((1, COUNT), 0.25, np.float32)})["y"].ravel()
    limit = 6 / COUNT**0.5
    assert y.mean() == pytest.approx(mean, abs=limit * deviation)
    assert y.std() == pytest.approx(deviation, rel=limit)
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < limit


@pytest.mark.parametrize(("attributes", "repeats"), [("", False), ("<seed = 7.0>", True)])
def test_each_call_draws_anew_and_a_seed_repeats_the_calls(tmp_path, attributes, repeats):
    frit.compile(
        save(drawing(f"RandomUniformLike{attributes}(x)"), tmp_path), output=tmp_path / "out"
    )
    inputs = {"x": np.zeros((1, COUNT), np.float32)}
    one, other = (
        [x.run(inputs)["y"] for _ in range(2)] for x in map(frit.load, [tmp_path / "out"] * 2)
    )
    assert not np.array_equal(*one)
    assert np.array_equal(one, other) == repeats


def test_each_step_of_a_loop_draws_anew(tmp_path):
    model = parse(
        """(float[4] x) => (rows) {
          rows = Loop(fifty, "") <body = step (int64 i, bool c) => (bool c, float[4] row) {
            row = RandomUniformLike(x)
          }>
        }""",
        fifty=50,
    )
    rows = frit.compile(save(model, tmp_path)).run({"x": np.zeros(4, np.float32)})["rows"]
    assert len(np.unique(rows, axis=0)) == 50
