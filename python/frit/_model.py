"""Loads artifacts, and calls them."""

import json
import os
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from frit import _arrays, _native, _weights
from frit._arrays import DEVICE, HOST
from frit._entry import Entry, checked_session
from frit._native import Error

StrPath = str | os.PathLike[str]

WEIGHTS_FILE = "weights.safetensors"
_FORMAT = "frit-artifact"
_VERSION = 1


class Model:
    """A loaded artifact, with a context and a state. `frit.load` and `frit.compile` make one.

    Threads that share a model take turns; to run at once, each needs a `fork`.
    """

    def __init__(self, plan: dict[str, Any], session: "_native.Session | Error") -> None:
        self.plan = plan
        self._session = session
        self._entries = {
            entry["name"]: Entry(plan, index, session)
            for index, entry in enumerate(plan["entries"])
        }
        self._first_entry = next(iter(self._entries.values()))

    def run(self, inputs: Mapping[str, Any], *, entry: str | None = None) -> dict[str, Any]:
        """Calls an entry, by default the first, and returns its outputs in the model's order.

        Arrays on the host give NumPy arrays. Tensors on the GPU give torch tensors there, with no
        copy, on the current stream.
        """
        chosen = self._first_entry if entry is None else self._entry_named(entry)
        if not isinstance(inputs, dict | Mapping):
            raise Error(f"the inputs must be a dict by name, not {type(inputs)}")
        return chosen.run(inputs)

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        """Calls the first entry with torch tensors, and returns its output or a tuple of them.

        A model that was compiled from a module takes and returns what that module does.
        """
        return self._first_entry.call(inputs, named)

    def entry(self, name: str) -> Callable[..., Any]:
        """A function that calls that entry, as calling the model does the first."""
        chosen = self._entry_named(name)
        return lambda *inputs, **named: chosen.call(inputs, named)

    def wait(self) -> None:
        """Waits for calls that were given tensors on the GPU, and raises any fault they met."""
        _native.wait(checked_session(self._session))

    def reset(self) -> None:
        """Gives the state its initial value again."""
        _native.reset(checked_session(self._session))

    def fork(self) -> "Model":
        """The same weights, with a context and a copy of the state of its own."""
        return Model(self.plan, _native.fork(checked_session(self._session)))

    def _entry_named(self, name: str) -> Entry:
        if name not in self._entries:
            raise Error(f"there is no entry '{name}'; the model has: {', '.join(self._entries)}")
        return self._entries[name]


def load(folder: StrPath, weights: StrPath | Mapping[str, Any] | None = None) -> Model:
    """Loads an artifact. `weights` is a safetensors file or a dict; by default, the folder's."""
    folder = Path(folder)
    plan = read_plan(folder)
    own_weights = folder / WEIGHTS_FILE
    if weights is None and plan["weights"]:
        if not own_weights.exists():
            raise Error(f"{folder} has no weights; give frit.load a safetensors file or a dict")
        weights = own_weights

    if isinstance(weights, Mapping):
        return load_tensors(folder, plan, weights, borrowed=False)
    if weights is not None and not isinstance(weights, str | os.PathLike):
        raise Error(f"the weights must be a safetensors file or a dict, not {type(weights)}")
    path = None if weights is None else os.fsencode(weights)
    return Model(plan, _native.load(*_library_of(folder, plan), path, None))


def load_tensors(
    folder: Path, plan: dict[str, Any], weights: Mapping[str, Any], borrowed: bool
) -> Model:
    """Weights that are `borrowed` must be contiguous, on the model's device, and outlive it."""
    library = _library_of(folder, plan)
    device = DEVICE if plan["target"] == "cuda" else HOST
    arrays, on_device = _weights.gather(weights, plan["weights"], device)
    typed = [(x, _arrays.type_code(x.dtype, "weight", name)) for name, x in arrays.items()]
    session = _native.load_tensors(*library, typed, on_device, borrowed)
    return Model(plan, session or _native.load(*library, None, _weights.serialise(arrays)))


def watched(model: Model) -> Model:
    """Lets `_native.raise_watched_faults` report the model's, for as long as it can be called."""
    session = checked_session(model._session)
    _native.watch(session)
    weakref.finalize(model._first_entry, _native.unwatch, session)
    return model


def _library_of(folder: Path, plan: dict[str, Any]) -> tuple[bytes, bytes, bool]:
    name = plan["name"]
    return os.fsencode(folder / f"lib{name}.so"), name.encode(), plan["target"] == "cuda"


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
