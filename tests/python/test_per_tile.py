"""Per-tile fusion, against the same kernels run one after another and against PyTorch."""

import random

import numpy as np
import pytest
import torch
from torch import nn

import frit
from test_cpu_products import before_a_guard_page, constant, convolution
from test_kernels import error_of, normal, text
from torch_models import Function

pytestmark = pytest.mark.parametrize("target", ["cpu"])


@pytest.fixture(autouse=True)
def only_machine_code(pytestconfig):
    if pytestconfig.getoption("--cpp"):
        pytest.skip("printed C++ has no per-tile fusion")


def window(rng, size, axes):
    stride, dilation = rng.choice([(1, 1), (1, 1), (2, 1), (1, 2)])
    pads = [[rng.randint(0, size // 2) for _ in range(axes)] for _ in range(2)]
    return (
        f"strides={[stride] * axes} dilations={[dilation] * axes} before={pads[0]} after={pads[1]}"
    )


def drawn_chain(seed):
    """Its lines, whose layers are "0" and so on, and its input's shape.

    `fuse` may move the maps between them, so those commute with rounding.
    """
    rng = random.Random(seed)
    axes, channels = rng.choice([1, 2, 2, 2]), rng.choice([8, 16, 20])
    sides = [rng.randint(300, 900)] if axes == 1 else [rng.randint(40, 70), rng.randint(30, 45)]
    shape = (rng.choice([1, 1, 3]), *sides, channels)
    lines = [f'%v0 = input f32{list(shape)} name="x"']
    kinds = ["pointwise", "pool", "norm", "dense"] + ["depthwise"] * axes * (axes - 1)
    for number, kind in enumerate(rng.choices(kinds, k=3)):
        size = 1 if kind == "pointwise" else rng.choice([2, 3, 3])
        if kind == "norm":
            made = f"layer_norm(%v{number}) epsilon=0.001"
        elif kind == "pool":
            made = f'pool(%v{number}) combine="maximum" window={[size] * axes}'
        else:
            groups = channels if kind == "depthwise" else 1
            depth, channels = channels // groups, max(groups, rng.choice([16, 24]) * (groups == 1))
            lines.append(constant(f"w{number}", normal(w=(*[size] * axes, depth, channels))["w"]))
            made = f"convolution(%v{number}, %w{number}) groups={groups}"
        made += "" if kind == "norm" else " " + window(rng, size, axes)
        lines += [f'%a{number} = {made} @"{number}"', f"%v{number + 1} = abs(%a{number})"]
    return [*lines, "output y = %v3"], shape


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(6, 60))]
)
def test_stages_give_the_bits_of_their_own_kernels(compile_model, seed):
    lines, shape = drawn_chain(seed)
    precision = "bf16" if seed % 3 == 2 else "f32"
    apart = compile_model(text(*lines), precision=precision)
    fused = compile_model(text(*lines, dims='fuse("0", "1", "2")'), precision=precision)
    assert fused.plan["kernels"][-1]["family"] == "per_tile"
    assert len(fused.plan["kernels"]) < len(apart.plan["kernels"])
    inputs = {"x": before_a_guard_page(normal(x=shape)["x"])}
    np.testing.assert_array_equal(fused.run(inputs)["y"], apart.run(inputs)["y"])


class InvertedResidual(nn.Module):
    def __init__(self, width, wide):
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(width, wide, 1), nn.ReLU6()),
            *(nn.Conv2d(wide, wide, 3, padding=1, groups=wide), nn.ReLU6()),
            nn.Conv2d(wide, width, 1),
        )

    def forward(self, x):
        return x + self.layers(x)


LARGE = {
    "inverted residual": (lambda: InvertedResidual(16, 96), (1, 16, 112, 112)),
    "narrow MLP": (
        lambda: nn.Sequential(nn.LayerNorm(48), nn.Linear(48, 192), nn.GELU(), nn.Linear(192, 48)),
        (9001, 48),
    ),
    "convolution and pool": (
        lambda: nn.Sequential(nn.Conv2d(8, 64, 1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(64, 8, 1)),
        (1, 8, 150, 130),
    ),
}


@pytest.mark.parametrize("filters", [64, 80])
def test_a_grouped_convolution_is_padded_a_tile_at_a_time(compile_model, filters):
    weights, x = normal(w=(3, 3, 16, filters), x=(45, 13, 11, 64)).values()
    model, expected = convolution(compile_model, x.shape[1:], weights, groups=4, batch=45)
    assert [kernel["family"] for kernel in model.plan["kernels"]] == ["per_tile"]
    assert error_of(model.run({"x": before_a_guard_page(x)})["y"], expected(x)) < 1e-5


@pytest.mark.parametrize("case", LARGE)
def test_what_would_not_stay_in_the_cache_is_made_a_tile_at_a_time(target, case):
    build, shape = LARGE[case]
    torch.manual_seed(0)
    module, x = build().eval(), torch.randn(shape)
    model = frit.compile(module, (x,), target=target)
    assert [kernel["family"] for kernel in model.plan["kernels"]] == ["per_tile"]
    assert model.plan["arena_bytes"] == 0
    assert error_of(model(x).numpy(), module.double()(x.double()).detach().numpy()) < 1e-5


def mlp(rows):
    return [
        f'%x = input f32[{rows}, 16] name="x"',
        constant("w", normal(w=(16, 64))["w"]),
        '%up = matmul(%x, %w) @"up"',
        '%y = softmax(%up) @"down"',
        "output y = %y",
    ]


def test_a_boundary_keeps_stages_apart(compile_model):
    assert len(compile_model(text(*mlp(40000))).plan["kernels"]) == 1
    assert len(compile_model(text(*mlp(40000), dims='boundary("up")')).plan["kernels"]) == 2


def test_stages_that_would_leave_threads_idle_stay_apart(target):
    """A depthwise convolution's band is whole lines, and a sequence is one."""
    module = nn.Sequential(nn.Conv1d(16, 32, 1), nn.Conv1d(32, 32, 3, groups=32)).eval()
    model = frit.compile(module, (torch.randn(1, 16, 9000),), target=target)
    assert "per_tile" not in {kernel["family"] for kernel in model.plan["kernels"]}


def test_the_data_of_a_scatter_reaches_memory(target):
    x, rows, updates = torch.randn(54000, 16), torch.randperm(54000)[:900], torch.randn(900, 16)
    module = Function(lambda x, rows, updates: x.softmax(1).index_add(0, rows, updates).softmax(1))
    model = frit.compile(module, (x, rows, updates), target=target)
    torch.testing.assert_close(model(x, rows, updates), module(x, rows, updates))


def test_a_refusal_says_why(compile_model):
    with pytest.raises(frit.Error, match="up -> down: .*per_tile: its sizes vary"):
        compile_model(text(*mlp("n"), dims='dim n 1..\nfuse("up", "down")'))
