"""A graph's Python numbers: arithmetic on sizes, and on what `item()` reads from tensors."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from frit._torch import dims
from frit._torch.dims import LARGEST_SIZE, Dim, Unsupported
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


_CONDITIONS: dict[str, Callable[[Array, Array], Array]] = {
    "StrictLessThan": operator.lt,
    "StrictGreaterThan": operator.gt,
    "LessThan": operator.le,
    "GreaterThan": operator.ge,
    "Equality": Array.equals,
    "Unequality": lambda left, right: ~left.equals(right),
}


class Scalars:
    """`spellings` has the symbols that a call can tell from the shapes of its inputs.

    If it `binds` sizes, those that the data decide join them, under PyTorch's names.
    """

    def __init__(
        self, script: Script, spellings: Mapping[Any, Dim], largest: Mapping[Any, int], binds: bool
    ) -> None:
        self._script = script
        self._spellings = dict(spellings)
        self._largest = dict(largest)
        self._binds = binds
        self._read: dict[Any, Array] = {}

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """What is read or bound in a loop or a branch is forgotten after it."""
        outer = dict(self._spellings), dict(self._read)
        try:
            yield
        finally:
            self._spellings, self._read = outer

    def read(self, number: Any, tensor: Array) -> None:
        """Notes that the symbolic `number` is the one element of `tensor`, where it stays."""
        dtype = torch.float64 if isinstance(number, float | torch.SymFloat) else torch.int64
        element = tensor.reshape([]).cast(dtype)
        expression = number.node.expr if hasattr(number, "node") else None
        # A boolean is spelled as a symbol that equals 1.
        key = expression.lhs if expression is not None and expression.is_Equality else expression
        if key is not None and key.is_Symbol and key not in (*self._spellings, *self._read):
            self._read[key] = element
        elif self._binds and dtype == torch.int64:  # The model has asserted what it equals.
            element.apply("check", element.equals(self.array(number).cast(dtype)), "assertion")

    def new_sizes(self, tensor: torch.Tensor) -> dict[int, Any]:
        """By axis, the symbols among its extents that are not met yet, if they can be bound."""
        extents = {
            k: x.node.expr for k, x in enumerate(tensor.shape) if isinstance(x, torch.SymInt)
        }
        met = *self._spellings, *self._read
        return {k: x for k, x in extents.items() if self._binds and x.is_Symbol and x not in met}

    def name_extents(self, array: Array, tensor: torch.Tensor) -> None:
        for axis, key in self.new_sizes(tensor).items():
            self._script.call_for(0, "name_extent", array, axis, str(key))
            self._spell(key)

    def name_number(self, array: Array, key: Any, low: int | None, high: int | None) -> Dim:
        self._script.call_for(0, "name_number", array, str(key), low, high)
        return self._spell(key)

    def _spell(self, key: Any) -> Dim:
        self._largest[key] = LARGEST_SIZE
        self._spellings[key] = symbol = dims.symbol(str(key))
        return symbol

    def _dim_of(self, expression: Any) -> Dim:
        return dims.from_sympy(expression, self._spellings, self._largest)

    def _bind(self, value: Any) -> None:
        """Makes sizes of the integers in it that were read."""
        for key in sorted(value.node.expr.free_symbols & self._read.keys(), key=str):
            if self._binds and key.is_integer and key not in self._spellings:
                bounds = value.node.shape_env.bound_sympy(key)
                ends = (
                    int(x) if abs(x) < LARGEST_SIZE else None for x in (bounds.lower, bounds.upper)
                )
                self.name_number(self._read[key], key, *ends)

    def condition(self, value: Any) -> Array | Dim:
        """A boolean array if it needs a number that was read, and else 0 or 1."""
        if isinstance(value, bool):
            return int(value)
        expression = value.node.expr
        return (
            self._boolean(expression) if self._needs_data(expression) else self._dim_of(expression)
        )

    def array(self, value: Any) -> Array:
        """Of rank 0."""
        if isinstance(value, bool | torch.SymBool):
            truth = self.condition(value)
            return truth if isinstance(truth, Array) else self._script.call("iota", [], truth)
        if isinstance(value, int):
            return self._script.constant(torch.int64, [], [value])
        return self._integer(value.node.expr)

    def known(self, value: Any) -> Any:
        """A number, an Expression, or for a symbolic real number an Array. It needs no data."""
        if isinstance(value, int | float):
            return value
        expression = value.node.expr
        if isinstance(value, torch.SymInt):
            self._bind(value)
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

    def _boolean(self, expression: Any) -> Array:
        kind = type(expression).__name__
        if kind == "Not":
            return ~self._boolean(expression.args[0])
        if kind in ("And", "Or"):
            combine = operator.and_ if kind == "And" else operator.or_
            return functools.reduce(combine, map(self._boolean, expression.args))
        if kind not in _CONDITIONS:
            raise Unsupported(dims.DEPENDS_ON_DATA)
        are_whole = all(side.is_integer for side in expression.args)
        return _CONDITIONS[kind](*map(self._integer if are_whole else self._real, expression.args))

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
