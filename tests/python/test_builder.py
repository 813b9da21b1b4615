"""Models that a generator describes in C++: those of tests/plugins/models.cpp."""

import re

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from torch.nn import functional

import frit
import harness
import onnx_models
from onnx_models import random_floats, relative_error
from plugins import ACME, MODELS

SOURCE = harness.ROOT / "tests" / "plugins" / "models.cpp"


@pytest.fixture
def generate(monkeypatch, tmp_path):
    def run(case, **options):
        monkeypatch.setenv("MODEL", case)
        monkeypatch.chdir(tmp_path)
        return frit.compile(MODELS, output=tmp_path / "artifact", **options)

    return run


def with_weights(model, folder):
    """Loads the model with random weights, and gives them as float64 tensors too."""
    weights = {
        port["name"]: np.abs(values) if "running_var" in port["name"] else values / 3
        for seed, port in enumerate(model.plan["weights"])
        for values in [random_floats(*map(int, port["shape"]), seed=seed)]
    }
    tensors = {name: torch.from_numpy(values).double() for name, values in weights.items()}
    return frit.load(folder / "artifact", weights), tensors


def test_layers_of_images_match_pytorch(generate, tmp_path):
    model, w = with_weights(generate("image"), tmp_path)
    x = random_floats(3, 4, 12, 12)
    y = torch.from_numpy(x).double()
    y = functional.conv2d(y, w["conv.weight"], w["conv.bias"], stride=(1, 2), padding=1)
    statistics = [w[f"norm.{name}"] for name in ["running_mean", "running_var", "weight", "bias"]]
    y = functional.max_pool2d(functional.batch_norm(y, *statistics).relu(), 2)
    y = functional.conv2d(y, w["groups.weight"], dilation=(2, 1), groups=2)
    y = functional.conv_transpose2d(y, w["up.weight"], w["up.bias"], 2, 1, output_padding=(0, 1))
    y = functional.group_norm(y, 2, w["by_groups.weight"], w["by_groups.bias"])
    y = functional.avg_pool2d(y, 3, stride=1, padding=1).mean(2).softmax(-1)
    assert relative_error(model.run({"x": x})["y"], y.numpy()) < 1e-5


def test_layers_of_a_decoder_match_pytorch(generate, tmp_path):
    model, w = with_weights(generate("decoder"), tmp_path)
    ids = np.random.default_rng(0).integers(0, 50, 11)
    x = w["words.weight"][ids]
    normal = functional.rms_norm(x, [32], w["rms.weight"], 1e-6)
    q, k, v = ((normal @ w[f"{name}.weight"].T).view(11, -1, 8).transpose(0, 1) for name in "qkv")
    angles = torch.outer(torch.arange(3.0, 14), 10000 ** -(torch.arange(4) / 4)).repeat(1, 2)
    q, k = (
        h * angles.cos() + torch.cat([-h[..., 4:], h[..., :4]], -1) * angles.sin() for h in (q, k)
    )
    mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
    both = torch.cat([x, mixed.transpose(0, 1).reshape(11, 32)], 1)
    wide = functional.layer_norm(both, [64], w["norm.weight"], w["norm.bias"]) @ w["up.weight"]
    gate, up = (wide + w["up.bias"]).chunk(2, 1)
    assert relative_error(model.run({"ids": ids})["y"], (functional.silu(gate) * up).numpy()) < 1e-5


def test_a_model_goes_on_from_an_onnx_file(generate, tmp_path):
    w = random_floats(6, 5, seed=1)
    encoder = onnx_models.parse(
        """(float[tokens, 6] x, int64[tokens] mask) => (float[tokens, 5] hidden) {
            hidden = MatMul(x, w)
        }""",
        w=w,
    )
    onnx_models.save(encoder, tmp_path).rename(tmp_path / "encoder.onnx")
    head = {"head.weight": random_floats(2, 5, seed=2), "head.bias": random_floats(2, seed=3)}
    save_file(head, tmp_path / "head.safetensors")

    model = generate("pooled", dims={"tokens": (1, 20)})
    x, mask = random_floats(20, 6), (np.arange(20) < 13).astype(np.int64)
    expected = head["head.weight"] @ (x @ w)[:13].mean(0) + head["head.bias"]
    assert relative_error(model.run({"x": x, "mask": mask})["score"], expected) < 1e-5
    with pytest.raises(frit.Error, match="the model has no dimension 'token'"):
        generate("pooled", dims={"token": 4})


@pytest.mark.parametrize(
    ("case", "kernels"),
    [
        ("plain", [["first"], ["up", "act"], ["down"]]),
        ("boundary", [["first"], ["up"], ["act"], ["down"]]),
        ("forced", [["first", "up", "act"], ["down"]]),
    ],
)
def test_fusion_is_under_control(generate, case, kernels):
    assert [kernel["layers"] for kernel in generate(case).plan["kernels"]] == kernels


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("costly", "'first', 'up' do not share a kernel:\n  first -> up: .*the repeated work"),
        ("illegal", "fuse: .*\n  act -> down: matmul and matmul each need loops of their own"),
        ("parted", "\n  up -> act: the model asks for a boundary here"),
        ("too_many", "launches 3 kernels, which is more than 2:\n  first -> up: "),
        ("misspelt", "require_fused: no kernel computes a layer 'cat'"),
        ("no_schedule", "there is no schedule 'tiled'"),
        ("depths", r"in layer 'product' of f32\[64, 256\], f32\[64, 1024\]: .*256 and 64 differ"),
        ("broadcast", r"\[64, 256\].*\[64, 8\]"),
        ("reshape", r"cannot reshape f32\[64, 256\] to \[7\]"),
        ("window", r"in layer 'conv' of f32\[64, 256\]: a window of 2 axes"),
        ("function", "in layer 'odd' .*there is no activation 'matmul'"),
        ("no_layer", "in layer 'mine' .*there is no layer 'acme.Snake'"),
        ("no_file", "cannot read 'missing.onnx'"),
    ],
)
def test_an_error_gives_the_callers_line(generate, case, message):
    lines = SOURCE.read_text().splitlines()
    (number,) = (index + 1 for index, line in enumerate(lines) if line.endswith(f"// {case}"))
    with pytest.raises(frit.Error, match=f"{re.escape(SOURCE.name)}:{number}: .*{message}"):
        generate(case)


def test_a_library_of_layers_is_no_generator():
    with pytest.raises(frit.Error, match="has no FRIT_MODEL"):
        frit.compile(ACME)
