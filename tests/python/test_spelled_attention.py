"""Attention that a model spells out is one kernel, with whatever it does to its scores."""

import math

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from test_kernels import error_of, normal, text
from test_tensor_cores import slow


def capped(scores, seen):
    return 3 * (scores / 3).tanh()


def causal(scores, seen):
    return scores.masked_fill(~seen, -math.inf)


def lowest(scores, seen):
    """Its first row is all masked, and so gives the mean of the values."""
    hidden = ~seen.tril(-1)
    return (scores + seen.to(scores.dtype)).masked_fill(hidden, torch.finfo(scores.dtype).min)


class Spelled(torch.nn.Module):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, q, k, v, seen):
        scores = self.change(q @ k.mT / math.sqrt(q.shape[-1]), seen)
        return scores.softmax(-1, dtype=torch.float32).to(q.dtype) @ v


@pytest.mark.parametrize(
    ("change", "dtype"),
    [
        (capped, torch.bfloat16),
        (causal, torch.float32),
        slow(capped, torch.float32),
        slow(causal, torch.float16),
        slow(lowest, torch.bfloat16),
    ],
)
def test_spelled_attention(compile_model, tmp_path, change, dtype):
    torch.manual_seed(0)
    q, k, v = torch.randn(3, 2, 70, 32).to(dtype)
    seen = torch.ones(70, 70, dtype=torch.bool).tril()
    if change is causal:
        k[1, 60, 0] = math.nan  # which the queries before it must not see
    module = Spelled(change)
    torch.export.save(torch.export.export(module, (q, k, v, seen)), tmp_path / "model.pt2")
    model = compile_model(tmp_path / "model.pt2")
    ops = [op for kernel in model.plan["kernels"] for op in kernel["ops"]]
    assert "attention" in ops
    assert "matmul" not in ops

    numbers = ml_dtypes.bfloat16 if dtype == torch.bfloat16 else q.numpy().dtype
    inputs = {
        name: x.float().numpy().astype(numbers) for name, x in zip("qkv", (q, k, v), strict=True)
    }
    (y,) = model.run(inputs | {"seen": seen.numpy()}).values()
    exact = module(q.float(), k.float(), v.float(), seen).numpy()
    eager = module(q, k, v, seen).float().numpy()
    np.testing.assert_array_equal(np.isnan(y), np.isnan(exact))
    ours, theirs = (
        error_of(np.nan_to_num(x.astype(np.float32)), np.nan_to_num(exact)) for x in (y, eager)
    )
    assert ours <= max(1e-5, 1.5 * theirs)


@pytest.mark.parametrize("target", ["cuda"])
@pytest.mark.parametrize(
    ("arch", "hidden", "causal"),
    [
        ("sm_90a", -np.inf, 0),
        slow("sm_90a", -3e38, 1),
        slow("sm_80", -3e38, 0),
        slow("sm_80", -np.inf, 1),
    ],
)
def test_a_mask_that_heads_share_bounds_their_keys(compile_model, arch, hidden, causal):
    source = text(
        '%x = input bf16[2, 4, n, 16] name="x"',
        '%v = input bf16[2, 4, n, 16] name="v"',
        '%m = input bf16[2, n, n] name="m"',
        "%mask = reindex(%m) bf16[2, 4, n, n] indices=[$0, $2, $3]",
        f'%y = attention(%x, %x, %v, %mask) scale=0.25 causal={causal} masked_rows="zero"',
        "output y = %y",
        dims="dim n 1..1000",
    )
    model = compile_model(source, arch=arch)
    for length, padded in (5, 3), (390, 140):
        x, v = (
            x.astype(ml_dtypes.bfloat16)
            for x in normal(x=(2, 4, length, 16), v=(2, 4, length, 16)).values()
        )
        mask = np.triu(np.full((2, length, length), hidden), 1)
        mask[0, :, padded:] = mask[1, 1] = hidden
        mask[1, -1, length // 2] = 2
        mask = mask.astype(ml_dtypes.bfloat16)
        wide = [torch.from_numpy(each.astype(np.float64)) for each in (x, v, mask[:, None])]
        later = torch.ones(length, length).triu(1).bool() & bool(causal)
        expected = F.scaled_dot_product_attention(
            wide[0], wide[0], wide[1], wide[2].masked_fill(later, -math.inf)
        )
        v[0, :, 256:] = np.nan  # these are not read
        y = model.run({"x": x, "v": v, "m": mask})["y"]
        assert error_of(y.astype(np.float64), expected.numpy()) < 2.0**-8
