"""Runs a part of a graph whose weights are prepared once, on the user's word that they stay.

A change that PyTorch reports all the same, by an address, a version or an optimiser's step, has
them prepared again.
"""

import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from frit import _arrays, _native
from frit._model import Model, load_for_backend
from frit._torch.graph_cache import artifact_of
from frit._torch.script import ONLY_ENTRY, Script

Weights = tuple[torch.Tensor, ...]


@dataclass
class _Prepared:
    model: Model
    stamp: int
    memory: list[torch.Tensor]  # The model reads these where they lie.
    watchers: list[Any]


class PreparingPart:
    """Takes the script's inputs, and then its weights, which `orders` names.

    Each order is that of a weight's axes in the script. Dynamo gives equal modules one graph, so
    there is a model for each set of weights, for as long as that set lives.
    """

    def __init__(
        self, script: Script, device: torch.device, orders: Mapping[str, list[int]]
    ) -> None:
        self._script = script
        self._device = device
        self._orders = orders
        self._tensors = _native.torch_tensors(torch)
        self._prepared: dict[tuple[int, ...], _Prepared] = {}
        _watched_parts().add(self)
        self._artifact()  # A refusal must come now, when the graph can still fall back.

    def __call__(self, *arguments: torch.Tensor) -> Any:
        inputs, weights = arguments[: -len(self._orders)], arguments[-len(self._orders) :]
        key, stamp = tuple(map(id, weights)), _native.stamp(self._tensors, weights)
        prepared = self._prepared.get(key)
        if prepared is None or prepared.stamp != stamp:
            del prepared  # Its memory goes before the next is allocated.
            self._prepared.pop(key, None)
            prepared = self._prepared[key] = self._prepare(weights, stamp, self._dropper_of(key))
        return prepared.model(*inputs)

    def forget(self, changed: set[int]) -> None:
        """Drops what was prepared from any weight with one of these ids."""
        for key in list(self._prepared):
            if not changed.isdisjoint(key):
                self._prepared.pop(key, None)

    def _artifact(self) -> Path:
        return artifact_of({ONLY_ENTRY: self._script}, self._device)

    def _prepare(self, weights: Weights, stamp: int, on_death: Callable[[Any], None]) -> _Prepared:
        # `data` keeps a weight's memory, so that no other can take its address, but not the weight.
        given = zip(self._orders, self._in_order([weight.data for weight in weights]), strict=True)
        memory = [_arrays.dense(x, "weight", name)[0] for name, x in given]
        folder = self._artifact()
        named = dict(zip(self._orders, memory, strict=True))
        model = load_for_backend(folder, self._device, self._script.group, named)
        return _Prepared(model, stamp, memory, [weakref.ref(x, on_death) for x in weights])

    def _dropper_of(self, key: tuple[int, ...]) -> Callable[[Any], None]:
        part = weakref.ref(self)

        def drop(weight: Any) -> None:
            if alive := part():
                alive._prepared.pop(key, None)

        return drop

    def _in_order(self, weights: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        return [
            weight if order == sorted(order) else weight.permute(order)
            for weight, order in zip(weights, self._orders.values(), strict=True)
        ]


@functools.cache
def _watched_parts() -> weakref.WeakSet[PreparingPart]:
    """A fused optimiser writes to weights, yet leaves their versions as they were."""
    parts: weakref.WeakSet[PreparingPart] = weakref.WeakSet()

    def after_step(optimiser: Any, *arguments: Any) -> None:
        if not torch.compiler.is_compiling():
            stepped = {id(weight) for group in optimiser.param_groups for weight in group["params"]}
            for part in list(parts):
                part.forget(stepped)

    register_optimizer_step_post_hook(after_step)
    return parts
