"""Tunes each workload with `frit tune`, and times its defaults against what that found.

On a GPU all rows are tuned at once, and take turns only to time their candidates. On a CPU a build
would disturb the timing, so they are tuned one after another. With --publish, the records of the
rows that gained become the shipped ones of their architecture.
"""

import argparse
import ctypes
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import torch

import cell
import flags
import frit
import report
import results
import shipped
import systems
import timing
from frit._torch import capture, program, script
from processes import starter
from rows import FRIT, FRIT_TUNED, ROWS, Row
from run import modules_of

ROUNDS = {"cpu": (7, 0.3), "cuda": (3, 0.03)}
# Few, so that each of a model's main kernels has a trial though the rows share the cores.
CANDIDATES = 6
# How far the tuned output may be from the defaults', which the benchmark checks.
DIFFERENCES = {"float32": 1e-4, "bfloat16": 5e-2}


def trace(row: Row, folder: Path) -> Path:
    source = folder / script.FILE_NAME
    if not source.exists():
        folder.mkdir(parents=True, exist_ok=True)
        program.write_program(capture.capture_modules(*cell.build(row, "meta"), {}, {}), source)
    return source


def run_frit(*arguments: object) -> str:
    command = [timing.frit_program(), *map(str, arguments)]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    if ran.returncode != 0:
        raise ValueError(ran.stderr.strip() or f"frit ended with status {ran.returncode}")
    return ran.stdout


def tune(row: Row, options: argparse.Namespace) -> list[str]:
    """Returns the records, and leaves an artifact with them and one with none."""
    torch.set_grad_enabled(False)
    folder = options.artifacts / f"{row.name}.tuning"
    model = [trace(row, folder), f"--target={options.target}"]
    model += [f"--arch={options.arch}"] if options.arch else []
    if options.compile_only:
        return []
    none, found, tuned = (folder / f"{name}.records" for name in ("none", "found", "tuned"))
    none.write_text(shipped.text_of(shipped.undoing()))
    # A step of decoding is timed at its row's position. Elsewhere 1 is a token, or a mask's "yes".
    integers = 1023 if row.name.startswith("decode") else 1
    search = [f"--budget={options.budget}", f"--candidates={CANDIDATES}", f"--integers={integers}"]
    printed = run_frit("tune", *model, *search, "--patience=30", "--records", none, "-o", found)
    (folder / "tuning.txt").write_text(printed)
    records = shipped.changes_in(found.read_text())
    tuned.write_text(shipped.text_of(shipped.undoing() + records))
    for system, file in ((FRIT, none), (FRIT_TUNED, tuned)):
        run_frit("compile", *model, "--no-weights", "--records", file, "-o", folder / system)
    print(f"{row.name}:\n{printed}", flush=True)
    return records


def keep_freed_memory() -> None:
    """As run.py's cells do. Page faults on fresh outputs would hide what a schedule changes."""
    trim_threshold, most_mappings, library = -1, -4, ctypes.CDLL(None)
    library.mallopt(trim_threshold, 2**31 - 1)
    library.mallopt(most_mappings, 0)


def compare(row: Row, options: argparse.Namespace) -> dict[str, dict[str, Any]]:
    folder, target = options.artifacts / f"{row.name}.tuning", options.target
    module, inputs = cell.build(row, target)
    systems.release_memory(target)
    models = {system: systems.load_frit(module, folder / system) for system in (FRIT, FRIT_TUNED)}
    difference = systems.relative_error(models[FRIT_TUNED](*inputs), models[FRIT](*inputs))
    if not difference <= DIFFERENCES[row.dtype]:
        raise ValueError(f"wrong output: it differs from the defaults' by {difference:.1e}")
    calls = {system: cell.in_turn(model, [inputs]) for system, model in models.items()}
    times = timing.medians_in_turns(calls, lambda: systems.finish(target), *ROUNDS[target])
    return {
        system: {"microseconds": round(times[system], 2), "kernels": len(model.plan["kernels"])}
        for system, model in models.items()
    }


def tune_all(rows: list[Row], options: argparse.Namespace) -> dict[str, list[str] | str]:
    """Each row's records, or why it has none."""
    outcomes: dict[str, list[str] | str] = {}
    jobs = len(rows) if options.target == "cuda" else 1
    with ProcessPoolExecutor(jobs, starter(modules_of(rows, [FRIT]), options.target)) as pool:
        tunings = {pool.submit(tune, row, options): row.name for row in rows}
        # The imports that building them takes are made while there is time.
        for row in rows:
            cell.build(row, "meta")
        for tuning in as_completed(tunings):
            try:
                outcomes[tunings[tuning]] = tuning.result()
            except (frit.Error, ValueError) as error:
                outcomes[tunings[tuning]] = str(error)
    return outcomes


def measure(
    row: Row, records: list[str] | str, options: argparse.Namespace
) -> dict[str, dict[str, Any]]:
    if isinstance(records, str):
        return {FRIT_TUNED: {"failure": records[:300]}}
    try:
        cells = compare(row, options)
    except (frit.Error, ValueError) as error:
        return {FRIT_TUNED: {"failure": str(error)[:300]}}
    cells[FRIT_TUNED]["records"] = records
    return cells


def parse_arguments() -> argparse.Namespace:
    parser = flags.parser_for(__doc__, "cpu", takes_records=False)
    add = parser.add_argument
    add("--rows", nargs="+", metavar="WORKLOAD", help="default: all of the target's")
    add("--budget", type=int, default=40, metavar="SECONDS", help="of each row's `frit tune`")
    options = parser.parse_args()
    known = {
        row.name: row
        for row in ROWS[options.target]
        if row.goal and not row.has_varying_lengths and not row.is_training
    }
    if unknown := set(options.rows or ()) - set(known):
        parser.error(f"there is no {', '.join(unknown)}; choose from {', '.join(known)}")
    options.rows = [known[name] for name in options.rows or known]
    options.output = options.output or report.ROOT / "build" / f"{options.target}-tuning.json"
    return options


def main() -> None:
    options, start = parse_arguments(), time.monotonic()
    torch.set_grad_enabled(False)
    found, run = results.new("tuning", options.target), results.run_name()
    with tempfile.TemporaryDirectory(prefix="frit-benchmark-") as workspace:
        options.artifacts = options.artifacts or Path(workspace)
        outcomes = tune_all(options.rows, options)
        if options.compile_only:
            sys.exit("\n".join(why for why in outcomes.values() if isinstance(why, str)) or None)
        if options.target == "cpu":
            keep_freed_memory()
        found["machine"] = timing.machine_name(options.target)
        for row in options.rows:
            cells = measure(row, outcomes[row.name], options)
            found["rows"][row.name] = {
                system: item | {"budget": options.budget, "run": run}
                for system, item in cells.items()
            }
            results.write(options.output, found)
            summary = report.summary(cells, options.target)
            print(f"[{time.monotonic() - start:4.0f} s] {row.name}: {summary}", flush=True)
    print(f"\n{report.section(found)}\nWrote {options.output}")
    if options.publish:
        report.publish([found])
    if results.has_frit_failed(found):
        sys.exit("Frit failed on some rows")


if __name__ == "__main__":
    main()
