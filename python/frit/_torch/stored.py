"""Decides what each tensor that modules hold becomes: a weight, a state or a constant."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from frit._native import Error
from frit._overlap import find_overlap
from frit._torch.script import Array
from frit._torch.translate import Translator

STORED_KINDS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)
UPDATE_KINDS = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)

# A tensor that the module's state_dict lacks is baked in, if it has no more elements than this.
_LARGEST_CONSTANT = 4096
# How export names a tensor that `forward` spells out.
_UNNAMED = "lifted_tensor_"
_STANDS_FOR_ZEROS = "_frit_stands_for_zeros"


def zero_state(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """A buffer that becomes a state of zeros, and whose own memory is never touched."""
    tensor = torch.empty(shape, dtype=dtype, device=device)
    setattr(tensor, _STANDS_FOR_ZEROS, True)
    return tensor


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

    def __init__(self, entries: Mapping[str, Sequence[ExportedProgram]]) -> None:
        """Each entry has its general program, and any for special sizes."""
        self.weights: dict[str, torch.Tensor] = {}
        self._tensors: dict[tuple[ExportedProgram, str], StoredTensor] = {}
        self._used: dict[str, StoredTensor] = {}
        self._known: dict[Hashable, StoredTensor] = {}
        # Every name of each tensor, as a checkpoint may hold a tied one under any of them.
        self._names: dict[Hashable, list[str]] = {}
        for entry, programs in entries.items():
            for program in programs:
                self._add(program, f"{entry}." if len(entries) > 1 else "")
        self._check_states_are_apart()

    def find(self, program: ExportedProgram, name: str) -> StoredTensor:
        return self._tensors[program, name]

    def _add(self, program: ExportedProgram, prefix: str) -> None:
        values = {**program.constants, **program.state_dict}
        named = {name for names in self._names.values() for name in names}
        for name, value in values.items():
            is_new = prefix + name not in named and not name.startswith(_UNNAMED)
            if is_new and isinstance(value, torch.Tensor):
                self._names.setdefault(_identity(value), []).append(prefix + name)
        nodes = program.graph.find_nodes(op="placeholder")
        taken = {tensor.name for tensor in self._known.values()}
        own: dict[Hashable, StoredTensor] = {}
        specs = program.graph_signature.output_specs
        updated = {spec.target for spec in specs if spec.kind in UPDATE_KINDS}
        for node, spec in zip(nodes, program.graph_signature.input_specs, strict=True):
            if spec.kind in STORED_KINDS:
                name, value = prefix + spec.target, values[spec.target]
                # Two traces of a module may each make a constant, and give both one name.
                while name in taken:
                    name += "_"
                tensor = StoredTensor(name, value, spec.target in program.state_dict)
                tensor = self._known.get(_identity(value), tensor)
                self._tensors[program, spec.target] = tensor
                tensor.is_state |= spec.target in updated
                # Of a tensor's several names in one module, the graph uses one.
                if node.users or _identity(value) not in own:
                    own[_identity(value)] = tensor
                if node.users or spec.target in updated:
                    self._used[tensor.name] = tensor
        self._known |= own

    def _check_states_are_apart(self) -> None:
        used = list(self._used.values())
        states = [place for place, tensor in enumerate(used) if tensor.is_state]
        if pair := find_overlap([tensor.value for tensor in used], states):
            state, other = (used[place].name for place in pair)
            raise Error(
                f"the module mutates '{state}', which shares memory with '{other}'; keep one of "
                "them, and take the other as a view of it in forward"
            )

    def declare(self, tensor: StoredTensor, translator: Translator) -> Array:
        array = self._declare(tensor, translator)
        is_constant = not tensor.is_state and tensor.name not in self.weights
        for name in self._names.get(_identity(tensor.value), ()):
            if is_constant or name != tensor.name:
                array.apply("name", name)
        return array

    def _declare(self, tensor: StoredTensor, translator: Translator) -> Array:
        name, value, script = tensor.name, tensor.value, translator.script
        shape = translator.shape_of(value)
        if tensor.is_state:
            is_zeros = getattr(value, _STANDS_FOR_ZEROS, False)
            starts_as_weight = not is_zeros and (value.is_meta or bool(value.any()))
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
