"""Sizes that are scaled by a real number, and `interpolate` at them."""

import math

import pytest
import sympy
import torch
import torch.nn.functional as F
from torch.utils._sympy.functions import CeilToInt, FloatTrueDiv, ToFloat, TruncToInt

import frit
from frit._torch.dims import from_sympy, symbol
from torch_models import Function
from training import gradients_of, leaves, strictly


@pytest.mark.parametrize("factor", [0.5, 1.5, 0.1, 0.7, 1.1, 1.15, 2.3, 1 / 3, 2**0.5, 1e-5])
def test_a_scaled_size_is_rounded_as_in_python(factor):
    n, largest = sympy.Symbol("n", integer=True, positive=True), 3000
    cases = {
        TruncToInt(ToFloat(n) * factor): lambda n: int(n * factor),
        CeilToInt(ToFloat(n) * factor): lambda n: math.ceil(n * factor),
        TruncToInt(FloatTrueDiv(ToFloat(n), sympy.Float(factor))): lambda n: int(n / factor),
    }
    for expression, expected in list(cases.items())[: 3 if factor > 0.01 else 2]:
        text = str(from_sympy(expression, {n: symbol("n")}, {n: largest}))
        spelled = eval("lambda n: " + text.replace('"', "").replace("/", "//"))
        assert [k for k in range(1, largest + 1) if spelled(k) != expected(k)] == []


def resampled(x):
    """0.7 rounds down at 90 and not at 10. The others leave a short axis as it is, or double it."""
    cases = ("nearest", (0.7, 1.1)), ("nearest", 2.2), ("bilinear", (0.7, 1.2)), ("bicubic", 1.2)
    return [F.interpolate(x, scale_factor=scale, mode=mode) for mode, scale in cases]


@pytest.mark.parametrize("route", [pytest.param("backend", marks=pytest.mark.full), "ahead"])
def test_a_fractional_scale_at_any_size(route):
    if route == "backend":
        model = strictly(resampled)
    else:
        options = {
            "dims": {"height": (4, 200), "width": (4, 200)},
            "dynamic_axes": {"inputs_0": {2: "height", 3: "width"}},
        }
        model = frit.compile(Function(resampled), torch.ones(1, 2, 8, 8), **options)
    for size in (10, 4), (90, 7), (4, 33), (180, 4), (200, 9):
        x = torch.randn(1, 2, *size)
        torch.testing.assert_close(model(x), resampled(x), rtol=0, atol=1e-4)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_a_resize_keeps_channels_last_and_a_nan_to_its_neighbours(mode):
    def function(x):
        y = F.interpolate(x.permute(0, 3, 1, 2), (13, 8), mode=mode, align_corners=True)
        return y.permute(0, 2, 3, 1)

    x = torch.randn(2, 9, 12, 32)
    x[1, 4, 6, 3] = torch.nan
    model = frit.compile(Function(function), x)
    assert not any("transposed" in kernel["variant"] for kernel in model.plan["kernels"])
    torch.testing.assert_close(model(x), function(x), rtol=0, atol=1e-5, equal_nan=True)


def test_an_adaptive_pool_of_channels_that_are_last_takes_whole_windows():
    def function(x):
        return F.adaptive_avg_pool2d(x.permute(0, 3, 1, 2), (3, 4)).permute(0, 2, 3, 1)

    x = torch.randn(2, 11, 14, 24)
    model = frit.compile(Function(function), x)
    assert len(model.plan["kernels"]) == 1
    torch.testing.assert_close(model(x), function(x))


def test_repeating_each_element_needs_no_table_at_any_length():
    def function(x):
        return F.interpolate(x, scale_factor=4)

    options = {"dims": {"length": (2, 9000)}, "dynamic_axes": {"inputs_0": {2: "length"}}}
    model = frit.compile(Function(function), torch.ones(1, 3, 8), **options)
    assert len(model.plan["kernels"]) == 1
    for length in 2, 37, 9000:
        x = torch.randn(1, 3, length)
        assert torch.equal(model(x), function(x))


@pytest.mark.full
def test_gradients_at_a_fractional_scale():
    def function(x):
        return F.interpolate(x, scale_factor=0.7, mode="linear")

    compiled = strictly(function, dynamic=True)
    for length in 10, 90:
        inputs = leaves((2, 3, length))
        torch.testing.assert_close(*(gradients_of(f, inputs, inputs) for f in (compiled, function)))
