"""`--specialize`: kernels for chosen sizes, beside the general ones."""

import numpy as np
import pytest

import frit
from test_kernels import error_of, normal, text

MODEL = text(
    '%x = input f32[batch, seq] name="x"',
    "%y = softmax(%x)",
    '%total = reduce(%x) combine="add"',
    "output y = %y",
    "output total = %total",
    dims="dim batch 1..4\ndim seq 1..300",
)


def test_every_size_is_right(compile_model):
    model = compile_model(MODEL, specialize=["batch=2,seq=5", "seq=1", "batch=3"])
    (entry,) = model.plan["entries"]
    assert entry["specializations"] == [{"batch": 2, "seq": 5}, {"seq": 1}, {"batch": 3}]
    assert len(model.plan["kernels"]) == 2
    for shape in [(2, 5), (3, 1), (4, 1), (3, 200), (3, 7), (2, 6), (2, 5)]:
        x = normal(x=shape)["x"]
        outputs = model.run({"x": x})
        assert error_of(outputs["y"], np.exp(x) / np.exp(x).sum(1, keepdims=True)) < 1e-6
        assert error_of(outputs["total"], x.sum(1, dtype=np.float64)) < 1e-5
    with pytest.raises(frit.Error, match=r"compiled for 1\.\.300"):
        model.run(normal(x=(3, 301)))


@pytest.mark.parametrize("target", ["cpu"])
def test_a_matching_call_runs_the_static_kernels(compile_model):
    """A short fixed row is summed in order, and one that may be long in interleaved parts."""
    x = np.float32([[2**24, 1, -(2**24), 0, 0, 0, 0, 0, 0, 0, 0]])
    x = x[:, [0, 1, 3, 4, 5, 6, 7, 8, 2, 9, 10]]
    general, special = compile_model(MODEL), compile_model(MODEL, specialize=["seq=11"])
    assert general.run({"x": x})["total"] == 1
    assert special.run({"x": x})["total"] == 0
    assert special.run({"x": x[:, :10].copy()})["total"] == 1


@pytest.mark.parametrize("target", ["cpu"])
@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ("seq=301", r"seq=301, which is outside the range of that dimension, 1\.\.300"),
        ("batch=1,width=3", "names 'width', which is no dimension"),
    ],
)
def test_refusals(compile_model, sizes, message):
    with pytest.raises(frit.Error, match=message):
        compile_model(MODEL, specialize=[sizes])


def test_the_keyword_of_compile(tmp_path):
    (tmp_path / "model.frit").write_text(MODEL)
    model = frit.compile(tmp_path / "model.frit", specialize={"seq": 11})
    assert model.plan["entries"][0]["specializations"] == [{"seq": 11}]
    assert model.run({"x": np.ones((2, 11), np.float32)})["total"].tolist() == [11, 11]
    with pytest.raises(frit.Error, match="a dict of sizes"):
        frit.compile(tmp_path / "model.frit", specialize="seq=11")
    with pytest.raises(frit.Error, match="takes NAME=SIZE, not 'seq=-1'"):
        frit.compile(tmp_path / "model.frit", specialize=[{"batch": 1, "seq": -1}])
