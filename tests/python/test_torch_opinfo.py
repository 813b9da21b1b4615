"""The table of ops in the docs, against a seeded choice of its rows. All of them take too long."""

import random

import pytest

from harness import ROOT
from opinfo_table import PASSED, WRONG, outcomes_in


@pytest.mark.full
@pytest.mark.parametrize(("column", "count"), [("float32", 40), ("int64", 20), ("gradients", 30)])
def test_the_table_holds_and_no_sample_gives_a_wrong_result(column, count):
    # Importing the samples takes seconds, which collecting the other tests should not cost.
    from torch_opinfo import ops_of, outcome_of

    documented = outcomes_in((ROOT / "docs" / "pytorch-ops.md").read_text(), column)
    ops = ops_of(column)
    assert documented.keys() == ops.keys()
    assert list(documented.values()).count(PASSED) >= 250
    assert WRONG not in documented.values()
    for name in random.Random(0).sample(sorted(ops), count):
        outcome, cause = outcome_of(ops[name], column)
        assert outcome == documented[name], f"{name}: {cause}"
