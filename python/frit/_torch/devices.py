"""Where a graph runs, and which of its ops cannot run there."""

from collections import Counter

import torch
from torch.fx import Graph, Node

from frit._torch.ops.randomness import is_random
from frit._torch.translate import depends_on_data, is_item, is_scalar, tensors_of


def device_of(graph: Graph) -> torch.device:
    """The GPU that has the most of its tensors, if any has one."""
    gpus = Counter(x.device for node in graph.nodes for x in tensors_of(node) if x.is_cuda)
    return gpus.most_common(1)[0][0] if gpus else torch.device("cpu")


def other_device(node: Node, device: torch.device) -> torch.device | None:
    """Of several results, one that is not used may be anywhere, as attention's random seed is."""
    results = [user for user in node.users if is_item(user) and user.users] or [node]
    devices = (tensor.device for result in results for tensor in tensors_of(result))
    return next((other for other in devices if other != device), None)


def portable_nodes(graph: Graph, device: torch.device) -> set[Node]:
    """Ops on another device that any device can repeat, such as an `arange` that names none.

    They read only sizes, constants and each other.
    """
    found: set[Node] = set()

    def is_known(node: Node) -> bool:
        is_size = is_scalar(node) and not depends_on_data(node)
        return is_size or node.op == "get_attr" or node in found

    for node in graph.nodes:
        is_elsewhere = node.op == "call_function" and other_device(node, device)
        if is_elsewhere and not is_random(node.target) and all(map(is_known, node.all_input_nodes)):
            found.add(node)
    return found
