"""Loads artifacts, and calls them."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from frit import _arrays, _native, _weights
from frit._arrays import HOST, Allocator
from frit._native import Error
from frit._signature import Signature

StrPath = str | os.PathLike[str]

_FORMAT = "frit-artifact"
_VERSION = 1
_DEVICE = 0


class _Entry:
    """What calls of one entry need, worked out once."""

    def __init__(self, index: int, description: dict[str, Any]) -> None:
        self.index = index
        self.input_names = [port["name"] for port in description["inputs"]]
        self.output_names = [port["name"] for port in description["outputs"]]
        self._ports = description["outputs"]
        self._outputs: dict[int | None, tuple[tuple[int, Allocator], ...]] = {}

    def in_order(self, inputs: Mapping[str, Any]) -> list[Any]:
        values = [inputs[name] for name in self.input_names if name in inputs]
        if len(values) != len(self.input_names) or len(values) != len(inputs):
            problems = [f"there is no input '{n}'" for n in inputs if n not in self.input_names]
            problems += [f"input '{n}' is missing" for n in self.input_names if n not in inputs]
            raise Error(f"{', '.join(problems)}; the model takes: {', '.join(self.input_names)}")
        return values

    def outputs(self, torch_place: int | None) -> tuple[tuple[int, Allocator], ...]:
        """How to allocate the outputs: as torch tensors in that place, or else with NumPy."""
        if torch_place not in self._outputs:
            self._outputs[torch_place] = tuple(
                (
                    len(port["shape"]),
                    _arrays.numpy_allocator(port["type"])
                    if torch_place is None
                    else _arrays.torch_allocator(port["type"], torch_place),
                )
                for port in self._ports
            )
        return self._outputs[torch_place]


class Model:
    """A loaded artifact, with a context and a state. `frit.load` and `frit.compile` make one.

    Threads that share a model take turns; to run at once, each needs a `fork`.
    """

    def __init__(self, plan: dict[str, Any], session: "_native.Session | Error") -> None:
        self.plan = plan
        self._session_or_error = session
        self._is_cuda = plan["target"] == "cuda"
        self._entries = {
            entry["name"]: _Entry(index, entry) for index, entry in enumerate(plan["entries"])
        }
        self._first_entry = next(iter(self._entries.values()))
        self._signature = Signature(plan["signature"]) if "signature" in plan else None

    def run(self, inputs: Mapping[str, Any], *, entry: str | None = None) -> dict[str, Any]:
        """Calls an entry, by default the first, and returns its outputs in the model's order.

        Arrays on the host give NumPy arrays. Tensors on the GPU give torch tensors there, with no
        copy, on the current stream.
        """
        chosen = self._first_entry if entry is None else self._entry_named(entry)
        if not isinstance(inputs, dict | Mapping):
            raise Error(f"the inputs must be a dict by name, not {type(inputs)}")
        results = self._call(chosen, chosen.in_order(inputs), as_torch=False)
        return dict(zip(chosen.output_names, results, strict=True))

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        """Calls the first entry with torch tensors, and returns its output or a tuple of them.

        A model that was compiled from a module takes and returns what that module does.
        """
        entry = self._first_entry
        if self._signature is not None:
            tensors = self._signature.flatten(inputs, named)
            return self._signature.finish(tensors, self._call(entry, tensors, as_torch=True))
        values: Sequence[Any] = inputs
        if named or len(inputs) != len(entry.input_names):
            given = dict(zip(entry.input_names, inputs, strict=False))
            if len(given) < len(inputs) or given.keys() & named.keys():
                raise Error(f"too many inputs; the model takes: {', '.join(entry.input_names)}")
            values = entry.in_order(given | named)
        results = self._call(entry, values, as_torch=True)
        return results[0] if len(results) == 1 else results

    def wait(self) -> None:
        """Waits for calls that were given tensors on the GPU, and raises any fault they met."""
        _native.wait(self._session())

    def reset(self) -> None:
        """Gives the state its initial value again."""
        _native.reset(self._session())

    def fork(self) -> "Model":
        """The same weights, with a context and a copy of the state of its own."""
        return Model(self.plan, _native.fork(self._session()))

    def _session(self) -> "_native.Session":
        session = self._session_or_error
        if isinstance(session, Error):
            raise Error(f"the model was compiled, but could not be loaded: {session}")
        return session

    def _entry_named(self, name: str) -> _Entry:
        if name not in self._entries:
            raise Error(f"there is no entry '{name}'; the model has: {', '.join(self._entries)}")
        return self._entries[name]

    def _call(self, entry: _Entry, values: Sequence[Any], as_torch: bool) -> tuple[Any, ...]:
        inputs: list[tuple[Any, int]] = []
        place = HOST
        for name, value in zip(entry.input_names, values, strict=True):
            array, own_place = _arrays.dense(value, "input", name)
            if own_place != place:
                self._check_place(name, own_place, is_first=not inputs)
                place = own_place
            inputs.append((array, _arrays.type_code(array.dtype, name)))
        outputs = entry.outputs(place if as_torch or place != HOST else None)
        stream = None if place == HOST else _arrays.current_stream(place)
        return _native.run(self._session(), entry.index, inputs, outputs, stream)

    def _check_place(self, name: str, place: int, is_first: bool) -> None:
        where = "the host" if place == HOST else f"cuda:{place}"
        if not self._is_cuda:
            raise Error(f"input '{name}' is on {where}, but the model was compiled for the CPU")
        if not is_first:
            raise Error(f"input '{name}' is on {where}, unlike the inputs before it")
        if place != _DEVICE:
            raise Error(f"input '{name}' is on {where}, but the model is on cuda:{_DEVICE}")


def load(folder: StrPath, weights: StrPath | Mapping[str, Any] | None = None) -> Model:
    """Loads an artifact. `weights` is a safetensors file or a dict; by default, the folder's."""
    folder = Path(folder)
    plan = read_plan(folder)
    own_weights = folder / "weights.safetensors"
    if weights is None and plan["weights"]:
        if not own_weights.exists():
            raise Error(f"{folder} has no weights; give frit.load a safetensors file or a dict")
        weights = own_weights

    path = data = None
    if isinstance(weights, Mapping):
        data = _weights.serialise(weights, (weight["name"] for weight in plan["weights"]))
    elif isinstance(weights, str | os.PathLike):
        path = os.fsencode(weights)
    elif weights is not None:
        raise Error(f"the weights must be a safetensors file or a dict, not {type(weights)}")
    name = plan["name"]
    library = os.fsencode(folder / f"lib{name}.so")
    return Model(plan, _native.load(library, name.encode(), plan["target"] == "cuda", path, data))


def read_plan(folder: Path) -> dict[str, Any]:
    try:
        plan = json.loads((folder / "plan.json").read_bytes())
    except (OSError, ValueError) as error:
        raise Error(f"{folder} is not a Frit artifact: cannot read plan.json: {error}") from error
    if not isinstance(plan, dict) or plan.get("format") != _FORMAT:
        raise Error(f"{folder} is not a Frit artifact: its plan.json is not Frit's")
    if plan.get("version") != _VERSION:
        raise Error(
            f"{folder} has artifact version {plan.get('version')}, and this Frit reads version "
            f"{_VERSION}; compile the model again"
        )
    return plan
