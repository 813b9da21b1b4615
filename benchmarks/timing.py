"""Times several systems against each other."""

import os
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

ROUNDS = 15
ROUND_SECONDS = 0.2
# Long enough for the idle threads of the system before to stop spinning.
PAUSE_SECONDS = 0.15


def median_microseconds(calls: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """The systems take turns, so that a drift in the machine's speed falls on them all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            time.sleep(PAUSE_SECONDS)
            _time_calls(call, ROUND_SECONDS / 4)
            times[name] += _time_calls(call, ROUND_SECONDS)
    return {name: statistics.median(samples) * 1e6 for name, samples in times.items()}


def _time_calls(call: Callable[[], object], seconds: float) -> list[float]:
    times = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
    return times


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def processor_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return "an unknown processor"
