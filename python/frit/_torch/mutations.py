"""Finds the inputs that a graph mutates, and that its artifacts can write in place.

AOTAutograd has a graph return their next values first, and copies each back. An input that is
returned as its own next value costs it no copy.
"""

from typing import Any

import torch
from torch.fx import Node

from frit._torch.ops.table import is_dense
from frit._torch.translate import memory_order, traced_value


def separate_updates(graph: torch.fx.Graph, facts: Any, device: torch.device) -> dict[Node, Node]:
    """For each such input, a new node that is its next value and nothing else."""
    inputs, output = graph.find_nodes(op="placeholder"), graph.output_node()
    results = list(output.args[0])
    updates = {}
    for position, place in enumerate(facts.mutated_inp_runtime_indices):
        old, new, info = inputs[place], results[position], facts.input_info[place]
        if info.mutates_metadata or info.requires_grad or not _is_passed_as_it_lies(old, device):
            continue
        with graph.inserting_before(output):
            updates[old] = results[position] = graph.call_function(
                torch.ops.aten.clone.default, (new,)
            )
        updates[old].meta.update(new.meta)
    output.args = (tuple(results),)
    return updates


def _is_passed_as_it_lies(node: Node, device: torch.device) -> bool:
    x = traced_value(node)
    if x.device != device or x.layout != torch.strided or x.is_neg() or x.is_complex():
        return False
    return is_dense(x, memory_order(node))
