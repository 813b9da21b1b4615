"""Published architectures as their makers wrote them, on seeded weights, and a sweep of layers.

They show whether speed is general. Each entry builds a workload, as in workloads.py.
"""

import math
import os
import random
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rows import SEED_VARIABLE
from workloads import WORKLOADS, DecodeLayer, Function, Workload

Builders = dict[str, Callable[[], Workload]]
Shape = tuple[int, ...]


class First(nn.Module):  # type: ignore[misc]
    """A transformers model's first result."""

    def __init__(self, model: nn.Module, *names: str) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)), return_dict=False)[0]


def image_model(name: str, batch: int, side: int = 224) -> Workload:
    import timm

    return timm.create_model(name), (torch.randn(batch, 3, side, side),)


def text_model(kind: str, batch: int, length: int, **sizes: Any) -> Workload:
    import transformers

    config = transformers.AutoConfig.for_model(kind, **sizes)
    config.use_cache = False
    model = (
        transformers.T5EncoderModel(config)
        if kind == "t5"
        else transformers.AutoModel.from_config(config)
    )
    ids = torch.randint(5, 1000, (batch, length))
    mask = torch.ones_like(ids)
    mask[0, length * 7 // 8 :] = 0
    return First(model, "input_ids", "attention_mask"), (ids, mask)


def wav2vec2(batch: int, seconds: int) -> Workload:
    import transformers

    model = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(num_hidden_layers=6))
    nn.utils.parametrize.remove_parametrizations(model.encoder.pos_conv_embed.conv, "weight")
    return First(model, "input_values"), (torch.randn(batch, 16000 * seconds),)


def vocoder(batch: int, frames: int) -> Workload:
    import transformers

    return transformers.SpeechT5HifiGan(transformers.SpeechT5HifiGanConfig()), (
        torch.randn(batch, frames, 80),
    )


class ImageDecoder(nn.Module):  # type: ignore[misc]
    """The shape of a diffusion model's VAE decoder: group norm, SiLU, convolutions, upsampling."""

    def __init__(self, widths: Shape = (512, 256, 128)) -> None:
        super().__init__()

        def step(width: int) -> tuple[nn.Module, ...]:
            return nn.GroupNorm(32, width), nn.SiLU(), nn.Conv2d(width, width, 3, padding=1)

        self.first = nn.Conv2d(4, widths[0], 3, padding=1)
        self.blocks = nn.ModuleList(nn.Sequential(*step(width), *step(width)) for width in widths)
        self.ups = nn.ModuleList(
            nn.Conv2d(a, b, 3, padding=1) for a, b in zip(widths, (*widths[1:], 3), strict=True)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        for block, up in zip(self.blocks, self.ups, strict=True):
            x = up(F.interpolate(x + block(x), scale_factor=2.0))
        return x


class BatchedDecode(nn.Module):  # type: ignore[misc]
    """One token for each of several conversations, each at a position of its own."""

    def __init__(
        self,
        batch: int,
        layers: int = 8,
        dim: int = 2048,
        heads: int = 32,
        kv_heads: int = 8,
        hidden: int = 8192,
        context: int = 1024,
    ) -> None:
        super().__init__()
        self.heads, self.kv_heads = heads, kv_heads
        self.layers = nn.ModuleList(
            DecodeLayer(dim, heads, kv_heads, hidden, context, batch) for _ in range(layers)
        )
        self.register_buffer("slots", torch.arange(context))
        self.register_buffer("rows", torch.arange(batch))

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        mask = (self.slots <= positions[:, None])[:, None, None]
        for layer in self.layers:
            normed = layer.attention_norm(x)
            qkv = layer.qkv(normed).view(len(x), self.heads + 2 * self.kv_heads, -1)
            q, k, v = qkv.split([self.heads, self.kv_heads, self.kv_heads], 1)
            layer.keys[self.rows, :, positions] = k
            layer.values[self.rows, :, positions] = v
            mixed = F.scaled_dot_product_attention(
                q[:, :, None], layer.keys, layer.values, mask, enable_gqa=True
            )
            x = layer.feed_forward(x + layer.out(mixed.flatten(1)))
        return x


def batched_decode(batch: int) -> Workload:
    return BatchedDecode(batch), (torch.randn(batch, 2048), torch.randint(256, 1024, (batch,)))


class Recurrent(nn.Module):  # type: ignore[misc]
    def __init__(self, kind: type[nn.Module], width: int) -> None:
        super().__init__()
        self.layers = kind(width, width, num_layers=2, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)[0]


QWEN: dict[str, Any] = {
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 128,
}
BASE: dict[str, Any] = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_attention_heads": 12,
    "vocab_size": 2000,
}
RELATIVE: dict[str, Any] = {
    "relative_attention": True,
    "position_buckets": 256,
    "pos_att_type": ["p2c", "c2p"],
}

GPU: Builders = {
    "convnext_b32": lambda: image_model("convnext_tiny", 32),
    "efficientnet_b32": lambda: image_model("efficientnet_b0", 32),
    "regnet_b32": lambda: image_model("regnety_032", 32),
    "densenet_b32": lambda: image_model("densenet121", 32),
    "swin_b32": lambda: image_model("swin_tiny_patch4_window7_224", 32),
    "dinov2_b8": lambda: image_model("vit_small_patch14_dinov2", 8, 518),
    "t5_encoder_b16": lambda: text_model(
        "t5", 16, 512, num_layers=6, d_model=768, d_ff=3072, num_heads=12
    ),
    "deberta_b8": lambda: text_model("deberta-v2", 8, 384, num_hidden_layers=6, **RELATIVE, **BASE),
    "qwen3_b4": lambda: text_model("qwen3", 4, 1024, num_hidden_layers=8, vocab_size=2000, **QWEN),
    "wav2vec2_b4": lambda: wav2vec2(4, 10),
    "vocoder_b4": lambda: vocoder(4, 400),
    "image_decoder_b2": lambda: (ImageDecoder(), (torch.randn(2, 4, 64, 64),)),
    "decode_b16": lambda: batched_decode(16),
    "decode_b64": lambda: batched_decode(64),
}

CPU: Builders = {
    "convnext_b1": lambda: image_model("convnext_tiny", 1),
    "efficientnet_b1": lambda: image_model("efficientnet_b0", 1),
    "densenet_b1": lambda: image_model("densenet121", 1),
    "swin_b1": lambda: image_model("swin_tiny_patch4_window7_224", 1),
    "t5_encoder_b1": lambda: text_model("t5", 1, 200, num_layers=3),
    "wav2vec2_b1": lambda: wav2vec2(1, 2),
    "vocoder_b1": lambda: vocoder(1, 40),
    "image_decoder_b1": lambda: (ImageDecoder((128, 64, 32)), (torch.randn(1, 4, 32, 32),)),
    "lstm_b1": lambda: (Recurrent(nn.LSTM, 256), (torch.randn(1, 100, 256),)),
}


def layer_sweep(seed: int, elements: int = 2**25) -> Builders:
    """Single layers at shapes drawn from the seed, each on about that many elements."""
    rng = random.Random(seed)

    def rows(low: int, high: int) -> Shape:
        length = round(math.exp(rng.uniform(math.log(low), math.log(high))))
        return max(1, elements // length), length

    def image(channels: int, share: int = 1) -> Shape:
        side = rng.choice([14, 28, 40, 56, 112])
        return max(1, elements // share // (channels * side * side)), channels, side, side

    def function(body: Callable[..., Tensor], *shapes: Shape) -> Callable[[], Workload]:
        return lambda: (Function(body), tuple(torch.randn(shape) for shape in shapes))

    def layer(make: Callable[[], nn.Module], shape: Shape) -> Callable[[], Workload]:
        return lambda: (make(), (torch.randn(shape),))

    def rotated(x: Tensor) -> Tensor:
        return x * 0.5 + torch.cat([-x[..., 32:], x[..., :32]], -1) * 0.25

    c = 32 * rng.randint(2, 8)
    window = rng.choice([3, 5, 7])
    short, long = rows(48, 200), rows(2**18, 2**22)
    heads = (max(1, elements // 2**21), 16, 2 * rng.randint(200, 500), 64)
    return {
        "sum_all": function(lambda x: (x * x).sum(), (elements,)),
        "sum_long_rows": function(lambda x: x.abs().sum(1), long),
        "sum_columns": function(lambda x: x.abs().sum(0), rows(16, 300)),
        "argmax_rows": function(lambda x: x.argmax(1), rows(30000, 150000)),
        "softmax_short": function(lambda x: x.softmax(1), rows(5, 50)),
        "softmax_long": function(lambda x: x.softmax(1), rows(30000, 250000)),
        "softmax_channels": function(lambda x: x.softmax(1), image(rng.randint(10, 30))),
        "log_softmax": function(lambda x: x.log_softmax(1), rows(1000, 60000)),
        "layer_norm_short": layer(lambda: nn.LayerNorm(short[1]), short),
        "group_norm": layer(
            lambda: nn.Sequential(nn.GroupNorm(32, c), nn.SiLU()),
            (2, c, 256, elements // (512 * c)),
        ),
        "instance_norm": layer(lambda: nn.InstanceNorm2d(c, affine=True), image(c)),
        "squeeze_excite": function(lambda x: x * x.mean((2, 3), keepdim=True).sigmoid(), image(c)),
        "cumsum": function(lambda x: x.abs().cumsum(1), rows(10000, 1000000)),
        "topk": function(lambda x: x.topk(50)[0], rows(30000, 150000)),
        "sort": function(lambda x: x.sort()[0], (8, rng.randint(30000, 150000))),
        "transpose": function(lambda x: (x.t() + 1).contiguous(), rows(1000, 9000)),
        "rope": function(rotated, (elements // 64, 64)),
        "pixel_shuffle": layer(lambda: nn.Sequential(nn.PixelShuffle(2), nn.ReLU()), image(c)),
        "bilinear": layer(lambda: nn.Upsample(scale_factor=2, mode="bilinear"), image(c, 4)),
        "max_pool": layer(lambda: nn.MaxPool2d(3, 2, 1), image(c)),
        "depthwise": layer(lambda: nn.Conv2d(c, c, window, padding="same", groups=c), image(c, 2)),
        "grouped": layer(lambda: nn.Conv2d(c, c, 3, padding=1, groups=c // 16), image(c, 4)),
        "dilated": layer(lambda: nn.Conv2d(c, c, 3, padding=4, dilation=4), image(c, 8)),
        "transposed": layer(lambda: nn.ConvTranspose2d(c, c // 2, 4, 2, 1), image(c, 8)),
        "convolution_3d": layer(
            lambda: nn.Conv3d(64, 64, 3, padding=1), (max(1, elements // 2**24), 64, 8, 40, 40)
        ),
        "small_matmuls": function(
            lambda a, b: a @ b, (elements // 2**11, 24, 40), (elements // 2**11, 40, 24)
        ),
        "deep_matmul": function(
            lambda a, b: a.t() @ b, (elements // 128, 96), (elements // 128, 32)
        ),
        "capped_attention": function(
            lambda q, k, v: (30 * (q @ k.mT / 240).tanh()).softmax(-1) @ v, heads, heads, heads
        ),
    }


def builders(suite: str, target: str) -> Builders:
    """Of a suite. The sweep's seed is in the environment, which every cell shares."""
    if suite == "zoo":
        return GPU if target == "cuda" else CPU
    if suite.endswith("f32"):
        names = "bert_b32", "resnet50_b32", "swin_b32", "qwen3_b4"
        return {name: (WORKLOADS | GPU)[name] for name in names}
    return layer_sweep(int(os.environ.get(SEED_VARIABLE, 0)), 2**25 if target == "cuda" else 2**22)
