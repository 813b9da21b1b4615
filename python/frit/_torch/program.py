"""Turns exported programs into a script of builder calls, with an entry for each."""

import json
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch.export.graph_signature import OutputKind

from frit._native import Error
from frit._torch.capture import Captured, Ranges, Sizes, symbol_values, text_of_sizes, user_inputs
from frit._torch.dims import Expression, Unsupported
from frit._torch.ops.randomness import is_seed
from frit._torch.script import Array, Traced, text_of
from frit._torch.stored import STORED_KINDS, UPDATE_KINDS, Stored
from frit._torch.structure import Structure
from frit._torch.translate import Translator, depends_on_data, is_scalar, traced_value


def write_program(
    entries: Mapping[str, Captured],
    path: Path,
    ranges: Ranges | None = None,
    notes: Mapping[str, Any] | None = None,
) -> dict[str, torch.Tensor]:
    """Writes the script, and returns the weights. The `notes` join the signature in plan.json."""
    stored = Stored(
        {
            name: [x.program for x in (captured, *captured.specializations.values())]
            for name, captured in entries.items()
        }
    )
    general = {name: _Writer(captured, stored) for name, captured in entries.items()}
    # As `src/driver/specializations.h` names them.
    writers = general | {
        f"{name}@{text_of_sizes(sizes)}": _Writer(special, stored, general[name])
        for name, captured in entries.items()
        for sizes, special in captured.specializations.items()
    }
    if missing := {node: op for writer in writers.values() for node, op in writer.missing.items()}:
        raise Error(_report(missing))
    for name, captured in entries.items():
        for sizes in captured.specializations:
            _check_same_results(general[name], writers[f"{name}@{text_of_sizes(sizes)}"], sizes)
    groups = {writer.script.group.group_name for writer in writers.values() if writer.script.group}
    if len(groups) > 1:
        raise Error("the modules use several process groups, and an artifact has one")
    notes = {**(notes or {}), **({"group": groups.pop()} if groups else {})}
    first, *later = (writer.signature for writer in general.values())
    signature = json.dumps({**first, **({"later_entries": later} if later else {}), **notes})
    scripts = {name: writer.script for name, writer in writers.items()}
    path.write_text(text_of(scripts, signature, bounds=ranges))
    return stored.weights


def _check_same_results(general: "_Writer", special: "_Writer", sizes: Sizes) -> None:
    shapes = general.output_shapes(sizes), special.output_shapes(sizes)
    if shapes[0] != shapes[1] or general.signature != special.signature:
        raise Error(
            f"at {text_of_sizes(sizes)} the module's results are not of the form they have at "
            f"other sizes: their shapes are {shapes[1]}, where the others imply {shapes[0]}. "
            "Change `dims` to leave that size out, and compile it apart"
        )


class _Writer:
    """Translates one entry, or a specialization of `general`.

    It has a `signature` unless ops are `missing`.
    """

    def __init__(
        self, captured: Captured, stored: Stored, general: "_Writer | None" = None
    ) -> None:
        self._general = general
        self._outputs: list[Any] = []
        self._integer_results: set[int] = set()
        self._captured = captured
        self._program = captured.program
        self._stored = stored
        self._translator = Translator(captured.symbols, is_whole=True)
        self._input_ports: dict[str, tuple[int, str]] = {}
        self._output_names: list[str] = []
        self.script = self._translator.script
        try:
            self._declare_inputs()
            self._declare_stored()
            nodes = [node for node in self._program.graph.nodes if node.op == "call_function"]
            _warn_of_dropout(nodes)
            self.missing = self._translator.translate(nodes)
            self.signature = {} if self.missing else self._declare_results()
        except Unsupported as reason:
            raise Error(f"Frit cannot compile a module {reason}") from reason

    def output_shapes(self, sizes: Sizes) -> list[list[Any]]:
        values = symbol_values(self._captured, sizes)
        return [
            [x.node.expr.xreplace(values) if isinstance(x, torch.SymInt) else x for x in shape]
            for shape in self._outputs
        ]

    def _declare_results(self) -> dict[str, Any]:
        specs = self._program.graph_signature.output_specs
        results = list(zip(specs, self._program.graph.output_node().args[0], strict=True))
        output = self._declare_outputs(
            [node for spec, node in results if spec.kind == OutputKind.USER_OUTPUT]
        )
        mutations = []
        for spec, node in results:
            if spec.kind in UPDATE_KINDS:
                state = self._stored.find(self._program, spec.target)
                value = self._translator.value_of(node)
                value = value.apply("as_traced", state.value.dtype, list(state.value.shape))
                self.script.call("update", state.name, value)
            elif spec.kind == OutputKind.USER_INPUT_MUTATION:
                port, name = self._input_ports[spec.target]
                value = self._translator.value_of(node)
                mutations.append([port, self._add_output(f"{name}_updated", value)])
        return {
            "inputs": self._captured.inputs.tree,
            "positional": self._captured.positional,
            "output": output.tree,
            "mutations": mutations,
        }

    def _declare_inputs(self) -> None:
        inputs = self._captured.inputs
        nodes = user_inputs(self._program)
        specs = {spec.arg.name: spec.arg for spec in self._program.graph_signature.input_specs}
        for position, (name, node) in enumerate(zip(inputs.names(), nodes, strict=True)):
            example = traced_value(node)
            if isinstance(example, torch.Tensor):
                shape = self._translator.shape_of(example)
                self._translator.bind(node, self.script.call("input", name, example.dtype, shape))
                inputs.set_port(position, len(self._input_ports))
                self._input_ports[node.name] = len(self._input_ports), name
            elif hasattr(specs[node.name], "value"):
                inputs.set_value(position, specs[node.name].value)
            else:
                raise Error(f"input '{name}' must be a tensor or a constant; pass it as a tensor")

    def _declare_stored(self) -> None:
        nodes = self._program.graph.find_nodes(op="placeholder")
        for node, spec in zip(nodes, self._program.graph_signature.input_specs, strict=True):
            if spec.kind in STORED_KINDS:
                tensor = self._stored.find(self._program, spec.target)
                if node.users or tensor.is_state:
                    self._translator.bind(node, self._stored.declare(tensor, self._translator))

    def _declare_outputs(self, results: list[Any]) -> Structure:
        output = Structure(Structure.nest(self._program.call_spec.out_spec))
        for position, (name, result) in enumerate(zip(output.names(), results, strict=True)):
            if (
                type(result) is torch.fx.Node
                and depends_on_data(result)
                and isinstance(traced_value(result), torch.SymInt)
            ):
                port = self._add_output(name, self._translator.array_of(result))
                output.set_port(position, port, "integer")
                continue
            value = self._translator.value_of(result) if type(result) is torch.fx.Node else result
            is_size = self._general is not None and position in self._general._integer_results
            if isinstance(value, Expression) or (is_size and type(value) is int):
                self._integer_results.add(position)
                size = self.script.call("iota", [], value)
                output.set_port(position, self._add_output(name, size), "integer")
            elif value is None or isinstance(value, int | float | str):
                output.set_value(position, value)
            elif is_scalar(result):
                raise Unsupported("that returns a symbolic float; return it as a tensor")
            else:
                output.set_port(position, self._add_output(name, value))
        return output

    def _add_output(self, name: str, value: Array) -> int:
        while name in self._output_names:
            name += "_"
        self.script.call("output", name, value)
        self._output_names.append(name)
        self._outputs.append(value.example.shape if isinstance(value, Traced) else [])
        return len(self._output_names) - 1


def _warn_of_dropout(nodes: list[torch.fx.Node]) -> None:
    if any("dropout" in str(node.meta.get("from_node")) for node in filter(is_seed, nodes)):
        message = "the artifact applies dropout at each call, which goes away with module.eval()"
        warnings.warn(message, stacklevel=2)


def _report(missing: dict[torch.fx.Node, str]) -> str:
    first_uses = {op: node for node, op in reversed(missing.items())}
    lines = [f"  {op}{_place_of(first_uses[op])}" for op in sorted(first_uses)]
    way_out = (
        'Replace them, or use torch.compile(module, backend="frit"), which runs them in eager.'
    )
    if any("dropout" in op for op in first_uses):
        way_out += " Dropout goes away with module.eval()."
    return "\n".join(["Frit lacks these ops:", *lines, way_out])


def _place_of(node: torch.fx.Node) -> str:
    frames = re.findall(r'File "([^<].*?)", line (\d+)', node.meta.get("stack_trace") or "")
    return ", at {}:{}".format(*frames[-1]) if frames else ""
