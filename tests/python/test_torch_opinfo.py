"""A seeded choice of PyTorch's own samples. `torch_opinfo.py` can run them all."""

import random

import pytest
import torch


@pytest.mark.full
@pytest.mark.parametrize(("dtype", "count"), [(torch.float32, 40), (torch.int64, 20)], ids=str)
def test_no_sample_gives_a_wrong_result(dtype, count):
    # Importing the samples takes seconds, which collecting the other tests should not cost.
    from torch_opinfo import PASSED, WRONG, ops_of, outcome_of

    ops = ops_of(dtype)
    names = random.Random(0).sample(sorted(ops), count)
    outcomes = {name: outcome_of(ops[name], dtype) for name in names}
    assert not {name: cause for name, (outcome, cause) in outcomes.items() if outcome == WRONG}
    assert sum(outcome == PASSED for outcome, _ in outcomes.values()) >= count // 2
