"""Fourier transforms and their windows."""

import math

import torch

from frit._torch import dims
from frit._torch.dims import Dim
from frit._torch.ops.complex_numbers import Complex, translates_complex
from frit._torch.ops.table import Call, translates
from frit._torch.script import Array, Traced

# By PyTorch's number for each normalisation: the power of the length that results are divided by.
_POWERS = (0, 0.5, 1)


def _along(x: Complex, axis: int, length: Dim, count: Dim, sign: int) -> Complex:
    """The first `count` results of `axis`, which zeros extend to `length`."""
    script = x.real.script
    return Complex(*script.call_for(2, "fourier", x.real, x.imaginary, axis, length, count, sign))


def _over_axes(x: Complex, shape: list[Dim], axes: list[int], sign: int) -> Complex:
    for axis in axes:
        x = _along(x, axis, shape[axis], shape[axis], sign)
    return x


def _is_own_mirror(call: Call, shape: list[Dim], axis: int, length: Dim) -> Array:
    frequencies = call.script.call("iota", shape, dims.axis(axis))
    return frequencies.equals(0) | (frequencies * 2).equals(call.typed(length, torch.int64))


def _normalised(call: Call, x: Complex, shape: list[Dim], axes: list[int], kind: int) -> Complex:
    count = call.wide(math.prod(shape[axis] for axis in axes))
    return x.each(lambda part: part / count.map("power", _POWERS[kind])) if kind else x


@translates_complex("_fft_c2c")
def of_complex(call: Call, x: Complex, axes: list[int], norm: int, is_forward: bool) -> Complex:
    result = _over_axes(x.each(call.wide), call.shape, axes, -1 if is_forward else 1)
    return _normalised(call, result, call.shape, axes, norm)


@translates_complex("_fft_r2c")
def of_real(call: Call, x: Traced, axes: list[int], norm: int, is_one_sided: bool) -> Complex:
    *others, last = axes
    signal = Complex(call.wide(x), None)
    result = _along(signal, last, x.shape[last], call.shape[last], -1)
    # Rounding would leave them a phase of either sign.
    is_real = _is_own_mirror(call, call.shape, last, x.shape[last])
    result = Complex(result.real, is_real.select(0, result.imaginary))
    return _normalised(call, _over_axes(result, call.shape, others, -1), x.shape, axes, norm)


@translates_complex("_fft_c2r")
def to_real(call: Call, x: Complex, axes: list[int], norm: int, length: Dim) -> Array:
    *others, last = axes
    shape = list(x.real.shape)
    shape[last] = dims.least(shape[last], length // 2 + 1)
    half = x.each(lambda part: call.wide(part).apply("slice", last, 0, shape[last], 1))
    # Each frequency but 0 and the highest stands for its mirror image too.
    is_alone = _is_own_mirror(call, shape, last, length)
    half = _over_axes(half, shape, others, 1)
    whole = Complex(
        is_alone.select(half.real, half.real * 2), is_alone.select(0, half.imaginary * 2)
    )
    result = _along(whole, last, length, length, 1)
    signal: Array = _normalised(call, result, call.shape, axes, norm).real
    return signal


@translates(
    *(
        f"hamming_window{form}"
        for form in ("", ".periodic", ".periodic_alpha", ".periodic_alpha_beta")
    )
)
def hamming_window(
    call: Call, length: int, is_periodic: bool = True, level: float = 0.54, swing: float = 0.46
) -> Array:
    if length <= 1:
        return call.typed(1)
    steps = call.script.call("iota", [length], dims.axis(0)).cast(torch.float64)
    period = length if is_periodic else length - 1
    return level - (steps * (math.tau / period)).map("cos") * swing


@translates("hann_window", "hann_window.periodic")
def hann_window(call: Call, length: int, is_periodic: bool = True) -> Array:
    return hamming_window(call, length, is_periodic, 0.5, 0.5)
