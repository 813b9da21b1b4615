"""Keeps whole the functions that AOTAutograd would spell out before any decomposition sees them."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from frit._torch.ops import TRANSLATORS
from frit._torch.ops.checks import one_hot
from frit._torch.ops.recurrent import CELLS, whole_layers
from frit._torch.ops.views import pad_in_any_mode

aten = torch.ops.aten


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout: float,
    is_causal: bool,
    scale: float | None,
    has_groups: bool,
) -> Tensor:
    return F.scaled_dot_product_attention(
        query, key, value, mask, dropout, is_causal, scale=scale, enable_gqa=has_groups
    )


_attention = torch.library.custom_op("frit::whole_attention", _attend, mutates_args=())
_attention.register_fake(_attend)
TRANSLATORS[torch.ops.frit.whole_attention.default] = TRANSLATORS[
    aten.scaled_dot_product_attention.default
]


def _whole_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Where none of its own kernels fits, PyTorch would store the scores, in float32."""
    tensors = [query, key, value, attn_mask]
    options = dropout_p, is_causal, scale, enable_gqa
    needs_gradient = torch.is_grad_enabled() and any(
        x is not None and x.requires_grad for x in tensors
    )
    if needs_gradient or dropout_p != 0 or not isinstance(scale, float | None):
        return _attend(query, key, value, attn_mask, *options)
    # An op of our own tells the tracer nothing of which sizes must agree.
    torch._check(key.shape[-2] == value.shape[-2])
    torch._check(query.shape[-1] == key.shape[-1])
    device = query.device.type
    if torch.is_autocast_enabled(device):
        narrow = torch.get_autocast_dtype(device)
        kept = torch.float64, torch.bool
        tensors = [x if x is None or x.dtype in kept else x.to(narrow) for x in tensors]
    return _attention(*tensors, *options)


_STAND_INS: dict[Any, Callable[..., Tensor]] = {
    F.one_hot: one_hot,
    aten.one_hot: one_hot,
    aten.one_hot.default: one_hot,
    F.pad: pad_in_any_mode,
    torch._C._nn.pad: pad_in_any_mode,
    F.scaled_dot_product_attention: _whole_attention,
    **{getattr(torch, cell): whole_layers(cell) for cell in CELLS},
}


def keep_composites(module: torch.fx.GraphModule) -> None:
    """In a graph of Dynamo's."""
    for graph in (x for x in module.modules() if isinstance(x, torch.fx.GraphModule)):
        if nodes := [
            x for x in graph.graph.nodes if x.op == "call_function" and x.target in _STAND_INS
        ]:
            for node in nodes:
                node.target = _STAND_INS[node.target]
            graph.recompile()
