"""Takes in the arrays that callers have, and allocates those that they get back.

PyTorch is imported only for a caller who passes a tensor on a GPU, or calls a model as a module.
"""

import functools
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from frit import _native
from frit._native import Error
from frit._types import FRIT_NAMES, LIBRARY_NAMES, TYPE_CODES

Allocator = Callable[[tuple[int, ...]], Any]

HOST = -1  # A place is this, or the ordinal of a GPU.
_DLPACK_CUDA = 2

# Filled as types are met, since naming a dtype is slow.
_codes: dict[Any, int] = {}


def place_of(device: Any, target: str) -> int:
    """Where a model for `target` goes. With no ordinal, that is PyTorch's current GPU."""
    kind = "cuda" if target == "cuda" else "cpu"
    name = kind if device is None else f"cuda:{device}" if type(device) is int else str(device)
    found = re.fullmatch(rf"{kind}(?::([0-9]{{1,4}}))?", name)
    if found is None:
        wanted = "a GPU, such as 'cuda:0'" if kind == "cuda" else "'cpu'"
        raise Error(f"the target is {target}, so the device must be {wanted}, not {device!r}")
    if kind == "cpu":
        return HOST
    torch = sys.modules.get("torch")
    current = torch.cuda.current_device() if torch and torch.cuda.is_initialized() else 0
    return int(found[1] or current)


def type_name(dtype: Any, subject: str) -> str:
    """Frit's name for a type of NumPy's or PyTorch's."""
    name = FRIT_NAMES.get(str(dtype).removeprefix("torch."))
    if name is None:
        raise Error(f"{subject} has type {dtype}, which Frit lacks")
    return name


def type_code(dtype: Any, role: str, name: str) -> int:
    code = _codes.get(dtype)
    if code is None:
        code = _codes[dtype] = TYPE_CODES[type_name(dtype, f"{role} '{name}'")]
    return code


def dense(value: Any, role: str, name: str) -> tuple[Any, int]:
    """A contiguous NumPy array or torch tensor, and its place. It is a copy only if it must be."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        return (value if flags.c_contiguous and flags.aligned else value.copy(order="C")), HOST
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        if not (value.is_cpu or value.is_cuda) or value.layout is not torch.strided:
            raise Error(f"{role} '{name}' must be a dense tensor on the CPU or a CUDA device")
        value = value.contiguous().resolve_neg()
        # Weights that are mapped from a file may start at any byte.
        is_aligned = value.data_ptr() % value.element_size() == 0
        return value if is_aligned else value.clone(), value.get_device()
    return dense(_adopt(value, f"{role} '{name}'"), role, name)


def _adopt(value: Any, subject: str) -> Any:
    if isinstance(value, np.generic):
        return np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        raise Error(f"{subject} must be a NumPy array or support DLPack, but is {type(value)}")
    try:
        if value.__dlpack_device__()[0] == _DLPACK_CUDA:
            return import_torch().from_dlpack(value)
        return np.from_dlpack(value)
    except (BufferError, RuntimeError) as error:
        raise Error(f"cannot take {subject} through DLPack: {error}") from error


def import_torch() -> Any:
    try:
        import torch
    except ImportError as error:
        raise Error("this needs PyTorch; without it, give `run` arrays on the host") from error
    return torch


@functools.cache
def torch_tensors() -> "_native.TorchTensors | None":
    """The extension's quick way to read tensors, unless PyTorch is too old for it."""
    try:
        return _native.torch_tensors(import_torch())
    except Error:
        return None


def strided_allocator(is_cuda: bool) -> Any:
    """Inductor's, which skips the dispatcher and the parsing of arguments. It may be None."""
    name = "_empty_strided_cuda" if is_cuda else "_empty_strided_cpu"
    return getattr(import_torch()._C._dynamo.guards, name, None)


def current_stream(device: int) -> int:
    # The public function builds an object, which takes as long as the rest of a call.
    stream: int = sys.modules["torch"]._C._cuda_getCurrentRawStream(device)
    return stream


def numpy_allocator(frit_type: str) -> Allocator:
    name = LIBRARY_NAMES[frit_type]
    if hasattr(np, name):
        return functools.partial(np.empty, dtype=np.dtype(name))
    try:
        import ml_dtypes
    except ImportError as error:
        message = f"a {frit_type} output needs the ml_dtypes package, as NumPy lacks the type"
        raise Error(message) from error
    return functools.partial(np.empty, dtype=getattr(ml_dtypes, name))


def torch_allocator(frit_type: str, place: int) -> Allocator:
    torch = import_torch()
    device = torch.device("cpu") if place == HOST else torch.device("cuda", place)
    return functools.partial(
        torch.empty, dtype=getattr(torch, LIBRARY_NAMES[frit_type]), device=device
    )
