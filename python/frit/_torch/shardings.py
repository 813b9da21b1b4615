"""What export needs to turn a module's DTensors into this rank's tensors and collectives."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils import _pytree as pytree

from frit._torch.translate import tensors_of


@contextmanager
def with_shardings() -> Iterator[None]:
    """Export takes a DTensor only if it may hold its placements as a constant."""
    module = sys.modules.get("torch.distributed.tensor._dtensor_spec")
    if module is None or pytree.is_constant_class(module.DTensorSpec):
        yield
        return
    pytree.register_constant(module.DTensorSpec)
    try:
        yield
    finally:
        pytree._deregister_pytree_node(module.DTensorSpec)


def sharded_decompositions(program: torch.export.ExportedProgram) -> dict[Any, Any]:
    """DTensor has no rules for composite ops, such as `linear`, which Frit would keep whole."""
    module = sys.modules.get("torch.distributed.tensor")
    used = {
        user.target
        for node in (program.graph.nodes if module else ())
        if module and any(isinstance(tensor, module.DTensor) for tensor in tensors_of(node))
        for user in node.users
    }
    table = torch.export.default_decompositions() if used else {}
    table[torch.ops.aten.linear.default] = _linear
    return {op: table[op] for op in used if isinstance(op, torch._ops.OpOverload) and op in table}


def _linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
    """PyTorch's own uses `reshape`, whose rule for a DTensor takes no symbolic sizes."""
    rows = x.contiguous().view(-1, x.shape[-1])
    result = rows.mm(weight.t()) if bias is None else torch.addmm(bias, rows, weight.t())
    return result.view(*x.shape[:-1], weight.shape[0])
