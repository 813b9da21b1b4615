"""Lets the processes of one run take turns on the GPU."""

import contextlib
import fcntl
import os
import signal
from collections.abc import Iterator

# The environment variable that names the lock's file.
VARIABLE = "FRIT_BENCHMARK_LOCK"

_is_held = False


@contextlib.contextmanager
def turn(alone: bool) -> Iterator[None]:
    """Work that measures, or needs much memory, goes alone. Other work may share the GPU."""
    global _is_held
    if _is_held or VARIABLE not in os.environ:
        yield
        return
    with open(os.environ[VARIABLE], "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        _is_held = True
        try:
            yield
        finally:
            _is_held = False
            # Closing alone would leave it locked in any child that was forked meanwhile.
            fcntl.flock(file, fcntl.LOCK_UN)


@contextlib.contextmanager
def turn_if_free(seconds: float) -> Iterator[bool]:
    """Waits no longer than that for a turn alone, and says whether it came."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    with contextlib.ExitStack() as stack:
        signal.signal(signal.SIGALRM, give_up)
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            stack.enter_context(turn(alone=True))
            signal.setitimer(signal.ITIMER_REAL, 0)
            has_turn = True
        except TimeoutError:
            has_turn = False
        yield has_turn
