"""Cuts a backward graph into slices, so that saved tensors are freed as gradients are made.

A call of an artifact holds all of its inputs and outputs at once.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable

import torch
from torch.fx import Node

from frit._torch.translate import hint_of, is_item, tensors_of

# A cut costs a call and some fusion, so it must lower the peak by both of these.
_LEAST_SHARE = 1 / 32
_LEAST_BYTES = 1 << 20


def slice_numbers(graph: torch.fx.Graph, is_repeated: Callable[[Node], bool]) -> dict[Node, int]:
    """Of a backward graph's nodes, but for those that are repeated and so take no memory."""
    if not any(_is_input(node, "tangents") for node in graph.nodes):
        return {}
    order = _order_of_need(graph)
    steps = [x for x in order if x.op == "call_function" and not (is_item(x) or is_repeated(x))]
    cuts = _choose_cuts(*_bytes_at_cuts(order, steps, is_repeated))
    return {
        node: number
        for number, (start, end) in enumerate(itertools.pairwise(cuts))
        for node in steps[start:end]
    }


def _order_of_need(graph: torch.fx.Graph) -> list[Node]:
    """What is computed again comes first in the graph. Here it waits for its first reader."""
    position = {node: index for index, node in enumerate(graph.nodes)}
    follows_gradient: set[Node] = set()
    for node in graph.nodes:
        if _is_input(node, "tangents") or not follows_gradient.isdisjoint(node.all_input_nodes):
            follows_gradient.add(node)
    needed_at: dict[Node, int] = {}
    for node in reversed(graph.nodes):
        readers = () if node in follows_gradient else node.users
        needed_at[node] = min((needed_at[reader] for reader in readers), default=position[node])
    return sorted(graph.nodes, key=needed_at.__getitem__)


def _bytes_at_cuts(
    order: list[Node], steps: list[Node], is_repeated: Callable[[Node], bool]
) -> list[list[int]]:
    """For a cut before each step and after the last, three counts whose sum is a slice's memory.

    The first, of the cut where it starts, is what that frees later. The second, of the cut where it
    ends, is what that keeps: the gradients so far, and what passes to the next slice. The third, of
    the cut within it where that is most, is what passes there, and stands for the arena.
    """
    made_at = {node: index + 1 for index, node in enumerate(steps)}
    last_read: dict[Node, float] = defaultdict(float)
    for node in reversed(order):
        if node.op == "output":
            read = math.inf
        else:
            read = last_read[node] if is_repeated(node) else made_at.get(node, 0)
        for operand in node.all_input_nodes:
            last_read[operand] = max(last_read[operand], read)

    freed, kept, live = ([0] * (len(steps) + 1) for _ in range(3))
    for node in order:
        if is_repeated(node) or _is_input(node, "primals", "tangents"):
            continue
        size, start = _bytes_of(node), made_at.get(node.args[0] if is_item(node) else node, 0)
        if last_read[node] == math.inf:
            kept[start] += size
        elif last_read[node] > start:
            for changes in (freed, kept, live) if start else (freed,):
                changes[start] += size
                changes[int(last_read[node])] -= size
    return [list(itertools.accumulate(changes)) for changes in (freed, kept, live)]


def _choose_cuts(freed: list[int], kept: list[int], live: list[int]) -> list[int]:
    """Halves the slice that holds the most, for as long as that pays."""
    cuts = [0, len(kept) - 1]
    while True:
        peak, start, end = max(
            (freed[a] + kept[b] + max(live[a : b + 1]), a, b) for a, b in itertools.pairwise(cuts)
        )
        before = list(itertools.accumulate(live[start:end], max))
        after = list(itertools.accumulate(reversed(live[start : end + 1]), max))
        halved = (
            (
                max(
                    freed[start] + kept[cut] + before[cut - start],
                    freed[cut] + kept[end] + after[end - cut],
                ),
                cut,
            )
            for cut in range(start + 1, end)
        )
        lower, cut = min(halved, default=(peak, start))
        if peak - lower < max(peak * _LEAST_SHARE, _LEAST_BYTES):
            return cuts
        cuts = sorted([*cuts, cut])


def _is_input(node: Node, *kinds: str) -> bool:
    """AOTAutograd names the forward pass's own inputs "primals", and gradients "tangents"."""
    return bool(node.op == "placeholder" and node.name.startswith(kinds))


def _bytes_of(node: Node) -> int:
    sizes = ([hint_of(extent) or 0 for extent in x.shape] + [x.itemsize] for x in tensors_of(node))
    return sum(map(math.prod, sizes))
