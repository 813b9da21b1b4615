"""Reductions and scans."""

import math
from collections.abc import Sequence

import torch

from frit._torch.dims import Unsupported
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
    rows = x.reshape([math.prod(x.shape)]) if axis is None else as_vector(x)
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
    count = call.wide(math.prod(x.shape[axis] for axis in axes))
    freedom = (count - call.wide(1 if correction is None else correction)).map("maximum", 0)
    squares = (offsets * offsets).reduce("add", axes, keep_axes)
    return [squares / freedom, centre.reshape(call.shape)]


def _distance(offsets: Array, power: float) -> Array:
    """The norm along the last axis."""
    sizes = abs(offsets)
    if power == math.inf:
        return sizes.reduce("maximum", [-1]).map("maximum", 0)
    if power == 0:
        return (sizes > 0).select(1, sizes).reduce("add", [-1])
    if power == 2:
        return (sizes * sizes).reduce("add", [-1]).map("sqrt")
    return sizes.map("power", power).reduce("add", [-1]).map("power", 1 / power)


@translates("_cdist_forward")
def distances(call: Call, left: Traced, right: Traced, power: float, method: int | None) -> Array:
    rows = call.wide(left).reshape([*left.shape[:-1], 1, left.shape[-1]])
    columns = call.wide(right).reshape([*right.shape[:-2], 1, *right.shape[-2:]])
    return _distance(rows - columns, power)


@translates("_pdist_forward")
def pair_distances(call: Call, x: Traced, power: float) -> Array:
    count = x.shape[0]
    if not isinstance(count, int):
        raise Unsupported("with a symbolic number of rows")
    first, second = (
        call.wide(x).apply("take", call.script.constant(torch.int64, [len(rows)], rows), 0)
        for rows in torch.triu_indices(count, count, 1).tolist()
    )
    return _distance(first - second, power)


@translates("var.correction")
def variance(call: Call, x: Traced, axes: Axes, correction: float | None, keep_axes: bool) -> Array:
    return variance_and_mean(call, x, axes, correction, keep_axes)[0]
