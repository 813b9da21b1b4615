"""Walks the nodes of a functional ATen graph, and has each translated."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils import _pytree as pytree

from frit._torch.control_flow import CONTROL_FLOW
from frit._torch.dims import DEPENDS_ON_DATA, LARGEST_SIZE, Dim, Range, Unsupported, symbol
from frit._torch.ops import TRANSLATORS
from frit._torch.ops.collectives import WAIT
from frit._torch.ops.complex_numbers import COMPLEX_TRANSLATORS, Complex
from frit._torch.ops.randomness import is_seed
from frit._torch.ops.table import Call
from frit._torch.scalars import Scalars
from frit._torch.script import Array, Script, Traced

# What these say is either in the node's traced result, or means nothing to an artifact.
_IGNORED_ARGUMENTS = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}

_SCALAR_TYPES = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)

# The types in a schema of what an op only computes with. Any other number may decide a shape.
_OPERAND_TYPES = {"number", "Optional[number]", "Tensor", "Optional[Tensor]"}


def traced_value(node: torch.fx.Node) -> Any:
    return node.meta.get("val")


def tensors_of(node: torch.fx.Node) -> list[torch.Tensor]:
    values = pytree.tree_leaves(traced_value(node))
    return [value for value in values if isinstance(value, torch.Tensor)]


def hint_of(size: Any) -> Any:
    """Its value when it was traced, or None if it depends on data."""
    return size.node.hint if isinstance(size, torch.SymInt) else size


def memory_order(node: torch.fx.Node) -> list[int]:
    """The axes, from the largest stride to the smallest. Those that take no room stay in place."""
    example = traced_value(node)
    sizes, strides = (list(map(hint_of, values)) for values in (example.shape, example.stride()))
    order = list(range(example.dim()))
    moved = [axis for axis in order if sizes[axis] != 1 and strides[axis]]
    for place, axis in zip(moved, sorted(moved, key=lambda k: -strides[k]), strict=True):
        order[place] = axis
    return order


def is_scalar(node: torch.fx.Node) -> bool:
    """Whether it is a Python number, whose traced value says all that there is to know."""
    return isinstance(traced_value(node), _SCALAR_TYPES)


def reads_number(node: torch.fx.Node) -> bool:
    """Whether it is what `item()` becomes."""
    return node.target is torch.ops.aten._local_scalar_dense.default


def depends_on_data(node: torch.fx.Node) -> bool:
    """Whether its number, or the shape of its tensor, does."""
    return traced_value(node) is not None and bool(free_unbacked_symbols(traced_value(node)))


def is_complex(node: torch.fx.Node) -> bool:
    return isinstance(traced_value(node), torch.Tensor) and traced_value(node).is_complex()


def is_item(node: torch.fx.Node) -> bool:
    return node.op == "call_function" and node.target is operator.getitem


def op_name(node: torch.fx.Node) -> str:
    return str(node.target).removesuffix(".default")


class Translator:
    """`symbols` has a name and a range for each of the graph's symbols that a call can tell.

    Each stands for the dimension of that name, unless `steps` has a step to multiply that by and an
    offset to add. A translator that `is_whole` leaves nothing to eager: it also binds the sizes
    that the data decide, checks assertions on them, and draws its own seeds.
    """

    def __init__(
        self,
        symbols: Mapping[Any, tuple[str, Range]],
        steps: Mapping[Any, tuple[int, int]] | None = None,
        is_whole: bool = False,
    ) -> None:
        self._is_whole = is_whole
        self.script = Script(dict(symbols.values()), is_whole)
        spellings, largest = {}, {}
        for key, (name, (_, high)) in symbols.items():
            step, offset = (steps or {}).get(key, (1, 0))
            spellings[key] = symbol(name) if step == 1 else symbol(name) * step + offset
            largest[key] = LARGEST_SIZE if high is None else high * step + offset
        self.scalars = Scalars(self.script, spellings, largest, is_whole)
        self._values: dict[torch.fx.Node, Any] = {}

    def shape_of(self, example: torch.Tensor) -> list[Dim]:
        if example.layout != torch.strided or example.is_nested:
            raise Unsupported("with a tensor that is not dense")
        return [self.scalars.known(extent) for extent in example.shape]

    def bind(self, node: torch.fx.Node, array: Array) -> None:
        """Says what a node that is not translated, such as an input, stands for."""
        example = traced_value(node)
        self._values[node] = Traced(array, example, self.shape_of(example))

    def translate(self, nodes: Iterable[torch.fx.Node]) -> dict[torch.fx.Node, str]:
        """Returns the nodes that Frit lacks, each with the op and the use of it that is missing.

        The script is of no use unless there are none.
        """
        missing = {}
        for node in nodes:
            reads_data = reads_number(node) and (self._is_whole or depends_on_data(node))
            if (is_scalar(node) and not reads_data) or is_item(node):
                continue
            self.script.layer = _layer_of(node)
            self.script.source_ops += 1
            try:
                self._values[node] = self._translated(node)
            except Unsupported as reason:
                missing[node] = f"{op_name(node)} {reason}".rstrip()
        return missing

    def inline(self, module: torch.fx.GraphModule, arguments: Sequence[Any]) -> list[Array]:
        """The results of a loop's or a branch's graph. An argument may be None if it is a size."""
        nodes = module.graph.find_nodes(op="placeholder")
        with self.scalars.scope():
            for node, array in zip(nodes, arguments, strict=True):
                if is_scalar(node) and array is not None:
                    self.scalars.read(traced_value(node), array)
                    self._values[node] = None
                elif array is not None:
                    self._values[node] = self._as_traced(array, traced_value(node))
            calls = [node for node in module.graph.nodes if node.op == "call_function"]
            if missing := self.translate(calls):
                raise Unsupported(f"that holds {', '.join(sorted(set(missing.values())))}")
            return list(map(self.array_of, pytree.tree_leaves(module.graph.output_node().args[0])))

    def array_of(self, argument: Any) -> Array:
        """Of a tensor or a number."""
        if not isinstance(argument, torch.fx.Node):
            return self.scalars.array(argument)
        if is_scalar(argument):
            return self.scalars.array(traced_value(argument))
        array: Array = self.value_of(argument)
        return array

    def value_of(self, node: torch.fx.Node) -> Any:
        example = traced_value(node)
        if is_scalar(node):
            return self.scalars.known(example)
        if node in self._values:
            return self._values[node]
        if is_item(node) and node.args[0] in self._values:
            return self._values[node.args[0]][node.args[1]]
        if not isinstance(example, torch.Tensor):
            raise Unsupported("with an operand that is not a tensor")
        # A stand-in for the result of a missing op lets the rest of the graph be checked.
        array = self.script.call("input", node.name, example.dtype, [])
        return Traced(array, example, self.shape_of(example))

    def _translated(self, node: torch.fx.Node) -> Any:
        example = traced_value(node)
        if reads_number(node):
            return self.scalars.read(example, self.value_of(node.args[0]))
        if self._is_whole and is_seed(node):
            return self._as_traced(self.script.call("seed"), example)
        if self._is_whole and node.target is torch.ops.aten._assert_scalar.default:
            return self._assert(*node.args)
        if node.target in CONTROL_FLOW:
            return self._results_of_control_flow(node)
        if op_name(node) == WAIT and not self._is_own_collective(node.args[0]):
            raise Unsupported("of a collective that is not Frit's")
        has_complex = any(map(is_complex, (node, *node.all_input_nodes)))
        table = COMPLEX_TRANSLATORS if has_complex else TRANSLATORS
        translator = table.get(node.target) or table.get(op_name(node))
        if translator is None:
            raise Unsupported("of complex numbers" if has_complex else "")
        if is_complex(node) and any(user.op == "output" for user in node.users):
            raise Unsupported("whose complex result leaves the graph")
        is_list = isinstance(example, list | tuple)
        examples = example if is_list else [example]
        first = next(iter(examples), None)
        call = Call(self.script, None, [])
        if first is not None:
            # Where its op makes a new size, a translator works out the shape.
            shape = [] if self.scalars.new_sizes(first) else self.shape_of(first)
            call = Call(self.script, first.dtype.to_real(), shape, self._is_whole)
        arguments = [
            torch.fx.node.map_arg(argument, self._operand if is_operand else self.value_of)
            for argument, is_operand in _arguments_of(node)
        ]
        result = translator(call, *arguments)
        if not is_list:
            return None if result is None else self._as_traced(result, example)
        for array, tensor in zip(result, example, strict=False):
            if isinstance(array, Array) and tensor is not None:
                self.scalars.name_extents(array, tensor)
        return {
            index: self._result_at(index, result, example[index])
            for index in (user.args[1] for user in node.users if is_item(user) and user.users)
        }

    def _is_own_collective(self, node: torch.fx.Node) -> bool:
        return node in self._values and op_name(node).startswith("_c10d_functional.")

    def _assert(self, condition: Any, message: str) -> None:
        is_node = isinstance(condition, torch.fx.Node)
        if is_node and (_is_false_promise(condition) or _is_of_storage(condition)):
            return
        truth = self.scalars.condition(traced_value(condition) if is_node else condition)
        if isinstance(truth, Array):
            truth.apply("check", truth, "assertion")
        else:
            self.script.call_for(0, "require", truth, message)

    def _results_of_control_flow(self, node: torch.fx.Node) -> list[Any]:
        if not self._is_whole and depends_on_data(node):
            raise Unsupported(DEPENDS_ON_DATA)
        arrays = CONTROL_FLOW[node.target](self, node)
        results = []
        for array, example in zip(arrays, traced_value(node), strict=True):
            is_tensor = isinstance(example, torch.Tensor)
            if not is_tensor:
                self.scalars.read(example, array)
            results.append(self._as_traced(array, example) if is_tensor else None)
        return results

    def _operand(self, node: torch.fx.Node) -> Any:
        if is_scalar(node) and self._is_computable(node):
            return self.scalars.operand(traced_value(node))
        return self.value_of(node)

    def _is_computable(self, number: torch.fx.Node) -> bool:
        """Whether it is arithmetic on sizes and on numbers that this script has read."""
        if self._is_whole or not depends_on_data(number) or number in self._values:
            return True
        operands = number.all_input_nodes
        return bool(operands) and all(is_scalar(x) and self._is_computable(x) for x in operands)

    def _result_at(self, index: int, results: list[Array], example: torch.Tensor) -> Any:
        if index >= len(results):
            raise Unsupported(f"where its result {index} is used")
        return self._as_traced(results[index], example)

    def _as_traced(self, value: Array | Complex, example: torch.Tensor) -> Any:
        if isinstance(value, Array):
            self.scalars.name_extents(value, example)
        shape = self.shape_of(example)
        if isinstance(value, Complex) and example.is_complex():
            dtype = example.dtype.to_real()
            part = torch.empty([0] * example.dim(), dtype=dtype, device="meta")
            return value.each(lambda x: Traced(x.apply("as_traced", dtype, shape), part, shape))
        array = value.real if isinstance(value, Complex) else value
        return Traced(array.apply("as_traced", example.dtype, shape), example, shape)


def _is_false_promise(condition: torch.fx.Node) -> bool:
    """torchvision tells the tracer that `nms` keeps at least two boxes."""
    if condition.target is not operator.ge or condition.args[1] != 2:
        return False
    sources = condition.args[0].all_input_nodes
    return len(sources) == 1 and op_name(sources[0]) == "torchvision.nms"


def _is_of_storage(condition: torch.fx.Node) -> bool:
    """Where a view starts in its storage means nothing to an artifact."""
    offset = torch.ops.aten.sym_storage_offset.default
    return any(operand.target is offset for operand in condition.all_input_nodes)


def _arguments_of(node: torch.fx.Node) -> list[tuple[Any, bool]]:
    """In the order of the op's schema, with its defaults, and whether each is an operand."""
    parameters = node.target._schema.arguments
    given = dict(zip((parameter.name for parameter in parameters), node.args, strict=False))
    given.update(node.kwargs)
    return [
        (given.get(parameter.name, parameter.default_value), str(parameter.type) in _OPERAND_TYPES)
        for parameter in parameters
        if parameter.name not in _IGNORED_ARGUMENTS
    ]


def _layer_of(node: torch.fx.Node) -> str:
    modules = list(node.meta.get("nn_module_stack", {}).values())
    return str(modules[-1][0] if modules and modules[-1][0] else node.name)
