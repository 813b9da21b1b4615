"""A user's layer, as an ONNX custom op from a plugin."""

import math
import re
import shutil
import subprocess

import numpy as np
import pytest

import frit
import harness
import onnx_models
from onnx_models import random_floats, relative_error
from plugins import ACME, LAYERS, kinds_of, parse

on_cpu = pytest.mark.parametrize("target", ["cpu"])

SNAKE_AFTER_MATMUL = """(float[n, 64] x) => (float[n, 48] y) {
    product = MatMul(x, w)
    y = acme.Snake<alpha = 1.5>(product)
}"""


def snake(x, alpha):
    return x + np.sin(alpha * x) ** 2 / alpha


def one_layer(layer, shape="5, 40"):
    return parse(f"(float[{shape}] x) => (float[] y) {{ y = {layer}(x) }}")


def box(x, radius):
    padded = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(radius, radius)] * 2)
    windows = np.lib.stride_tricks.sliding_window_view(padded, [2 * radius + 1] * 2, (-2, -1))
    return windows.sum((-2, -1))


@pytest.mark.parametrize(("precision", "tolerance"), [("f32", 1e-6), ("bf16", 1e-2)])
def test_a_pointwise_layer_is_a_matmuls_epilogue(compile_model, precision, tolerance):
    w = random_floats(64, 48, seed=1) / 8
    model = compile_model(
        parse(SNAKE_AFTER_MATMUL, w=w), plugin=ACME, dims={"n": (1, 64)}, precision=precision
    )
    assert [kernel["ops"] for kernel in model.plan["kernels"]] == [["matmul", "user_map"]]
    x = random_floats(37, 64)
    assert relative_error(model.run({"x": x})["y"], snake(x @ w.astype(float), 1.5)) < tolerance


def test_plain_halide_arithmetic_has_frits_special_values(compile_model):
    expected = {
        "relu": lambda x: np.maximum(x, 0),
        "zero": lambda x: x * 0,
        "exp": np.exp,
        "log": np.log,
        "tanh": np.tanh,
        "erf": np.vectorize(math.erf),
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "atan": np.arctan,
        "abs": np.abs,
        "clamp": lambda x: np.clip(x, -1, 1),
        "step": lambda x: x >= 0,
        "nan": np.isnan,
    }
    outputs = ", ".join(f"float[16] {name}" for name in expected)
    nodes = " ".join(f'{name} = test.Function<which = "{name}">(x)' for name in expected)
    model = compile_model(parse(f"(float[16] x) => ({outputs}) {{ {nodes} }}"), plugin=LAYERS)
    x = np.float32([np.nan, np.inf, -np.inf, -1e30, 1e30, 0, -0.0, 1e-20, *np.arange(-3.5, 4)])
    for name, actual in model.run({"x": x}).items():
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(actual, expected[name](x.astype(float)), 1e-6, err_msg=name)


def test_broadcasts_coordinates_and_several_outputs_stay_pointwise(compile_model):
    scale = random_floats(24, seed=1)
    graph = """(float[n, 24] x) => (int32[n, 24] whole, float[n, 24] rest) {
        tilted = test.Tilt<rises = 1>(x, scale)
        whole, rest = test.Split(tilted)
    }"""
    model = compile_model(parse(graph, scale=scale), plugin=LAYERS, dims={"n": (1, 9)})
    assert set(kinds_of(model)) == {"pointwise"}
    x = random_floats(7, 24) * 3
    tilted = x * scale + np.arange(7)[:, None] / 7
    outputs = model.run({"x": x})
    assert outputs["whole"].dtype == np.int32
    np.testing.assert_array_equal(outputs["whole"], np.floor(tilted))
    np.testing.assert_allclose(outputs["rest"], tilted % 1, atol=1e-5)


@on_cpu
def test_what_a_layer_makes_an_integer_is_not_narrowed(compile_model):
    graph = "(float[4] x) => (int32[4] y) { a = Neg(x) y = test.Split(a) }"
    model = compile_model(parse(graph), plugin=LAYERS, precision="bf16", no_fuse=True)
    x = np.float32([1001, -257, 3, 70001])
    np.testing.assert_array_equal(model.run({"x": x})["y"], -x)


def test_a_stencil_takes_in_its_neighbours(compile_model):
    graph = """(float[2, h, w] x) => (float[2, h, w] y) {
        grown = Exp(x)
        summed = test.Box<radius = 2>(grown)
        y = Sub(summed, x)
    }"""
    model = compile_model(parse(graph), plugin=LAYERS, dims={"h": (1, 80), "w": (1, 300)})
    assert [kernel["ops"] for kernel in model.plan["kernels"]] == [
        ["exp", "user_stencil", "subtract"]
    ]
    for shape in [(2, 1, 1), (2, 3, 9), (2, 35, 270)]:
        x = random_floats(*shape)
        assert relative_error(model.run({"x": x})["y"], box(np.exp(x), 2) - x) < 1e-6


def test_a_stencils_own_clamps_do_not_hide_its_window(compile_model):
    graph = "(float[64, 200] x) => (float[] y) { grown = Exp(x) y = test.Taps(grown) }"
    model = compile_model(parse(graph), plugin=LAYERS)
    assert kinds_of(model) == ["user_stencil"]
    x = random_floats(64, 200)
    padded = np.pad(np.exp(x.astype(float)), [(0, 0), (1, 1)])
    expected = padded[:, :-2] + 2 * padded[:, 1:-1] + 3 * padded[:, 2:]
    assert relative_error(model.run({"x": x})["y"], expected) < 1e-6


def test_reads_outside_an_input_repeat_its_edge(compile_model):
    graph = """(float[6] table, float[8] places) => (float[8] y) {
        y = test.Lookup(table, places)
    }"""
    table = random_floats(6)
    places = np.float32([2, 5, 6, -1, 1e30, -np.inf, np.nan, 3.9])
    y = compile_model(parse(graph), plugin=LAYERS).run({"table": table, "places": places})["y"]
    np.testing.assert_array_equal(y, table[[2, 5, 5, 0, 5, 0, 0, 3]])


def test_row_reductions_take_in_their_neighbours(compile_model):
    graph = """(float[3, n] x) => (float[3, n] y, float[3] z) {
        bent = Tanh(x)
        shares = test.Softmax(bent)
        y = Log(shares)
        grown = Exp(x)
        length = test.Length(grown)
        z = Neg(length)
    }"""
    model = compile_model(parse(graph), plugin=LAYERS, dims={"n": (1, 600)})
    assert sorted(kinds_of(model)) == ["user_reduce", "user_row"]
    for length in [1, 37, 600]:
        x = random_floats(3, length)
        outputs = model.run({"x": x})
        weights = np.exp(np.tanh(x.astype(float)))
        expected = np.log(weights / weights.sum(1, keepdims=True))
        np.testing.assert_allclose(outputs["y"], expected, atol=1e-5)
        assert relative_error(outputs["z"], -np.linalg.norm(np.exp(x.astype(float)), axis=1)) < 1e-6


def test_a_scan(compile_model):
    x = random_floats(5, 40)
    expected = x.copy()
    for index in range(1, 40):
        expected[:, index] = (expected[:, index] + expected[:, index - 1]) / 2
    y = compile_model(one_layer("test.Decay"), plugin=LAYERS).run({"x": x})["y"]
    np.testing.assert_array_equal(y, expected)


def test_a_scan_and_a_fold_down_the_columns(compile_model):
    model = compile_model(one_layer("test.Shares", "n, 37"), plugin=LAYERS, dims={"n": (1, 50)})
    for rows in [1, 50]:
        x = np.abs(random_floats(rows, 37))
        assert relative_error(model.run({"x": x})["y"], x.cumsum(0) / x.sum(0)) < 1e-6


@pytest.mark.parametrize(
    "layer", ["test.Shares", "acme.Smooth", "test.Box", "test.Softmax", "test.Length"]
)
def test_the_default_schedule_is_parallel_and_vectorised(tmp_path, layer):
    plugin = ACME if layer.startswith("acme") else LAYERS
    path = onnx_models.save(one_layer(layer, "512, 512"), tmp_path)
    frit.compile(path, plugin=plugin, dump=tmp_path / "dump")
    (loops,) = (path.read_text() for path in tmp_path.rglob("*.loops.txt"))
    assert "parallel" in loops
    assert re.search(r"input_0\[ramp\(", loops)


def test_a_layers_own_schedule_serves_its_target_alone(compile_model, target, tmp_path):
    model = compile_model(one_layer("test.Difference"), plugin=LAYERS, dump=tmp_path)
    x = random_floats(5, 40)
    np.testing.assert_array_equal(model.run({"x": x})["y"], np.diff(x, prepend=x[:, :1]))
    if target == "cpu":
        (loops,) = (path.read_text() for path in tmp_path.rglob("*.loops.txt"))
        assert "parallel" not in loops
        assert "ramp" not in loops


@on_cpu
@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ("test.Missing", "ONNX ops that Frit does not have: test.Missing"),
        ("test.Box<width = 3>", "in layer 'y': test.Box: .*no GeneratorParam named: width"),
        ("test.Tilt", "test.Tilt: it has 2 inputs, but is given 1"),
        ("test.WrongRank", r"gives 'y' the shape \[5, 40\], but it is defined with 1 axes"),
        ("test.SchedulesItself", "it schedules 'y' as it generates"),
        ("test.ReadsBuffer", "it reads a Buffer or an ImageParam"),
        ("test.Crashes", "ended by a signal"),
    ],
)
def test_a_wrong_layer_is_refused(compile_model, layer, message):
    with pytest.raises(frit.Error, match=message):
        compile_model(one_layer(layer), plugin=LAYERS)


@on_cpu
def test_a_shape_rule_refuses_in_its_own_words(compile_model):
    with pytest.raises(frit.Error, match=r"acme.Smooth: it needs \[..., time, channels\]"):
        compile_model(one_layer("acme.Smooth", "40"), plugin=ACME)


def test_python_takes_plugins_and_a_dump_reproduces_them(tmp_path):
    path = onnx_models.save(one_layer("acme.Snake<alpha = 2.0>"), tmp_path)
    x = random_floats(5, 40)
    y = frit.compile(path, plugin=[ACME, LAYERS], dump=tmp_path / "dump").run({"x": x})["y"]
    assert relative_error(y, snake(x.astype(float), 2)) < 1e-6

    dumped = tmp_path / "dump" / "model.frit"
    assert f"--plugin {ACME}" in dumped.read_text().splitlines()[0]
    np.testing.assert_array_equal(frit.compile(dumped, plugin=ACME).run({"x": x})["y"], y)
    with pytest.raises(frit.Error, match="no layer 'acme.Snake'; give the library"):
        frit.compile(dumped)


def test_a_changed_plugin_rebuilds_its_own_kernels_alone(tmp_path):
    graph = "(float[5, 40] x) => (float[] y) { s = Softmax(x) y = acme.Smooth(s) }"
    plugin = shutil.copy(ACME, tmp_path)
    path = onnx_models.save(parse(graph), tmp_path)

    def built():
        command = ["compile", path, "--plugin", plugin, "-o", tmp_path / "out"]
        report = harness.run_frit(*command, environment={"FRIT_CACHE_DIR": str(tmp_path / "cache")})
        return int(re.search(r"(\d+) built", report)[1])

    assert [built(), built()] == [2, 0]
    with open(plugin, "ab") as file:
        file.write(b"changed")
    assert built() == 1


def test_a_library_that_is_no_plugin_of_this_frit_is_refused(tmp_path):
    path = onnx_models.save(one_layer("acme.Snake"), tmp_path)

    def refusal(*plugins):
        with pytest.raises(frit.Error) as caught:
            frit.compile(path, plugin=plugins)
        return str(caught.value)

    version = harness.run_frit("--version").split()[1]
    older = tmp_path / "older.so"
    older.write_bytes(ACME.read_bytes().replace(f"{version}\0".encode(), b"0.0.9\0"))
    assert f"built against Frit 0.0.9, and this is Frit {version}" in refusal(older)

    empty = tmp_path / "empty.so"
    subprocess.run(["cc", "-shared", "-x", "c", "/dev/null", "-o", empty], check=True)
    assert "is no plugin" in refusal(empty)
    assert "cannot load" in refusal(path)
    assert "the layer 'acme.Snake' is in both" in refusal(ACME, shutil.copy(ACME, tmp_path))


def test_verify_checks_layers_of_every_class(tmp_path):
    graph = """(float[n, 24] x) => (float[] y, int32[] whole) {
        tilted = test.Tilt(x, scale)
        summed = test.Box(tilted)
        shares = test.Softmax(summed)
        y = test.Length(shares)
        whole, rest = test.Split(x)
    }"""
    path = onnx_models.save(parse(graph, scale=random_floats(24)), tmp_path)
    report = harness.run_frit("verify", path, "--plugin", LAYERS, "--dim", "n=1..9")
    assert 0 < float(re.search(r"y: error (\S+),", report)[1]) < 1e-5
    assert "It matches the reference" in report


def test_verify_finds_a_layer_that_loses_its_accuracy(tmp_path):
    path = onnx_models.save(one_layer('test.Function<which = "cancel">'), tmp_path)
    with pytest.raises(frit.Error, match=r"first to diverge .*user_map.*\(layers: y\)"):
        harness.run_frit("verify", path, "--plugin", LAYERS)
