"""Splits the joint graph of AOTAutograd in two, and so picks what the forward pass saves."""

from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.utils.checkpoint import CheckpointPolicy

from frit._torch.ops.randomness import is_seed


def needs_gradients(examples: list[Any]) -> bool:
    return torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in examples)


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
        return min_cut_rematerialization_partition(joint, inputs, **options)
