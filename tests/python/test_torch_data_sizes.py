"""Sizes that a module's data decide, against eager."""

import pytest
import torch
import torchvision
from torch import nn

import frit
from torch_models import Function


def first_rows(x):
    count = (x[:, 0] > 0).sum().item()
    torch._check(count >= 0)
    torch._check(count <= x.shape[0])
    return x[:count].cumsum(0), count


def doubled_where_positive(x):
    y = x.clone()
    y[x[:, 0] > 0] = x[x[:, 0] > 0] * 2
    return y


def repeated(x):
    return x.repeat_interleave((x[:, 0] * 2).long().clamp(0, 3), 0)


def counted_up_to(x):
    return torch.arange(x.abs().max().long().clamp(0, 9).item()).sin()


def case(name, function, full=True):
    return pytest.param(function, id=name, marks=[pytest.mark.full] if full else [])


@pytest.mark.parametrize(
    "function",
    [
        case("mask", lambda x: x[x > 0].exp()),
        case("rows", lambda x: (x[x[:, 0] > 0] @ x.T).softmax(1), full=False),
        case("mean", lambda x: x[x[:, 0] > 0].sum(0) / 2),
        case("nonzero", lambda x: (x > 0).nonzero()),
        case("where", lambda x: torch.where(x > 1)),
        case("select", lambda x: x.masked_select(x[:1] < 0)),
        case("item", first_rows, full=False),
        case("from-item", lambda x: x[x[:, 0].argmax().item() :] * 2),
        case("put", doubled_where_positive),
        case("repeat", repeated, full=False),
        case("arange", counted_up_to),
        case("unique", lambda x: x.round().unique(return_inverse=True, return_counts=True)),
        case("unique-rows", lambda x: x.sign()[:, :2].unique(dim=0, return_counts=True)),
        case("consecutive", lambda x: x.sign().unique_consecutive(return_counts=True)),
        case("bincount", lambda x: x.flatten().long().clamp(0, 5).bincount()),
    ],
)
def test_one_artifact_for_all_data(function):
    compiled = frit.compile(
        Function(function),
        (torch.ones(4, 6),),
        dims={"n": (2, 300)},
        dynamic_axes={"inputs_0": {0: "n"}},
    )
    torch.manual_seed(0)
    for x in torch.randn(5, 6), torch.randn(257, 6), -torch.ones(2, 6), torch.ones(3, 6):
        torch.testing.assert_close(compiled(x), function(x))


def boxes_within(count, size):
    corners = torch.rand(count, 2) * size
    return torch.cat([corners, corners + 1 + torch.rand(count, 2) * size / 2], 1)


def test_suppression():
    def kept(boxes, scores):
        order = torchvision.ops.nms(boxes, scores, 0.3)
        return order, boxes[order]

    torch.manual_seed(0)
    compiled = frit.compile(
        Function(kept),
        (boxes_within(9, 10), torch.rand(9)),
        dims={"n": (1, 2000)},
        dynamic_axes={"inputs_0": {0: "n"}, "inputs_1": {0: "n"}},
    )
    alike = boxes_within(1, 10).repeat(5, 1)
    for boxes in boxes_within(1, 10), alike, boxes_within(128, 50), boxes_within(1500, 200):
        scores = torch.rand(len(boxes))
        torch.testing.assert_close(compiled(boxes, scores), kept(boxes, scores))


@pytest.mark.parametrize(("samples", "aligned"), [(2, False), (-1, True)])
def test_regions_of_interest(samples, aligned):
    def pooled(x, regions):
        return torchvision.ops.roi_align(x, regions, (3, 4), 0.5, samples, aligned)

    torch.manual_seed(0)
    x = torch.randn(2, 5, 11, 14)
    regions = torch.cat([torch.randint(2, (7, 1)), boxes_within(7, 30) - 4], 1)
    torch.testing.assert_close(
        frit.compile(Function(pooled), (x, regions))(x, regions), pooled(x, regions)
    )


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros([]))

    def forward(self, count):
        self.total += 1
        return torch.arange(count.item()) + self.total


def test_a_size_with_no_bound_is_asked_for_by_name():
    with pytest.raises(frit.Error, match=r"nothing in the model bounds it.*--dim u0=0\.\.4096"):
        frit.compile(Counter(), (torch.tensor(3),))


def test_a_call_past_its_bound_fails_and_leaves_the_state():
    compiled = frit.compile(Counter(), (torch.tensor(3),), dims={"u0": (0, 8)})
    assert compiled(torch.tensor(2)).tolist() == [1, 2]
    with pytest.raises(frit.Error, match=r"make dimension 'u0' 9, but .* compiled for 0\.\.8"):
        compiled(torch.tensor(9))
    assert compiled(torch.tensor(8)).tolist() == list(range(2, 10))


def test_a_broken_promise_about_a_size_fails_the_call():
    def at_most_three(x):
        picked = x[x > 0]
        torch._check(picked.shape[0] <= 3)
        return picked

    compiled = frit.compile(Function(at_most_three), (torch.ones(5),))
    assert compiled(torch.arange(5.0) - 2).tolist() == [1, 2]
    with pytest.raises(frit.Error, match="<= 3"):
        compiled(torch.ones(5))


def test_sizes_that_do_not_depend_on_each_other_are_read_in_one_wait():
    compiled = frit.compile(Function(lambda x: (x[x > 0], x[x < 0])), (torch.ones(5),))
    (sequence,) = compiled.plan["program"]["entries"][0]["flow"]["sequences"]
    assert [list(control) for control in sequence["controls"]] == [["bind_dim"]] * 2


def test_suppression_of_no_boxes():
    def confident(boxes, scores):
        return torchvision.ops.nms(boxes[scores > 0.5], scores[scores > 0.5], 0.3)

    boxes = boxes_within(9, 10)
    compiled = frit.compile(Function(confident), (boxes, torch.ones(9)))
    for scores in torch.zeros(9), torch.linspace(0, 1, 9):
        torch.testing.assert_close(compiled(boxes, scores), confident(boxes, scores))
