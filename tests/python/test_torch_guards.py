"""What a trace assumed of its sizes holds at every size that an artifact accepts."""

import pytest
import sympy
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._sympy.functions import FloorDiv, Mod

import frit
from frit._torch.capture import capture_file, capture_modules
from frit._torch.guards import Guard, Unproved, counterexample
from torch_architectures import ARCHITECTURES
from torch_models import Function, assert_matches, seeded

ROWS = {"dims": {"rows": (1, 9)}, "dynamic_axes": {"inputs_0": {0: "rows"}}}
BOTH = {
    "dims": {"rows": (1, 9), "columns": (1, 20)},
    "dynamic_axes": {"inputs_0": {0: "rows", 1: "columns"}},
}


def special_sizes(module, inputs, options):
    entries = capture_modules(module, inputs, options["dims"], options["dynamic_axes"])
    return [dict(sizes) for sizes in entries["main"].specializations]


def branches(x):
    rows, columns = x.shape
    y = x + 10 if rows > 1 else x * torch.tensor([3.0])
    return (y.cumsum(1) if rows * columns > 1 else -y), rows


def test_a_branch_at_size_one_gets_kernels_of_its_own():
    model = frit.compile(Function(branches), torch.ones(3, 3), specialize={"columns": 5}, **BOTH)
    assert model.plan["entries"][0]["specializations"][-1] == {"columns": 5}
    for shape in (1, 1), (1, 5), (4, 1), (2, 5), (9, 20):
        x = torch.randn(shape)
        torch.testing.assert_close(model(x), branches(x))


class Decoder(nn.Module):
    """As is common, it needs no mask for one token."""

    def __init__(self):
        super().__init__()
        self.project = nn.Linear(8, 8)
        self.register_buffer("total", torch.ones(8))

    def forward(self, x):
        x, length = self.project(x), x.shape[0]
        scores = x @ x.T
        if length > 1:
            scores = scores + torch.full((length, length), -torch.inf).triu(1)
        self.total += x.sum(0)
        return scores.softmax(-1) @ x + self.total


def test_special_sizes_share_the_weights_and_the_state():
    module = seeded(Decoder)
    axes = {"x": {0: "rows"}}
    model = frit.compile(module, torch.ones(3, 8), dims=ROWS["dims"], dynamic_axes=axes)
    assert [entry["name"] for entry in model.plan["entries"]] == ["main"]
    assert {port["name"] for port in model.plan["weights"]} == module.state_dict().keys()
    for length in 4, 1, 1, 2:
        x = torch.randn(length, 8)
        with torch.no_grad():
            torch.testing.assert_close(model(x), module(x))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.squeeze(0).sum(0, keepdim=True).sum().expand(2),
        lambda x: x[1:].squeeze(0).softmax(0).square().sum(),
        lambda x: F.interpolate(x.T[None], x.shape[0], mode="linear", align_corners=True),
    ],
    ids=["squeeze", "derived", "corners"],
)
def test_ops_that_mean_something_else_at_size_one(function):
    model = frit.compile(Function(function), torch.ones(3, 4), **ROWS)
    for rows in 1, 2, 3:
        x = torch.randn(rows, 4)
        torch.testing.assert_close(model(x), function(x))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.squeeze(0) * 2, "at rows=1 the module's results are not of the form"),
        (lambda x: x[:2] * 2, r"their shapes are \[\[1, 4\]\]"),
        (lambda x: x[:2].mean(0), "reaches 1, outside the extent rows"),
        (lambda x: x[1] * 2, "cannot capture the module at rows=1"),
        (lambda x: (x + 1, (x.shape[0] == 1 and "one") or "more"), "at rows=1"),
    ],
)
def test_a_size_one_that_no_artifact_can_serve_is_refused(function, message):
    with pytest.raises(frit.Error, match=message):
        frit.compile(Function(function), torch.ones(3, 4), **ROWS)


def test_a_branch_on_two_sizes_is_refused():
    module = Function(lambda x: x + 1 if x.shape[0] * x.shape[1] != 35 else x)
    with pytest.raises(frit.Error, match=r"(?s)fails at .*rows=[57].*test_torch_guards.py"):
        frit.compile(module, torch.ones(3, 4), **BOTH)


@pytest.mark.parametrize("name", ["bert", pytest.param("llama", marks=pytest.mark.full)])
def test_transformers_take_one_path(name):
    """Their attention asks whether there is one query, to no effect."""
    axes = {key: {0: "rows", 1: "columns"} for key in ("input_ids", "attention_mask")}
    assert special_sizes(*ARCHITECTURES[name](), BOTH | {"dynamic_axes": axes}) == []


def saved(folder, module, example, dims):
    program = torch.export.export(module, (example,), dynamic_shapes=[(dims,)])
    torch.export.save(program, folder / "model.pt2")
    return folder / "model.pt2"


def ranges_of(path, **dims):
    return dict(capture_file(path, dims).symbols.values())


def test_a_file_is_checked_far_from_its_example(tmp_path):
    module = Function(lambda x: x + 1 if x.shape[0] != 70_001 and x.shape[0] % 977 else x)
    path = saved(tmp_path, module, torch.ones(5), {0: torch.export.Dim.AUTO})
    assert ranges_of(path, inputs_0_0=(2, 976)) == {"inputs_0_0": (2, 976)}
    with pytest.raises(frit.Error, match="fails at inputs_0_0=1954"):
        ranges_of(path, inputs_0_0=(978, 2000))
    with pytest.raises(frit.Error, match="fails at inputs_0_0=70001"):
        ranges_of(path, inputs_0_0=(69_900, 70_100))
    with pytest.raises(frit.Error, match=r"exported for 2\.\., so"):
        ranges_of(path, inputs_0_0=(1, 9))


def test_a_file_that_squeezes_leaves_size_one_out(tmp_path):
    dims = {0: torch.export.Dim("rows", min=1, max=9)}
    path = saved(tmp_path, Function(lambda x: x.squeeze().softmax(0)), torch.ones(3, 4), dims)
    assert ranges_of(path) == {"inputs_0_0": (2, 9)}
    with pytest.raises(frit.Error, match="fails at inputs_0_0=1"):
        ranges_of(path, inputs_0_0=(1, 9))


@pytest.mark.full
def test_a_file_of_a_transformer_keeps_size_one(tmp_path):
    module, inputs = ARCHITECTURES["bert"]()
    dims = {k: torch.export.Dim(name, min=1, max=32) for k, name in enumerate(["batch", "seq"])}
    program = torch.export.export(module, (), inputs, dynamic_shapes=dict.fromkeys(inputs, dims))
    torch.export.save(program, tmp_path / "model.pt2")
    assert list(ranges_of(tmp_path / "model.pt2").values()) == [(1, 32), (1, 32)]


def test_proofs():
    n, m = sympy.symbols("n m", integer=True, positive=True)
    wide = {n: (2, 2**31 - 1), m: (2, 2**31 - 1)}
    assert counterexample(Guard(FloorDiv(n, 2) < n + m, True, ""), wide | {m: (2, 9)}) is None
    assert counterexample(Guard(sympy.Eq(n, 10**9 + 7), False, ""), wide) == {n: 10**9 + 7}
    assert counterexample(Guard(sympy.Ne(Mod(n, 50_000), 0), True, ""), wide) == {n: 50_000}
    with pytest.raises(Unproved):
        counterexample(Guard(sympy.Eq(Mod(n * n + n, 2), 0, evaluate=False), True, ""), wide)


def strided(name, make, full=True):
    return pytest.param(make, id=name, marks=[pytest.mark.full] if full else [])


@pytest.mark.parametrize(
    "make",
    [
        strided("pool", lambda: nn.MaxPool2d(3, 2, 1), full=False),
        strided("rounded-up", lambda: nn.MaxPool2d(3, 2, ceil_mode=True)),
        strided("last-window", lambda: nn.AvgPool2d(2, 3, 1, ceil_mode=True), full=False),
        strided("adaptive", lambda: nn.AdaptiveAvgPool2d((3, 7)), full=False),
        strided("adaptive-max", lambda: nn.AdaptiveMaxPool2d((4, 2))),
        strided("channels-last", lambda: Function(lambda x: x.permute(0, 2, 3, 1).softmax(3) * 2)),
    ],
)
def test_an_image_of_any_size(make):
    module = seeded(lambda: nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), make()))
    compiled = frit.compile(
        module,
        (torch.ones(1, 3, 32, 32),),
        dims={"h": (16, 1333), "w": (16, 1333)},
        dynamic_axes={"input": {2: "h", 3: "w"}},
    )
    for height in range(16, 29):
        assert_matches(
            compiled, module, torch.randn(1, 3, height, 70 - 2 * height + height % 2 + 2)
        )


def test_a_transposed_result_may_be_square():
    module = Function(lambda x: x.exp().t())
    both = {**BOTH, "dims": {"rows": (1, 99), "columns": (1, 99)}}
    compiled = frit.compile(module, (torch.ones(3, 4),), **both)
    for shape in (5, 5), (2, 7):
        assert_matches(compiled, module, torch.randn(shape))
