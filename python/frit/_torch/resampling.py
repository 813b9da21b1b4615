"""Mends PyTorch's decompositions of `interpolate`, where they differ from its kernels.

A scale factor such as 1.1 leaves a short axis as long as it was, and then most kernels copy that
axis, while the decompositions still resample it. These run before any table of decompositions is
looked at, so their parts are replaced for the time of a trace. Sizes are compared in tensors, which
leaves no guard.
"""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch._decomp import decompositions
from torch._prims_common import suggest_memory_format
from torch.fx.experimental.symbolic_shapes import statically_known_true

# On a CPU, an image whose height and width come to no more than this goes to another kernel.
_SMALL_IMAGE = 128

_nearest_indices = decompositions._compute_upsample_nearest_indices
_linear = decompositions._upsample_linear
_step = decompositions._compute_scale


@contextlib.contextmanager
def resampling_as_in_eager() -> Iterator[None]:
    with mock.patch.multiple(
        decompositions,
        _compute_upsample_nearest_indices=_eager_nearest_indices,
        _upsample_linear=_eager_linear,
    ):
        yield


def _may_come_to(times: int, size: Any, new_size: Any, scale: float | None) -> bool:
    """Whether a scale that is more than `times` may only make the size that many times as large."""
    is_near = scale is not None and times < scale < times + 1
    return is_near and not statically_known_true(new_size != size * times)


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


def _eager_linear(x: Tensor, sizes: list[int], *others: Any) -> Tensor:
    def step(size: Any, new_size: Any, aligns_corners: bool, scale: float | None = None) -> Any:
        usual = _step(size, new_size, aligns_corners, scale)
        if aligns_corners or not _may_come_to(1, size, new_size, scale):
            return usual
        copies = _keeps_shape(x, sizes) if x.is_cuda else _number(x, new_size - size) == 0
        return torch.where(copies, 1, torch.full([], usual, dtype=torch.float64, device=x.device))

    with mock.patch.object(decompositions, "_compute_scale", step):
        return _linear(x, sizes, *others)
