"""Tensors made from nothing, copies, and checks."""

from typing import Any

import torch

from frit._torch.dims import Expression, Unsupported, axis
from frit._torch.ops.table import Call, Value, translates
from frit._torch.script import Array, Traced


@translates("full", "full_like", "fill.Scalar", "fill.Tensor", "copy")
def full(call: Call, like: Any, value: Value) -> Array:
    return call.typed(value)


@translates("scalar_tensor")
def scalar_tensor(call: Call, value: Value) -> Array:
    return call.typed(value)


@translates("empty.memory_format", "empty_strided", "empty_permuted", "new_empty_strided")
@translates("_efficientzerotensor")
def zeros(call: Call, *sizes: Any) -> Array:
    return call.typed(0)


@translates("arange.start_step")
def arange(call: Call, start: Value, end: Value, step: Value) -> Array:
    if isinstance(start, int | Expression) and isinstance(step, int | Expression):
        return call.script.call("iota", call.shape, start + axis(0) * step)
    dtype = torch.float64 if call.dtype.is_floating_point else torch.int64
    counts = call.script.call("iota", call.shape, axis(0))
    return call.typed(start, dtype) + counts.cast(dtype) * call.typed(step, dtype)


@translates("prims::iota")
def iota(call: Call, length: Value, start: Value, step: Value, requires_grad: bool) -> Array:
    return arange(call, start, length, step)


@translates(
    "alias", "clone", "detach", "lift_fresh_copy", "_to_copy", "prims::convert_element_type"
)
def same_values(call: Call, x: Traced) -> Array:
    return x if x.dtype == call.dtype else call.typed(x)


@translates("_assert_tensor_metadata")
def assert_metadata(call: Call, *facts: Any) -> None:
    """Tracing has checked it."""


@translates("_assert_scalar")
def assert_scalar(call: Call, condition: bool, message: str) -> None:
    if not condition:
        raise Unsupported(f"that always fails: {message}")
