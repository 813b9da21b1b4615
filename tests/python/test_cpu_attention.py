"""What a CPU's attention skips, and that skipping changes no result."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from test_kernels import error_of, normal, text

pytestmark = pytest.mark.parametrize("target", ["cpu"])
LOWEST = np.finfo(np.float32).min


def masked_by_keys(compile_model, **options):
    return compile_model(
        text(
            '%q = input f32[2, queries, 48] name="q"',
            '%k = input f32[2, keys, 48] name="k"',
            '%v = input f32[2, keys, 48] name="v"',
            '%mask = input f32[2, keys] name="mask"',
            "%spread = reindex(%mask) f32[2, queries, keys] indices=[$0, $2]",
            '%y = attention(%q, %k, %v, %spread) scale=0.25 causal=0 masked_rows="zero"',
            "output y = %y",
            dims="dim queries 1..100\ndim keys 1..1000",
        ),
        **options,
    )


def expected_of(inputs):
    q, k, v, mask = (torch.from_numpy(x).double() for x in inputs.values())
    return F.scaled_dot_product_attention(q, k, v, mask[:, None], scale=0.25).numpy()


@pytest.mark.parametrize("options", [{}, {"arch": "avx2"}], ids=["native", "avx2"])
def test_hidden_blocks_of_keys_are_not_read(compile_model, options):
    model = masked_by_keys(compile_model, **options)
    for queries in (1, 3, 41):
        for hidden in (-np.inf, LOWEST):
            inputs = normal(q=(2, queries, 48), k=(2, 901, 48), v=(2, 901, 48), mask=(2, 901))
            inputs["mask"][0, 100:] = inputs["mask"][1, 5:700] = hidden
            expected = expected_of(inputs)
            for name in "kv":
                inputs[name][0, 128:] = inputs[name][1, 128:640] = np.nan
            assert error_of(model.run(inputs)["y"], expected) < 1e-5


def test_a_mask_on_every_key(compile_model):
    model = masked_by_keys(compile_model)
    for queries in (1, 41):
        inputs = normal(q=(2, queries, 48), k=(2, 200, 48), v=(2, 200, 48), mask=(2, 200))
        inputs["mask"][0], inputs["mask"][1] = -np.inf, LOWEST
        y = model.run(inputs)["y"]
        np.testing.assert_array_equal(y[0], 0)
        np.testing.assert_allclose(y[1], [inputs["v"][1].mean(0)] * queries, atol=1e-6)

        inputs["mask"][0, 150] = np.nan
        assert np.isnan(model.run(inputs)["y"][0]).all()
