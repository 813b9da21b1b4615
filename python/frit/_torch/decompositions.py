"""Which of PyTorch's decompositions bring a graph down to the ops that have translators."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._decomp.decompositions import lstm_impl

from frit._torch.ops import TRANSLATORS

# Of PyTorch's kinds of mask, that with a row for each item of the batch.
_PADDING_MASK = 1

# Core ATen keeps these whole, or has no place for them.
_BEYOND_CORE = """
    _adaptive_avg_pool2d _native_batch_norm_legit _native_batch_norm_legit_functional
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
    adaptive_max_pool2d dist elu grid_sampler_2d gru leaky_relu linalg_vector_norm narrow_copy
    native_batch_norm permute_copy rnn_relu rnn_tanh slice_copy unbind_copy upsample_bicubic2d
    upsample_bilinear2d upsample_nearest1d upsample_nearest2d upsample_nearest3d
    upsample_trilinear3d view_copy
"""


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


def _lstm(x: Tensor, initial: list[Tensor], *others: Any) -> tuple[Tensor, ...]:
    """PyTorch's own leaves one axis too many in the final states."""
    y, *final = lstm_impl(x, initial, *others)
    return y, *(state.reshape(like.shape) for state, like in zip(final, initial, strict=True))


@functools.cache
def _all() -> dict[Any, Callable[..., Any]]:
    beyond = get_decompositions([getattr(torch.ops.aten, name) for name in _BEYOND_CORE.split()])
    core = {
        op: function for op, function in core_aten_decompositions().items() if not _is_random(op)
    }
    table = core | beyond
    table[torch.ops.aten._transformer_encoder_layer_fwd.default] = _encoder_layer
    table[torch.ops.aten.lstm.input] = _lstm
    return {op: function for op, function in table.items() if op not in TRANSLATORS}


def _is_random(op: Any) -> bool:
    """Spelled in other ops, it would not draw the numbers that it does in eager."""
    return torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())


def decompositions() -> dict[Any, Callable[..., Any]]:
    """A new table each time, since export changes the one that it is given."""
    return dict(_all())
