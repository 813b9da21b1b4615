"""Views, joins and padding."""

import functools
import math
import operator
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true

from frit._torch import dims
from frit._torch.dims import Dim, Unsupported
from frit._torch.ops.table import Call, Value, decomposes, is_dense, translates
from frit._torch.script import Array, Traced


def _reindexed(call: Call, x: Array, indices: list[Dim]) -> Array:
    return x.apply("reindex", call.shape, indices)


@translates("view", "_unsafe_view", "unsqueeze", "squeeze", "squeeze.dim", "squeeze.dims")
def reshape(call: Call, x: Traced, *sizes_or_axes: Any) -> Array:
    return x.reshape(call.shape)


_UNSIGNED = {1: torch.uint8, 2: torch.uint16, 4: torch.uint32, 8: torch.uint64}


@translates("view.dtype")
def view_as_type(call: Call, x: Traced) -> Array:
    """Between widths, the parts of an element lie along the last axis, with the lowest first."""
    width, new_width = x.dtype.itemsize, call.dtype.itemsize
    if width == new_width:
        return x.apply("bitcast", call.dtype)
    bits = x.apply("bitcast", _UNSIGNED[width])
    narrow, wide = sorted([width, new_width])
    weights = [call.typed(256**k, _UNSIGNED[wide]) for k in range(0, wide, narrow)]
    if width > new_width:
        parts = [(bits / k).cast(_UNSIGNED[narrow]).reshape([*x.shape, 1]) for k in weights]
        bits = call.script.call("concat", parts, x.rank).reshape(call.shape)
    else:
        bits = bits.cast(_UNSIGNED[wide])
        *rows, column = dims.axes(x.rank)
        places = ([*rows, column * len(weights) + k] for k in range(len(weights)))
        parts = [_reindexed(call, bits, at) * k for at, k in zip(places, weights, strict=True)]
        bits = functools.reduce(operator.or_, parts)
    return bits.apply("bitcast", call.dtype)


@translates("expand")
def expand(call: Call, x: Traced, sizes: list[Dim], is_implicit: bool) -> Array:
    return x


@translates("permute")
def permute(call: Call, x: Traced, order: list[int]) -> Array:
    return x.apply("transpose", order)


@translates("slice.Tensor")
def slice_of(call: Call, x: Traced, axis: int, start: Dim | None, end: Any, step: Dim) -> Array:
    first = dims.slice_bound(start or 0, x.shape[axis])
    if not call.shape:
        is_open = end is None or (isinstance(end, int) and end > dims.LARGEST_SIZE)
        last = x.shape[axis] if is_open else dims.slice_bound(end, x.shape[axis])
        return x.apply(
            "slice", axis, first, dims.greatest(last - first + step - 1, 0) // step, step
        )
    indices = dims.axes(x.rank)
    indices[axis] = first + indices[axis] * step
    return _reindexed(call, x, indices)


@translates("select.int")
def select(call: Call, x: Traced, axis: int, index: Dim) -> Array:
    return x.apply("take_one", index, axis)


@translates("split_with_sizes")
def split(call: Call, x: Traced, sizes: list[Dim], axis: int) -> list[Array]:
    parts = []
    start: Dim = 0
    for size in sizes:
        parts.append(x.apply("slice", axis, start, size, 1))
        start += size
    return parts


@translates("flip")
def flip(call: Call, x: Traced, axes: list[int]) -> Array:
    indices = dims.axes(x.rank)
    for axis in axes if x.rank else []:
        indices[axis] = x.shape[axis] - 1 - indices[axis]
    return _reindexed(call, x, indices)


@translates("roll")
def roll(call: Call, x: Traced, shifts: list[Dim], axes: list[int]) -> Array:
    """With no axes, it rolls the flattened tensor."""
    shape = list(x.shape) if axes and x.rank else [math.prod(x.shape)]
    indices = dims.axes(len(shape))
    for shift, axis in zip(shifts, axes or [0], strict=True):
        extent, place = dims.greatest(shape[axis], 1), indices[axis] - shift
        indices[axis] = place - place // extent * extent
    return x.reshape(shape).apply("reindex", shape, indices).reshape(call.shape)


@translates("diagonal")
def diagonal(call: Call, x: Traced, offset: int, first: int, second: int) -> Array:
    *others, along = dims.axes(x.rank - 1)
    on_diagonal = {
        first % x.rank: along + dims.greatest(-offset, 0),
        second % x.rank: along + dims.greatest(offset, 0),
    }
    return _reindexed(call, x, [on_diagonal.get(k) or others.pop(0) for k in range(x.rank)])


@translates("unfold")
def unfold(call: Call, x: Traced, axis: int, size: Dim, step: Dim) -> Array:
    *indices, within = dims.axes(x.rank + 1)
    if x.rank:
        indices[axis] = indices[axis] * step + within
    return _reindexed(call, x, indices)


def _storage_of(x: Traced) -> Array:
    starts_at_zero = statically_known_true(x.example.storage_offset() == 0)
    if not starts_at_zero or not is_dense(x.example, range(x.rank)) or x.example._base is not None:
        raise Unsupported("of a view, or of a tensor that is not contiguous")
    return x.reshape([math.prod(x.shape)])


def _position(strides: list[Dim], offset: Dim | None) -> Dim:
    return sum((dims.axis(k) * step for k, step in enumerate(strides)), offset or 0)


@translates("as_strided")
def as_strided(
    call: Call, x: Traced, sizes: list[Dim], strides: list[Dim], offset: Dim | None
) -> Array:
    return _reindexed(call, _storage_of(x), [_position(strides, offset)])


@translates("as_strided_scatter")
def as_strided_scatter(
    call: Call, x: Traced, part: Traced, sizes: list[Dim], strides: list[Dim], offset: Dim | None
) -> Array:
    places = call.script.call("iota", part.shape, _position(strides, offset))
    vectors = (y.reshape([math.prod(part.shape)]) for y in (places, call.typed(part)))
    return _storage_of(x).apply("scatter", *vectors, 0, None).reshape(x.shape)


@decomposes("resize")
def resize(x: torch.Tensor, sizes: list[int], memory_format: Any = None) -> Any:
    """What `resize_` becomes when it grows a tensor. The new elements may be anything."""
    if not x.is_contiguous() or memory_format not in (None, torch.contiguous_format):
        return NotImplemented
    return torch.constant_pad_nd(x.flatten(), [0, math.prod(sizes) - x.numel()]).view(sizes)


@translates("repeat")
def repeat(call: Call, x: Traced, counts: list[Dim]) -> Array:
    return x.reshape([*[1] * (len(counts) - x.rank), *x.shape]).apply("tile", counts)


@translates("cat")
def concatenate(call: Call, parts: list[Traced], axis: int) -> Array:
    # A tensor of shape [0] may be joined with one of any rank.
    kept = [call.typed(part) for part in parts if part.shape != [0]]
    return call.script.call("concat", kept, axis) if kept else call.typed(0)


def _amounts(x: Traced, padding: list[Dim]) -> tuple[list[Dim], list[Dim]]:
    """PyTorch lists pairs, from the last axis backwards."""
    amounts = [*padding, *[0] * (2 * x.rank - len(padding))]
    return amounts[0::2][::-1], amounts[1::2][::-1]


@translates("constant_pad_nd")
def pad(call: Call, x: Traced, padding: list[Dim], value: Value) -> Array:
    return x.apply("pad", *_amounts(x, padding), call.typed(value))


def _pad_from_within(name: str, function: str) -> None:
    @translates(*(f"{name}_pad{count}d" for count in (1, 2, 3)))
    def translate(call: Call, x: Traced, padding: list[Dim]) -> Array:
        # PyTorch repeats elements before it removes any, and the builder after.
        added = [dims.greatest(amount, 0) for amount in padding]
        removed = [dims.least(amount, 0) for amount in padding]
        return x.apply(function, *_amounts(x, added)).apply("pad", *_amounts(x, removed), 0)


_pad_from_within("reflection", "pad_reflect")
_pad_from_within("replication", "pad_edge")


@decomposes("pad")
def pad_in_any_mode(
    input: Tensor, pad: list[int], mode: str = "constant", value: Any = None
) -> Tensor:
    """For a circular one, PyTorch's own writes into an empty tensor, twice for each axis.

    Its parameters have PyTorch's names, since it stands in for that function.
    """
    x = input
    sides = list(zip(range(x.dim() - 1, 0, -1), pad[::2], pad[1::2], strict=False))
    is_circular = mode == "circular" and value is None and x.dim() - len(pad) / 2 in (1, 2)
    if not is_circular or not all(
        guard_or_false(n >= 0) and guard_or_false(n <= x.shape[k])
        for k, *both in sides
        for n in both
    ):
        # During an export, `decompose` would come back here.
        own = torch._C.DispatchKey.CompositeImplicitAutograd
        return torch.ops.aten.pad.default._op_dk(own, x, pad, mode, value)
    for axis, before, after in sides:
        x = torch.cat(
            [x.narrow(axis, x.shape[axis] - before, before), x, x.narrow(axis, 0, after)], axis
        )
    return x.contiguous()
