"""Images in training: how saved tensors lie, and the gradients of resizes."""

import functools
import itertools
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._dispatch.python import enable_python_dispatcher

from frit._torch.resampling import resampling_as_in_eager
from frit._torch.resampling_gradients import Taps
from torch_models import seeded
from training import (
    assert_gradients_match,
    gradients_of,
    leaves,
    loaded_plans,
    on_each_device,
    strictly,
)

pytestmark = on_each_device


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.full)


class Blocks(nn.Module):
    def __init__(self, between=torch.tanh):
        super().__init__()
        self.first, self.second = (nn.Conv2d(6, 6, 3, padding=1) for _ in range(2))
        self.norm, self.between = nn.GroupNorm(2, 6), between

    def forward(self, x):
        shown = self.second(self.between(self.norm(self.first(x))))
        return shown, self.first(shown.tanh())


def test_only_what_the_user_sees_has_eagers_strides(device, monkeypatch):
    plans = loaded_plans(monkeypatch)
    module, (x,) = seeded(Blocks).to(device), leaves((2, 6, 20, 24), device=device)
    compiled = strictly(module)
    assert_gradients_match(module, x, compiled=compiled.forward)
    assert all(y.is_contiguous() for y in compiled(x))
    shapes = [list(map(int, port["shape"])) for port in plans[0]["entries"][0]["outputs"]]
    assert shapes.count([2, 6, 20, 24]) == 2
    assert [2, 20, 24, 6] in shapes


@pytest.mark.full
def test_ops_in_eager_get_a_saved_tensor_as_it_was_traced(device):
    module = seeded(lambda: Blocks(lambda x: (x.flatten(1).square() + 1).lgamma().view_as(x)))
    torch.compiler.reset()
    compiled = torch.compile(module.to(device), backend="frit")
    in_float32 = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    with in_float32, pytest.warns(UserWarning, match="Frit lacks these ops"):
        for shape in (2, 6, 20, 24), (3, 6, 22, 19), (4, 6, 5, 7):
            assert_gradients_match(module, *leaves(shape, device=device), compiled=compiled.forward)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 3, 7, 9), {"mode": "bilinear", "scale_factor": 2}),
        slow((2, 3, 7, 9), {"mode": "bilinear", "size": (20, 4)}),
        slow((1, 2, 1, 9), {"mode": "bilinear", "size": (5, 31), "align_corners": True}),
        slow((1, 2, 5, 30), {"mode": "bilinear", "scale_factor": (1.1, 0.37)}),
        slow((2, 3, 7, 9), {"mode": "bicubic", "scale_factor": (4, 1.7)}),
        slow((2, 3, 7, 9), {"mode": "bicubic", "size": (3, 1), "align_corners": True}),
        slow((2, 3, 7, 9), {"mode": "nearest", "scale_factor": 2}),
        slow((2, 3, 7, 9), {"mode": "nearest", "size": (18, 4)}),
        slow((2, 3, 10, 9), {"mode": "nearest-exact", "size": (25, 10)}),
        slow((2, 3, 11), {"mode": "linear", "scale_factor": 3}),
        slow((1, 2, 3, 4, 5), {"mode": "trilinear", "size": (7, 4, 9)}),
    ],
)
def test_the_gradient_of_a_resize_is_a_gather(shape, options, device, monkeypatch):
    plans = loaded_plans(monkeypatch)
    function = functools.partial(F.interpolate, **options)
    assert_gradients_match(function, *leaves(shape, device=device))
    assert not any("scatter" in kernel["ops"] for plan in plans for kernel in plan["kernels"])


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
def test_each_element_gathers_from_all_that_read_it(mode, device):
    """With nothing compiled, so at very many sizes."""
    requests = [{"size": (2, size)} for size in (1, 2, 3, 7, 16, 31, 64, 100)]
    requests += [{"scale_factor": (1, scale)} for scale in (0.5, 0.7, 1.05, 1.5, 2, 2.1, 3, 8, 9.9)]
    corners = [None] if "nearest" in mode else [False, True]
    for size, request, aligns in itertools.product((2, 3, 8, 25, 32), requests, corners):
        (x,) = leaves((1, 1, 2, size), device=device, dtype=torch.float64)
        resize = functools.partial(F.interpolate, mode=mode, align_corners=aligns, **request)
        with resampling_as_in_eager(), enable_python_dispatcher():
            gathered = gradients_of(resize, [x], [x])
            with mock.patch.object(Taps, "most_readers", return_value=None):
                scattered = gradients_of(resize, [x], [x])
        torch.testing.assert_close(gathered, scattered, msg=f"{size} {request} {aligns}")


@pytest.mark.full
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_a_nan_in_a_resizes_gradient_reaches_only_what_was_mixed(mode, device):
    function = functools.partial(F.interpolate, size=(13, 17), mode=mode)
    (x,), gradient = leaves((1, 1, 5, 6), device=device), torch.ones(1, 1, 13, 17, device=device)
    gradient[..., 7, 9] = torch.nan
    found = (torch.autograd.grad(each(x), x, gradient) for each in (strictly(function), function))
    torch.testing.assert_close(*found, equal_nan=True)
