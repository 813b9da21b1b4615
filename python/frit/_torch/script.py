"""Writes down calls of the C++ builder, which `src/frontend/script` replays.

A file of scripts is JSON: its `version`, and `entries`, each with a `name`, the `dims` with their
ranges, and the `calls`. Each call has a `function`, a `layer` and `arguments`, and makes one array.
Among the arguments, an array is {"result": the position of its call}, and an expression or a real
number is a string.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from frit._torch.dims import Dim, Expression, Range, Unsupported
from frit._types import FRIT_NAMES

FILE_NAME = "model.frit-script"
ONLY_ENTRY = "main"
_VERSION = 2


class Script:
    def __init__(self, dims: Mapping[str, Range]) -> None:
        self.layer = ""
        self.source_ops = 0
        self.dims = dict(dims)
        self.calls: list[dict[str, Any]] = []

    def call(self, function: str, *arguments: Any) -> "Array":
        self.calls.append(
            {"function": function, "layer": self.layer, "arguments": _encode(arguments)}
        )
        return Array(self, len(self.calls) - 1)

    def constant(self, dtype: torch.dtype, shape: Sequence[int], values: Sequence[Any]) -> "Array":
        numbers = [_element(value, dtype) for value in values]
        return self.call("constant", {"type": dtype, "shape": shape, "values": numbers})


def text_of(
    entries: Mapping[str, Script], signature: str = "", tf32_convolutions: bool = False
) -> str:
    contents = {
        "version": _VERSION,
        "source_ops": sum(script.source_ops for script in entries.values()),
        "tf32_convolutions": tf32_convolutions,
        "signature": signature,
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
