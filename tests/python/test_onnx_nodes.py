"""ONNX's own node cases, for each op in docs/onnx.md. A case is right or refused, never wrong."""

import copy
import random
import re
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

import frit

DOCS = Path(__file__).parents[2] / "docs" / "onnx.md"
OPS = sorted(re.findall(r"`([A-Z]\w+)`", DOCS.read_text().split("## ")[1]))
SAMPLE_SIZE = 24

# The inputs that decide a shape. The cases pass them at run time, where real files have constants.
DECIDING_INPUTS = {
    "ConstantOfShape": [0],
    "CumProd": [1],
    "CumSum": [1],
    "Dropout": [1, 2],
    "Expand": [1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "Squeeze": [1],
    "Tile": [1],
    "Unsqueeze": [1],
} | {op: [1] for op in OPS if op.startswith("Reduce")}

ALLOWED_REFUSALS = re.compile(
    "does not have the element type (STRING|COMPLEX|FLOAT[468]|U?INT[24]$)"
    "|has no sequences, maps or optionals"
    "|has no random numbers"
)


@pytest.fixture(scope="session")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        every_case = collect_testcases(None)
    return [case for case in every_case if ops_of(case) <= set(OPS)]


def ops_of(case):
    return {node.domain + node.op_type for node in case.model.graph.node}


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def deciding_names(graph):
    names = set()
    for node in reversed(graph.node):
        positions = DECIDING_INPUTS.get(node.op_type, [])
        names.update(name for index, name in enumerate(node.input) if index in positions)
        if names.intersection(node.output) - {""} and node.op_type not in ("Shape", "Size"):
            names.update(node.input[:1] if node.op_type == "CastLike" else node.input)
    return names


def model_and_inputs(case):
    model = copy.deepcopy(case.model)
    graph = model.graph
    values = zip(graph.input, case.data_sets[0][0], strict=True)
    inputs = {declared.name: as_array(value) for declared, value in values}
    for name in sorted(deciding_names(graph) & inputs.keys()):
        graph.initializer.append(onnx.numpy_helper.from_array(inputs.pop(name), name))
    return model, inputs


def assert_matches(actual, expected, case):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    # The expected values of half types were rounded after every step, and Frit's only at the end.
    rounding = {"float16": 2.0**-10, "bfloat16": 2.0**-7}.get(expected.dtype.name, 2.0**-23)
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    largest = np.max(np.abs(expected), where=np.isfinite(expected), initial=0)
    np.testing.assert_allclose(
        actual, expected, rtol=case.rtol, atol=case.atol + 2 * rounding * min(largest, 10)
    )


def run_case(case, compile_model):
    """Gives "passed"; "refused", for what Frit lacks; or "compiled", if it cannot run here."""
    model, inputs = model_and_inputs(case)
    try:
        compiled = compile_model(model)
    except frit.Error as error:
        if not ALLOWED_REFUSALS.search(str(error)):
            raise
        return "refused"
    if compiled.where == "nowhere":
        return "compiled"
    outputs = compiled.run(inputs).values()
    for actual, expected in zip(outputs, case.data_sets[0][1], strict=True):
        assert_matches(actual, as_array(expected), case)
    return "passed"


def check_cases(cases, compile_model):
    failures = []
    outcomes = Counter()
    for case in cases:
        try:
            outcomes[run_case(case, compile_model)] += 1
        except (AssertionError, frit.Error) as error:
            failures.append(f"{case.name}: {error}")
    assert not failures, "\n".join(failures)
    assert outcomes["passed"] > 0
    if outcomes["compiled"]:
        pytest.skip(f"{outcomes['passed']} passed, and {outcomes['compiled']} need tensor cores")


def test_sample_of_cases(cases, compile_model):
    generator = random.Random(0)
    by_op = [[case for case in cases if ops_of(case) == {op}] for op in OPS]
    sample = [generator.choice(group) for group in generator.sample(by_op, SAMPLE_SIZE)]
    check_cases(sample, compile_model)


@pytest.mark.full
@pytest.mark.parametrize("op", OPS)
def test_cases_of_one_op(op, cases, compile_model):
    check_cases([case for case in cases if ops_of(case) == {op}], compile_model)


@pytest.mark.full
def test_cases_of_several_ops(cases, compile_model):
    """Most are function ops spelled out, and so are rich in arithmetic on shapes."""
    check_cases([case for case in cases if len(ops_of(case)) > 1], compile_model)
