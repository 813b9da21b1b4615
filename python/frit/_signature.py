"""Calls an artifact in the way of the module that it was compiled from.

The `signature` of plan.json has a tree of `inputs` by parameter, how many of those may be
`positional`, a tree for the `output`, and `mutations`: pairs of an input and the output that holds
its new value. A tree's `kind` is "tensor" or "integer", with a `port`; "value", for a constant; or
that of a container, with `keys`, `items` and perhaps a `class`. That is the first entry's;
`later_entries` has the same for each of the others.
"""

import collections
import functools
import importlib
import json
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from frit._native import Error
from frit._overlap import find_overlap

Tree = dict[str, Any]
Results = Sequence[Any]


class Signature:
    def __init__(self, description: dict[str, Any], input_names: Sequence[str]) -> None:
        self._input_names = input_names
        inputs = description["inputs"]
        self._parameters: dict[str, Tree] = dict(zip(inputs["keys"], inputs["items"], strict=True))
        self._positional = inputs["keys"][: description["positional"]]
        self._mutations = description["mutations"]
        self._output = description["output"]
        has_only_tensors = all(tree["kind"] == "tensor" for tree in inputs["items"])
        is_positional = len(self._positional) == len(self._parameters)
        self.is_flat = has_only_tensors and is_positional and not self._mutations
        self.returns_first = self._output == {"kind": "tensor", "port": 0} and not self._mutations

    @staticmethod
    def of(plan: Mapping[str, Any], entry: int) -> "Signature | None":
        first = plan.get("signature")
        names = [port["name"] for port in plan["entries"][entry]["inputs"]]
        return Signature([first, *first.get("later_entries", [])][entry], names) if first else None

    def flatten(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> Sequence[Any]:
        """The tensors among a call's arguments, in the order of the artifact's inputs."""
        given = dict(zip(self._positional, inputs, strict=False))
        if len(given) < len(inputs) or given.keys() & named.keys():
            raise self._refusal("too many inputs")
        given.update(named)
        for name in given.keys() - self._parameters.keys():
            raise self._refusal(f"there is no input '{name}'")
        ports: dict[int, Any] = {}
        for name, tree in self._parameters.items():
            if name in given:
                _collect(tree, given[name], name, ports)
            elif tree["kind"] != "value":
                raise self._refusal(f"input '{name}' is missing")
        tensors = [ports[port] for port in range(len(ports))]
        if self._mutations:
            self._check_mutated(tensors)
        return tensors

    def _check_mutated(self, tensors: Sequence[Any]) -> None:
        """Before the call, which may change the state."""
        mutated = [port for port, _ in self._mutations]
        if not all(hasattr(tensors[port], "copy_") for port in mutated):
            raise Error("an input that the module mutates must be a torch tensor")
        if pair := find_overlap(tensors, mutated):
            written, other = (self._input_names[port] for port in pair)
            raise Error(
                f"the module mutates input '{written}', which shares memory with input '{other}'; "
                "pass a clone of one"
            )

    def finish(self, inputs: Sequence[Any], results: Results) -> Any:
        """Writes to the inputs that the module mutates, and returns what the module does."""
        for input_port, output_port in self._mutations:
            inputs[input_port].detach().copy_(results[output_port])
        return self._build(results)

    @functools.cached_property
    def _build(self) -> Callable[[Results], Any]:
        # Not before the first call, since it may import the classes of the outputs.
        return _builder_of(self._output)

    def _refusal(self, problem: str) -> Error:
        names = list(self._parameters)
        if len(self._positional) < len(names):
            names.insert(len(self._positional), "*")
        return Error(f"{problem}; the model takes: {', '.join(names)}")


def _collect(tree: Tree, value: Any, name: str, ports: dict[int, Any]) -> None:
    if tree["kind"] == "tensor":
        ports[tree["port"]] = value
        return
    if tree["kind"] == "value":
        fixed = json.loads(tree["value"])
        if type(value) is not type(fixed) or json.dumps(value) != tree["value"]:
            raise Error(f"input '{name}' was compiled as the constant {fixed!r}, but is {value!r}")
        return
    items = _items_of(tree, value)
    if items is None or items.keys() != set(tree["keys"]):
        raise Error(f"input '{name}' must be a {tree['kind']} with the items {tree['keys']}")
    for key, item in zip(tree["keys"], tree["items"], strict=True):
        _collect(item, items[key], f"{name}[{key!r}]", ports)


def _items_of(tree: Tree, value: Any) -> Mapping[Any, Any] | None:
    if tree["kind"] == "dict":
        return value if isinstance(value, Mapping) else None
    if tree["kind"] in ("tuple", "list"):
        return dict(enumerate(value)) if isinstance(value, tuple | list) else None
    return {key: getattr(value, key) for key in tree["keys"] if hasattr(value, key)}


def _builder_of(tree: Tree) -> Callable[[Results], Any]:
    if tree["kind"] == "tensor":
        return operator.itemgetter(tree["port"])
    if tree["kind"] == "integer":
        return lambda results: int(results[tree["port"]])
    if tree["kind"] == "value":
        return lambda results: json.loads(tree["value"])
    builders = [_builder_of(item) for item in tree["items"]]
    make = _container_of(tree)
    return lambda results: make([build(results) for build in builders])


def _container_of(tree: Tree) -> Callable[[list[Any]], Any]:
    kind, keys = tree["kind"], tree["keys"]
    own = _find_class(*tree["class"]) if "class" in tree else None
    if kind in ("tuple", "list"):
        return own or (tuple if kind == "tuple" else list)
    if kind == "dict" and own in (None, collections.OrderedDict, collections.defaultdict):
        mapping = collections.OrderedDict if own is collections.OrderedDict else dict
        return lambda items: mapping(zip(keys, items, strict=True))
    make = own or collections.namedtuple("Output", keys)
    return lambda items: make(**dict(zip(keys, items, strict=True)))


def _find_class(module: str, name: str) -> Any:
    try:
        return operator.attrgetter(name)(importlib.import_module(module))
    except (ImportError, AttributeError):
        return None
