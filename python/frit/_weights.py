"""Turns a dict of weights into the safetensors format that an artifact loads."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from frit import _arrays
from frit._types import safetensors_name


def serialise(weights: Mapping[str, Any], names: Iterable[str]) -> bytes:
    """Takes only those of `names`. The artifact checks them, and reports any that is missing."""
    return b"".join(_parts_of(weights, names))


def save(weights: Mapping[str, Any], path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(_parts_of(weights, weights))


def _parts_of(weights: Mapping[str, Any], names: Iterable[str]) -> list[bytes | memoryview]:
    index = {}
    parts = []
    offset = 0
    for name in names:
        if name not in weights:
            continue
        array, _ = _arrays.dense(weights[name], "weight", name)
        frit_type = _arrays.type_name(array.dtype, f"weight '{name}'")
        data = _bytes_of(array)
        index[name] = {
            "dtype": safetensors_name(frit_type),
            "shape": list(array.shape),
            "data_offsets": [offset, offset + len(data)],
        }
        parts.append(data)
        offset += len(data)
    header = json.dumps(index).encode()
    header += b" " * (-len(header) % 8)
    return [len(header).to_bytes(8, "little"), header, *parts]


def _bytes_of(array: Any) -> memoryview:
    if not isinstance(array, np.ndarray):
        array = array.detach().cpu().reshape(-1).view(_arrays.import_torch().uint8).numpy()
    return memoryview(array.reshape(-1).view(np.uint8))
