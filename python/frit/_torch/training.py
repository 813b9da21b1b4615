"""Splits the joint graph of AOTAutograd in two, and so picks what the forward pass saves."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils.checkpoint import CheckpointPolicy

from frit._torch.layouts import save_as_they_lie
from frit._torch.ops.randomness import is_seed


def needs_gradients(examples: list[Any]) -> bool:
    return torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in examples)


def make_masks_additive(module: torch.fx.GraphModule) -> None:
    """Turns False into -inf in attention's masks. For cuDNN, PyTorch would turn it into -65504."""
    for part in module.modules():
        if not isinstance(part, torch.fx.GraphModule):
            continue
        for node in part.graph.find_nodes(
            op="call_function", target=F.scaled_dot_product_attention
        ):
            given = dict(zip(("query", "key", "value", "attn_mask"), node.args, strict=False))
            queries, mask = map((given | node.kwargs).get, ("query", "attn_mask"))
            if mask is None or getattr(mask.meta.get("example_value"), "dtype", None) != torch.bool:
                continue
            with part.graph.inserting_before(node):
                zero = part.graph.call_method("new_zeros", (queries, []))
                additive = part.graph.call_function(torch.where, (mask, zero, -math.inf))
            node.replace_input_with(mask, additive)
        part.recompile()


def _drop_aliases(graph: torch.fx.Graph) -> None:
    """Autograd detaches each result that it saves, and the partitioner computes no such again."""
    for node in graph.find_nodes(op="call_function", target=torch.ops.aten.detach.default):
        if all(user.op != "output" for user in node.users):
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)


def split_joint_graph(joint: torch.fx.GraphModule, inputs: Any, **options: Any) -> Any:
    """Of random numbers only the seed is kept, even under activation checkpointing."""
    _drop_aliases(joint.graph)
    for node in joint.graph.nodes:
        if is_seed(node):
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
        elif node.target is torch.ops.frit.uniform.default:
            node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
    # A saved slice would have to be copied, as an artifact's inputs are dense. Its base is not.
    with torch._functorch.config.patch(recompute_views=True):
        forward, backward = min_cut_rematerialization_partition(joint, inputs, **options)
    save_as_they_lie(forward, backward, options["num_fwd_outputs"])
    return forward, backward
