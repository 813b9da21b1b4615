"""Functions of one real number, and activations."""

import math
import operator
from collections.abc import Callable

from frit._torch.ops.arithmetic import truncated
from frit._torch.ops.table import Call, translates
from frit._torch.script import Array, Traced

Formula = Callable[[Array], Array]

# Beyond this, x * x + 1 rounds to x * x in every type.
_LARGE = 2.0**28


def _exp_minus_one(x: Array) -> Array:
    """Keeps its digits near 0."""
    return (x * 0.5).map("tanh") * (x.map("exp") + 1)


def _log_one_plus(x: Array) -> Array:
    """The quotient makes up for what the sum rounded away."""
    total = x + 1
    is_own_result = total.equals(1) | x.equals(math.inf)
    return is_own_result.select(x, total.map("log") * (x / (total - 1)))


def _cosh(x: Array) -> Array:
    # exp(x) itself overflows before the result does.
    root = (abs(x) * 0.5).map("exp")
    return root * 0.5 * root + 0.5 / root / root


def _asinh(x: Array) -> Array:
    size = abs(x)
    small = _log_one_plus(size + x * x / ((x * x + 1).map("sqrt") + 1))
    result = (size > _LARGE).select(size.map("log") + math.log(2), small)
    return (x < 0).select(-result, result)


def _acosh(x: Array) -> Array:
    excess = x - 1
    small = _log_one_plus(excess + excess.map("sqrt") * (x + 1).map("sqrt"))
    return (x > _LARGE).select(x.map("log") + math.log(2), small)


def _atan(x: Array) -> Array:
    """Halves the angle twice, after which eleven terms of its series are enough for float64."""
    is_steep = abs(x) > 1
    slope = is_steep.select(1 / abs(x), abs(x))
    for _ in range(2):
        slope = slope / ((slope * slope + 1).map("sqrt") + 1)
    square = slope * slope
    series = 1 / 19 - square * (1 / 21)
    for power in range(17, 0, -2):
        series = 1 / power - square * series
    angle = slope * series * 4
    angle = is_steep.select(math.pi / 2 - angle, angle)
    return (x < 0).select(-angle, angle)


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


def _rounding(name: str, formula: Formula) -> None:
    @translates(name)
    def translate(call: Call, x: Traced) -> Array:
        return formula(x) if x.dtype.is_floating_point else x


for _name in ("sqrt", "exp", "log", "sin", "cos", "tanh", "erf", "sigmoid"):
    _primitive(_name)
for _name in ("floor", "ceil", "round"):
    _rounding(_name, operator.methodcaller("map", _name))
_rounding("trunc", truncated)
_formula("reciprocal", lambda x: 1 / x)
_formula("rsqrt", lambda x: 1 / x.map("sqrt"))
_formula("exp2", lambda x: x.script.call("binary", "power", 2, x))
_formula("expm1", _exp_minus_one)
_formula("log1p", _log_one_plus)
_formula("log2", lambda x: x.map("log") / math.log(2))
_formula("log10", lambda x: x.map("log") / math.log(10))
_formula("tan", lambda x: x.map("sin") / x.map("cos"))
_formula("atan", _atan)
_formula("asin", lambda x: _atan(x / ((1 - x) * (x + 1)).map("sqrt")))
_formula("acos", lambda x: _atan(((1 - x) / (x + 1)).map("sqrt")) * 2)
_formula("cosh", _cosh)
_formula("sinh", lambda x: x.map("tanh") * _cosh(x))
_formula("asinh", _asinh)
_formula("acosh", _acosh)
_formula("atanh", lambda x: (_log_one_plus(x) - _log_one_plus(-x)) * 0.5)


@translates("atan2")
def atan2(call: Call, rise: Traced, run: Traced) -> Array:
    y, x = call.wide(rise), call.wide(run)
    # Two zeros, and two infinities, have an angle but no quotient.
    slope = abs(y).equals(abs(x)).select(call.wide(abs(y) > 0), abs(y / x))
    angle = _atan(slope)
    angle = _is_negative(x).select(math.pi - angle, angle)
    return _is_negative(y).select(-angle, angle)


@translates("relu")
def relu(call: Call, x: Traced) -> Array:
    return x.map("maximum", 0)


@translates("silu")
def silu(call: Call, x: Traced) -> Array:
    return x * x.map("sigmoid")


@translates("gelu")
def gelu(call: Call, x: Traced, approximation: str) -> Array:
    return x.map("gelu_tanh" if approximation == "tanh" else "gelu")
