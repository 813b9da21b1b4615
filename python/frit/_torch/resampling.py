"""Mends PyTorch's decompositions of `interpolate`, where they differ from its kernels or are slow.

A scale factor such as 1.1 leaves a short axis as long as it was, and then most kernels copy that
axis, while the decompositions still resample it. These run before any table of decompositions is
looked at, so their parts are replaced for the time of a trace. Sizes are compared in tensors, which
leaves no guard.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch._decomp import decompositions
from torch._prims_common import suggest_memory_format
from torch.fx.experimental.symbolic_shapes import statically_known_true

from frit._torch.resampling_gradients import Taps, resized

# On a CPU, an image whose height and width come to no more than this goes to another kernel.
_SMALL_IMAGE = 128
# On a GPU, a linear resize of fewer channels than this gives them first, however it got them.
_FEW_CHANNELS = 16

_nearest_indices = decompositions._compute_upsample_nearest_indices
_indexed_nearest = decompositions._upsample_nearest
_cubic = decompositions.upsample_bicubic2d_default
_step = decompositions._compute_scale


@contextlib.contextmanager
def resampling_as_in_eager() -> Iterator[None]:
    with mock.patch.multiple(
        decompositions,
        _compute_upsample_nearest_indices=_eager_nearest_indices,
        _upsample_nearest=_nearest,
        _upsample_linear=_separable_linear,
        upsample_bicubic2d_default=separable_cubic,
    ):
        yield


def _may_come_to(times: int, size: Any, new_size: Any, scale: float | None) -> bool:
    """Whether a scale that is more than `times` may only make the size that many times as large."""
    is_near = scale is not None and times < scale < times + 1
    return is_near and not statically_known_true(new_size != size * times)


def _whole_copies(size: Any, new_size: Any, scale: float | None) -> int | None:
    """A power of two, if the kernels' steps in float32 are exact. Such a resize is a view."""
    for copies in (2, 4, 8, 16):
        if scale in (None, copies) and statically_known_true(new_size == size * copies):
            return copies if statically_known_true(new_size <= 2**23) else None
    return None


def _number(x: Tensor, size: Any) -> Tensor:
    return torch.full([], size, dtype=torch.int64, device=x.device)


def _keeps_shape(x: Tensor, sizes: list[int]) -> Tensor:
    """A GPU's kernels copy only then."""
    changes = (
        torch.sym_max(new - old, old - new) for new, old in zip(sizes, x.shape[2:], strict=True)
    )
    return _number(x, sum(changes)) == 0


def _eager_nearest_indices(
    x: Tensor, sizes: list[int], scales: list[float | None], exact: bool = False
) -> list[Tensor]:
    indices: list[Tensor] = _nearest_indices(x, sizes, scales, exact=exact)
    is_channels_last = suggest_memory_format(x) != torch.contiguous_format
    for axis, (size, new_size, scale) in enumerate(zip(x.shape[2:], sizes, scales, strict=True)):
        if copies := _whole_copies(size, new_size, scale):
            repeated = torch.arange(size, device=x.device).repeat_interleave(copies)
            indices[axis] = repeated.view(indices[axis].shape)
        for times in (1, 2):
            if not _may_come_to(times, size, new_size, scale):
                continue
            repeats = _number(x, new_size - size * times) == 0
            if x.is_cuda:
                repeats &= _keeps_shape(x, sizes) & (x.dim() == 4)
            elif exact or x.dim() == 3:
                continue
            elif not (is_channels_last and x.shape[1] > 3):
                repeats &= (_number(x, sum(sizes)) <= _SMALL_IMAGE) & (x.dim() == 4)
            places = torch.arange(new_size, device=x.device).view(indices[axis].shape)
            indices[axis] = torch.where(repeats, places // times, indices[axis])
    return indices


def _nearest(
    x: Tensor, sizes: list[int], scales: list[float | None], exact: bool = False
) -> Tensor:
    def resize(x: Tensor) -> Tensor:
        return _indexed_nearest(x, sizes, scales, exact)

    if not x.requires_grad:
        return resize(x)
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    axes = []
    for axis, indices in enumerate(_eager_nearest_indices(x, sizes, scales, exact), 2):
        step = _step(x.shape[axis], sizes[axis - 2], False, scales[axis - 2])
        places = indices.flatten()
        axes.append(Taps(axis, x.shape[axis], step, [places], [wide.new_ones(places.shape)]))
    return resized(wide, resize, axes).to(x.dtype)


def _mixed(x: Tensor, axes: list[Taps]) -> Tensor:
    """The last axis goes first, so that an image is gathered along its lines before it grows."""

    def resize(x: Tensor) -> Tensor:
        return functools.reduce(lambda x, taps: taps.mix(x), reversed(axes), x)

    return resized(x.to(axes[0].weights[0].dtype), resize, axes)


def _source_places(x: Tensor, new_size: int, step: Any, aligns_corners: bool) -> Tensor:
    wide = torch.promote_types(x.dtype, torch.float32)
    positions = torch.arange(new_size, device=x.device).to(wide)
    return decompositions._compute_source_index(step, positions, aligns_corners)


def _separable_linear(
    x: Tensor, sizes: list[int], aligns_corners: bool, scales: list[float | None]
) -> Tensor:
    axes = []
    for axis, (size, new_size, scale) in enumerate(zip(x.shape[2:], sizes, scales, strict=True), 2):
        step = usual_step = _step(size, new_size, aligns_corners, scale)
        if not aligns_corners and _may_come_to(1, size, new_size, scale):
            copies = _keeps_shape(x, sizes) if x.is_cuda else _number(x, new_size - size) == 0
            step = torch.where(
                copies, 1, torch.full([], step, dtype=torch.float64, device=x.device)
            )
        places = _source_places(x, new_size, step, aligns_corners).clamp(min=0)
        before = places.long()
        weight = (places - before).clamp(0, 1)
        taps = [(before + tap).clamp(0, size - 1) for tap in (0, 1)]
        axes.append(
            Taps(axis, size, usual_step, taps, [1 - weight, weight], 0 if aligns_corners else 0.5)
        )
    result = _mixed(x, axes)
    result = (result if x.is_floating_point() else result.round()).to(x.dtype)
    is_planar = x.is_cuda and x.shape[1] < _FEW_CHANNELS
    return result.contiguous(
        memory_format=torch.contiguous_format if is_planar else suggest_memory_format(x)
    )


def separable_cubic(
    x: Tensor,
    sizes: list[int],
    aligns_corners: bool,
    scale_down: float | None = None,
    scale_across: float | None = None,
) -> Tensor:
    """Along the lines and then down the columns, which takes 8 gathers where PyTorch's has 16."""
    if not x.is_floating_point():
        return _cubic(x, sizes, aligns_corners, scale_down, scale_across)
    axes = []
    for axis, scale in ((2, scale_down), (3, scale_across)):
        size, new_size = x.shape[axis], sizes[axis - 2]
        step = _step(size, new_size, aligns_corners, scale)
        places = _source_places(x, new_size, step, aligns_corners)
        before = places.floor()
        weights = decompositions._upsample_get_cubic_coefficients((places - before).clamp(0, 1))
        taps = [(before.long() + tap).clamp(0, size - 1) for tap in range(-1, 3)]
        axes.append(Taps(axis, size, step, taps, list(weights)))
    return _mixed(x, axes).to(x.dtype).contiguous(memory_format=suggest_memory_format(x))
