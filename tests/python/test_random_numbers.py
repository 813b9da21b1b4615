"""Random ops, under the backend and ahead of time."""

import copy
import math
import pickle
import subprocess
import sys
from ctypes import byref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import c_interface as c
import frit
from frit._torch.ops.randomness import kept_weights, uniform
from torch_models import Function
from training import needs_gpu, on_each_device, strictly

COUNT = 100_000


def assert_mean(samples, mean, deviation):
    """Within five standard errors."""
    assert abs(samples.double().mean() - mean) < 5 * deviation / math.sqrt(samples.numel())


@on_each_device
def test_kernels_draw_the_numbers_of_splitmix64(device):
    types = torch.float64, torch.float32, torch.bfloat16, torch.float16

    def function(seed):
        return [uniform(seed, [3, 50], dtype) for dtype in types]

    seed = torch.tensor(0, device=device)
    drawn = strictly(function)(seed)
    torch.testing.assert_close(drawn, function(seed), rtol=0, atol=0)
    assert drawn[0][0, 1].item() * 2**53 == 0xE220A8397B1DCDAF >> 11  # its first from a seed of 0
    assert all(numbers.max() < 1 for numbers in drawn)


@on_each_device
def test_draws_follow_manual_seed_and_are_fresh(device):
    compiled = strictly(lambda x: (torch.rand_like(x), torch.rand_like(x)))
    x = torch.empty(COUNT, device=device)
    torch.manual_seed(3)
    draws = torch.stack([*compiled(x), *compiled(x)])
    torch.manual_seed(3)
    assert torch.equal(torch.stack(compiled(x)), draws[:2])
    for numbers in draws:
        assert_mean(numbers, 0.5, math.sqrt(1 / 12))
    neighbours = torch.cat([draws, draws.roll(1, 1)])
    assert (neighbours.corrcoef().cpu() - torch.eye(8)).abs().max() < 5 / math.sqrt(COUNT)


@pytest.mark.full
@on_each_device
def test_distributions(device):
    def function(x):
        return (
            torch.randn(x.shape, device=x.device),
            torch.normal(x, 2.0),
            torch.empty_like(x).uniform_(-3, 1),
            torch.bernoulli(x),
            torch.empty_like(x).bernoulli_(0.9),
            torch.randint(-2, 5, x.shape, device=x.device),
            torch.randint_like(x, 2),
            torch.randperm(200, device=x.device),
        )

    x = torch.full([COUNT], 0.25, device=device)
    normal, shifted, flat, rare, common, integers, bits, order = strictly(function)(x)
    assert_mean(normal, 0, 1)
    assert_mean(normal**4, 3, math.sqrt(96))
    assert_mean((shifted - 0.25) ** 2, 4, math.sqrt(32))
    assert_mean(flat, -1, math.sqrt(16 / 12))
    assert_mean(rare, 0.25, 0.5)
    assert_mean(common, 0.9, 0.3)
    assert_mean(integers, 1, 2)
    assert integers.unique().tolist() == list(range(-2, 5))
    assert bits.unique().tolist() == [0, 1]
    assert order.tolist() != sorted(order.tolist()) == list(range(200))


@on_each_device
def test_dropout_saves_only_its_seed_and_drops_the_same_gradients(device):
    x = torch.ones(COUNT, device=device, requires_grad=True)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        y = strictly(lambda x: F.dropout(x, 0.2))(x)
    y.backward(torch.ones_like(y))
    assert [tensor.numel() for tensor in saved] == [1]
    assert y.unique().tolist() == [0, 1.25]
    assert_mean(y, 1, 0.5)
    assert torch.equal(x.grad, y)


@needs_gpu
def test_each_replay_of_a_cuda_graph_draws_afresh():
    compiled, x = strictly(lambda x: F.dropout(x, 0.5)), torch.ones(4096, device="cuda")
    compiled(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = compiled(x)

    def replayed(seed):
        torch.manual_seed(seed)
        return [graph.replay() or y.clone() for _ in range(2)]

    first, again = replayed(0), replayed(0)
    assert not torch.equal(*first)
    assert torch.equal(torch.stack(first), torch.stack(again))


def test_an_artifact_draws_from_its_state():
    module = Function(lambda x: (torch.rand_like(x), torch.rand_like(x)))
    x = torch.empty(COUNT)
    model = frit.compile(module, (x,))
    draws = torch.stack([*model(x), *model(x)])
    assert (draws.corrcoef() - torch.eye(4)).abs().max() < 5 / math.sqrt(COUNT)
    model.reset()
    assert torch.equal(torch.stack(model(x)), draws[:2])


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    folder = tmp_path_factory.mktemp("noise")
    frit.compile(Function(torch.rand_like), (torch.empty(8),), output=folder, name="model")
    return folder


def draws_of(model):
    return tuple(tuple(model(torch.empty(8)).tolist()) for _ in range(2))


def count_of_distinct(draws):
    return len({numbers for pair in draws for numbers in pair})


def test_loads_and_forks_draw_apart_and_follow_manual_seed(noise):
    def draws():
        torch.manual_seed(5)
        model = frit.load(noise)
        return [draws_of(x) for x in (model.fork(), model.fork(), frit.load(noise), model)]

    assert draws() == draws()
    assert count_of_distinct(draws()) == 8


def test_a_seed_fixes_the_numbers_of_a_model_and_its_forks(noise):
    model, other = frit.load(noise), frit.load(noise)
    model.seed(7), other.seed(np.int64(7))
    first = draws_of(model)
    assert first == draws_of(other)
    assert draws_of(model.fork()) == draws_of(model) != first
    model.reset(), other.seed(8)
    assert draws_of(model) == first
    assert count_of_distinct([first, draws_of(other)]) == 4
    with pytest.raises(frit.Error, match="a seed must be an integer"):
        model.seed(0.5)


def test_copies_and_pickles_draw_apart_unless_there_is_a_seed(noise):
    def draws_of_copies():
        saved = pickle.dumps(model)
        copies = [pickle.loads(saved), pickle.loads(saved), copy.deepcopy(model), model]
        return [draws_of(each) for each in copies]

    model = frit.load(noise)
    assert count_of_distinct(draws_of_copies()) == 8
    model.seed(3), draws_of(model)
    assert count_of_distinct(draws_of_copies()) == 2


@needs_gpu
def test_an_artifact_on_the_gpu_takes_a_seed_and_draws_afresh_in_a_graph():
    x = torch.empty(64, device="cuda")
    model = frit.compile(Function(torch.rand_like), (x,), target="cuda")
    assert not torch.equal(model.fork()(x), model.fork()(x))
    model.seed(1)
    expected = [model(x) for _ in range(2)]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(x)
    model.seed(1)
    assert not torch.equal(*expected)
    assert all(torch.equal(graph.replay() or y, numbers) for numbers in expected)


@pytest.mark.parametrize("start", ["pass", "import torch"])
def test_forked_processes_draw_apart_unless_they_have_a_seed(noise, start):
    script = f"""if True:
        import os, sys, numpy, frit
        {start}
        model, seeded = frit.load(sys.argv[1]), frit.load(sys.argv[1])
        seeded.seed(1)
        inputs = {{model.plan["entries"][0]["inputs"][0]["name"]: numpy.ones(8, "f")}}
        for _ in range(2):
            if os.fork() == 0:
                for each in model, model.fork(), frit.load(sys.argv[1]), seeded:
                    print(each.run(inputs)["output"].tobytes().hex(), flush=True)
                os._exit(0)
            os.wait()
    """
    lines = subprocess.check_output([sys.executable, "-c", script, noise]).split()
    assert (len(lines), len(set(lines)), lines[3]) == (8, 7, lines[7])


def test_states_in_c_draw_apart_unless_they_have_a_seed(noise):
    api = c.open_api(noise)
    model = c.load(api)
    contexts = [c.create_context(api, model) for _ in range(2)]
    state = np.ones(api.state_bytes(model), np.uint8)

    def draws_of_copies():
        for context in contexts * 2:
            own, y = state.copy(), np.zeros(8, "f")
            call = c.call_of([np.zeros(8, "f")], [y])
            call.state = own.ctypes.data
            c.check(api.run, context, byref(call))
            yield tuple(y)

    c.check(api.reset_state, model, state.ctypes.data, None)
    assert len(set(draws_of_copies())) == 4
    c.check(api.seed_state, model, state.ctypes.data, 0, None)
    in_python = frit.load(noise)
    in_python.seed(0)
    assert set(draws_of_copies()) == {draws_of(in_python)[0]}


def test_a_module_that_was_left_in_training_mode_gets_a_warning():
    x = torch.ones(64)
    with pytest.warns(UserWarning, match=r"module\.eval\(\)"):
        model = frit.compile(nn.Dropout(0.5), (x,))
    assert model(x).unique().tolist() == [0, 2]


def test_attention_drops_its_weights_independently():
    is_kept = kept_weights(torch.tensor(7), [4, 512, 512], 0.1)
    noise = (is_kept.double() - 0.9) / 0.3
    assert_mean(noise, 0, 1)
    for shifts in (0, 0, 1), (0, 1, 0), (1, 0, 0):
        assert_mean(noise * noise.roll(shifts, (0, 1, 2)), 0, 1)
    corners = noise[:, ::2, ::2] * noise[:, 1::2, ::2] * noise[:, ::2, 1::2] * noise[:, 1::2, 1::2]
    assert_mean(corners, 0, 1)
    for axis in 1, 2:
        assert noise.sum(axis).std() == pytest.approx(512**0.5, rel=0.1)
