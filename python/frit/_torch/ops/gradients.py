"""The backward ops of norms, convolution, pooling, padding and masks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from frit._torch import dims
from frit._torch.dims import Dim, Unsupported
from frit._torch.ops.layers import adaptive_span, convolution_window, for_each_axis
from frit._torch.ops.table import Call, decomposes, translates, widened
from frit._torch.script import Array, Traced


def _norm_gradients(
    gradient: Traced, x: Traced, rank: int, mean: Traced | None, share: Traced, scale: Traced | None
) -> list[Array]:
    """Of the input, the scale and the shift. `share` is the inverse of each row's deviation."""
    wide = widened(x.dtype)
    outer = x.shape[: x.rank - rank]
    rows = [*outer, math.prod(x.shape[len(outer) :])]
    given = gradient.apply("as_traced", wide, x.shape)
    normed = (x.cast(wide) - mean.cast(wide) if mean else x.cast(wide)) * share.cast(wide)
    scaled = given * scale.cast(wide) if scale else given
    across = scaled.reshape(rows).apply("norm_gradient", normed.reshape(rows), mean is not None)
    sums = [terms.reduce("add", range(len(outer))) for terms in (given * normed, given)]
    return [across.reshape(x.shape) * share.cast(wide), *sums]


@translates("native_layer_norm_backward")
def layer_norm_backward(
    call: Call,
    gradient: Traced,
    x: Traced,
    shape: list[Dim],
    mean: Traced,
    share: Traced,
    scale: Traced | None,
    shift: Traced | None,
    wanted: list[bool],
) -> list[Array]:
    return _norm_gradients(gradient, x, len(shape), mean, share, scale)


@translates("_fused_rms_norm_backward")
def rms_norm_backward(
    call: Call,
    gradient: Traced,
    x: Traced,
    shape: list[Dim],
    share: Traced,
    scale: Traced | None,
    wanted: list[bool],
) -> list[Array]:
    return _norm_gradients(gradient, x, len(shape), None, share, scale)


def _filter_gradient(
    image: Traced, gradient: Traced, filters: Traced, window: Sequence[list[Dim]], groups: int
) -> Array:
    """One GEMM a group: the gradient's channels by the image's patches, over all the pixels."""
    batch, _, *places = gradient.shape
    count, channels, *taps = filters.shape
    rank = len(taps)
    strides, padding, dilations = (for_each_axis(values, rank) for values in window)
    pixels = math.prod([batch, *places])

    # Channels stay last throughout, so that a patch is made of whole runs of them.
    indices = [dims.axis(1)]
    for k in range(rank):
        indices.append(dims.axis(2 + k) * strides[k] + dims.axis(2 + rank + k) * dilations[k])
    indices.append(dims.axis(0) * channels + dims.axis(2 + 2 * rank))
    margins = [0, *padding, 0]
    padded = image.apply("transpose", [0, *range(2, 2 + rank), 1]).apply("pad", margins, margins, 0)
    patches = padded.apply("reindex", [groups, batch, *places, *taps, channels], indices)

    rows = gradient.apply("transpose", [1, 0, *range(2, gradient.rank)])
    outer = [groups] if groups > 1 else []
    product = rows.reshape([*outer, count // groups, pixels]).apply(
        "matmul", patches.reshape([*outer, pixels, math.prod([channels, *taps])])
    )
    return product.reshape([count, *taps, channels]).apply(
        "transpose", [0, 1 + rank, *range(1, 1 + rank)]
    )


@translates("convolution_backward")
def convolution_backward(
    call: Call,
    gradient: Traced,
    x: Traced,
    filters: Traced,
    bias_shape: list[Dim] | None,
    strides: list[Dim],
    padding: list[Dim],
    dilations: list[Dim],
    is_transposed: bool,
    output_padding: list[Dim],
    groups: int,
    wanted: list[bool],
) -> list[Array]:
    window = strides, padding, dilations
    steps = convolution_window(gradient, filters, *window, groups)
    if is_transposed:
        spread = gradient.apply("convolution", filters, None, steps, groups)
    else:
        spread = gradient.apply("transposed_convolution", filters, None, steps, x.shape[2:], groups)
    image, result = (gradient, x) if is_transposed else (x, gradient)
    return [
        # A transposed convolution's `output_padding` can make room for one window too many.
        spread.apply("reindex", x.shape, dims.axes(x.rank)),
        _filter_gradient(image, result, filters, window, groups),
        gradient.reduce("add", [0, *range(2, x.rank)]),
    ]


@dataclass
class _Cover:
    """Along one axis, the windows that hold the position `$axis`: from `first` up to `end`."""

    first: Dim
    end: Dim
    most: Dim


def _sum_over_windows(
    call: Call, shares: Array, counts: list[Dim], covers: list[_Cover], places: Array | None = None
) -> Array:
    """Each position gathers from its windows, so no two threads add to one element.

    With `places`, it takes only the shares of the windows that name it there.
    """
    rank = len(call.shape)
    kept = rank - len(covers)
    shape = [*call.shape, *(cover.most for cover in covers)]
    indices = dims.axes(kept)
    room: Dim = 1
    position: Dim = 0
    for k, (cover, count) in enumerate(zip(covers, counts, strict=True)):
        window = cover.first + dims.axis(rank + k)
        indices.append(dims.least(window, count - 1))
        room = dims.least(room, dims.least(cover.end, count) - window)
        position = position * call.shape[kept + k] + dims.axis(kept + k)
    counts_here = call.script.call("iota", shape, room) > 0
    if places is not None:
        named = places.apply("reindex", shape, indices)
        counts_here &= named.equals(call.script.call("iota", shape, position))
    terms = counts_here.select(shares.apply("reindex", shape, indices), 0)
    return terms.reduce("add", range(rank, len(shape)))


def _rounded_up(dividend: Dim, divisor: Dim) -> Dim:
    return (dividend + divisor - 1) // divisor


def _cover_of(axis: int, reach: Dim, stride: Dim, padding: Dim) -> _Cover:
    if not isinstance(reach, int) or not isinstance(stride, int):
        raise Unsupported("with a window whose size or stride is symbolic")
    position = dims.axis(axis) + padding
    if reach == stride:
        return _Cover(position // stride, position // stride + 1, 1)
    first = _rounded_up(dims.greatest(position - reach + 1, 0), stride)
    return _Cover(first, position // stride + 1, _rounded_up(reach, stride))


def _pool_gradients(count: int) -> None:
    @translates(f"max_pool{count}d_with_indices_backward")
    def max_pool(
        call: Call,
        gradient: Traced,
        x: Traced,
        extents: list[int],
        strides: list[int],
        padding: list[int],
        dilations: list[int],
        round_up: bool,
        places: Traced,
    ) -> Array:
        lists = (
            for_each_axis(values, count)
            for values in (extents, strides or extents, padding, dilations)
        )
        covers = [
            _cover_of(axis, (extent - 1) * dilation + 1, stride, pad)
            for axis, (extent, stride, pad, dilation) in enumerate(
                zip(*lists, strict=True), x.rank - count
            )
        ]
        return _sum_over_windows(call, call.wide(gradient), gradient.shape[-count:], covers, places)

    @translates(f"avg_pool{count}d_backward")
    def average_pool(
        call: Call,
        gradient: Traced,
        x: Traced,
        extents: list[int],
        strides: list[int],
        padding: list[int],
        round_up: bool,
        count_padding: bool,
        divisor: Dim | None,
    ) -> Array:
        lists = (for_each_axis(values, count) for values in (extents, strides or extents, padding))
        covers = []
        size: Dim = 1
        for axis, (extent, stride, pad) in enumerate(zip(*lists, strict=True), x.rank - count):
            covers.append(_cover_of(axis, extent, stride, pad))
            start = dims.axis(axis) * stride - pad
            margin = pad if count_padding else 0
            end = dims.least(start + extent, x.shape[axis] + margin)
            size = size * (end - dims.greatest(start, -margin))
        sizes = call.script.call("iota", gradient.shape, divisor or size)
        shares = call.wide(gradient) / call.wide(sizes)
        return _sum_over_windows(call, shares, gradient.shape[-count:], covers)

    def adaptive_covers(gradient: Traced, x: Traced) -> list[_Cover]:
        covers = []
        for axis in range(x.rank - count, x.rank):
            extent, windows = x.shape[axis], gradient.shape[axis]
            first, end = adaptive_span(axis, windows, extent)
            covers.append(_Cover(first, end, _rounded_up(windows, extent) + 1))
        return covers

    @translates(f"adaptive_max_pool{count}d_backward")
    def adaptive_max_pool(call: Call, gradient: Traced, x: Traced, places: Traced) -> Array:
        covers = adaptive_covers(gradient, x)
        return _sum_over_windows(call, call.wide(gradient), gradient.shape[-count:], covers, places)

    @translates(f"_adaptive_avg_pool{count}d_backward")
    def adaptive_average_pool(call: Call, gradient: Traced, x: Traced) -> Array:
        size: Dim = 1
        for axis in range(x.rank - count, x.rank):
            extent, windows = x.shape[axis], gradient.shape[axis]
            if extent == 0 or windows == 0:
                return call.typed(0)
            start, end = adaptive_span(axis, extent, windows)
            size = size * (end - start)
        shares = call.wide(gradient) / call.wide(call.script.call("iota", gradient.shape, size))
        return _sum_over_windows(
            call, shares, gradient.shape[-count:], adaptive_covers(gradient, x)
        )


_pool_gradients(2)
_pool_gradients(3)


@decomposes(*(f"replication_pad{count}d_backward" for count in (1, 2, 3)))
def replication_backward(gradient: Tensor, x: Tensor, padding: list[int]) -> Tensor:
    sums = gradient.to(widened(x.dtype))
    for axis, before in zip(reversed(range(x.dim())), padding[::2], strict=False):
        sources = torch.arange(sums.shape[axis], device=x.device) - before
        zeros = sums.new_zeros(*sums.shape[:axis], *x.shape[axis:])
        sums = zeros.index_add(axis, sources.clamp(0, x.shape[axis] - 1), sums)
    return sums.to(x.dtype)


@translates("slice_backward")
def slice_backward(
    call: Call, gradient: Traced, sizes: Any, axis: int, start: Dim, end: Any, step: Dim
) -> Array:
    """Pads, which fuse, where a scatter into zeros would not."""
    axis %= gradient.rank
    first, count = dims.slice_bound(start, call.shape[axis]), gradient.shape[axis]
    outer, inner = gradient.shape[:axis], gradient.shape[axis + 1 :]

    def padded(x: Array, before: list[Dim], after: list[Dim]) -> Array:
        return x.apply("pad", *([0] * axis + n + [0] * len(inner) for n in (before, after)), 0)

    spread = padded(gradient.reshape([*outer, count, 1, *inner]), [0, 0], [0, step - 1])
    rest = dims.greatest(call.shape[axis] - first - count * step, 0)
    whole = padded(spread.reshape([*outer, count * step, *inner]), [first], [rest])
    return whole.apply("reindex", call.shape, dims.axes(gradient.rank))


@decomposes("masked_scatter_backward")
def masked_scatter_backward(gradient: Tensor, mask: Tensor, sizes: list[int]) -> Tensor:
    """What the mask leaves out goes to a spare place."""
    picked, count = mask.expand_as(gradient).flatten(), math.prod(sizes)
    places = torch.where(picked, picked.cumsum(0) - 1, count)
    return gradient.new_zeros(count + 1).put(places, gradient)[:count].view(sizes)
