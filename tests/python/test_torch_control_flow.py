"""torch.cond, while_loop and scan, and recurrent layers, against eager."""

import pytest
import torch
from torch import nn
from torch._higher_order_ops.scan import scan

import frit
from torch_models import Function, assert_matches, launches, seeded
from training import strictly


def by_sign(x):
    return torch.cond(x.sum() > 0, lambda x: (x @ x.t()).relu() @ x, lambda x: x.cos() * 2, (x,))


def by_length(x):
    return torch.cond(x.shape[0] > 4, lambda x: x.cumsum(0), lambda x: x.flip(0), (x,))


def nested(x):
    def inner(x):
        return torch.cond(x[0, 0] > x[0, 1], torch.sin, torch.exp, (x,))

    return torch.cond(x.sum() > 0, inner, torch.neg, (x,))


def until_large(x):
    def step(count, y):
        return count + 1, y * 1.5 + x.abs()

    start = torch.zeros([], dtype=torch.int64)
    return torch.while_loop(lambda _, y: y.sum() < 100, step, (start, x.abs()))


def a_step_for_each_row(x):
    def step(row, total):
        return row + 1, (total + x.sum(0)).tanh()

    return torch.while_loop(lambda row, _: row < x.shape[0], step, (0, torch.zeros_like(x[0])))[1]


def decayed_sums(x):
    def step(total, row):
        following = total * 0.5 + row
        return following, following.sin()

    return scan(step, torch.zeros_like(x[0]), x)


FUNCTIONS = [by_sign, by_length, nested, until_large, a_step_for_each_row, decayed_sums]


def samples():
    torch.manual_seed(0)
    return [torch.randn(rows, 6) + shift for rows in (3, 8, 5) for shift in (-1, 1)]


def with_any_rows(module, example, **dims):
    return frit.compile(
        module, (example,), dims={"n": (2, 64), **dims}, dynamic_axes={"inputs_0": {0: "n"}}
    )


@pytest.mark.parametrize("function", FUNCTIONS)
def test_one_artifact_takes_every_path(function):
    module = Function(function)
    compiled = with_any_rows(module, torch.ones(4, 6))
    for x in samples():
        torch.testing.assert_close(compiled(x), function(x))


@pytest.mark.parametrize("function", [by_sign, until_large, decayed_sums])
def test_the_backend_leaves_no_branch_or_loop_to_eager(function):
    compiled = strictly(function)
    with torch.no_grad():
        for x in samples():
            torch.testing.assert_close(compiled(x), function(x))


def test_a_branch_that_is_not_taken_cannot_fail():
    def row_or_mean(x, at):
        return torch.cond(at < 4, lambda: x.index_select(0, at[None])[0] * 1, lambda: x.mean(0))

    x = torch.randn(4, 3)
    compiled = frit.compile(Function(row_or_mean), (x, torch.tensor(0)))
    for at in torch.tensor([2, 9]):
        torch.testing.assert_close(compiled(x, at), row_or_mean(x, at))


def test_the_sides_of_a_branch_may_differ_in_shape():
    def some_rows(x):
        return torch.cond(x.sum() > 0, lambda x: x[:2] * 2, lambda x: x.repeat(2, 1), (x,)).tanh()

    compiled = with_any_rows(Function(some_rows), torch.ones(4, 6))
    for x in samples():
        torch.testing.assert_close(compiled(x), some_rows(x))


@pytest.mark.full
def test_a_saved_program_keeps_its_control_flow(compile_model, tmp_path):
    path = tmp_path / "model.pt2"
    both = Function(lambda x: until_large(by_sign(x))[1])
    torch.export.save(torch.export.export(both, (torch.ones(5, 6),)), path)
    compiled = compile_model(path)
    for x in samples()[-2:]:
        (y,) = compiled.run({"inputs_0": x.numpy()}).values()
        torch.testing.assert_close(torch.from_numpy(y), both(x))


def layer(name, make, full=True):
    return pytest.param(make, id=name, marks=[pytest.mark.full] if full else [])


def with_any_length(module, example, longest):
    axis = int(module.batch_first)
    return frit.compile(
        module,
        (example,),
        dims={"length": (1, longest), "batch": (1, 8)},
        dynamic_axes={"input": {axis: "length", 1 - axis: "batch"}},
    )


@pytest.mark.parametrize(
    "make",
    [
        layer("lstm", lambda: nn.LSTM(5, 24, 2, bidirectional=True, batch_first=True), full=False),
        layer("projected", lambda: nn.LSTM(5, 24, proj_size=7, bias=False)),
        layer("gru", lambda: nn.GRU(5, 17, bidirectional=True), full=False),
        layer("tanh", lambda: nn.RNN(5, 9, 2)),
        layer("relu", lambda: nn.RNN(5, 9, nonlinearity="relu")),
    ],
)
def test_a_recurrent_layer_of_any_length(make):
    module = seeded(make)
    compiled = with_any_length(module, torch.ones(3, 4, 5), 100_000)
    for shape in (1, 1), (2, 7), (8, 3):
        assert_matches(compiled, module, torch.randn(*shape, 5))


def test_the_code_of_a_recurrent_layer_does_not_grow_with_its_length():
    module = seeded(lambda: nn.LSTM(5, 16))
    short, long = (frit.compile(module, (torch.ones(length, 1, 5),)) for length in (9, 3000))
    assert len(long.plan["kernels"]) <= len(short.plan["kernels"]) + 1 < 12
    assert len(launches(long, "matmul")) == 2
    assert_matches(long, module, torch.randn(3000, 1, 5))
