"""Faults that compilers have shipped: rewrites that check too little, lost NaNs, wrong integers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
from onnx_models import oracle, parse, random_floats, relative_error

NAN, INF = np.nan, np.inf
LOWEST = np.finfo(np.float32).min


def floats(values):
    return np.array(values, np.float32)


@pytest.fixture
def run(compile_model):
    """The outputs of a model, in order, or its only one."""

    def run_model(model, precision=None, dims=None, **inputs):
        compiled = compile_model(model, precision=precision, dims=dims)
        outputs = list(compiled.run(inputs).values())
        return outputs[0] if len(outputs) == 1 else outputs

    return run_model


def test_a_transpose_that_moves_nothing_is_not_folded_as_one_that_does(run):
    model = parse(
        """(float[2, 2] x) => (y) {
            same = Transpose<perm = [0, 1]>(x)
            product = MatMul(same, identity)
            y = Add(product, zero)
        }""",
        identity=np.eye(2, dtype=np.float32),
        zero=floats(0),
    )
    assert_array_equal(run(model, x=floats([[1, 2], [3, 4]])), [[1, 2], [3, 4]])


def test_zero_padding_is_not_a_pools_own_padding(run):
    model = parse(
        """(float[1, 1, 4, 4] x) => (y) {
            padded = Pad(x, pads)
            y = MaxPool<kernel_shape = [3, 3], strides = [3, 3]>(padded)
        }""",
        pads=[0, 0, 1, 1, 0, 0, 1, 1],
    )
    assert_array_equal(run(model, x=-np.ones((1, 1, 4, 4), np.float32)), np.zeros((1, 1, 2, 2)))


def test_a_factor_that_widens_a_layer_norm_is_not_its_scale(run):
    model = parse(
        """(float[1, 1] x) => (y) {
            mean = ReduceMean<axes = [-1]>(x)
            centred = Sub(x, mean)
            squares = Pow(centred, two)
            variance = ReduceMean<axes = [-1]>(squares)
            guarded = Add(variance, epsilon)
            deviation = Sqrt(guarded)
            normalised = Div(centred, deviation)
            y = Mul(normalised, factor)
        }""",
        opset=17,
        two=floats(2),
        epsilon=floats(1e-5),
        factor=floats([2, 3]),
    )
    assert_array_equal(run(model, x=floats([[5]])), floats([[0, 0]]), strict=True)


def test_two_casts_are_not_one(run):
    model = parse("(float[3] x) => (y) { whole = Cast<to = 6>(x)  y = Cast<to = 9>(whole) }")
    assert_array_equal(run(model, x=floats([-0.2, 0, 0.2])), np.zeros(3, bool), strict=True)


def test_special_values_times_zero(run):
    model = parse("(float[4] x) => (y) { y = Mul(x, zero) }", zero=floats(0))
    assert_array_equal(run(model, x=floats([NAN, INF, -INF, 1])), [NAN, NAN, NAN, 0])


@pytest.mark.parametrize("name", ["float16", "float", "double"])
def test_special_values_are_told_apart_in_each_type(run, name):
    model = parse(f"({name}[4] x) => (a, b) {{ a = IsNaN(x)  b = IsInf(x) }}", opset=20)
    x = np.array([NAN, INF, -INF, 1], "float32" if name == "float" else name)
    assert_array_equal(run(model, x=x), [np.isnan(x), np.isinf(x)])


@pytest.mark.parametrize("size", [3, 67])
def test_nan_in_either_operand_of_a_bound(run, size):
    model = parse(
        f"""(float[{size}] x, float[{size}] nans, float nan) => (a, b, c, d, e, f, g, h) {{
            a = Max(x, nans)
            b = Max(nans, x)
            c = Min(x, nans)
            d = Min(nans, x)
            e = Relu(nans)
            f = Clip(nans, zero, one)
            g = Clip(x, nan, one)
            h = Clip(x, zero, nan)
        }}""",
        zero=floats(0),
        one=floats(1),
    )
    nans = floats([NAN] * size)
    assert_array_equal(run(model, x=random_floats(size), nans=nans, nan=floats(NAN)), [nans] * 8)


@pytest.mark.parametrize("epilogue", ["Tanh(p)", "Exp(p)", "Relu(p)", "Mul(p, zero)"])
def test_nan_survives_a_matmuls_epilogue(run, epilogue):
    model = parse(
        f"(float[384, 64] x) => (y) {{ p = MatMul(x, w)  y = {epilogue} }}",
        w=random_floats(64, 384, seed=1),
        zero=floats(0),
    )
    x = random_floats(384, 64)
    x[37, 5] = NAN
    expected = np.zeros((384, 384), bool)
    expected[37] = True
    assert_array_equal(np.isnan(run(model, x=x)), expected)


def test_softmax_of_the_lowest_values(run):
    model = parse("(float[2, 3] x) => (y) { y = Softmax(x) }")
    y = run(model, x=floats([[0, -INF, -3.4e38], [-INF, -INF, -INF]]))
    assert_array_equal(y, [[1, 0, 0], [NAN, NAN, NAN]])


def attention_inputs():
    return {name: random_floats(1, 2, 5, 16, seed=seed) for seed, name in enumerate("qkv")}


ATTENTION_PORTS = "float[1, 2, 5, 16] q, float[1, 2, 5, 16] k, float[1, 2, 5, 16] v"


def spelled_out_attention(mask_port, bias_nodes):
    return parse(
        f"""({ATTENTION_PORTS}, {mask_port}) => (y) {{
            {bias_nodes}
            keys = Transpose<perm = [0, 1, 3, 2]>(k)
            product = MatMul(q, keys)
            scores = Div(product, four)
            biased = Add(scores, bias)
            weights = Softmax(biased)
            y = MatMul(weights, v)
        }}""",
        one=floats(1),
        four=floats(4),
        lowest=floats(LOWEST),
    )


def test_a_wholly_masked_row_of_the_attention_op_is_zeros(run):
    model = parse(
        f"({ATTENTION_PORTS}, bool[5, 5] mask) => (y) {{ y = Attention(q, k, v, mask) }}", opset=23
    )
    mask = np.ones((5, 5), bool)
    mask[3] = False
    y = run(model, mask=mask, **attention_inputs())
    assert np.isfinite(y).all()
    assert_array_equal(y == 0, np.broadcast_to(~mask[:, :1], y.shape))


def test_a_wholly_masked_row_of_spelled_out_attention_is_nan(run):
    mask = np.zeros((5, 5), np.float32)
    mask[3] = -INF
    model = spelled_out_attention("float[5, 5] mask", "bias = Identity(mask)")
    y = run(model, mask=mask, **attention_inputs())
    assert_array_equal(np.isnan(y), np.broadcast_to(np.isinf(mask[:, :1]), y.shape))


def attention_with_padding():
    return spelled_out_attention("float[5] mask", "gap = Sub(one, mask)  bias = Mul(gap, lowest)")


@pytest.mark.parametrize(("precision", "rounding"), [("bf16", 2**-8), ("f16", 2**-11)])
def test_the_lowest_float_as_a_mask_in_half_precision(run, precision, rounding):
    model = attention_with_padding()
    inputs = {"mask": floats([1, 1, 1, 0, 0]), **attention_inputs()}
    y = run(model, precision=precision, **inputs)
    assert relative_error(y, oracle(model)(inputs)["y"]) < 4 * rounding


def test_the_lowest_float_on_every_key_gives_the_mean(run):
    inputs = attention_inputs()
    y = run(attention_with_padding(), mask=floats([0] * 5), **inputs)
    expected = np.broadcast_to(inputs["v"].mean(axis=2, keepdims=True, dtype=np.float64), y.shape)
    assert relative_error(y, expected) < 1e-5


@pytest.mark.parametrize("name", ["int32", "int64"])
def test_integer_division_truncates_and_never_traps(run, name):
    model = parse(
        f"""({name}[4] a, {name}[4] b) => (quotient, floored, truncated) {{
            quotient = Div(a, b)
            floored = Mod(a, b)
            truncated = Mod<fmod = 1>(a, b)
        }}"""
    )
    least = np.iinfo(name).min
    results = run(model, a=np.array([-7, 7, least, 5], name), b=np.array([2, -2, -1, 6], name))
    assert_array_equal(results, [[-3, -3, least, 0], [1, -1, 0, 5], [-1, 1, 0, 5]])


@pytest.mark.parametrize("dims", [{"n": 386}, {"n": (1, 512)}])
def test_a_quotient_of_a_shape_is_an_integer(run, dims):
    model = parse(
        """(float[n] x) => (y) {
            shape = Shape(x)
            end = Div(shape, three)
            y = Slice(x, start, end)
        }""",
        three=[3],
        start=[0],
    )
    x = random_floats(386)
    assert_array_equal(run(model, dims=dims, x=x), x[:128], strict=True)


GATHER = "(float[5] x, int64[3] indices) => (y) { y = Gather(x, indices) }"


def test_negative_indices_count_from_the_end(run):
    y = run(parse(GATHER), x=floats([1, 2, 3, 4, 5]), indices=np.array([-1, -3, 0]))
    assert_array_equal(y, [5, 3, 1])


@pytest.mark.parametrize("index", [5, -6, 2**32, -(2**63)])
def test_an_index_out_of_range_is_an_error(run, index):
    with pytest.raises(frit.Error, match="out of range"):
        run(parse(GATHER), x=floats([1, 2, 3, 4, 5]), indices=np.array([0, index, 0]))


def test_a_matmul_of_no_depth_is_zeros(run):
    model = parse("(float[16, 0] a, float[0, 16] b) => (y) { y = MatMul(a, b) }")
    y = run(model, a=np.zeros((16, 0), np.float32), b=np.zeros((0, 16), np.float32))
    assert_array_equal(y, np.zeros((16, 16), np.float32), strict=True)


@pytest.mark.parametrize(("opset", "expected"), [(11, 1 / 12), (13, 1 / 3)])
def test_softmax_has_the_meaning_of_its_opset(run, opset, expected):
    model = parse("(float[2, 3, 4] x) => (y) { y = Softmax<axis = 1>(x) }", opset=opset)
    y = run(model, x=np.zeros((2, 3, 4), np.float32))
    assert_allclose(y, np.full((2, 3, 4), expected), rtol=1e-6)


def test_the_guard_that_pytorch_exports_in_a_self_attention(compile_model):
    """It needs no kernel of its own. A masked row is still 0, and a NaN reaches the others."""
    model = parse(
        """(float[3, 5, 16] x, bool[3, 5, 5] seen) => (y) {
            q = MatMul(x, wq)
            k = MatMul(x, wk)
            v = MatMul(x, wv)
            keys = Transpose<perm = [0, 2, 1]>(k)
            product = MatMul(q, keys)
            bias = Where(seen, zero, unseen)
            scores = Add(product, bias)
            weights = Softmax(scores)
            is_bad = IsNaN(weights)
            guarded = Where(is_bad, zero, weights)
            y = MatMul(guarded, v)
        }""",
        zero=floats(0),
        unseen=floats(-INF),
        **{f"w{name}": random_floats(16, 16, seed=seed) / 4 for seed, name in enumerate("qkv")},
    )
    compiled = compile_model(model)
    assert [kernel["kind"] for kernel in compiled.plan["kernels"]] == ["matmul", "attention"]
    x = random_floats(3, 5, 16)
    x[1, 2, 7] = NAN
    seen = np.ones((3, 5, 5), bool)
    seen[:, 3] = seen[:, :, 2] = False
    y = compiled.run({"x": x, "seen": seen})["y"]
    assert np.isnan(y[1, [0, 1, 2, 4]]).all()
    assert_array_equal(y[::2, 3], np.zeros((2, 16)))
    assert np.isfinite(y[::2]).all()
    assert y[::2, :3].all()


def test_only_a_silent_frame_has_terms_with_no_phase(compile_model):
    model = parse(
        """(float[1, 4, 1] x) => (y) {
          terms = STFT(x, two, "", two)
          real, imaginary = Split<axis = 3, num_outputs = 2>(terms)
          y = Equal(real, zero)
        }""",
        two=np.int64(2),
        zero=np.float32(0),
    )
    (is_zero,) = compile_model(model).run({"x": np.float32([[[3], [3], [0], [0]]])}).values()
    assert is_zero.ravel().tolist() == [False, False, True, True]
