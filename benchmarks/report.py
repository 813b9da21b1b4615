"""Merges files of results, and prints them as tables.

With --publish they are also merged into benchmarks/results, from which the tables of
docs/performance.md and the chart are made again.
"""

import argparse
import re
import statistics
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import chart
import results
from results import Cells, Results
from rows import (
    FRIT,
    FRIT_BACKEND,
    FRIT_BF16,
    FRIT_CAPTURED,
    FRIT_DYNAMIC,
    FRIT_EARLY,
    FRIT_SPECIALIZED,
    FRIT_VENDOR,
    MEAN_GOALS,
    PEERS,
    PLAIN_COMPILE,
    ROWS,
    TITLES,
    Row,
    rows_of,
)

ROOT = Path(__file__).resolve().parents[1]
UNITS = {"bytes": "GB/s", "float32": "GFLOP/s in `f32`", "bfloat16": "GFLOP/s in `bf16`"}
SHOWN_VERSIONS = {
    "cpu": {"torch": "PyTorch", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"},
    "cuda": {"torch": "PyTorch", "triton": "Triton"},
}
# What is compared with a row's own time under Frit.
COMPARISONS = {
    FRIT_DYNAMIC: "by an artifact for batch 1..32 and sequence 1..512",
    FRIT_SPECIALIZED: "by the same with `--specialize`",
    FRIT_BF16: "in `bf16`",
    FRIT_EARLY: "at position 32, not 1,023",
}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def summary(cells: Cells, target: str) -> str:
    parts = [
        f"{system} "
        + (
            f"FAILED ({cell['failure']})"
            if "failure" in cell
            else f"{number(cell['microseconds'])} us"
        )
        for system, cell in cells.items()
    ]
    ratio = results.ratio(cells, target)
    return ", ".join(parts) + ("" if ratio is None else f"; ratio {ratio:.2f}")


def table(heads: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    rule = "|---|" + "--:|" * (len(heads) - 1)
    first, *rest = (f"| {' | '.join(line)} |" for line in (heads, *lines))
    return "\n".join([first, rule, *rest]) + "\n"


def paragraph(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False) + "\n"


def time_of(cell: dict[str, Any] | None, is_fastest: bool = False) -> str:
    if cell is None or "failure" in cell:
        return "" if cell is None else "failed"
    text = number(cell["microseconds"])
    text = f"**{text}**" if is_fastest else text
    return text + (f" ({cell['kernels']})" if "kernels" in cell else "")


def mark(cell: dict[str, Any], other: dict[str, Any]) -> str:
    return "" if cell["run"] == other["run"] else " †"


def workload_line(row: Row, found: Results, systems: Sequence[str]) -> list[str]:
    cells, target = found["rows"][row.name], found["target"]
    ratio, peer = results.ratio(cells, target), results.fastest_peer(cells, target)
    fastest = FRIT if ratio is not None and ratio >= 1 else peer
    verdict = share = ""
    if ratio is not None:
        verdict = f"{ratio:.2f}" + mark(cells[FRIT], cells[peer])
    if floor := results.floor_microseconds(cells.get(FRIT, {}), row.dtype, found["ceilings"]):
        share = f"{floor / cells[FRIT]['microseconds']:.0%}"
    goal = f"{row.goal:g}"
    if ratio is not None and row.goal is not None:
        goal += ", met" if ratio >= row.goal else ", missed"
    times = [time_of(cells.get(system), system == fastest) for system in systems]
    return [f"`{row.name}`", *times, verdict, goal, share]


def comparisons_table(found: Results) -> str:
    lines = []
    for system, title in COMPARISONS.items():
        for row in ROWS[found["target"]]:
            cells = found["rows"].get(row.name, {})
            if system not in cells or "microseconds" not in cells.get(FRIT, {}):
                continue
            most = row.variants.get(system)
            share, goal = "", f"under {most:.0%}" if most else ""
            if "microseconds" in cells[system]:
                fraction = cells[system]["microseconds"] / cells[FRIT]["microseconds"]
                share = f"{fraction:.1%}" + mark(cells[system], cells[FRIT])
                goal += "" if not most else ", met" if fraction < most else ", missed"
            lines.append([f"`{row.name}` {title}", time_of(cells[system]), share, goal])
    return "\n" + table(["Frit runs", "Time", "Of its usual time", "Goal"], lines) if lines else ""


def training_table(found: Results) -> str:
    lines = []
    for row in ROWS[found["target"]]:
        cells = found["rows"].get(row.name, {})
        if not all("peak_bytes" in cells.get(system, {}) for system in (FRIT, "eager")):
            continue
        gain = cells["eager"]["microseconds"] / cells[FRIT]["microseconds"]
        goal = (
            f"{row.goal_over_eager:g}, {'met' if gain >= (row.goal_over_eager or 0) else 'missed'}"
        )
        peaks = [cells.get(x, {}).get("peak_bytes") for x in row.systems(found["target"])]
        megabytes = ["" if peak is None else f"{peak / 1e6:,.0f}" for peak in peaks]
        lines.append([f"`{row.name}`", f"{gain:.2f}", goal, *megabytes])
    heads = ["Training", "Ratio to eager", "Goal", "Frit's peak, MB", "Eager's", "torch.compile's"]
    return "\n" + table(heads, lines) if lines else ""


def mean_and_least(ratios: dict[str, float | None], goal: float | None = None) -> str:
    known = {name: ratio for name, ratio in ratios.items() if ratio is not None}
    if not known:
        return ""
    worst = min(known, key=known.__getitem__)
    text = f"Of {len(known)} ratios, the geometric mean is "
    text += f"{statistics.geometric_mean(known.values()):.2f}{f' (goal {goal:g})' if goal else ''} "
    return "\n" + paragraph(text + f"and the least is {known[worst]:.2f}, for {worst}.")


def backends_table(found: Results) -> str:
    systems, lines = (FRIT_BACKEND, PLAIN_COMPILE), []
    ratios: dict[str, float | None] = {}
    for name, cells in found["rows"].items():
        if any(system in cells for system in systems):
            ours, theirs = (cells.get(system, {}).get("microseconds") for system in systems)
            ratio = ratios[name] = theirs / ours if ours and theirs else None
            times = [time_of(cells.get(system)) for system in systems]
            lines.append([f"`{name}`", *times, "" if ratio is None else f"{ratio:.2f}"])
    heads = ["Workload", *(TITLES[system] for system in systems), "Ratio"]
    return "\n" + table(heads, lines) + mean_and_least(ratios) if lines else ""


def workloads_table(found: Results) -> str:
    target, measured = found["target"], found["rows"]
    systems = [
        system
        for system in (FRIT, FRIT_CAPTURED, FRIT_VENDOR, *PEERS[target])
        if any(system in cells for cells in measured.values())
    ]
    rows = [row for row in rows_of(found["suite"], target) if row.goal and row.name in measured]
    lines = [workload_line(row, found, systems) for row in rows]
    heads = ["Workload", *(TITLES[system] for system in systems), "Ratio", "Goal", "Of floor"]
    # The ceilings are those of one number of threads, and of float32 without tensor cores.
    if found["suite"] in ("threads", "f32", "tf32"):
        heads, lines = heads[:-1], [line[:-1] for line in lines]
    text = table(heads, lines) + comparisons_table(found) + training_table(found)
    if found["suite"] in MEAN_GOALS:
        ratios = {row.name: results.ratio(measured[row.name], target) for row in rows}
        text += mean_and_least(ratios, MEAN_GOALS[found["suite"]][target]) + backends_table(found)
    if "†" in text:
        text += "\n† The two times are from different runs.\n"
    return text


def matmuls_table(found: Results) -> str:
    lines, ratios = [], []
    systems = [FRIT, *[FRIT_VENDOR] * any(FRIT_VENDOR in cells for cells in found["rows"].values())]
    for title, cells in found["rows"].items():
        ratio = results.ratio(cells, found["target"])
        ratios += [] if ratio is None else [ratio]
        shape = " × ".join(map(str, cells[FRIT]["shape"]))  # noqa: RUF001
        times = [time_of(cells.get(system)) for system in (*systems, "eager")]
        lines.append([title, shape, *times, "" if ratio is None else f"{ratio:.2f}"])
    library = "cuBLAS" if found["target"] == "cuda" else "PyTorch"
    titles = [TITLES[system] for system in systems]
    text = table(["Layer", "Rows, depth, columns", *titles, library, "Ratio"], lines)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        text += f"\nOf {len(ratios)} ratios, the geometric mean is {mean:.2f} "
        text += f"and the least is {min(ratios):.2f}.\n"
    return text


def waits_table(found: Results) -> str:
    lines = [
        [title, cells[FRIT]["figure"], cells["peer"]["figure"], cells[FRIT].get("goal", "")]
        for title, cells in found["rows"].items()
    ]
    return table(["What", "Frit", "Beside it", "Goal"], lines)


def section(found: Results) -> str:
    versions = [
        f"{title} {found['versions'][package]}"
        for package, title in SHOWN_VERSIONS[found["target"]].items()
        if package in found["versions"]
    ]
    setting = f"On {found['machine']}, with {', '.join(versions)}."
    if "seed" in found:
        setting += f" Seed {found['seed']}."
    if ceilings := [f"{number(x / 1e3)} {UNITS[unit]}" for unit, x in found["ceilings"].items()]:
        setting += f" Ceilings: {', '.join(ceilings)}."
    tables = {"matmuls": matmuls_table, "waits": waits_table}
    return paragraph(setting) + "\n" + tables.get(found["suite"], workloads_table)(found)


def name_of(found: Results) -> str:
    return f"{found['target']}-{found['suite']}"


def merged(files: Sequence[Results]) -> dict[str, Results]:
    by_name: dict[str, Results] = {}
    for found in files:
        name = name_of(found)
        by_name[name] = results.merge(by_name[name], found) if name in by_name else found
    return by_name


def publish(files: Sequence[Results], root: Path = ROOT) -> None:
    """Results from another machine take the place of those that were published."""
    folder, page = root / "benchmarks" / "results", root / "docs" / "performance.md"
    published = merged([results.read(path) for path in sorted(folder.glob("*.json"))])
    for name, found in merged(files).items():
        is_same_machine = name in published and published[name]["machine"] == found["machine"]
        published[name] = results.merge(published[name], found) if is_same_machine else found
        results.write(folder / f"{name}.json", published[name])

    text = page.read_text()
    for name, found in published.items():
        place = re.search(f"<!-- {name} -->\n(.*?)<!-- end -->", text, re.DOTALL)
        if place is None:
            raise ValueError(f"{page} has no place marked <!-- {name} --> for a table")
        text = text[: place.start(1)] + section(found) + text[place.end(1) :]
    page.write_text(text)
    panels = [published[name] for name in ("cuda-workloads", "cpu-workloads") if name in published]
    if panels:
        (root / "docs" / "speed.svg").write_text(chart.draw(panels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", nargs="*", type=Path, help="later ones replace earlier ones' cells"
    )
    parser.add_argument("--publish", action="store_true")
    options = parser.parse_args()
    try:
        files = [results.read(path) for path in options.files]
        print("\n".join(map(section, merged(files).values())))
        if options.publish:
            publish(files)
    except (OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
