"""Arithmetic, comparisons and logic."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
import torch._inductor.inductor_prims  # It defines prims::fma.

from frit._torch.dims import Expression
from frit._torch.ops.table import Call, Value, translates
from frit._torch.script import Array, Traced

Binary = Callable[[Array, Array], Array]


def truncated(x: Array) -> Array:
    return (x < 0).select(x.map("ceil"), x.map("floor"))


@translates("prims::fma")
def multiply_add(call: Call, x: Value, y: Value, z: Value) -> Array:
    return call.wide(x) * call.wide(y) + call.wide(z)


def _of_division(call: Call, result: Array, divisor: Value) -> Array:
    """Integers cannot be divided by 0."""
    if call.dtype.is_floating_point or (isinstance(divisor, int) and divisor != 0):
        return result
    return result.apply("check", ~call.typed(divisor).equals(0), "divisor")


@translates("div.Tensor", "div.Scalar", "div.Tensor_mode", "div.Scalar_mode", "true_divide.Tensor")
def divide(call: Call, x: Value, y: Value, rounding: str | None = None) -> Array:
    if rounding == "floor":
        return floor_divide(call, x, y)
    left, right = call.operands(x, y)
    if rounding == "trunc" and call.dtype.is_floating_point:
        return truncated(call.typed(left / right))
    return _of_division(call, left / right, y)


@translates("floor_divide")
def floor_divide(call: Call, x: Value, y: Value) -> Array:
    left, right = call.wide(x), call.wide(y)
    rest = left.map("remainder", right)
    quotient = left / right
    if call.dtype.is_floating_point:
        # The rounded quotient may be a whole number that the true one is just below.
        whole = ((left - rest) / right).map("round")
        quotient = right.equals(0).select(quotient, whole)
    was_rounded_up = (right < 0).select(rest > 0, rest < 0)
    return _of_division(call, was_rounded_up.select(quotient - 1, quotient), y)


@translates("remainder.Tensor", "remainder.Scalar", "remainder.Scalar_Tensor")
def remainder(call: Call, x: Value, y: Value) -> Array:
    return _of_division(call, call.typed(x).apply("modulo", call.typed(y)), y)


@translates("fmod.Tensor", "fmod.Scalar")
def fmod(call: Call, x: Value, y: Value) -> Array:
    return _of_division(call, call.typed(x).map("remainder", call.typed(y)), y)


# PyTorch computes these powers by these formulas, which differ from pow at -0 and -inf.
_POWERS: dict[float, Callable[[Array], Array]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: lambda x: x.map("sqrt"),
    -0.5: lambda x: 1 / x.map("sqrt"),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


@translates("pow.Tensor_Tensor", "pow.Scalar")
def power(call: Call, x: Value, y: Value) -> Array:
    base, exponent = call.operands(x, y)
    if isinstance(y, int | float) and y in _POWERS:
        return _POWERS[y](base)
    return base.apply("power", exponent)


@translates("pow.Tensor_Scalar")
def power_of_number(call: Call, x: Value, y: Value) -> Array:
    """An integer can be raised to a negative power only if that is a tensor."""
    result = power(call, x, y)
    if call.dtype.is_floating_point or (isinstance(y, int) and y >= 0):
        return result
    return result.apply("check", call.typed(y, torch.int64) >= 0, "domain")


@translates("neg", "_neg_view")
def negate(call: Call, x: Traced) -> Array:
    return -x


@translates("abs")
def absolute(call: Call, x: Traced) -> Array:
    return abs(x) if x.dtype.is_signed else x


@translates("sign")
def sign(call: Call, x: Traced) -> Array:
    (number,) = call.operands(x)
    return call.typed(number > 0, torch.int8) - call.typed(number < 0, torch.int8)


@translates("clamp", "clamp.Tensor", "hardtanh")
def clamp(call: Call, x: Traced, low: Value | None, high: Value | None) -> Array:
    result = call.typed(x)
    for op, bound in (("maximum", low), ("minimum", high)):
        if bound is not None:
            result = result.map(op, call.typed(bound))
    return result


@translates("where.self")
def where(call: Call, condition: Traced, if_true: Value, if_false: Value) -> Array:
    return condition.cast(torch.bool).select(call.typed(if_true), call.typed(if_false))


@translates("isnan")
def is_nan(call: Call, x: Traced) -> Array:
    return x.is_nan() if x.dtype.is_floating_point else call.typed(False)


@translates("isinf")
def is_infinite(call: Call, x: Traced) -> Array:
    return abs(x).equals(math.inf) if x.dtype.is_floating_point else call.typed(False)


@translates("bitwise_not", "logical_not")
def invert(call: Call, x: Traced) -> Array:
    return ~call.typed(x)


def _stand_in(value: Value) -> Any:
    """What has the same say in type promotion."""
    if isinstance(value, Traced):
        return torch.empty([1] * value.rank, dtype=value.dtype, device="meta")
    if isinstance(value, Expression):
        return 1
    return 1.0 if isinstance(value, Array) else value


def _arithmetic(op: str, *names: str) -> None:
    @translates(*names)
    def translate(call: Call, x: Value, y: Value) -> Array:
        left, right = call.operands(x, y)
        return left.map(op, right)


def _with_scaled(name: str, combine: Binary) -> None:
    @translates(f"{name}.Tensor", f"{name}.Scalar")
    def translate(call: Call, x: Value, y: Value, alpha: Value) -> Array:
        if alpha == 1:
            return combine(*call.operands(x, y))
        left, right, factor = call.operands(x, y, alpha)
        return combine(left, right * factor)


def _shift(direction: str) -> None:
    own = f"__{direction[0]}shift__"
    forms = ("Tensor", "Tensor_Scalar", "Scalar_Tensor")

    @translates(
        f"{own}.Tensor", f"{own}.Scalar", *(f"bitwise_{direction}_shift.{f}" for f in forms)
    )
    def translate(call: Call, x: Value, count: Value) -> Array:
        return call.typed(x).apply(f"shift_{direction}", call.typed(count))


def _ignoring_nan(op: str, name: str) -> None:
    @translates(name)
    def translate(call: Call, x: Traced, y: Traced) -> Array:
        left, right = call.operands(x, y)
        return left.is_nan().select(right, right.is_nan().select(left, left.map(op, right)))


def _comparison(name: str, compare: Binary) -> None:
    @translates(f"{name}.Tensor", f"{name}.Scalar")
    def translate(call: Call, x: Value, y: Value) -> Array:
        dtype = torch.result_type(_stand_in(x), _stand_in(y))
        dtype = torch.uint8 if dtype == torch.bool else dtype
        return compare(call.typed(x, dtype), call.typed(y, dtype))


def _logic(name: str) -> None:
    @translates(f"bitwise_{name}.Tensor", f"bitwise_{name}.Scalar", f"logical_{name}")
    def translate(call: Call, x: Value, y: Value) -> Array:
        return call.typed(x).map(f"bit_{name}", call.typed(y))


_with_scaled("add", operator.add)
_with_scaled("sub", operator.sub)
_arithmetic("multiply", "mul.Tensor", "mul.Scalar")
_arithmetic("minimum", "minimum")
_arithmetic("maximum", "maximum")
_ignoring_nan("minimum", "fmin")
_ignoring_nan("maximum", "fmax")
_shift("left")
_shift("right")
_comparison("eq", Array.equals)
_comparison("ne", lambda x, y: ~x.equals(y))
_comparison("lt", operator.lt)
_comparison("le", operator.le)
_comparison("gt", operator.gt)
_comparison("ge", operator.ge)
_logic("and")
_logic("or")
_logic("xor")
