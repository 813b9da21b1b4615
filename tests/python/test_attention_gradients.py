"""Attention's backward pass: its kernels on both targets, and PyTorch's ops that reach them."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from frit._torch.ops.attention_gradients import attend, attend_backward
from test_kernels import text
from torch_models import relative_error
from training import (
    assert_gradients_match,
    gradients_of,
    leaves,
    loaded_plans,
    needs_gpu,
    on_each_device,
    strictly,
)

aten = torch.ops.aten


def backward_graph(kind, depth, width, causal):
    """A level, and a gradient with every operand."""
    scores = "f32[2, rows, columns]"
    matrices = {"q": "rows", "k": "columns", "v": "columns", "a": "rows", "b": "columns"}
    lines = []
    for name, count in matrices.items():
        shape = f"[2, {count}, {depth if name in 'qk' else width}]"
        lines += [f'%wide_{name} = input {"f16" if kind == "f16" else "f32"}{shape} name="{name}"']
        lines += [f"%{name} = cast(%wide_{name}) {kind}{shape}"]
    settings = f"scale=0.25 causal={causal}"
    return text(
        *lines,
        f'%mask = input {scores} name="mask"',
        f'%factor = input {scores} name="factor"',
        '%offsets = input f32[2, columns] name="offset"',
        f"%offset = reindex(%offsets) {scores} indices=[$0, $2]",
        f"%levels = attention_level(%q, %k, %mask) {settings}",
        f"%level = reindex(%levels) {scores} indices=[$0, $1, 0]",
        f"%y = attention_gradient(%q, %k, %mask, %v, %level, %factor, %a, %b, %offset) {settings}",
        f"%wide = cast(%y) f32[2, rows, {width}]",
        "output level = %levels",
        "output y = %wide",
        dims="dim rows 1..400\ndim columns 1..400",
    )


@pytest.mark.parametrize(
    ("kind", "depth", "width", "causal"),
    [
        ("f32", 16, 12, -1),
        pytest.param("f32", 5, 32, 1, marks=pytest.mark.full),
        pytest.param("bf16", 64, 64, 1, marks=pytest.mark.full),
        pytest.param("f16", 24, 130, -1, marks=pytest.mark.full),
        # TMA takes these as they lie.
        pytest.param("f16", 64, 64, 0, marks=pytest.mark.full),
        pytest.param("f16", 40, 40, 1, marks=pytest.mark.full),
        pytest.param("f16", 128, 64, -1, marks=pytest.mark.full),
    ],
)
def test_kernels(compile_model, target, kind, depth, width, causal):
    arch = "sm_90a" if (target, kind) == ("cuda", "f16") else None
    model = compile_model(backward_graph(kind, depth, width, causal), arch=arch)
    torch.manual_seed(0)
    for rows, columns in (1, 1), (37, 70), (133, 140), (300, 390):
        shapes = (rows, depth), (columns, depth), (columns, width), (rows, width), (columns, width)
        q, k, v, a, b = (torch.randint(-8, 9, (2, *shape)) / 8 for shape in shapes)
        mask, factor = torch.randn(2, 2, rows, columns)
        mask[:, :, 3:-1:4] = -torch.inf
        # Whole squares that hide all, or nothing.
        mask[0, :128, 128:256], mask[1, 128:256, :128] = -torch.inf, -torch.inf
        mask[:, 128:, 256:] = 0
        mask.diagonal(0, 1, 2).zero_()
        offset = torch.randn(2, columns)
        given = {"q": q, "k": k, "v": v, "a": a, "b": b}
        given |= {"mask": mask, "factor": factor, "offset": offset}
        given |= {name: given[name].half() for name in "qkvab" if kind == "f16"}
        outputs = model.run({name: x.numpy() for name, x in given.items()})

        is_seen = (torch.arange(rows)[:, None] - torch.arange(columns)) * causal >= 0
        scores = (q.double() @ k.double().mT / 4 + mask).masked_fill(~is_seen, -torch.inf)
        y = (scores.softmax(-1) * (factor * (a @ b.mT) - offset[:, None])) @ v.double()
        np.testing.assert_allclose(outputs["level"], scores.logsumexp(-1, True), atol=1e-5)
        # In 16 bits, each weight and each result is rounded once.
        limit = {"f32": 1e-5, "f16": 2**-10, "bf16": 2**-7}[kind]
        assert relative_error(torch.from_numpy(outputs["y"]), y) < limit


def masked(q, k, v):
    places = torch.arange(2 * 20 * 40, device=q.device).view(2, 1, 20, 40)
    is_seen = (places % 3 > 0) & (places // 40 != 5)  # one query sees nothing
    return F.scaled_dot_product_attention(q, k, v, is_seen, scale=0.3)


def grouped(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)


@on_each_device
@pytest.mark.parametrize(
    ("function", "heads"), [(masked, 4), pytest.param(grouped, 2, marks=pytest.mark.full)]
)
def test_gradients(function, heads, device):
    inputs = leaves((2, 4, 20, 16), (2, heads, 40, 16), (2, heads, 40, 16), device=device)
    assert_gradients_match(function, *inputs)


def spelled_out(q, k, v, mask):
    return (q @ k.mT / 4 + mask).softmax(-1) @ v


@on_each_device
def test_rows_that_huge_finite_numbers_mask_wholly(device):
    """Eager's fused kernels lose these rows too, so the reference is the formula."""
    inputs = leaves((2, 2, 20, 16), (2, 2, 40, 16), (2, 2, 40, 16), device=device)
    mask = torch.zeros(20, 40, device=device)
    mask[:, 30:], mask[3], mask[7] = -1e9, torch.finfo().min, -1e12
    mask[9, :35] = -1e30
    functions = strictly(F.scaled_dot_product_attention), spelled_out
    ours, theirs = (gradients_of(function, [*inputs, mask], inputs) for function in functions)
    assert max(map(relative_error, ours, theirs)) < 1e-5


@pytest.mark.parametrize(
    ("device", "dtype"),
    [("cpu", torch.float32), pytest.param("cuda", torch.bfloat16, marks=needs_gpu)],
)
def test_dropout_of_a_row_that_a_huge_finite_number_masks(device, dtype):
    def function(q, k, v, mask):
        return aten._scaled_dot_product_efficient_attention(q, k, v, mask, True, 0.25)[0]

    q, k = leaves((1, 2, 16, 16), (1, 2, 512, 16), device=device, dtype=dtype)
    mask = torch.full([1, 2, 16, 512], torch.finfo(dtype).min, device=device, dtype=dtype)
    y = strictly(function)(q, k, torch.ones_like(k), mask)
    assert 0.8 < y.min() <= y.max() < 1.2


@needs_gpu
@pytest.mark.parametrize("kernel", ["EFFICIENT_ATTENTION", "CUDNN_ATTENTION"])
def test_the_least_half_is_a_finite_mask(kernel):
    from torch.nn.attention import SDPBackend, sdpa_kernel

    inputs = leaves(*[(2, 2, 256, 16)] * 3, device="cuda", dtype=torch.float16)
    mask = torch.zeros(256, 256, device="cuda", dtype=torch.float16)
    mask[:, 200:], mask[::2] = -65504, -65504
    with sdpa_kernel(getattr(SDPBackend, kernel)):
        ours = gradients_of(strictly(F.scaled_dot_product_attention), [*inputs, mask], inputs)
    theirs = gradients_of(spelled_out, [x.float() for x in (*inputs, mask)], inputs)
    assert max(map(relative_error, ours, theirs)) < 1e-2


@pytest.mark.full
@pytest.mark.parametrize(
    ("device", "dtype"),
    [("cpu", torch.float32), pytest.param("cuda", torch.bfloat16, marks=needs_gpu)],
)
def test_a_bias_of_ragged_length_has_its_gradient(device, dtype):
    def function(q, k, v, bias):
        padded = F.pad(bias, (0, 3))[..., :37].expand(3, -1, -1, -1)  # as PyTorch aligns it
        return aten._scaled_dot_product_efficient_attention(q, k, v, padded, True, scale=0.25)[0]

    inputs = leaves(*[(3, 2, 37, 16)] * 3, (1, 2, 37, 37), device=device, dtype=dtype)
    ours = gradients_of(strictly(function), inputs, inputs)
    wide = [x.detach().double().requires_grad_() for x in inputs]
    exact = gradients_of(spelled_out, wide, wide)
    assert max(map(relative_error, ours, exact)) < max(1e-5, torch.finfo(dtype).eps)


def test_a_boolean_mask_costs_no_more_kernels(monkeypatch):
    plans = loaded_plans(monkeypatch)
    inputs = leaves((2, 4, 20, 16), (2, 4, 40, 16), (2, 4, 40, 16))
    gradients_of(strictly(masked), inputs, inputs)
    assert sum("attention_gradient" in kernel["ops"] for kernel in plans[1]["kernels"]) == 3


@needs_gpu
@pytest.mark.parametrize(
    ("kernel", "has_mask"),
    [
        ("FLASH_ATTENTION", False),
        *itertools.product(["EFFICIENT_ATTENTION", "CUDNN_ATTENTION"], [False, True]),
    ],
)
def test_cuda_gradients_in_bf16_are_as_good_as_eagers(kernel, has_mask):
    from torch.nn.attention import SDPBackend, sdpa_kernel

    mask = torch.ones(328, 328, dtype=torch.bool, device="cuda").tril() if has_mask else None

    def function(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, mask, is_causal=not has_mask)

    def chosen(called):
        def call(*inputs):
            with sdpa_kernel(getattr(SDPBackend, kernel)):
                return called(*inputs)

        return call

    inputs = leaves(*[(2, 3, 328, 64)] * 3, device="cuda", dtype=torch.bfloat16)
    assert_gradients_match(function, *inputs, compiled=chosen(strictly(function)), eager_errors=1.5)


@pytest.mark.full
@pytest.mark.parametrize(
    ("device", "dtype", "limit"),
    [
        ("cpu", torch.float32, 1e-5),
        pytest.param("cuda", torch.float32, 1e-5, marks=needs_gpu),
        pytest.param("cuda", torch.bfloat16, 2**-7, marks=needs_gpu),
    ],
)
def test_dropout_needs_no_memory_for_scores(device, dtype, limit, monkeypatch):
    """With an op of PyTorch's for a GPU. Only its shapes are asked for, so any device will do."""
    plans = loaded_plans(monkeypatch)

    def function(q, k, v):
        return aten._scaled_dot_product_efficient_attention(q, k, v, None, True, 0.25, True)[::2]

    *inputs, gradient = leaves(*[(1, 2, 256, 8)] * 4, device=device, dtype=dtype)
    y, seed = strictly(function)(*inputs)
    actual = y, *torch.autograd.grad(y, inputs, gradient)

    with torch.no_grad():
        arguments = *inputs, None, seed, 0.25, True, 8**-0.5
        result, level = attend(*arguments)
        offset = (gradient.float() * result).sum(-1)
        expected = result, *attend_backward(gradient, level, offset, *arguments)
    for ours, theirs in zip(actual, expected, strict=True):
        assert relative_error(ours, theirs) < limit
    assert [plan["arena_bytes"] < 256 * 256 for plan in plans] == [True, True]
