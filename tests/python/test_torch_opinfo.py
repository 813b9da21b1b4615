"""The table of ops in the docs, against a seeded choice of its rows. All of them take too long."""

import random

import pytest
import torch

from harness import ROOT
from opinfo_table import PASSED, WRONG, outcomes_in


@pytest.mark.full
@pytest.mark.parametrize(("dtype", "count"), [("float32", 40), ("int64", 20)])
def test_the_table_holds_and_no_sample_gives_a_wrong_result(dtype, count):
    # Importing the samples takes seconds, which collecting the other tests should not cost.
    from torch_opinfo import ops_of, outcome_of

    documented = outcomes_in((ROOT / "docs" / "pytorch-ops.md").read_text(), dtype)
    ops = ops_of(getattr(torch, dtype))
    assert documented.keys() == ops.keys()
    assert list(documented.values()).count(PASSED) >= 250
    assert WRONG not in documented.values()
    for name in random.Random(0).sample(sorted(ops), count):
        outcome, cause = outcome_of(ops[name], getattr(torch, dtype))
        assert outcome == documented[name], f"{name}: {cause}"
