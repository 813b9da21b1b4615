"""Runs the workloads under Frit and its peers, checks Frit's output, and times them.

Each system gets ready in a process of its own, several at once. As soon as all of a row's are
ready, every other process is paused, and the row's systems are timed in turns.
"""

import argparse
import os
import select
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import flags
import gpu_lock
import report
import results
import timing
from processes import Cell
from rows import CEILINGS, FRIT, FRIT_CAPTURED, PEERS, ROWS

# The rounds of a row, and the seconds that a system has in each.
TURNS = {"cpu": (7, 0.3), "cuda": (3, 0.08)}
PATIENCE_SECONDS = {"cpu": 120, "cuda": 20}
# Without these, page faults on each call's fresh outputs would slow the peers down.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000"}


class Run:
    def __init__(self, options: argparse.Namespace, workspace: Path) -> None:
        self.options = options
        self.name = results.run_name()
        self.results = results.new("workloads", options.target)
        self.start = time.monotonic()
        self.logs: Path = options.logs or workspace
        self.flags = [f"--artifacts={options.artifacts or workspace}"]
        self.flags += [f"--arch={options.arch}"] if options.arch else []
        self.flags += [f"--records={options.records}"] if options.records else []
        self.flags += ["--compile-only"] if options.compile_only else []
        self.flags += ["--captured"] if FRIT_CAPTURED in options.systems else []

        # Models take longest to get ready, so they start first.
        chosen = [row for row in ROWS[options.target] if row.name in options.rows]
        self.models = {row.name for row in chosen if row.is_model}
        self.rows = {} if options.compile_only else {CEILINGS: [Cell(CEILINGS, "torch")]}
        for row in sorted(chosen, key=lambda row: not row.is_model):
            systems = [system for system in options.systems if system != FRIT_CAPTURED]
            self.rows[row.name] = [Cell(row.name, system) for system in systems]
        self.unstarted = self.cells()

    def cells(self) -> list[Cell]:
        return [cell for cells in self.rows.values() for cell in cells]

    def environment_of(self, cell: Cell) -> dict[str, str]:
        if self.options.target == "cpu":
            return KEEP_FREED_MEMORY | {"OMP_NUM_THREADS": str(timing.thread_count())}
        # Only these cells have enough kernels to repay a pool of compilers.
        has_many_kernels = cell.system == "max-autotune" and cell.row in self.models
        return {
            "OMP_NUM_THREADS": "1",
            "TORCHINDUCTOR_COMPILE_THREADS": "6" if has_many_kernels else "1",
            "NVIDIA_TF32_OVERRIDE": "0",
        }

    def seconds_left(self) -> float:
        """For getting ready, after what it will take to time the rows that are left."""
        rounds, seconds = TURNS[self.options.target]
        reserve = len(self.cells()) * rounds * (seconds + 4 * timing.BATCH_SECONDS) + 5
        return float(self.options.time_limit - (time.monotonic() - self.start) - reserve)

    def advance(self) -> None:
        preparing = [cell for cell in self.cells() if cell.is_preparing]
        while self.unstarted and len(preparing) < self.options.jobs:
            cell = self.unstarted.pop(0)
            cell.start(self.options.target, self.flags, self.environment_of(cell), self.logs)
            preparing.append(cell)
        for cell in select.select(preparing, [], [], 1)[0]:
            cell.receive_facts()
        if self.seconds_left() <= 0:
            self.unstarted.clear()
            for cell in self.cells():
                if not cell.is_settled:
                    cell.fail("it was not ready in time")
        for row, cells in list(self.rows.items()):
            if all(cell.is_settled for cell in cells):
                # A cell that hangs with the lock must not hold the others up past the limit.
                with gpu_lock.turn_if_free(seconds=2) as has_turn:
                    if not has_turn:
                        return
                    if not self.options.compile_only:
                        self.time_row(cells)
                self.record(row, cells)
                for cell in self.rows.pop(row):
                    cell.end()

    def time_row(self, cells: list[Cell]) -> None:
        """The systems take turns, so that a drift in the machine's speed falls on them all."""
        rounds, seconds = TURNS[self.options.target]
        for cell in self.cells():
            cell.signal(signal.SIGSTOP)
        if cells[0].row == CEILINGS and self.options.target == "cpu":
            self.results["ceilings"] = timing.processor_ceilings()
        for _ in range(rounds):
            for cell in cells:
                cell.time(seconds, PATIENCE_SECONDS[self.options.target])
        for cell in self.cells():
            cell.signal(signal.SIGCONT)

    def record(self, row: str, cells: list[Cell]) -> None:
        measured: dict[str, dict[str, Any]] = {}
        for cell in cells:
            if cell.failure is not None:
                measured[cell.system] = {"failure": cell.failure, "run": self.name}
                continue
            for name, facts in (cell.facts or {}).items():
                median = round(statistics.median(cell.samples[name]), 2)
                measured[name] = {"microseconds": median, **facts, "run": self.name}
        if row != CEILINGS:
            self.results["rows"][row] = measured
        elif cells[0].failure is None:
            for name, call in measured.items():
                unit, ceilings = name.partition(":")[0], self.results["ceilings"]
                ceilings[unit] = max(ceilings.get(unit, 0), call["amount"] / call["microseconds"])
                self.results["machine"] = call["machine"]
        if not self.options.compile_only:
            results.write(self.options.output, self.results)
        summary = report.summary(measured, self.options.target) or "compiled"
        print(f"[{time.monotonic() - self.start:4.0f} s] {row}: {summary}", flush=True)

    def complete(self) -> None:
        try:
            while self.rows:
                self.advance()
        finally:
            for cell in self.cells():
                cell.end()


def parse_arguments() -> argparse.Namespace:
    parser = flags.parser_for(__doc__, "cpu")
    add = parser.add_argument
    add("--rows", nargs="+", metavar="WORKLOAD", help="default: all of the target's")
    add("--systems", nargs="+", metavar="SYSTEM", help="default: frit and every peer")
    add("--jobs", type=int, help="how many systems get ready at once")
    add("--time-limit", type=float, default=float("inf"), metavar="SECONDS", help="for the run")
    add("--logs", type=Path, metavar="DIR", help="keep what each process prints")
    options = parser.parse_args()

    rows = [row.name for row in ROWS[options.target]]
    systems = [FRIT, *PEERS[options.target]] + [FRIT_CAPTURED] * (options.target == "cuda")
    for given, known in ((options.rows, rows), (options.systems, systems)):
        if unknown := set(given or ()) - set(known):
            parser.error(f"there is no {', '.join(unknown)}; choose from {', '.join(known)}")
    if options.compile_only and options.artifacts is None:
        parser.error("--compile-only needs --artifacts")
    options.rows = options.rows or rows
    options.systems = [FRIT] if options.compile_only else options.systems or systems
    options.output = options.output or report.ROOT / "build" / f"{options.target}.json"
    cores = len(os.sched_getaffinity(0))
    options.jobs = options.jobs or (cores if options.target == "cpu" else cores * 3 // 2)
    return options


def main() -> None:
    options = parse_arguments()
    # An end by either signal must not leave paused processes behind.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    if options.logs:
        options.logs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="frit-benchmark-") as workspace:
        if options.target == "cuda":
            os.environ[gpu_lock.VARIABLE] = str(Path(workspace, "gpu.lock"))
        run = Run(options, Path(workspace))
        run.complete()
    if not options.compile_only:
        print(f"\n{report.section(run.results)}\nWrote {options.output}")
    if options.publish:
        report.publish([run.results])
    if any("failure" in cells.get(FRIT, {}) for cells in run.results["rows"].values()):
        sys.exit("Frit failed on some rows")


if __name__ == "__main__":
    main()
