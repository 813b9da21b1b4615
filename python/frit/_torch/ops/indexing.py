"""Reading and writing at indices."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from frit._torch import dims
from frit._torch.dims import Dim, Unsupported
from frit._torch.ops.arithmetic import divide
from frit._torch.ops.table import Call, Value, as_vector, decomposes, length_of, translates
from frit._torch.script import Array, Traced

_COMBINES = {
    None: None,
    "add": "add",
    "sum": "add",
    "multiply": "multiply",
    "prod": "multiply",
    "amin": "minimum",
    "amax": "maximum",
}

_FEW_ROWS = 4096
_BAG_MODES = ("sum", "mean", "max")


def _from_start(indices: Traced, x: Traced, axis: int) -> Array:
    """For the ops in which, unlike in `x[indices]`, no index counts from the end."""
    return indices.apply("counted_from_start", length_of(x, axis))


@translates("embedding")
def embedding(call: Call, table: Traced, ids: Traced, *for_gradients: Any) -> Array:
    return table.apply("take", _from_start(ids, table, 0), 0)


@translates("index_select")
def index_select(call: Call, x: Traced, axis: int, indices: Traced) -> Array:
    return as_vector(x).apply("take", _from_start(indices, x, axis), axis).reshape(call.shape)


@decomposes("take")
def take(x: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """PyTorch's own reads an index of rank 0 as a number, which tracing refuses."""
    return x.flatten()[indices.flatten()].view(indices.shape)


@decomposes("put")
def put(
    x: torch.Tensor, indices: torch.Tensor, source: torch.Tensor, accumulate: bool = False
) -> torch.Tensor:
    return x.flatten().index_put([indices.flatten()], source.flatten(), accumulate).view(x.shape)


@translates("gather")
def gather(call: Call, x: Traced, axis: int, indices: Traced, sparse_gradient: bool) -> Array:
    if 0 in indices.shape:
        return call.typed(0)
    places = _from_start(indices, x, axis).reshape(indices.shape or [1])
    return as_vector(x).apply("gather", places, axis).reshape(call.shape)


@translates("scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce")
def scatter(
    call: Call, x: Traced, axis: int, indices: Traced, source: Value, combine: str | None = None
) -> Array:
    if 0 in indices.shape:
        return x
    shape = indices.shape or [1]
    if isinstance(source, Traced):
        updates = as_vector(source).apply("reindex", shape, dims.axes(len(shape)))
    else:
        updates = call.typed(source).apply("broadcast", shape)
    places = _from_start(indices, x, axis).reshape(shape)
    result = as_vector(x).apply("scatter", places, updates, axis, _COMBINES[combine])
    return result.reshape(call.shape)


@translates("scatter_add")
def scatter_add(call: Call, x: Traced, axis: int, indices: Traced, source: Traced) -> Array:
    return scatter(call, x, axis, indices, source, "add")


@translates("scatter_reduce.two")
def scatter_reduce(
    call: Call, x: Traced, axis: int, indices: Traced, source: Traced, combine: str, with_own: bool
) -> Array:
    if not with_own:
        neutral = scatter(call, x, axis, indices, _neutral_for(combine, x.dtype))
        x = Traced(neutral, x.example, x.shape)
    if combine != "mean":
        return scatter(call, x, axis, indices, source, combine)
    start = Traced(call.typed(int(with_own)).apply("broadcast", x.shape), x.example, x.shape)
    counts = scatter(call, start, axis, indices, 1, "add").map("maximum", 1)
    rounding = None if x.dtype.is_floating_point else "floor"
    return divide(call, scatter(call, x, axis, indices, source, "add"), counts, rounding)


def _neutral_for(combine: str, dtype: torch.dtype) -> float:
    low, high = (-math.inf, math.inf) if dtype.is_floating_point else (0, 1)
    if not dtype.is_floating_point and dtype != torch.bool:
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    return {"prod": 1, "amin": high, "amax": low}.get(combine, 0)


@translates("masked_scatter")
def masked_scatter(call: Call, x: Traced, mask: Traced, source: Traced) -> Array:
    if 0 in source.shape:
        return x.apply("check", ~mask, "index")
    picked = mask.apply("broadcast", call.shape).reshape([math.prod(call.shape)])
    counts = call.script.call("scan", "add", picked.cast(torch.int64), 0)
    values = source.reshape([math.prod(source.shape)]).apply("take", counts - 1, 0)
    return mask.select(values.reshape(call.shape), x)


def _rising_offsets(call: Call, offsets: Traced, count: Dim) -> Array:
    """They must start at 0, never fall, and stay within the `count` ids."""
    starts = offsets.cast(torch.int64)
    previous = starts.apply("pad", [1], [-1], 0)
    most = call.script.call("iota", offsets.shape, dims.least(dims.axis(0), 1) * count)
    return starts.apply("check", (previous <= starts) & (starts <= most), "index")


@translates("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    call: Call,
    table: Traced,
    ids: Traced,
    offsets: Traced,
    scales_gradients: bool,
    mode: int,
    is_sparse: bool,
    factors: Traced | None,
    has_last_offset: bool,
    padding: int,
) -> list[Array]:
    (count,), (bags, width) = ids.shape, call.shape
    positions = call.script.call("iota", [count, 1], dims.axis(0))
    started = (
        (_rising_offsets(call, offsets, count) <= positions)
        .cast(torch.int64)
        .reduce("add", [1], True)
    )
    # What is in no bag goes to a spare one.
    places = (
        ids.reshape([count, 1]).equals(padding).select(call.typed(bags, torch.int64), started - 1)
    )

    def gathered(values: Array, columns: Dim, combine: str, start: float) -> Array:
        empty = call.wide(start).apply("broadcast", [bags + 1, columns])
        spread = [part.apply("broadcast", [count, columns]) for part in (places, values)]
        return empty.apply("scatter", *spread, 0, combine).apply("slice", 0, 0, bags, 1)

    rows = call.wide(embedding(call, table, ids))
    rows = rows * call.wide(factors).reshape([count, 1]) if factors else rows
    sizes = gathered(call.wide(1), 1, "add", 0)
    if _BAG_MODES[mode] == "max":
        return [(sizes > 0).select(gathered(rows, width, "maximum", -math.inf), 0)]
    total = gathered(rows, width, "add", 0)
    return [total / sizes.map("maximum", 1) if _BAG_MODES[mode] == "mean" else total]


@translates("slice_scatter")
def slice_scatter(
    call: Call, x: Traced, part: Traced, axis: int, start: Dim | None, end: Any, step: Dim
) -> Array:
    if part.shape == x.shape:
        return part
    first = dims.slice_bound(start or 0, x.shape[axis])
    places = call.script.call("iota", part.shape, first + dims.axis(axis % x.rank) * step)
    return x.apply("scatter", places, part, axis, None)


@translates("select_scatter")
def select_scatter(call: Call, x: Traced, part: Traced, axis: int, index: Dim) -> Array:
    shape = list(x.shape)
    shape[axis] = 1
    places = call.script.call("iota", shape, index)
    return x.apply("scatter", places, part.reshape(shape), axis, None)


@translates("diagonal_scatter")
def diagonal_scatter(
    call: Call, x: Traced, part: Traced, offset: int, first: int, second: int
) -> Array:
    if 0 in part.shape:
        return x
    axes = dims.axes(x.rank)
    row, column = axes[first], axes[second]
    along = dims.greatest(dims.least(dims.least(row, column), part.shape[-1] - 1), 0)
    others = [axis for axis in axes if axis not in (row, column)]
    spread = call.typed(part).apply("reindex", x.shape, [*others, along])
    return call.script.call("iota", x.shape, column - row - offset).equals(0).select(spread, x)


def _without_mask(call: Call, index: Traced | None) -> Sequence[Traced | None]:
    """A mask stands for the indices of its true elements, along each of its axes."""
    if index is None or index.dtype not in (torch.bool, torch.uint8):
        return [index]
    if not call.binds_sizes or not index.rank:
        raise Unsupported("with a mask, which picks a number of elements that depends on data")
    points = index.apply("true_positions").apply("coordinates", index.shape)
    example = torch.empty([0], dtype=torch.int64, device="meta")
    shape = [call.extent_of(points, 0)]
    return [Traced(points.apply("take_one", k, 1), example, shape) for k in range(index.rank)]


class _Indexing:
    """NumPy's indexing of some axes by arrays, which broadcast to one shape."""

    def __init__(self, call: Call, x: Traced, indices: list[Traced | None]) -> None:
        indices = [part for index in indices for part in _without_mask(call, index)]
        self.arrays = [index for index in indices if index is not None]
        self.axes = [axis for axis, index in enumerate(indices) if index is not None]
        others = [axis for axis in range(x.rank) if axis not in self.axes]
        self.order = self.axes + others

        rank = max(index.rank for index in self.arrays)
        shapes = [[*[1] * (rank - index.rank), *index.shape] for index in self.arrays]
        self.shape = dims.broadcast(shapes)
        # Each array then picks along its own axis, as in a resize.
        self.is_grid = rank == len(shapes) and all(
            extent == 1 for k, shape in enumerate(shapes) for extent in shape[:k] + shape[k + 1 :]
        )
        self._picked_shape = self.shape + [x.shape[axis] for axis in others]

        # The axes of the indices stand in place of those that they index, if these are adjacent.
        are_adjacent = self.axes[-1] - self.axes[0] == len(self.axes) - 1
        before = self.axes[0] if are_adjacent else 0
        self.is_grid &= are_adjacent
        picked = range(len(self._picked_shape))
        self.result_order = [
            *picked[rank : rank + before],
            *picked[:rank],
            *picked[rank + before :],
        ]
        self.result_shape = [self._picked_shape[axis] for axis in self.result_order]

    def points(self, gaps: Mapping[int, Dim]) -> Array:
        """Each is repeated for every element of the axes in `gaps`, and then indexes those too."""
        script, shape = self.arrays[0].script, [*self.shape, *gaps.values(), 1]
        ones = [1] * (len(gaps) + 1)
        columns = {
            axis: index.apply("as_traced", torch.int64, self.shape)
            .reshape([*self.shape, *ones])
            .apply("broadcast", shape)
            for axis, index in zip(self.axes, self.arrays, strict=True)
        }
        for position, axis in enumerate(gaps, len(self.shape)):
            columns[axis] = script.call("iota", shape, dims.axis(position))
        return script.call("concat", [columns[axis] for axis in sorted(columns)], -1)


@translates("index.Tensor", "_unsafe_index.Tensor")
def index(call: Call, x: Traced, indices: list[Traced | None]) -> Array:
    indexing = _Indexing(call, x, indices)
    if len(indexing.axes) == 1:
        return x.apply("take", indexing.arrays[0], indexing.axes[0])
    if indexing.is_grid:
        picked: Array = x
        for axis, places, count in zip(indexing.axes, indexing.arrays, indexing.shape, strict=True):
            picked = picked.apply("take", places.reshape([count]), axis)
        return picked
    picked = x.apply("transpose", indexing.order).apply("gather_points", indexing.points({}), 0)
    return picked.apply("transpose", indexing.result_order)


@translates("index_put", "_unsafe_index_put")
def index_put(
    call: Call, x: Traced, indices: list[Traced | None], values: Traced, accumulate: bool
) -> Array:
    mask = indices[0]
    if len(indices) == 1 and mask and mask.dtype == torch.bool and not values.rank:
        lined_up = mask.reshape([*mask.shape, *[1] * (x.rank - mask.rank)])
        return lined_up.select(x + values if accumulate else call.typed(values), x)

    indexing = _Indexing(call, x, indices)
    combine = "add" if accumulate else None
    # Values may have more axes than the part that they fill, if those have one element.
    surplus = max(values.rank - len(indexing.result_shape), 0)
    updates = values.reshape(values.shape[surplus:]).apply(
        "as_traced", x.dtype, indexing.result_shape
    )
    if len(indexing.axes) == 1:
        axis = indexing.axes[0]
        shape = list(x.shape)
        shape[axis] = math.prod(indexing.shape)
        places = indexing.arrays[0].reshape([shape[axis], *[1] * (x.rank - axis - 1)])
        return x.apply(
            "scatter", places.apply("broadcast", shape), updates.reshape(shape), axis, combine
        )
    updates = updates.apply("transpose", dims.inverse(indexing.result_order))
    # A few rows, as of a cache, are written where they lie. To transpose `x` would copy it whole.
    last = indexing.axes[-1]
    gaps = {axis: x.shape[axis] for axis in range(last) if axis not in indexing.axes}
    rows = math.prod([*indexing.shape, *gaps.values()])
    if last < x.rank - 1 and not (isinstance(rows, int) and rows > _FEW_ROWS):
        return x.apply("scatter_points", indexing.points(gaps), updates, combine)
    moved = x.apply("transpose", indexing.order)
    result = moved.apply("scatter_points", indexing.points({}), updates, combine)
    return result.apply("transpose", dims.inverse(indexing.order))
