"""Starts, questions, pauses and ends the process of one cell."""

import argparse
import contextlib
import ctypes
import multiprocessing
import os
import signal
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

CUDA_ERROR_NOT_INITIALIZED = 3


def _exit_by_whether_cuda_has_started() -> None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return
    status = driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int()))
    sys.exit(status != CUDA_ERROR_NOT_INITIALIZED or driver.cuInit(0) != 0)


def starter(modules: Sequence[str], target: str) -> Any:
    """What starts cells. Imports take longer than most cells' work, so they are made once."""
    # The usual check for a GPU starts CUDA, which a forked process could then not use.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    forking = multiprocessing.get_context("forkserver")
    forking.set_forkserver_preload(list(modules))
    # The server of Python 3.11 and 3.12 is not told this script's folder.
    paths = [str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    if target == "cuda":
        check = forking.Process(target=_exit_by_whether_cuda_has_started)
        check.start()
        check.join()
        if check.exitcode != 0:
            print("A forked process cannot use CUDA here, so each cell imports for itself")
            return multiprocessing.get_context("spawn")
    return forking


def _serve(connection: Connection, log: Path, niceness: int, *arguments: Any) -> None:
    # In a group of its own, so that a signal reaches the compilers that it starts too.
    os.setpgid(0, 0)
    os.nice(niceness)
    # As a new Python has it. Otherwise libraries make named semaphores, which a kill would leak.
    multiprocessing.set_start_method("fork", force=True)
    with log.open("w") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    connection.send("started")
    import cell

    cell.serve(connection, *arguments)


class Cell:
    """One system on one workload. `failure` says why it has no times, if so."""

    def __init__(self, row: str, system: str) -> None:
        self.row, self.system = row, system
        self.facts: dict[str, dict[str, Any]] | None = None
        self.samples: dict[str, list[float]] = {}
        self.failure: str | None = None
        self._process: BaseProcess | None = None

    @property
    def is_settled(self) -> bool:
        """Whether it is ready to be timed, or never will be."""
        return self.facts is not None or self.failure is not None

    @property
    def is_preparing(self) -> bool:
        return self._process is not None and not self.is_settled

    def start(self, starter: Any, options: argparse.Namespace, niceness: int) -> None:
        self._connection, theirs = starter.Pipe()
        log = options.logs / f"{self.row}.{self.system}.log"
        process = starter.Process(
            target=_serve, args=(theirs, log, niceness, self.row, self.system, options)
        )
        with theirs:
            process.start()
        self._process = process
        # Until it says so, it has no group that a signal could reach.
        self._receive()

    def fileno(self) -> int:
        return int(self._connection.fileno())

    def receive_facts(self) -> None:
        self.facts = self._receive()

    def time(self, seconds: float, patience: float) -> None:
        """It runs only meanwhile, so its idle threads slow no other system down."""
        if self._process is None:
            return
        self.signal(signal.SIGCONT)
        with contextlib.suppress(ConnectionError):
            self._connection.send(seconds)
        if not self._connection.poll(patience):
            self.fail("it hung while it was timed")
            return
        for name, samples in (self._receive() or {}).items():
            self.samples.setdefault(name, []).extend(samples)
        self.signal(signal.SIGSTOP)

    def signal(self, number: int) -> None:
        if self._process is not None and self._process.pid is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    def fail(self, reason: str) -> None:
        self.failure = reason
        self.end()

    def end(self) -> None:
        self.signal(signal.SIGKILL)
        if self._process is not None:
            self._connection.close()
            self._process = None

    def _receive(self) -> Any:
        try:
            message = self._connection.recv()
        except (EOFError, ConnectionError):
            message = {"failure": "its process died"}
        if "failure" in message:
            self.fail(message["failure"])
            return None
        return message
