"""Gives an artifact its weights from a dict, as they lie or in the safetensors format."""

import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from frit import _arrays
from frit._arrays import HOST
from frit._native import Error
from frit._types import safetensors_name

# What the runtime aligns a block to. Kernels read a mapped file's weights where they lie.
_ALIGNMENT = 256

Arrays = dict[str, Any]


def gather(
    weights: Mapping[str, Any], ports: Sequence[Mapping[str, Any]], device: int
) -> tuple[Arrays, bool]:
    """Those of `ports`, contiguous, and whether they are on the GPU `device` or on the host."""
    placed = {}
    for port in ports:
        name = port["name"]
        if name not in weights:
            raise Error(f"weight '{name}' ({port['type']}{port['shape']}) is missing from the dict")
        placed[name] = _arrays.dense(weights[name], "weight", name)
    if device != HOST and {place for _, place in placed.values()} == {device}:
        _arrays.import_torch().cuda.current_stream(device).synchronize()
        return {name: array for name, (array, _) in placed.items()}, True
    return {name: x if place == HOST else x.cpu() for name, (x, place) in placed.items()}, False


def serialise(weights: Mapping[str, Any]) -> bytes:
    return b"".join(_parts_of(weights))


def save(weights: Mapping[str, Any], path: Path) -> None:
    """The file appears whole or not at all. Tensors leave a GPU one at a time."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            file.writelines(_parts_of(weights))
        partial.replace(path)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def _parts_of(weights: Mapping[str, Any]) -> Iterator[bytes | memoryview]:
    # The format allows no gaps. In this order, each tensor is as well aligned as its size allows.
    names = sorted(weights, key=lambda name: -math.gcd(weights[name].nbytes, _ALIGNMENT))
    index = {}
    offset = 0
    for name in names:
        array = weights[name]
        index[name] = {
            "dtype": safetensors_name(_arrays.type_name(array.dtype, f"weight '{name}'")),
            "shape": list(array.shape),
            "data_offsets": [offset, offset + array.nbytes],
        }
        offset += array.nbytes
    header = json.dumps(index).encode()
    header += b" " * (-(8 + len(header)) % _ALIGNMENT)
    yield len(header).to_bytes(8, "little") + header
    for name in names:
        yield _bytes_of(_arrays.dense(weights[name], "weight", name)[0])


def _bytes_of(array: Any) -> memoryview:
    if not isinstance(array, np.ndarray):
        array = array.detach().cpu().reshape(-1).view(_arrays.import_torch().uint8).numpy()
    return memoryview(array.reshape(-1).view(np.uint8))
