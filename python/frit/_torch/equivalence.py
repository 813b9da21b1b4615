"""Tells whether a module that was traced at some fixed sizes took the path of the other sizes."""

import operator
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind
from torch.fx import Node

from frit._torch.translate import is_scalar, tensors_of, traced_value
from frit._weights import bytes_of

aten = torch.ops.aten

# PyTorch leaves these out where it sees that they change nothing, as it may at a fixed size.
_MAY_DO_NOTHING = {aten.alias.default, aten.contiguous.default, aten.slice.Tensor}


class ValueNumbers:
    """Gives one number to the values of any programs that the same ops make of the same inputs."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._sizes: Mapping[Any, Any] = {}
        self._writes: list[Hashable] = []

    def of_program(
        self, program: torch.export.ExportedProgram, sizes: Mapping[Any, Any]
    ) -> Hashable:
        """Of its results and its writes. `sizes` has what to put in the place of each symbol."""
        self._sizes, self._writes = sizes, []
        inputs = []
        for spec in program.graph_signature.input_specs:
            is_constant = spec.kind == InputKind.CONSTANT_TENSOR
            contents = _contents_of(program.constants[spec.target]) if is_constant else None
            inputs.append(self._number(spec.target or spec.arg.name, contents))
        results = self._of_graph(program.graph_module, inputs, ())
        return results, tuple(self._writes), str(program.call_spec.out_spec)

    def _number(self, *key: Hashable) -> Hashable:
        return self._numbers.setdefault(key, len(self._numbers))

    def _of_graph(self, module: Any, inputs: Sequence[Hashable], mode: Hashable) -> Any:
        values = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))

        def spelled(argument: Any) -> Hashable:
            if isinstance(argument, Node):
                return (
                    self._size(traced_value(argument)) if is_scalar(argument) else values[argument]
                )
            if isinstance(argument, list | tuple):
                return tuple(map(spelled, argument))
            return repr(argument)

        for node in module.graph.nodes:
            if node.op == "get_attr":
                values[node] = getattr(module, node.target)
            elif node.op == "call_function" and not is_scalar(node):
                values[node] = self._of_call(
                    node, spelled(node.args), spelled([*node.kwargs.items()]), mode
                )
        return spelled(module.graph.output_node().args[0])

    def _of_call(self, node: Node, operands: Any, named: Hashable, mode: Hashable) -> Hashable:
        if node.target is operator.getitem and isinstance(operands[0], tuple):
            item: Hashable = operands[0][node.args[1]]
            return item
        # A block under autocast or no_grad is a graph, after its settings and before its operands.
        if str(node.target).startswith("wrap_with_"):
            k = next(k for k, x in enumerate(operands) if isinstance(x, torch.fx.GraphModule))
            results: Hashable = self._of_graph(operands[k], operands[k + 1 :], (mode, operands[:k]))
            return results
        shapes = self._shapes_of(node)
        if node.target in _MAY_DO_NOTHING and shapes == self._shapes_of(node.args[0]):
            same: Hashable = operands[0]
            return same
        number = self._number(node.target, operands, named, mode, shapes)
        if getattr(getattr(node.target, "_schema", None), "is_mutable", False):
            self._writes.append(number)
        return number

    def _shapes_of(self, node: Node) -> Hashable:
        return tuple(tuple(map(self._size, tensor.shape)) for tensor in tensors_of(node))

    def _size(self, size: Any) -> str:
        return repr(size if isinstance(size, int | float) else size.node.expr.xreplace(self._sizes))


def _contents_of(tensor: torch.Tensor) -> Hashable:
    """A trace may make a constant of its own, which has the name of another trace's."""
    if tensor.is_meta or tensor.layout != torch.strided:
        return id(tensor)
    return tensor.dtype, tensor.shape, bytes_of(tensor.contiguous()).tobytes()
