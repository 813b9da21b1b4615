"""Reads and rewrites the records that are built into Frit. A record is one line of text."""

from pathlib import Path

from results import Cells, Results
from rows import FRIT, FRIT_TUNED

FILE = Path("schedules/tuned/shipped.records")
HEADING = """frit-records 2
# What benchmarks/tune.py found. These apply unless --records gives others for a kernel.
"""
# A kernel that is faster alone may be slower in its model, so the whole row must gain this much.
LEAST_GAIN = 1.005


def records_in(text: str) -> list[str]:
    lines = (line.partition("#")[0].strip() for line in text.splitlines()[1:])
    return list(filter(None, lines))


def changes_in(text: str) -> list[str]:
    """The records that set something."""
    return [record for record in records_in(text) if "=" in record]


def subject_of(record: str) -> str:
    """With its conditions, of which the tuner writes the architecture first."""
    return " ".join(word for word in record.split() if "=" not in word)


def undoing() -> list[str]:
    """Records that bring back the defaults, since the last one for a subject counts."""
    return list(map(subject_of, records_in((Path(__file__).parents[1] / FILE).read_text())))


def text_of(records: list[str]) -> str:
    return HEADING + "".join(f"{record}\n" for record in records)


def gain_of(cells: Cells) -> float | None:
    """The defaults' time over the tuned one."""
    if "microseconds" not in cells[FRIT_TUNED]:
        return None
    return float(cells[FRIT]["microseconds"] / cells[FRIT_TUNED]["microseconds"])


def update(found: Results, root: Path) -> None:
    """Those of the architectures that were tuned for give way to the ones found."""
    rows = found["rows"].values()
    tuned = {record.split()[2] for cells in rows for record in cells[FRIT_TUNED].get("records", [])}
    records = [x for x in records_in((root / FILE).read_text()) if x.split()[2] not in tuned]
    for cells in rows:
        records += cells[FRIT_TUNED]["records"] if (gain_of(cells) or 0) >= LEAST_GAIN else []
    (root / FILE).write_text(text_of(sorted({subject_of(x): x for x in records}.values())))
