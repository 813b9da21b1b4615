"""Lets a tensor that no user sees lie as it does in Frit, whatever strides eager would give it.

A convolution's result has its channels last. Stored with them first, it would be transposed as it
is made, and back by each kernel of either pass that reads it.
"""

import math
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from frit._torch.dims import inverse
from frit._torch.translate import hint_of, is_item, memory_order, tensors_of, traced_value

aten = torch.ops.aten

_CONVOLUTIONS = {aten.convolution.default, aten.convolution_backward.default}
_PRODUCTS = {aten.mm.default, aten.addmm.default, aten.bmm.default, aten.baddbmm.default}
_RESHAPES = {aten.view.default, aten._unsafe_view.default}
# A smaller tensor is transposed in less time than a kernel takes to start.
_MANY = 1 << 12


def _extents(node: Node) -> list[int]:
    """Of its first tensor. They are empty if it has none, or if the data decide them."""
    extents = [hint_of(extent) for tensor in tensors_of(node)[:1] for extent in tensor.shape]
    return [] if None in extents else extents


def _traced_fastest(node: Node) -> int | None:
    return next((k for k in reversed(memory_order(node)) if _extents(node)[k] > 1), None)


def _fastest_axis(node: Node, known: dict[Node, int]) -> int | None:
    extents = _extents(node)
    operands = [x for x in node.all_input_nodes if x in known]
    if node.op == "placeholder":
        return _traced_fastest(node)
    source = node.args[0] if is_item(node) and node.args[1] == 0 else node
    if source.target in _CONVOLUTIONS:
        return 1
    if node.target in _PRODUCTS:
        return len(extents) - 1
    if node.target is aten.permute.default and operands:
        return [axis % len(extents) for axis in node.args[1]].index(known[operands[0]])
    if node.target in _RESHAPES and operands:
        inner = math.prod(_extents(operands[0])[known[operands[0]] + 1 :])
        ends = (k for k in range(len(extents)) if math.prod(extents[k + 1 :]) == inner)
        return next(ends, None)
    if getattr(node.target, "is_view", False) and node.target is not aten.slice.Tensor:
        return None
    # A map is the epilogue of the latest of its operands.
    alike = [x for x in operands if len(_extents(x)) == len(extents)]
    latest = max(alike, key=lambda x: (math.prod(_extents(x)), x), default=None)
    return None if latest is None else known[latest]


def natural_orders(graph: Graph) -> dict[Node, list[int]]:
    """Of the large tensors whose traced strides have another axis fastest."""
    known: dict[Node, int] = {}
    orders = {}
    for node in graph.nodes:
        is_dense = all(tensor.layout == torch.strided for tensor in tensors_of(node))
        extents = _extents(node)
        axis = _fastest_axis(node, known) if is_dense and extents else None
        if axis is None or extents[axis] < 2:
            continue
        known[node] = axis
        is_large = isinstance(traced_value(node), torch.Tensor) and math.prod(extents) >= _MANY
        if is_large and axis != _traced_fastest(node):
            orders[node] = [*(k for k in range(len(extents)) if k != axis), axis]
    return orders


def _is_private(node: Node, results: list[Any]) -> bool:
    """Whether only the backward pass gets it, and gets no view of it besides."""

    def leaves(node: Node) -> bool:
        views = (x for x in node.users if getattr(x.target, "is_view", False))
        return any(view in results or leaves(view) for view in views)

    source = node.args[0] if is_item(node) else node
    is_computed = node.op == "call_function" and not getattr(source.target, "is_view", False)
    return is_computed and results.count(node) == 1 and not leaves(node)


def _call(graph: Graph, target: Any, x: Node, *arguments: Any, **named: Any) -> Node:
    node = graph.call_function(target, (x, *arguments), named)
    with traced_value(x).fake_mode:
        node.meta["val"] = target(traced_value(x), *arguments, **named)
    return node


def _dense(graph: Graph, x: Node, order: list[int]) -> Node:
    turned = _call(graph, aten.permute.default, x, order)
    return _call(graph, aten.clone.default, turned, memory_format=torch.contiguous_format)


def save_as_they_lie(forward: GraphModule, backward: GraphModule, user_results: int) -> None:
    """Each graph gains a copy, which costs nothing compiled, and gives eager ops their strides."""
    output = forward.graph.output_node()
    results = list(output.args[0])
    placeholders = {x.name: x for x in backward.graph.find_nodes(op="placeholder")}
    start = next(x for x in backward.graph.nodes if x.op != "placeholder")
    for node, order in natural_orders(forward.graph).items():
        is_saved = node in results[user_results:] and node.name in placeholders
        if not is_saved or not _is_private(node, results):
            continue
        traced = memory_order(node)
        with forward.graph.inserting_before(output):
            saved = results[results.index(node)] = _dense(forward.graph, node, order)
        given = placeholders[node.name]
        readers = list(given.users)
        given.meta = {"val": traced_value(saved)}
        with backward.graph.inserting_before(start):
            as_traced = _dense(backward.graph, given, [order.index(k) for k in traced])
            restored = _call(backward.graph, aten.permute.default, as_traced, inverse(traced))
        for reader in readers:
            reader.replace_input_with(given, restored)
    output.args = (tuple(results),)
    forward.recompile()
    backward.recompile()
