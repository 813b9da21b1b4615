"""Detectors with their post-processing, at several sizes from one artifact."""

import warnings

import numpy as np
import pytest
import torch
import transformers
from torch import nn
from torchvision.models import detection

import frit
from onnx_models import oracle

pytestmark = pytest.mark.full

DIMS = {"height": (128, 1333), "width": (128, 1333)}
SIZES = (128, 201), (300, 400), (701, 333)


def faster_rcnn():
    return detection.fasterrcnn_resnet50_fpn(
        weights_backbone=None, box_score_thresh=0.012, min_size=320, max_size=640
    )


def ssdlite():
    return detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)


def calibrated(make):
    """Fresh batch norms would let all scores fall to one value."""
    torch.manual_seed(0)
    module = make().eval()
    for norm in module.backbone.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.train().momentum = 1
    with torch.no_grad():
        module.backbone(torch.randn(2, 3, 320, 320))
    return module.eval()


def share_found(actual, expected):
    """Scores that nearly tie may come in either order, or fall on either side of a cut."""
    scores, labels = (actual[name] - expected[name][:, None] for name in ("scores", "labels"))
    boxes = np.abs(actual["boxes"] - expected["boxes"][:, None]).max(2)
    return ((np.abs(scores) < 1e-3) & (labels == 0) & (boxes < 0.5)).any(1).mean()


@pytest.mark.parametrize("target", ["cpu"])
@pytest.mark.parametrize(
    ("make", "names"),
    [(faster_rcnn, ["boxes", "labels", "scores"]), (ssdlite, ["boxes", "scores", "labels"])],
)
def test_an_exported_detector(compile_model, make, names, tmp_path):
    path = tmp_path / "detector.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            calibrated(make),
            ([torch.rand(3, 300, 400)],),
            path,
            dynamo=False,
            input_names=["image"],
            output_names=names,
            dynamic_axes={"image": {1: "height", 2: "width"}},
        )
    compiled, expected_of = compile_model(path, dims=DIMS), oracle(path)
    for size in SIZES:
        inputs = {"image": torch.rand(3, *size).numpy()}
        actual, expected = compiled.run(inputs), expected_of(inputs)
        assert len(actual["scores"]) == len(expected["scores"]) > 10
        assert share_found(actual, expected) > 0.95


def test_detr():
    module = transformers.DetrForObjectDetection.from_pretrained(
        "facebook/detr-resnet-50", revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
    ).eval()
    axes = {"pixel_values": {2: "height", 3: "width"}}
    compiled = frit.compile(module, (torch.ones(1, 3, 224, 224),), dims=DIMS, dynamic_axes=axes)
    torch.manual_seed(0)
    for size in SIZES:
        pixels = torch.randn(1, 3, *size)
        with torch.no_grad():
            actual, expected = compiled(pixels), module(pixels)
        for name in "logits", "pred_boxes":
            torch.testing.assert_close(actual[name], expected[name], atol=1e-3, rtol=1e-3)
