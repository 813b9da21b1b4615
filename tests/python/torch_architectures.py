"""Well-known architectures with few, narrow layers. Each gives a seeded module and its inputs."""

import torch

from torch_models import UNet, seeded

ENCODER = {
    "num_hidden_layers": 2,
    "hidden_size": 128,
    "num_attention_heads": 2,
    "intermediate_size": 192,
}


def tokens(batch, length):
    mask = torch.ones(batch, length, dtype=torch.long)
    mask[1:, length // 2 + 1 :] = 0
    return {"input_ids": torch.randint(100, (batch, length)), "attention_mask": mask}


def transformer(kind, **sizes):
    import transformers

    config = transformers.AutoConfig.for_model(kind, **sizes)
    return seeded(lambda: transformers.AutoModel.from_config(config))


def text_model(kind, **sizes):
    settings = {"vocab_size": 100, "max_position_embeddings": 64, "use_cache": False}
    return transformer(kind, **settings, **ENCODER, **sizes), tokens(2, 29)


def t5():
    sizes = {"d_model": 64, "d_kv": 64, "d_ff": 128, "num_layers": 1, "num_heads": 2}
    module = transformer("t5", vocab_size=100, use_cache=False, **sizes)
    return module, {**tokens(2, 29), "decoder_input_ids": torch.randint(100, (2, 11))}


def vit():
    module = transformer("vit", image_size=48, patch_size=8, **ENCODER)
    return module, {"pixel_values": torch.randn(2, 3, 48, 48)}


def whisper():
    sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 128}
    halves = {f"{half}_{key}": sizes[key] for half in ("encoder", "decoder") for key in sizes}
    special = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id"), 0)
    settings = {"d_model": 64, "max_source_positions": 50, "vocab_size": 100, "use_cache": False}
    module = transformer("whisper", **settings, **special, **halves)
    ids = torch.randint(100, (1, 11))
    return module, {"input_features": torch.randn(1, 80, 100), "decoder_input_ids": ids}


def resnet():
    from timm.models.resnet import Bottleneck, ResNet

    module = seeded(lambda: ResNet(Bottleneck, (2, 1, 1, 1), 100, channels=(16, 16, 32, 32)))
    return module, {"x": torch.randn(2, 3, 64, 64)}


def first_stages(name):
    import torchvision

    return seeded(getattr(torchvision.models, name)).features[:3], {
        "input": torch.randn(2, 3, 64, 64)
    }


ARCHITECTURES = {
    "bert": lambda: text_model("bert"),
    "gpt2": lambda: text_model("gpt2"),
    "llama": lambda: text_model("llama", num_key_value_heads=1),
    "t5": t5,
    "vit": vit,
    "whisper": whisper,
    "resnet": resnet,
    "mobilenet": lambda: first_stages("mobilenet_v3_small"),
    "efficientnet": lambda: first_stages("efficientnet_b0"),
    "convnext": lambda: first_stages("convnext_tiny"),
    "unet": lambda: (seeded(UNet), {"x": torch.randn(2, 3, 16, 16)}),
}
