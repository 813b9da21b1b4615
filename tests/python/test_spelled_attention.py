"""Attention that a model spells out is one kernel, with whatever it does to its scores."""

import math

import ml_dtypes
import numpy as np
import pytest
import torch

from test_kernels import error_of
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
