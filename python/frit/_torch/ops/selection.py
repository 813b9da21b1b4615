"""Ops whose results have sizes that the data decide."""

import math
from typing import Any

import numpy as np
import torch

from frit._torch import dims
from frit._torch.dims import Dim
from frit._torch.ops.table import Call, translates, translates_by_name
from frit._torch.script import Array, Traced


def _counting(call: Call, length: Dim) -> Array:
    return call.script.call("iota", [length], dims.axis(0))


@translates("nonzero")
def nonzero(call: Call, x: Traced) -> Array:
    return x.apply("true_positions").apply("coordinates", x.shape)


@translates("nonzero_static")
def nonzero_static(call: Call, x: Traced, count: Dim, fill: Dim) -> Array:
    total = math.prod(x.shape)
    found = x.cast(torch.bool).reshape([total]).cast(torch.int64).reduce("add", [0])
    positions = x.apply("true_first").apply("pad", [0], [count - total], 0)
    is_found = (_counting(call, count) < found).reshape([count, 1])
    return is_found.select(positions.apply("coordinates", x.shape), call.typed(fill))


@translates("masked_select")
def masked_select(call: Call, x: Traced, mask: Traced) -> Array:
    shape = dims.broadcast([x.shape, mask.shape])
    values = x.apply("broadcast", shape).reshape([math.prod(shape)])
    return values.apply("take", mask.apply("broadcast", shape).apply("true_positions"), 0)


@translates("repeat_interleave.Tensor")
def repeat_interleave(call: Call, repeats: Traced, length: Dim | None) -> Array:
    """Each place gets the number of runs that have ended by then."""
    counts = repeats.cast(torch.int64).apply("check", repeats >= 0, "domain")
    total = counts.reduce("add", [0])
    if length is None:
        length = call.size_from(total)
    else:
        counts = counts.apply("check", total.equals(call.typed(length, torch.int64)), "assertion")
    ends = call.script.call("scan", "add", counts, 0)
    ones = call.typed(1).apply("broadcast", repeats.shape)
    ended = call.typed(0).apply("broadcast", [length + 1]).apply("scatter", ends, ones, 0, "add")
    return call.script.call("scan", "add", ended, 0).apply("slice", 0, 0, length, 1)


@translates("bincount")
def bincount(call: Call, x: Traced, weights: Traced | None, least: Dim) -> Array:
    highest = x.cast(torch.int64).reduce("maximum", [0]).map("maximum", -1)
    length = call.size_from((highest + 1).map("maximum", call.typed(least, torch.int64)))
    terms = call.typed(1 if weights is None else weights).apply("broadcast", x.shape)
    places = x.apply("counted_from_start", length)
    return call.typed(0).apply("broadcast", [length]).apply("scatter", places, terms, 0, "add")


def _unique(
    call: Call, x: Traced, axis: int | None, is_consecutive: bool, wanted: tuple[bool, ...]
) -> list[Array]:
    parts = x.reshape([math.prod(x.shape)]) if axis is None else x
    values, inverse, counts = call.script.call_for(3, "unique", parts, axis or 0, is_consecutive)
    inverse = inverse.reshape(x.shape) if axis is None else inverse
    nothing = call.typed(0, torch.int64).apply("broadcast", [0])
    return [values, inverse if wanted[0] else nothing, counts if wanted[1] else nothing]


@translates("_unique2")
def unique(call: Call, x: Traced, is_sorted: bool, *wanted: bool) -> list[Array]:
    return _unique(call, x, None, False, wanted)


@translates("unique_dim")
def unique_along(call: Call, x: Traced, axis: int, is_sorted: bool, *wanted: bool) -> list[Array]:
    return _unique(call, x, axis, False, wanted)


@translates("unique_consecutive")
def unique_consecutive(
    call: Call, x: Traced, has_inverse: bool, has_counts: bool, axis: int | None
) -> list[Array]:
    return _unique(call, x, axis, True, (has_inverse, has_counts))


@translates_by_name("torchvision.nms")
def suppress(call: Call, boxes: Traced, scores: Traced, threshold: float) -> Array:
    # It compares an overlap with a float64, as with the float32 at or below that.
    narrow = np.float32(threshold)
    below = float(np.nextafter(narrow, -np.inf) if float(narrow) > threshold else narrow)
    is_wide = boxes.dtype == torch.float64
    limit = call.typed(threshold if is_wide else below, torch.float64 if is_wide else torch.float32)
    rows = boxes.reshape([1, *boxes.shape]), scores.reshape([1, 1, *scores.shape])
    return call.script.call("suppress", *rows, limit).apply("take_one", 2, 1)


@translates_by_name("torchvision.roi_align")
def roi_align(
    call: Call, x: Traced, boxes: Traced, scale: float, height: int, width: int, *options: Any
) -> Array:
    images = boxes.apply("take_one", 0, 1).cast(torch.int64)
    corners = boxes.apply("slice", 1, 1, 4, 1)
    return x.apply("roi_align", corners, images, height, width, scale, *options)
