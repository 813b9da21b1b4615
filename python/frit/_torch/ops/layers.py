"""The layers that stay whole: matmul, attention, norms, convolution and pooling."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from frit._torch import dims
from frit._torch.dims import Dim, Unsupported
from frit._torch.ops.reductions import axes_of
from frit._torch.ops.table import Call, Value, translates, widened
from frit._torch.script import Array, Traced


@translates("matmul", "mm", "bmm", "mv", "dot")
def matmul(call: Call, left: Traced, right: Traced) -> Array:
    return left.apply("matmul", right)


@translates("linear")
def linear(call: Call, x: Traced, weight: Traced, bias: Traced | None) -> Array:
    product = x.apply("matmul", weight.apply("transpose", range(weight.rank)[::-1]))
    return product + bias if bias else product


@translates("addmm", "addmv", "baddbmm")
def add_product(
    call: Call, bias: Traced, left: Traced, right: Traced, beta: Value, alpha: Value
) -> Array:
    product = left.apply("matmul", right)
    if alpha != 1:
        product = call.wide(product) * call.wide(alpha)
    if beta == 0:  # Then even a NaN in the bias is ignored.
        return product
    return product + (bias if beta == 1 else call.wide(bias) * call.wide(beta))


@translates("scaled_dot_product_attention")
def attention(
    call: Call,
    queries: Traced,
    keys: Traced,
    values: Traced,
    mask: Array | None,
    dropout: float,
    causal: bool,
    scale: Value | None,
    has_groups: bool = False,
) -> Array:
    if dropout != 0:
        raise Unsupported("with dropout")
    if isinstance(scale, Array) or (scale is None and not isinstance(queries.shape[-1], int)):
        factor = call.wide(scale) if scale else 1 / call.wide(queries.shape[-1]).map("sqrt")
        scaled = call.typed(call.wide(queries) * factor)
        return scaled.apply("attention", keys, values, 1.0, mask, causal)
    return queries.apply("attention", keys, values, scale, mask, causal)


@translates("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    call: Call,
    queries: Traced,
    keys: Traced,
    values: Traced,
    dropout: float,
    causal: bool,
    mask: Traced | None,
    scale: Value | None,
) -> list[Array]:
    return [attention(call, queries, keys, values, mask, dropout, causal, scale)]


@translates("_scaled_dot_product_flash_attention")
def cuda_flash_attention(
    call: Call,
    queries: Traced,
    keys: Traced,
    values: Traced,
    dropout: float,
    causal: bool,
    returns_mask: bool,
    scale: Value | None,
) -> list[Array]:
    rows, columns = queries.shape[-2], keys.shape[-2]
    mask = None
    if causal and rows != columns:  # Here alone, it is the last query that sees the last key.
        lead = dims.axis(0) + columns - rows - dims.axis(1)
        mask, causal = call.script.call("iota", [rows, columns], lead) >= 0, False
    return [attention(call, queries, keys, values, mask, dropout, causal, scale)]


@translates("_scaled_dot_product_efficient_attention", "_scaled_dot_product_cudnn_attention")
def cuda_attention(
    call: Call,
    queries: Traced,
    keys: Traced,
    values: Traced,
    mask: Traced | None,
    for_gradients: bool,
    dropout: float,
    causal: bool,
    *others: Any,
) -> list[Array]:
    return [attention(call, queries, keys, values, mask, dropout, causal, scale=others[-1])]


@translates("_softmax")
def softmax(call: Call, x: Traced, axis: int, widens: bool) -> Array:
    return call.typed(x).apply("softmax", axes_of(x, axis))


@translates("_log_softmax")
def log_softmax(call: Call, x: Traced, axis: int, widens: bool) -> Array:
    return call.typed(x).apply("log_softmax", axes_of(x, axis))


def _affine(x: Array, scale: Array | None, shift: Array | None) -> Array:
    scaled = x * scale if scale else x
    return scaled + shift if shift else scaled


def _statistics(rows: Array, axes: Sequence[int], epsilon: float, keep_axes: bool) -> list[Array]:
    """The mean and the inverse of the deviation, which only a backward pass reads."""
    variance = rows.apply("variance", axes, keep_axes)
    return [rows.apply("mean", axes, keep_axes), 1 / (variance + epsilon).map("sqrt")]


@translates("native_layer_norm")
def layer_norm(
    call: Call,
    x: Traced,
    shape: list[Dim],
    scale: Traced | None,
    shift: Traced | None,
    epsilon: float,
) -> list[Array]:
    axes = range(-len(shape), 0)
    result = _affine(x.apply("layer_norm", axes, epsilon), scale, shift)
    return [result, *_statistics(call.wide(x), axes, epsilon, keep_axes=True)]


@translates("rms_norm")
def rms_norm(
    call: Call, x: Traced, shape: list[Dim], scale: Traced | None, epsilon: float | None
) -> Array:
    epsilon = torch.finfo(widened(x.dtype)).eps if epsilon is None else epsilon
    return _affine(x.apply("rms_norm", range(-len(shape), 0), epsilon), scale, None)


@translates("_fused_rms_norm")
def fused_rms_norm(
    call: Call, x: Traced, shape: list[Dim], scale: Traced | None, epsilon: float | None
) -> list[Array]:
    epsilon = torch.finfo(widened(x.dtype)).eps if epsilon is None else epsilon
    squares = (call.wide(x) * call.wide(x)).apply("mean", range(-len(shape), 0), True)
    return [rms_norm(call, x, shape, scale, epsilon), 1 / (squares + epsilon).map("sqrt")]


@translates("native_group_norm")
def group_norm(
    call: Call,
    x: Traced,
    scale: Traced | None,
    shift: Traced | None,
    batch: Dim,
    channels: Dim,
    positions: Dim,
    groups: int,
    epsilon: float,
) -> list[Array]:
    rows = x.reshape([batch, groups, channels // groups * math.prod(x.shape[2:])])
    result = x.apply("group_norm", groups, scale, shift, epsilon)
    return [result, *_statistics(call.wide(rows), [-1], epsilon, keep_axes=False)]


@translates("_native_batch_norm_legit_no_training", "_batch_norm_no_update")
def batch_norm(
    call: Call,
    x: Traced,
    scale: Traced | None,
    shift: Traced | None,
    mean: Traced,
    variance: Traced,
    momentum: float,
    epsilon: float,
) -> list[Array]:
    ones, zeros = (call.typed(value).apply("broadcast", mean.shape) for value in (1, 0))
    return [x.apply("batch_norm", scale or ones, shift or zeros, mean, variance, epsilon)]


def for_each_axis(values: Sequence[Any] | int, count: int) -> list[Any]:
    """One value may stand for every axis."""
    values = [values] if isinstance(values, int) else values
    return list(values) * count if len(values) == 1 else list(values)


def window_of(count: int, round_up: bool = False, **lists: Sequence[Dim] | int) -> dict[str, Any]:
    keys = ("extents", "strides", "dilations", "padding")
    window = {key: for_each_axis(lists.get(key, []), count) for key in keys}
    if not all(isinstance(value, int) for key in keys[:3] for value in window[key]):
        raise Unsupported("with a window whose size or stride is symbolic")
    return {**window, "round_up": round_up}


def convolution_window(
    x: Traced,
    filters: Traced,
    strides: list[Dim],
    padding: list[Dim],
    dilations: list[Dim],
    groups: int,
) -> dict[str, Any]:
    if not all(isinstance(extent, int) for extent in [groups, x.shape[1], *filters.shape]):
        raise Unsupported("with symbolic channels or filters")
    if not x.dtype.is_floating_point:
        raise Unsupported("of integers")
    return window_of(x.rank - 2, strides=strides, padding=padding, dilations=dilations)


@translates("convolution")
def convolution(
    call: Call,
    x: Traced,
    filters: Traced,
    bias: Traced | None,
    strides: list[Dim],
    padding: list[Dim],
    dilations: list[Dim],
    is_transposed: bool,
    output_padding: list[Dim],
    groups: int,
) -> Array:
    window = convolution_window(x, filters, strides, padding, dilations, groups)
    if is_transposed:
        return x.apply("transposed_convolution", filters, bias, window, call.shape[2:], groups)
    return x.apply("convolution", filters, bias, window, groups)


@translates("im2col")
def unfold(call: Call, x: Traced, extents: list[int], *lists: list[int]) -> Array:
    extents, dilations, padding, strides = (for_each_axis(each, 2) for each in (extents, *lists))
    outer = x.rank - 2
    indices = dims.axes(outer)
    places = []
    for k, size in enumerate(x.shape[outer:]):
        places.append(
            (size + 2 * padding[k] - (extents[k] - 1) * dilations[k] - 1) // strides[k] + 1
        )
        indices.append(dims.axis(outer + k) * dilations[k] + dims.axis(outer + 2 + k) * strides[k])
    margins = [0] * outer + padding
    padded = x.apply("pad", margins, margins, call.typed(0))
    return padded.apply("reindex", [*x.shape[:outer], *extents, *places], indices).reshape(
        call.shape
    )


def _pools(count: int) -> None:
    def pooled(call: Call, function: str, x: Traced, *arguments: Any) -> Array:
        if x.rank == count + 2:
            return x.apply(function, *arguments)
        return x.reshape([1, *x.shape]).apply(function, *arguments).apply("take_one", 0, 0)

    @translates(f"max_pool{count}d_with_indices")
    def max_pool(
        call: Call,
        x: Traced,
        extents: list[int],
        strides: list[int],
        padding: list[int],
        dilations: list[int],
        round_up: bool,
    ) -> list[Array]:
        strides = strides or extents
        window = window_of(
            count, round_up, extents=extents, strides=strides, padding=padding, dilations=dilations
        )
        return [pooled(call, name, x, window) for name in ("max_pool", "max_pool_positions")]

    @translates(f"avg_pool{count}d")
    def average_pool(
        call: Call,
        x: Traced,
        extents: list[int],
        strides: list[int],
        padding: list[int],
        round_up: bool,
        count_padding: bool,
        divisor: int | None,
    ) -> Array:
        strides = strides or extents
        window = window_of(count, round_up, extents=extents, strides=strides, padding=padding)
        if divisor is None:
            return pooled(call, "average_pool", x, window, count_padding)
        return pooled(call, "sum_pool", Traced(call.wide(x), x.example, x.shape), window) / divisor


def adaptive_span(axis: int, extent: Dim, size: Dim) -> tuple[Dim, Dim]:
    """Where a position's window starts and ends, when `size` windows cover `extent` elements."""
    index = dims.axis(axis)
    return index * extent // size, ((index + 1) * extent + size - 1) // size


def _longest_window(extent: Dim, count: Dim) -> Dim:
    """Or a bound on it, if a size varies."""
    if isinstance(extent, int) and isinstance(count, int):
        return max(-(-(k + 1) * extent // count) - k * extent // count for k in range(count))
    return 1 if extent == count else (extent + 2 * count - 2) // count


def _adaptive_windows(
    extents: Sequence[Dim], sizes: Sequence[Dim]
) -> tuple[list[Dim], list[Dim], Dim, Dim]:
    """A shape with a last axis for each window, in which a short one repeats its last elements.

    Then, over that shape: the indices in the input, a number that is 0 but for a repeat, and the
    size of the window.
    """
    shape = [*extents[: -len(sizes)], *sizes]
    indices, tap = dims.axes(len(extents)), dims.axis(len(extents))
    excess: Dim = 0
    size: Dim = 1
    taps: Dim = 1
    for axis in reversed(range(len(extents) - len(sizes), len(extents))):
        extent, count = extents[axis], shape[axis]
        if count == 0:
            raise Unsupported("with an empty size")
        start, end = adaptive_span(axis, extent, count)
        longest = _longest_window(extent, count)
        step = tap // taps - tap // (taps * longest) * longest
        indices[axis] = dims.least(start + step, end - 1)
        excess = excess + start + step - indices[axis]
        size = size * (end - start)
        taps *= longest
    return [*shape, taps], indices, excess, size


@translates("adaptive_max_pool2d", "adaptive_max_pool3d")
def adaptive_max_pool(call: Call, x: Traced, sizes: list[Dim]) -> list[Array]:
    """The first greatest wins, or else the last NaN."""
    shape, indices, _, _ = _adaptive_windows(x.shape, sizes)
    place: Dim = 0
    for axis in range(x.rank - len(sizes), x.rank):
        place = place * x.shape[axis] + indices[axis]
    windows = x.apply("reindex", shape, indices)
    places = call.script.call("iota", shape, place)
    is_best = windows.equals(windows.reduce("maximum", [-1], True))
    beyond = call.typed(math.prod(x.shape), torch.int64)
    ranks = windows.is_nan().select(-1 - places, is_best.select(places, beyond))
    best = ranks.reduce("minimum", [-1])
    return [windows.reduce("maximum", [-1]), (best < 0).select(-1 - best, best)]


@translates("_adaptive_avg_pool3d")
def adaptive_average_pool(call: Call, x: Traced, sizes: list[Dim]) -> Array:
    """Where a vector holds pixels, an axis at a time keeps the indices simple."""
    result, extents = call.wide(x), list(x.shape)
    area = math.prod(_longest_window(x.shape[k], call.shape[k] or 1) for k in (-2, -1))
    is_whole = statically_known_true(x.example.stride(-1) >= 8) or any(
        isinstance(n, int) and n <= 4 for n in (area, math.prod(call.shape[-2:]))
    )
    for done in (1, 3) if is_whole else (1, 2, 3):
        step = [*call.shape[-3:][:done], *x.shape[-3:][done:]]
        shape, indices, excess, size = _adaptive_windows(extents, step)
        if shape[:-1] != extents:
            extents = shape[:-1]
            is_repeat = call.script.call("iota", shape, excess) > 0
            total = is_repeat.select(0, result.apply("reindex", shape, indices)).reduce("add", [-1])
            result = total / call.wide(call.script.call("iota", extents, size))
    return result


_pools(2)
_pools(3)
