"""Finds torch tensors that share memory. A compiled graph takes its inputs to be apart."""

from collections.abc import Container, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

# Past this many candidates, two tensors whose elements interleave are taken to share some.
_MOST_WORK = 10_000


def find_overlap(values: Sequence[Any], written: Container[int]) -> tuple[int, int] | None:
    """The place of a tensor that is written, and that of another which has some of its bytes."""
    spans = sorted((*span, place) for place, x in enumerate(values) if (span := _span_of(x)))
    open_spans: list[tuple[int, int]] = []
    for start, end, place in spans:
        open_spans = [span for span in open_spans if span[0] > start]
        for _, earlier in open_spans:
            pair = (place, earlier) if place in written else (earlier, place)
            if pair[0] in written and _share_bytes(values[place], values[earlier]):
                return pair
        open_spans.append((end, place))
    return None


def _span_of(x: Any) -> tuple[int, int] | None:
    """Of its addresses. A GPU's are never also the host's."""
    if isinstance(x, np.ndarray):
        return np.lib.array_utils.byte_bounds(x)
    try:
        start, size = x.data_ptr(), x.nbytes
    except (AttributeError, RuntimeError):  # It is a number, or has no memory of its own.
        return None
    if not start or not size:
        return None
    if not x.is_contiguous():
        last = sum((extent - 1) * step for extent, step in zip(x.shape, x.stride(), strict=True))
        size = (last + 1) * x.itemsize
    return start, start + size


def _share_bytes(first: Any, second: Any) -> bool:
    try:
        outlines = _outline_of(first), _outline_of(second)
        return np.shares_memory(*outlines, max_work=_MOST_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _outline_of(x: Any) -> Any:
    """An array at the same addresses, which must not be read."""
    if isinstance(x, np.ndarray):
        return x
    interface = {
        "version": 3,
        "data": (x.data_ptr(), True),
        "shape": tuple(x.shape),
        "strides": tuple(step * x.itemsize for step in x.stride()),
        "typestr": f"|V{x.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
