"""A value that eager refuses is refused, and one that it takes is taken."""

import pytest
import torch
import torch.nn.functional as F
from torch import tensor

import frit
from harness import has_gpu
from torch_models import Function

GRID = torch.arange(12.0).reshape(4, 3)
INDEX, DIVISOR, DOMAIN = "index is out of range", "divided by zero", "outside the domain"


def in_place(grid, at):
    return grid.clone().index_copy_(0, at, grid[:2])


def asserting(grid, at):
    torch._assert_async(at.sum() > 0)
    return grid + 1


def unpool(grid, at):
    return F.max_unpool1d(grid[None, :2, :1], at.view(1, 2, 1), 2)


# A function of GRID and a vector; a vector that it takes; one that it refuses; the fault's words.
CASES = {
    "embedding": (lambda x, at: F.embedding(at, x), [3, 0], [3, -1], INDEX),
    "unread row": (lambda x, at: F.embedding(at, x)[0], [3, 0], [3, -1], INDEX),
    "unread item": (lambda x, at: x[at][0], [3, -4], [3, 4], INDEX),
    "one of two axes": (lambda x, at: x[at[:1], at[1:]], [0, -3], [0, 3], INDEX),
    "scatter_add": (lambda x, at: x.scatter_add(0, at[None], x), [1, 2], [1, -2], INDEX),
    "index_add": (lambda x, at: x.index_add(0, at, x[:2]), [1, 1], [1, -1], INDEX),
    "index_copy_": (in_place, [1, 2], [1, -1], INDEX),
    "index_fill": (lambda x, at: x.index_fill(0, at, 9), [1, -1], [1, -5], INDEX),
    "max_unpool": (unpool, [1, 0], [2, 0], INDEX),
    "offsets": (lambda x, at: F.embedding_bag(at * 0, x, at), [0, 1], [0, 3], INDEX),
    "label": (lambda x, at: F.cross_entropy(x[:2], at), [2, -100], [2, -1], INDEX),
    "one_hot": (lambda x, at: F.one_hot(at, 3), [0, 2], [0, -1], INDEX),
    "unpicked": (lambda x, at: torch.where(at != 0, 7 // at, 0), [2, -2], [2, 0], DIVISOR),
    "fmod": (lambda x, at: x[0, :2].long().fmod(at), [2, -2], [2, 0], DIVISOR),
    "bce": (lambda x, at: F.binary_cross_entropy(at / 4, x[0, :2]), [1, 2], [1, 5], DOMAIN),
    "bernoulli": (lambda x, at: at.float().bernoulli(), [0, 1], [0, 2], DOMAIN),
    "assertion": (asserting, [0, 1], [0, 0], "assertion"),
}
QUICK = {"unread row", "index_copy_", "one_hot", "unpicked", "assertion"}


def by_backend(function):
    torch.compiler.reset()
    return torch.compile(function, backend="frit", options={"fallback": False})


@pytest.mark.parametrize("route", ["ahead of time", "backend"])
@pytest.mark.parametrize(
    "case",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.full) for name in CASES],
)
def test_a_call_fails_where_eager_does(case, route):
    function, good, bad, words = CASES[case]
    good, bad = tensor(good), tensor(bad)
    with pytest.raises((IndexError, RuntimeError)):
        function(GRID, bad)
    is_backend = route == "backend"
    model = by_backend(function) if is_backend else frit.compile(Function(function), (GRID, good))
    with pytest.raises(frit.Error, match=words) as caught:
        model(GRID, bad)
    assert isinstance(caught.value, IndexError) == (words == INDEX)
    torch.testing.assert_close(model(GRID, good), function(GRID, good))


WRITES = {
    "index_copy_": lambda cache, at: cache.index_copy_(0, at, cache.new_ones(2, 3)),
    "index_add_": lambda cache, at: cache.index_add_(0, at, cache.new_ones(2, 3)),
    "scatter_": lambda cache, at: cache.scatter_(0, at[:, None].expand(2, 3), 1.0),
}


@pytest.mark.parametrize("write", WRITES)
def test_nothing_is_written_at_an_index_that_is_refused(write):
    device = "cuda" if has_gpu() else "cpu"
    cache, compiled = torch.zeros(4, 3, device=device), by_backend(WRITES[write])
    with pytest.raises(IndexError):
        compiled(cache, tensor([-1, 4], device=device))
        cache.cpu()  # A GPU's fault is raised by the first call after it has run.
        compiled(torch.zeros_like(cache), tensor([0, 1], device=device))
    assert not cache.any()


def test_a_negative_label_fails_a_training_step():
    loss = by_backend(F.cross_entropy)
    logits = GRID.clone().requires_grad_()
    loss(logits, tensor([0, 1, -100, 2])).backward()
    assert not logits.grad[2].any()
    with pytest.raises(IndexError):
        loss(logits, tensor([0, 1, -1, 2]))


def test_a_check_whose_elements_are_all_read_takes_no_kernel():
    ids = tensor([[0, 1], [2, 3]])
    model = frit.compile(Function(lambda x, at: F.embedding(at, x) * 2), (GRID, ids))
    assert len(model.plan["kernels"]) == 1


@pytest.mark.skipif(not has_gpu(), reason="it needs a GPU")
def test_on_a_gpu_the_next_call_of_any_graph_reports_the_fault():
    look_up, other = by_backend(F.embedding), torch.compile(torch.sin, backend="frit")
    grid, good = GRID.cuda(), tensor([0, 3], device="cuda")
    other(grid)
    for later in (lambda: look_up(good, grid), lambda: other(grid)):
        look_up(good + 1, grid)
        torch.cuda.synchronize()
        with pytest.raises(IndexError):
            later()
        assert torch.equal(look_up(good, grid), grid[good])


@pytest.mark.skipif(not has_gpu(), reason="it needs a GPU")
def test_on_a_gpu_no_optimiser_steps_after_a_fault():
    weights = [torch.nn.Parameter(GRID.cuda()) for _ in range(2)]
    for weight in weights:
        weight.grad = torch.ones_like(weight)
    step = by_backend(torch.optim.SGD(weights, lr=1.0, foreach=True).step)
    step()
    torch.compile(F.embedding, backend="frit")(tensor([4], device="cuda"), GRID.cuda())
    torch.cuda.synchronize()
    with pytest.raises(IndexError):
        step()
    assert torch.equal(weights[0].cpu(), GRID - 1)
