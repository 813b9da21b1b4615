"""What users made with commit 6000799 still works. Its compiler wrote `released/*`."""

import copy
import fcntl
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import frit
import harness
import small_models
from harness import run_frit
from onnx_models import oracle, parse, random_floats, relative_error
from projects import TOOLS, run
from small_models import contents, whole_numbers

RELEASE = "6000799"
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
# The weights in `released`.
SCALE = np.float32([1, -2, 3, 4])


def extract(folder, *paths):
    """The release's files, from this repository's history."""
    command = ["git", "archive", "-o", folder / "files.tar", RELEASE, *paths]
    if subprocess.run(command, cwd=harness.ROOT, capture_output=True, check=False).returncode != 0:
        pytest.skip("this copy has no history")
    run("tar", "xf", "files.tar", folder=folder)


def build_release(folder):
    """Its compiler alone, unoptimised, against the Halide of this build."""
    extract(folder)
    settings = (harness.BUILD / "CMakeCache.txt").read_text()
    found = re.findall(
        r"^(?:Halide_DIR|HalideHelpers_DIR|CMAKE_MAKE_PROGRAM):.*", settings, re.MULTILINE
    )
    own = ["CMAKE_BUILD_TYPE=None", "FRIT_BUILD_PYTHON=OFF", "FRIT_AARCH64_COMPILER=OFF"]
    options = [f"-D{option}" for option in (*found, *own, f"Python3_EXECUTABLE={sys.executable}")]
    run(TOOLS / "cmake", "-S", ".", "-B", "build", "-G", "Ninja", *options, folder=folder)
    run(TOOLS / "cmake", "--build", "build", "--target", "frit", "frit-worker", folder=folder)


@pytest.fixture(scope="module")
def released_frit():
    """Runs the release's `frit`, which is built once and kept."""
    folder = harness.BUILD / f"release-{RELEASE}"
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "built").exists():
            build_release(folder)
            (folder / "built").touch()
    cache = {"FRIT_CACHE_DIR": str(folder / "cache")}
    return lambda *arguments: run(folder / "build/bin/frit", *arguments, environment=cache)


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


@pytest.mark.parametrize("version", [1, 2])
def test_records_are_read_and_tuned_further(tmp_path, version):
    for file in RELEASED.glob(f"version{version}.records*"):
        shutil.copy(file, tmp_path)
    records = tmp_path / f"version{version}.records"
    earlier = records.read_text().splitlines()
    command = [RELEASED / "scale.frit", "--records", records]
    run_frit("tune", *command, "--size", "rows=3", "--candidates=1", "--budget=1", "-o", records)
    heading, *lines = records.read_text().splitlines()
    assert heading == "frit-records 2"
    assert {line.split()[1] for line in earlier[1:]} <= {line.split()[1] for line in lines}
    run_frit("compile", *command, "-o", tmp_path / "out")


def test_plan_and_weights_open_and_a_compile_knows_whose_they_are(tmp_path):
    for name in ("plan.json", "weights.safetensors"):
        shutil.copy(RELEASED / name, tmp_path)
    assert "ops: multiply" in run_frit("explain", tmp_path)
    run_frit("compile", RELEASED / "scale.frit", "-o", tmp_path)
    assert not (tmp_path / "weights.safetensors").exists()
    x = whole_numbers(5, 4)
    model = frit.load(tmp_path, RELEASED / "weights.safetensors")
    np.testing.assert_equal(model.run({"x": x})["y"], x * SCALE)

    shutil.copy(RELEASED / "plan.json", tmp_path)
    safetensors.numpy.save_file({"scale": -SCALE}, tmp_path / "weights.safetensors")
    run_frit("compile", RELEASED / "scale.frit", "-o", tmp_path)
    np.testing.assert_equal(frit.load(tmp_path).run({"x": x})["y"], -x * SCALE)


def test_launches_of_a_plan_become_commands(tmp_path):
    """The page's arena is traced through the program, in which a GEMM may go to cuBLASLt."""
    shutil.copy(RELEASED / "cublas_plan.json", tmp_path / "plan.json")
    run_frit("explain", tmp_path, "--html", tmp_path / "page.html")
    assert "6 kB, from kernel 1 to 2" in (tmp_path / "page.html").read_text()

    plan = json.loads((tmp_path / "plan.json").read_text())
    plan["program"]["entries"][0]["steps"][3] = ["multiply", 0, 10**6]
    for damaged in (plan, plan | {"program": 3}):
        (tmp_path / "plan.json").write_text(json.dumps(damaged))
        with pytest.raises(frit.Error, match=r"plan\.json is damaged"):
            run_frit("explain", tmp_path, "--html", tmp_path / "page.html")


def test_convolution_whose_filters_have_only_their_winograd_transform(tmp_path):
    shutil.copy(RELEASED / "winograd_plan.json", tmp_path / "plan.json")
    run_frit("explain", tmp_path, "--html", tmp_path / "page.html")
    assert "convolution" in (tmp_path / "page.html").read_text()

    text = """frit 1
    entry main {
      %x = input f32[1, 4, 4, 16] name="x"
      %w = weight f32[4, 4, 16, 16] name="w"
      %y = convolution(%x, %w) winograd=2 groups=1 strides=[1,1] dilations=[1,1] PADDING
      output y = %y
    }""".replace("PADDING", "before=[0,0] after=[0,0]")
    x, taps = whole_numbers(1, 4, 4, 16), whole_numbers(3, 3, 16, 16, seed=1)
    transform = np.float32([[-1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
    weights = {"w": np.einsum("ai,bj,ijcf->abcf", transform, transform, taps, order="C")}
    (tmp_path / "new").mkdir()
    model = frit.load(small_models.build(tmp_path / "new", text, weights))
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))
    np.testing.assert_equal(model.run({"x": x})["y"], np.einsum("nhwcij,ijcf->nhwf", windows, taps))


@pytest.mark.full
def test_artifact_loads(released_frit, tmp_path):
    source = small_models.save(tmp_path, (RELEASED / "network.frit").read_text(), WEIGHTS)
    released_frit("compile", source, "-o", folder := tmp_path / "out")
    inputs = {"image": random_floats(3, 2, 6, 6), "ids": np.arange(27).reshape(3, 9) % 20}
    expected = oracle(parse(NETWORK, **WEIGHTS))(inputs)["y"]
    models = [frit.load(folder), frit.load(folder, WEIGHTS), copy.deepcopy(frit.load(folder))]
    for call in (*(model.run for model in models), harness.Artifact(folder).run_apart):
        assert relative_error(call(inputs)["y"], expected) < 1e-5
    assert "convolution" in run_frit("explain", folder)
    run_frit("explain", folder, "--html", tmp_path / "page.html")
    assert "frit_kernel_convolution" in run_frit("bench", folder, "--kernels", "--threads=1")
    assert "It matches" in run_frit("verify", source, "--artifact", folder)


@pytest.mark.full
def test_artifact_keeps_its_state(released_frit, tmp_path):
    source = small_models.save(tmp_path, small_models.COUNTER, small_models.COUNTER_WEIGHTS)
    released_frit("compile", source, "-o", tmp_path / "out")
    model, ones = frit.load(tmp_path / "out"), {"x": np.ones(4, np.float32)}
    assert [model.run(ones)["sum"][0], model.fork().run(ones)["sum"][0]] == [11, 12]
    model.reset()
    assert model.run(ones)["sum"][0] == 11
    with pytest.raises(frit.Error, match="state 'calls' is not zeros"):
        frit.load(tmp_path / "out", small_models.COUNTER_WEIGHTS | {"calls": np.array(3)})


@pytest.mark.full
def test_artifact_and_dump_are_replaced_but_for_the_users_files(released_frit, tmp_path):
    source = small_models.save(tmp_path, (RELEASED / "scale.frit").read_text(), {"scale": SCALE})
    command = ["compile", source, "-o", tmp_path / "old/out", "--dump", tmp_path / "old/dump"]
    released_frit(*command, "--target", "cpp", "--name", "first")
    mine = {"out/source/main.cpp": b"a", "dump/kernels/notes.txt": b"b"}
    for name, text in mine.items():
        (tmp_path / "old" / name).write_bytes(text)
    run_frit(*command)
    run_frit("compile", source, "-o", tmp_path / "new/out", "--dump", tmp_path / "new/dump")
    assert contents(tmp_path / "old") == contents(tmp_path / "new") | mine


def test_program_with_the_released_header_calls_a_new_artifact(tmp_path):
    weights = {"scale": whole_numbers(4, seed=1)}
    folder = small_models.build(tmp_path, (RELEASED / "scale.frit").read_text(), weights)
    extract(tmp_path, "include")
    (tmp_path / "include" / "model.h").write_text(
        '#include "frit/runtime.h"\nconst frit_api *model_api(uint32_t version);\n'
        "enum { MODEL_ENTRY_MAIN = 0, MODEL_MAIN_INPUTS = 1 };\n"
    )
    caller = Path(__file__).parent / "programs" / "call_with_files.c"
    libraries = [folder / "libmodel.so", f"-Wl,-rpath,{folder}"]
    run("cc", "-Iinclude", caller, *libraries, "-o", "call", folder=tmp_path)
    (x := whole_numbers(5, 4)).tofile(tmp_path / "x")
    run("./call", folder / "weights.safetensors", "y", "x", "float32", 5, 4, folder=tmp_path)
    np.testing.assert_equal(np.fromfile(tmp_path / "y", np.float32), (x * weights["scale"]).ravel())
