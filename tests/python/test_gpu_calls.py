"""Calls with tensors that are on a GPU already: streams, capture, state and faults."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import frit
import small_models
from small_models import whole_numbers

pytestmark = pytest.mark.parametrize("target", ["cuda"])


def loaded(artifact):
    if artifact.where != "here":
        pytest.skip("it compiled, but PyTorch's tensors and streams need a real GPU")
    return artifact.loaded


def on_gpu(*shape, seed=0):
    return torch.tensor(whole_numbers(*shape, seed=seed), device="cuda")


def chain(x):
    return (x.double() @ x.double().T @ x.double()).float()


def test_queued_calls_follow_their_own_tensors(compile_model):
    model = loaded(compile_model(small_models.CHAIN))
    sizes = [3, 3, 200, 3, *range(1, 100), 3, 200]
    inputs = [on_gpu(rows, 16, seed=seed) for seed, rows in enumerate(sizes)]
    outputs = [model(x) for x in inputs]
    for x, y in zip(inputs, outputs, strict=True):
        assert torch.equal(y, chain(x))
    assert model.run({"x": inputs[0]})["y"].is_cuda
    assert isinstance(model.run({"x": whole_numbers(3, 16)})["y"], np.ndarray)
    assert model(inputs[0].cpu()).is_cpu


def test_calls_of_one_kernel_follow_pointers_that_recur_and_that_do_not(compile_model):
    artifact = compile_model(small_models.PAIR.replace("output smaller = %smaller", ""))
    assert len(artifact.plan["kernels"]) == 1
    model = loaded(artifact)
    inputs, one = [on_gpu(5, 3, seed=seed) for seed in range(12)], torch.ones(5, 3, device="cuda")
    for index in [0, 1] * 40 + list(range(12)) * 2 + [0] * 40:
        rows = 5 - index % 2
        x = inputs[index].neg_()[:rows]
        assert torch.equal(model(x, one[:rows]), x - 1)


def test_long_calls_of_one_kernel_overlap_and_stay_in_order(compile_model):
    length = 1 << 22
    source = f"""frit 1
        entry main {{
          %x = input f32[{length}] name="x"
          %flipped = reindex(%x) f32[{length}] indices=[{length - 1}-$0]
          %y = negate(%flipped)
          output y = %y
        }}"""
    model = loaded(compile_model(source))
    x = y = torch.arange(length, device="cuda", dtype=torch.float32)
    for _ in range(41):
        y = model(y)
    assert torch.equal(y, -x.flip(0))


def test_calls_are_ordered_on_the_current_stream(compile_model):
    model = loaded(compile_model(small_models.CHAIN))
    sources = [on_gpu(256, 16, seed=seed) for seed in range(4)]
    streams = [torch.cuda.Stream() for _ in sources]
    torch.cuda.synchronize()
    results = []
    for source, stream in zip(sources, streams, strict=True):
        with torch.cuda.stream(stream):
            x = torch.zeros_like(source)
            torch.cuda._sleep(5_000_000)
            results.append(model(x.copy_(source)).clone())
    torch.cuda.synchronize()
    for source, result in zip(sources, results, strict=True):
        assert torch.equal(result, chain(source))


def test_the_streams_of_two_threads_are_ordered_though_they_have_one_handle(compile_model):
    model = loaded(compile_model(small_models.CHAIN))
    x, per_thread = on_gpu(256, 16), torch.cuda.ExternalStream(2)

    def call(cycles):
        with torch.cuda.stream(per_thread):
            torch.cuda._sleep(cycles)
            slept = per_thread.record_event()
            y = model(x)
            return y, slept, per_thread.record_event()

    with ThreadPoolExecutor(1) as other:
        for _ in range(3):  # Loading a kernel, or allocating, would wait for the GPU.
            call(1), other.submit(call, 1).result()
        torch.cuda.synchronize()
        first, slept, _ = call(500_000_000)
        second, _, ended = other.submit(call, 1).result()
        ended.synchronize()
        assert slept.query()
    assert torch.equal(first, chain(x)) and torch.equal(second, first)


def test_call_can_be_captured_and_replayed_after_the_arena_grows(compile_model):
    model = loaded(compile_model(small_models.CHAIN))
    x = on_gpu(5, 16)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = model(x)
    large = on_gpu(256, 16)
    assert torch.equal(model(large), chain(large))
    for seed in (1, 2):
        x.copy_(on_gpu(5, 16, seed=seed))
        graph.replay()
        assert torch.equal(y, chain(x))


def test_fault_is_reported_once_at_the_next_wait(compile_model):
    model = loaded(compile_model(small_models.LOOKUP))
    model(torch.tensor([7], device="cuda"))
    with pytest.raises(frit.Error, match="index is out of range"):
        model.wait()
    assert model(torch.tensor([-1], device="cuda")).item() == 5
    model.wait()


def test_state_is_forked_and_reset(compile_model, tmp_path):
    path = small_models.save(tmp_path, small_models.COUNTER, small_models.COUNTER_WEIGHTS)
    model = loaded(compile_model(path))
    ones = torch.ones(4, device="cuda")
    model(ones)
    other = model.fork()
    model.reset()
    assert (model(ones)[0].item(), other(ones)[0].item()) == (11, 12)


def test_inputs_must_be_in_one_place(compile_model):
    model = loaded(compile_model(small_models.PAIR))
    with pytest.raises(frit.Error, match="input 'b' is on the host, unlike"):
        model(on_gpu(2, 3), on_gpu(2, 3).cpu())


def test_fault_is_reported_once_by_the_next_call(compile_model):
    model = loaded(compile_model(small_models.LOOKUP))
    good = torch.tensor([-1], device="cuda")
    model(torch.tensor([7], device="cuda"))
    torch.cuda.synchronize()
    with pytest.raises(frit.Error, match="index is out of range"):
        model(good)
    assert model(good).item() == 5
    model.wait()
