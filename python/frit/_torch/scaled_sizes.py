"""A size that Python rounds from a real number, such as `int(n * 0.7)`, in integer arithmetic.

No fraction alone will do: the product is rounded to a double first, so `int(10 * 0.7)` is 7 and
`int(90 * 0.7)` is 62.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import sympy
from torch.utils._sympy.functions import FloorDiv, Max, Min
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

# The values of a size are all tried, so it may have no more than this many.
_MOST_SIZES = 1 << 22

# A size is multiplied by a numerator in 32 bits, which one up to this leaves room for.
_SMALL_NUMERATOR = 256

_ROUNDINGS = {"TruncToInt": np.floor, "FloorToInt": np.floor, "CeilToInt": np.ceil}


@dataclass(frozen=True)
class ScaledSize:
    """`size` times `factor` over `divisor`, rounded down or up. None of them is negative."""

    size: Any
    factor: float
    divisor: float
    rounding: Any

    @staticmethod
    def of(expression: Any) -> "ScaledSize | None":
        """None for an expression of any other form."""
        rounding = _ROUNDINGS.get(type(expression).__name__)
        if rounding is None:
            return None
        real, factor, divisor = expression.args[0], sympy.S.One, sympy.S.One
        if type(real).__name__ in ("FloatTrueDiv", "IntTrueDiv"):
            real, divisor = real.args
        if not real.is_integer:
            factor, real = real.as_coeff_Mul()
        size = real.args[0] if type(real).__name__ == "ToFloat" else real
        if not (size.is_integer and divisor.is_number and factor > 0 and divisor > 0):
            return None
        ranges = dict.fromkeys(size.free_symbols, ValueRanges(1, 2**31))
        if bound_sympy(size, ranges).lower < 0:
            return None
        return ScaledSize(size, float(factor), float(divisor), rounding)

    @property
    def is_exact(self) -> bool:
        """Whether the double is rounded as the true quotient would be, at any size."""
        factor = Fraction(self.factor)
        return self.divisor.is_integer() and factor.numerator <= _SMALL_NUMERATOR

    def in_integers(self, largest: Any) -> Any:
        """It holds up to the `largest` value of each symbol. None if those are too large."""
        ratio = Fraction(self.factor) / Fraction(self.divisor)
        if self.is_exact:
            return self._quotient(self.size * ratio.numerator, ratio)
        ranges = {key: ValueRanges(1, largest[key]) for key in self.size.free_symbols}
        most = int(bound_sympy(self.size, ranges).upper)
        if most > _MOST_SIZES:
            return None
        sizes = np.arange(1, most + 2)
        results = self.rounding(sizes * self.factor / self.divisor).astype(np.int64)

        # The nearest fraction is off only at multiples of its denominator, in a few runs.
        sign = 1 if self.rounding is np.floor else -1
        nearest = int(np.argmax(sign * results / sizes))
        ratio = Fraction(int(results[nearest]), int(sizes[nearest]))
        step = ratio.denominator
        is_off = results != sign * (sign * sizes * ratio.numerator // step)
        if is_off[sizes % step > 0].any() or (most + 1) * ratio.numerator + step >= 2**31:
            return None
        changes = np.diff(is_off[step - 1 :: step], prepend=False).nonzero()[0]
        off = sum(
            (-1) ** number * Min(Max(self.size - int(position) * step, 0), 1)
            for number, position in enumerate(changes)
        )
        return Max(self._quotient(self.size * ratio.numerator - sign * off, ratio), 0)

    def _quotient(self, dividend: Any, ratio: Fraction) -> Any:
        slack = 0 if self.rounding is np.floor else ratio.denominator - 1
        return FloorDiv(dividend + slack, ratio.denominator)
