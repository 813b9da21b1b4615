"""Complex tensors, each as two real ones. They live inside a graph, and never enter or leave it.

An op that takes or gives one is looked up in a table of its own. Its `Call` has the parts' type.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeGuard

import torch

from frit._torch.dims import Unsupported
from frit._torch.ops import arithmetic, functions, indexing, reductions, sources, views
from frit._torch.ops.table import Call, Value, entering
from frit._torch.script import Array, Traced

COMPLEX_TRANSLATORS: dict[Any, Callable[..., Any]] = {}

translates_complex = functools.partial(entering, COMPLEX_TRANSLATORS)


@dataclass(frozen=True)
class Complex:
    """The parts of an operand are Traced."""

    real: Any
    imaginary: Any

    def each(self, function: Callable[[Any], Any]) -> "Complex":
        return Complex(function(self.real), function(self.imaginary))

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imaginary)

    def times(self, other: "Complex") -> "Complex":
        return Complex(
            self.real * other.real - self.imaginary * other.imaginary,
            self.real * other.imaginary + self.imaginary * other.real,
        )


Number = Complex | complex | Value


def _is_complex(value: Any) -> TypeGuard[Complex | complex]:
    return isinstance(value, Complex | complex)


def _parts(call: Call, value: Number) -> Complex:
    if isinstance(value, complex):
        value = Complex(value.real, value.imag)
    return (value if isinstance(value, Complex) else Complex(value, 0)).each(call.typed)


def _linear(translator: Callable[..., Array], *names: str) -> None:
    """An op that does the same to both parts."""

    @translates_complex(*names)
    def translate(call: Call, x: Complex, *others: Any) -> Complex:
        return x.each(lambda part: translator(call, part, *others))


_linear(views.reshape, "view", "_unsafe_view", "unsqueeze", "squeeze.dim", "squeeze.dims")
_linear(views.expand, "expand")
_linear(views.permute, "permute")
_linear(views.slice_of, "slice.Tensor")
_linear(views.select, "select.int")
_linear(views.flip, "flip")
_linear(indexing.index_select, "index_select")
_linear(indexing.index, "index.Tensor")
_linear(arithmetic.negate, "neg")
_linear(reductions.mean, "mean", "mean.dim")
_linear(sources.same_values, "alias", "clone", "detach")
translates_complex("_assert_tensor_metadata")(sources.assert_metadata)


@translates_complex("sum", "sum.dim_IntList")
def total(call: Call, x: Number, axes: reductions.Axes = None, keep_axes: bool = False) -> Complex:
    if not isinstance(x, Complex):
        raise Unsupported("of real numbers into a complex type")
    return x.each(lambda part: part.reduce("add", reductions.axes_of(part, axes), keep_axes))


@translates_complex("_to_copy", "prims::convert_element_type")
def convert(call: Call, x: Number) -> Complex:
    """A real result takes the real part."""
    if call.dtype == torch.bool:
        raise Unsupported("of complex numbers to booleans")
    return _parts(call, x)


@translates_complex("constant_pad_nd")
def pad(call: Call, x: Complex, padding: list[Any], value: Number) -> Complex:
    fill = _parts(call, value)
    return Complex(
        views.pad(call, x.real, padding, fill.real),
        views.pad(call, x.imaginary, padding, fill.imaginary),
    )


@translates_complex("cat")
def concatenate(call: Call, parts: list[Any], axis: int) -> Complex:
    if not all(map(_is_complex, parts)):
        raise Unsupported("of complex and real tensors together")
    return Complex(
        views.concatenate(call, [part.real for part in parts], axis),
        views.concatenate(call, [part.imaginary for part in parts], axis),
    )


@translates_complex("complex")
def of_parts(call: Call, real: Traced, imaginary: Traced) -> Complex:
    return Complex(real, imaginary)


@translates_complex("polar")
def polar(call: Call, size: Array, angle: Array) -> Complex:
    return Complex(size * angle.map("cos"), size * angle.map("sin"))


@translates_complex("view_as_complex")
def view_as_complex(call: Call, x: Traced) -> Complex:
    return Complex(x.apply("take_one", 0, -1), x.apply("take_one", 1, -1))


@translates_complex("view_as_real")
def view_as_real(call: Call, x: Complex) -> Array:
    columns = x.each(lambda part: part.reshape([*part.shape, 1]))
    return call.script.call("concat", [columns.real, columns.imaginary], -1)


@translates_complex("_conj", "_conj_physical")
def conjugate(call: Call, x: Complex) -> Complex:
    return x.conjugate()


def _larger_part(x: Complex) -> Array:
    """What to divide by first, so that squares neither overflow nor vanish."""
    larger: Array = abs(x.real).map("maximum", abs(x.imaginary))
    return (larger.equals(0) | larger.equals(torch.inf)).select(1, larger)


def _squared_size(x: Complex) -> Any:
    return x.real * x.real + x.imaginary * x.imaginary


@translates_complex("abs")
def absolute(call: Call, x: Complex) -> Array:
    scale = _larger_part(x)
    square: Array = _squared_size(x.each(lambda part: part / scale))
    return scale * square.map("sqrt")


@translates_complex("angle")
def angle(call: Call, x: Complex) -> Array:
    return functions.atan2(call, x.imaginary, x.real)


@translates_complex("exp")
def exponential(call: Call, x: Complex) -> Complex:
    return polar(call, x.real.map("exp"), x.imaginary)


@translates_complex("mul.Tensor", "mul.Scalar")
def multiply(call: Call, x: Number, y: Number) -> Complex:
    return _parts(call, x).times(_parts(call, y))


@translates_complex("div.Tensor", "div.Scalar")
def divide(call: Call, x: Number, y: Number) -> Complex:
    scale = _larger_part(_parts(call, y))
    divisor = _parts(call, y).each(lambda part: part / scale)
    product = _parts(call, x).times(divisor.conjugate())
    return product.each(lambda part: part / _squared_size(divisor) / scale)


@translates_complex("add.Tensor", "add.Scalar")
def add(call: Call, x: Number, y: Number, alpha: Number) -> Complex:
    left, right = _parts(call, x), _parts(call, y) if alpha == 1 else multiply(call, y, alpha)
    return Complex(left.real + right.real, left.imaginary + right.imaginary)


@translates_complex("sub.Tensor", "sub.Scalar")
def subtract(call: Call, x: Number, y: Number, alpha: Number) -> Complex:
    return add(call, x, _parts(call, y).each(Array.__neg__), alpha)
