"""Sorting, and what follows from it. NaN is the greatest, and equal values keep their order."""

import math

import torch

from frit._torch.dims import Dim
from frit._torch.ops.table import Call, as_vector, length_of, translates
from frit._torch.script import Array, Traced


def _with_values(call: Call, rows: Array, indices: Array, axis: int) -> list[Array]:
    return [part.reshape(call.shape) for part in (rows.apply("gather", indices, axis), indices)]


@translates("topk")
def top(call: Call, x: Traced, count: Dim, axis: int, largest: bool, ordered: bool) -> list[Array]:
    rows = as_vector(x)
    indices = rows.apply("arg_top", axis, count if x.rank else 1, largest)
    return _with_values(call, rows, indices, axis)


@translates("sort")
def sort(call: Call, x: Traced, axis: int, descending: bool) -> list[Array]:
    return top(call, x, length_of(x, axis), axis, descending, True)


@translates("sort.stable")
def stable_sort(call: Call, x: Traced, stable: bool, axis: int, descending: bool) -> list[Array]:
    return sort(call, x, axis, descending)


@translates("kthvalue")
def kth_value(call: Call, x: Traced, count: Dim, axis: int, keep_axis: bool) -> list[Array]:
    rows = as_vector(x)
    indices = rows.apply("arg_top", axis, count, False).apply("slice", axis, count - 1, 1, 1)
    return _with_values(call, rows, indices, axis)


def _median(name: str, skips_nan: bool) -> None:
    """Of an even count, the lower of the middle two."""

    def of_rows(call: Call, rows: Array, axis: int, length: Dim) -> list[Array]:
        numbers = (~rows.is_nan()).reduce("add", [axis], True)
        place = (numbers - 1).map("maximum", 0) / 2
        if not skips_nan:  # The first NaN follows the numbers.
            place = (numbers < call.typed(length, torch.int64)).select(numbers, place)
        indices = rows.apply("arg_top", axis, length, False).apply("gather", place, axis)
        return _with_values(call, rows, indices, axis)

    @translates(f"{name}.dim")
    def along_axis(call: Call, x: Traced, axis: int, keep_axis: bool) -> list[Array]:
        return of_rows(call, as_vector(x), axis, length_of(x, axis))

    @translates(name)
    def of_all(call: Call, x: Traced) -> Array:
        count = math.prod(x.shape)
        if count == 0:
            return call.typed(math.nan if x.dtype.is_floating_point else torch.iinfo(x.dtype).min)
        return of_rows(call, x.reshape([count]), 0, count)[0]


_median("median", skips_nan=False)
_median("nanmedian", skips_nan=True)
