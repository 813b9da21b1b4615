"""Calls one entry of a loaded artifact."""

from collections.abc import Mapping, Sequence
from typing import Any

from frit import _arrays, _native
from frit._arrays import HOST, Allocator
from frit._native import Error
from frit._signature import Signature
from frit._types import LIBRARY_NAMES


def checked_session(session: "_native.Session | Error") -> "_native.Session":
    if isinstance(session, Error):
        raise Error(f"the model was compiled, but could not be loaded: {session}")
    return session


class Entry:
    """What calls of one entry need, worked out once."""

    def __init__(
        self, plan: dict[str, Any], index: int, session: "_native.Session | Error", place: int
    ) -> None:
        description = plan["entries"][index]
        self._index = index
        self._session = session
        self._place = place
        self.transport: Any = None  # which must live as long as this can be called
        self._input_names = [port["name"] for port in description["inputs"]]
        self._output_names = [port["name"] for port in description["outputs"]]
        self._ports = description["outputs"]
        self._allocators: dict[int | None, tuple[tuple[int, Allocator], ...]] = {}
        self._signature = Signature.of(plan, index)
        bounded = description.get("bounded_outputs")  # Only an entry with control flow has it.
        self._bounded = None if bounded is None else tuple(bounded)
        self._caller: _native.TorchCaller | None = None
        # How many tensors the usual call has: that which needs no work on its arguments.
        is_flat = self._signature is None or self._signature.is_flat
        self._flat_count = len(self._input_names) if is_flat else None
        self._returns_first = self._signature.returns_first if self._signature else False

    def call(self, inputs: tuple[Any, ...], named: Mapping[str, Any]) -> Any:
        """With torch tensors. Each line here counts in a small model's time."""
        if named or len(inputs) != self._flat_count:
            inputs = tuple(self._flatten(inputs, named))
        results = None if self._caller is None else _native.call(self._caller, inputs)
        if results is None:
            results = self._call_on_any_arrays(inputs, as_torch=True)
            self._caller = self._caller or self._create_caller()
        if self.transport is not None:
            self.transport.confirm()
        if self._returns_first:
            return results[0]
        if self._signature is not None:
            return self._signature.finish(inputs, results)
        return results[0] if len(results) == 1 else results

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        results = self._call_on_any_arrays(self._in_order(inputs), as_torch=False)
        if self.transport is not None:
            self.transport.confirm()
        return dict(zip(self._output_names, results, strict=True))

    def borrow_arenas(self) -> None:
        """From PyTorch's allocator, for each call on plain tensors."""
        self._caller = self._create_caller(lends_arena=True)

    def _flatten(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
        if self._signature is not None:
            return self._signature.flatten(inputs, named)
        given = dict(zip(self._input_names, inputs, strict=False))
        if len(given) < len(inputs) or given.keys() & named.keys():
            raise Error(f"too many inputs; the model takes: {', '.join(self._input_names)}")
        return self._in_order({**given, **named})

    def _in_order(self, inputs: Mapping[str, Any]) -> list[Any]:
        names = self._input_names
        values = [inputs[name] for name in names if name in inputs]
        if len(values) != len(names) or len(values) != len(inputs):
            problems = [f"there is no input '{name}'" for name in inputs if name not in names]
            problems += [f"input '{name}' is missing" for name in names if name not in inputs]
            raise Error(f"{', '.join(problems)}; the model takes: {', '.join(names)}")
        return values

    def _create_caller(self, lends_arena: bool = False) -> "_native.TorchCaller | None":
        torch = _arrays.import_torch()
        tensors = _arrays.torch_tensors()
        allocate = _arrays.strided_allocator(self._place != HOST)
        if tensors is None or allocate is None or self._bounded is not None:
            return None
        outputs = tuple(
            (len(port["shape"]), getattr(torch, LIBRARY_NAMES[port["type"]]))
            for port in self._ports
        )
        session = checked_session(self._session)
        arena_type = torch.uint8 if lends_arena else None
        return _native.torch_caller(tensors, session, self._index, outputs, allocate, arena_type)

    def _call_on_any_arrays(self, values: Sequence[Any], as_torch: bool) -> tuple[Any, ...]:
        inputs: list[tuple[Any, int]] = []
        place = HOST
        for name, value in zip(self._input_names, values, strict=True):
            array, own_place = _arrays.dense(value, "input", name)
            if own_place != place:
                self._check_place(name, own_place, is_first=not inputs)
                place = own_place
            inputs.append((array, _arrays.type_code(array.dtype, "input", name)))
        outputs = self._allocators_for(place if as_torch or place != HOST else None)
        stream = None if place == HOST else _arrays.current_stream(place)
        threads = (
            _arrays.import_torch().get_num_threads() if as_torch and self._place == HOST else 0
        )
        session = checked_session(self._session)
        return _native.run(session, self._index, inputs, outputs, stream, threads, self._bounded)

    def _allocators_for(self, torch_place: int | None) -> tuple[tuple[int, Allocator], ...]:
        """How to allocate the outputs: as torch tensors in that place, or else with NumPy."""
        if torch_place not in self._allocators:
            self._allocators[torch_place] = tuple(
                (
                    len(port["shape"]),
                    _arrays.numpy_allocator(port["type"])
                    if torch_place is None
                    else _arrays.torch_allocator(port["type"], torch_place),
                )
                for port in self._ports
            )
        return self._allocators[torch_place]

    def _check_place(self, name: str, place: int, is_first: bool) -> None:
        where = "the host" if place == HOST else f"cuda:{place}"
        if self._place == HOST:
            raise Error(f"input '{name}' is on {where}, but the model was compiled for the CPU")
        if not is_first:
            raise Error(f"input '{name}' is on {where}, unlike the inputs before it")
        if place != self._place:
            raise Error(f"input '{name}' is on {where}, but the model is on cuda:{self._place}")
