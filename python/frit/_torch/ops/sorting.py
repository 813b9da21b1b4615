"""Sorting along a short axis, such as that of the experts in a mixture."""

import torch

from frit._torch import dims
from frit._torch.dims import Dim, Unsupported
from frit._torch.ops.table import Call, as_vector, translates
from frit._torch.script import Array, Traced

# Each element is compared with every other, which beyond this is slower than eager's sort.
_LONGEST = 256


def _is_less(left: Array, right: Array) -> Array:
    """NaN is the greatest."""
    return (left < right) | (right.is_nan() & ~left.is_nan())


def _first_in_order(call: Call, x: Traced, axis: int, descending: bool, count: Dim) -> list[Array]:
    """The values and their indices. Equal values keep their order."""
    shape = x.shape or [1]
    rank = len(shape)
    axis %= rank
    length = shape[axis]
    if not isinstance(length, int) or length > _LONGEST:
        raise Unsupported(f"along an axis that is symbolic or longer than {_LONGEST}")

    # The last axis of a pair runs over the other elements of a row.
    rows = as_vector(x).cast(torch.uint8 if x.dtype == torch.bool else x.dtype)
    pairs = [*shape, length]
    own = rows.apply("reindex", pairs, dims.axes(rank))
    other = rows.apply("reindex", pairs, [dims.axis(rank if k == axis else k) for k in range(rank)])
    first, second = (own, other) if descending else (other, own)
    is_earlier = call.script.call("iota", pairs, dims.axis(rank) - dims.axis(axis)) < 0
    is_before = _is_less(first, second) | (is_earlier & ~_is_less(second, first))
    places = is_before.cast(torch.int32).reduce("add", [-1])

    positions = call.script.call("iota", shape, dims.axis(axis))
    indices = positions.apply("scatter", places, positions, axis, None)
    indices = indices.apply("slice", axis, 0, count, 1)
    return [part.reshape(call.shape) for part in (rows.apply("gather", indices, axis), indices)]


@translates("sort")
def sort(call: Call, x: Traced, axis: int, descending: bool) -> list[Array]:
    return _first_in_order(call, x, axis, descending, x.shape[axis] if x.rank else 1)


@translates("sort.stable")
def stable_sort(call: Call, x: Traced, stable: bool, axis: int, descending: bool) -> list[Array]:
    return sort(call, x, axis, descending)


@translates("topk")
def top(call: Call, x: Traced, count: Dim, axis: int, largest: bool, ordered: bool) -> list[Array]:
    if not x.dtype.is_floating_point:
        raise Unsupported("of integers, whose many ties eager breaks in no stated order")
    return _first_in_order(call, x, axis, largest, count if x.rank else 1)
