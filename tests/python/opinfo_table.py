"""Turns what `torch_opinfo.py` printed for each column into docs/pytorch-ops.md.

python tests/python/opinfo_table.py float32.tsv int64.tsv gradients.tsv > docs/pytorch-ops.md
"""

import collections
import importlib.metadata
import re
import sys
from pathlib import Path

PASSED, LACKING, UNTRACED, WRONG = OUTCOMES = "passed", "lacking", "not traced", "WRONG"

INTRODUCTION = """\
# PyTorch's ops

Each op of PyTorch {version}'s OpInfo list ran on one seeded sample, on CPU, through
`torch.compile(backend="frit")` with fallback off, and was compared with eager to within 1e-4. An op
is *lacking* if Frit refused it, and *not traced* if Dynamo could not capture it whole. `empty` and
its kin are left out, since their values are undefined. The indices of `topk`, `kthvalue` and the
medians are compared by the elements that they pick. A complex result counts as lacking, though the
same op may compile inside a graph. Under *gradients*, the results and the backward pass of a
float32 sample are both compared. This page is generated:

```sh
for kind in float32 int64 gradients; do python tests/python/torch_opinfo.py $kind > $kind.tsv; done
python tests/python/opinfo_table.py float32.tsv int64.tsv gradients.tsv > docs/pytorch-ops.md
```
"""


def read_outcomes(path):
    rows = (line.split("\t") for line in path.read_text().splitlines())
    return {name: (outcome, cause) for name, outcome, cause in rows}


def row(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def table(header, rows):
    return "\n".join([row(*header), "|---" * len(header) + "|", *(row(*cells) for cells in rows)])


def page_of(by_type):
    counts = {
        dtype: collections.Counter(outcome for outcome, _ in outcomes.values())
        for dtype, outcomes in by_type.items()
    }
    totals = [[dtype, *(count[outcome] for outcome in OUTCOMES)] for dtype, count in counts.items()]
    ops = []
    for name in sorted(set().union(*by_type.values())):
        results = [outcomes.get(name, ("", "")) for outcomes in by_type.values()]
        causes = " ".join(cause for outcome, cause in results if outcome == LACKING)
        lacked = dict.fromkeys(re.findall(r"\b(?:aten|prims)\.(\w+)", causes))
        ops.append([f"`{name}`", *(outcome for outcome, _ in results), ", ".join(lacked)])
    version = importlib.metadata.version("torch").partition("+")[0]
    return "\n".join(
        [
            INTRODUCTION.format(version=version),
            table(["Samples", "Passed", "Lacking", "Not traced", "Wrong"], totals) + "\n",
            table(["Op", *by_type, "What Frit lacks"], ops),
        ]
    )


def outcomes_in(page, dtype):
    """What a page says of each op that has samples of that type."""
    rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in page.splitlines()]
    start = next(k for k, cells in enumerate(rows) if cells[:1] == ["Op"])
    column = rows[start].index(dtype)
    return {cells[0]: cells[column] for cells in rows[start + 2 :] if cells[column]}


if __name__ == "__main__":
    print(page_of({path.stem: read_outcomes(path) for path in map(Path, sys.argv[1:])}))
