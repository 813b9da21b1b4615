"""Modules that torchao and PT2E have quantised keep their types and scales."""

import pytest
import torch
from torch import nn

import frit

pytestmark = pytest.mark.full


def layers():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(128, 96), nn.ReLU(), nn.Linear(96, 64)).eval()


def assert_runs_quantised(module, x, tolerance):
    model = frit.compile(module, (x,))
    with torch.no_grad():
        expected = module(x).float()
    assert (model(x).float() - expected).norm() < tolerance * expected.norm()
    assert model.plan["program"]["prepared_bytes"] < 1.3 * (128 * 96 + 96 * 64)


@pytest.mark.parametrize(
    "name",
    ["Int8WeightOnly", "Float8WeightOnly", "IntxWeightOnly", "Int8DynamicActivationInt8Weight"],
)
def test_torchao(name):
    from torchao import quantization

    module = layers()
    quantization.quantize_(module, getattr(quantization, f"{name}Config")())
    # A value near a tie may round either way.
    assert_runs_quantised(module, torch.randn(9, 128), 1e-3 if "Activation" in name else 1e-5)


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_pt2e(is_dynamic):
    from torchao.quantization.pt2e import quantize_pt2e
    from torchao.testing.pt2e import _xnnpack_quantizer as xnnpack

    module, x = layers(), torch.randn(9, 128)
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True, is_dynamic=is_dynamic)
    quantizer = xnnpack.XNNPACKQuantizer().set_global(config)
    observed = quantize_pt2e.prepare_pt2e(torch.export.export(module, (x,)).module(), quantizer)
    observed(x)
    assert_runs_quantised(quantize_pt2e.convert_pt2e(observed), x, 2e-3)


class ScaledProducts(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("reals", torch.randn(96, 128).to(torch.float8_e4m3fn))
        self.register_buffer("integers", torch.randint(-127, 128, (64, 96), dtype=torch.int8))

    def forward(self, x):
        scale = torch.tensor(0.25)
        y = torch._scaled_mm(x, self.reals.T, scale, scale, out_dtype=torch.float32)
        return torch._weight_int8pack_mm(y, self.integers, torch.linspace(0.1, 1, 64))


def test_the_scaled_products_of_aten():
    assert_runs_quantised(ScaledProducts(), torch.randn(9, 128).to(torch.float8_e4m3fn), 1e-4)
