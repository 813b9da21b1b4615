"""Mends the functions by which PyTorch works out an op's shapes and types, for a trace."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor, _meta_registrations
from torch._functorch._aot_autograd import functional_utils
from torch._subclasses import fake_impls
from torch.fx.experimental.symbolic_shapes import statically_known_true

_unique = fake_impls._unique


def _unique_with_integer_counts(*arguments: Any, **named: Any) -> tuple[Tensor, ...]:
    """PyTorch's own gives the inverse and the counts the type of the values."""
    values, *others = _unique(*arguments, **named)
    return values, *(x.new_empty(x.shape, dtype=torch.int64) for x in others)


def _pooled_size(
    size: Any, taps: Any, before: Any, after: Any, stride: Any, dilation: Any, rounds_up: bool
) -> Any:
    """PyTorch's own branches on the remainder, which leaves a guard on the size's parity."""
    overhang = after - dilation * (taps - 1) - 1
    if rounds_up:  # The last window still starts within the input.
        overhang = torch.sym_min(overhang + stride - 1, -1)
    return (size + before + overhang) // stride + 1


@contextlib.contextmanager
def mended_shape_functions() -> Iterator[None]:
    with (
        mock.patch.object(_meta_registrations, "pooling_output_shape_pad_lr", _pooled_size),
        mock.patch.object(fake_impls, "_unique", _unique_with_integer_counts),
        # Asking if a result that is a view is like its base would leave a guard on two dimensions.
        mock.patch.object(functional_utils, "guard_or_false", statically_known_true),
    ):
        yield
