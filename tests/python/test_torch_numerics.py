"""PyTorch's meaning, where compilers are known to lose it."""

import math

import pytest
import torch
import torch.nn.functional as F

import frit
from torch_models import Function

NAN, INF = math.nan, math.inf


@pytest.fixture(params=["ahead of time", "backend"])
def run(request):
    def run(function, *inputs):
        if request.param == "ahead of time":
            return frit.compile(Function(function), inputs)(*inputs)
        torch.compiler.reset()
        return torch.compile(function, backend="frit", options={"fallback": False})(*inputs)

    return run


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, equal_nan=True)


def test_floor_division_rounds_down_and_no_divisor_kills_the_process(run):
    def function(x, y):
        return x // y, x % y, torch.div(x, y, rounding_mode="trunc")

    x = torch.tensor([-7, 7, -(2**31), 5], dtype=torch.int32)
    y = torch.tensor([2, -2, -1, 6], dtype=torch.int32)
    floored, rest, truncated = run(function, x, y)
    assert floored.tolist() == [-4, -4, -(2**31), 0]
    assert rest.tolist() == [1, -1, 0, 5]
    assert truncated.tolist() == [-3, -3, -(2**31), 0]


def test_every_read_sees_a_mutated_input_as_it_was(run):
    x = torch.randn(1024, 2048)
    expected = x + x.flip(0)
    assert_same(run(lambda x: x.add_(x.flip(0)), x), expected)
    assert_same(x, expected)


def test_a_wholly_masked_row_is_zeros_in_attention_and_nan_when_spelled_out(run):
    def function(x, mask):
        scores = (x @ x.mT).masked_fill(~mask, -INF)
        return F.scaled_dot_product_attention(x, x, x, mask), scores.softmax(-1) @ x

    x, mask = torch.randn(1, 2, 4, 8), torch.ones(4, 4, dtype=torch.bool)
    mask[1] = False
    whole, spelled_out = run(function, x, mask)
    assert (whole[:, :, 1] == 0).all()
    assert spelled_out[:, :, 1].isnan().all()
    assert_same((whole, spelled_out), function(x, mask))


def test_special_values_survive(run):
    def function(x):
        return (
            x * 0,
            x.relu(),
            x.clamp(-1, 1),
            torch.maximum(x, x.flip(0)),
            (x / 5).int().bool()[3:],
            x.expm1(),
            x.log1p(),
            x.sinh(),
            x.asinh(),
            x.acosh(),
            x.atanh(),
            x.asin(),
            x.acos(),
            x.atan2(-x[:, None]),
            x // 0.1,
        )

    x = torch.tensor([NAN, INF, -INF, 1, -1, 0, 1e-20])
    assert_same(run(function, x), function(x))


def test_types_promote_as_in_eager(run):
    def function(small, large, half, flags):
        return (
            small + 100,
            small * torch.tensor(3),
            small / 2,
            small < 2.5,
            large + (2**53 + 1),
            half * 1e5,
            half + torch.tensor(1.0, dtype=torch.float64),
            flags + flags,
            flags.sum(),
        )

    inputs = (
        torch.tensor([2, 100], dtype=torch.int8),
        torch.tensor([0, 2]),
        torch.tensor([0.25, 0.001], dtype=torch.float16),
        torch.tensor([True, False]),
    )
    torch.testing.assert_close(run(function, *inputs), function(*inputs), rtol=0, atol=0)


def test_an_index_out_of_range_is_an_error():
    x = torch.arange(1, 6)
    model = frit.compile(Function(lambda x, indices: x[indices]), (x, torch.tensor([0, 0, 0])))
    assert model(x, torch.tensor([-1, -3, 0])).tolist() == [5, 3, 1]
    with pytest.raises(frit.Error, match="out of range"):
        model(x, torch.tensor([0, 5, 0]))


def test_the_fused_ops_of_cuda_translate():
    """They have no CPU kernels, but trace on the meta device."""
    aten = torch.ops.aten

    def fused(q, k, v, bias, scale):
        return (
            aten._scaled_dot_product_flash_attention(k, k, v, 0.0, True)[0],
            aten._scaled_dot_product_flash_attention(q, k, v, 0.0, True, scale=0.5)[0],
            aten._scaled_dot_product_efficient_attention(q, k, v, bias, False, scale=0.5)[0],
            aten._scaled_dot_product_cudnn_attention(q, k, v, None, False, 0.0, True)[0],
            aten._fused_rms_norm(q, [8], scale, 1e-3)[0],
        )

    shapes = [(1, 2, 3, 8), (1, 2, 5, 8), (1, 2, 5, 8), (1, 2, 3, 5), (8,)]
    q, k, v, bias, scale = inputs = [torch.randn(shape) for shape in shapes]
    model = frit.compile(Function(fused), [x.to("meta") for x in inputs])
    expected = (
        F.scaled_dot_product_attention(k, k, v, is_causal=True),
        F.scaled_dot_product_attention(q, k, v, torch.ones(3, 5).tril(2).bool(), scale=0.5),
        F.scaled_dot_product_attention(q, k, v, bias, scale=0.5),
        F.scaled_dot_product_attention(q, k, v, is_causal=True),
        F.rms_norm(q, [8], scale, 1e-3),
    )
    assert_same(model(*inputs), expected)


def test_sorting_is_stable_and_puts_nan_last():
    def function(x):
        return (
            *x.sort(stable=True),
            *x.sort(dim=0, descending=True, stable=True),
            x.topk(3).values,
            x.kthvalue(2).values,
            *x.median(1),
            *x.nanmedian(1),
            x.nanmedian(),
        )

    x = torch.tensor([[2, NAN, -INF, 2, 0], [2, 1, NAN, NAN, INF], [3, -1, 7, 5, 4]])
    assert_same(frit.compile(Function(function), x)(x), function(x))


def test_shifts_hold_for_any_count():
    x = torch.tensor([[-128], [-5], [0], [77], [127]], dtype=torch.int8)
    counts = torch.tensor([-1, 0, 1, 6, 7, 8, 100], dtype=torch.int8)
    module = Function(lambda x, n: (x << n, x >> n, x.byte() >> n.byte()))
    assert_same(frit.compile(module, (x, counts))(x, counts), module(x, counts))


@pytest.mark.full
def test_reductions_by_index():
    def function(table, ids, offsets):
        bags = [
            F.embedding_bag(ids, table, offsets, mode=mode, padding_idx=3)
            for mode in ("sum", "mean", "max")
        ]
        rows = [
            table[0].scatter_reduce(0, ids, table[1], combine, include_self=with_own)
            for combine, with_own in [("mean", True), ("mean", False), ("amax", False)]
        ]
        return bags, rows

    inputs = torch.randn(5, 6), torch.tensor([4, 0, 3, 4, 1, 3]), torch.tensor([0, 3, 3, 5])
    assert_same(frit.compile(Function(function), inputs)(*inputs), function(*inputs))


def test_the_highest_term_of_a_real_signal_has_eagers_phase():
    module = Function(lambda x: torch.fft.rfft(x).angle()[:, -1])
    x = torch.randn(64, 20)
    torch.testing.assert_close(frit.compile(module, (x,))(x), module(x))
