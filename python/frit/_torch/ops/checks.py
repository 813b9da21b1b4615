"""The errors that eager raises on a tensor's values, which PyTorch's decompositions leave out."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from frit._torch.ops.table import Call, decomposes, length_of, translates
from frit._torch.script import Array, Traced

aten = torch.ops.aten


@torch.library.custom_op("frit::check", mutates_args=())  # type: ignore[untyped-decorator]
def check(x: Tensor, condition: Tensor, fault: str) -> Tensor:
    """`x`, if the condition holds everywhere. This is what a graph that runs in eager gets."""
    torch._assert_async(condition.all(), f"a value is out of range for its op ({fault})")
    return x.clone()


@check.register_fake  # type: ignore[untyped-decorator]
def _(x: Tensor, condition: Tensor, fault: str) -> Tensor:
    return torch.empty_like(x)


@translates("frit::check")
def translate_check(call: Call, x: Traced, condition: Traced, fault: str) -> Array:
    return x.apply("check", condition, fault)


@translates("_assert_async.msg")
def assert_true(call: Call, x: Traced, message: str) -> None:
    x.apply("check", x.cast(torch.bool), "assertion")


@decomposes("_assert_async")
def _assert_without_message(x: Tensor) -> None:
    """PyTorch would drop this form as dead code."""
    aten._assert_async.msg(x, "Expected Tensor with single nonzero value, but got zero")


def _indices(x: Tensor, end: int, start: int = 0) -> Tensor:
    """One that is refused becomes `end`, where nothing is written."""
    is_inside = (x >= start) & (x < end)
    return check(torch.where(is_inside, x, end), is_inside, "index")


def probabilities(x: Tensor) -> Tensor:
    return check(x, (x >= 0) & (x <= 1), "domain")


def _with_arguments(name: str, change: Callable[..., tuple[Any, ...]]) -> None:
    """PyTorch's own decomposition, of the arguments that `change` gives."""
    op, _, overload = name.partition(".")
    own = decomposition_table[getattr(getattr(aten, op), overload or "default")]
    decomposes(name)(lambda *arguments, **options: own(*change(*arguments), **options))


def _from_start(x: Tensor, axis: int, index: Tensor, *rest: Any) -> tuple[Any, ...]:
    return x, axis, _indices(index, length_of(x, axis)), *rest


def _from_either_end(x: Tensor, axis: int, index: Tensor, *rest: Any) -> tuple[Any, ...]:
    """For an op that PyTorch spells as one of those that take no negative index."""
    return x, axis, torch.where(index < 0, index + length_of(x, axis), index), *rest


def _within_channel(x: Tensor, index: Tensor, size: list[int], *rest: Any) -> tuple[Any, ...]:
    return x, _indices(index, math.prod(size)), size, *rest


_with_arguments("index_add", _from_start)
_with_arguments("index_copy", _from_start)
_with_arguments("index_fill.int_Scalar", _from_either_end)
_with_arguments("index_fill.int_Tensor", _from_either_end)
_with_arguments("max_unpool2d", _within_channel)
_with_arguments("max_unpool3d", _within_channel)
_with_arguments(
    "multilabel_margin_loss_forward",
    lambda x, labels, *rest: (x, _indices(labels, length_of(x, -1), start=-1), *rest),
)
_with_arguments(
    "binary_cross_entropy", lambda x, y, *rest: (probabilities(x), probabilities(y), *rest)
)


@decomposes("one_hot")
def one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """Its parameters have PyTorch's names, since it stands in for that function."""
    if num_classes == -1:
        num_classes = input.max().item() + 1
    classes = torch.arange(num_classes, device=input.device)
    return (_indices(input, num_classes)[..., None] == classes).long()
