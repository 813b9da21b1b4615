"""Writes down calls of the C++ builder, which `src/frontend/script` replays.

A file of scripts is JSON: its `version`, the `bounds` of sizes that the data decide, and `entries`,
each with a `name`, the `dims` with their ranges, and the `calls`. Each call has a `function`, a
`layer` and `arguments`, and makes some arrays. Among the arguments, an array is {"result": its
position among all that were made}, and an expression or a real number is a string. The body of a
loop or a branch has `calls` of its own, which make the arrays from `first` to `end`.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from frit._torch.dims import Dim, Expression, Range, Unsupported
from frit._types import FRIT_NAMES

FILE_NAME = "model.frit-script"
ONLY_ENTRY = "main"
_VERSION = 3


@dataclass(frozen=True)
class Body:
    contents: dict[str, Any]


class Script:
    def __init__(self, dims: Mapping[str, Range], is_whole: bool = False) -> None:
        self.is_whole = is_whole  # and not one of the backend's graphs
        self.layer = ""
        self.source_ops = 0
        self.dims = dict(dims)
        self.group: Any = None  # the process group of its collectives
        self.calls: list[dict[str, Any]] = []
        self._arrays = 0

    def call(self, function: str, *arguments: Any) -> "Array":
        return self.call_for(1, function, *arguments)[0]

    def call_for(self, count: int, function: str, *arguments: Any) -> list["Array"]:
        """For a function that makes `count` arrays."""
        self.calls.append(
            {"function": function, "layer": self.layer, "arguments": _encode(arguments)}
        )
        return self._next_arrays(count)

    def body(self, count: int, write: Callable[[list["Array"]], Sequence["Array"]]) -> "Body":
        """The calls that `write` makes of `count` arrays, for the next call to take."""
        outer, layer, first = self.calls, self.layer, self._arrays
        self.calls = []
        try:
            results = _encode([write(self._next_arrays(count))])
            return Body(
                {"calls": self.calls, "results": results, "first": first, "end": self._arrays}
            )
        finally:
            self.calls, self.layer = outer, layer

    def _next_arrays(self, count: int) -> list["Array"]:
        self._arrays += count
        return [Array(self, position) for position in range(self._arrays - count, self._arrays)]

    def constant(self, dtype: torch.dtype, shape: Sequence[int], values: Sequence[Any]) -> "Array":
        numbers = [_element(value, dtype) for value in values]
        return self.call("constant", {"type": dtype, "shape": shape, "values": numbers})


def text_of(
    entries: Mapping[str, Script],
    signature: str = "",
    tf32_convolutions: bool = False,
    bounds: Mapping[str, Range] | None = None,
) -> str:
    contents = {
        "version": _VERSION,
        "source_ops": sum(script.source_ops for script in entries.values()),
        "tf32_convolutions": tf32_convolutions,
        "signature": signature,
        "bounds": bounds or {},
        "entries": [
            {"name": name, "dims": script.dims, "calls": script.calls}
            for name, script in entries.items()
        ],
    }
    return json.dumps(contents)


class Array:
    """The result of a call. As in the builder, operands broadcast, and a literal takes the type of
    the array beside it. `/` truncates integers."""

    def __init__(self, script: Script, position: int) -> None:
        self.script = script
        self.position = position

    def apply(self, function: str, *arguments: Any) -> "Array":
        """Calls a function of the builder, with this as its first argument."""
        return self.script.call(function, self, *arguments)

    def map(self, op: str, *other: "Operand") -> "Array":
        return self.script.call("binary" if other else "unary", op, self, *other)

    def select(self, if_true: "Operand", if_false: "Operand") -> "Array":
        return self.apply("select", if_true, if_false)

    def cast(self, dtype: torch.dtype) -> "Array":
        return self.apply("cast", dtype)

    def reshape(self, shape: Sequence[Dim]) -> "Array":
        return self.apply("reshape", shape)

    def reduce(self, combine: str, axes: Sequence[int], keep_axes: bool = False) -> "Array":
        return self.script.call("reduce", combine, self, axes, keep_axes)

    def equals(self, other: "Operand") -> "Array":
        return self.map("equal", other)

    def is_nan(self) -> "Array":
        return ~self.equals(self)

    def __abs__(self) -> "Array":
        return self.map("abs")

    def __neg__(self) -> "Array":
        return self.map("negate")

    def __invert__(self) -> "Array":
        return self.map("bit_not")

    def __add__(self, other: "Operand") -> "Array":
        return self.map("add", other)

    def __sub__(self, other: "Operand") -> "Array":
        return self.map("subtract", other)

    def __rsub__(self, other: float) -> "Array":
        return self.script.call("binary", "subtract", other, self)

    def __mul__(self, other: "Operand") -> "Array":
        return self.map("multiply", other)

    def __truediv__(self, other: "Operand") -> "Array":
        return self.map("divide", other)

    def __rtruediv__(self, other: float) -> "Array":
        return self.script.call("binary", "divide", other, self)

    def __and__(self, other: "Array") -> "Array":
        return self.map("bit_and", other)

    def __or__(self, other: "Array") -> "Array":
        return self.map("bit_or", other)

    def __xor__(self, other: "Array") -> "Array":
        return self.map("bit_xor", other)

    def __lt__(self, other: "Operand") -> "Array":
        return self.map("less", other)

    def __le__(self, other: "Operand") -> "Array":
        return self.map("less_equal", other)

    def __gt__(self, other: "Operand") -> "Array":
        return self.script.call("binary", "less", other, self)

    def __ge__(self, other: "Operand") -> "Array":
        return self.script.call("binary", "less_equal", other, self)


Operand = Array | int | float


class Traced(Array):
    """The array of a node, with the type and shape that PyTorch traced for it."""

    def __init__(self, array: Array, example: torch.Tensor, shape: list[Dim]) -> None:
        super().__init__(array.script, array.position)
        self.example = example
        self.dtype = example.dtype
        self.shape = shape
        self.rank = len(shape)


def _element(value: float, dtype: torch.dtype) -> float:
    if dtype.is_floating_point:
        return float(value)
    if dtype == torch.bool:
        return int(bool(value))
    return (int(value) + 2**63) % 2**64 - 2**63


def _encode(value: Any) -> Any:
    if isinstance(value, Array):
        return {"result": value.position}
    if isinstance(value, Body):
        return value.contents
    if isinstance(value, list | tuple | range):
        return [_encode(item) for item in value]
    if isinstance(value, dict):
        return {key: _encode(item) for key, item in value.items()}
    if isinstance(value, torch.dtype):
        name = FRIT_NAMES.get(str(value).removeprefix("torch."))
        if name is None:
            raise Unsupported(f"with the type {value}")
        return name
    if isinstance(value, Expression | float):
        return str(value)
    if value is None or isinstance(value, int | str):
        return value
    raise Unsupported(f"with the argument {value}")
