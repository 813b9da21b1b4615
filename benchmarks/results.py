"""The JSON that a benchmark writes, and the ratios that follow from it.

`rows` has a dict for each workload, of a dict for each system. That has `microseconds` or else
`failure`, and the `run` that it is from.
"""

import json
import time
from pathlib import Path
from typing import Any

import timing
from rows import FRIT, PEERS

FORMAT = "frit-benchmark"
VERSION = 1

Results = dict[str, Any]
Cells = dict[str, dict[str, Any]]


def new(suite: str, target: str) -> Results:
    return {
        "format": FORMAT,
        "version": VERSION,
        "suite": suite,
        "target": target,
        "machine": None,
        "versions": timing.versions(),
        "ceilings": {},
        "rows": {},
    }


def run_name() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def read(path: Path) -> Results:
    results: Results = json.loads(path.read_text())
    if (results.get("format"), results.get("version")) != (FORMAT, VERSION):
        raise ValueError(f"{path} does not hold results of version {VERSION}")
    return results


def write(path: Path, results: Results) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(results, indent=1) + "\n")
    partial.replace(path)


def merge(earlier: Results, later: Results) -> Results:
    """Later cells replace earlier ones, but a peer's failure does not replace its time."""
    machines = {earlier["machine"], later["machine"]} - {None}
    if len(machines) > 1:
        raise ValueError(f"results from {' and from '.join(sorted(machines))} cannot be merged")
    rows = {name: dict(cells) for name, cells in earlier["rows"].items()}
    for name, cells in later["rows"].items():
        for system, cell in cells.items():
            if system.startswith(FRIT) or "failure" not in cell or system not in rows.get(name, {}):
                rows.setdefault(name, {})[system] = cell
    return later | {
        "machine": later["machine"] or earlier["machine"],
        "ceilings": later["ceilings"] or earlier["ceilings"],
        "rows": rows,
    }


def has_frit_failed(found: Results) -> bool:
    return any(
        system.startswith(FRIT) and "failure" in cell
        for cells in found["rows"].values()
        for system, cell in cells.items()
    )


def fastest_peer(cells: Cells, target: str) -> str | None:
    timed = [peer for peer in PEERS[target] if "microseconds" in cells.get(peer, {})]
    return min(timed, key=lambda peer: cells[peer]["microseconds"], default=None)


def ratio(cells: Cells, target: str) -> float | None:
    """The fastest peer's time over Frit's."""
    peer = fastest_peer(cells, target)
    if peer is None or "microseconds" not in cells.get(FRIT, {}):
        return None
    return float(cells[peer]["microseconds"] / cells[FRIT]["microseconds"])


def floor_microseconds(
    cell: dict[str, Any], dtype: str, ceilings: dict[str, float]
) -> float | None:
    if "bytes" not in cell or not ceilings:
        return None
    return float(max(cell["bytes"] / ceilings["bytes"], cell["flops"] / ceilings[dtype]))
