"""Unmodified models of other libraries, compiled with no fallback, against eager in float64."""

import pytest
import torch

import frit
from torch_models import UNet, assert_matches, launches, seeded

TEXT = {
    "dims": {"batch": (1, 4), "seq": (1, 32)},
    "dynamic_axes": {name: {0: "batch", 1: "seq"} for name in ("input_ids", "attention_mask")},
}


def tokens(batch, length):
    mask = torch.ones(batch, length, dtype=torch.long)
    mask[1:, length // 2 + 1 :] = 0
    return {"input_ids": torch.randint(100, (batch, length)), "attention_mask": mask}


def small(kind, **sizes):
    import transformers

    config = transformers.AutoConfig.for_model(kind, **sizes)
    return seeded(lambda: transformers.AutoModel.from_config(config))


def check(module, inputs, **options):
    model = frit.compile(module, inputs, **options)
    assert_matches(model, module, **inputs)
    return model


ENCODER = {
    "num_hidden_layers": 2,
    "hidden_size": 32,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}


def test_bert():
    module = small("bert", vocab_size=100, **ENCODER)
    model = check(module, tokens(2, 9), **TEXT)
    assert len(launches(model, "attention")) == 2
    for batch, length in [(1, 1), (4, 32)]:
        assert_matches(model, module, **tokens(batch, length))


@pytest.mark.full
@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_decoder(kind):
    extra = {"num_key_value_heads": 1} if kind == "llama" else {}
    module = small(kind, vocab_size=100, use_cache=False, **ENCODER, **extra)
    model = check(module, tokens(2, 9), **TEXT)
    assert len(launches(model, "attention")) == 2
    assert_matches(model, module, **tokens(1, 1))


@pytest.mark.full
def test_t5():
    module = small("t5", vocab_size=100, d_model=32, d_kv=16, d_ff=64, num_layers=1, num_heads=2)
    check(
        module,
        {**tokens(2, 9), "decoder_input_ids": torch.randint(100, (2, 5)), "use_cache": False},
    )


@pytest.mark.full
def test_vit():
    module = small("vit", image_size=32, patch_size=8, **ENCODER)
    check(module, {"pixel_values": torch.randn(2, 3, 32, 32)})


@pytest.mark.full
def test_whisper():
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 64}
    halves = {f"{half}_{key}": sizes[key] for half in ("encoder", "decoder") for key in sizes}
    module = small("whisper", d_model=32, max_source_positions=20, use_cache=False, **halves)
    ids = torch.randint(100, (1, 5))
    check(module, {"input_features": torch.randn(1, 80, 40), "decoder_input_ids": ids})


@pytest.mark.full
def test_unet():
    check(seeded(UNet), {"x": torch.randn(2, 3, 16, 16)})


@pytest.mark.full
@pytest.mark.parametrize("name", ["mobilenet_v3_small", "efficientnet_b0", "convnext_tiny"])
def test_first_stages_of_torchvision(name):
    import torchvision

    module = seeded(getattr(torchvision.models, name)).features[:3]
    check(module, {"input": torch.randn(1, 3, 64, 64)})


def ids(length):
    return torch.randint(100, (2, length))


PRETRAINED = {
    "google-bert/bert-base-uncased": lambda: tokens(2, 9),
    "openai-community/gpt2": lambda: {**tokens(2, 9), "use_cache": False},
    "google-t5/t5-small": lambda: {**tokens(2, 9), "decoder_input_ids": ids(5), "use_cache": False},
    "google/vit-base-patch16-224": lambda: {"pixel_values": torch.randn(1, 3, 224, 224)},
    "openai/whisper-tiny": lambda: {
        "input_features": torch.randn(2, 80, 3000),
        "decoder_input_ids": ids(5),
        "use_cache": False,
    },
    "timm/resnet50.a1_in1k": lambda: {"x": torch.randn(1, 3, 224, 224)},
}


@pytest.mark.full
@pytest.mark.parametrize("name", PRETRAINED)
def test_real_weights(name):
    import timm
    import transformers

    torch.manual_seed(0)
    if name.startswith("timm/"):
        module = timm.create_model(f"hf_hub:{name}", pretrained=True)
    else:
        module = transformers.AutoModel.from_pretrained(name)
    check(module.eval(), PRETRAINED[name]())
