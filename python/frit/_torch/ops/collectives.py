"""PyTorch's functional collectives, which DTensor is made of. A script has one process group."""

from typing import Any

import torch

from frit._torch.dims import Dim, Unsupported
from frit._torch.ops.table import Call, translates_by_name
from frit._torch.script import Array, Traced

WAIT = "_c10d_functional.wait_tensor"

_COMBINES = {"sum": "add", "avg": "add", "product": "multiply", "max": "maximum", "min": "minimum"}


def _collective(
    call: Call, operation: str, x: Traced, group: Any, combine: str = "sum", root: int = 0
) -> Array:
    if isinstance(group, str):
        group = torch.distributed.distributed_c10d._resolve_process_group(group)
    if call.script.group not in (None, group):
        raise Unsupported("on a second process group")
    if combine not in _COMBINES or (x.dtype == torch.bool and "reduce" in operation):
        raise Unsupported(f"with '{combine}' of {x.dtype}")
    call.script.group = group
    # Under the backend another rank may have other graphs, or run in eager.
    regroups = call.script.is_whole
    result = x.apply(
        "collective", operation, _COMBINES[combine], group.rank(), group.size(), root, regroups
    )
    return result / group.size() if combine == "avg" else result


@translates_by_name("_c10d_functional.all_reduce")
def all_reduce(call: Call, x: Traced, combine: str, group: Any) -> Array:
    return _collective(call, "all_reduce", x, group, combine)


@translates_by_name("_c10d_functional.all_gather_into_tensor")
def all_gather(call: Call, x: Traced, ranks: int, group: Any) -> Array:
    if not x.rank:
        raise Unsupported("of a tensor with no axes")
    return _collective(call, "all_gather", x, group)


@translates_by_name("_c10d_functional.reduce_scatter_tensor")
def reduce_scatter(call: Call, x: Traced, combine: str, ranks: int, group: Any) -> Array:
    return _collective(call, "reduce_scatter", x, group, combine)


@translates_by_name("_c10d_functional.all_to_all_single")
def all_to_all(call: Call, x: Traced, taken: list[Dim], given: list[Dim], group: Any) -> Array:
    if len(set(map(str, (*taken, *given)))) > 1:
        raise Unsupported("in unequal parts")
    return _collective(call, "all_to_all", x, group)


@translates_by_name("_c10d_functional.broadcast")
def broadcast(call: Call, x: Traced, root: int, group: Any) -> Array:
    return _collective(call, "broadcast", x, group, root=root)


@translates_by_name(WAIT)
def wait(call: Call, x: Traced) -> Array:
    """The planner decides where."""
    return x
