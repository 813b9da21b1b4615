"""Which of PyTorch's decompositions bring a graph down to the ops that have translators."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from frit._torch.ops import TRANSLATORS

# Core ATen keeps these whole, or has no place for them.
_BEYOND_CORE = """
    _adaptive_avg_pool2d _native_batch_norm_legit _native_batch_norm_legit_functional
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
    adaptive_max_pool2d dist elu grid_sampler_2d leaky_relu linalg_vector_norm narrow_copy
    native_batch_norm permute_copy slice_copy unbind_copy upsample_bicubic2d upsample_bilinear2d
    upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_trilinear3d view_copy
"""


@functools.cache
def _all() -> dict[Any, Callable[..., Any]]:
    beyond = get_decompositions([getattr(torch.ops.aten, name) for name in _BEYOND_CORE.split()])
    table = {**core_aten_decompositions(), **beyond}
    return {op: function for op, function in table.items() if not _stays_whole(op)}


def _stays_whole(op: Any) -> bool:
    # A random op that is spelled in others would not draw the numbers that it does in eager.
    return op in TRANSLATORS or torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())


def decompositions() -> dict[Any, Callable[..., Any]]:
    """A new table each time, since export changes the one that it is given."""
    return dict(_all())
