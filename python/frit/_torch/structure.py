"""Describes how a module nests its inputs and outputs, for `frit._signature` to read."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from torch.utils import _pytree as pytree

from frit._native import Error

Tree = dict[str, Any]
Keys = tuple[Any, ...]


@dataclasses.dataclass
class Leaf:
    position: int


class Structure:
    """A tree, with one leaf for each of PyTorch's flat inputs or outputs.

    The leaves are empty until `set_port` or `set_value` fills them.
    """

    def __init__(self, nested: Any) -> None:
        self._leaves: dict[int, tuple[Keys, Tree]] = {}
        self.tree = self._describe(nested, ())

    @staticmethod
    def nest(spec: pytree.TreeSpec) -> Any:
        return pytree.tree_unflatten([Leaf(k) for k in range(spec.num_leaves)], spec)

    def names(self) -> list[str]:
        """Each leaf's keys, joined. A name that starts with no word starts with "output"."""
        names: list[str] = []
        for position in range(len(self._leaves)):
            keys = self._leaves[position][0]
            keys = keys if keys and isinstance(keys[0], str) else ("output", *keys)
            name = "_".join(map(str, keys))
            while name in names:
                name += "_"
            names.append(name)
        return names

    def set_port(self, position: int, port: int, kind: str = "tensor") -> None:
        self._leaves[position][1].update(kind=kind, port=port)

    def set_value(self, position: int, value: Any) -> None:
        # As text, since JSON itself has no infinities.
        self._leaves[position][1].update(kind="value", value=json.dumps(value))

    def _describe(self, value: Any, keys: Keys) -> Tree:
        if isinstance(value, Leaf):
            return self._leaves.setdefault(value.position, (keys, {}))[1]
        if value is None:
            return {"kind": "value", "value": "null"}
        kind, items = _items_of(value)
        if not all(isinstance(key, str | int) for key in items):
            raise Error(f"the keys of a dict must be strings or integers, not {list(items)}")
        tree = {
            "kind": kind,
            "keys": list(items),
            "items": [self._describe(item, (*keys, key)) for key, item in items.items()],
        }
        if type(value) not in (tuple, list, dict):
            tree["class"] = [type(value).__module__, type(value).__qualname__]
        return tree


def _items_of(value: Any) -> tuple[str, Mapping[Any, Any]]:
    if isinstance(value, Mapping):
        return "dict", value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return "namedtuple", dict(zip(value._fields, value, strict=True))
    if isinstance(value, tuple | list):
        return "tuple" if isinstance(value, tuple) else "list", dict(enumerate(value))
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return "dataclass", {field.name: getattr(value, field.name) for field in fields}
    raise Error(
        f"a module may take and return tensors in tuples, lists, dicts and dataclasses, but not in "
        f"a {type(value).__name__}; wrap it in a module that unpacks this"
    )
