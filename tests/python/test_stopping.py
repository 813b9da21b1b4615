"""A loop that does not end, and the C interface's contract for sizes that the data decide."""

import ctypes
import subprocess
import sys
import threading
from ctypes import byref

import numpy as np
import pytest

import c_interface as c
import frit
from onnx_models import parse, save


@pytest.fixture(scope="module")
def halving(tmp_path_factory):
    """Halves x until it is under 1, which an infinity never is, and gives the positive elements."""
    model = parse(
        """(float[4] x) => (y) {
          small = Loop("", yes, x) <body = step (int64 i, bool was, float[4] now)
              => (bool again, float[4] next) {
            next = Mul(now, half)
            most = ReduceMax<keepdims = 0>(next)
            again = Greater(most, one)
          }>
          positive = Greater(small, zero)
          y = Compress(small, positive)
        }""",
        yes=True,
        half=np.float32(0.5),
        one=np.float32(1),
        zero=np.float32(0),
    )
    folder = tmp_path_factory.mktemp("halving")
    frit.compile(save(model, folder), output=folder / "out")
    return folder / "out"


def opened(folder):
    api = c.open_api(folder)
    model = c.load(api, path=bytes(folder / "weights.safetensors"))
    return api, model, c.create_context(api, model)


def test_infer_shapes_gives_a_bound_and_run_the_true_shape(halving):
    api, model, context = opened(halving)
    y = np.zeros(2, np.float32)
    call = c.call_of([np.float32([4, -1, 2, 0])], [y])
    c.check(api.infer_shapes, model, byref(call))
    assert call.outputs[0].shape[0] == 4
    c.check(api.run, context, byref(call))
    assert (call.outputs[0].shape[0], y.tolist()) == (2, [1, 0.5])

    call = c.call_of([np.float32([4, 4, 4, 0])], [y])
    with pytest.raises(c.Refusal, match="needs 12 bytes"):
        c.check(api.run, context, byref(call))
    assert (call.outputs[0].shape[0], y.tolist()) == (3, [1, 0.5])


def test_a_flag_stops_a_loop(halving):
    api, _, context = opened(halving)
    x, y = np.full(4, np.inf, np.float32), np.zeros(4, np.float32)
    call = c.call_of([x], [y])
    stop = ctypes.c_int32(0)
    threading.Timer(0.1, setattr, (stop, "value", 1)).start()
    with pytest.raises(c.Refusal, match="stopped in a loop") as caught:
        c.check(api.run_until, context, byref(call), byref(stop))
    assert (caught.value.status, y.any()) == (c.STOPPED, False)

    x[:], stop.value = 3, 0
    c.check(api.run_until, context, byref(call), byref(stop))
    assert y.tolist() == [0.75] * 4


INTERRUPTED = """
import os, signal, sys, threading, numpy as np, frit
signal.signal(signal.SIGINT, signal.default_int_handler)
model = frit.load(sys.argv[1])
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    model.run({"x": np.full(4, np.inf, np.float32)})
except KeyboardInterrupt:
    print(model.run({"x": np.float32([3, 0, 0, 0])})["y"])
"""


def test_ctrl_c_stops_a_loop_and_leaves_the_model_usable(halving):
    command = [sys.executable, "-c", INTERRUPTED, halving]
    assert subprocess.check_output(command, text=True, timeout=60) == "[0.75]\n"
