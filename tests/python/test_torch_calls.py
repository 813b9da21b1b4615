"""Calls with torch tensors. From the second on, they take the extension's own path."""

import os
import subprocess
import sys
import threading

import pytest
import torch
from torch import nn

import frit
from torch_models import Function, seeded


@pytest.fixture(scope="module")
def model():
    axes = {"inputs_0": {0: "rows"}, "inputs_1": {0: "rows"}}
    module = Function(lambda x, flags: (x * 2, x.sum() + flags.sum()))
    model = frit.compile(module, inputs_of(2), dims={"rows": (1, 64)}, dynamic_axes=axes)
    model(*inputs_of(2))
    return model


def inputs_of(rows):
    return torch.randint(9, (rows, 3)).float(), torch.rand(rows) < 0.5


def check(model, x, flags):
    torch.testing.assert_close(model(x, flags), (x * 2, x.sum() + flags.sum()), check_stride=False)


def test_the_usual_call_runs_next_to_no_python(model):
    inputs, functions = inputs_of(5), []
    sys.setprofile(lambda frame, event, _: event == "call" and functions.append(frame.f_code))
    model(*inputs)
    sys.setprofile(None)
    assert not {"dense", "flatten", "_call_on_any_arrays"} & {code.co_name for code in functions}


def test_shapes_may_change_and_outputs_are_never_reused(model):
    given = [inputs_of(rows) for rows in (4, 4, 1, 64, 4)]
    results = [model(*inputs)[0] for inputs in given]
    torch.testing.assert_close(results, [x * 2 for x, _ in given], check_stride=True)
    assert results[0].resize_(100).shape == (100,)


class Subclass(torch.Tensor):
    pass


def test_any_tensor_has_its_own_values(model):
    x, flags = inputs_of(3)
    for other in (x.T, x[:1].expand(3, 3), torch._neg_view(x), torch.cat([x, x * 3])[3:]):
        check(model, other, flags)
    for same in (nn.Parameter(x), x.as_subclass(Subclass), x.numpy()):
        torch.testing.assert_close(model(same, flags)[0], x * 2)


def test_refusals_name_the_input_and_spoil_nothing(model):
    x, flags = inputs_of(3)
    for wrong, message in [
        (x.double(), "'inputs_0' must have type f32, but has f64"),
        (x.cfloat(), "'inputs_0' has type torch.complex64"),
        (x[None], "must have rank 2"),
        (x[:2], "'inputs_1' has shape"),
        (x.to("meta"), "must be a dense tensor"),
        (x.to_sparse(), "must be a dense tensor"),
        ([1.0], "must be a NumPy array"),
    ]:
        with pytest.raises(frit.Error, match=message):
            model(wrong, flags)
        check(model, x, flags)


def test_each_type_passes():
    names = ["bool", "int8", "int16", "int32", "int64", "uint8", "half", "bfloat16", "double"]
    inputs = [torch.tensor([0, 1, 1]).to(getattr(torch, name)) for name in names]
    model = frit.compile(Function(lambda *inputs: [x.flip(0) for x in inputs]), inputs)
    for _ in range(2):
        torch.testing.assert_close(model(*inputs), [x.flip(0) for x in inputs])


def test_threads_may_share_a_model_at_different_shapes(model):
    passed = []

    def work(rows):
        inputs = inputs_of(rows)
        passed.append(all(torch.equal(model(*inputs)[0], inputs[0] * 2) for _ in range(500)))

    threads = [threading.Thread(target=work, args=(rows,)) for rows in (1, 7, 64)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert passed == [True] * 3


def test_the_gil_is_released_while_a_model_runs():
    x = torch.randn(512, 512)
    model = frit.compile(Function(lambda x: x @ x), x)
    model(x)
    start, started = threading.Lock(), []
    start.acquire()
    other = threading.Thread(target=lambda: started.append(start.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # Now only a release lets the other thread go on.
    try:
        other.start()
        start.release()
        # Freeing a tensor would release the GIL too.
        results = [model(x) for _ in range(50) if not started]
        assert results and started
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.full
def test_frit_uses_the_threads_of_pytorch(tmp_path):
    frit.compile(seeded(lambda: nn.Linear(512, 512)), torch.ones(512, 512), output=tmp_path)
    code = """if True:
        import os, re, sys, frit, torch
        def threads():
            return set(os.listdir("/proc/self/task"))
        model, x = frit.load(sys.argv[1]), torch.zeros(1).expand(512, 512)
        torch.set_num_threads(1)
        x, before = x.contiguous(), threads()
        model(x), model(x)
        assert threads() == before
        torch.set_num_threads(3)
        before = threads()
        model(x)
        shared = threads()
        assert len(shared - before) == 2
        x.exp(), model(x)
        assert threads() == shared
        assert len(set(re.findall(r"\\S*lib[gi]?omp\\S*", open("/proc/self/maps").read()))) == 1
    """
    # Loading takes OpenMP's default, and would start threads before any is counted.
    alone = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True, env=alone)
