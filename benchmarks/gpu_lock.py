"""Lets the processes of one run take turns: on the GPU, and at whatever else needs a lock."""

import contextlib
import fcntl
import os
import signal
from collections.abc import Iterator
from pathlib import Path

# The environment variable that names the folder of the locks.
VARIABLE = "FRIT_BENCHMARK_LOCKS"

_has_turn = False


def named(name: str, kind: int = fcntl.LOCK_EX) -> contextlib.AbstractContextManager[None]:
    """Take it before a turn, or hold it only for work that waits for nothing."""
    if VARIABLE not in os.environ:
        return contextlib.nullcontext()
    return beside(Path(os.environ[VARIABLE], name), kind)


@contextlib.contextmanager
def beside(path: Path, kind: int = fcntl.LOCK_EX) -> Iterator[None]:
    """A lock on making what is at `path`, which holds on a CPU too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f"{path.name}.lock").open("a") as file:
        fcntl.flock(file, kind)
        try:
            yield
        finally:
            # Closing alone would leave it locked in any child that was forked meanwhile.
            fcntl.flock(file, fcntl.LOCK_UN)


@contextlib.contextmanager
def turn(alone: bool) -> Iterator[None]:
    """Work that one stray kernel would mislead goes alone. Other work may share the GPU."""
    global _has_turn
    if _has_turn:
        yield
        return
    with contextlib.ExitStack() as stack:
        # Without the queue, a stream of sharers would keep one that goes alone waiting for ever.
        with named("queue"):
            stack.enter_context(named("gpu", fcntl.LOCK_EX if alone else fcntl.LOCK_SH))
        _has_turn = True
        try:
            yield
        finally:
            _has_turn = False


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
