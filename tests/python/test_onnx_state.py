"""Inputs and outputs of an ONNX file that are bound as state."""

import numpy as np
import pytest

import frit
from onnx_models import oracle, parse, random_floats, refusal, relative_error, save

DIMS = {"before": (0, 12), "new": (1, 4)}
STATE = {"past": "present"}


def decoder(has_mask=True, batch=1):
    cache = f"float[{batch}, 2, before, 8]"
    return parse(
        f"""(float[{batch}, new, 16] x, {cache} past_key, {cache} past_value
             {", float[1, 1, 1, total] mask" * has_mask}) => (y, present_key, present_value) {{
          rows = Reshape(x, heads)
          q = Transpose<perm = [0, 2, 1, 3]>(rows)
          k = Mul(q, key_scale)
          v = Sin(q)
          present_key = Concat<axis = 2>(past_key, k)
          present_value = Concat<axis = 2>(past_value, v)
          keys = Transpose<perm = [0, 1, 3, 2]>(present_key)
          scores = MatMul(q, keys)
          masked = {"Add(scores, mask)" if has_mask else "Identity(scores)"}
          weights = Softmax(masked)
          y = MatMul(weights, present_value)
        }}""",
        heads=[0, 0, 2, 8],
        key_scale=random_floats(8),
    )


def test_a_mask_is_as_long_as_the_past_and_the_new_together(tmp_path):
    model = decoder()
    past = random_floats(1, 2, 5, 8)
    inputs = {"x": random_floats(1, 3, 16), "past_key": past, "past_value": -past}
    inputs["mask"] = random_floats(1, 1, 1, 8)
    y = frit.compile(save(model, tmp_path), dims=DIMS).run(inputs)["y"]
    assert relative_error(y, oracle(model)(inputs)["y"]) < 1e-5


@pytest.mark.parametrize("has_mask", [True, False])
def test_a_cache_grows_in_place(compile_model, has_mask):
    model = decoder(has_mask)
    compiled = compile_model(model, dims=DIMS, state=["past=present"])
    plan = compiled.plan
    assert [state["shape"] for state in plan["states"]] == [[1, 2, 16, 8]] * 2
    # Nothing copies a cache, and the arena has no room for one.
    assert [kernel["kind"] for kernel in plan["kernels"]] == ["scatter", "scatter", "attention"]
    assert plan["arena_bytes"] < plan["state_bytes"] / 2

    expected = oracle(model)
    past = dict.fromkeys(["past_key", "past_value"], random_floats(1, 2, 0, 8))
    for new in (4, 1, 3, 4, 4) if compiled.where == "here" else (4,):
        before = past["past_key"].shape[2]
        inputs = {"x": random_floats(1, new, 16, seed=before)}
        if has_mask:
            inputs["mask"] = random_floats(1, 1, 1, before + new)
        outputs = compiled.run(
            inputs | ({} if has_mask else {"before": np.empty((before, 0), bool)})
        )
        wanted = expected(inputs | past)
        assert list(outputs) == ["y"]
        assert relative_error(outputs["y"], wanted["y"]) < 1e-5
        past = {name: wanted[name.replace("past", "present")] for name in past}


def test_a_state_that_keeps_its_shape_and_one_that_is_made_anew(tmp_path):
    model = parse(
        """(float[1] x, float[1] sum, float[n] list) => (y, next_sum, next_list) {
          next_sum = Add(sum, x)
          next_list = Concat<axis = 0>(next_sum, list)
          y = Identity(next_list)
        }"""
    )
    state = {"sum": "next_sum", "list": "next_list"}
    compiled = frit.compile(save(model, tmp_path), dims={"n": (0, 2)}, state=state)
    for count in range(3):
        y = compiled.run({"x": np.ones(1, np.float32), "n": np.empty((count, 0), bool)})["y"]
    np.testing.assert_array_equal(y, [3, 2, 1])
    with pytest.raises(frit.Error, match="compiled for 0..2"):
        compiled.run({"x": np.ones(1, np.float32), "n": np.empty((3, 0), bool)})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"state": {"old": "present"}}, "no input's name starts with 'old'"),
        ({"state": {"past": "next"}}, "there is no output 'next_key'"),
        ({"state": {"x": "y"}}, "must be like it, or longer on one axis"),
        ({"state": STATE | {"past_key": "present_key"}}, "'past_key' twice"),
        ({"state": "past"}, "state takes a dict"),
        ({"dims": DIMS | {"batch": (1, 2)}}, "a state's shape is fixed"),
        ({"dims": DIMS | {"batch": 1, "before": 3}}, "axis 2 needs a range"),
    ],
)
def test_what_cannot_be_a_state(tmp_path, options, words):
    path = save(decoder(batch="batch"), tmp_path)
    assert words in refusal(path, **{"dims": DIMS | {"batch": 1}, "state": STATE, **options})


def test_a_mask_is_found_under_any_name(tmp_path):
    model = parse(
        """(float[1, total] a, float[1, before] b, float[1, new] c) => (y) {
          whole = Concat<axis = 1>(b, c)
          y = Mul(whole, a)
        }"""
    )
    compiled = frit.compile(save(model, tmp_path), dims=DIMS)
    inputs = {"a": random_floats(1, 5), "b": random_floats(1, 2), "c": random_floats(1, 3)}
    np.testing.assert_array_equal(compiled.run(inputs)["y"], oracle(model)(inputs)["y"])


@pytest.mark.parametrize(
    "use",
    [
        "sum = ReduceSum(present)  y = Mul(sum, mask)",
        "end = Shape(present)  part = Slice(mask, zero, end)  y = Mul(present, part)",
    ],
    ids=["apart", "sliced"],
)
def test_a_length_that_the_graph_leaves_open_needs_a_range(tmp_path, use):
    model = parse(
        f"""(float[new] x, float[before] past, float[other] mask) => (y, present) {{
          present = Concat<axis = 0>(past, x)
          {use}
        }}""",
        zero=[0],
    )
    message = refusal(save(model, tmp_path), dims=DIMS, state=STATE)
    assert "no range is given for the dimension 'other'" in message
