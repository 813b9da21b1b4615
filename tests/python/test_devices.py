"""Any GPU. The shim has two, and fails a use of one's memory, code or streams on the other."""

import numpy as np
import pytest
import torch

import frit
import harness
from onnx_models import parse, random_floats, save

TWO_AT_ONCE = """
import ctypes, pickle, sys
import numpy as np
import frit

driver = ctypes.CDLL("libcuda.so.1")
own, found, memory = (ctypes.c_void_p() for _ in range(3))
assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(own), 0) == 0
assert driver.cuCtxPushCurrent_v2(own) == 0

first, second = (frit.load(sys.argv[1], device=name) for name in ("cuda", "cuda:1"))
x = np.arange(16, dtype=np.float32).reshape(2, 8)
for model in [first, second, second.fork(), pickle.loads(pickle.dumps(second))] * 2:
    np.testing.assert_allclose(model.run({"x": x})["y"], 2 * x.sum(1, keepdims=True) + 0 * x)
try:
    frit.load(sys.argv[1], device=2)
    raise AssertionError
except frit.Error as error:
    assert "no CUDA device 2" in str(error), error

assert driver.cuMemAlloc_v2(ctypes.byref(memory), ctypes.c_size_t(8)) == 0
assert driver.cuCtxPopCurrent_v2(ctypes.byref(found)) == 0 and found.value == own.value
assert driver.cuCtxPopCurrent_v2(ctypes.byref(found)) != 0
assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(own), 1) == 0
assert driver.cuCtxPushCurrent_v2(own) == 0
assert driver.cuMemsetD8Async(memory, 0, ctypes.c_size_t(8), None) != 0
"""


def test_models_on_two_devices_share_a_process_and_leave_its_context(tmp_path):
    model = parse(
        "(float[2, 8] x) => (y) { p = MatMul(x, w)  y = Add(p, p) }", w=np.ones((8, 8), np.float32)
    )
    command = ["compile", save(model, tmp_path), "--target", "cuda"]
    harness.compile_for_shim(command, {}, tmp_path / "out").run_script(TWO_AT_ONCE)


def test_the_compiler_sees_that_gpu_first(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,GPU-abc,2")
    assert frit._compile._seeing(1)["CUDA_VISIBLE_DEVICES"] == "GPU-abc"
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert frit._compile._seeing(3)["CUDA_VISIBLE_DEVICES"] == "3"


@pytest.mark.parametrize(
    ("target", "device"),
    [("cpu", "cuda:1"), ("cpu", 0), ("cuda", torch.device("cpu")), ("cuda", "cuda:-1")],
)
def test_a_device_must_suit_the_target(target, device, tmp_path):
    path = save(parse("(float[2] x) => (y) { y = Add(x, w) }", w=random_floats(2)), tmp_path)
    with pytest.raises(frit.Error, match=f"the target is {target}, so the device must be"):
        frit.compile(path, target=target, device=device)
