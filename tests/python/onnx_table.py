"""Runs ONNX's node cases, and prints docs/onnx-ops.md. A wrong result stops it."""

import multiprocessing
import re

import onnx

import onnx_cases
from opinfo_table import table

INTRODUCTION = """\
# ONNX's ops

Each node case of ONNX {version} ran on CPU through `frit.onnx_backend`, and was judged by ONNX's
comparison, at the case's own tolerance. Of the {total:,} cases whose inputs and outputs are all
tensors of the types that Frit has, {passed:,} pass, which is {share:.1%}.
The rest are refused with `frit.Error`, and so are the {others} cases of other types. A case that
spells a function op out counts for that op. Those of `Bernoulli` hold one draw of NumPy's, so they
are judged by type, shape and range alone. Two of the inverse `DFT` hold rounding errors beyond
their own tolerance, and are judged against ONNX's reference in float64. This page is generated:

```sh
python tests/python/onnx_table.py > docs/onnx-ops.md
```
"""


def cause_of(refusal):
    """Without what is particular to one case."""
    cause = re.sub(r"in layer '.*?': [\w.]+: |; a layer from.*|, and not .*", "", refusal)
    cause = cause.replace("the model uses ONNX ops that Frit does not have:", "Frit lacks")
    return cause.partition(": ")[0]


def refusal_at(place):
    op, index = place
    case = onnx_cases.cases_by_op()[op][index]
    try:
        return onnx_cases.refusal_of(case)
    except AssertionError as error:
        return AssertionError(f"{case.name}: {error}")


def outcomes_of(ops, map_places=map):
    """For each op: how many cases that count pass, how many there are, and why others do not."""
    groups = {op: onnx_cases.cases_by_op()[op] for op in ops}
    places = [(op, index) for op, cases in groups.items() for index in range(len(cases))]
    refusals = dict(zip(places, map_places(refusal_at, places), strict=True))
    wrong = [str(result) for result in refusals.values() if isinstance(result, AssertionError)]
    assert not wrong, "\n".join(wrong)
    outcomes = {}
    for op, cases in groups.items():
        counted = []
        for index, case in enumerate(cases):
            if onnx_cases.is_counted(case):
                counted.append(refusals[op, index])
            else:
                assert refusals[op, index] is not None, case.name
        causes = dict.fromkeys(map(cause_of, filter(None, counted)))
        outcomes[op] = counted.count(None), len(counted), "; ".join(causes)
    return outcomes


def page_of(outcomes):
    passed, total = (sum(outcome[column] for outcome in outcomes.values()) for column in (0, 1))
    introduction = INTRODUCTION.format(
        version=onnx.__version__,
        total=total,
        passed=passed,
        share=passed / total,
        others=len(onnx_cases.all_cases()) - total,
    )
    rows = [[f"`{op}`", *outcome] for op, outcome in outcomes.items()]
    return f"{introduction}\n{table(['Op', 'Passed', 'Cases', 'Why the rest are refused'], rows)}"


def counts_in(page):
    rows = re.findall(r"^\| `(\S+)` \| (\d+) \| (\d+) \|", page, re.MULTILINE)
    return {op: (int(passed), int(total)) for op, passed, total in rows}


if __name__ == "__main__":
    every_op = onnx_cases.cases_by_op()
    with multiprocessing.get_context("fork").Pool() as pool:
        print(page_of(outcomes_of(every_op, pool.imap)))
