"""torch.cond, while_loop and scan, whose graphs become the bodies of branches and loops."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import sympy
import torch
from torch.fx import GraphModule, Node

from frit._torch import dims
from frit._torch.script import Array, Body

if TYPE_CHECKING:
    from frit._torch.translate import Translator


def _graph_of(node: Node) -> GraphModule:
    return node.graph.owning_module.get_submodule(node.target)


def _entered(translator: "Translator", operands: Sequence[Any]) -> list[Array | None]:
    """Sizes are known within, as they are without."""
    return [
        translator.value_of(x).apply("enter")
        if isinstance(x, Node) and isinstance(x.meta.get("val"), torch.Tensor)
        else None
        for x in operands
    ]


def _cond(translator: "Translator", node: Node) -> list[Array]:
    predicate, if_true, if_false, operands = node.args
    script, scalars = translator.script, translator.scalars
    value = predicate.meta["val"] if isinstance(predicate, Node) else predicate
    is_tensor = isinstance(value, torch.Tensor)
    truth = (
        translator.value_of(predicate).cast(torch.bool) if is_tensor else scalars.condition(value)
    )
    if isinstance(truth, Array):
        truth = scalars.name_number(truth, sympy.Symbol(f"{node.name}_{truth.position}"), 0, None)

    def side(graph: Node) -> Body:
        return script.body(
            0, lambda _: translator.inline(_graph_of(graph), _entered(translator, operands))
        )

    return script.call_for(len(node.meta["val"]), "branch", truth, side(if_true), side(if_false))


def _while_loop(translator: "Translator", node: Node) -> list[Array]:
    condition, body, carried, others = node.args

    def run(graph: Node, values: Sequence[Array]) -> list[Array]:
        return translator.inline(_graph_of(graph), [*values, *_entered(translator, others)])

    def step(values: list[Array]) -> list[Array]:
        following = run(body, values)
        return [*following, *run(condition, following)]

    initial = list(map(translator.array_of, carried))
    (goes_on,) = run(condition, initial)
    steps = translator.script.body(len(initial), step)
    return translator.script.call_for(len(initial), "loop", initial, None, goes_on, "step", steps)


def _scan(translator: "Translator", node: Node) -> list[Array]:
    body, carried, sequences, others = node.args
    initial, rows = (list(map(translator.value_of, group)) for group in (carried, sequences))
    name = f"{node.name}_{rows[0].position}_step"

    def step(values: list[Array]) -> list[Array]:
        parts = [row.apply("at_step", dims.symbol(name)) for row in rows]
        return translator.inline(_graph_of(body), [*values, *parts, *_entered(translator, others)])

    steps = translator.script.body(len(initial), step)
    call = functools.partial(translator.script.call_for, len(node.meta["val"]))
    return call("loop", initial, rows[0].shape[0], None, name, steps)


CONTROL_FLOW: dict[Any, Callable[["Translator", Node], list[Array]]] = {
    torch.ops.higher_order.cond: _cond,
    torch.ops.higher_order.while_loop: _while_loop,
    torch.ops.higher_order.scan: _scan,
}
