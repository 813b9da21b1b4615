"""ONNX's own node cases. Each is right or refused, as docs/onnx-ops.md says, and never wrong."""

import random

import pytest

import harness
import onnx_cases
import onnx_table

TABLE = onnx_table.counts_in((harness.ROOT / "docs" / "onnx-ops.md").read_text())
SAMPLE_SIZE = 24
LEAST_SHARE = 0.97


def counted_cases(op):
    return list(filter(onnx_cases.is_counted, onnx_cases.cases_by_op()[op]))


def test_the_table_has_every_case_and_enough_of_them_pass():
    totals = {op: len(counted_cases(op)) for op in onnx_cases.cases_by_op()}
    assert {op: total for op, (_, total) in TABLE.items()} == totals
    assert sum(passed for passed, _ in TABLE.values()) >= LEAST_SHARE * sum(totals.values())


def test_sample_of_cases(compile_model):
    generator = random.Random(0)
    whole = [op for op, (passed, total) in TABLE.items() if 0 < passed == total]
    prepare = onnx_cases.prepare_with(compile_model)
    for op in generator.sample(whole, SAMPLE_SIZE):
        case = generator.choice(counted_cases(op))
        assert onnx_cases.refusal_of(case, prepare) is None, case.name


@pytest.mark.full
@pytest.mark.parametrize("op", TABLE)
def test_cases_of_one_op(op):
    passed, total, _ = onnx_table.outcomes_of([op])[op]
    assert (passed, total) == TABLE[op]


@pytest.mark.full
@pytest.mark.parametrize("target", ["cuda"])
@pytest.mark.parametrize("op", [op for op, (passed, _) in TABLE.items() if passed > 0])
def test_cases_of_one_op_on_cuda(op, compile_model):
    """A case that spells a function op out would give much the same kernels again."""
    cases = counted_cases(op)
    # Tensor cores round attention's weights, and can then err the other way than ONNX's results do.
    if op == "Attention":
        cases = [x if "_expanded" in x.name else onnx_cases.rounded_once(x) for x in cases]
    prepare = onnx_cases.prepare_with(compile_model)
    refused = []
    skipped = 0
    for case in cases:
        try:
            if "_expanded" not in case.name and onnx_cases.refusal_of(case, prepare):
                refused.append(case.name)
        except pytest.skip.Exception:
            skipped += 1
    assert len(refused) <= len(cases) - TABLE[op][0], refused
    if skipped:
        pytest.skip(f"{skipped} of its cases compiled, but need tensor cores")
