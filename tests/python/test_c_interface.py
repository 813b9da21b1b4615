"""What each function of the C interface promises, and everything that it refuses."""

import ctypes
import json
import os
from contextlib import contextmanager
from ctypes import byref
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import c_interface as c
import harness
import small_models
from small_models import linear_weights, whole_numbers


@contextmanager
def refused(message, status=c.INVALID_ARGUMENT):
    with pytest.raises(c.Refusal) as caught:
        yield
    assert message in str(caught.value)
    assert caught.value.status == status


class Loaded:
    def __init__(self, folder, text, weights=None):
        artifact = small_models.build(folder, text, weights)
        self.api = c.open_api(artifact)
        self.model = c.load(self.api, path=os.fsencode(artifact / "weights.safetensors"))
        self.context = c.create_context(self.api, self.model)

    def run(self, call):
        c.check(self.api.run, self.context, byref(call))

    def infer_shapes(self, call):
        c.check(self.api.infer_shapes, self.model, byref(call))


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return Loaded(tmp_path_factory.mktemp("pair"), small_models.PAIR)


@pytest.fixture(scope="module")
def linear_api(tmp_path_factory):
    return c.open_api(small_models.build(tmp_path_factory.mktemp("linear"), small_models.LINEAR))


def pair_call(rows=5):
    inputs = [whole_numbers(rows, 3), whole_numbers(rows, 3, seed=1)]
    return c.call_of(inputs, [np.full((rows, 3), np.nan, np.float32), np.zeros((rows, 3), bool)])


def set_field(path, value):
    """A change to a call, such as `set_field("inputs.0.shape.1", 4)`."""

    def change(call):
        *parents, last = path.split(".")
        owner = call
        for name in parents:
            owner = owner[int(name)] if name.isdigit() else getattr(owner, name)
        actual = value(call) if callable(value) else value
        if last.isdigit():
            owner[int(last)] = actual
        else:
            setattr(owner, last, actual)

    return change


BAD_CALLS = [
    ("size", 8, "`size` is sizeof(frit_call)"),
    ("entry", 1, "there is no entry 1; the model has 1 (main)"),
    ("input_count", 1, "has 2 inputs (a, b), but the call has 1"),
    ("output_count", 0, "has 2 outputs (z, smaller), but the call has 0"),
    ("inputs", None, "the call's inputs are null"),
    ("outputs", None, "the call's outputs are null"),
    ("inputs.1.type", 13, "input 'b' must have type f32, but has f64"),
    ("inputs.1.type", 99, "input 'b' must have type f32, but has the unknown type 99"),
    ("inputs.0.rank", 1, "input 'a' must have rank 2 and shape [n, 3], but has rank 1"),
    ("inputs.0.shape", None, "the shape of input 'a' is null"),
    ("inputs.0.shape.1", 4, "input 'a' has shape [5, 4], but its shape is [n, 3], so axis 1 must"),
    ("inputs.1.shape.0", 4, "axis 0 must be 5: dimension 'n' is set by axis 0 of input 'a'"),
    ("inputs.0.shape.0", -1, "dimension 'n' is -1"),
    ("inputs.0.shape.0", 2**62, f"dimension 'n' is {2**62}"),
    ("inputs.0.data", None, "the data of input 'a' is null"),
    ("inputs.0.data", lambda call: call.inputs[0].data + 1, "must be aligned to 4 bytes"),
    ("inputs.0.capacity", 59, "input 'a' needs 60 bytes, but its capacity is 59"),
    ("outputs.0.data", None, "the data of output 'z' is null"),
    ("outputs.0.capacity", 59, "output 'z' needs 60 bytes, but its capacity is 59"),
    ("outputs.1.type", 12, "output 'smaller' must have type bool, but has f32"),
    ("outputs.0.rank", 1, "room for only 1 extents"),
    ("outputs.0.data", lambda call: call.inputs[1].data + 4, "output 'z' overlaps input 'b'"),
    ("outputs.1.data", lambda call: call.outputs[0].data, "'smaller' overlaps output 'z'"),
]


@pytest.mark.parametrize(("path", "value", "message"), BAD_CALLS)
def test_bad_call_is_refused_and_leaves_the_context_usable(pair, path, value, message):
    bad = pair_call()
    pair.run(pair_call())
    set_field(path, value)(bad)
    for _ in range(2):
        with refused(message):
            pair.run(bad)
    assert np.isnan(bad.arrays[1][0]).all()

    good = pair_call()
    pair.run(good)
    (a, b), (difference, smaller) = good.arrays
    np.testing.assert_array_equal(difference, a - b)
    np.testing.assert_array_equal(smaller, a < b)


def test_tensor_too_large_to_index_is_refused(pair):
    call = pair_call()
    call.inputs[0].shape[0] = call.inputs[1].shape[0] = 2**30
    with refused("2^31 elements or more"):
        pair.infer_shapes(call)


def test_empty_tensors_need_no_data(pair):
    call = pair_call(rows=0)
    for tensor in (*call.inputs[:2], *call.outputs[:2]):
        tensor.data = None
    call.outputs[0].shape[0] = 9
    pair.run(call)
    assert call.outputs[0].shape[:2] == [0, 3]


def test_infer_shapes_describes_outputs_and_keeps_a_buffers_capacity(pair):
    call = pair_call()
    call.inputs[0].shape[0] = call.inputs[1].shape[0] = 7
    call.outputs[0] = c.Tensor(shape=(ctypes.c_int64 * 4)(), rank=4)
    pair.infer_shapes(call)
    fresh, given = call.outputs[:2]
    assert (fresh.shape[:2], fresh.rank, fresh.type, fresh.capacity) == ([7, 3], 2, 12, 84)
    assert (given.shape[:2], given.capacity) == ([7, 3], 15)


def test_dimensions_are_solved_from_expressions(tmp_path):
    text = """frit 1
    dim past 0..10
    dim n 1..10
    entry main {
      %mask = input f32[past + 2*n] name="mask"
      %x = input f32[2*n + 1] name="x"
      %y = iota i64[past] value=$0 + 100*n
      output y = %y
    }"""
    model = Loaded(tmp_path, text)
    result = np.zeros(3, np.int64)
    model.run(c.call_of([whole_numbers(11), whole_numbers(9)], [result]))
    assert result.tolist() == [400, 401, 402]
    with refused("input 'x' has shape [8]"):
        model.run(c.call_of([whole_numbers(11), whole_numbers(8)], [result]))
    with refused("dimension 'past' is -1, but the model was compiled for 0..10"):
        model.run(c.call_of([whole_numbers(7), whole_numbers(9)], [result]))


def test_state_is_checked(tmp_path):
    counter = Loaded(tmp_path, small_models.COUNTER, small_models.COUNTER_WEIGHTS)
    state = np.zeros(counter.api.state_bytes(counter.model) + 8, np.uint8)
    call = c.call_of([whole_numbers(4)], [whole_numbers(4)])
    with refused("the state is null"):
        counter.run(call)
    with refused("the state is null"):
        c.check(counter.api.reset_state, counter.model, None, None)
    call.state = state.ctypes.data + 1
    with refused("the state must be aligned"):
        counter.run(call)
    call.state = call.outputs[0].data = state.ctypes.data
    with refused("output 'sum' overlaps the state"):
        counter.run(call)


def test_null_arguments_and_bad_settings(pair):
    api = pair.api
    with refused("`model` is null"):
        c.check(api.load, None, None)
    with refused("`model` is null"):
        c.create_context(api, None)
    with refused("`context` is null"):
        c.check(api.wait, None)
    with refused("must be a frit_call"):
        c.check(api.run, pair.context, None)
    with refused("`threads` must be in 0..1024, but is -1"):
        c.create_context(api, pair.model, threads=-1)
    with refused("`size` must be sizeof(frit_options)"):
        c.create_context(api, pair.model, size=0)
    with refused("`size` must be sizeof(frit_weights)"):
        c.load(api, size=0)
    with refused("`device` must be 0"):
        c.load(api, device=1)
    assert api.run(None, None, None) == c.INVALID_ARGUMENT
    assert api.size == ctypes.sizeof(c.Api)
    api.unload(None)
    api.destroy_context(None)


def test_describe_names_ports_and_ranges(pair):
    (entry,) = json.loads(pair.api.describe())["entries"]
    assert entry["dims"] == {"n": [0, None]}
    assert entry["outputs"][1] == {"name": "smaller", "type": "bool", "shape": ["n", 3]}


@pytest.mark.parametrize("offset", [0, 1])
def test_weights_in_memory_are_not_needed_after_load(linear_api, offset):
    weights = linear_weights()
    image = np.frombuffer(bytearray(bytes(offset) + safetensors.numpy.save(weights)), np.uint8)
    model = c.load(linear_api, data=image.ctypes.data + offset, bytes=image.size - offset)
    image[:] = 0xFF
    x, y = whole_numbers(3, 8), whole_numbers(3, 24)
    c.check(linear_api.run, c.create_context(linear_api, model), byref(c.call_of([x], [y])))
    np.testing.assert_array_equal(y, small_models.linear(x, weights))


def with_header(header):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + bytes(768)


def with_w(**fields):
    return with_header({"w": {"dtype": "F32", "shape": [8, 24], "data_offsets": [0, 768]} | fields})


def with_weights(**changed):
    weights = {k: v for k, v in (linear_weights() | changed).items() if v is not None}
    return safetensors.numpy.save(weights)


BAD_WEIGHTS = {
    "weight 'b' (f32[24]) is missing": with_weights(b=None),
    "weight 'w' must be f32[8, 24], but in": with_weights(w=whole_numbers(24, 8)),
    "it is f64[24]": with_weights(b=np.zeros(24, np.float64)),
    "it has only 0 bytes": b"",
    "its header claims": b"not a file of weights",
    "the file may be truncated": with_weights()[:-1],
    "its header is not a JSON object": with_header(b"{"),
    "tensor 'w' has no valid dtype": with_w(shape=[-8, 24]),
    "tensor 'x' has no valid dtype": with_header({"x": 3}),
    "lies at bytes 700..8": with_w(data_offsets=[700, 8]),
    "has 768 bytes, which is not f32": with_w(shape=[2**62, 2**62]),
}


@pytest.mark.parametrize("message", BAD_WEIGHTS)
def test_bad_weights_are_refused(linear_api, tmp_path, message):
    (tmp_path / "weights").write_bytes(BAD_WEIGHTS[message])
    with refused(message, c.INVALID_WEIGHTS):
        c.load(linear_api, path=os.fsencode(tmp_path / "weights"))


def test_absent_weights_are_refused(linear_api, tmp_path):
    with refused("no weights were given, and the model needs 2", c.INVALID_WEIGHTS):
        c.load(linear_api)
    with refused("nothing: No such file", c.INVALID_WEIGHTS):
        c.load(linear_api, path=os.fsencode(tmp_path / "nothing"))
    with refused("a folder with no safetensors file", c.INVALID_WEIGHTS):
        c.load(linear_api, path=os.fsencode(tmp_path))
    with refused("both a path and data"):
        c.load(linear_api, path=b"weights", data=np.zeros(1).ctypes.data, bytes=0)
    # A message that is cut short must still decode.
    for start in ("", "a"):
        with refused("éé", c.INVALID_WEIGHTS):
            c.load(linear_api, path=(start + "é" * 2000).encode())


@pytest.mark.skipif("avx512f" in Path("/proc/cpuinfo").read_text(), reason="this one has AVX-512")
def test_processor_without_the_instructions_is_refused(tmp_path):
    api = c.open_api(small_models.build(tmp_path, small_models.PAIR, None, "--arch", "avx512"))
    with refused("compiled for avx512, which this processor lacks", c.UNSUPPORTED_DEVICE):
        c.load(api)


@pytest.mark.skipif(harness.has_gpu(), reason="this machine has a GPU")
def test_cuda_without_a_gpu_is_refused(tmp_path):
    api = c.open_api(small_models.build(tmp_path, small_models.PAIR, None, "--target", "cuda"))
    with refused("NVIDIA driver", c.UNSUPPORTED_DEVICE):
        c.load(api)
