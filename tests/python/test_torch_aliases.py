"""Tensors that share memory, where one of them is mutated."""

import pytest
import torch
from torch import nn

import frit
from torch_models import Function
from training import strictly

pytestmark = pytest.mark.filterwarnings("ignore:A graph runs in eager")


def add_then_multiply(a, b):
    a += 1
    return a * b


def rotate(a, b, c):
    first = a.clone()
    a.copy_(b)
    b.copy_(c)
    c.copy_(first * 2)
    return first, b


def test_inputs_that_overlap_a_mutated_one_are_refused_ahead_of_time():
    model = frit.compile(Function(add_then_multiply), (torch.ones(4), torch.ones(4)))
    x = torch.arange(8.0)
    for a, b in (x[:4], x[:4]), (x[:4], x[3:7]), (x[::2], x[4:]), (x[:4], x.numpy()[2:6]):
        with pytest.raises(
            frit.Error, match="'inputs_0', which shares memory with input 'inputs_1'"
        ):
            model(a, b)
    assert x.tolist() == list(range(8))
    assert model(x[::2], x[1::2]).tolist() == [1, 9, 25, 49]
    assert model(x[:4], x[4:]).tolist() == [10, 10, 28, 28]


@pytest.mark.parametrize("starts", [[4, 2, 0, 4], [1, 3, 4]], ids=["apart first", "shared first"])
def test_the_backend_follows_eager_however_inputs_overlap(starts):
    compiled = strictly(add_then_multiply)
    for start in starts:
        ours, theirs = torch.arange(8.0), torch.arange(8.0)
        result = compiled(ours[:4], ours[start : start + 4])
        expected = add_then_multiply(theirs[:4], theirs[start : start + 4])
        torch.testing.assert_close((result, ours), (expected, theirs))


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("counts", torch.zeros(4))

    def forward(self, x):
        self.counts += 1
        return x * 2


def test_the_backend_sees_an_input_that_is_a_view_of_a_buffer():
    module = Counter()
    compiled = strictly(module)
    assert compiled(torch.ones(4)).tolist() == [2] * 4
    assert compiled(module.counts[:]).tolist() == [4] * 4


class Windowed(Counter):
    def __init__(self, window):
        super().__init__()
        self.register_buffer("window", window(self.counts))

    def forward(self, x):
        return super().forward(x) + self.window.sum()


@pytest.mark.parametrize("window", [lambda x: x[1:3], torch.detach], ids=["part", "whole"])
def test_buffers_that_overlap_a_mutated_one_are_refused_ahead_of_time(window):
    module, x = Windowed(window), torch.ones(4)
    with pytest.raises(frit.Error, match="mutates a tensor that shares memory with another"):
        frit.compile(module, x)


def test_a_module_may_not_hold_a_part_of_anothers_state():
    counter, reader = Counter(), nn.Linear(4, 2)
    reader.bias.data = counter.counts[1:3]
    with pytest.raises(frit.Error, match="'count.counts', which shares memory with 'read.bias'"):
        frit.compile(
            {"count": counter, "read": reader}, dict.fromkeys(["count", "read"], torch.ones(4))
        )


@pytest.mark.parametrize("route", ["backend", "ahead"])
def test_inputs_may_take_each_others_values(route):
    ours, theirs = ([torch.full([3], float(k)) for k in (1, 2, 3)] for _ in range(2))
    model = strictly(rotate) if route == "backend" else frit.compile(Function(rotate), tuple(ours))
    for _ in range(2):
        torch.testing.assert_close((model(*ours), ours), (rotate(*theirs), theirs))
