"""Fourier transforms, as matrix products with the roots of unity, and their windows."""

import math
from dataclasses import dataclass

import torch

from frit._torch import dims
from frit._torch.dims import Dim
from frit._torch.ops.complex_numbers import Complex, translates_complex
from frit._torch.ops.table import Call, translates, widened
from frit._torch.script import Array, Traced

# Up to this length, one product is faster than two smaller ones and the transposes between them.
_LONGEST_PRODUCT = 512

# By PyTorch's number for each normalisation: the power of the length that results are divided by.
_POWERS = (0, 0.5, 1)


@dataclass(frozen=True)
class _Transform:
    """`sign` is that of the exponent. An imaginary part of None stands for zeros."""

    call: Call
    sign: int

    def along(self, x: Complex, shape: list[Dim], axis: int, length: Dim, count: Dim) -> Complex:
        """The first `count` results of `axis`, which zeros extend to `length`."""
        order = [*(k for k in range(len(shape)) if k != axis), axis]
        rows = _applied(x, "transpose", order)
        result = self._of_rows(rows, [shape[k] for k in order], length, count)
        return _applied(result, "transpose", dims.inverse(order))

    def _of_rows(self, x: Complex, shape: list[Dim], length: Dim, count: Dim) -> Complex:
        *outer, given = shape
        height = _factor_of(length)
        if height == 1:
            roots = self._roots(given, count, length)
            result = roots.each(lambda part: x.real.apply("matmul", part))
            if x.imaginary is None:
                return result
            other = roots.each(lambda part: x.imaginary.apply("matmul", part))
            return Complex(result.real - other.imaginary, result.imaginary + other.real)

        # Cooley and Tukey's way: a row is a matrix, which is transformed down, turned, and across.
        width, rank = length // height, len(outer)
        grid = [*outer, height, width]
        x = _applied(x, "pad", [0] * (rank + 1), [*[0] * rank, length - given], 0)
        x = self.along(_applied(x, "reshape", grid), grid, rank, height, height)
        x = self._of_rows(x.times(self._roots(height, width, length)), grid, width, width)
        x = _applied(x, "transpose", [*range(rank), rank + 1, rank])
        return _applied(_applied(x, "reshape", [*outer, length]), "slice", rank, 0, count, 1)

    def _roots(self, rows: Dim, columns: Dim, length: Dim) -> Complex:
        """Element [j, k] is exp(sign * 2 pi i * j k / length). Only `length` of them differ."""
        call = self.call
        steps = call.script.call("iota", [length], dims.axis(0)).cast(torch.float64)
        angles = steps * (self.sign * math.tau) / call.typed(length, torch.float64)
        row, column = (call.script.call("iota", [rows, columns], axis) for axis in dims.axes(2))
        powers = (row * column).map("remainder", call.typed(length, torch.int64))
        roots = Complex(angles.map("cos"), angles.map("sin"))
        return roots.each(lambda part: part.cast(widened(call.dtype)).apply("take", powers, 0))


def _applied(x: Complex, function: str, *arguments: object) -> Complex:
    return x.each(lambda part: part and part.apply(function, *arguments))


def _factor_of(length: Dim) -> int:
    """The one nearest to its root, or 1 if the length is not to be split."""
    if not isinstance(length, int) or length <= _LONGEST_PRODUCT:
        return 1
    return next(factor for factor in range(math.isqrt(length), 0, -1) if length % factor == 0)


def _over_axes(call: Call, x: Complex, shape: list[Dim], axes: list[int], sign: int) -> Complex:
    for axis in axes:
        x = _Transform(call, sign).along(x, shape, axis, shape[axis], shape[axis])
    return x


def _normalised(call: Call, x: Complex, shape: list[Dim], axes: list[int], kind: int) -> Complex:
    count = call.wide(math.prod(shape[axis] for axis in axes))
    return x.each(lambda part: part / count.map("power", _POWERS[kind])) if kind else x


@translates_complex("_fft_c2c")
def of_complex(call: Call, x: Complex, axes: list[int], norm: int, is_forward: bool) -> Complex:
    result = _over_axes(call, x.each(call.wide), call.shape, axes, -1 if is_forward else 1)
    return _normalised(call, result, call.shape, axes, norm)


@translates_complex("_fft_r2c")
def of_real(call: Call, x: Traced, axes: list[int], norm: int, is_one_sided: bool) -> Complex:
    *others, last = axes
    signal = Complex(call.wide(x), None)
    result = _Transform(call, -1).along(signal, x.shape, last, x.shape[last], call.shape[last])
    return _normalised(call, _over_axes(call, result, call.shape, others, -1), x.shape, axes, norm)


@translates_complex("_fft_c2r")
def to_real(call: Call, x: Complex, axes: list[int], norm: int, length: Dim) -> Array:
    *others, last = axes
    shape = list(x.real.shape)
    shape[last] = dims.least(shape[last], length // 2 + 1)
    half = _applied(x.each(call.wide), "slice", last, 0, shape[last], 1)
    # Each frequency but 0 and the highest stands for its mirror image too.
    frequencies = call.script.call("iota", shape, dims.axis(last))
    is_alone = frequencies.equals(0) | (frequencies * 2).equals(call.typed(length, torch.int64))
    half = _over_axes(call, half, shape, others, 1)
    whole = Complex(
        is_alone.select(half.real, half.real * 2), is_alone.select(0, half.imaginary * 2)
    )
    result = _Transform(call, 1).along(whole, shape, last, length, length)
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
