"""Which of PyTorch's decompositions bring a graph down to the ops that have translators."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._decomp.decompositions import adaptive_avg_pool2d
from torch.fx.experimental.symbolic_shapes import guard_or_false

from frit._torch.ops import DECOMPOSITIONS, TRANSLATORS
from frit._torch.ops.attention_gradients import ATTENTION_PASSES
from frit._torch.ops.randomness import is_random
from frit._torch.ops.table import entering, widened
from frit._torch.resampling import separable_cubic

# Of PyTorch's kinds of mask, that with a row for each item of the batch.
_PADDING_MASK = 1

# Of its reductions of a loss.
_MEAN = 1

# Core ATen keeps these whole, or has no place for them.
_BEYOND_CORE = """
    _native_batch_norm_legit _native_batch_norm_legit_functional
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
    dist elu grid_sampler_2d linalg_vector_norm narrow_copy
    native_batch_norm permute_copy slice_copy unbind_copy upsample_bicubic2d
    upsample_bilinear2d upsample_nearest1d upsample_nearest2d upsample_nearest3d
    upsample_trilinear3d view_copy
"""

_FOR_EACH = "abs add clamp_max clamp_min div lerp mul neg pow reciprocal sign sqrt sub"


def _encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    uses_gelu: bool,
    norm_is_first: bool,
    epsilon: float,
    *others: Any,
) -> Tensor:
    """What an nn.TransformerEncoderLayer calls in inference."""
    first_norm, second_norm, up, down = (others[k : k + 2] for k in range(0, 8, 2))
    mask, mask_kind, *_ = *others[8:], None, None
    if mask_kind == _PADDING_MASK and mask is not None:
        mask = mask[:, None, None]

    def attend(x: Tensor) -> Tensor:
        parts = F.linear(x, qkv_weight, qkv_bias).unflatten(-1, (3, heads, width // heads))
        seen = None if mask is None else mask == 0
        mixed = F.scaled_dot_product_attention(*parts.permute(2, 0, 3, 1, 4), seen)
        return F.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias)

    def widen(x: Tensor) -> Tensor:
        return F.linear((F.gelu if uses_gelu else F.relu)(F.linear(x, *up)), *down)

    for branch, norm in ((attend, first_norm), (widen, second_norm)):
        if norm_is_first:
            x = x + branch(F.layer_norm(x, [width], *norm, epsilon))
        else:
            x = F.layer_norm(x + branch(x), [width], *norm, epsilon)
    return x


def _adaptive_average_pool(x: Tensor, sizes: list[int]) -> Tensor:
    """For uneven windows, PyTorch's own is a long chain of gathers, and it asks which they are."""
    pairs = list(zip(x.shape[-2:], sizes, strict=True))
    is_static = all(isinstance(n, int) for pair in pairs for n in pair)
    if not is_static or (all(sizes) and any(extent % size for extent, size in pairs)):
        return torch.ops.aten._adaptive_avg_pool3d(x.unsqueeze(-3), [1, *sizes]).squeeze(-3)
    return adaptive_avg_pool2d(x, sizes)


# Smaller ops let the partitioner save less, and leave the backward pass no tensor of zeros to fill.
_FOR_TRAINING: dict[Any, Callable[..., Any]] = {}


@entering(_FOR_TRAINING, "_log_softmax")
def _log_softmax(x: Tensor, axis: int, widens: bool) -> Any:
    if not x.dim() or guard_or_false(x.numel() == 0):
        return NotImplemented
    wide = x.to(widened(x.dtype))
    shifted = wide - x.amax(axis, keepdim=True)
    result = shifted - shifted.exp().sum(axis, keepdim=True).log()
    return result if widens else result.to(x.dtype)


@entering(_FOR_TRAINING, "nll_loss_backward")
def _nll_loss_backward(
    gradient: Tensor,
    x: Tensor,
    targets: Tensor,
    weights: Tensor | None,
    reduction: int,
    ignored: int,
    total_weight: Tensor,
) -> Tensor:
    counts = targets != ignored
    if reduction == _MEAN:
        gradient = gradient / total_weight
    if weights is not None:
        gradient = gradient * weights.take(targets * counts)
    is_target = torch.arange(x.shape[-1], device=x.device) == targets[..., None]
    return torch.where(is_target, torch.where(counts, -gradient, 0)[..., None], 0).view(x.shape)


@entering(_FOR_TRAINING, "split_with_sizes")
def _split(x: Tensor, sizes: list[int], dim: int = 0) -> list[Tensor]:
    """The partitioner would save each part, where for slices it saves the whole."""
    starts = itertools.accumulate(sizes, initial=0)
    return [x.narrow(dim, start, size) for start, size in zip(starts, sizes, strict=False)]


def _for_each(function: Callable[..., Tensor], *arguments: Any, **options: Any) -> list[Tensor]:
    count = next(len(x) for x in arguments if isinstance(x, list | tuple))
    columns = [x if isinstance(x, list | tuple) else [x] * count for x in arguments]
    return [function(*row, **options) for row in zip(*columns, strict=True)]


def _of_lists() -> dict[Any, Callable[..., Any]]:
    """The `_foreach_` ops of optimisers, as the same op on each tensor."""
    functions = {name: getattr(torch, name) for name in _FOR_EACH.split()} | {
        "addcdiv": lambda x, y, z, value=1: x.addcdiv(y, z, value=value),
        "addcmul": lambda x, y, z, value=1: x.addcmul(y, z, value=value),
        "copy": torch.ops.aten.copy.default,
        "maximum": torch.clamp_min,
        "minimum": torch.clamp_max,
        "norm": torch.linalg.vector_norm,
    }
    table: dict[Any, Callable[..., Any]] = {}
    for name, function in functions.items():
        packet = getattr(torch.ops.aten, f"_foreach_{name}")
        for overload in packet.overloads():
            # There, one tensor holds a number for each of the list.
            has_packed_numbers = name.startswith("addc") and overload == "Tensor"
            if not overload.endswith("out") and not has_packed_numbers:
                table[getattr(packet, overload)] = functools.partial(_for_each, function)
    return table


@functools.lru_cache(1)
def _all(op_count: int) -> dict[Any, Callable[..., Any]]:
    """A library that is imported later brings composite ops of its own."""
    beyond = get_decompositions([getattr(torch.ops.aten, name) for name in _BEYOND_CORE.split()])
    # Frit spells the common random ops itself, and the others draw in eager.
    core = {
        op: function for op, function in core_aten_decompositions().items() if not is_random(op)
    }
    table = core | beyond | _of_lists() | DECOMPOSITIONS
    table[torch.ops.aten._transformer_encoder_layer_fwd.default] = _encoder_layer
    table[torch.ops.aten._adaptive_avg_pool2d.default] = _adaptive_average_pool
    table[torch.ops.aten.upsample_bicubic2d.default] = separable_cubic
    return {op: function for op, function in table.items() if op not in TRANSLATORS}


def decompositions(for_training: bool = False) -> dict[Any, Callable[..., Any]]:
    """A new table each time, since export changes the one that it is given."""
    table = _all(len(torch._C._dispatch_get_all_op_names()))
    return table | (_FOR_TRAINING | ATTENTION_PASSES if for_training else {})
