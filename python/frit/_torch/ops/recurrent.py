"""PyTorch spells a recurrent layer out step by step, for one length. This keeps it whole."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
import torch.nn.functional as F
from torch import Tensor

from frit._torch.ops.table import Call, decomposes, translates
from frit._torch.script import Array, Traced

CELLS = "lstm", "gru", "rnn_tanh", "rnn_relu"


@torch.library.custom_op("frit::recur", mutates_args=())  # type: ignore[untyped-decorator]
def _recur(
    x: Tensor, cell: str, states: list[Tensor], weights: list[Tensor], has_biases: bool
) -> list[Tensor]:
    """One layer. Each of `weights` has its directions stacked. A graph in eager gets this."""
    directions = len(states[0])
    flat = [weight[direction] for direction in range(directions) for weight in weights]
    initial = states if cell == "lstm" else states[0]
    y, *final = getattr(torch, cell)(
        x, initial, flat, has_biases, 1, 0, False, directions == 2, False
    )
    return [y.contiguous(), *final]


@_recur.register_fake  # type: ignore[untyped-decorator]
def _(x: Tensor, cell: str, states: list[Tensor], *others: Any) -> list[Tensor]:
    directions, batch, width = states[0].shape
    torch._check(x.shape[1] == batch)
    return [
        x.new_empty(x.shape[0], batch, directions * width),
        *(x.new_empty(s.shape) for s in states),
    ]


@translates("frit::recur")
def recur(
    call: Call, x: Traced, cell: str, states: list[Traced], weights: list[Traced], has_biases: bool
) -> list[Array]:
    biases = weights[2:4] if has_biases else [None, None]
    projection = weights[-1] if len(weights) % 2 else None
    y, *final = call.script.call_for(
        1 + len(states), "recur", x, cell, states, *weights[:2], *biases, projection
    )
    return [y.apply("transpose", [0, 2, 1, 3]).reshape(call.shape), *final]


def _layers(
    cell: str,
    x: Tensor,
    initial: Any,
    weights: list[Tensor],
    has_biases: bool,
    count: int,
    dropout: float,
    is_training: bool,
    is_bidirectional: bool,
    is_batch_first: bool,
) -> tuple[Tensor, ...]:
    directions = 2 if is_bidirectional else 1
    each = len(weights) // (count * directions)
    x = x.transpose(0, 1) if is_batch_first else x
    finals = []
    for layer in range(count):
        own = weights[layer * directions * each :][: directions * each]
        states = [
            s.narrow(0, layer * directions, directions)
            for s in (initial if cell == "lstm" else [initial])
        ]
        x = F.dropout(x, dropout, is_training) if layer else x
        x, *final = _recur(
            x, cell, states, [torch.stack(own[k::each]) for k in range(each)], has_biases
        )
        finals.append(final)
    return x.transpose(0, 1) if is_batch_first else x, *map(torch.cat, zip(*finals, strict=True))


for _cell in CELLS:
    decomposes(f"{_cell}.input")(functools.partial(_layers, _cell))


def whole_layers(cell: str) -> Callable[..., Any]:
    """Stands in for PyTorch's function of that name, but for packed sequences and gradients."""

    def layers(x: Tensor, initial: Any, weights: Any, *options: Any) -> Any:
        is_packed = not isinstance(options[0], bool)
        if is_packed or torch.is_grad_enabled():
            return getattr(torch, cell)(x, initial, weights, *options)
        return _layers(cell, x, initial, list(weights), *options)

    return layers


@contextlib.contextmanager
def keeping_layers_whole() -> Iterator[None]:
    functions: dict[str, Any] = {cell: whole_layers(cell) for cell in CELLS}
    with mock.patch.multiple(torch._VF, **functions):
        yield
