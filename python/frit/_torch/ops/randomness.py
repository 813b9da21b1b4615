"""Random numbers.

Each random op becomes a seed, which is one draw of PyTorch's generator, and `frit::uniform`, a pure
function of that seed and an element's position. So a kernel makes its numbers where it uses them,
and a backward pass can make them again.

The function is the builder's `uniform`.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from frit._torch import dims
from frit._torch.dims import Dim
from frit._torch.ops.checks import check, probabilities
from frit._torch.ops.table import Call, decomposes, translates, widened
from frit._torch.script import Array, Traced

SEED_RANGE = -(2**63), 2**63 - 1

_STEP = 0x9E3779B97F4A7C15
# Each round folds the high bits down by a shift, and multiplies.
_ROUNDS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)

# Beyond this many choices, 53 random bits would favour some by more than a millionth.
_MOST_CHOICES = 2**33


def new_seed(device: Any) -> Tensor:
    return torch.randint(*SEED_RANGE, [], device=device)


def is_random(op: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())


def is_seed(node: torch.fx.Node) -> bool:
    return node.target is torch.ops.aten.randint.low and node.args == (*SEED_RANGE, [])


def _digits_of(dtype: torch.dtype) -> int:
    """As many random bits as the type holds exactly, so that no number rounds up to 1."""
    return 1 - int(math.log2(torch.finfo(dtype).eps))


@torch.library.custom_op("frit::uniform", mutates_args=())  # type: ignore[untyped-decorator]
def uniform(seed: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """In [0, 1). This is what a graph that runs in eager gets: the kernels' very numbers."""

    def wrapped(number: int) -> int:
        return (number + 2**63) % 2**64 - 2**63

    def shifted(bits: Tensor, places: int) -> Tensor:
        return (bits >> places) & (2 ** (64 - places) - 1)

    bits = seed + torch.arange(math.prod(shape), device=seed.device) * wrapped(_STEP)
    for places, factor in _ROUNDS:
        bits = (bits ^ shifted(bits, places)) * wrapped(factor)
    digits = _digits_of(dtype)
    return (shifted(bits, 64 - digits).double() * 2.0**-digits).to(dtype).reshape(shape)


@uniform.register_fake  # type: ignore[untyped-decorator]
def _(seed: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return seed.new_empty(shape, dtype=dtype)


@translates("frit::uniform")
def translate_uniform(call: Call, seed: Traced, shape: list[Dim]) -> Array:
    return seed.apply("uniform", call.shape, call.dtype)


# Attention makes each weight four times, so its dropout must be cheap. Each row and each column
# draws an odd word of 32 bits, and a weight's number is the product of its two, which wraps.


def _threshold(chance: float) -> int:
    return min(round(chance * 2**32), 2**32 - 1)


def kept_weights(seed: Tensor, shape: Sequence[int], chance: float) -> Tensor:
    *outer, rows, columns = shape
    words = (uniform(seed, [*outer, rows + columns], torch.float64) * 2**32).long() | 1
    products = words[..., columns:, None] * words[..., None, :columns]
    return products & (2**32 - 1) >= _threshold(chance)


def kept_weights_array(seed: Array, shape: Sequence[Dim], chance: float) -> Array:
    *outer, rows, columns = shape
    drawn = seed.apply("uniform", [*outer, rows + columns], torch.float64) * 2.0**32
    words = drawn.cast(torch.uint32) | seed.script.constant(torch.uint32, [], [1])
    *batch, row, column = dims.axes(len(shape))
    first, second = (words.apply("reindex", shape, [*batch, k]) for k in (columns + row, column))
    return first * second >= seed.script.constant(torch.uint32, [], [_threshold(chance)])


# The decompositions. One that gives NotImplemented leaves its op to eager.


def _draw(shape: Sequence[int], dtype: torch.dtype, device: Any) -> Tensor:
    return uniform(new_seed(device), shape, dtype)


def _draw_normal(shape: Sequence[int], dtype: torch.dtype, device: Any) -> Tensor:
    """By Box and Muller's transform."""
    first, second = (_draw(shape, widened(dtype), device) for _ in range(2))
    return ((1 - first).log() * -2).sqrt() * (second * math.tau).cos()


def _filled(like: Tensor, values: Tensor) -> Tensor:
    """With the type and the strides of `like`."""
    return torch.ops.aten.copy.default(torch.empty_like(like), values)


def _is_plain(x: Tensor, generator: Any = None) -> bool:
    return generator is None and x.dtype.is_floating_point and x.dtype.itemsize > 1


@decomposes("uniform")
def _uniform(x: Tensor, low: float = 0, high: float = 1, generator: Any = None) -> Any:
    if not _is_plain(x, generator) or low > high:
        return NotImplemented
    if (low, high) == (0, 1):
        return _filled(x, _draw(x.shape, x.dtype, x.device))
    values = _filled(x, _draw(x.shape, widened(x.dtype), x.device) * (high - low) + low)
    return values.masked_fill(values == high, low)


@decomposes("normal_functional")
def _normal(x: Tensor, mean: Any = 0, deviation: Any = 1, generator: Any = None) -> Any:
    if not _is_plain(x, generator):
        return NotImplemented
    if isinstance(deviation, Tensor):
        deviation = check(deviation, deviation >= 0, "domain")
    elif isinstance(deviation, int | float) and not deviation >= 0:
        return NotImplemented
    return _filled(x, _draw_normal(x.shape, x.dtype, x.device) * deviation + mean)


@decomposes("normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor")
def _normal_around(mean: Any, deviation: Any = 1, generator: Any = None) -> Any:
    return _normal(mean + deviation, mean, deviation, generator)


@decomposes("normal.float_float")
def _normal_of_shape(
    mean: float, deviation: float, shape: list[int], generator: Any = None, **options: Any
) -> Any:
    return _normal(torch.empty(shape, **options), mean, deviation, generator)


@decomposes("bernoulli", "bernoulli.p", "bernoulli.Tensor")
def _bernoulli(x: Tensor, chance: Any = None, generator: Any = None) -> Any:
    if generator is not None:
        return NotImplemented
    chance = x if chance is None else chance
    if isinstance(chance, Tensor):
        chance = probabilities(chance)
    elif isinstance(chance, int | float) and not 0 <= chance <= 1:
        return NotImplemented
    return _filled(x, _draw(x.shape, torch.float32, x.device) < chance)


@decomposes("native_dropout")
def _dropout(x: Tensor, chance: float, is_training: bool | None) -> tuple[Tensor, Tensor]:
    if is_training is False or chance == 0:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    is_kept = _draw(x.shape, torch.float32, x.device) >= chance
    return x * is_kept * (0.0 if chance == 1 else 1 / (1 - chance)), is_kept


def _integers(x: Tensor, low: int, high: int) -> Any:
    if isinstance(high - low, int) and not 0 < high - low <= _MOST_CHOICES:
        return NotImplemented
    return _filled(x, (_draw(x.shape, torch.float64, x.device) * (high - low)).long() + low)


@decomposes("randint", "randint.low")
def _randint(*bounds_and_shape: Any, dtype: Any = None, **options: Any) -> Any:
    *_, low, high, shape = 0, *bounds_and_shape
    return _integers(torch.empty(shape, dtype=dtype or torch.int64, **options), low, high)


@decomposes("randint_like", "randint_like.low_dtype")
def _randint_like(x: Tensor, *bounds: int, **options: Any) -> Any:
    *_, low, high = 0, *bounds
    return _integers(torch.empty_like(x, **options), low, high)


@decomposes("randperm")
def _permutation(count: int, dtype: Any = None, device: Any = None, **options: Any) -> Tensor:
    return _draw([count], torch.float64, device).sort().indices.to(dtype or torch.int64)


def _of_shape_or_like(name: str, fill: Any) -> None:
    decomposes(name)(lambda shape, **options: fill(torch.empty(shape, **options)))
    decomposes(f"{name}_like")(lambda x, **options: fill(torch.empty_like(x, **options)))


_of_shape_or_like("rand", _uniform)
_of_shape_or_like("randn", _normal)
