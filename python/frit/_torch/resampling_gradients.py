"""The gradient of a resize as a gather, where autograd would scatter once for each tap."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

# Of an axis's old and new lengths: so many comparisons find where each element's readers start.
_MOST_PAIRS = 1 << 23


def take(x: Tensor, axis: int, places: Tensor) -> Tensor:
    taken: Tensor = torch.ops.aten._unsafe_index(x, [None] * axis + [places])
    return taken


def along(x: Tensor, axis: int, vector: Tensor) -> Tensor:
    return vector.view(-1, *[1] * (x.dim() - 1 - axis))


@dataclass
class Taps:
    """Along one axis, which elements each new one mixes, and in what shares. Places never fall."""

    axis: int
    size: Any
    step: Any  # from one new element's place to the next one's, on average
    places: list[Tensor]
    weights: list[Tensor]
    overhang: float = 0  # how far before the first element the places lie that are moved onto it

    def mix(self, x: Tensor) -> Tensor:
        pairs = zip(self.places, self.weights, strict=True)
        terms = [take(x, self.axis, at) * along(x, self.axis, share) for at, share in pairs]
        return sum(terms[1:], terms[0])

    def most_readers(self) -> int | None:
        """Of one old element, if that is known."""
        new_size = self.places[0].shape[0]
        if not all(isinstance(n, int | float) for n in (self.size, new_size, self.step)):
            return None
        if self.size * new_size > _MOST_PAIRS or (new_size - 1) * self.step >= self.size:
            return None
        if self.step == 0:
            return int(new_size)
        # Other steps are rounded, which may move a reader over the edge.
        is_exact = math.frexp(self.step)[0] == 0.5 and new_size * self.step == self.size
        reach = len(self.places) + self.overhang
        return int(min(math.ceil(reach / self.step) + (not is_exact), new_size))

    def gather_gradient(self, gradient: Tensor) -> Tensor:
        most, last = self.most_readers() or 0, self.places[0].shape[0] - 1
        own = torch.arange(self.size, device=gradient.device)[:, None]
        readers = (self.places[-1] < own).sum(1, True) + torch.arange(most, device=own.device)
        exists, readers = readers <= last, readers.clamp(max=last)
        hits = [exists & (at[readers] == own) for at in self.places]
        shares = [torch.where(x, y[readers], 0) for x, y in zip(hits, self.weights, strict=True)]
        terms = take(gradient, self.axis, readers.flatten())
        terms = terms * along(terms, self.axis, sum(shares[1:], shares[0]))
        terms = torch.where(along(terms, self.axis, torch.stack(hits).any(0)), terms, 0)
        return terms.unflatten(self.axis, (self.size, most)).sum(self.axis + 1)


class _Resize(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, x: Tensor, resize: Callable[..., Tensor], axes: list[Taps]) -> Tensor:
        context.axes = axes
        return resize(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        for taps in context.axes:
            gradient = taps.gather_gradient(gradient)
        return gradient, None, None


def resized(x: Tensor, resize: Callable[[Tensor], Tensor], axes: list[Taps]) -> Tensor:
    """`resize(x)`, which does what mixing by each of `axes` would."""
    is_trained = x.requires_grad and not torch._C._are_functorch_transforms_active()
    gathers = is_trained and all(taps.most_readers() for taps in axes)
    return _Resize.apply(x, resize, axes) if gathers else resize(x)
