"""Gives an artifact its weights from a dict, as they lie or in the safetensors format."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from frit import _arrays
from frit._arrays import HOST
from frit._native import Error, safetensors_header

Arrays = dict[str, Any]


def gather(
    weights: Mapping[str, Any], ports: Sequence[Mapping[str, Any]], device: int
) -> tuple[Arrays, bool]:
    """Those of `ports`, contiguous, and whether they are on the GPU `device` or on the host."""
    placed = {}
    for port in ports:
        name = port["name"]
        if not (given := _names_given(weights, port)):
            raise Error(f"weight '{name}' ({port['type']}{port['shape']}) is missing from the dict")
        placed[name] = _arrays.dense(weights[given[0]], "weight", given[0])
    # The runtime widens 16-bit weights on the host.
    if (
        device != HOST
        and {place for _, place in placed.values()} == {device}
        and all(
            _arrays.type_name(placed[port["name"]][0].dtype, "a weight") == port["type"]
            for port in ports
        )
    ):
        _arrays.import_torch().cuda.current_stream(device).synchronize()
        return {name: array for name, (array, _) in placed.items()}, True
    return {name: x if place == HOST else x.cpu() for name, (x, place) in placed.items()}, False


def others_that_matter(weights: Mapping[str, Any], plan: Mapping[str, Any]) -> Arrays:
    """What `gather` leaves, and the runtime must use or check: constants, states, tied weights."""
    names = [port["name"] for port in plan.get("constants", ()) if port["name"] in weights]
    for port in plan["weights"]:
        first, *later = _names_given(weights, port)
        names += [name for name in later if not _is_same(weights[name], weights[first])]
    listed = {port["name"] for port in plan["weights"]}
    for port in plan["states"]:
        given = [] if port["name"] in listed else _names_given(weights, port)
        if any(_arrays.dense(weights[name], "state", name)[0].any() for name in given):
            if "constants" not in plan:
                raise Error(
                    f"state '{given[0]}' is not zeros, and an artifact of an earlier release "
                    "cannot start it otherwise; compile the model again"
                )
            names += given
    return {name: _arrays.dense(weights[name], "weight", name)[0] for name in names}


def _names_given(weights: Mapping[str, Any], port: Mapping[str, Any]) -> list[str]:
    return [name for name in (port["name"], *port.get("aliases", ())) if name in weights]


def _is_same(first: Any, second: Any) -> bool:
    """A `state_dict` has a view of a tied weight under each of its names."""
    if hasattr(first, "data_ptr") and hasattr(second, "data_ptr"):
        views = [(x.data_ptr(), x.dtype, x.shape, x.stride()) for x in (first, second)]
        return views[0] == views[1]
    return first is second


def serialise(weights: Mapping[str, Any]) -> bytes:
    return b"".join(_parts_of(weights))


def save(weights: Mapping[str, Any], path: Path) -> None:
    """Writes a new file in a temporary folder. Tensors leave a GPU one at a time."""
    try:
        with path.open("wb") as file:
            file.writelines(_parts_of(weights))
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from error


def _parts_of(weights: Mapping[str, Any]) -> Iterator[bytes | memoryview]:
    header = safetensors_header(
        tuple(
            (name.encode(), _arrays.type_code(x.dtype, "weight", name), x.shape, x.nbytes)
            for name, x in weights.items()
        )
    )
    yield header
    index = json.loads(header[8:])
    for name in sorted(index, key=lambda name: index[name]["data_offsets"]):
        yield bytes_of(_arrays.dense(weights[name], "weight", name)[0])


def bytes_of(array: Any) -> memoryview:
    if not isinstance(array, np.ndarray):
        array = array.detach().cpu().reshape(-1).view(_arrays.import_torch().uint8).numpy()
    return memoryview(array.reshape(-1).view(np.uint8))
