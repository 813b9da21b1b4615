"""Every map and cast agrees with the reference on each type's limits and special values."""

import subprocess

import ml_dtypes
import numpy as np
import pytest

import harness

QUICK_TYPES = ["f32", "f16", "bool", "i32", "i64", "u8"]
OTHER_TYPES = ["bf16", "f64", "i8", "i16", "u16", "u32", "u64"]


def agree(name, actual, expected):
    if expected.dtype.kind != "f":
        return actual == expected
    # The reference does not round, and so does not overflow.
    rounded = expected.astype(actual.dtype).astype(np.float64)
    # A half type is computed in f32, and rounded once. A cast has no error but its rounding.
    error = max(ml_dtypes.finfo(actual.dtype).eps, 1e-5 if actual.itemsize <= 4 else 1e-13)
    error = 0.0 if name.startswith("to_") else float(error)
    return np.isclose(actual.astype(np.float64), rounded, error, error / 10, equal_nan=True)


@pytest.mark.filterwarnings("ignore:overflow encountered")
@pytest.mark.parametrize(
    "element_type",
    QUICK_TYPES + [pytest.param(name, marks=pytest.mark.full) for name in OTHER_TYPES],
)
def test_maps_on_edge_values(element_type, compile_model, tmp_path):
    subprocess.run([harness.RANDOM_GRAPH, element_type, tmp_path], check=True)
    call = tmp_path / "call0"
    x, y = (harness.load_array(call / f"input{side}.npy", element_type) for side in (0, 1))
    outputs = compile_model(tmp_path / "model.frit").run_apart({"input0": x, "input1": y})

    faults = []
    for name, actual in outputs.items():
        expected = np.load(call / f"{name}.npy")
        wrong = np.flatnonzero(~agree(name, actual, expected))
        _, first_of_each_x = np.unique(x[wrong].astype(np.float64), return_index=True)
        faults += [
            f"{name}({x[at]}, {y[at]}) is {actual[at]}, not {expected[at]}"
            for at in wrong[first_of_each_x]
        ]
    assert outputs
    assert not faults, "\n".join(faults)


def test_an_empty_gather_inside_a_concat_is_no_fault(compile_model):
    model = compile_model(
        """frit 1
        dim n 0..6
        entry main {
          %x = input f32[n] name="x"
          %order = input i64[n] name="order"
          %rest = input f32[2] name="rest"
          %picked = gather(%x, %order) axis=0
          %y = concat(%picked, %rest) axis=0
          output y = %y
        }"""
    )
    rest = np.float32([1, 2])
    inputs = {"x": np.zeros(0, np.float32), "order": np.zeros(0, np.int64), "rest": rest}
    np.testing.assert_array_equal(model.run(inputs)["y"], rest)


@pytest.mark.parametrize("bound", ["%n", "%five"])
def test_a_clamped_integer_is_compared_with_what_it_came_from(compile_model, bound):
    """NVIDIA's assembler gets these wrong for Hopper, unless they are hidden from it."""
    model = compile_model(f"""frit 1
entry main {{
  %x = input i32[9] name="x"
  %n = input i32[9] name="n"
  %zero = iota i32[9] value=0
  %five = iota i32[9] value=5
  %least = minimum(%x, {bound})
  %clamped = maximum(%least, %zero)
  %is_same = equal(%clamped, %x)
  %y = select(%is_same, %clamped, %n)
  output y = %y
}}""")
    x = np.arange(-2, 7, dtype=np.int32)
    y = model.run({"x": x, "n": np.full_like(x, 5)})["y"]
    assert y.tolist() == [5, 5, 0, 1, 2, 3, 4, 5, 5]


@pytest.mark.parametrize("divisor", [3, -5, 49, 11.313708, 16777215, 2 - 2**-23])
def test_a_division_by_a_constant_is_exactly_rounded(compile_model, divisor):
    bits = np.random.default_rng(0).integers(0, 2**32, 50000, np.uint32)
    x = np.concatenate([bits.view(np.float32), np.float32([0, -0.0, np.inf, -np.inf, divisor])])
    model = compile_model(
        f"""frit 1
        entry main {{
          %x = input f32[{x.size}] name="x"
          %one = constant f32[] value={{{float(divisor)}}}
          %divisor = reindex(%one) f32[{x.size}] indices=[]
          %y = divide(%x, %divisor)
          output y = %y
        }}"""
    )
    with np.errstate(invalid="ignore"):
        expected = x / np.float32(divisor)
    found = model.run({"x": x})["y"]
    is_tiny = np.abs(expected) < 1e-30
    np.testing.assert_array_equal(found[~is_tiny], expected[~is_tiny])
    np.testing.assert_array_max_ulp(found[is_tiny], expected[is_tiny], 1)
    np.testing.assert_array_equal(np.signbit(found[is_tiny]), np.signbit(expected[is_tiny]))
