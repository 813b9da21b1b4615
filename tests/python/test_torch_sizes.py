"""Sizes that vary under the backend, of which only Dynamo's guards know something."""

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo.utils import counters

from training import gradients_of, leaves, strictly


def patches(x):
    return x.view(3, -1, 4).softmax(-1)


def patches_after_a_token(x):
    return patches(x[:, 1:].contiguous()) * x[:, :1, None]


def windows(x):
    batch, height, width, channels = x.shape
    split = x.view(batch, height // 4, 4, width // 2, 2, channels)
    return split.transpose(2, 3).reshape(-1, 8, channels).softmax(1)


def pairs_if_even(x):
    """Its guard is an inequality."""
    return x if x.shape[0] % 2 > 0 else x[::2] * x[1::2]


def patches_up_to_a_limit(x):
    return patches(x) if x.shape[1] <= 32 else x


def gather(x, scores):
    return x.gather(1, scores.argmax(1, keepdim=True)) * scores


def scatter(x, scores, source):
    return x.scatter_add(1, scores.argmax(1, keepdim=True), source) * scores


def case(name, function, shapes, full=True):
    return pytest.param(function, shapes, id=name, marks=[pytest.mark.full] if full else [])


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        case("patches", patches, lambda n: [(3, 4 * n)], full=False),
        case("token", patches_after_a_token, lambda n: [(3, 4 * n + 1)]),
        case("windows", windows, lambda n: [(2, 4 * n, 2 * n + 2, 3)]),
        case("even", pairs_if_even, lambda n: [(2 * n, 3)]),
        case("limit", patches_up_to_a_limit, lambda n: [(3, 48 - 4 * n)]),
        case("halves", lambda x: torch.mul(*x.chunk(2, -1)), lambda n: [(3, 2 * n)]),
        case("groups", lambda x: F.group_norm(x, 2), lambda n: [(3, 2 * n, 5)]),
        case("gather", gather, lambda n: [(n, 20), (n, 20)], full=False),
        case("scatter", scatter, lambda n: [(n, 20), (n, 20), (n, 1)]),
    ],
)
def test_one_symbolic_graph_serves_both_passes(function, shapes):
    compiled = strictly(function)
    counters.clear()
    for n in 4, 5, 8, 7:
        inputs = leaves(*shapes(n))
        torch.testing.assert_close(compiled(*inputs), function(*inputs))
        torch.testing.assert_close(*(gradients_of(f, inputs, inputs) for f in (compiled, function)))
    assert counters["stats"]["unique_graphs"] == 2


def rows_of_a_width(x, like):
    return x.view(-1, like.shape[0]).softmax(-1) * like


def cropped(x, like):
    return F.pad(x, (1, like.shape[0] - x.shape[1] - 1)) * like


def gather_of_fewer_rows(x, scores):
    return x.gather(1, scores.argmax(1, keepdim=True)) * scores


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        case("divisor", rows_of_a_width, lambda n: [(n * (n + 2),), (n,)], full=False),
        case("negative-padding", cropped, lambda n: [(3, 2 * n + 5), (n,)]),
        case("fewer-rows", gather_of_fewer_rows, lambda n: [(2 * n + 1, 20), (n, 20)], full=False),
    ],
)
def test_what_only_guards_say_of_two_sizes(function, shapes):
    test_one_symbolic_graph_serves_both_passes(function, shapes)


@pytest.mark.full
def test_a_size_between_the_steps_that_were_seen_is_compiled_again():
    def function(x):
        return x.cumsum(0) if x.shape[0] % 2 * (x.shape[0] - 41) == 0 else -x

    compiled = strictly(function, dynamic=True)
    for length in 10, 12, 41, 3, 8:
        x = torch.randn(length)
        torch.testing.assert_close(compiled(x), function(x))
