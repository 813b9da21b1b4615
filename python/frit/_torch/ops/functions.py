"""Functions of one real number, and activations."""

import math
import operator
from collections.abc import Callable

from frit._torch.ops.arithmetic import truncated
from frit._torch.ops.table import Call, Value, translates
from frit._torch.script import Array, Traced

Formula = Callable[[Array], Array]

_ELEMENTARY = "tan asin acos atan sinh cosh asinh acosh atanh expm1 log1p"


def _is_negative(x: Array) -> Array:
    """True of -0 as well."""
    return (x < 0) | (1 / x < 0)


def _primitive(name: str) -> None:
    @translates(name)
    def translate(call: Call, x: Traced) -> Array:
        return call.typed(x).map(name)


def _formula(name: str, formula: Formula) -> None:
    @translates(name)
    def translate(call: Call, x: Traced) -> Array:
        return formula(call.wide(x))


def _elementary(name: str) -> None:
    _formula(name, lambda x: x.script.call("elementary", name, x))


def _rounding(name: str, formula: Formula) -> None:
    @translates(name)
    def translate(call: Call, x: Traced) -> Array:
        return formula(x) if x.dtype.is_floating_point else x


for _name in ("sqrt", "exp", "log", "sin", "cos", "tanh", "erf", "sigmoid"):
    _primitive(_name)
for _name in _ELEMENTARY.split():
    _elementary(_name)
for _name in ("floor", "ceil", "round"):
    _rounding(_name, operator.methodcaller("map", _name))
_rounding("trunc", truncated)
_formula("reciprocal", lambda x: 1 / x)
_formula("rsqrt", lambda x: 1 / x.map("sqrt"))
_formula("exp2", lambda x: x.script.call("binary", "power", 2, x))
_formula("log2", lambda x: x.map("log") / math.log(2))
_formula("log10", lambda x: x.map("log") / math.log(10))
_formula("hardsigmoid", lambda x: x.apply("hard_sigmoid", 1 / 6, 0.5))
_formula("hardswish", lambda x: x.apply("hard_swish"))
_formula("mish", lambda x: x.apply("mish"))


@translates("atan2")
def atan2(call: Call, rise: Traced, run: Traced) -> Array:
    y, x = call.wide(rise), call.wide(run)
    # Two zeros, and two infinities, have an angle but no quotient.
    slope = abs(y).equals(abs(x)).select(call.wide(abs(y) > 0), abs(y / x))
    angle = call.script.call("elementary", "atan", slope)
    angle = _is_negative(x).select(math.pi - angle, angle)
    return _is_negative(y).select(-angle, angle)


@translates("relu")
def relu(call: Call, x: Traced) -> Array:
    return x.map("maximum", 0)


@translates("leaky_relu")
def leaky_relu(call: Call, x: Traced, slope: Value) -> Array:
    return call.wide(x).apply("leaky_relu", call.wide(slope))


@translates("silu")
def silu(call: Call, x: Traced) -> Array:
    return x * x.map("sigmoid")


@translates("gelu")
def gelu(call: Call, x: Traced, approximation: str) -> Array:
    return x.map("gelu_tanh" if approximation == "tanh" else "gelu")
