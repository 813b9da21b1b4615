"""The backend writes the inputs and buffers that a graph mutates where they lie."""

import copy

import pytest
import torch
from torch import nn

from training import loaded_plans, on_each_device, strictly

pytestmark = pytest.mark.filterwarnings("ignore:A graph runs in eager")


def write_rows(cache, rows, positions):
    cache[torch.arange(len(cache)), :, positions] = rows
    return cache[:, 0, :, 0] + 1


def kinds_of(plan):
    return [kernel["kind"] for kernel in plan["kernels"]]


@on_each_device
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_write_to_a_cache_touches_only_its_rows(monkeypatch, device, dynamic):
    plans = loaded_plans(monkeypatch)
    compiled = strictly(write_rows, dynamic=dynamic)
    ours = torch.randn(3, 2, 50, 16, device=device)
    theirs = ours.clone()
    for positions in [0, 7, 49], [1, -2, 49]:
        inputs = torch.randn(3, 2, 16, device=device), torch.tensor(positions, device=device)
        torch.testing.assert_close(
            (compiled(ours, *inputs), ours), (write_rows(theirs, *inputs), theirs)
        )
    (plan,) = plans
    assert len(plan["entries"][0]["outputs"]) == 1
    assert dynamic or plan["arena_bytes"] < ours.nbytes / 4
    assert "scatter" in kinds_of(plan) and all(k["ops"] != ["copy"] for k in plan["kernels"])


@pytest.mark.parametrize("accumulate", [False, True])
def test_a_bad_position_spoils_no_row(accumulate):
    def write(cache, rows, positions):
        cache.index_put_([positions], rows, accumulate)

    cache = torch.zeros(5, 16)
    with pytest.raises(IndexError):
        strictly(write)(cache, torch.ones(2, 16), torch.tensor([5, -6]))
    assert not cache.any()


def shift(x):
    x[1:] = x[:-1].clone()
    return x.sum()


def return_both(x):
    old = x.clone()
    x.mul_(2)
    return old, x, x.t(), x + 1


def transpose_in_place(x):
    x.copy_(x.t().clone())


def around_an_eager_op(x):
    later = torch.linalg.eigvalsh(x * 2) + x[0]
    x.add_(1)
    return later


LAYOUTS = {
    "dense": lambda x: x[:16].view(4, 4),
    "transposed": lambda x: x[:16].view(4, 4).t(),
    "with gaps": lambda x: x.view(4, 8)[:, 2:6],
}


@on_each_device
@pytest.mark.filterwarnings("ignore:Frit lacks")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("function", [shift, return_both, transpose_in_place, around_an_eager_op])
def test_readers_see_the_value_that_they_do_in_eager(device, function, layout):
    torch.compiler.reset()
    compiled = torch.compile(function, backend="frit")
    ours = torch.randn(32, device=device)
    theirs = ours.clone()
    for _ in range(2):
        results = compiled(LAYOUTS[layout](ours)), function(LAYOUTS[layout](theirs))
        torch.testing.assert_close((results[0], ours), (results[1], theirs))


def test_a_tensor_that_starts_between_two_elements():
    compiled = strictly(lambda x: x.add_(1))
    for offset in 0, 1:
        x = torch.frombuffer(bytearray(20), dtype=torch.float32, count=4, offset=offset)
        compiled(x)
        assert x.tolist() == [1] * 4


@on_each_device
def test_a_training_step_updates_running_statistics_in_place(monkeypatch, device):
    plans = loaded_plans(monkeypatch)
    ours = nn.Sequential(nn.Linear(6, 6), nn.BatchNorm1d(6)).to(device)
    theirs, compiled = copy.deepcopy(ours), strictly(ours)
    for _ in range(2):
        x = torch.randn(9, 6, device=device)
        for module in compiled, theirs:
            module(x).sin().sum().backward()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    torch.testing.assert_close(ours[0].weight.grad, theirs[0].weight.grad, atol=1e-4, rtol=1e-4)
    assert all(port["type"] != "i64" for port in plans[0]["entries"][0]["outputs"])


def test_autograd_sees_that_a_saved_tensor_was_written():
    weight, x = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * x).sum()
    strictly(lambda x: x.add_(1))(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
