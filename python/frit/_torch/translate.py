"""Walks the nodes of a functional ATen graph, and has each translated."""

import functools
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from frit._torch import dims
from frit._torch.dims import Dim, Range, Unsupported
from frit._torch.ops import TRANSLATORS
from frit._torch.ops.table import Call
from frit._torch.script import Array, Script, Traced

# What these say is either in the node's traced result, or means nothing to an artifact.
_IGNORED_ARGUMENTS = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}

_SCALAR_TYPES = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)

# By the name of the class in SymPy or PyTorch.
_REAL_OPS = {
    "Add": "add",
    "Mul": "multiply",
    "IntTrueDiv": "divide",
    "FloatTrueDiv": "divide",
    "Pow": "power",
    "FloatPow": "power",
}


def traced_value(node: torch.fx.Node) -> Any:
    return node.meta.get("val")


def is_scalar(node: torch.fx.Node) -> bool:
    """Whether it is arithmetic on sizes, whose traced value says all that there is to know."""
    return isinstance(traced_value(node), _SCALAR_TYPES)


def is_item(node: torch.fx.Node) -> bool:
    return node.op == "call_function" and node.target is operator.getitem


def op_name(node: torch.fx.Node) -> str:
    return str(node.target).removesuffix(".default")


class Translator:
    """`symbols` has a name and a range for each of the graph's symbols that a call can tell."""

    def __init__(self, symbols: Mapping[Any, tuple[str, Range]]) -> None:
        self.script = Script(dict(symbols.values()))
        self._names = {symbol: name for symbol, (name, _) in symbols.items()}
        self._values: dict[torch.fx.Node, Any] = {}

    def shape_of(self, example: torch.Tensor) -> list[Dim]:
        if example.layout != torch.strided or example.is_nested:
            raise Unsupported("with a tensor that is not dense")
        return [self._scalar(extent) for extent in example.shape]

    def bind(self, node: torch.fx.Node, array: Array) -> None:
        """Says what a node that is not translated, such as an input, stands for."""
        example = traced_value(node)
        self._values[node] = Traced(array, example, self.shape_of(example))

    def translate(self, nodes: Iterable[torch.fx.Node]) -> dict[torch.fx.Node, str]:
        """Returns the nodes that Frit lacks, each with the op and the use of it that is missing.

        The script is of no use unless there are none.
        """
        missing = {}
        for node in nodes:
            if is_scalar(node) or is_item(node):
                continue
            self.script.layer = _layer_of(node)
            self.script.source_ops += 1
            try:
                self._values[node] = self._translated(node)
            except Unsupported as reason:
                missing[node] = f"{op_name(node)} {reason}".rstrip()
        return missing

    def value_of(self, node: torch.fx.Node) -> Any:
        example = traced_value(node)
        if is_scalar(node):
            return self._scalar(example)
        if node in self._values:
            return self._values[node]
        if is_item(node) and node.args[0] in self._values:
            return self._values[node.args[0]][node.args[1]]
        if not isinstance(example, torch.Tensor):
            raise Unsupported("with an operand that is not a tensor")
        # A stand-in for the result of a missing op lets the rest of the graph be checked.
        array = self.script.call("input", node.name, example.dtype, [])
        return Traced(array, example, self.shape_of(example))

    def _translated(self, node: torch.fx.Node) -> Any:
        translator = TRANSLATORS.get(node.target)
        if translator is None:
            raise Unsupported()
        example = traced_value(node)
        is_list = isinstance(example, list | tuple)
        examples = example if is_list else [example]
        first = next(iter(examples), None)
        call = Call(self.script, None, [])
        if first is not None:
            call = Call(self.script, first.dtype, self.shape_of(first))
        arguments = torch.fx.node.map_arg(_arguments_of(node), self.value_of)
        result = translator(call, *arguments)
        if not is_list:
            return None if result is None else self._as_traced(result, example)
        return {
            index: self._result_at(index, result, example[index])
            for index in (user.args[1] for user in node.users if is_item(user) and user.users)
        }

    def _result_at(self, index: int, results: list[Array], example: torch.Tensor) -> Traced:
        if index >= len(results):
            raise Unsupported(f"where its result {index} is used")
        return self._as_traced(results[index], example)

    def _as_traced(self, array: Array, example: torch.Tensor) -> Traced:
        shape = self.shape_of(example)
        return Traced(array.apply("as_traced", example.dtype, shape), example, shape)

    def _scalar(self, value: Any) -> Any:
        if isinstance(value, int | float):
            return value
        expression = value.node.expr
        if isinstance(value, torch.SymInt):
            return dims.from_sympy(expression, self._names)
        if isinstance(value, torch.SymFloat):
            return float(expression) if expression.is_number else self._real(expression)
        if expression.free_symbols:
            raise Unsupported("with a condition on symbolic sizes or on data")
        return bool(expression)

    def _real(self, expression: Any) -> Array:
        kind = type(expression).__name__
        if expression.is_number:
            return self.script.constant(torch.float64, [], [float(expression)])
        if kind == "ToFloat":
            return self._real(expression.args[0])
        if kind == "OpaqueUnaryFn_sqrt":
            return self._real(expression.args[0]).map("sqrt")
        if kind in _REAL_OPS:
            operands = map(self._real, expression.args)
            return functools.reduce(lambda x, y: x.map(_REAL_OPS[kind], y), operands)
        integer = dims.from_sympy(expression, self._names)
        return self.script.call("iota", [], integer).cast(torch.float64)


def _arguments_of(node: torch.fx.Node) -> list[Any]:
    """In the order of the op's schema, with its defaults."""
    parameters = node.target._schema.arguments
    given = dict(zip((parameter.name for parameter in parameters), node.args, strict=False))
    given.update(node.kwargs)
    return [
        given.get(parameter.name, parameter.default_value)
        for parameter in parameters
        if parameter.name not in _IGNORED_ARGUMENTS
    ]


def _layer_of(node: torch.fx.Node) -> str:
    modules = list(node.meta.get("nn_module_stack", {}).values())
    return str(modules[-1][0] if modules and modules[-1][0] else node.name)
