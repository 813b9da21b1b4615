"""The families that move memory, over the layouts and sizes at which they change variant."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import frit
from test_kernels import error_of
from torch_models import Function


def last(x):
    """An image that lies with its channels last."""
    return x.permute(0, x.dim() - 1, *range(1, x.dim() - 1))


def layer(make, layout=lambda x: x):
    def build():
        module = make()
        return nn.Sequential(
            Function(layout), module, Function(lambda y: y.relu().permute(0, *range(2, y.dim()), 1))
        )

    return build


def function(body):
    return lambda: Function(body)


# Each is a module, its input's shape, and the family that must make one of its kernels.
CASES = {
    "transpose": (function(lambda x: (x.t() + 1).contiguous()), (203, 181), "elementwise"),
    "transpose in vectors": (
        function(lambda x: x.transpose(1, 2) * x),
        (2, 136, 136),
        "elementwise",
    ),
    "few channels last": (function(lambda x: x.movedim(1, -1) + 1), (2, 6, 60, 50), "elementwise"),
    "pixel shuffle": (lambda: nn.PixelShuffle(2), (2, 8, 6, 10), "elementwise"),
    "long pixel shuffle": (lambda: nn.PixelShuffle(3), (1, 9, 2, 2801), "elementwise"),
    "upsampling": (lambda: nn.Upsample(None, 2, "bilinear"), (2, 3, 9, 21), "elementwise"),
    "upsampling in rows": (
        lambda: nn.Upsample(None, 2, "bilinear"),
        (6, 24, 60, 64),
        "elementwise",
    ),
    "three columns": (function(lambda x: x @ x[:30, :3]), (1000, 30), None),
    "transpose of a pad": (
        function(lambda x: F.pad(x, (3, 20, 1, 2), "replicate").movedim(1, -1) + 1),
        (2, 19, 5, 7),
        "elementwise",
    ),
    "concat of channels": (
        function(lambda x: torch.cat([x, x[..., 16:].flip(0), -x[..., :32]], -1).relu()),
        (5, 7, 48),
        "elementwise",
    ),
    "odd planes": (function(lambda x: x * x[:, :, :1, :1]), (4, 6, 7, 7), "elementwise"),
    "short softmax": (function(lambda x: x.softmax(1)), (601, 13), "reduction"),
    "short norm": (lambda: nn.LayerNorm(96), (7, 75, 96), "reduction"),
    "short sums": (function(lambda x: x.sum(1)), (515, 6), "reduction"),
    "softmax of channels": (function(lambda x: x.softmax(1)), (3, 11, 6, 22), "reduction"),
    "norm of channels": (
        function(lambda x: F.layer_norm(x.movedim(1, -1), (70,))),
        (2, 70, 9, 15),
        "reduction",
    ),
    "long columns": (function(lambda x: x.log_softmax(1)), (2, 300, 37), "reduction"),
    "softmax of columns": (function(lambda x: x.softmax(0)), (150, 44), "reduction"),
    "long softmax": (function(lambda x: x.softmax(1)), (2, 40001), "reduction"),
    "columns": (function(lambda x: x.amax(0)), (5003, 21), "reduction"),
    "argmax": (function(lambda x: x.argmax(1).float()), (2, 70000), "reduction"),
    "mean of an image": (function(lambda x: x.mean((1, 2))), (3, 9, 11, 40), "reduction"),
    "group norm": (layer(lambda: nn.GroupNorm(4, 16), last), (2, 40, 30, 16), "reduction"),
    "depthwise": (
        layer(lambda: nn.Conv2d(24, 24, 5, 1, 2, groups=24), last),
        (2, 9, 13, 24),
        "stencil",
    ),
    "planar depthwise": (lambda: nn.Conv2d(5, 5, 3, 2, 1, groups=5), (2, 5, 11, 14), "stencil"),
    "tall planes": (
        lambda: nn.Conv2d(2, 4, (5, 3), padding=(4, 1), dilation=(2, 1), groups=2),
        (1, 2, 131, 75),
        "stencil",
    ),
    "planar groups": (
        lambda: nn.Conv2d(15, 18, 3, (2, 1), 1, groups=3),
        (2, 15, 13, 29),
        "stencil",
    ),
    "planar, of seven filters": (
        lambda: nn.Conv3d(5, 7, (2, 3, 2), padding=1, dilation=(1, 2, 3)),
        (2, 5, 3, 6, 20),
        None,
    ),
    "planar, in pieces": (lambda: nn.Conv2d(130, 4, (2, 1)), (1, 130, 3, 300), None),
    "long lines": (lambda: nn.Conv1d(3, 3, 13, padding=12, groups=3), (2, 3, 4500), "stencil"),
    "planar pool": (lambda: nn.MaxPool2d(3, 2, 1), (2, 3, 23, 37), "stencil"),
    "multiplied": (
        layer(lambda: nn.Conv1d(4, 8, 17, dilation=2, groups=2), last),
        (2, 50, 4),
        "stencil",
    ),
    "rows whose indices overflow if scaled": (
        lambda: nn.Sequential(
            nn.ConvTranspose2d(32, 32, 4, 2, 1, groups=32), Function(lambda y: y.movedim(1, -1))
        ),
        (2, 32, 2, 4040),
        None,
    ),
    "pool": (function(lambda x: F.max_pool2d(last(x), 3, 2, 1)), (2, 11, 12, 16), "stencil"),
    "resize between convolutions": (
        lambda: nn.Sequential(
            nn.Conv2d(3, 16, 1), nn.Upsample(None, 2, "bilinear"), nn.Conv2d(16, 20, 1)
        ),
        (2, 3, 9, 7),
        "elementwise",
    ),
    "resize of a segmentation": (
        lambda: nn.Sequential(nn.Conv2d(8, 21, 1), nn.Upsample(None, 8, "bilinear"), nn.Softmax(1)),
        (2, 8, 5, 7),
        "reduction",
    ),
    "resize and concat between convolutions": (
        lambda: nn.Sequential(
            nn.Conv2d(3, 16, 1),
            Function(lambda y: torch.cat([F.interpolate(y[..., ::2, ::2], None, 2), y.relu()], 1)),
            nn.Conv2d(32, 20, 1),
        ),
        (2, 3, 6, 10),
        "gemm",
    ),
    "signal that is mostly padding": (
        lambda: nn.Conv1d(72, 100, 3, padding=400, dilation=400),
        (2, 72, 500),
        "gemm",
    ),
    "resize of a channels-last volume": (
        layer(lambda: nn.Upsample((3, 8, 12), None, "trilinear", True), last),
        (2, 6, 5, 5, 16),
        "elementwise",
    ),
    "pool of a volume": (lambda: nn.AvgPool3d(3, 1, 1), (1, 2, 5, 6, 7), "stencil"),
    "wide groups": (lambda: nn.Conv2d(48, 24, 3, padding=1, groups=3), (2, 48, 6, 7), None),
    "groups of whole tiles": (
        layer(lambda: nn.Conv1d(32, 96, 9, padding=4, groups=2), last),
        (2, 21, 32),
        "gemm",
    ),
    "planes for Winograd": (lambda: nn.Conv2d(32, 32, 3, padding=1), (2, 32, 10, 12), "gemm"),
    "small images for Winograd": (
        layer(lambda: nn.Conv2d(32, 48, 3), last),
        (9, 9, 10, 32),
        "gemm",
    ),
    "Winograd after maps of a slice": (
        layer(lambda: nn.Conv2d(32, 32, 3, padding=1), lambda x: F.hardswish(last(x)[1:])),
        (9, 8, 8, 32),
        "gemm",
    ),
    "dilated": (lambda: nn.Conv2d(48, 32, 3, padding=3, dilation=(2, 3)), (2, 48, 13, 22), "gemm"),
    "dilated signal": (lambda: nn.Conv1d(32, 32, 7, padding=9, dilation=3), (2, 32, 151), "gemm"),
    "transposed, by Winograd": (lambda: nn.ConvTranspose2d(32, 16, 4, 2, 1), (2, 32, 19, 22), None),
    "volume": (lambda: nn.Conv3d(16, 32, (2, 3, 3), padding=1), (2, 16, 4, 7, 12), "gemm"),
    "few filters": (
        layer(lambda: nn.Conv2d(40, 2, 3, padding=(2, 0), dilation=2), last),
        (2, 9, 21, 40),
        None,
    ),
    "one filter": (layer(lambda: nn.Conv1d(32, 1, 7, padding=3), last), (2, 75, 32), None),
    "biases from a table": (
        function(
            lambda x: F.scaled_dot_product_attention(
                x, x, x, x[0, 0, :, :3][(x[0, 0] @ x[0, 1].t() > 0).long()].movedim(-1, 0)
            )
        ),
        (2, 3, 49, 24),
        "attention",
    ),
    "deep product": (function(lambda x: x.t() @ x[:, :3]), (70000, 5), "gemm"),
    "product of a prime depth": (function(lambda x: x.t() @ x.flip(1)), (4409, 70), "gemm"),
    "weights of a prime depth": (lambda: nn.Linear(16411, 64), (2, 26, 16411), "gemm"),
    "sort": (function(lambda x: x.sort()[1].float()), (3, 301), "sort"),
    "long sort": (function(lambda x: x.sort(descending=True)[0]), (2, 9001), "sort"),
    "scan of a few columns": (function(lambda x: x.abs().cumsum(1)), (3, 70, 7), "scan"),
    "long scan of columns": (function(lambda x: x.abs().cumsum(0)), (70001, 18), "scan"),
    "short scan": (function(lambda x: x.cumsum(1)), (70, 11), "scan"),
    "long softmax, over its input": (
        function(lambda x: (x.softmax(1) * 1e5).softmax(1).log_softmax(1)),
        (3, 20011),
        "reduction",
    ),
    "long softmax and an earlier result": (
        function(lambda x: (x.softmax(1) + x.log_softmax(1) / 1e4).softmax(0)),
        (3, 17001),
        "reduction",
    ),
    "softmax over a batch of channels-last images": (
        function(lambda x: last(x).log_softmax(0)),
        (140, 9, 15, 3),
        "reduction",
    ),
    "short ragged rows": (function(lambda x: (x * 2).softmax(-1) + x), (7, 43, 19), "reduction"),
    "short ragged norms": (lambda: nn.LayerNorm(11), (333, 11), "reduction"),
    "few filters of an enlarged image": (
        lambda: nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(48, 3, 3, padding=1)),
        (2, 48, 9, 5),
        "gemm",
    ),
    "many tiny rows, in sets of four": (
        function(lambda x: x.sum(-1).t()),
        (300000, 4, 2),
        "reduction",
    ),
    "scans across a few channels": (function(lambda x: x.abs().cumsum(1)), (700, 45, 6), "scan"),
    "large transpose": (function(lambda x: x.t().contiguous()), (1103, 771), "elementwise"),
    "many short scans": (function(lambda x: x.abs().cumsum(1)), (16903, 19), "scan"),
    "scan": (function(lambda x: x.abs().cumsum(1) + 1), (3, 1001), "scan"),
    "long scan": (function(lambda x: x.abs().cumsum(1)), (2, 70001), "scan"),
    "softmax across memory, and a scan along it": (
        function(lambda x: x.log_softmax(1).abs().cumsum(2)),
        (9, 40, 232),
        "scan",
    ),
    "scan of columns": (function(lambda x: x.abs().cumsum(0)), (300, 40), "scan"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_layer_in_some_layout(compile_model, case, tmp_path):
    build, shape, family = CASES[case]
    torch.manual_seed(0)
    module, x = build().eval(), torch.randn(shape)
    torch.onnx.export(module, (x,), tmp_path / "model.onnx", input_names=["x"], dynamo=False)
    model = compile_model(tmp_path / "model.onnx")
    assert family is None or family in {kernel["family"] for kernel in model.plan["kernels"]}
    (result,) = model.run_apart({"x": x.numpy()}).values()
    assert error_of(result, module.double()(x.double()).detach().numpy()) < 1e-5


@pytest.mark.parametrize(
    ("build", "shape", "variant"),
    [
        (lambda: nn.Conv2d(16, 16, 3, padding=1, groups=2), (1, 16, 20, 32), "planar"),
        (lambda: nn.Sequential(Function(last), nn.AdaptiveMaxPool2d(1)), (3, 9, 8, 32), "a lane"),
    ],
)
def test_a_cpus_vectors_follow_the_memory_of_an_image(build, shape, variant):
    module, x = build().eval(), torch.randn(shape)
    model = frit.compile(module, (x,))
    (kernel,) = (kernel for kernel in model.plan["kernels"] if kernel["family"] != "elementwise")
    assert variant in kernel["variant"]
    torch.testing.assert_close(model(x), module(x))
