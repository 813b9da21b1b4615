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
from processes import Cell, starter
from rows import (
    CEILINGS,
    FRIT,
    MEAN_GOALS,
    PEERS,
    PLAIN_COMPILE,
    RIDERS,
    SEED_VARIABLE,
    Row,
    rows_of,
)

# The rounds of a row, and the seconds that a system has in each.
TURNS = {"cpu": (7, 0.3), "cuda": (3, 0.08)}
PATIENCE_SECONDS = {"cpu": 120, "cuda": 20}
ENVIRONMENTS = {
    "cpu": {
        # Without these, page faults on each call's fresh outputs would slow the peers down.
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": "8000000000",
        "OMP_NUM_THREADS": str(timing.thread_count()),
        # Or each cell would compile and run a test of every instruction set that the processor has.
        "TORCHINDUCTOR_VEC_ISA_OK": "1",
    },
    "cuda": {"OMP_NUM_THREADS": "1"},
}
# Of every cell but those that a run on a GPU ends up waiting for.
NICENESS = 5


def stage_of(row: Row, system: str) -> int:
    """Cells that take longest start first. A model's quick ones would only hold memory early."""
    if not row.is_model:
        return 2
    if row.is_training and system == FRIT:
        return 1
    return {"max-autotune": 0, "compile": 1, PLAIN_COMPILE: 1}.get(system, 3)


def modules_of(rows: list[Row], systems: list[str]) -> list[str]:
    """What several cells would import."""
    modules = ["cell", "torch._dynamo"]
    modules += ["frit._torch.capture", "frit._torch.program"] * (FRIT in systems)
    if {"compile", "max-autotune"} & set(systems):
        modules += ["torch._inductor.compile_fx", "torch._inductor.select_algorithm"]
    if any("bert" in row.name or "minilm" in row.name for row in rows):
        modules += ["transformers.models.bert.modeling_bert"]
    if any(row.suite in ("zoo", "f32", "tf32") or row.name == "train_convnext" for row in rows):
        modules += ["timm", "transformers.modeling_utils"]
    return modules + ["torchvision"] * any(
        row.is_convolutional or "vit" in row.name for row in rows
    )


class Run:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.name = results.run_name()
        self.results = results.new(options.suite, options.target)
        self.start = time.monotonic()
        if options.suite == "sweep":
            self.results["seed"] = options.seed

        chosen = [row for row in rows_of(options.suite, options.target) if row.name in options.rows]
        # A step of training has no artifact but those of the backend.
        chosen = [row for row in chosen if not (row.is_training and options.compile_only)]
        self.rows = {} if options.compile_only else {CEILINGS: [Cell(CEILINGS, "torch")]}
        if options.suite == "threads":
            self.rows, self.results["machine"] = {}, timing.processor_name()
        self.stages = dict.fromkeys(self.cells(), 2)
        # A later row is a larger one.
        for row in reversed(chosen):
            for system in row.systems(options.target):
                is_wanted = system in options.systems and system not in RIDERS
                if is_wanted and f"{row.name}:{system}" not in options.without:
                    cell = Cell(row.name, system)
                    self.rows.setdefault(row.name, []).append(cell)
                    self.stages[cell] = stage_of(row, system)
        self.unstarted = sorted(self.cells(), key=self.stages.__getitem__)
        os.environ |= ENVIRONMENTS[options.target]
        self.starter = starter(modules_of(chosen, options.systems), options.target)

    def cells(self) -> list[Cell]:
        return [cell for cells in self.rows.values() for cell in cells]

    def seconds_left(self) -> float:
        """For getting ready, after what it will take to time the rows that are left."""
        seconds = TURNS[self.options.target][1]
        reserve = len(self.cells()) * self.options.rounds * (seconds + 4 * timing.BATCH_SECONDS) + 5
        return float(self.options.time_limit - (time.monotonic() - self.start) - reserve)

    def advance(self) -> None:
        preparing = [cell for cell in self.cells() if cell.is_preparing]
        while self.unstarted and len(preparing) < self.options.jobs:
            cell = self.unstarted.pop(0)
            is_nice = self.options.target == "cuda" and self.stages[cell] > 0
            cell.start(self.starter, self.options, NICENESS * is_nice)
            preparing += [cell] * cell.is_preparing
        for cell in select.select(preparing, [], [], 1 if preparing else 0)[0]:
            cell.receive_facts()
        if self.seconds_left() <= 0:
            self.unstarted.clear()
            for cell in self.cells():
                if not cell.is_settled:
                    cell.fail("it was not ready in time")
        for row, cells in list(self.rows.items()):
            if all(cell.is_settled for cell in cells):
                # A cell that hangs with the lock must not hold the others up past the limit.
                with gpu_lock.turn_if_free(seconds=10) as has_turn:
                    if not has_turn:
                        return
                    if not self.options.compile_only:
                        self.time_row(cells)
                self.record(row, cells)
                for cell in self.rows.pop(row):
                    cell.end()

    def time_row(self, cells: list[Cell]) -> None:
        """The systems take turns, so that a drift in the machine's speed falls on them all."""
        seconds = TURNS[self.options.target][1]
        for cell in self.cells():
            cell.signal(signal.SIGSTOP)
        if cells[0].row == CEILINGS and self.options.target == "cpu":
            self.results["ceilings"] = timing.processor_ceilings()
        for _ in range(self.options.rounds):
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
    add(
        "--systems",
        nargs="+",
        metavar="SYSTEM",
        help="default: every way to run Frit, and every peer",
    )
    add("--without", nargs="+", default=[], metavar="WORKLOAD:SYSTEM", help="leave these out")
    add("--jobs", type=int, help="how many systems get ready at once")
    add("--time-limit", type=float, default=float("inf"), metavar="SECONDS", help="for the run")
    add("--logs", type=Path, metavar="DIR", help="keep what each process prints")
    add("--exports", type=Path, metavar="DIR", help="take ONNX files from DIR, or export into it")
    add("--rounds", type=int, help="how many turns each system has at being timed")
    add("--threads", action="store_true", help="time three models at 1, 4 and 16 threads instead")
    add(
        "--suite",
        choices=MEAN_GOALS,
        help="time other models, single layers, or models in float32 instead",
    )
    add("--seed", type=int, default=0, help="of the sweep's shapes")
    options = parser.parse_args()
    if options.threads and options.target != "cpu":
        parser.error("--threads is for the target cpu")
    if options.suite and options.target not in MEAN_GOALS[options.suite]:
        parser.error(f"the suite {options.suite} is for the target cuda")

    options.suite = options.suite or ("threads" if options.threads else "workloads")
    os.environ[SEED_VARIABLE] = str(options.seed)
    cores = len(os.sched_getaffinity(0))
    known_rows = rows_of(options.suite, options.target)
    rows = [row.name for row in known_rows if (row.threads or 1) <= cores]
    systems = list({name: 0 for row in known_rows for name in row.systems(options.target)})
    cells = [f"{row.name}:{name}" for row in known_rows for name in row.systems(options.target)]
    choices = (options.rows, rows), (options.systems, systems), (options.without, cells)
    for given, known in choices:
        if unknown := set(given or ()) - set(known):
            parser.error(f"there is no {', '.join(unknown)}; choose from {', '.join(known)}")
    if options.compile_only and options.artifacts is None:
        parser.error("--compile-only needs --artifacts")
    options.rows = options.rows or rows
    options.systems = options.systems or systems
    if options.compile_only:
        options.systems = [name for name in options.systems if name not in PEERS[options.target]]
    name = options.target + ("" if options.suite == "workloads" else f"-{options.suite}")
    options.output = options.output or report.ROOT / "build" / f"{name}.json"
    options.rounds = options.rounds or TURNS[options.target][0]
    options.jobs = options.jobs or (cores if options.target == "cpu" else cores * 5 // 4)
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
            os.environ[gpu_lock.VARIABLE] = workspace
        options.logs = options.logs or Path(workspace)
        options.artifacts = options.artifacts or Path(workspace)
        options.exports = options.exports or Path(workspace, "exports")
        run = Run(options)
        run.complete()
    if not options.compile_only:
        print(f"\n{report.section(run.results)}\nWrote {options.output}")
    if options.publish:
        report.publish([run.results])
    if results.has_frit_failed(run.results):
        sys.exit("Frit failed on some rows")


if __name__ == "__main__":
    main()
