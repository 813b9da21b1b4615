"""What ONNX makes an error fails the call, and special values reach only their own outputs."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose

import frit
from onnx_models import assert_like_oracle, cuda_if_full, oracle, parse, random_floats, save

# The nodes; a vector that they take; one that they refuse; the fault's words.
CASES = {
    "div": ("y = Div(seven, at)", [2, -2], [2, 0], "divided by zero"),
    "unread": ("all = Mod(seven, at)  y = Gather(all, zero)", [2, -2], [2, 0], "divided by zero"),
    "label": ("y = SoftmaxCrossEntropyLoss<ignore_index = -7>(x, at)", [2, -7], [2, -1], "index"),
    "length": (
        "y = ReverseSequence<batch_axis = 0, time_axis = 1>(x, at)",
        [3, 1],
        [3, -1],
        "index",
    ),
}


@pytest.mark.parametrize("case", CASES)
@cuda_if_full
def test_a_value_with_no_result_fails_the_call(compile_model, case):
    nodes, good, bad, words = CASES[case]
    model = parse(f"(float[2, 3] x, int64[2] at) => (y) {{ {nodes} }}", seven=7, zero=0)
    compiled, x = compile_model(model), random_floats(2, 3)
    with pytest.raises(frit.Error, match=words):
        compiled.run({"x": x, "at": np.array(bad)})
    assert_like_oracle(compiled, model, {"x": x, "at": np.array(good)})


def test_only_the_branch_that_is_taken_can_fail(compile_model):
    model = parse(
        """(int64[19] a, int64 b, int64 which) => (int64[19] y) {
          divides = Equal(which, zero)
          looks = Equal(which, one)
          y = If(divides) <
            then_branch = t () => (int64[19] q) { q = Div(a, b) },
            else_branch = e () => (int64[19] r) {
              r = If(looks) <
                then_branch = u () => (int64[19] s) { far = Gather(a, fifty)  s = Add(a, far) },
                else_branch = v () => (int64[19] w) { w = Neg(a) }> }>
        }""",
        zero=0,
        one=1,
        fifty=50,
    )
    compiled = compile_model(model)

    def run(b, which):
        return compiled.run({"a": np.arange(19), "b": np.array(b), "which": np.array(which)})["y"]

    assert run(0, 2).tolist() == [-k for k in range(19)]
    assert run(2, 0).tolist() == [k // 2 for k in range(19)]
    for which, words in enumerate(["divided by zero", "index"]):
        with pytest.raises(frit.Error, match=words):
            run(0, which)


@pytest.mark.parametrize("precision", ["f32", pytest.param("bf16", marks=pytest.mark.full)])
@pytest.mark.parametrize("has_mask", [True, False])
@pytest.mark.parametrize("queries", [40, pytest.param(1, marks=pytest.mark.full)])
def test_the_guard_of_a_softmax_zeroes_every_bad_row(compile_model, queries, has_mask, precision):
    model = parse(
        f"""(float[5, {queries}, 16] q, float[5, 300, 16] k, float[5, 300, 16] v,
             float[5, 1, 300] mask) => (y) {{
            keys = Transpose<perm = [0, 2, 1]>(k)
            product = MatMul(q, keys)
            scores = {"Add(product, mask)" if has_mask else "Identity(product)"}
            weights = Softmax(scores)
            is_bad = IsNaN(weights)
            guarded = Where(is_bad, zero, weights)
            y = MatMul(guarded, v)
        }}""",
        zero=np.float32(0),
    )
    compiled = compile_model(model, precision=precision)
    assert [kernel["kind"] for kernel in compiled.plan["kernels"]].count("attention") == 1
    finds_key_bounds = has_mask and queries > 1 and compile_model.target == "cuda"
    assert precision != "f32" or len(compiled.plan["kernels"]) == 1 + finds_key_bounds
    q = random_floats(5, queries, 16) / 4
    k, v = (random_floats(5, 300, 16, seed=seed) for seed in (1, 2))
    mask = np.zeros((5, 1, 300), np.float32)
    q[0, 0, 3] = k[1, 200, 5] = k[2, 7, 0] = v[2, 250, 9] = np.nan
    q[3, 0], k[3, 130] = 1e30, 1e30
    q[3, 1:] = np.nan
    mask[4, 0, 3] = np.inf
    inputs = {"q": q, "k": k, "v": v, "mask": mask}
    y, expected = compiled.run(inputs)["y"], oracle(model)(inputs)["y"]
    assert not expected[1].any() and np.isnan(expected[2, :, 9]).all()
    assert_allclose(y, expected, atol=1e-5 if precision == "f32" else 1e-2)
    np.testing.assert_array_equal(y == 0, expected == 0)


def test_unidirectional_attention_with_fewer_queries_than_keys(tmp_path):
    model = parse(
        """(float[1, n, 16] q, float[1, 5, 16] k, float[1, 5, 16] v) => (y) {
            y = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(q, k, v)
        }"""
    )
    compiled = frit.compile(save(model, tmp_path), dims={"n": (1, 6)})
    for count in (1, 2, 5, 6):
        shapes = {"q": (1, count, 16), "k": (1, 5, 16), "v": (1, 5, 16)}
        inputs = {name: random_floats(*shapes[name], seed=ord(name)) for name in shapes}
        assert_like_oracle(compiled, model, inputs)


@cuda_if_full
@pytest.mark.parametrize(("stride", "dilation", "groups"), [(2, 1, 1), (3, 2, 2), (2, 3, 4)])
def test_an_infinity_in_a_transposed_convolution(compile_model, stride, dilation, groups):
    """It reaches only the outputs that it is spread over."""
    x, w = random_floats(2, 4, 5, 6), random_floats(4, 3, 3, 3, seed=1)
    x[0, 1, 2, 3] = w[2, 1, 0, 2] = np.inf
    model = parse(
        f"""(float[2, 4, 5, 6] x) => (y) {{
            y = ConvTranspose<strides = [{stride}, {stride}], dilations = [{dilation}, {dilation}],
                              pads = [1, 1, 1, 1], group = {groups}>(x, w)
        }}""",
        w=w,
    )
    wide = (torch.from_numpy(array).double() for array in (x, w))
    expected = F.conv_transpose2d(*wide, None, stride, 1, 0, groups, dilation).numpy()
    assert np.isinf(expected).any()
    assert_allclose(compile_model(model).run({"x": x})["y"], expected, atol=1e-5)


def test_a_factor_after_a_matmul_keeps_its_range(tmp_path):
    model = parse(
        "(float[4, 8] x) => (y) { product = MatMul(x, w)  y = Mul(product, factors) }",
        w=random_floats(8, 3) * np.float32([1, 1e25, 1e-25]),
        factors=np.float32([np.inf, 1e25, 1e-25]),
    )
    x = random_floats(4, 8) * np.float32([[1e-25], [1], [1], [1e12]])
    y = frit.compile(save(model, tmp_path)).run({"x": x})["y"]
    assert_allclose(y, oracle(model)({"x": x})["y"], rtol=1e-4, atol=1e-44)
