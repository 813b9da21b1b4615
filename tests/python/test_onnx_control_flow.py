"""Branches, loops and functions, against ONNX Runtime."""

import numpy as np
import pytest

import frit
from onnx_models import assert_like_oracle, cuda_if_full, parse, random_floats, refusal, save

LOCAL = '<domain: "local", opset_import: ["": 18, "local": 1]>'


@cuda_if_full
def test_a_branch_that_is_chosen_at_run_time(compile_model):
    """The branch that is not taken reads out of range, which must not fail the call."""
    model = parse(
        """(float[4, 3] x, int64 at) => (float[3] y) {
          is_inside = Less(at, four)
          y = If(is_inside) <then_branch = inside () => (float[3] row) { row = Gather(x, at) },
                             else_branch = outside () => (float[3] top) {
                               top = ReduceMax<keepdims = 0>(x, zero) }>
        }""",
        four=4,
        zero=[0],
    )
    compiled = compile_model(model)
    for at in (2, 9):
        assert_like_oracle(compiled, model, {"x": random_floats(4, 3), "at": np.array(at)})


SQUEEZE = """(float[n, 2] x) => (y) {
  rows = Shape<end = 1>(x)
  is_single = Equal(rows, one)
  y = If(is_single) <then_branch = one () => (float[2] a) { a = Squeeze(x, zero) },
                     else_branch = many () => (float[n, 2] b) { b = Identity(x) }>
}"""


def test_a_branch_that_the_dimensions_decide(tmp_path):
    path = save(parse(SQUEEZE, one=[1], zero=[0]), tmp_path)
    assert frit.compile(path, dims={"n": 1}).run({"x": random_floats(1, 2)})["y"].shape == (2,)
    assert "condition must be the same over the whole range" in refusal(path, dims={"n": (1, 4)})


@cuda_if_full
def test_branches_of_two_shapes(compile_model):
    model = parse(
        """(float[2] x, bool c) => (y) {
          z = If(c) <then_branch = a () => (r) { r = Concat<axis = 0>(x, x) },
                     else_branch = b () => (r) { r = Neg(x) }>
          y = Softmax(z)
        }"""
    )
    compiled = compile_model(model)
    for condition in (True, False):
        assert_like_oracle(compiled, model, {"x": random_floats(2), "c": np.array(condition)})


def test_branches_may_give_one_name_to_two_weights(tmp_path):
    model = parse(
        """(float[3] x, bool c) => (float[3] y) {
          y = If(c) <then_branch = a () => (float[3] r) <float[3] w = {1, 2, 3}> { r = Mul(x, w) },
                     else_branch = b () => (float[3] r) <float[3] w = {4, 5, 6}> { r = Mul(x, w) }>
        }"""
    )
    compiled = frit.compile(save(model, tmp_path))
    for condition in (True, False):
        assert_like_oracle(compiled, model, {"x": random_floats(3), "c": np.array(condition)})


def doubling(trips, collects=False):
    """Doubles x until its sum passes 100."""
    return parse(
        f"""(float[3] x) => (float[3] y {", float[?, 3] all" * collects}) {{
          y {", all" * collects} = Loop({trips}, yes, x) <body = step
              (int64 i, bool was, float[3] now)
              => (bool again, float[3] next {", float[3] seen" * collects}) {{
            next = Add(now, now)
            seen = Identity(now)
            sum = ReduceSum<keepdims = 0>(next)
            again = Less(sum, hundred)
          }}>
        }}""",
        six=6,
        yes=True,
        hundred=np.float32(100),
    )


@pytest.mark.parametrize(
    "model",
    [doubling("six"), doubling('""'), doubling("six", collects=True)],
    ids=["counted", "uncounted", "collecting"],
)
def test_a_loop_that_only_a_run_can_count(compile_model, model):
    compiled = compile_model(model)
    for size in (0.1, 7, 200):
        assert_like_oracle(compiled, model, {"x": np.full(3, size, np.float32)})


@cuda_if_full
def test_a_trip_count_that_is_an_input_and_a_value_that_grows(compile_model):
    model = parse(
        """(float[1, 2] x, int64 trips) => (float[rows, 2] y) {
          y = Loop(trips, "", x) <body = step (int64 i, bool c, float[?, 2] now)
              => (bool c, float[?, 2] next) {
            sum = ReduceSum(now, zero)
            row = Cos(sum)
            next = Concat<axis = 0>(now, row)
          }>
        }""",
        zero=[0],
    )
    compiled = compile_model(model, dims={"rows": (1, 1000)})
    for trips in (0, 1, 70):
        assert_like_oracle(compiled, model, {"x": random_floats(1, 2), "trips": np.array(trips)})


@cuda_if_full
def test_a_loop_that_its_condition_counts_and_whose_value_grows(compile_model):
    model = parse(
        """(float[n, 1] x) => (float[n, ?] y, int64[?] counts) {
          y, counts = Loop(most, yes, x) <body = step (int64 i, bool was, float[n, ?] now)
              => (bool again, float[n, ?] next, int64 count) {
            sines = Sin(now)
            next = Concat<axis = 1>(now, sines)
            count = Mul(i, i)
            again = Less(i, two)
          }>
        }""",
        most=2**63 - 1,
        yes=True,
        two=2,
    )
    assert_like_oracle(compile_model(model, dims={"n": (1, 8)}), model, {"x": random_floats(5, 1)})


def nested_loops(outer, inner):
    return parse(
        """(float[3] x) => (float[3] y, float[?, 3] all) {
          y, all = Loop(outer, "", x) <body = a (int64 i, bool c, float[3] u)
              => (bool c, float[3] v, float[3] u) {
            v = Loop(inner, "", u) <body = b (int64 j, bool d, float[3] p) => (bool d, float[3] q) {
              q = Add(p, x)
            }>
          }>
        }""",
        outer=outer,
        inner=inner,
    )


@pytest.mark.parametrize(("outer", "inner"), [(0, 3), (2, 3), (2000, 300)])
def test_nested_loops(tmp_path, outer, inner):
    x = np.arange(3, dtype=np.float32)
    compiled = frit.compile(save(nested_loops(outer, inner), tmp_path))
    y, collected = compiled.run({"x": x}).values()
    np.testing.assert_array_equal(y, x * (1 + inner * outer))
    np.testing.assert_array_equal(collected, np.outer(1 + inner * np.arange(outer), x))
    assert len(compiled.plan["kernels"]) < 10


@cuda_if_full
def test_a_scan_along_other_axes_and_backwards(compile_model):
    model = parse(
        """(float[2] start, float[2, 3] a, float[3, 2] b) => (float[2] end, float[2, 3] all) {
          end, all = Scan(start, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
              scan_input_directions = [1, 0], scan_output_axes = [1], scan_output_directions = [1],
              body = step (float[2] now, float[2] p, float[2] q) => (float[2] next, float[2] seen) {
            scaled = Mul(now, p)
            next = Add(scaled, q)
            seen = Neg(next)
          }>
        }"""
    )
    inputs = {"start": random_floats(2), "a": random_floats(2, 3), "b": random_floats(3, 2, seed=1)}
    assert_like_oracle(compile_model(model), model, inputs)


@cuda_if_full
def test_functions_take_attributes_defaults_and_optional_inputs(compile_model):
    model = parse(
        f"""(float[5] x) => (float[5] y) {{
          a = local.Twice<slope = 0.5>(x, top)
          y = local.Twice(a)
        }}
        {LOCAL} Twice <slope: float = 0.25> (x, top) => (y) {{
          a = local.Once<leak: float = @slope>(x, top)
          y = local.Once(a, top)
        }}
        {LOCAL} Once <leak> (x, top) => (y) {{
          a = LeakyRelu<alpha: float = @leak>(x)
          y = Clip(a, "", top)
        }}""",
        top=np.float32(1),
    )
    x = np.array([-1e6, -2e6, 0, 0.5, 3], np.float32)
    expected = np.where(x < 0, x * 0.5 * 0.01 * 0.25 * 0.01, np.minimum(x, 1))
    np.testing.assert_allclose(compile_model(model).run({"x": x})["y"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("body", "words"),
    [("local.F(x)", "a function calls itself"), ("StringSplit(x)", "does not have: StringSplit")],
)
def test_a_function_that_cannot_expand(tmp_path, body, words):
    model = parse(f"(float[5] x) => (y) {{ y = local.F(x) }} {LOCAL} F (x) => (y) {{ y = {body} }}")
    assert words in refusal(save(model, tmp_path))


def test_a_function_op_of_an_earlier_opset_has_its_own_definition(tmp_path):
    model = parse(
        "(float[2, 3, 4] x) => (float[2, 3, 4] y) { y = MeanVarianceNormalization<axes = [2]>(x) }",
        opset=9,
    )
    assert_like_oracle(frit.compile(save(model, tmp_path)), model, {"x": random_floats(2, 3, 4)})


# The first call of a length launches each kernel, and later ones are graphs of many steps.
CALLS_OF_A_LOOP = """
import sys, numpy, frit
model = frit.load(sys.argv[1])
for length in 3, 150:
    x, other = numpy.random.default_rng(0).normal(size=(2, length, 1, 4)).astype("float32")
    (first,) = model.run({"x": x}).values()
    for _ in range(2):
        assert (model.run({"x": other})["y"] != first).all()
        assert (model.run({"x": x})["y"] == first).all()
"""


@pytest.mark.parametrize("target", ["cuda"])
def test_the_steps_of_a_loop_give_the_same_bits_in_a_graph(compile_model):
    model = parse(
        "(float[n, 1, 4] x) => (y) { y = LSTM<hidden_size = 4>(x, w, r) }",
        w=random_floats(1, 16, 4, seed=1),
        r=random_floats(1, 16, 4, seed=2),
    )
    artifact = compile_model(model, dims={"n": (1, 200)})
    assert_like_oracle(artifact, model, {"x": random_floats(150, 1, 4)})
    artifact.run_script(CALLS_OF_A_LOOP)
