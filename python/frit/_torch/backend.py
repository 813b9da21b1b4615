"""The backend that torch.compile finds by the entry point "frit"."""

import contextlib
import functools
import logging
import operator
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch._inductor.config
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import free_symbols

from frit._model import borrow_arenas, load_for_backend
from frit._native import Error, raise_watched_faults
from frit._overlap import find_overlap
from frit._torch.composites import keep_composites
from frit._torch.decompositions import decompositions
from frit._torch.devices import device_of, other_device, portable_nodes
from frit._torch.dims import Unsupported, inverse
from frit._torch.graph_cache import artifact_of
from frit._torch.layouts import natural_orders
from frit._torch.multi_tensor import MultiTensorStep
from frit._torch.mutations import separate_updates
from frit._torch.ops.randomness import SEED_RANGE, is_seed
from frit._torch.partition import Part, Partition
from frit._torch.preparing import PreparingPart
from frit._torch.resampling import resampling_as_in_eager
from frit._torch.script import ONLY_ENTRY, Script
from frit._torch.sizes import sizes_of
from frit._torch.training import make_masks_additive, needs_gradients, split_joint_graph
from frit._torch.translate import (
    Translator,
    depends_on_data,
    is_item,
    is_scalar,
    memory_order,
    op_name,
    reads_number,
    tensors_of,
    traced_value,
)

# Inductor's. None of them has anything to change here.
_MODES = ("default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")

_LONG_SECONDS = 2

_OPTIONS = {"fallback": True, "prepare": None}


@dataclass
class _Role:
    facts: Any = None  # what AOTAutograd knows of a forward graph's inputs
    prepares: bool = False
    is_training: bool = False


class Backend:
    __name__ = "frit"

    def __init__(self) -> None:
        self._reported: set[str] = set()

    def __call__(
        self,
        module: torch.fx.GraphModule,
        examples: list[Any],
        mode: str = "default",
        options: Mapping[str, Any] | None = None,
    ) -> Any:
        settings = {**_OPTIONS, **(options or {})}
        for name in settings.keys() - _OPTIONS.keys():
            return _raising(f"there is no option '{name}'; Frit has: {', '.join(_OPTIONS)}")
        if mode not in _MODES:
            return _raising(f"there is no mode '{mode}'; choose from: {', '.join(_MODES)}")
        prepare = settings["prepare"]
        prepare = torch._inductor.config.freezing if prepare is None else prepare
        facts = []
        compile_graph = functools.partial(self._compile, settings["fallback"])

        def compile_forward(is_inference: bool, graph: torch.fx.GraphModule, inputs: Any) -> Any:
            facts.append(torch._guards.TracingContext.get().fw_metadata)
            own = _facts_of(graph)
            if not is_inference:
                return compile_graph(graph, _Role(own, is_training=True))
            step = _as_multi_tensor_step(graph, own)
            return step or compile_graph(graph, _Role(own, prepares=prepare))

        for_training = needs_gradients(examples)
        if for_training:
            make_masks_additive(module)
        keep_composites(module)
        with resampling_as_in_eager(), self._saying_if_long():
            compiled = aot_autograd(
                fw_compiler=functools.partial(compile_forward, False),
                bw_compiler=lambda graph, inputs: compile_graph(graph, _Role(is_training=True)),
                inference_compiler=functools.partial(compile_forward, True),
                decompositions=decompositions(for_training),
                partition_fn=split_joint_graph,
            )(module, examples)
        return (
            self._for_any_aliases(module, len(examples), facts[0], compiled) if facts else compiled
        )

    @contextlib.contextmanager
    def _saying_if_long(self) -> Iterator[None]:
        message = "Frit is compiling a graph. Later calls at such shapes will not wait"
        timer = threading.Timer(_LONG_SECONDS, logging.getLogger("frit").warning, [message])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def reset(self) -> None:
        """Called by torch.compiler.reset."""
        self._reported.clear()

    def _compile(self, fallback: bool, module: torch.fx.GraphModule, role: _Role) -> Any:
        with unset_fake_temporarily():
            graph = _Graph(module, role)
            lacking = set(graph.missing.values())
            if lacking and not fallback:
                ops = ", ".join(sorted(lacking))
                return make_boxed_func(
                    _raising(f"Frit lacks these ops, and fallback is off: {ops}")
                )
            try:
                compiled = graph.compile()
            except Error as error:
                if not fallback:
                    return make_boxed_func(_raising(str(error)))
                self._report("Frit cannot compile a graph, which runs in eager", {str(error)})
                return make_boxed_func(module.forward)
        self._report("Frit lacks these ops, which run in eager", lacking)
        run = functools.partial(compiled.forward)
        run._boxed_call = True  # type: ignore[attr-defined]
        return run

    def _for_any_aliases(
        self, module: torch.fx.GraphModule, count: int, facts: Any, compiled: Callable[..., Any]
    ) -> Any:
        """What a graph writes depends on how its `count` inputs overlap, which has no guard."""
        held = [
            *module.named_parameters(remove_duplicate=False),
            *module.named_buffers(remove_duplicate=False),
        ]
        # AOTAutograd's inputs are those that the module holds, and then Dynamo's.
        written = {k - len(held) for k, x in enumerate(facts.input_info) if x.mutates_data}
        if not written:
            return compiled

        def in_eager(*inputs: Any, reason: str = "share memory") -> Any:
            self._report("A graph runs in eager", {f"it writes to inputs that {reason}"})
            return module(*inputs)

        def run(*inputs: Any) -> Any:
            # An artifact would be given a copy of such a tensor, and write to that.
            if any(inputs[k].data_ptr() % inputs[k].element_size() for k in written if k >= 0):
                return in_eager(*inputs, reason="start between two elements")
            return (in_eager if find_overlap(inputs, written) else compiled)(*inputs)

        # Then it has joined some in one, at the offsets that they happened to have.
        return in_eager if len(facts.input_info) < len(held) + count else run

    def _report(self, subject: str, causes: set[str]) -> None:
        if new := causes - self._reported:
            self._reported |= new
            warnings.warn(f"{subject}: {', '.join(sorted(new))}", stacklevel=2)


def _raising(message: str) -> Callable[..., Any]:
    """Dynamo wraps what a backend raises in an error of its own, so refusals wait for a call."""

    def refuse(*arguments: Any) -> None:
        raise Error(message)

    return refuse


class _Graph:
    """Rewrites an ATen graph as one that calls artifacts."""

    def __init__(self, module: torch.fx.GraphModule, role: _Role) -> None:
        facts = role.facts
        self._module = module
        self._is_training = role.is_training
        self._device = device_of(module.graph)
        self._weights = _weights_of(module, facts, self._device) if role.prepares else set()
        updates = separate_updates(module.graph, facts, self._device) if facts else {}
        nodes = list(module.graph.nodes)
        self._portable = portable_nodes(module.graph, self._device)
        self._sizes = sizes_of(module.graph)
        self._seeds = [x for x in nodes if is_seed(x) and traced_value(x).device == self._device]
        calls = [node for node in nodes if node.op == "call_function" and not is_item(node)]
        calls = [node for node in calls if node not in self._seeds]
        self.missing = {
            node: f"{op_name(node)} {reason}"
            for node in calls
            if (reason := self._reason_for_eager(node))
        }
        others = [node for node in calls if node not in self.missing]
        self.missing |= self._new_translator().translate(others)

        self._partition = Partition(
            module.graph, {*self.missing, *self._seeds}, self._portable, updates
        )
        self._orders = natural_orders(module.graph) if role.is_training else {}
        self._passed: dict[Node, list[int]] = {}  # from one part to another, in those orders
        self._result = torch.fx.Graph()
        self._copies: dict[Node, Node] = {}

    def compile(self) -> torch.fx.GraphModule:
        self._draw_seeds()
        for step in self._partition.steps():
            if isinstance(step, Node):
                self._in_eager(step)
            else:
                self._call_artifact(step)
        self._in_eager(self._module.graph.output_node())
        # It takes a list and empties it, so that an input is freed after its last use.
        self._result.set_codegen(torch.fx.graph._BoxedCodeGen())
        return torch.fx.GraphModule(self._module, self._result)

    def _new_translator(self) -> Translator:
        return Translator(
            {symbol: (size.name, size.range) for symbol, size in self._sizes.items()},
            {symbol: (size.step, size.offset) for symbol, size in self._sizes.items()},
        )

    def _draw_seeds(self) -> None:
        """All at once. PyTorch's generator draws afresh even when a CUDA graph is replayed."""
        if self._seeds:
            arguments = *SEED_RANGE, [len(self._seeds)]
            drawn = self._result.call_function(torch.randint, arguments, {"device": self._device})
            seeds = self._result.call_method("unbind", (drawn,))
            for position, node in enumerate(self._seeds):
                self._copies[node] = self._result.call_function(operator.getitem, (seeds, position))

    def _reason_for_eager(self, node: Node) -> str | None:
        if is_scalar(node) and not (reads_number(node) and depends_on_data(node)):
            is_unknown = reads_number(node) or depends_on_data(node)
            has_tensor = any(map(tensors_of, node.all_input_nodes))
            return "with a number that depends on data" if is_unknown and has_tensor else None
        elsewhere = node not in self._portable and other_device(node, self._device)
        return f"with a result on {elsewhere}" if elsewhere else None

    def _in_eager(self, node: Node) -> Node:
        if node not in self._copies:
            self._copies[node] = self._result.node_copy(node, self._in_eager)
        return self._copies[node]

    def _order_of(self, node: Node) -> list[int]:
        return self._passed.get(node) or memory_order(node)

    def _call_artifact(self, parts: list[Part]) -> None:
        """Each part is an entry, so they share their kernels and one arena."""
        scripts, calls = {}, {}
        for number, part in enumerate(parts):
            passed = filter(self._partition.stays_compiled, part.outputs)
            self._passed |= {x: self._orders[x] for x in passed if x in self._orders}
            name = f"slice{number}" if number else ONLY_ENTRY
            scripts[name], arguments = self._translate(part)
            calls[name] = self._result.call_function(operator.call, tuple(arguments))
            self._take_outputs(part, calls[name])

        if orders := {x.name: memory_order(x) for x in parts[0].inputs if x in self._weights}:
            prepared = PreparingPart(scripts[ONLY_ENTRY], self._device, orders)
            calls[ONLY_ENTRY].target = _caller_of(prepared)
        else:
            group = next(filter(None, (script.group for script in scripts.values())), None)
            model = load_for_backend(artifact_of(scripts, self._device), self._device, group)
            # A CPU's allocator would hand out fresh pages each time.
            if self._is_training and self._device.type == "cuda":
                borrow_arenas(model)
            for name, call in calls.items():
                call.target = _caller_of(model.entry(name))

    def _translate(self, part: Part) -> tuple[Script, list[Node]]:
        translator = self._new_translator()
        inputs = [node for node in part.inputs if node not in self._weights]
        arguments = [self._pass_tensor(translator, node, node in part.updates) for node in inputs]
        arguments += [self._pass_size(translator, size) for size in self._hidden_sizes(part)]
        if not arguments:  # The inputs' device is that of the outputs.
            arguments.append(self._pass_size(translator, None))
        for node in part.inputs:
            if node in self._weights:
                _declare(translator, "weight", node, memory_order(node))
                arguments.append(self._in_eager(node))
        translator.translate(part.nodes)
        for node in part.outputs:
            value = translator.value_of(node).apply("transpose", self._order_of(node))
            translator.script.call("output", node.name, value)
        for old, new in part.updates.items():
            value = translator.value_of(new).apply("transpose", memory_order(old))
            translator.script.call("update", old.name, value)
            self._copies[new] = self._in_eager(old)
        return translator.script, arguments

    def _take_outputs(self, part: Part, results: Node) -> None:
        for position, node in enumerate(part.outputs):
            value = results
            if len(part.outputs) > 1:
                value = self._result.call_function(operator.getitem, (results, position))
            order = self._order_of(node)
            if order != sorted(order):
                value = self._result.call_method("permute", (value, inverse(order)))
                # Autograd forbids writing to an output that it knows to be a view.
                value = self._result.call_method("detach", (value,))
            self._copies[node] = value

    def _pass_tensor(self, translator: Translator, node: Node, is_written: bool) -> Node:
        order = self._order_of(node)
        _declare(translator, "writable" if is_written else "input", node, order)
        value = self._in_eager(node)
        if traced_value(node).device != self._device:
            value = self._result.call_method("to", (value, self._device))
        return (
            value if order == sorted(order) else self._result.call_method("permute", (value, order))
        )

    def _hidden_sizes(self, part: Part) -> list[Any]:
        """The symbols that a part needs, and that no input of it has as an extent."""
        operands = {operand for node in part.nodes for operand in node.all_input_nodes}
        values = [traced_value(node) for node in (*operands, *part.nodes)]
        needed = free_symbols([value for value in values if value is not None])
        extents = (extent for node in part.inputs for extent in traced_value(node).shape)
        shown = {extent.node.expr for extent in extents if isinstance(extent, torch.SymInt)}
        return [symbol for symbol in self._sizes if symbol in needed and symbol not in shown]

    def _pass_size(self, translator: Translator, symbol: Any) -> Node:
        """As the first extent of an empty tensor."""
        size = 0 if symbol is None else self._sizes[symbol].node
        extent = size and translator.value_of(size)
        translator.script.call("input", f"size.{symbol}", torch.uint8, [extent, 0])
        options = {"dtype": torch.uint8, "device": self._device}
        return self._result.call_function(
            torch.empty, ([size and self._in_eager(size), 0],), options
        )


def _facts_of(module: torch.fx.GraphModule) -> Any:
    """What AOTAutograd knows of a forward graph's inputs, or None."""
    facts = getattr(torch._guards.TracingContext.try_get(), "fw_metadata", None)
    count = len(module.graph.find_nodes(op="placeholder"))
    return facts if facts is not None and len(facts.input_info) == count else None


def _as_multi_tensor_step(module: torch.fx.GraphModule, facts: Any) -> MultiTensorStep | None:
    if facts is None or not facts.mutated_inp_runtime_indices:
        return None
    device = device_of(module.graph)
    nodes = [node for node in module.graph.nodes if not _is_host_scalar(node)]
    if any(x.mutates_metadata for x in facts.input_info) or any(
        tensor.device != device for node in nodes for tensor in tensors_of(node)
    ):
        return None
    try:
        with unset_fake_temporarily():
            return MultiTensorStep(module.graph, facts.mutated_inp_runtime_indices, device)
    except (Unsupported, Error):
        return None


def _weights_of(module: torch.fx.GraphModule, facts: Any, device: torch.device) -> set[Node]:
    """The parameters and buffers that the graph only reads, and that can be prepared."""
    nodes = module.graph.find_nodes(op="placeholder")
    if facts is None:
        return set()
    unchanged = (k for k in facts.static_input_indices if not facts.input_info[k].mutates_data)
    return {
        node
        for node in (nodes[k] for k in unchanged)
        if tensors_of(node) and traced_value(node).dim() and not free_symbols(traced_value(node))
        if traced_value(node).device == device
    }


def _declare(translator: Translator, role: str, node: Node, order: list[int]) -> None:
    """Its axes go in the order of its strides, so that a channels-last one is not copied."""
    example = traced_value(node)
    shape = translator.shape_of(example)
    array = translator.script.call(role, node.name, example.dtype, [shape[k] for k in order])
    translator.bind(node, array.apply("transpose", inverse(order)))


def _is_host_scalar(node: Node) -> bool:
    """PyTorch lets such a tensor join those on a GPU."""
    value = traced_value(node)
    return isinstance(value, torch.Tensor) and value.device.type == "cpu" and value.dim() == 0


def _caller_of(model: Callable[..., Any]) -> Callable[..., Any]:
    """A graph can call a function, but not any other object."""

    def artifact(*inputs: torch.Tensor) -> Any:
        raise_watched_faults()  # On a GPU, those that any graph has met since its call.
        return model(*inputs)

    return artifact


backend = Backend()
