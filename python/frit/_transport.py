"""Runs a model's collectives on a process group of PyTorch's, in the model's own memory."""

import collections
import contextlib
import ctypes
import datetime
import functools
import time
import types
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_int, c_int32, c_uint64, c_void_p
from typing import Any

import torch
import torch.distributed as dist

from frit import _native
from frit._arrays import HOST
from frit._types import LIBRARY_NAMES, TYPE_CODES

_ALL_REDUCE, _ALL_GATHER, _REDUCE_SCATTER, _ALL_TO_ALL = range(4)
_MOST_BUFFERS = 256
_COMBINES = ("SUM", "PRODUCT", "MAX", "MIN")
_DTYPES = {code: getattr(torch, LIBRARY_NAMES[name]) for name, code in TYPE_CODES.items()}


class _Collective(ctypes.Structure):
    _fields_ = (
        *((name, c_int32) for name in ("operation", "combine", "type", "root")),
        ("input", c_void_p),
        ("output", c_void_p),
        ("elements", c_uint64),
    )


class _Failure(ctypes.Structure):
    _fields_ = (("status", c_int32), ("message", ctypes.c_char * 1020))


_Start = CFUNCTYPE(c_int, c_void_p, POINTER(_Collective), c_void_p, POINTER(_Failure))
_Wait = CFUNCTYPE(c_int, c_void_p, c_void_p, POINTER(_Failure))


class _Table(ctypes.Structure):
    _fields_ = (("user", c_void_p), ("start", _Start), ("wait", _Wait))


def table_of(start: Callable[..., int], wait: Callable[..., int]) -> ctypes.Structure:
    return _Table(None, _Start(start), _Wait(wait))


def connect(session: "_native.Session", place: int, group: Any, checks: bool) -> "Transport":
    """The result must outlive the session's calls.

    If it `checks`, the ranks compare their collectives at their first call, and `confirm` each.
    """
    transport = Transport(place, group, checks)
    address = ctypes.addressof(transport.table)
    _native.connect(session, group.rank(), group.size(), address, not checks)
    return transport


class Transport:
    def __init__(self, place: int, group: Any, checks: bool) -> None:
        self._device = torch.device("cpu") if place == HOST else torch.device("cuda", place)
        self._group = group
        self._bytes_at = functools.lru_cache(_MOST_BUFFERS)(
            functools.partial(_bytes_at, self._device)
        )
        self._under_way: collections.deque[Any] = collections.deque()
        self._confirms = checks and place != HOST
        self._last: Any = None
        self.table = table_of(self.guarded(self.start), self.guarded(self.wait))

    def guarded(self, function: Callable[..., None]) -> Callable[..., int]:
        def call(user: Any, *arguments: Any) -> int:
            *own, stream, failure = arguments
            try:
                with self._on(stream or 0):
                    function(*own)
            except BaseException as error:
                failure.contents.message = (str(error) or repr(error)).encode()[:1000]
                return 1
            return 0

        return call

    def _on(self, stream: int) -> Any:
        if self._device.type == "cpu":
            return contextlib.nullcontext()
        is_default = stream == 0
        return torch.cuda.stream(
            torch.cuda.default_stream(self._device)
            if is_default
            else torch.cuda.ExternalStream(stream, self._device)
        )

    def start(self, pointer: Any) -> None:
        own, ranks = pointer.contents, self._group.size()
        size = own.elements * _DTYPES[own.type].itemsize
        given = self._bytes_at(own.input, size)
        options = {"group": self._group, "async_op": True}
        combine = getattr(dist.ReduceOp, _COMBINES[own.combine])
        if own.operation == _ALL_REDUCE:
            work = dist.all_reduce(given.view(_DTYPES[own.type]), combine, **options)
        elif own.operation == _ALL_GATHER:
            whole = self._bytes_at(own.output, size * ranks)
            work = dist.all_gather_into_tensor(whole, given, **options)
        elif own.operation == _REDUCE_SCATTER:
            pair = self._bytes_at(own.output, size // ranks), given
            part, whole = (each.view(_DTYPES[own.type]) for each in pair)
            work = dist.reduce_scatter_tensor(part, whole, combine, **options)
        elif own.operation == _ALL_TO_ALL:
            work = dist.all_to_all_single(self._bytes_at(own.output, size), given, **options)
        else:
            work = dist.broadcast(given, group_src=own.root, **options)
        self._under_way.append(work)

    def wait(self) -> None:
        self._last = self._under_way.popleft()
        self._last.wait()

    def confirm(self) -> None:
        """A GPU goes on with what an aborted collective left, so the host awaits the last."""
        last, self._last = self._last, None
        if last is None or not self._confirms or torch.cuda.is_current_stream_capturing():
            return
        while not last.is_completed():
            time.sleep(0)
        try:
            last.wait(datetime.timedelta(days=1))  # Only with a timeout does it raise.
        except RuntimeError as error:
            raise _native.Error(f"a collective failed: {error}") from error


# Later calls may be outside the inference mode of this one.
@torch.inference_mode(False)  # type: ignore[untyped-decorator]
def _bytes_at(device: torch.device, address: int, size: int) -> torch.Tensor:
    if size == 0:
        return torch.empty(0, dtype=torch.uint8, device=device)
    if device.type == "cpu":
        return torch.frombuffer((ctypes.c_char * size).from_address(address), dtype=torch.uint8)
    described = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 2}
    return torch.as_tensor(types.SimpleNamespace(__cuda_array_interface__=described), device=device)
