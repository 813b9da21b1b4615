"""Unmodified models of other libraries, compiled with no fallback, against eager in float64."""

import pytest
import torch
from torch import nn

import frit
from torch_architectures import ARCHITECTURES, tokens
from torch_models import assert_matches, launches, seeded

TEXT = {
    "dims": {"batch": (1, 4), "seq": (1, 32)},
    "dynamic_axes": {name: {0: "batch", 1: "seq"} for name in ("input_ids", "attention_mask")},
}


def check(module, inputs, **options):
    model = frit.compile(module, inputs, **options)
    assert_matches(model, module, **inputs)
    return model


TEXT_MODELS = ["bert", "gpt2", "llama"]


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.full] * (name != "bert")) for name in TEXT_MODELS],
)
def test_text_of_any_length(name):
    module, inputs = ARCHITECTURES[name]()
    model = check(module, inputs, **TEXT)
    assert len(launches(model, "attention")) == 2
    for batch, length in [(1, 1), (4, 32)]:
        assert_matches(model, module, **tokens(batch, length))


@pytest.mark.full
def test_unet():
    check(*ARCHITECTURES["unet"]())


@pytest.mark.full
@pytest.mark.parametrize("name", ["mobilenet_v3_small", "efficientnet_b0", "convnext_tiny"])
def test_torchvision(name):
    import torchvision

    check(seeded(getattr(torchvision.models, name)), {"x": torch.randn(1, 3, 64, 64)})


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


def under_the_backend(module):
    torch.compiler.reset()
    return torch.compile(module, backend="frit", options={"fallback": False})


@pytest.mark.full
@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}], ids=str)
def test_the_encoder_layer_of_pytorch(options):
    module = seeded(lambda: nn.TransformerEncoderLayer(32, 2, 64, batch_first=True, **options))
    x, padding = torch.randn(2, 5, 32), torch.arange(5) > torch.tensor([[4], [2]])
    masks = {"src_key_padding_mask": padding}
    if options:
        masks["src_mask"] = torch.ones(5, 5, dtype=torch.bool).triu(1)
    assert_matches(under_the_backend(module), module, x, **masks)


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:The tensor attributes")
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_are_unrolled(kind):
    check(seeded(lambda: kind(8, 8, bidirectional=True)), {"input": torch.randn(3, 2, 8)})


@pytest.mark.full
def test_transformers_generates_through_the_backend():
    import transformers

    config = ARCHITECTURES["llama"]()[0].config
    module = seeded(lambda: transformers.AutoModelForCausalLM.from_config(config))
    options = {"inputs": ids(6)[:1], "max_new_tokens": 8, "do_sample": False, "use_cache": True}
    expected = module.generate(**options)
    module.forward = under_the_backend(module.forward)
    assert torch.equal(module.generate(**options), expected)
