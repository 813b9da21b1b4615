"""What the tests of training share."""

import copy

import pytest
import torch
from torch import nn

from frit._torch import backend
from torch_models import relative_error

GRADIENT_ERROR = 1e-4

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a real GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def strictly(function, **options):
    torch.compiler.reset()
    return torch.compile(function, backend="frit", options={"fallback": False}, **options)


def loaded_plans(monkeypatch, module=backend):
    """A list that gains the plan of each artifact that the backend loads."""
    found = []
    name = "load_for_backend" if module is backend else "load"
    load = getattr(module, name)

    def load_and_note(*arguments, **named):
        model = load(*arguments, **named)
        found.append(model.plan)
        return model

    monkeypatch.setattr(module, name, load_and_note)
    return found


def gradients_of(function, inputs, leaves):
    """Of a sum of the results, with seeded factors."""
    results = function(*inputs)
    generator = torch.Generator().manual_seed(1)
    loss = sum(
        (y * torch.randn(y.shape, generator=generator).to(y.device)).sum()
        for y in (results if isinstance(results, tuple | list) else [results])
    )
    return torch.autograd.grad(loss, leaves)


def assert_gradients_match(function, *inputs, compiled=None, eager_errors=3):
    """Against float64, as numerics demands: under 1e-4, or three times eager's own error."""

    def gradients(called, owner, arguments):
        tensors = [*arguments, *(owner.parameters() if isinstance(owner, nn.Module) else ())]
        return gradients_of(called, arguments, [x for x in tensors if x.requires_grad])

    twin, wide = copy.deepcopy(function), copy.deepcopy(function)
    wide = wide.double() if isinstance(wide, nn.Module) else wide
    wide_inputs = [x.double() if x.is_floating_point() else x for x in inputs]
    exact = gradients(wide, wide, wide_inputs)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        eager = gradients(twin, twin, inputs)
    actual = gradients(compiled or strictly(function), function, inputs)
    for position, (ours, theirs, true) in enumerate(zip(actual, eager, exact, strict=True)):
        assert ours.dtype == theirs.dtype
        allowed = max(GRADIENT_ERROR, eager_errors * relative_error(theirs, true))
        assert torch.equal(ours, theirs) or relative_error(ours, true) <= allowed, position


def leaves(*shapes, device="cpu", dtype=torch.float32):
    torch.manual_seed(0)
    return [torch.randn(shape).to(device, dtype).requires_grad_() for shape in shapes]
