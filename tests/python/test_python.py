"""The `frit` package."""

import os
import shutil
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import torch
from numpy.testing import assert_array_equal

import frit
import harness
import onnx_models
import small_models
from small_models import linear, linear_weights, whole_numbers


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linear")
    return small_models.build(folder, small_models.LINEAR, linear_weights())


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return frit.compile(small_models.save(tmp_path_factory.mktemp("pair"), small_models.PAIR))


def run_python(script, **options):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.check_output(command, text=True, timeout=120, **options)


def test_compile_takes_the_commands_options(tmp_path):
    graph = "(float[n, m] x) => (float[n, m] y) { t = Add(x, b)\n y = Relu(t) }"
    path = onnx_models.save(onnx_models.parse(graph, b=np.float32([1, 2, 3])), tmp_path)
    dims = {"n": (1, 4), "m": 3}
    model = frit.compile(path, dims=dims)
    assert len(model.plan["kernels"]) == 1
    assert model.run({"x": np.float32([[-5, 0, 1]])})["y"].tolist() == [[0, 2, 4]]

    options = {"name": "net", "arch": ["avx2"], "no_fuse": True, "dump": tmp_path / "dump"}
    plan = frit.compile(str(path), dims=dims, output=tmp_path / "out", **options).plan
    assert (plan["name"], plan["architectures"], len(plan["kernels"])) == ("net", ["avx2"], 2)
    assert frit.load(tmp_path / "out").plan == plan
    assert (tmp_path / "dump" / "model.frit").exists()


def test_compile_refusals(tmp_path):
    path = small_models.save(tmp_path, small_models.LINEAR)
    with pytest.raises(frit.Error, match="^cannot read -missing.frit"):
        frit.compile("-missing.frit")
    with pytest.raises(frit.Error, match="no target 'tpu'"):
        frit.compile(path, target="tpu")
    with pytest.raises(frit.Error, match="must be the path"):
        frit.compile(3)
    with pytest.raises(frit.Error, match="takes no example_inputs"):
        frit.compile(path, [np.zeros(1)])
    with pytest.raises(frit.Error, match="must be a size or"):
        frit.compile(path, dims={"n": (1, 2, 3)})


def test_model_without_weights_has_a_plan_but_cannot_run(tmp_path):
    model = frit.compile(small_models.save(tmp_path, small_models.LINEAR), output=tmp_path / "out")
    assert len(model.plan["kernels"]) == 1
    with pytest.raises(frit.Error, match="has no weights"):
        model.run({"x": whole_numbers(1, 8)})
    with pytest.raises(frit.Error, match="has no weights"):
        frit.load(tmp_path / "out")


def test_compiling_into_a_loaded_folder_gives_the_new_model_and_keeps_the_old(tmp_path):
    models = [
        frit.compile(small_models.save(tmp_path, text), output=tmp_path / "out")
        for text in (small_models.LOOKUP, small_models.LOOKUP.replace("{1,", "{9,"))
    ]
    assert [model.run({"ids": np.array([0])})["found"].item() for model in models] == [1, 9]


def test_one_artifact_loads_other_weights(artifact, tmp_path):
    x = whole_numbers(7, 8)
    other = linear_weights(seed=5)
    safetensors.numpy.save_file(other, tmp_path / "other.safetensors")
    mixed = {"w": np.asfortranarray(other["w"]), "b": torch.nn.Parameter(torch.tensor(other["b"]))}
    own = frit.load(artifact)
    for weights in (tmp_path / "other.safetensors", other, mixed | {"unused": "anything"}):
        assert_array_equal(frit.load(artifact, weights).run({"x": x})["y"], linear(x, other))
    assert_array_equal(own.run({"x": x})["y"], linear(x, linear_weights()))


def test_load_refusals(artifact, tmp_path):
    with pytest.raises(frit.Error, match="is not a Frit artifact"):
        frit.load(tmp_path)
    with pytest.raises(frit.Error, match="weight 'b' .* is missing"):
        frit.load(artifact, {"w": whole_numbers(8, 24)})
    with pytest.raises(frit.Error, match=r"weight 'b' must be f32\[24\].* f64\[24\]"):
        frit.load(artifact, linear_weights() | {"b": np.zeros(24)})
    with pytest.raises(frit.Error, match="a safetensors file or a dict"):
        frit.load(artifact, [1])
    shutil.copy(artifact / "plan.json", tmp_path)
    with pytest.raises(frit.Error, match="cannot load .*libmodel.so"):
        frit.load(tmp_path, linear_weights())


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        unaligned,
        OnlyDlpack,
        lambda array: np.repeat(array, 2, axis=1)[:, ::2],
        lambda array: torch.tensor(array.T).T,
        lambda array: torch.tensor(array, requires_grad=True),
    ],
)
def test_run_takes_any_array(pair, convert):
    a, b = whole_numbers(5, 3), whole_numbers(5, 3, seed=1)
    outputs = pair.run({"b": b, "a": convert(a)})
    assert list(outputs) == ["z", "smaller"]
    assert_array_equal(outputs["z"], a - b, strict=True)
    assert_array_equal(outputs["smaller"], a < b, strict=True)


def test_empty_arrays(pair):
    empty = whole_numbers(0, 3)
    assert pair.run({"a": empty, "b": empty})["z"].shape == (0, 3)
    assert pair(torch.tensor(empty), torch.tensor(empty))[0].shape == (0, 3)


def test_bfloat16_and_scalars(tmp_path):
    text = 'frit 1\nentry main {\n%x = input bf16[] name="x"\n%y = negate(%x)\noutput y = %y\n}'
    model = frit.compile(small_models.save(tmp_path, text))
    expected = np.array(-1.5, ml_dtypes.bfloat16)
    assert_array_equal(model.run({"x": ml_dtypes.bfloat16(1.5)})["y"], expected, strict=True)
    result = model(torch.tensor(1.5, dtype=torch.bfloat16))
    assert (result.dtype, result.shape, result.item()) == (torch.bfloat16, (), -1.5)


def test_call_takes_and_gives_torch_tensors(pair):
    a, b = torch.tensor(whole_numbers(5, 3)), torch.tensor(whole_numbers(5, 3, seed=1))
    difference, smaller = pair(a, b=b)
    pair(b, a)
    assert torch.equal(difference, a - b)
    assert torch.equal(smaller, a < b)
    with pytest.raises(frit.Error, match="input 'b' is missing"):
        pair(a)
    with pytest.raises(frit.Error, match="too many inputs"):
        pair(a, b, a)
    with pytest.raises(frit.Error, match="too many inputs"):
        pair(a, a=a)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"z": whole_numbers(1, 8)}, "no input 'z', input 'x' is missing; the model takes: x"),
        ({"x": whole_numbers(1, 8), "z": 1}, "there is no input 'z'"),
        ([whole_numbers(1, 8)], "must be a dict"),
        ({"x": [[1.0] * 8]}, "input 'x' must be a NumPy array or support DLPack"),
        ({"x": np.zeros((1, 8))}, "input 'x' must have type f32, but has f64"),
        ({"x": np.zeros((1, 8), ">f4")}, "input 'x' has type >f4"),
        ({"x": np.zeros((1, 8), np.complex64)}, "input 'x' has type complex64"),
        ({"x": whole_numbers(8)}, "input 'x' must have rank 2"),
        ({"x": whole_numbers(0, 8)}, "dimension 'rows' is 0"),
        ({"x": torch.empty(1, 8, device="meta")}, "must be a dense tensor"),
    ],
)
def test_run_refusals(artifact, inputs, message):
    with pytest.raises(frit.Error, match=message):
        frit.load(artifact).run(inputs)


def test_state_is_kept_forked_and_reset(tmp_path):
    path = small_models.save(tmp_path, small_models.COUNTER, small_models.COUNTER_WEIGHTS)
    model = frit.compile(path)

    def read(model):
        outputs = model.run({}, entry="read")
        return outputs["total"][0].item(), outputs["calls"].item()

    ones = {"x": np.ones(4, np.float32)}
    assert model.run(ones)["sum"].tolist() == [11, 21, 31, 41]
    other = model.fork()
    other.run(ones, entry="add")
    assert (read(model), read(other)) == ((11, 1), (12, 2))
    model.reset()
    assert read(model) == (10, 0)
    del model
    assert read(other) == (12, 2)
    with pytest.raises(frit.Error, match="no entry 'write'; the model has: add, read"):
        other.run({}, entry="write")


def test_threads_may_share_a_model_or_fork_it(tmp_path):
    shared = frit.compile(small_models.save(tmp_path, small_models.CHAIN))

    def work(seed):
        model = shared if seed % 2 else shared.fork()
        for rows in range(1 + seed, 200, 19):
            x = whole_numbers(rows, 16, seed=seed)
            assert_array_equal(model.run({"x": x})["y"], x @ x.T @ x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_other_threads_run_during_a_call(pair):
    x = whole_numbers(1 << 20, 3)
    inputs = {"a": x, "b": x}
    gate = threading.Lock()
    gate.acquire()
    seen = []
    watcher = threading.Thread(target=lambda: seen.append(gate.acquire()))
    interval = sys.getswitchinterval()
    watcher.start()
    # The watcher now gets to run only if a call lets go of the interpreter.
    sys.setswitchinterval(100)
    try:
        gate.release()
        for _ in range(200):
            if not seen:
                pair.run(inputs)
        assert seen
    finally:
        sys.setswitchinterval(interval)
        watcher.join()


def test_a_copy_of_the_package_runs_without_torch_or_the_compiler(artifact, tmp_path):
    shutil.copytree(Path(frit.__file__).parent, tmp_path / "frit")
    script = f"""
        import sys, numpy, frit
        model = frit.load({str(artifact)!r})
        shape = model.run({{"x": numpy.ones((2, 8), "f4")}})["y"].shape
        libraries = open("/proc/self/maps").read()
        print(shape, frit.__file__, "torch" in sys.modules, "Halide" in libraries)
    """
    report = run_python(script, cwd=tmp_path, env={"PATH": ""})
    assert report == f"(2, 24) {tmp_path}/frit/__init__.py False False\n"


def test_a_forked_process_can_call_and_a_model_can_be_unloaded(artifact):
    script = f"""
        import os, time, numpy, frit
        model = frit.load({str(artifact)!r})
        inputs = {{"x": numpy.ones((4096, 8), "f4")}}
        expected = model.run(inputs)["y"]
        if os.fork() == 0:
            os._exit(int((model.run(inputs)["y"] != expected).any()))
        print(os.wait()[1])
        model.run(inputs)
        del model
        time.sleep(0.1)
        print("libmodel.so" in open("/proc/self/maps").read())
    """
    assert run_python(script, env=os.environ | {"OMP_NUM_THREADS": "2"}) == "0\nFalse\n"


def test_running_out_of_memory_is_an_error_of_the_call(tmp_path):
    artifact = small_models.build(tmp_path, small_models.CHAIN.replace("1..256", "1..40000"))
    script = f"""
        import resource, numpy, frit
        model = frit.load({str(artifact)!r})
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        try:
            model.run({{"x": numpy.ones((40000, 16), "f4")}})
        except frit.Error as error:
            print(error)
        print(model.run({{"x": numpy.ones((2, 16), "f4")}})["y"][0, 0])
    """
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    message, result = run_python(script, env=os.environ | threads).splitlines()
    assert message.startswith("out of memory: cannot allocate")
    assert result == "32.0"


@pytest.mark.parametrize("target", ["cuda"])
def test_cuda_model_copies_host_arrays_and_keeps_its_state(compile_model, tmp_path):
    path = small_models.save(tmp_path, small_models.COUNTER, small_models.COUNTER_WEIGHTS)
    artifact = compile_model(path)
    script = f"""
        import numpy, frit
        model = frit.load({str(artifact.folder)!r})
        ones = {{"x": numpy.ones(4, "f4")}}
        model.run(ones)
        other = model.fork()
        model.reset()
        print(model.run(ones)["sum"][3], other.run(ones)["sum"][3])
    """
    environment = harness.shim_run_environment() if artifact.where == "shim" else {}
    assert run_python(script, env=os.environ | environment) == "41.0 42.0\n"
