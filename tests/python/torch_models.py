"""Seeded modules, and comparisons with eager."""

import copy

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils import _pytree as pytree

from workloads import randomise

LAYER_ERROR = 1e-5
WHOLE_MODEL_ERROR = 1e-4


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def seeded(build):
    torch.manual_seed(0)
    module = build().eval()
    randomise(module)
    return module


def in_float64(module, *inputs, **named):
    inputs, named = pytree.tree_map_only(
        torch.Tensor, lambda x: x.double() if x.is_floating_point() else x, (inputs, named)
    )
    with torch.no_grad():
        return copy.deepcopy(module).double()(*inputs, **named)


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return ((actual.double() - expected).norm() / expected.norm()).item()


def assert_matches(compiled, module, *inputs, error=WHOLE_MODEL_ERROR, **named):
    """In structure, and in value against float64."""
    with torch.no_grad():
        actual, structure = pytree.tree_flatten(compiled(*inputs, **named))
    expected, expected_structure = pytree.tree_flatten(in_float64(module, *inputs, **named))
    assert structure == expected_structure
    for ours, theirs in zip(actual, expected, strict=True):
        if isinstance(theirs, torch.Tensor) and theirs.is_floating_point():
            assert relative_error(ours, theirs) < error
        else:
            torch.testing.assert_close(ours, theirs)


def launches(model, kind):
    return [kernel for kernel in model.plan["kernels"] if kernel["kind"] == kind]


class UNet(nn.Module):
    def __init__(self, width=8):
        super().__init__()

        def block(channels, filters):
            convolution = nn.Conv2d(channels, filters, 3, padding=1)
            return nn.Sequential(convolution, nn.GroupNorm(4, filters), nn.SiLU())

        self.top, self.middle = block(3, width), block(width, 2 * width)
        self.bottom = block(2 * width, 2 * width)
        self.up = nn.ConvTranspose2d(4 * width, width, 2, stride=2)
        self.head = nn.Conv2d(2 * width, 2, 1)

    def forward(self, x):
        top = self.top(x)
        middle = self.middle(F.max_pool2d(top, 2))
        bottom = F.interpolate(self.bottom(F.avg_pool2d(middle, 2)), scale_factor=2)
        return self.head(torch.cat([self.up(torch.cat([bottom, middle], 1)), top], 1))


class CachedAttention(nn.Module):
    """Grouped-query attention over a key-value cache, for a prompt or for one token."""

    def __init__(self, heads=4, shared_heads=2, depth=8, context=16):
        super().__init__()
        self.counts, self.depth = [heads, shared_heads, shared_heads], depth
        self.norm = nn.RMSNorm(heads * depth, 1e-5)
        self.project = nn.Linear(heads * depth, sum(self.counts) * depth)
        self.register_buffer("keys", torch.zeros(1, shared_heads, context, depth))
        self.register_buffer("values", torch.randn(1, shared_heads, context, depth))

    def forward(self, x, positions):
        heads = self.project(self.norm(x)).unflatten(-1, (-1, self.depth)).transpose(1, 2)
        queries, keys, values = heads.split(self.counts, 1)
        self.keys[:, :, positions] = keys
        self.values[:, :, positions] = values
        seen = torch.arange(self.keys.shape[2], device=x.device) <= positions[:, None]
        return F.scaled_dot_product_attention(
            queries, self.keys, self.values, seen, enable_gqa=True
        )
