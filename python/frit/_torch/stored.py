"""Decides what each tensor that modules hold becomes: a weight, a state or a constant."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import torch
from torch.export.graph_signature import InputKind, OutputKind

from frit._torch.script import Array
from frit._torch.translate import Translator

STORED_KINDS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)
UPDATE_KINDS = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)

# A tensor that the module's state_dict lacks is baked in, if it has no more elements than this.
_LARGEST_CONSTANT = 4096


@dataclass
class StoredTensor:
    name: str
    value: torch.Tensor
    is_in_state_dict: bool
    is_state: bool = False


class Stored:
    """Entries share a tensor that several of them hold. It is state if any of them writes to it.

    With several entries, names are those of the `state_dict` of a `ModuleDict` of the modules.
    """

    def __init__(self, programs: Mapping[str, torch.export.ExportedProgram]) -> None:
        self.weights: dict[str, torch.Tensor] = {}
        self._tensors: dict[tuple[str, str], StoredTensor] = {}
        earlier: dict[Hashable, StoredTensor] = {}
        for entry, program in programs.items():
            prefix = f"{entry}." if len(programs) > 1 else ""
            values = {**program.constants, **program.state_dict}
            nodes = program.graph.find_nodes(op="placeholder")
            own: dict[Hashable, StoredTensor] = {}
            for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True):
                if spec.kind in STORED_KINDS:
                    name, value = spec.target, values[spec.target]
                    tensor = StoredTensor(prefix + name, value, name in program.state_dict)
                    tensor = self._tensors[entry, name] = earlier.get(_identity(value), tensor)
                    # Of a tensor's several names in one module, the graph uses one.
                    if node.users or _identity(value) not in own:
                        own[_identity(value)] = tensor
            for spec in program.graph_signature.output_specs:
                if spec.kind in UPDATE_KINDS:
                    self.find(entry, spec.target).is_state = True
            earlier |= own

    def find(self, entry: str, name: str) -> StoredTensor:
        return self._tensors[entry, name]

    def declare(self, tensor: StoredTensor, translator: Translator) -> Array:
        name, value, script = tensor.name, tensor.value, translator.script
        shape = translator.shape_of(value)
        if tensor.is_state:
            starts_as_weight = value.is_meta or bool(value.any())
            if starts_as_weight:
                self.weights[name] = value
            return script.call("state", name, value.dtype, shape, starts_as_weight)
        is_small = not value.is_meta and value.numel() <= _LARGEST_CONSTANT
        if is_small and not tensor.is_in_state_dict:
            return script.constant(value.dtype, value.shape, value.flatten().tolist())
        self.weights[name] = value
        return script.call("weight", name, value.dtype, shape)


def _identity(tensor: torch.Tensor) -> Hashable:
    """Not by the data's address, which tensors on the meta device lack."""
    if tensor.layout != torch.strided:
        return id(tensor)
    place = tensor.untyped_storage()._cdata, tensor.storage_offset()
    return place, tensor.dtype, tensor.shape, tensor.stride()
