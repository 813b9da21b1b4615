"""Each kind of layer's gradients, through the backend with fallback off."""

import functools

import pytest
import torch
import torch.nn.functional as F

from training import assert_gradients_match, leaves, on_each_device, strictly

pytestmark = on_each_device


def embedding(table, **options):
    ids = torch.tensor([[3, 0, 3], [1, 3, 2]], device=table.device)
    return F.embedding(ids, table, **options)


def cross_entropy(logits, weighted=False, **options):
    targets = torch.tensor([2, -100, 0, 2], device=logits.device)
    weights = torch.arange(1, 6, device=logits.device).to(logits) if weighted else None
    return F.cross_entropy(logits, targets, weights, **options)


def lone_loss(x):
    return F.nll_loss(
        x, torch.tensor(2, device=x.device), torch.arange(1, 6).to(x), reduction="sum"
    )


def take(x, places):
    return x.take(torch.tensor(places, device=x.device))


def channels_last_mean(x):
    """PyTorch restrides the result in place."""
    return F.adaptive_avg_pool2d(x.contiguous(memory_format=torch.channels_last), 1)


def masked_scatter(x, source):
    return x.masked_scatter(torch.arange(x.shape[-1], device=x.device) % 3 == 1, source)


def case(name, function, *shapes, full=True, **options):
    marks = [pytest.mark.full] if full else []
    return pytest.param(functools.partial(function, **options), shapes, id=name, marks=marks)


IMAGE = 2, 4, 7, 8

CASES = [
    case("strided", F.conv2d, IMAGE, (6, 4, 3, 2), (6,), stride=2, padding=(1, 0), full=False),
    case("phases", F.conv2d, (2, 8, 7, 8), (6, 8, 3, 4), stride=2, padding=1),
    case("grouped", F.conv2d, IMAGE, (6, 2, 2, 3), dilation=2, padding=3, groups=2),
    case("line", F.conv1d, (2, 3, 11), (4, 3, 2), stride=4),
    case(
        "transposed",
        F.conv_transpose2d,
        *(IMAGE, (4, 3, 3, 2), (6,)),
        stride=(2, 1),
        padding=1,
        output_padding=1,
        dilation=2,
        groups=2,
    ),
    case("max", F.max_pool2d, IMAGE, kernel_size=3, stride=2, padding=1, full=False),
    case("max_3d", F.max_pool3d, IMAGE, kernel_size=2, ceil_mode=True),
    case("mean", F.avg_pool2d, IMAGE, kernel_size=3, stride=2, padding=1, ceil_mode=True),
    case("mean_inside", F.avg_pool2d, IMAGE, kernel_size=3, padding=1, count_include_pad=False),
    case("mean_gaps", F.avg_pool3d, IMAGE, kernel_size=2, stride=3, divisor_override=5),
    case("adaptive", F.adaptive_avg_pool2d, IMAGE, output_size=(3, 11)),
    case("adaptive_max", F.adaptive_max_pool2d, IMAGE, output_size=(3, 11), full=False),
    case("adaptive_max_3d", F.adaptive_max_pool3d, IMAGE, output_size=(2, 4, 3)),
    case(
        "unfold",
        F.unfold,
        IMAGE,
        kernel_size=(2, 3),
        dilation=2,
        padding=1,
        stride=(1, 2),
        full=False,
    ),
    case("channels_last_mean", channels_last_mean, IMAGE, full=False),
    case("strides", torch.as_strided, (30,), size=(3, 4), stride=(1, 7), storage_offset=2),
    case("embedding", embedding, (5, 24), padding_idx=1, full=False),
    case("embedding_by_frequency", embedding, (5, 3), scale_grad_by_freq=True),
    case("cross_entropy", cross_entropy, (4, 5), full=False),
    case("weighted_entropy", cross_entropy, (4, 5), weighted=True, reduction="none"),
    case("lone_loss", lone_loss, (5,)),
    case("take", take, (3, 4), places=[[11, -2], [0, 11]]),
    case("take_one", take, (3, 4), places=-5),
    case("masked_scatter", masked_scatter, (2, 7), (3, 2)),
    case("diagonal", torch.diagonal, IMAGE, offset=-2, dim1=-1, dim2=1),
    case("edges", F.pad, IMAGE, pad=(3, -1, 0, 2), mode="replicate"),
    case("slices", lambda x: x[1:, :, -5:-1] * x[:1, :, 2:6], IMAGE),
    case("steps", lambda x: x[:, 1::2, 2::3, :-1:4], IMAGE),
    case("empty_slice", lambda x: x[:, 9:].sum() + x[:, 3:1].sum(), IMAGE),
    case("sign", torch.sgn, (5,)),
    case("softmax", F.softmax, (3, 20, 2), dim=1),
    case("layer_norm", lambda x, *affine: F.layer_norm(x, [7, 8], *affine), IMAGE, (7, 8), (7, 8)),
    case("rms_norm", lambda x, scale: F.rms_norm(x, [8], scale, 1e-5), IMAGE, (8,)),
    case("group_norm", lambda x, *affine: F.group_norm(x, 2, *affine), IMAGE, (4,), (4,)),
    case("batch_norm", lambda x, *xs: F.batch_norm(x, None, None, *xs, True), IMAGE, (4,), (4,)),
]


@pytest.mark.parametrize(("function", "shapes"), CASES)
def test_gradients(function, shapes, device):
    assert_gradients_match(function, *leaves(*shapes, device=device))


@pytest.mark.full
def test_one_backward_graph_serves_every_batch_and_image(device):
    def function(x, filters):
        return F.avg_pool2d(F.max_pool2d(F.conv2d(x, filters, stride=2), 2), 2, 1)

    compiled = strictly(function)
    for shape in (2, 3, 12, 13), (4, 3, 14, 11), (5, 3, 11, 16):
        inputs = leaves(shape, (4, 3, 3, 3), device=device)
        assert_gradients_match(function, *inputs, compiled=compiled)
