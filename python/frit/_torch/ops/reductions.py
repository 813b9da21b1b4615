"""Reductions and scans."""

from collections.abc import Sequence

import torch

from frit._torch import dims
from frit._torch.ops.table import Call, as_vector, translates, widened
from frit._torch.script import Array, Traced

Axes = Sequence[int] | int | None


def axes_of(x: Traced, axes: Axes) -> list[int]:
    """None, and an empty list, mean every axis."""
    if isinstance(axes, int):
        axes = [axes]
    return list(axes) if axes and x.rank else list(range(x.rank))


def _reduction(combine: str, *names: str) -> None:
    @translates(*names)
    def translate(call: Call, x: Traced, axes: Axes = None, keep_axes: bool = False) -> Array:
        return call.typed(x).reduce(combine, axes_of(x, axes), keep_axes)


def _best_index(call: Call, combine: str, x: Traced, axis: int | None) -> Array:
    rows = x.reshape([dims.product(x.shape)]) if axis is None else as_vector(x)
    if x.dtype == torch.bool:
        rows = rows.cast(torch.uint8)
    return call.script.call("arg_reduce", combine, rows, axis or 0, False).reshape(call.shape)


def _extreme(name: str, combine: str) -> None:
    _reduction(combine, name, f"a{name}")

    @translates(f"arg{name}")
    def index(call: Call, x: Traced, axis: int | None, keep_axis: bool) -> Array:
        return _best_index(call, combine, x, axis)

    @translates(f"{name}.dim")
    def value_and_index(call: Call, x: Traced, axis: int, keep_axis: bool) -> list[Array]:
        return [x.reduce(combine, axes_of(x, axis), keep_axis), _best_index(call, combine, x, axis)]


def _scan(name: str, combine: str) -> None:
    @translates(name)
    def translate(call: Call, x: Traced, axis: int) -> Array:
        numbers = call.wide(call.typed(as_vector(x)))
        return call.script.call("scan", combine, numbers, axis).reshape(call.shape)


_reduction("add", "sum", "sum.dim_IntList", "prims::sum")
_reduction("multiply", "prod", "prod.dim_int")
_extreme("min", "minimum")
_extreme("max", "maximum")
_scan("cumsum", "add")
_scan("cumprod", "multiply")


@translates("any", "any.dim", "any.dims")
def any_of(call: Call, x: Traced, axes: Axes = None, keep_axes: bool = False) -> Array:
    # Here alone, an empty list means no axis.
    return x.cast(torch.bool).reduce("maximum", [] if axes == [] else axes_of(x, axes), keep_axes)


@translates("mean", "mean.dim")
def mean(call: Call, x: Traced, axes: Axes = None, keep_axes: bool = False) -> Array:
    return call.typed(x).apply("mean", axes_of(x, axes), keep_axes)


@translates("var_mean.correction")
def variance_and_mean(
    call: Call, x: Traced, axes: Axes, correction: float | None, keep_axes: bool
) -> list[Array]:
    axes = axes_of(x, axes)
    wide = x.cast(widened(x.dtype))
    centre = wide.apply("mean", axes, True)
    offsets = wide - centre
    count = call.wide(dims.product(x.shape[axis] for axis in axes))
    freedom = (count - call.wide(1 if correction is None else correction)).map("maximum", 0)
    squares = (offsets * offsets).reduce("add", axes, keep_axes)
    return [squares / freedom, centre.reshape(call.shape)]


@translates("var.correction")
def variance(call: Call, x: Traced, axes: Axes, correction: float | None, keep_axes: bool) -> Array:
    return variance_and_mean(call, x, axes, correction, keep_axes)[0]
