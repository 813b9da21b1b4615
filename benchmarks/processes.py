"""Starts, questions, pauses and ends the process of one cell."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any


class Cell:
    """One system on one workload. `failure` says why it has no times, if so."""

    def __init__(self, row: str, system: str) -> None:
        self.row, self.system = row, system
        self.facts: dict[str, dict[str, Any]] | None = None
        self.samples: dict[str, list[float]] = {}
        self.failure: str | None = None
        self._process: subprocess.Popen[str] | None = None

    @property
    def is_settled(self) -> bool:
        """Whether it is ready to be timed, or never will be."""
        return self.facts is not None or self.failure is not None

    @property
    def is_preparing(self) -> bool:
        return self._process is not None and not self.is_settled

    def start(
        self, target: str, flags: Sequence[str], environment: Mapping[str, str], logs: Path
    ) -> None:
        script = Path(__file__).with_name("cell.py")
        with (logs / f"{self.row}.{self.system}.log").open("w") as log:
            # In a group of its own, so that a signal reaches the compilers that it starts too.
            self._process = subprocess.Popen(
                [sys.executable, script, target, self.row, self.system, *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | environment,
                text=True,
                process_group=0,
            )

    def fileno(self) -> int:
        assert self._process and self._process.stdout
        return self._process.stdout.fileno()

    def receive_facts(self) -> None:
        self.facts = self._receive()

    def time(self, seconds: float, patience: float) -> None:
        """It runs only meanwhile, so its idle threads slow no other system down."""
        if self._process is None:
            return
        assert self._process.stdin
        self.signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), f"{seconds}\n".encode())
        if not select.select([self], [], [], patience)[0]:
            self.fail("it hung while it was timed")
            return
        for name, samples in (self._receive() or {}).items():
            self.samples.setdefault(name, []).extend(samples)
        self.signal(signal.SIGSTOP)

    def signal(self, number: int) -> None:
        if self._process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    def fail(self, reason: str) -> None:
        self.failure = reason
        self.end()

    def end(self) -> None:
        self.signal(signal.SIGKILL)
        if self._process is not None:
            with self._process:
                self._process = None

    def _receive(self) -> Any:
        assert self._process and self._process.stdout
        line = self._process.stdout.readline()
        message = json.loads(line) if line.endswith("\n") else {"failure": "its process died"}
        if "failure" in message:
            self.fail(message["failure"])
            return None
        return message
