"""`frit verify`."""

import json
import re

import numpy as np
import pytest

import frit
import harness
import onnx_models
import small_models
from harness import run_frit

STEPS = """frit 1
dim n 1..64
entry main {
  %x = input f32[n, 24] name="x"
  %w = weight f32[24, 24] name="w"
  %normal = layer_norm(%x) epsilon=1e-5 @"norm"
  %product = matmul(%normal, %w) @"project"
  %bent = FUNCTION(%product) @"bend"
  %y = rms_norm(%bent) epsilon=1e-5 @"last"
  output y = %y
}
"""

CACHE = """frit 1
entry main {
  %row = input f32[1, 8] name="row"
  %position = input i64[1] name="position"
  %cache = state f32[4, 8] name="cache" initial="weight"
  %places = reindex(%position) i64[1, 8] indices=[$0]
  %bent = FUNCTION(%row) @"bend"
  %next = scatter(%cache, %places, %bent) axis=0 combine="replace" @"write"
  %y = abs(%row)
  output y = %y
  update cache = %next
}
"""


def verify(folder, text, artifact, *flags):
    environment = harness.shim_run_environment() if artifact.where == "shim" else None
    source = small_models.save(folder, text)
    return run_frit(
        "verify", source, "--artifact", artifact.folder, *flags, environment=environment
    )


def plant_fault(compile_model, text):
    """An artifact whose plan says `tanh` where its code computes `sin`."""
    artifact = compile_model(text.replace("FUNCTION", "sin"), no_fuse=text == STEPS)
    graphs = {name: x.replace("sin(", "tanh(") for name, x in artifact.plan["graphs"].items()}
    (artifact.folder / "plan.json").write_text(json.dumps(artifact.plan | {"graphs": graphs}))
    return artifact


# With a state, each kernel is checked.
JOINED = """frit 1
entry main {
  %x = input f32[1, 10, 10, 64] name="x"
  %last = state f32[1, 2, 2, 128] name="last" initial="zeros"
  %a = softmax(%x)
  %b = rms_norm(%x) epsilon=1e-5
  %joined = concat(%a, %b) axis=3
  %y = pool(%joined) combine="add" window=[7, 7] WINDOW
  %next = pool(%joined) combine="add" window=[9, 9] WINDOW
  output y = %y
  update last = %next
}
""".replace("WINDOW", "after=[0, 0] before=[0, 0] dilations=[1, 1] strides=[1, 1]")


@pytest.mark.parametrize("target", ["cpu"])
def test_the_parts_of_a_concat_are_checked_where_they_lie(compile_model, tmp_path):
    artifact = compile_model(JOINED)
    assert sum("gaps=1" in graph for graph in artifact.plan["graphs"].values()) == 2
    assert "It matches the reference" in verify(tmp_path, JOINED, artifact)


@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_a_right_model_passes(tmp_path, precision):
    source = small_models.save(tmp_path, STEPS.replace("FUNCTION", "tanh"))
    report = run_frit("verify", source, "--precision", precision, "--size", "n=9")
    assert "x: f32[9, 24]" in report
    error, allowed = map(float, re.search(r"y: error (\S+), of (\S+) allowed", report).groups())
    assert allowed / 1e4 < error < allowed


def test_the_first_wrong_kernel_is_named_with_its_layers(compile_model, tmp_path):
    artifact = plant_fault(compile_model, STEPS)
    with pytest.raises(
        frit.Error, match=r"diverge .* kernel 3, frit_kernel_sin_\w+ \(layers: bend\)"
    ):
        verify(tmp_path, STEPS.replace("FUNCTION", "tanh"), artifact)


def test_a_wrong_write_to_the_state_is_found(compile_model, tmp_path):
    right = CACHE.replace("FUNCTION", "tanh")
    assert "It matches" in verify(tmp_path, right, compile_model(right), "--fill", "position=3")
    with pytest.raises(frit.Error, match=r"diverge .*layers: .*bend"):
        verify(tmp_path, right, plant_fault(compile_model, CACHE))


@pytest.mark.parametrize("target", ["cpu"])
def test_a_mismatch_that_no_kernel_explains_is_told_apart(compile_model, tmp_path):
    artifact = compile_model(STEPS.replace("FUNCTION", "sin"))
    with pytest.raises(frit.Error, match="though no kernel does alone"):
        verify(tmp_path, STEPS.replace("FUNCTION", "tanh"), artifact)


def test_a_nan_is_traced_to_its_kernel(tmp_path):
    source = small_models.save(tmp_path, STEPS.replace("FUNCTION", "sqrt"))
    with pytest.raises(frit.Error, match=r"has a NaN.* the first comes from .*layers: .*bend"):
        run_frit("verify", source)
    np.save(tmp_path / "x.npy", np.full((2, 24), np.nan, np.float32))
    with pytest.raises(frit.Error, match="it comes from an input or a weight"):
        run_frit("verify", source, "--input", f"x={tmp_path / 'x.npy'}")


def test_ranges_fixed_sizes_and_states_are_the_artifacts(tmp_path):
    text = """(float[batch, width] x, float[width] past)
        => (float[batch, width] y, float[width] present) {
        y = Add(x, past)
        present = Cos(past)
    }"""
    source = onnx_models.save(onnx_models.parse(text), tmp_path)
    flags = ["--dim", "batch=2..5", "--dim", "width=3", "--state", "past=present"]
    run_frit("compile", source, *flags, "-o", tmp_path / "out", "--dump", tmp_path / "dump")
    for model, more in ((source, []), (source, flags), (tmp_path / "dump/model.frit", [])):
        report = run_frit("verify", model, "--artifact", tmp_path / "out", *more)
        assert "x: f32[5, 3]" in report and "It matches" in report
