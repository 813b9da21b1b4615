"""Loads artifacts, and calls them."""

import copy
import os
import sys
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from frit import _arrays, _native, _weights
from frit._arrays import HOST
from frit._artifact import WEIGHTS_FILE, Artifact, Library, open_artifact, read_library, read_plan
from frit._entry import Entry, checked_session
from frit._native import Error
from frit._seeds import Seed

StrPath = str | os.PathLike[str]


class Model:
    """A loaded artifact, with a context and a state. `frit.load` and `frit.compile` make one.

    Threads that share a model take turns; to run at once, each needs a `fork`.
    """

    def __init__(
        self,
        plan: dict[str, Any],
        library: Library,
        session: "_native.Session | Error",
        place: int,
        seed: int | None = None,
    ) -> None:
        self.plan = plan
        self._library = library
        self._session = session
        self._place = place
        self._entries = {
            entry["name"]: Entry(plan, index, session, place)
            for index, entry in enumerate(plan["entries"])
        }
        self._first_entry = next(iter(self._entries.values()))
        self._seed = Seed(plan, session, seed)
        self._group = None

    @property
    def torch_device(self) -> Any:
        """Where a call's torch tensors need no copy."""
        torch = _arrays.import_torch()
        is_on_gpu = self._place != HOST and torch.cuda.is_available()
        return torch.device("cuda", self._place) if is_on_gpu else torch.device("cpu")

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
        self._seed.rewind()

    def seed(self, seed: int) -> None:
        """Makes the random numbers of later calls, and of forks, follow from `seed` alone."""
        self._seed.give(seed)

    def fork(self) -> "Model":
        """The same weights, with a context and a copy of the state of its own."""
        session = _native.fork(checked_session(self._session))
        other = Model(self.plan, self._library, session, self._place, self._seed.given)
        return connected(other, self._group)

    def __copy__(self) -> "Model":
        return self if isinstance(self._session, Error) else self.fork()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Model":
        # Nothing can change the weights, so copies share them.
        other = self.__copy__()
        other.plan = copy.deepcopy(self.plan, memo)
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        if (
            self._group is not None
            and self._group is not sys.modules["torch.distributed"].group.WORLD
        ):
            raise Error("a model cannot be pickled with a process group other than the world")
        session = self._session
        saved = session if isinstance(session, Error) else _native.save(session)
        return _restore, (self.plan, self._library, saved, self._seed.given, self._place)

    def _entry_named(self, name: str) -> Entry:
        if name not in self._entries:
            raise Error(f"there is no entry '{name}'; the model has: {', '.join(self._entries)}")
        return self._entries[name]


def load(
    folder: StrPath,
    weights: StrPath | Mapping[str, Any] | None = None,
    *,
    device: Any = None,
    group: Any = None,
) -> Model:
    """Loads an artifact, by default with the weights in its folder.

    `weights` is a dict, a safetensors file, the index of several, or a folder with one of those.
    `device` is a GPU, such as "cuda:1", and by default the current one. Collectives run on the
    process `group`, which by default is torch.distributed's world.
    """
    with open_artifact(Path(folder)) as artifact:
        place = _arrays.place_of(device, artifact.plan["target"])
        return connected(load_artifact(artifact, weights, place), group)


def connected(model: Model, group: Any, checks: bool = True) -> Model:
    """To a process group, if it has collectives. `_transport.connect` says what it `checks`."""
    if isinstance(model._session, Error) or not any(
        "collectives" in x for x in model.plan["entries"]
    ):
        return model
    distributed = sys.modules.get("torch.distributed")
    model._group = distributed.group.WORLD if group is None and distributed else group
    if model._group is not None:
        from frit._transport import connect

        if not isinstance(model._group, sys.modules["torch.distributed"].ProcessGroup):
            raise Error(f"group must be a process group that this rank is in, not {group!r}")
        transport = connect(model._session, model._place, model._group, checks)
        for entry in model._entries.values():
            entry.transport = transport
    return model


def load_artifact(
    artifact: Artifact, weights: StrPath | Mapping[str, Any] | None, place: int
) -> Model:
    plan, library = artifact.plan, artifact.library
    if isinstance(weights, Mapping):
        return _load_dict(plan, library, place, weights, borrowed=False)
    if isinstance(weights, str | os.PathLike):
        return _load_file(plan, library, place, os.fsencode(weights))
    if weights is not None:
        raise Error(f"the weights must be a safetensors file or a dict, not {type(weights)}")
    if artifact.weights is None and plan["weights"]:
        raise Error(
            f"{artifact.folder} has no weights; give frit.load a safetensors file or a dict"
        )
    if artifact.weights is None:
        return _load_file(plan, library, place, None)
    held = f"/proc/self/fd/{artifact.weights}"
    try:
        return _load_file(plan, library, place, held.encode())
    except Error as error:
        raise Error(str(error).replace(held, str(artifact.folder / WEIGHTS_FILE))) from None


def load_for_backend(
    folder: Path, device: Any, group: Any, weights: Mapping[str, Any] | None = None
) -> Model:
    """It borrows the weights, which must be contiguous, on the device, and outlive it.

    `_native.raise_watched_faults` reports its faults, for as long as it can be called.
    """
    plan = read_plan(folder)
    library, place = read_library(folder, plan, folder), _arrays.place_of(device, plan["target"])
    model = _load_dict(plan, library, place, weights or {}, borrowed=True)
    # One rank may compile a graph again while the others do not.
    session = checked_session(connected(model, group, checks=False)._session)
    _native.watch(session)
    weakref.finalize(model._first_entry, _native.unwatch, session)
    return model


def borrow_arenas(model: Model) -> None:
    for entry in model._entries.values():
        entry.borrow_arenas()


def _load_file(plan: dict[str, Any], library: Library, place: int, path: bytes | None) -> Model:
    return Model(plan, library, _native.load(library, place, path, None), place)


def _load_dict(
    plan: dict[str, Any], library: Library, place: int, weights: Mapping[str, Any], borrowed: bool
) -> Model:
    arrays, on_device = _weights.gather(weights, plan["weights"], place)
    # A list of tensors has no place for these, and the safetensors format has.
    others = _weights.others_that_matter(weights, plan)
    if others:
        session = _native.load(library, place, None, _weights.serialise(arrays | others))
    else:
        typed = [(x, _arrays.type_code(x.dtype, "weight", name)) for name, x in arrays.items()]
        session = _native.load_tensors(library, place, typed, on_device, borrowed)
    return Model(plan, library, session, place)


def _restore(
    plan: dict[str, Any],
    library: Library,
    saved: tuple[bytes, bytes] | Error,
    seed: int | None,
    place: int = 0,
) -> Model:
    """Pickles name this function."""
    place = place if plan["target"] == "cuda" else HOST
    session = saved if isinstance(saved, Error) else _native.restore(library, place, *saved)
    return connected(Model(plan, library, session, place, seed), None)
