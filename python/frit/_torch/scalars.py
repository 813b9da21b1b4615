"""A graph's Python numbers: arithmetic on sizes, and on what `item()` reads from tensors."""

import functools
from collections.abc import Mapping
from typing import Any

import torch

from frit._torch import dims
from frit._torch.dims import Dim, Unsupported
from frit._torch.script import Array, Script, Traced

# By the name of the class in SymPy or PyTorch.
_REAL_OPS = {
    "Add": "add",
    "Mul": "multiply",
    "IntTrueDiv": "divide",
    "FloatTrueDiv": "divide",
    "Pow": "power",
    "FloatPow": "power",
    "Min": "minimum",
    "Max": "maximum",
}
_INTEGER_OPS = {kind: op for kind, op in _REAL_OPS.items() if op != "divide"} | {
    "PowByNatural": "power"
}


class Scalars:
    """`spellings` has the symbols that a call can tell from the shapes of its inputs."""

    def __init__(
        self, script: Script, spellings: Mapping[Any, Dim], largest: Mapping[Any, int]
    ) -> None:
        self._script = script
        self._dim_of = functools.partial(dims.from_sympy, spellings=spellings, largest=largest)
        self._read: dict[Any, Array] = {}

    def read(self, number: Any, tensor: Traced) -> None:
        """Notes that the symbolic `number` is the one element of `tensor`, where it stays."""
        if isinstance(number, torch.SymInt | torch.SymFloat) and number.node.expr.is_Symbol:
            dtype = torch.int64 if isinstance(number, torch.SymInt) else torch.float64
            self._read[number.node.expr] = tensor.reshape([]).cast(dtype)

    def known(self, value: Any) -> Any:
        """A number, an Expression, or for a symbolic real number an Array. It needs no data."""
        if isinstance(value, int | float):
            return value
        expression = value.node.expr
        if isinstance(value, torch.SymInt):
            return self._dim_of(expression)
        if isinstance(value, torch.SymFloat):
            if self._needs_data(expression):
                raise Unsupported(dims.DEPENDS_ON_DATA)
            return float(expression) if expression.is_number else self._real(expression)
        if expression.free_symbols:
            raise Unsupported("with a condition on symbolic sizes or on data")
        return bool(expression)

    def operand(self, value: Any) -> Any:
        """For arithmetic with tensors, where a number that was read can be an array of rank 0."""
        is_symbolic = isinstance(value, torch.SymInt | torch.SymFloat)
        if not is_symbolic or not self._needs_data(value.node.expr):
            return self.known(value)
        if isinstance(value, torch.SymFloat):
            return self._real(value.node.expr)
        example = torch.empty([], dtype=torch.int64, device="meta")
        return Traced(self._integer(value.node.expr), example, [])

    def _needs_data(self, expression: Any) -> bool:
        return not self._read.keys().isdisjoint(expression.free_symbols)

    def _real(self, expression: Any) -> Array:
        kind = type(expression).__name__
        if expression.is_number:
            return self._script.constant(torch.float64, [], [float(expression)])
        if expression in self._read:
            return self._read[expression].cast(torch.float64)
        if kind == "ToFloat":
            return self._real(expression.args[0])
        if kind == "OpaqueUnaryFn_sqrt":
            return self._real(expression.args[0]).map("sqrt")
        if kind in _REAL_OPS:
            operands = map(self._real, expression.args)
            return functools.reduce(lambda x, y: x.map(_REAL_OPS[kind], y), operands)
        return self._integer(expression).cast(torch.float64)

    def _integer(self, expression: Any) -> Array:
        kind = type(expression).__name__
        if not self._needs_data(expression):
            return self._script.call("iota", [], self._dim_of(expression))
        if expression in self._read:
            return self._read[expression]
        if kind == "TruncToInt":
            return self._real(expression.args[0]).cast(torch.int64)
        if kind in _INTEGER_OPS:
            operands = map(self._integer, expression.args)
            return functools.reduce(lambda x, y: x.map(_INTEGER_OPS[kind], y), operands)
        if kind not in ("FloorDiv", "CleanDiv", "Mod", "PythonMod"):
            raise Unsupported(dims.DEPENDS_ON_DATA)
        dividend, divisor = map(self._integer, expression.args)
        rest = dividend.apply("modulo", divisor).apply("check", ~divisor.equals(0), "divisor")
        return rest if kind.endswith("Mod") else (dividend - rest) / divisor
