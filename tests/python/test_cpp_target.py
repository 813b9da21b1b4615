"""What only the target cpp has. `pytest --cpp` runs the CPU's tests of values with it."""

import re
import shutil

import numpy as np
import pytest

import frit
import small_models
from onnx_models import oracle, parse, random_floats, relative_error, save
from projects import run

GRAPH = """(float[rows, 40] x) => (float[rows, 100] y) {
  product = MatMul(x, w)
  active = Tanh(product)
  y = Softmax(active)
}"""


@pytest.fixture(scope="module")
def model():
    return parse(GRAPH, w=random_floats(40, 100) / 4)


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cpp")
    frit.compile(save(model, folder), target="cpp", dims={"rows": (1, 999)}, output=folder / "out")
    return folder / "out"


def assert_computes(folder, model):
    for rows in (1, 7, 999):
        inputs = {"x": random_floats(rows, 40, seed=rows)}
        assert relative_error(frit.load(folder).run(inputs)["y"], oracle(model)(inputs)["y"]) < 1e-6


def test_values(folder, model):
    assert frit.load(folder).plan["target"] == "cpp"
    assert_computes(folder, model)


def test_source_is_a_loop_nest_with_pragmas(folder):
    (kernel,) = (folder / "source" / "kernels").glob("*matmul*.cpp")
    text = kernel.read_text()
    assert text.count("#pragma omp parallel for") == 1
    # The inner loop's indices are plain sums, or the compiler could not vectorise it.
    element = r"\w+\[[\w *+]+\]"
    update = rf"(?P<sum>{element}) = fmaf\({element}, {element}, (?P=sum)\);"
    assert re.search(rf"#pragma omp simd\n *for .*\n *{update}", text)
    assert len(text.splitlines()) < 300


@pytest.mark.full
@pytest.mark.parametrize("compilers", [("gcc", "g++"), ("clang", "clang++")])
def test_source_builds_alone(folder, model, tmp_path, compilers):
    source = shutil.copytree(folder / "source", tmp_path / "source")
    run("make", f"CC={compilers[0]}", f"CXX={compilers[1]}", folder=source)
    for name in ("plan.json", "weights.safetensors"):
        shutil.copy(folder / name, source)
    assert_computes(source, model)


def test_source_is_replaced_and_a_users_files_are_not(tmp_path):
    def build(text, target):
        return small_models.build(tmp_path, text, None, "--target", target) / "source"

    build(small_models.LOOKUP, "cpp")
    source = build(small_models.PAIR, "cpp")
    assert not list(source.glob("kernels/*gather*"))
    assert not build(small_models.PAIR, "cpu").exists()
    (build(small_models.PAIR, "cpp") / "Makefile").write_text("mine")
    with pytest.raises(frit.Error, match="Makefile is not as a compile wrote it"):
        build(small_models.PAIR, "cpp")
    assert small_models.contents(build(small_models.PAIR, "cpu")) == {"Makefile": b"mine"}


def test_index_out_of_range_is_reported(tmp_path):
    model = frit.load(small_models.build(tmp_path, small_models.LOOKUP, None, "--target", "cpp"))
    np.testing.assert_equal(model.run({"ids": np.array([4, 0])})["found"], [5, 1])
    with pytest.raises(frit.Error, match="out of range"):
        model.run({"ids": np.array([1] * 40 + [5])})
