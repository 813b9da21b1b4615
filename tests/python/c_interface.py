"""The C interface through ctypes, so that tests can make calls that no binding would."""

import ctypes
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    byref,
    c_char_p,
    c_int,
    c_int32,
    c_int64,
    c_uint32,
    c_uint64,
    c_void_p,
    sizeof,
)

import numpy as np

INVALID_ARGUMENT = 1
INVALID_WEIGHTS = 2
UNSUPPORTED_DEVICE = 3
OUT_OF_MEMORY = 4
DEVICE_ERROR = 6
STOPPED = 9
TYPE_CODES = {"bool": 1, "int64": 5, "float32": 12, "float64": 13}


def struct(name, **fields):
    return type(name, (Structure,), {"_fields_": list(fields.items())})


def fallible(*parameters):
    return CFUNCTYPE(c_int, *parameters, c_void_p)


Error = struct("Error", status=c_int32, message=ctypes.c_char * 1020)
Tensor = struct(
    "Tensor", data=c_void_p, capacity=c_uint64, shape=POINTER(c_int64), rank=c_int32, type=c_int32
)
Call = struct(
    "Call",
    size=c_uint32,
    entry=c_uint32,
    input_count=c_uint32,
    output_count=c_uint32,
    inputs=POINTER(Tensor),
    outputs=POINTER(Tensor),
    state=c_void_p,
    stream=c_void_p,
)
Weights = struct(
    "Weights",
    size=c_uint32,
    device=c_int32,
    path=c_char_p,
    data=c_void_p,
    bytes=c_uint64,
    threads=c_int64,
)
WeightTensors = struct(
    "WeightTensors",
    size=c_uint32,
    device=c_int32,
    tensors=POINTER(Tensor),
    count=c_uint32,
    threads=c_int32,
    on_device=c_int32,
    borrowed=c_int32,
)
# As it was first released, which every artifact must take.
Options = struct("Options", size=c_uint32, threads=c_int32)
RankOptions = struct(
    "RankOptions",
    **dict.fromkeys(["size", "threads", "openmp", "rank", "ranks"], c_int32),
    transport=c_void_p,
    nccl=c_void_p,
    ranks_agree=c_int32,
    timeout_milliseconds=c_uint32,
)
Api = struct(
    "Api",
    size=c_uint32,
    describe=CFUNCTYPE(c_char_p),
    load=fallible(c_void_p, c_void_p),
    unload=CFUNCTYPE(None, c_void_p),
    create_context=fallible(c_void_p, c_void_p, c_void_p),
    destroy_context=CFUNCTYPE(None, c_void_p),
    infer_shapes=fallible(c_void_p, c_void_p),
    state_bytes=CFUNCTYPE(c_uint64, c_void_p),
    reset_state=fallible(c_void_p, c_void_p, c_void_p),
    run=fallible(c_void_p, c_void_p),
    wait=fallible(c_void_p),
    load_tensors=fallible(c_void_p, c_void_p),
    seed_state=fallible(c_void_p, c_void_p, c_uint64, c_void_p),
    run_until=fallible(c_void_p, c_void_p, c_void_p),
)


class Refusal(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def check(function, *arguments):
    error = Error()
    status = function(*arguments, byref(error))
    if status != 0:
        assert error.status == status
        raise Refusal(status, error.message.decode())


def open_api(folder):
    get_api = ctypes.CDLL(str(folder / "libmodel.so")).model_api
    get_api.restype = POINTER(Api)
    return get_api(1).contents


def load(api, **fields):
    model = c_void_p()
    check(api.load, byref(Weights(**{"size": sizeof(Weights)} | fields)), byref(model))
    return model


def create_context(api, model, kind=Options, **fields):
    context = c_void_p()
    options = kind(**{"size": sizeof(kind)} | fields)
    check(api.create_context, model, byref(options), byref(context))
    return context


def tensor(array: np.ndarray):
    shape = (c_int64 * array.ndim)(*array.shape)
    return Tensor(array.ctypes.data, array.nbytes, shape, array.ndim, TYPE_CODES[array.dtype.name])


def call_of(inputs, outputs):
    """The call keeps its arrays alive."""
    tensors = [(Tensor * len(arrays))(*map(tensor, arrays)) for arrays in (inputs, outputs)]
    call = Call(sizeof(Call), 0, len(inputs), len(outputs), *tensors)
    call.arrays = (inputs, outputs)
    return call


def call_on_device(inputs, outputs):
    """Of PyTorch's tensors, which must outlive the call."""
    call = call_of(*([each.cpu().numpy() for each in side] for side in (inputs, outputs)))
    for ports, side in (call.inputs, inputs), (call.outputs, outputs):
        for index, each in enumerate(side):
            ports[index].data = each.data_ptr()
    return call
