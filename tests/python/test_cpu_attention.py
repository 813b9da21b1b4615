"""What a CPU's attention skips, and that skipping changes no result."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from test_kernels import error_of, normal, text

pytestmark = pytest.mark.parametrize("target", ["cpu"])
LOWEST = np.finfo(np.float32).min
# With only a few queries, each one's keys are shared out in parts.
MOST_QUERIES = pytest.mark.parametrize("most", [3, 100], ids=["few", "many"])


def masked_by_keys(compile_model, most, **options):
    return compile_model(
        text(
            '%q = input f32[2, queries, 48] name="q"',
            '%k = input f32[2, keys, 48] name="k"',
            '%v = input f32[2, keys, 48] name="v"',
            '%mask = input f32[2, keys] name="mask"',
            "%spread = reindex(%mask) f32[2, queries, keys] indices=[$0, $2]",
            '%y = attention(%q, %k, %v, %spread) scale=0.25 causal=0 masked_rows="zero"',
            "output y = %y",
            dims=f"dim queries 1..{most}\ndim keys 1..1000",
        ),
        **options,
    )


def expected_of(inputs):
    q, k, v, mask = (torch.from_numpy(x).double() for x in inputs.values())
    return F.scaled_dot_product_attention(q, k, v, mask[:, None], scale=0.25).numpy()


@pytest.mark.parametrize("options", [{}, {"arch": "avx2"}], ids=["native", "avx2"])
@MOST_QUERIES
def test_hidden_blocks_of_keys_are_not_read(compile_model, most, options):
    model = masked_by_keys(compile_model, most, **options)
    for queries in {1, 3, min(most, 41)}:
        for hidden in (-np.inf, LOWEST):
            inputs = normal(q=(2, queries, 48), k=(2, 901, 48), v=(2, 901, 48), mask=(2, 901))
            inputs["mask"][0, 100:] = inputs["mask"][1, 5:700] = hidden
            expected = expected_of(inputs)
            for name in "kv":
                inputs[name][0, 128:] = inputs[name][1, 128:640] = np.nan
            assert error_of(model.run(inputs)["y"], expected) < 1e-5


@MOST_QUERIES
def test_a_mask_on_every_key(compile_model, most):
    model = masked_by_keys(compile_model, most)
    for queries in (1, min(most, 41)):
        inputs = normal(q=(2, queries, 48), k=(2, 200, 48), v=(2, 200, 48), mask=(2, 200))
        inputs["mask"][0], inputs["mask"][1] = -np.inf, LOWEST
        y = model.run(inputs)["y"]
        np.testing.assert_array_equal(y[0], 0)
        np.testing.assert_allclose(y[1], [inputs["v"][1].mean(0)] * queries, atol=1e-6)

        inputs["mask"][0, 150] = np.nan
        assert np.isnan(model.run(inputs)["y"][0]).all()


@pytest.mark.parametrize("causal", [0, 1])
def test_parts_of_the_keys_with_peaks_far_apart(compile_model, causal):
    model = compile_model(
        text(
            '%q = input f32[6, 2, 32] name="q"',
            '%k = input f32[2, keys, 32] name="k"',
            '%v = input f32[2, keys, 16] name="v"',
            "%keys = reindex(%k) f32[6, keys, 32] indices=[$0 / 3, $1, $2]",
            "%values = reindex(%v) f32[6, keys, 16] indices=[$0 / 3, $1, $2]",
            f'%y = attention(%q, %keys, %values) scale=0.25 causal={causal} masked_rows="nan"',
            "output y = %y",
            dims="dim keys 1..1100",
        )
    )
    for keys in (1, 64, 65, 1100):
        inputs = normal(q=(6, 2, 32), k=(2, keys, 32), v=(2, keys, 16))
        inputs["k"][0, -1] = 100 * inputs["q"][0, 1]
        q, k, v = (torch.from_numpy(x).double() for x in inputs.values())
        expected = F.scaled_dot_product_attention(
            q, k, v, is_causal=bool(causal), scale=0.25, enable_gqa=True
        )
        assert error_of(model.run(inputs)["y"], expected.numpy()) < 1e-5


def test_long_heads_that_lie_side_by_side(compile_model):
    """Each is staged once, for all its strips."""
    model = compile_model(
        text(
            '%x = input f32[1030, 2, 16] name="x"',
            "%heads = reindex(%x) f32[2, 1030, 16] indices=[$1, $0, $2]",
            '%y = attention(%heads, %heads, %heads) scale=0.25 causal=1 masked_rows="nan"',
            "output y = %y",
        )
    )
    inputs = normal(x=(1030, 2, 16))
    heads = torch.from_numpy(inputs["x"]).double().transpose(0, 1)
    expected = F.scaled_dot_product_attention(heads, heads, heads, is_causal=True, scale=0.25)
    assert error_of(model.run(inputs)["y"], expected.numpy()) < 1e-5


def test_a_padding_mask_of_any_length_varies_only_with_the_key(compile_model):
    model = compile_model(
        text(
            '%keys = input bool[n] name="keys"',
            "%zero = constant i64[] value={0}",
            "%zeros = reindex(%zero) i64[n] indices=[]",
            "%places = iota i64[n] value=$0",
            "%queries = add(%places, %zeros)",
            "%always = less_equal(%zeros, %queries)",
            "%later = less(%zeros, %queries)",
            "%mask = bit_and(%always, %keys)",
            "output mask = %mask",
            "output later = %later",
            dims="dim n 1..512",
        )
    )
    ops = {op for kernel in model.plan["kernels"] for op in kernel["ops"]}
    assert not ops & {"less_equal", "bit_and"}
    outputs = model.run({"keys": np.array([True, False, True])})
    assert outputs["mask"].tolist() == [True, False, True]
    assert outputs["later"].tolist() == [False, True, True]
