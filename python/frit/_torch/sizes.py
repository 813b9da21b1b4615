"""A graph's symbolic sizes, with what Dynamo's guards say of them.

PyTorch may know only from a guard that a size is even, or that two are equal. The compiler checks
shapes without the guards, so such facts go into how each size is spelled.
"""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import ShapeEnv, free_unbacked_symbols

from frit._torch.dims import LARGEST_SIZE, Range
from frit._torch.ops import TRANSLATORS
from frit._torch.scaled_sizes import ScaledSize
from frit._torch.translate import hint_of, op_name, tensors_of, traced_value

# How many values are tried in search of a size's step, or of the least that it can be.
_MOST_TRIES = 512

# A size's step is taken from this many of the nearest values that its guards allow.
_NEIGHBOURS = 6

# A size that is scaled by a factor such as 0.7 needs a bound: this, or twice what it is now.
_LARGEST_SCALED_SIZE = 1 << 13


@dataclass(frozen=True)
class Size:
    """An integer input. It is `offset` plus `step` times a dimension that lies in `range`."""

    node: Node
    name: str
    range: Range
    step: int
    offset: int


def sizes_of(graph: torch.fx.Graph) -> dict[Any, Size]:
    """By symbol. An integer input that could not be a dimension becomes a constant.

    Comparing or converting a size leaves a guard, on which Dynamo compiles again.
    """
    for node in graph.nodes:
        for left, right in _paired_extents(node):
            if hint_of(left) is not None and hint_of(left) == hint_of(right):
                bool(left == right)
    inputs = {}
    for node in graph.find_nodes(op="placeholder"):
        value = traced_value(node)
        if not isinstance(value, torch.SymInt) or free_unbacked_symbols(value):
            continue
        if not 0 <= value <= LARGEST_SIZE:
            int(value)
        if value.node.expr.is_Symbol:
            inputs[value.node.expr] = node
    if not inputs:
        return {}
    for symbol in _inexactly_scaled(graph) & inputs.keys():
        size = traced_value(inputs[symbol])
        bool(size <= max(_LARGEST_SCALED_SIZE, 2 * hint_of(size)))
    guards = _guards_of_one_symbol(traced_value(next(iter(inputs.values()))).node.shape_env)
    return {symbol: _size_of(node, guards[symbol]) for symbol, node in inputs.items()}


def _inexactly_scaled(graph: torch.fx.Graph) -> set[Any]:
    """The symbols of such sizes."""
    values = [traced_value(node) for node in graph.nodes]
    values += (extent for node in graph.nodes for x in tensors_of(node) for extent in x.shape)
    sizes = {value.node.expr for value in values if isinstance(value, torch.SymInt)}
    parts = (ScaledSize.of(part) for size in sizes for part in size.atoms(sympy.Function))
    return {key for part in parts if part and not part.is_exact for key in part.size.free_symbols}


def _paired_extents(node: Node) -> list[tuple[Any, Any]]:
    """Those that are equal as a rule, though PyTorch traces the op without noting so."""
    if node.target not in TRANSLATORS:
        return []
    shapes = [
        tensor.shape
        for argument in (*node.args, *node.kwargs.values())
        if isinstance(argument, Node)
        for tensor in tensors_of(argument)
    ]
    if "_scaled_dot_product" in op_name(node):
        queries, keys, values, *masks = shapes
        pairs = [*zip(keys[:-1], values[:-1], strict=True), (queries[0], keys[0])]
        for mask in masks:
            pairs += zip(mask[::-1], (keys[-2], *queries[-2::-1]), strict=False)
        return pairs
    if op_name(node).startswith(("aten.gather", "aten.scatter")):
        x, indices, *sources = shapes
        pairs = list(zip(x, indices, strict=False))
        if pairs:
            del pairs[node.args[1]]
        return pairs + [pair for source in sources for pair in zip(source, indices, strict=False)]
    return []


def _guards_of_one_symbol(facts: ShapeEnv) -> defaultdict[Any, list[Any]]:
    """By that symbol, and without repeats."""
    found = defaultdict(list)
    for guard in dict.fromkeys(facts.replace(guard.expr) for guard in facts.guards):
        if len(symbols := guard.free_symbols) == 1:
            found[next(iter(symbols))].append(guard)
    return found


def _size_of(node: Node, guards: list[Any]) -> Size:
    size = traced_value(node)
    symbol, hint = size.node.expr, hint_of(size)
    bounds = size.node.shape_env.bound_sympy(symbol)
    low, high = max(int(bounds.lower), 0), int(min(bounds.upper, LARGEST_SIZE))

    def is_possible(value: int) -> bool:
        return low <= value <= high and all(_may_hold(x, {symbol: value}) for x in guards)

    gaps = (k for k in range(1, _MOST_TRIES) for end in (hint - k, hint + k) if is_possible(end))
    step = math.gcd(*itertools.islice(gaps, _NEIGHBOURS)) or 1
    offset = hint % step
    if step > 1:
        bool(size % step == offset)  # The step is a guess until it is guarded.

    counts = range(-((offset - low) // step), hint // step + 1)[:_MOST_TRIES]
    least = next((k for k in counts if is_possible(k * step + offset)), counts.start)
    most = (high - offset) // step if high < LARGEST_SIZE else None
    return Size(node, str(symbol), (least, most), step, offset)


def _may_hold(guard: Any, values: dict[Any, int]) -> bool:
    """PyTorch's functions refuse to divide by 0, and assert that a remainder is of no negative."""
    try:
        return bool(guard.xreplace(values))
    except (ZeroDivisionError, AssertionError):
        return True
