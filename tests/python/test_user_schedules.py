"""A user's schedule, chosen by a directive of the text form."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import frit
import harness
from onnx_models import random_floats, relative_error
from plugins import LAYERS, SCHEDULES

on_cpu = pytest.mark.parametrize("target", ["cpu"])

LINEAR = """frit 1
dim rows 1..5000
entry main {
  %x = input f32[rows, 43] name="x"
  %w = weight f32[43, 50] name="w"
  %p = matmul(%x, %w) @"up"
  %y = tanh(%p) @"act"
  output y = %y
}
"""
WEIGHT = random_floats(43, 50, seed=1) / 8


def save(folder, schedule, text=LINEAR, layer="up", target="cpu"):
    path = folder / "model.frit"
    path.write_text(f'{text}schedule("{layer}") name="{schedule}" target="{target}"\n')
    save_file({"w": WEIGHT}, folder / "model.safetensors")
    return path


@pytest.fixture
def scheduled(compile_model, target, tmp_path):
    def compile_with(schedule, text=LINEAR, layer="up"):
        path = save(tmp_path, schedule, text, layer, target)
        return compile_model(path, plugin=SCHEDULES, dump=tmp_path / "dump")

    return compile_with


def dumped(tmp_path, pattern):
    (path,) = (tmp_path / "dump").rglob(pattern)
    return path.read_text()


def assert_linear(model):
    for rows in [1, 13, 64]:
        x = random_floats(rows, 43)
        y = model.run_apart({"x": x})["y"]
        assert relative_error(y, np.tanh(x @ WEIGHT.astype(float))) < 1e-6


@on_cpu
@pytest.mark.parametrize(
    ("schedule", "packed"),
    [("register_tiles", "f32[3, 43, 24]"), ("along_depth", "f32[6, 50, 8]"), ("plain_tiles", "")],
)
def test_a_schedule_packs_weights_and_keeps_values(scheduled, tmp_path, schedule, packed):
    assert_linear(scheduled(schedule))
    kernel = dumped(tmp_path, "frit_kernel_matmul*.frit")
    assert f'schedule="{schedule}"' in kernel
    assert f"input {packed}" in kernel


def test_records_set_a_schedules_parameter(tmp_path):
    records = tmp_path / "chosen.records"
    records.write_text('frit-records 1\nlayer "up" cpu rows=8\n')
    path, folder = save(tmp_path, "register_tiles"), tmp_path / "artifact"
    frit.compile(path, plugin=SCHEDULES, records=records, dump=tmp_path / "dump", output=folder)
    assert_linear(harness.Artifact(folder))
    assert "float32 * 24 * 8]" in dumped(tmp_path, "frit_kernel_matmul*.loops.txt")


def test_the_tuner_tries_a_schedules_own_parameters_alone(tmp_path):
    path = save(tmp_path, "register_tiles")
    records = tmp_path / "tuned.records"
    harness.run_frit("tune", path, "--plugin", SCHEDULES, "--size", "rows=48", "-o", records)
    _, *trials = map(json.loads, records.with_suffix(".records.log").read_text().splitlines())
    assert not any("failure" in trial for trial in trials)
    assert {name for trial in trials for name in trial["settings"]} == {"rows"}
    assert {trial["settings"].get("rows", 6) for trial in trials} == {4, 6, 8}

    (kernel,) = frit.compile(path, plugin=SCHEDULES, records=records).plan["kernels"]
    assert f"kernel {kernel['symbol']} " in records.read_text()


@pytest.mark.parametrize("target", ["cuda"])
@pytest.mark.parametrize(
    ("schedule", "sign"),
    [("thread_each", "__launch_bounds__(96"), ("shared_tiles", "(frit_shared")],
)
def test_a_schedule_for_cuda(scheduled, compile_model, tmp_path, schedule, sign):
    model = scheduled(schedule)
    if not compile_model.replay:
        assert sign in dumped(tmp_path, "frit_kernel_matmul*.cu")
    assert_linear(model)


@on_cpu
def test_a_tail_never_computes_an_element_twice_in_place(scheduled):
    text = """frit 1
    entry main {
      %x = input f32[21] name="x"
      %a = exp(%x) @"first"
      %b = negate(%a) @"second"
      %y = tanh(%b)
      output y = %y
    }
    boundary("first")
    boundary("second")
    """
    model = scheduled("overlapping", text, layer="second")
    assert [kernel["in_place"] for kernel in model.plan["kernels"]] == [False, True, False]
    x = random_floats(21)
    assert relative_error(model.run({"x": x})["y"], np.tanh(-np.exp(x.astype(float)))) < 1e-6


def test_rfactor_splits_the_sum_of_a_users_layer(tmp_path):
    path = tmp_path / "model.frit"
    path.write_text("""frit 1
    entry main {
      %x = input f32[3, 100] name="x"
      %y = user_reduce(%x) f32[3] class="test.Length" output=0 @"length"
      output y = %y
    }
    schedule("length") name="split_sum" target="cpu"
    """)
    x = random_floats(3, 100)
    x[2, 7] = np.nan
    y = frit.compile(path, plugin=[LAYERS, SCHEDULES]).run({"x": x})["y"]
    np.testing.assert_allclose(y, np.linalg.norm(x.astype(float), axis=1), 1e-6)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("unknown_var", "vectorize: .*nowhere"),
        ("races", "parallel: .*race condition"),
        ("bad_level", r"invalid location: sum.compute_at\(output, nowhere\)"),
        ("open_vector", "Can only vectorize for loops over a constant extent"),
        ("short_bound", "bound_extent: it gives 'sum' less along 'column'"),
        ("long_output", "bound: the output's 'column' runs from 0 to 50"),
        ("asynchronous", "async: on 'sum'"),
        ("unknown_role", "func: the group has no 'scores'; it has left, product, right, sum"),
        ("bad_pack", "pack: a panel runs along"),
        ("thread_each", "gpu_blocks or gpu_threads: 'output'"),
        ("absent", "there is no schedule 'absent'; the plugins have 'along_depth', "),
    ],
)
def test_an_illegal_schedule_names_its_group_and_directive(tmp_path, schedule, message):
    with pytest.raises(frit.Error, match=f"'up', 'act' under the schedule '{schedule}'.*{message}"):
        frit.compile(save(tmp_path, schedule), plugin=SCHEDULES)


@pytest.mark.parametrize("target", ["cuda"])
def test_a_cpus_schedule_is_illegal_on_cuda(scheduled):
    with pytest.raises(
        frit.Error, match="'up', 'act' under .*parallel: 'output' is scheduled for CUDA"
    ):
        scheduled("plain_tiles")


@on_cpu
def test_a_scheduled_convolution_keeps_its_plain_algorithm(compile_model, tmp_path):
    """By default, this one would go through Winograd's transforms."""
    text = """frit 1
    entry main {
      %x = input f32[1, 20, 20, 32] name="x"
      %w = weight f32[3, 3, 32, 32] name="w"
      %y = convolution(%x, %w) groups=1 strides=[1,1] dilations=[1,1] before=[1,1] after=[1,1] @c
      output y = %y
    }
    schedule("c") name="register_tiles" target="cpu"
    """
    (tmp_path / "model.frit").write_text(text)
    x, w = random_floats(1, 20, 20, 32), random_floats(3, 3, 32, 32, seed=1)
    save_file({"w": w}, tmp_path / "model.safetensors")
    y = compile_model(tmp_path / "model.frit", plugin=SCHEDULES).run_apart({"x": x})["y"]
    padded = np.pad(x[0].astype(float), [(1, 1), (1, 1), (0, 0)])
    patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1))
    assert relative_error(y[0], np.einsum("yxcij,ijcf->yxf", patches, w)) < 1e-6
