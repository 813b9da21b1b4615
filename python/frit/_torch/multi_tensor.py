"""Multi-tensor apply: the same elementwise work on many tensors, as in an optimiser's step.

Work that differs only in its tensors is one kernel over vectors of any length. That kernel runs on
all of them in one launch, and writes each result over the input that it replaces.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_symbols

from frit import _arrays, _native
from frit._entry import checked_session
from frit._model import load
from frit._torch.dims import Dim, Unsupported, symbol
from frit._torch.graph_cache import artifact_of
from frit._torch.script import ONLY_ENTRY, Script, text_of
from frit._torch.translate import Translator, is_scalar, memory_order, tensors_of, traced_value

aten = torch.ops.aten

_ALIASES = aten.alias.default, aten.detach.default

# PyTorch does not tag these as pointwise.
_ALSO_ELEMENTWISE = {
    *_ALIASES,
    aten._to_copy.default,
    aten.copy.default,
    aten.full.default,
    aten.scalar_tensor.default,
}


@dataclass
class _Item:
    """Outputs of one shape, with all that they are made from."""

    outputs: list[Node]
    nodes: set[Node]


@dataclass
class _Kernel:
    session: "_native.Session"
    lengths: list[int] = field(default_factory=list)
    # For each item, the places of its inputs and then of its outputs, in a call's list of tensors.
    places: list[int] = field(default_factory=list)


class _Flattener(Translator):
    def __init__(self) -> None:
        super().__init__({"length": ("length", (0, None))})

    def shape_of(self, example: Tensor) -> list[Dim]:
        return [symbol("length")] if example.dim() else []


class MultiTensorStep:
    """Takes a graph's inputs. `replaced` has the input that each of its first outputs replaces."""

    _boxed_call = True

    def __init__(self, graph: torch.fx.Graph, replaced: list[int], device: torch.device) -> None:
        inputs = graph.find_nodes(op="placeholder")
        outputs = [_without_aliases(node) for node in graph.output_node().args[0]]
        if not all(map(_is_elementwise, graph.nodes)) or not _are_computed_once(outputs):
            raise Unsupported
        self._device = device
        self._fresh = [_allocator_of(node) for node in outputs[len(replaced) :]]
        self._results = [*replaced, *range(len(inputs), len(inputs) + len(self._fresh))]
        self._places = {node: place for place, node in enumerate(inputs)}
        self._places |= zip(outputs, self._results, strict=True)
        self._on_host = [
            place
            for place, node in enumerate(inputs)
            if isinstance(traced_value(node), Tensor) and traced_value(node).device != device
        ]
        targets = {output: inputs[place] for output, place in zip(outputs, replaced, strict=False)}
        if any(traced_value(node).device != device for node in outputs) or not all(
            map(_fits, targets.items())
        ):
            raise Unsupported

        # A count of steps is a scalar that vectors read, so scalars are written last.
        vectors = _items_of((x for x in outputs if _is_vector(x)), _is_vector, targets)
        written = set(targets.values())
        scalars = _items_of(
            (x for x in outputs if not _is_vector(x)), written.__contains__, targets
        )
        if len(vectors) + len(scalars) < 2:
            raise Unsupported
        self._order = {node: position for position, node in enumerate(graph.nodes)}
        self._kernels: dict[str, _Kernel] = {}
        for item in (*vectors, *scalars):
            self._add(item)

    def __call__(self, inputs: list[Any]) -> list[Tensor]:
        """An input that is returned as its own next value costs PyTorch no copy."""
        _native.raise_watched_faults()  # On a GPU, those of the passes before this step.
        tensors = [*inputs, *(allocate() for allocate in self._fresh)]
        for place in self._on_host:
            tensors[place] = tensors[place].to(self._device)
        is_cuda = self._device.type == "cuda"
        stream = _arrays.current_stream(self._device.index) if is_cuda else 0
        threads = 0 if is_cuda else torch.get_num_threads()
        for kernel in self._kernels.values():
            addresses = tuple([tensors[place].data_ptr() for place in kernel.places])
            _native.run_list(kernel.session, tuple(kernel.lengths), addresses, stream, threads)
        return [tensors[place] for place in self._results]

    def _add(self, item: _Item) -> None:
        nodes = sorted(item.nodes, key=self._order.__getitem__)
        vectors = [node for node in nodes if _is_vector(node)]
        if not all(_fits((node, vectors[0])) for node in vectors):
            raise Unsupported
        inputs = _inputs_in_order_of_use(nodes)
        entries = {ONLY_ENTRY: _script_of(inputs, nodes, item.outputs)}
        text = text_of(entries)
        if text not in self._kernels:
            model = load(artifact_of(entries, self._device), device=self._device)
            if len(model.plan["kernels"]) != 1:
                raise Unsupported
            self._kernels[text] = _Kernel(checked_session(model._session))
        self._kernels[text].lengths.append(traced_value(item.outputs[0]).numel())
        self._kernels[text].places += (self._places[node] for node in (*inputs, *item.outputs))


def _is_vector(node: Node) -> bool:
    return isinstance(traced_value(node), Tensor) and bool(traced_value(node).dim())


def _is_elementwise(node: Node) -> bool:
    for x in tensors_of(node):
        if x.layout != torch.strided or x.is_neg() or free_symbols(x):
            return False
    if node.op != "call_function":
        return bool(node.op != "get_attr")
    tags = getattr(node.target, "tags", ())
    return is_scalar(node) or torch.Tag.pointwise in tags or node.target in _ALSO_ELEMENTWISE


def _without_aliases(node: Any) -> Any:
    return _without_aliases(node.args[0]) if getattr(node, "target", None) in _ALIASES else node


def _are_computed_once(outputs: list[Any]) -> bool:
    """Whether each is a tensor with memory of its own."""
    return len(set(outputs)) == len(outputs) and all(
        isinstance(node, Node) and node.op == "call_function" and not is_scalar(node)
        for node in outputs
    )


def _fits(pair: tuple[Node, Node]) -> bool:
    """Whether both are dense, with their elements in the same order."""
    first, second = ((traced_value(node), memory_order(node)) for node in pair)
    is_dense = all(x.permute(order).is_contiguous() for x, order in (first, second))
    return is_dense and (first[0].shape, first[1]) == (second[0].shape, second[1])


def _allocator_of(node: Node) -> Callable[[], Tensor]:
    like = traced_value(node)
    shape, strides, dtype, device = like.shape, like.stride(), like.dtype, like.device
    return lambda: torch.empty_strided(shape, strides, dtype=dtype, device=device)


def _items_of(
    outputs: Iterable[Node], is_private: Callable[[Node], bool], targets: dict[Node, Node]
) -> list[_Item]:
    """Outputs that read or replace the same private node are one item."""
    items: dict[int, _Item] = {}
    owners: dict[Node, int] = {}
    for number, output in enumerate(outputs):
        item = _Item([output], _ancestors_of(output))
        private = [x for x in (*item.nodes, targets.get(output, output)) if is_private(x)]
        for earlier in sorted({owners[node] for node in private if node in owners}, reverse=True):
            other = items.pop(earlier)
            item = _Item(other.outputs + item.outputs, other.nodes | item.nodes)
        touched = *item.nodes, *(targets.get(node, node) for node in item.outputs)
        owners |= dict.fromkeys(filter(is_private, touched), number)
        items[number] = item
    return list(items.values())


def _ancestors_of(node: Node) -> set[Node]:
    found, waiting = {node}, [node]
    while waiting:
        new = set(waiting.pop().all_input_nodes) - found
        found |= new
        waiting += new
    return found


def _inputs_in_order_of_use(nodes: list[Node]) -> list[Node]:
    """Unlike the graph's own order, it is the same for equal work."""
    operands = (operand for node in nodes for operand in node.all_input_nodes)
    inputs = list(dict.fromkeys(x for x in operands if x.op == "placeholder"))
    if any(map(is_scalar, inputs)):
        raise Unsupported
    return inputs


def _script_of(inputs: list[Node], nodes: list[Node], outputs: list[Node]) -> Script:
    translator = _Flattener()
    script = translator.script
    if not any(map(_is_vector, inputs)):
        script.dims.clear()
    for position, node in enumerate(inputs):
        example = traced_value(node)
        shape = translator.shape_of(example)
        translator.bind(node, script.call("listed", f"input{position}", example.dtype, shape))
    if translator.translate(node for node in nodes if node.op != "placeholder"):
        raise Unsupported
    for position, node in enumerate(outputs):
        script.call("output", f"output{position}", translator.value_of(node))
    for call in script.calls:
        call["layer"] = "step"
    return script
