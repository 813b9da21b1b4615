"""Modules compiled ahead of time."""

import collections
import copy
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import frit
from frit._torch.capture import capture_file
from harness import run_frit
from torch_models import (
    LAYER_ERROR,
    CachedAttention,
    Function,
    assert_matches,
    launches,
    seeded,
)

ROWS = {"dims": {"rows": (1, 9)}, "dynamic_axes": {"input": {0: "rows"}}}


Pair = collections.namedtuple("Pair", ["total", "rows"])


def perceptron():
    return nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.LayerNorm(16))


def test_one_artifact_serves_a_range_from_an_example_of_one_row(tmp_path):
    module = seeded(perceptron)
    model = frit.compile(module, (torch.randn(1, 8),), output=tmp_path, **ROWS)
    for rows in (1, 2, 9):
        assert_matches(model, module, torch.randn(rows, 8), error=LAYER_ERROR)
    assert_matches(model, module, input=torch.randn(8, 5).T, error=LAYER_ERROR)
    with pytest.raises(frit.Error, match="rows"):
        model(torch.randn(10, 8))
    assert len(model.plan["kernels"]) == 2
    saved = load_file(tmp_path / "weights.safetensors")
    torch.testing.assert_close(saved, dict(module.state_dict()), rtol=0, atol=0)


def test_a_module_on_the_meta_device_takes_its_weights_at_load(tmp_path):
    with torch.device("meta"):
        empty = perceptron()
    model = frit.compile(empty, (torch.randn(2, 8),), output=tmp_path, **ROWS)
    with pytest.raises(frit.Error, match="has no weights"):
        model(torch.randn(2, 8))
    module = seeded(perceptron)
    assert_matches(frit.load(tmp_path, module.state_dict()), module, torch.randn(3, 8))


class Nested(nn.Module):
    def forward(self, pair, *, scale, extras):
        total = (pair[0] + pair[1]) * scale + extras["shift"]
        return {"pair": Pair(total, total.shape[0]), "rest": [pair[0], None, (total, 2.5)]}


def test_inputs_and_outputs_keep_their_structure_after_a_load(tmp_path):
    def inputs(rows):
        pair = [torch.randn(rows, 4), torch.randn(rows, 4)]
        return {"pair": pair, "scale": 3, "extras": {"shift": torch.randn(4)}}

    axes = {"pair_0": {0: "rows"}, "pair_1": {0: "rows"}}
    frit.compile(Nested(), inputs(2), dims={"rows": (1, 9)}, dynamic_axes=axes, output=tmp_path)
    model = frit.load(tmp_path)
    given = inputs(5)
    assert_matches(model, Nested(), **given)
    pair = given.pop("pair")
    assert model(pair, **given)["pair"].rows == 5
    for change, message in [
        ({"scale": 4}, "'scale' was compiled as the constant 3, but is 4"),
        ({"extras": {}}, r"'extras' must be a dict with the items \['shift'\]"),
        ({"other": 1}, r"no input 'other'; the model takes: pair, \*, scale, extras"),
    ]:
        with pytest.raises(frit.Error, match=message):
            model(pair, **given | change)
    with pytest.raises(frit.Error, match="'extras' is missing"):
        model(pair)


def test_mutated_buffers_are_state_for_prompts_and_single_tokens():
    fresh = seeded(CachedAttention)
    fresh.keys.zero_()
    module = copy.deepcopy(fresh)
    model = frit.compile(
        fresh,
        (torch.randn(1, 4, 32), torch.arange(4)),
        dims={"tokens": (1, 8)},
        dynamic_axes={"x": {1: "tokens"}, "positions": {0: "tokens"}},
    )
    assert [state["name"] for state in model.plan["states"]] == ["keys", "values"]
    assert len(launches(model, "scatter")) == 2
    assert not launches(model, "pointwise")
    assert "keys" not in [weight["name"] for weight in model.plan["weights"]]
    assert len(launches(model, "attention")) == 1

    def step(model, module, start, count):
        inputs = torch.randn(1, count, 32), torch.arange(start, start + count)
        with torch.no_grad():
            torch.testing.assert_close(model(*inputs), module(*inputs))

    step(model, module, 0, 5)
    other = model.fork(), copy.deepcopy(module)
    for position in (5, 6):
        step(model, module, position, 1)
        step(*other, position, 1)
    model.reset()
    step(model, fresh, 7, 1)


def test_every_missing_op_is_listed_with_its_line():
    module = Function(lambda x: (x.erfinv().lgamma() + 1, x.signbit()))
    with pytest.raises(frit.Error) as refusal:
        frit.compile(module, (torch.randn(4),))
    for op in ("aten.erfinv", "aten.lgamma", "aten.signbit"):
        assert f"  {op}, at " in str(refusal.value)


def test_a_branch_on_data_is_refused_with_the_line_and_the_way_out():
    module = Function(lambda x: x + 1 if x.sum() > 0 else x)
    with pytest.raises(frit.Error, match=r"(?s)test_torch_export.py:\d+: module = .*torch.where"):
        frit.compile(module, (torch.randn(4),))


def test_a_range_that_the_code_does_not_serve_is_refused():
    module = Function(lambda x: x + 1 if x.shape[0] > 4 else x - 1)
    with pytest.raises(frit.Error, match="(?s)rows.*Change `dims`"):
        frit.compile(
            module, (torch.randn(2, 8),), dims=ROWS["dims"], dynamic_axes={"inputs_0": {0: "rows"}}
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"example_inputs": None}, "a module needs example_inputs"),
        ({"example_inputs": {"y": torch.ones(1, 8)}}, "do not fit forward"),
        ({"dims": {}}, "'rows' needs a range"),
        ({"dims": {"rows": (3, 2)}}, "1 <= min <= max"),
        ({"dynamic_axes": {}}, "dims has 'rows'"),
        ({"dynamic_axes": {"x": {0: "rows"}}}, "the inputs are: input"),
        ({"dynamic_axes": {"input": {2: "rows"}}}, "no axis 2"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(frit.Error, match=message):
        frit.compile(perceptron(), **{"example_inputs": (torch.ones(2, 8),), **ROWS, **options})


@pytest.fixture
def exported(tmp_path):
    shapes = [{0: torch.export.Dim("rows", max=20)}]
    program = torch.export.export(seeded(perceptron), (torch.randn(2, 8),), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "model.pt2")
    return tmp_path / "model.pt2"


@pytest.mark.full
def test_the_command_compiles_an_exported_file(exported, tmp_path):
    run_frit("compile", exported, "-o", tmp_path / "out")
    model = frit.load(tmp_path / "out")
    assert model.plan["entries"][0]["dims"] == {"input_0": [1, 20]}
    assert_matches(model, seeded(perceptron), torch.randn(20, 8))


def test_an_exported_range_can_be_narrowed_but_not_widened(exported):
    assert list(capture_file(exported, {"input_0": (3, 5)}).symbols.values()) == [
        ("input_0", (3, 5))
    ]
    with pytest.raises(frit.Error, match=r"'input_0' was exported for 1\.\.20"):
        capture_file(exported, {"input_0": (1, 21)})
    with pytest.raises(frit.Error, match="no dimension 'rows'; it has: input_0"):
        capture_file(exported, {"rows": (1, 2)})


def test_a_file_that_holds_for_only_some_sizes_is_refused(tmp_path):
    module = Function(lambda x: x + 1 if x.shape[0] % 2 else x - 1)
    shapes = [({0: torch.export.Dim.AUTO},)]
    path = tmp_path / "even.pt2"
    torch.export.save(torch.export.export(module, (torch.ones(4),), dynamic_shapes=shapes), path)
    with pytest.raises(frit.Error, match="fails at inputs_0_0=3"):
        capture_file(path, {})
    assert capture_file(path, {"inputs_0_0": (6, 6)}).positional == 1


@pytest.mark.full
def test_the_command_passes_on_what_python_refuses(exported):
    exported.write_text("not an archive")
    with pytest.raises(frit.Error, match="^cannot read .* as a file of torch.export.save"):
        frit.compile(exported)


def test_slices_hold_down_to_one_element():
    module = Function(lambda x: (x[:, 1:] * 2, x[:, -1], x[:, ::2] + 1))
    axes = {"inputs_0": {1: "rows"}}
    model = frit.compile(module, torch.ones(2, 8), dims=ROWS["dims"], dynamic_axes=axes)
    for length in (1, 2, 3, 9):
        x = torch.randn(2, length)
        torch.testing.assert_close(model(x), module(x))


def test_importing_frit_does_not_import_torch():
    code = "import frit, sys; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
