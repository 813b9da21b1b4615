"""Modules on a GPU.

A recording holds each case's inputs and expected outputs beside its artifact, so a replay builds no
module, and needs no package but PyTorch.
"""

import copy
import shutil

import pytest
import torch
from torch import nn
from torch.utils import _pytree as pytree

import frit
from harness import has_gpu
from torch_architectures import ARCHITECTURES
from torch_models import (
    WHOLE_MODEL_ERROR,
    CachedAttention,
    assert_matches,
    in_float64,
    relative_error,
    seeded,
)

pytestmark = [pytest.mark.full, pytest.mark.parametrize("target", ["cuda"])]


@pytest.fixture
def prepared_case(compile_model):
    """Calls `build(folder)` unless it was recorded, and gives the folder and what it returned."""

    def prepare(build):
        if not has_gpu() and not compile_model.record:
            pytest.skip("PyTorch's CUDA tensors need a real GPU")
        root = compile_model.replay or compile_model.record or compile_model.folder
        folder = root / compile_model.key
        if not compile_model.replay:
            shutil.rmtree(folder, ignore_errors=True)
            torch.save(build(folder), folder / "case.pt")
            (folder / "libmodel.a").unlink()
        if not has_gpu() or not folder.exists():
            pytest.skip(
                "it compiled, but running it needs a GPU" if folder.exists() else "no record"
            )
        return folder, torch.load(folder / "case.pt", map_location="cuda")

    return prepare


def tensors_of(outputs):
    return [x for x in pytree.tree_leaves(outputs) if torch.is_tensor(x)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["f32", "bf16"])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_architecture(prepared_case, name, dtype):
    def build(folder):
        module, inputs = ARCHITECTURES[name]()
        expected = tensors_of(in_float64(module, **inputs))
        inputs = {key: x.to(dtype) if x.is_floating_point() else x for key, x in inputs.items()}
        frit.compile(module.to(dtype), inputs, target="cuda", output=folder)
        with torch.no_grad():
            eager = map(relative_error, tensors_of(module(**inputs)), expected)
        return inputs, expected, [max(1.5 * error, WHOLE_MODEL_ERROR) for error in eager]

    folder, (inputs, expected, bounds) = prepared_case(build)
    model = frit.load(folder)
    outputs = model.run(inputs).values()
    model.wait()
    for actual, exact, bound in zip(outputs, expected, bounds, strict=True):
        assert actual.is_cuda and actual.dtype == dtype
        assert relative_error(actual, exact) < bound


def test_weights_and_tokens_on_the_gpu(prepared_case):
    steps = [(0, 5), (5, 6), (6, 7), (7, 8)]

    def build(folder):
        module = seeded(CachedAttention)
        weights = copy.deepcopy(module.state_dict())
        x = torch.randn(1, 8, 32)
        axes = {"x": {1: "tokens"}, "positions": {0: "tokens"}}
        options = {"dims": {"tokens": (1, 8)}, "dynamic_axes": axes, "target": "cuda"}
        frit.compile(module, (x, torch.arange(8)), output=folder, no_weights=True, **options)
        return weights, x, in_float64(module, x, torch.arange(8))

    folder, (weights, x, expected) = prepared_case(build)
    model = frit.load(folder, weights)
    for weight in weights.values():
        weight.fill_(torch.nan)  # The model has its own copy.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        torch.cuda._sleep(20_000_000)  # A call on another stream would read `late` too soon.
        late = x.clone()
        parts = [
            model(late[:, start:end], torch.arange(start, end, device="cuda"))
            for start, end in steps
        ]
        assert relative_error(torch.cat(parts, 2), expected) < WHOLE_MODEL_ERROR


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.project = nn.RMSNorm(128), nn.Linear(128, 384)

    def forward(self, x, mask):
        heads = self.project(self.norm(x)).unflatten(-1, (3, 2, 64)).permute(2, 0, 3, 1, 4)
        attend = nn.functional.scaled_dot_product_attention
        return attend(*heads, mask) + attend(*heads, is_causal=True)


@pytest.mark.skipif(not has_gpu(), reason="PyTorch's CUDA tensors need a real GPU")
@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-4), (torch.bfloat16, 2e-2)])
@pytest.mark.parametrize("options", [{}, {"prepare": True}], ids=["plain", "prepared"])
def test_the_backend(target, dtype, error, options):
    torch.compiler.reset()
    module = seeded(Block).to(target, dtype)
    compiled = torch.compile(module, backend="frit", options={"fallback": False} | options)
    for length in (16, 24, 32):
        x = torch.randn(2, length, 128, device=target, dtype=dtype)
        mask = (torch.arange(length, device=target) < 9).expand(length, length)
        assert_matches(compiled, module, x, mask, error=error)
        weight = module.project.weight
        (weight.detach() if options else weight.data).mul_(1.1)


def with_host_tensors(x, places):
    rows = torch.arange(x.shape[0])
    picked = x[rows, places] * torch.linspace(1, 2, x.shape[0]).sqrt().to(x)
    return picked + x[:, [2, 0]].sum(1) * torch.tensor(3.0), rows * 2


@pytest.mark.skipif(not has_gpu(), reason="PyTorch's CUDA tensors need a real GPU")
def test_the_backend_takes_tensors_of_the_host(target):
    torch.compiler.reset()
    compiled = torch.compile(with_host_tensors, backend="frit", options={"fallback": False})
    for rows in (4, 7, 9):
        inputs = torch.randn(rows, 5, device=target), torch.randint(5, (rows,))
        torch.testing.assert_close(compiled(*inputs), with_host_tensors(*inputs))


@pytest.mark.skipif(not has_gpu(), reason="PyTorch's CUDA tensors need a real GPU")
def test_the_backend_leaves_the_host_its_own_work(target):
    def noisy(x, y):
        noise = torch.rand(5)
        return (x + noise.to(x)).cpu() * y.exp(), noise

    torch.compiler.reset()
    x, y = torch.randn(5, device=target), torch.randn(5)
    with pytest.warns(UserWarning, match="aten.exp with a result on cpu"):
        result, noise = torch.compile(noisy, backend="frit")(x, y)
    torch.testing.assert_close(result, (x.cpu() + noise) * y.exp())
