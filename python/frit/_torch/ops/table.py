"""The table of translators, and what they share.

A translator takes a `Call`, then the op's arguments in the order of its schema, without those for
the result's type, device and layout. What it returns is cast and broadcast to the traced result.
For an op with several results it returns a list, which may leave out the last of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from frit._torch.dims import Dim, Expression, Unsupported, symbol
from frit._torch.script import Array, Script, Traced

# A tensor or a scalar. A symbolic real number is an Array that is not Traced.
Value = Array | Expression | int | float

Function = TypeVar("Function", bound=Callable[..., Any])

TRANSLATORS: dict[Any, Callable[..., Any]] = {}
DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {}


def translates(*names: str) -> Callable[[Function], Function]:
    return entering(TRANSLATORS, *names)


def translates_by_name(*names: str) -> Callable[[Function], Function]:
    """For an op of a package that may not be imported."""

    def register(function: Function) -> Function:
        TRANSLATORS.update(dict.fromkeys(names, function))
        return function

    return register


def decomposes(*names: str) -> Callable[[Function], Function]:
    """For a function of tensors that PyTorch traces in the op's place."""
    return entering(DECOMPOSITIONS, *names)


def entering(table: dict[Any, Callable[..., Any]], *names: str) -> Callable[[Function], Function]:
    """Each name is "op", "op.overload" or "namespace::op"."""

    def register(function: Function) -> Function:
        for name in names:
            namespace, _, rest = name.rpartition("::")
            op, _, overload = rest.partition(".")
            packet = getattr(getattr(torch.ops, namespace or "aten"), op)
            table[getattr(packet, overload or "default")] = function
        return function

    return register


def widened(dtype: torch.dtype) -> torch.dtype:
    """The type that PyTorch computes in."""
    return torch.float32 if dtype.is_floating_point and dtype.itemsize < 4 else dtype


@dataclass(frozen=True)
class Call:
    """One use of an op, with the traced type and shape of its first result."""

    script: Script
    dtype: torch.dtype
    shape: list[Dim]
    binds_sizes: bool = False  # whether it may have any that the data decide

    def typed(self, value: Value, dtype: torch.dtype = None) -> Array:
        """As an array of `dtype`, which by default is the result's."""
        dtype = dtype or self.dtype
        if isinstance(value, Array):
            return value.cast(dtype)
        if isinstance(value, Expression):
            return self.script.call("iota", [], value).cast(dtype)
        if not isinstance(value, int | float):
            raise Unsupported(f"with the argument {value}")
        return self.script.constant(dtype, [], [value])

    def size_from(self, count: Array) -> Dim:
        """An extent that the data decide, which is named for the layer."""
        name = f"size of {count.position}"
        self.script.call_for(0, "name_count", count, name)
        return symbol(name)

    def extent_of(self, x: Array, axis: int) -> Dim:
        name = f"axis {axis} of {x.position}"
        self.script.call_for(0, "name_extent", x, axis, name)
        return symbol(name)

    def wide(self, value: Value) -> Array:
        """In the type that the step is computed in."""
        if isinstance(value, Traced) and value.dtype == self.dtype == torch.bfloat16:
            return value.apply("step_cast", torch.float32)
        return self.typed(value, widened(self.dtype))

    def operands(self, *values: Value) -> list[Array]:
        """For one step of arithmetic. A scalar beside a half type is not rounded to it."""
        if self.dtype == torch.bool:
            return [self.typed(value).cast(torch.uint8) for value in values]
        if all(isinstance(value, Traced) and value.dtype == self.dtype for value in values):
            return [self.typed(value) for value in values]
        return [self.wide(value) for value in values]


def as_vector(x: Traced) -> Array:
    """PyTorch lets a tensor of rank 0 stand for one of shape [1] wherever an axis is named."""
    return x if x.rank else x.reshape([1])


def length_of(x: Traced | torch.Tensor, axis: int) -> Any:
    """Of an axis of `as_vector(x)`."""
    return x.shape[axis] if x.shape else 1


def is_dense(x: torch.Tensor, order: Sequence[int]) -> bool:
    """Whether it is sure to be contiguous with its axes in that order. Asking leaves no guard."""
    stride = 1
    for axis in reversed(order):
        is_single = statically_known_true(x.shape[axis] == 1)
        if not is_single and not statically_known_true(x.stride(axis) == stride):
            return False
        stride *= x.shape[axis]
    return True
