"""A compiled step of an optimiser, against eager's."""

import copy

import pytest
import torch

from frit._torch import multi_tensor
from training import loaded_plans, needs_gpu, on_each_device, strictly

SHAPES = [4, 8], [5], [], [0, 3], [3, 1000], [2, 3, 4, 5]


def parameters(device, shapes=SHAPES):
    torch.manual_seed(0)
    return [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]


def assert_steps_match(build, ours, between=lambda optimiser: None):
    theirs = copy.deepcopy(ours)
    compiled, eager = build(ours), build(theirs)
    step = strictly(compiled.step)
    for _ in range(3):
        for left, right in zip(ours, theirs, strict=True):
            left.grad = right.grad = torch.randn_like(left)
        step()
        eager.step()
        between(compiled)
        between(eager)
    torch.testing.assert_close(ours, theirs)
    states = (optimiser.state_dict()["state"] for optimiser in (compiled, eager))
    torch.testing.assert_close(*states, check_device=False)
    return step


@on_each_device
@pytest.mark.parametrize(
    ("kind", "settings", "kernels"),
    [
        # Of vectors, of the parameter with no axes, and of the counts of steps.
        (torch.optim.AdamW, {"foreach": True}, 3),
        pytest.param(torch.optim.AdamW, {"amsgrad": True}, 3, marks=pytest.mark.full),
        pytest.param(torch.optim.SGD, {"weight_decay": 0.1}, 2, marks=pytest.mark.full),
        # The first step has kernels of its own, which make the momentum.
        pytest.param(
            torch.optim.SGD, {"foreach": True, "momentum": 0.9}, 5, marks=pytest.mark.full
        ),
    ],
)
def test_parameters_share_their_kernels(kind, settings, kernels, device, monkeypatch):
    plans, others = loaded_plans(monkeypatch, multi_tensor), loaded_plans(monkeypatch)
    assert_steps_match(lambda given: kind(given, 0.1, **settings), parameters(device))
    assert (sum(len(plan["kernels"]) for plan in plans), others) == (kernels, [])


@pytest.mark.full
@on_each_device
def test_groups_layouts_and_a_changing_rate(device, monkeypatch):
    others = loaded_plans(monkeypatch)
    ours = parameters(device, [[4, 8], [7], [2, 3, 4, 5]])
    ours[2].data = ours[2].data.contiguous(memory_format=torch.channels_last)

    def build(given):
        groups = [{"params": given[:1], "weight_decay": 0}, {"params": given[1:]}]
        return torch.optim.AdamW(groups, torch.tensor(0.1), foreach=False)

    assert_steps_match(build, ours, lambda optimiser: optimiser.param_groups[0]["lr"].mul_(0.5))
    assert others == []


@pytest.mark.full
@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.SGD])
def test_a_rate_that_is_a_number_may_change(kind):
    def halve(optimiser):
        optimiser.param_groups[0]["lr"] /= 2

    assert_steps_match(lambda given: kind(given, 0.1), parameters("cpu", [[4, 8], [7]]), halve)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a.add_(b), b.mul_(a)),
        pytest.param(lambda a, b: (a.add_(1), b.add_(a.sum())), marks=pytest.mark.full),
        pytest.param(lambda a, b: (a.add_(1), b.add_(a[0])), marks=pytest.mark.full),
        pytest.param(lambda a, b: (a * 2, a.copy_(b), b.zero_()), marks=pytest.mark.full),
    ],
)
def test_writes_that_depend_on_each_other(function):
    def with_a_third(a, b, c):
        c.neg_()
        return function(a, b)

    ours = [torch.randn(4, 50) for _ in range(3)]
    theirs = copy.deepcopy(ours)
    torch.testing.assert_close(strictly(with_a_third)(*ours), with_a_third(*theirs))
    torch.testing.assert_close(ours, theirs)


@needs_gpu
@pytest.mark.parametrize("count", [3, 450])
def test_cuda_launches_are_few(count):
    ours = parameters("cuda", [[index + 1, 7] for index in range(count)])
    step = assert_steps_match(torch.optim.AdamW, ours)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        step()
        torch.cuda.synchronize()
    work = [x.name for x in profile.events() if x.device_type == torch.autograd.DeviceType.CUDA]
    assert 2 <= len(work) <= 3, work
