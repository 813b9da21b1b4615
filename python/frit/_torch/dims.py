"""Integer expressions, as text that the compiler parses and simplifies."""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from frit._torch.scaled_sizes import ScaledSize

Range = tuple[int, int | None]

# Kernels take each dimension as a 32-bit integer.
LARGEST_SIZE = 2**31 - 1

DEPENDS_ON_DATA = "with a size or number that depends on a tensor's data"


class Unsupported(Exception):
    """Frit cannot translate a node. The message says which use of its op it lacks."""


@dataclass(frozen=True)
class Expression:
    """Over symbols and axes. Two that are spelled differently may still have one value."""

    text: str

    def __str__(self) -> str:
        return self.text

    def __add__(self, other: "Dim") -> "Expression":
        return Expression(f"({self} + ({other}))")

    def __mul__(self, other: "Dim") -> "Expression":
        return Expression(f"({self} * ({other}))")

    def __floordiv__(self, other: "Dim") -> "Expression":
        return Expression(f"({self} / ({other}))")

    def __rfloordiv__(self, other: int) -> "Expression":
        return Expression(f"(({other}) / {self})")

    def __neg__(self) -> "Expression":
        return self * -1

    def __sub__(self, other: "Dim") -> "Expression":
        return self + -other

    def __rsub__(self, other: int) -> "Expression":
        return -self + other

    __radd__ = __add__
    __rmul__ = __mul__


Dim = int | Expression


def symbol(name: str) -> Expression:
    return Expression(f'"{name}"')


def axis(position: int) -> Expression:
    """The index along an axis of the array that is being made."""
    return Expression(f"${position}")


def axes(rank: int) -> list[Dim]:
    return [axis(position) for position in range(rank)]


def least(left: Dim, right: Dim) -> Dim:
    if isinstance(left, int) and isinstance(right, int):
        return min(left, right)
    return Expression(f"min({left}, {right})")


def greatest(left: Dim, right: Dim) -> Dim:
    if isinstance(left, int) and isinstance(right, int):
        return max(left, right)
    return Expression(f"max({left}, {right})")


def broadcast(shapes: list[list[Dim]]) -> list[Dim]:
    rank = max(map(len, shapes))
    aligned = ([*[1] * (rank - len(shape)), *shape] for shape in shapes)
    return [next((x for x in extents if x != 1), 1) for extents in zip(*aligned, strict=True)]


def inverse(order: list[int]) -> list[int]:
    """Of a permutation of axes."""
    return [order.index(position) for position in range(len(order))]


def slice_bound(index: Dim, extent: Dim) -> Dim:
    """Where the bound of a Python slice lies, from 0 to `extent`."""
    return least(greatest(index + extent * _is_less(index, 0), 0), extent)


def _remainder(dividend: Dim, divisor: Dim) -> Dim:
    return dividend - dividend // divisor * divisor


def _is_less(left: Dim, right: Dim) -> Dim:
    return least(greatest(right - left, 0), 1)


# By the name of the class in SymPy or PyTorch. A condition is 0 or 1.
_OPERATIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "Min": least,
    "Max": greatest,
    "And": least,
    "Or": greatest,
    "StrictLessThan": _is_less,
    "StrictGreaterThan": lambda left, right: _is_less(right, left),
    "LessThan": lambda left, right: 1 - _is_less(right, left),
    "GreaterThan": lambda left, right: 1 - _is_less(left, right),
    "Equality": lambda left, right: 1 - _is_less(left, right) - _is_less(right, left),
    "Unequality": lambda left, right: _is_less(left, right) + _is_less(right, left),
}
_DIVISIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": _remainder,
    "PythonMod": _remainder,
}


def from_sympy(value: Any, spellings: Mapping[Any, Dim], largest: Mapping[Any, int]) -> Dim:
    """`spellings` has the symbols that a call can tell, and `largest` their bounds."""
    if value.is_Integer:
        return int(value)
    if value.is_Symbol:
        if value not in spellings:
            raise Unsupported(DEPENDS_ON_DATA)
        return spellings[value]
    kind = type(value).__name__
    parts = (from_sympy(part, spellings, largest) for part in value.args)
    if kind in ("BooleanTrue", "BooleanFalse"):
        return int(bool(value))
    if kind == "Not":
        return 1 - next(parts)
    if kind in _OPERATIONS:
        return functools.reduce(_OPERATIONS[kind], parts)
    if kind in _DIVISIONS and not value.args[1].is_negative:
        return _DIVISIONS[kind](*parts)
    if kind in ("Pow", "PowByNatural") and value.args[1].is_Integer and value.args[1] > 0:
        return math.prod([next(parts)] * int(value.args[1]))
    if (scaled := ScaledSize.of(value)) and value.free_symbols <= spellings.keys():
        if (exact := scaled.in_integers(largest)) is None:
            raise Unsupported(f"with the size {value}, which needs a narrower range")
        return from_sympy(exact, spellings, largest)
    raise Unsupported(f"with the symbolic size {value}")
