"""Models as people download or export them, whose sizes follow from their inputs and their data."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from torch import nn
from torchvision.models import detection

IMAGE_DIMS = {"height": (128, 1333), "width": (128, 1333)}
IMAGE_SIZES = (128, 201), (300, 400), (701, 333)


@dataclass
class Model:
    path: Path
    dims: dict[str, Any]
    calls: dict[str, dict[str, np.ndarray]]  # the inputs of each, by a word for its size


def phonemes_without_noise(ids: Any) -> dict[str, np.ndarray]:
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, 1, 0], np.float32),
    }


def piper(folder: Path) -> Model:
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    revision = "787e2bde51f316fdd6727dbe37b765f37c766413"
    generator = np.random.default_rng(0)
    return Model(
        Path(hf_hub_download("rhasspy/piper-voices", file, revision=revision)),
        {"batch_size": 1, "phonemes": (1, 1024), "size_Range": (1, 8192)},
        {str(n): phonemes_without_noise(generator.integers(1, 60, n)) for n in (9, 50, 200)},
    )


def kokoro(folder: Path) -> Model:
    repository = "onnx-community/Kokoro-82M-v1.0-ONNX"
    revision = "1939ad2a8e416c0acfeecc08a694d14ef25f2231"
    generator = np.random.default_rng(0)
    calls = {
        str(length): {
            "input_ids": np.array([[0, *generator.integers(43, 130, length), 0]]),
            "style": generator.normal(0, 0.15, (1, 256)).astype(np.float32),
            "speed": np.ones(1, np.float32),
        }
        for length in (6, 20, 45)
    }
    path = Path(hf_hub_download(repository, "onnx/model.onnx", revision=revision))
    return Model(path, {"sequence_length": (3, 512), "num_samples": (1, 3_000_000)}, calls)


def _exported(module: nn.Module, example: Any, folder: Path, axes: Any, outputs: Any) -> Path:
    path = folder / "model.onnx"
    names = {"input_names": ["x"], "output_names": outputs, "dynamic_axes": {"x": axes}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), (example,), path, dynamo=False, **names)
    return path


def _images(*outer: int) -> dict[str, dict[str, np.ndarray]]:
    generator = np.random.default_rng(0)
    return {
        f"{height}x{width}": {"x": generator.random((*outer, height, width), np.float32)}
        for height, width in IMAGE_SIZES
    }


def _detector(make: Callable[[], nn.Module], outputs: list[str], folder: Path) -> Model:
    """Its weights are seeded. Fresh batch norms would let all scores fall to one value."""
    torch.manual_seed(0)
    module = make().eval()
    for norm in module.backbone.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.train().momentum = 1
    with torch.no_grad():
        module.backbone(torch.randn(2, 3, 320, 320))
    path = _exported(module, [torch.rand(3, 300, 400)], folder, {1: "height", 2: "width"}, outputs)
    return Model(path, IMAGE_DIMS, _images(3))


def faster_rcnn(folder: Path) -> Model:
    options = {
        "weights_backbone": None,
        "box_score_thresh": 0.012,
        "min_size": 480,
        "max_size": 640,
    }
    make = functools.partial(detection.fasterrcnn_resnet50_fpn, **options)
    return _detector(make, ["boxes", "labels", "scores"], folder)


def ssdlite(folder: Path) -> Model:
    make = functools.partial(detection.ssdlite320_mobilenet_v3_large, weights_backbone=None)
    return _detector(make, ["boxes", "scores", "labels"], folder)


def detr_module() -> nn.Module:
    return transformers.DetrForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50", revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
    ).eval()


def detr(folder: Path) -> Model:
    axes, outputs = {2: "height", 3: "width"}, ["logits", "pred_boxes"]
    path = _exported(detr_module(), torch.rand(1, 3, 300, 400), folder, axes, outputs)
    return Model(path, IMAGE_DIMS, _images(1, 3))


def lstm(width: int, folder: Path) -> Model:
    torch.manual_seed(0)
    module = nn.LSTM(width, width, bidirectional=True)
    path = _exported(module, torch.ones(9, 1, width), folder, {0: "length"}, None)
    calls = {str(n): {"x": torch.randn(n, 1, width).numpy()} for n in (10, 500, 100_000)}
    return Model(path, {"length": (1, 100_000)}, calls)


MODELS: dict[str, Callable[[Path], Model]] = {
    **{make.__name__: make for make in (piper, kokoro, detr, faster_rcnn, ssdlite)},
    **{f"lstm_{width}": functools.partial(lstm, width) for width in (64, 256)},
}
