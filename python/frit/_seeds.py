"""Where a model's random numbers start."""

import operator
import os
import secrets
import sys
import weakref
from typing import Any

from frit import _native
from frit._entry import checked_session
from frit._native import Error

# As `src/runtime/seeds.h` describes them. No buffer of a module can have such a name, as none has
# an empty part.
_STATES = ".seeds_drawn", ".entropy"

_RANGE = 2**63


class Seed:
    """One model's seed: that which the user has `given`, or else one drawn for it alone."""

    def __init__(
        self, plan: dict[str, Any], session: "_native.Session | Error", given: int | None
    ) -> None:
        """With `given`, the session is a copy, whose state goes on from where it was."""
        self.given = self._value = given
        self._session = session
        states = {state["name"] for state in plan["states"]}
        self._is_used = _STATES[0] in states
        if given is None and states.issuperset(_STATES) and not isinstance(session, Error):
            self._start_from(_draw())
            if plan["target"] != "cuda":  # CUDA does not work in a forked child.
                _drawn.add(self)

    def give(self, seed: int) -> None:
        if not hasattr(seed, "__index__"):
            raise Error(f"a seed must be an integer, not {type(seed)}")
        if self._is_used:
            self._start_from((operator.index(seed) + _RANGE) % (2 * _RANGE) - _RANGE)
            self.given = self._value
            _drawn.discard(self)

    def rewind(self) -> None:
        if self._value is not None:
            self._start_from(self._value)

    def _start_from(self, value: int) -> None:
        _native.seed(checked_session(self._session), value)
        self._value = value


def _draw() -> int:
    """From PyTorch's generator if there is one, so that `torch.manual_seed` makes a run repeat."""
    torch = sys.modules.get("torch")
    # Forked children inherit one generator. The seed that PyTorch picks for itself has 64 bits.
    if torch is None or (_native.is_forked_child() and torch.initial_seed() >= 2**32):
        return secrets.randbelow(_RANGE)
    return int(torch.randint(_RANGE - 1, [], device="cpu"))


def _draw_again_in_child() -> None:
    for seed in _drawn:
        seed._start_from(secrets.randbelow(_RANGE))


_drawn: weakref.WeakSet[Seed] = weakref.WeakSet()
os.register_at_fork(after_in_child=_draw_again_in_child)
