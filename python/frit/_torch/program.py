"""Turns an exported program into a script of builder calls, and a file of weights."""

import json
import re
from pathlib import Path
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from frit import _weights
from frit._native import Error
from frit._torch.capture import Captured, user_inputs
from frit._torch.dims import Unsupported
from frit._torch.script import Array
from frit._torch.structure import Structure
from frit._torch.translate import Translator, is_scalar, traced_value

# A tensor that the module's state_dict lacks is baked in, if it has no more elements than this.
_LARGEST_CONSTANT = 4096

_UPDATES = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)
_STORED = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


def write_program(captured: Captured, script: Path, with_weights: bool) -> None:
    """The weights go beside the script, unless some are on the meta device."""
    writer = _Writer(captured)
    try:
        signature = writer.translate()
    except Unsupported as reason:
        raise Error(f"Frit cannot compile a module {reason}") from reason
    writer.script.write(script, json.dumps(signature))
    if with_weights and not any(tensor.is_meta for tensor in writer.weights.values()):
        _weights.save(writer.weights, script.with_suffix(".safetensors"))


class _Writer:
    def __init__(self, captured: Captured) -> None:
        self._captured = captured
        self._program = captured.program
        self._translator = Translator(captured.symbols)
        self._input_ports: dict[str, tuple[int, str]] = {}
        self._output_names: list[str] = []
        self.script = self._translator.script
        self.weights: dict[str, torch.Tensor] = {}

    def translate(self) -> dict[str, Any]:
        """Returns the signature."""
        self._declare_inputs()
        self._declare_stored()
        nodes = (node for node in self._program.graph.nodes if node.op == "call_function")
        missing = self._translator.translate(nodes)
        if missing:
            raise Error(_report(missing))

        specs = self._program.graph_signature.output_specs
        results = list(zip(specs, self._program.graph.output_node().args[0], strict=True))
        output = self._declare_outputs(
            [node for spec, node in results if spec.kind == OutputKind.USER_OUTPUT]
        )
        mutations = []
        for spec, node in results:
            if spec.kind in _UPDATES:
                example = self._stored_value(spec.target)
                value = self._translator.value_of(node)
                value = value.apply("as_traced", example.dtype, list(example.shape))
                self.script.call("update", spec.target, value)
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
        signature = self._program.graph_signature
        states = {spec.target for spec in signature.output_specs if spec.kind in _UPDATES}
        nodes = self._program.graph.find_nodes(op="placeholder")
        for node, spec in zip(nodes, signature.input_specs, strict=True):
            if spec.kind in _STORED and (node.users or spec.target in states):
                self._translator.bind(node, self._stored(spec.target, spec.target in states))

    def _stored_value(self, name: str) -> torch.Tensor:
        state_dict = self._program.state_dict
        return state_dict[name] if name in state_dict else self._program.constants[name]

    def _stored(self, name: str, is_state: bool) -> Array:
        tensor = self._stored_value(name)
        shape = self._translator.shape_of(tensor)
        if is_state:
            starts_as_weight = tensor.is_meta or bool(tensor.any())
            if starts_as_weight:
                self.weights[name] = tensor
            return self.script.call("state", name, tensor.dtype, shape, starts_as_weight)
        is_small = not tensor.is_meta and tensor.numel() <= _LARGEST_CONSTANT
        if is_small and name not in self._program.state_dict:
            return self.script.constant(tensor.dtype, tensor.shape, tensor.flatten().tolist())
        self.weights[name] = tensor
        return self.script.call("weight", name, tensor.dtype, shape)

    def _declare_outputs(self, results: list[Any]) -> Structure:
        output = Structure(Structure.nest(self._program.call_spec.out_spec))
        for position, (name, result) in enumerate(zip(output.names(), results, strict=True)):
            value = self._translator.value_of(result) if type(result) is torch.fx.Node else result
            if value is None or isinstance(value, int | float | str):
                output.set_value(position, value)
            elif not is_scalar(result):
                output.set_port(position, self._add_output(name, value))
            elif isinstance(value, Array):
                raise Unsupported("that returns a symbolic float; return it as a tensor")
            else:
                size = self.script.call("iota", [], value)
                output.set_port(position, self._add_output(name, size), "integer")
        return output

    def _add_output(self, name: str, value: Array) -> int:
        while name in self._output_names:
            name += "_"
        self.script.call("output", name, value)
        self._output_names.append(name)
        return len(self._output_names) - 1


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
