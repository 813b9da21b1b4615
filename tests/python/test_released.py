"""What users made with the first release still works. Its compiler wrote `released/*`."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import frit
import harness
import small_models
from harness import run_frit
from onnx_models import oracle, parse, random_floats, relative_error
from projects import run
from small_models import whole_numbers

RELEASE = "03f01e8"
RELEASED = Path(__file__).parent / "released"

# What network.frit was imported from.
NETWORK = """(float[batch, 2, 6, 6] image, int64[batch, 9] ids) => (float[batch, 9, 8] y) {
  features = Conv<pads = [1, 1, 1, 1]>(image, filters)
  pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(features)
  shape = Constant<value = int64[3] {0, 8, 9}>()
  flat = Reshape(pooled, shape)
  patches = Transpose<perm = [0, 2, 1]>(flat)
  tokens = Gather(table, ids)
  sum = Add(patches, tokens)
  x = LayerNormalization(sum, gain)
  scores = MatMul(x, flat)
  attention = Softmax(scores)
  mixed = MatMul(attention, x)
  axis = Constant<value = int64 {1}>()
  running = CumSum(mixed, axis)
  y = Erf(running)
}"""
WEIGHTS = {
    "filters": random_floats(8, 2, 3, 3, seed=1) / 4,
    "table": random_floats(20, 8, seed=2),
    "gain": random_floats(8, seed=3) / 4,
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The release's runtime and headers, from this repository's history."""
    folder = tmp_path_factory.mktemp("release")
    command = ["git", "archive", "-o", folder / "files.tar", RELEASE, "src/runtime", "include"]
    if subprocess.run(command, cwd=harness.ROOT, capture_output=True, check=False).returncode != 0:
        pytest.skip("this copy has no history")
    run("tar", "xf", "files.tar", folder=folder)
    return folder


def test_graph_opens_whole_and_computes_the_same(compile_model, tmp_path):
    source = small_models.save(tmp_path, (RELEASED / "network.frit").read_text(), WEIGHTS)
    inputs = {"image": random_floats(3, 2, 6, 6), "ids": np.arange(27).reshape(3, 9) % 20}
    expected = oracle(parse(NETWORK, **WEIGHTS))(inputs)["y"]
    assert relative_error(compile_model(source).run(inputs)["y"], expected) < 1e-5


def test_graph_prints_as_it_was_read(tmp_path):
    run_frit(
        "compile", RELEASED / "network.frit", "-o", tmp_path / "out", "--dump", tmp_path / "dump"
    )
    _, printed = (tmp_path / "dump" / "model.frit").read_text().split("\n", 1)
    assert printed == (RELEASED / "network.frit").read_text()


@pytest.mark.full
def test_artifact_loads(release, tmp_path):
    """Its plan and its runtime are the release's. Its one kernel, which is private, is in C."""
    shutil.copy(RELEASED / "plan.json", tmp_path)
    runtime = release / "src" / "runtime"
    sources = [
        *runtime.glob("*.cpp"),
        *runtime.glob("cpu/*.cpp"),
        *runtime.glob("support/[!c]*.cpp"),
    ]
    run("cc", "-c", "-fPIC", RELEASED / "image.c", folder=tmp_path)
    flags = [
        "-std=c++20",
        "-shared",
        "-fPIC",
        "-fopenmp",
        f"-I{release}/src",
        f"-I{release}/include",
    ]
    run("c++", *flags, *sources, "image.o", "-o", "libmodel.so", folder=tmp_path)

    x, scale = whole_numbers(5, 4), whole_numbers(4, seed=1)
    safetensors.numpy.save_file({"scale": scale}, tmp_path / "weights.safetensors")
    np.testing.assert_equal(frit.load(tmp_path).run({"x": x})["y"], x * scale)
    np.testing.assert_equal(frit.load(tmp_path, {"scale": -scale}).run({"x": x})["y"], -x * scale)
    np.testing.assert_equal(harness.Artifact(tmp_path).run_apart({"x": x})["y"], x * scale)
    assert "multiply" in run_frit("explain", tmp_path)
    assert "median" in run_frit("bench", tmp_path)


def test_program_with_the_released_header_calls_a_new_artifact(release, tmp_path):
    weights = {"scale": whole_numbers(4, seed=1)}
    folder = small_models.build(tmp_path, (RELEASED / "scale.frit").read_text(), weights)
    (release / "include" / "model.h").write_text(
        '#include "frit/runtime.h"\nconst frit_api *model_api(uint32_t version);\n'
        "enum { MODEL_ENTRY_MAIN = 0, MODEL_MAIN_INPUTS = 1 };\n"
    )
    caller = Path(__file__).parent / "programs" / "call_with_files.c"
    libraries = [folder / "libmodel.so", f"-Wl,-rpath,{folder}"]
    run("cc", f"-I{release}/include", caller, *libraries, "-o", "call", folder=tmp_path)
    (x := whole_numbers(5, 4)).tofile(tmp_path / "x")
    run("./call", folder / "weights.safetensors", "y", "x", "float32", 5, 4, folder=tmp_path)
    np.testing.assert_equal(np.fromfile(tmp_path / "y", np.float32), (x * weights["scale"]).ravel())
