"""Measures how much of a slow transport's delay a plan hides behind its kernels.

Each layer gathers its weights, over a made-up link that takes as long as the layer does.
"""

import collections
import ctypes
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import frit
import timing
from frit import _native, _transport
from frit._entry import checked_session

LAYERS = 12
WIDTH = 768


def text_of_model() -> str:
    lines = ["frit 1", "entry main {", f'%x0 = input f32[512, {WIDTH}] name="x"']
    for k in range(LAYERS):
        lines += [
            f'%w{k} = input f32[{WIDTH // 2}, {WIDTH}] name="w{k}"',
            f'%c{k} = collective(%w{k}) operation="all_gather" combine="add" rank=0 ranks=2 '
            f"root=0 number={k}",
            f"%e{k} = wait(%c{k})",
            f"%g{k} = result(%e{k}) f32[{WIDTH}, {WIDTH}] index=0",
            f"%x{k + 1} = matmul(%x{k}, %g{k})",
        ]
    return "\n".join([*lines, f"output y = %x{LAYERS}", "}"])


class Link:
    """It carries one collective at a time."""

    def __init__(self) -> None:
        self.delay = 0.0
        self._free = 0.0
        self._arrivals: collections.deque[float] = collections.deque()

    def start(self, user: Any, collective: Any, *_: Any) -> int:
        ctypes.memset(collective.contents.output, 0, collective.contents.elements * 8)
        self._free = max(self._free, time.perf_counter()) + self.delay
        self._arrivals.append(self._free)
        return 0

    def wait(self, *_: Any) -> int:
        time.sleep(max(self._arrivals.popleft() - time.perf_counter(), 0))
        return 0


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.frit").write_text(text_of_model())
        model = frit.compile(Path(folder, "model.frit"))
    link = Link()
    table = _transport.table_of(link.start, link.wait)
    _native.connect(checked_session(model._session), 0, 2, ctypes.addressof(table), True)
    ports = model.plan["entries"][0]["inputs"]
    inputs = {port["name"]: np.ones(port["shape"], np.float32) for port in ports}

    def seconds(delay: float) -> float:
        link.delay = delay
        samples = timing.sample_microseconds(lambda: model.run(inputs), lambda: None, 0.5)
        return statistics.median(samples) / 1e6

    shares = []
    for _ in range(5):
        alone = seconds(0)
        shares.append(1 - (seconds(alone / LAYERS) - alone) / alone)
    print(f"{timing.machine_name('cpu')}: {statistics.median(shares):.0%} of the delay is hidden")


if __name__ == "__main__":
    main()
