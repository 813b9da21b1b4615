"""Attention in training, which stores no scores in either pass.

PyTorch has four fused attentions, each with a backward op. All become the two ops here. The forward
one keeps the log-sum-exp (`lse`) of each query's scores, from which the backward one makes the
weights again. Their bodies are what a graph that runs in eager gets.

Where a huge finite number masks every key of a query, the log of the sum is lost in rounding, and
the weights that follow from it do not sum to 1. So under a mask that may hold such a number, which
`is_rough` says, they are divided by their sum.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._prims_common import compute_elementwise_output_logical_to_physical_perm
from torch.fx.experimental.proxy_tensor import get_proxy_mode, get_proxy_slot
from torch.fx.experimental.symbolic_shapes import guard_or_false

from frit._torch import dims
from frit._torch.ops.randomness import kept_weights, kept_weights_array, new_seed
from frit._torch.ops.table import Call, entering, translates, widened
from frit._torch.script import Array, Traced

# Decompositions for training. A graph takes all or none, since a pair must agree on its seed.
ATTENTION_PASSES: dict[Any, Any] = {}

# For ops that only pass on elements of some of their arguments, which those are.
_SOURCES_OF_ELEMENTS: dict[str | None, list[int]] = {
    "_to_copy": [0],
    "clone": [0],
    "constant_pad_nd": [0, 2],
    "full": [1],
    "full_like": [1],
    "scalar_tensor": [0],
    "where": [1, 2],
}

_WIDEST_HEAD = 256
_FEWEST_COLUMNS = 8
_SMALL = 2.0**-8


def _for_each_head(x: Tensor, queries: Tensor) -> Tensor:
    """Keys or values, of which a group of heads may share one."""
    return x.repeat_interleave(queries.shape[1] // x.shape[1], 1)


def _wide_product(left: Tensor, right: Tensor) -> Tensor:
    return left.to(widened(left.dtype)) @ right.to(widened(right.dtype))


def _scores(q: Tensor, k: Tensor, mask: Tensor | None, causal: bool, scale: float) -> Tensor:
    scores = _wide_product(q, _for_each_head(k, q).mT) * scale
    scores = scores if mask is None else scores + mask
    if causal:
        rows, columns = (torch.arange(count, device=q.device) for count in scores.shape[2:])
        scores = scores.masked_fill(rows[:, None] < columns, -math.inf)
    return scores


def _weights(scores: Tensor, lse: Tensor) -> Tensor:
    weights = (scores - lse[..., None]).exp()
    total = weights.sum(-1, keepdim=True)
    return weights / total.masked_fill(total == 0, 1)


def _dropped(weights: Tensor, seed: Tensor | None, dropout: float, padding: int = 0) -> Tensor:
    if seed is None:
        return weights
    kept = kept_weights(seed, [*weights.shape[:-1], weights.shape[-1] - padding], dropout)
    return weights * (F.pad(kept, (0, padding)) if padding else kept) * _boost(dropout)


def _boost(dropout: float) -> float:
    return 1 / (1 - dropout) if dropout < 1 else 0.0


def _heads_side_by_side(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype).transpose(1, 2).contiguous().transpose(1, 2)


def _spelled_forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    seed: Tensor | None,
    dropout: float,
    causal: bool,
    scale: float,
    is_rough: bool = False,
) -> tuple[Tensor, Tensor]:
    scores = _scores(q, k, mask, causal, scale)
    lse = scores.logsumexp(-1)
    lse = lse.masked_fill(lse == -math.inf, 0)
    weights = _dropped(_weights(scores, lse), seed, dropout)
    return _heads_side_by_side(_wide_product(weights, _for_each_head(v, q)), q.dtype), lse


def _spelled_gradients(*arguments: Any) -> list[Tensor]:
    """Of the queries, and for each of their heads of the keys, the values and the scores."""
    gradient, lse, offset, q, k, v, mask, seed, dropout, causal, scale, *_ = arguments
    keys = k.shape[2]
    # With keys that no query sees, each row of scores starts on a boundary of 16 bytes.
    padding = -keys % 8 if mask is not None and isinstance(keys, int) else 0
    if padding:
        k, v = (F.pad(x, (0, 0, 0, padding)) for x in (k, v))
        mask = F.pad(mask.expand(*mask.shape[:-1], keys), (0, padding), value=-math.inf)
    weights = _weights(_scores(q, k, mask, causal, scale), lse)
    gains = _dropped(_wide_product(gradient, _for_each_head(v, q).mT), seed, dropout, padding)
    # These two are rounded, as in the fused kernels.
    of_scores = (weights * (gains - offset[..., None])).to(q.dtype)
    dropped = _dropped(weights, seed, dropout, padding).to(q.dtype)
    of_operands = (
        _wide_product(of_scores, _for_each_head(k, q)) * scale,
        _wide_product(of_scores.mT, q)[:, :, :keys] * scale,
        _wide_product(dropped.mT, gradient)[:, :, :keys],
    )
    return [*(_heads_side_by_side(x, q.dtype) for x in of_operands), of_scores[..., :keys]]


attend = torch.library.custom_op("frit::attention", _spelled_forward, mutates_args=())


@torch.library.custom_op("frit::attention_backward", mutates_args=())  # type: ignore[untyped-decorator]
def attend_backward(
    gradient: Tensor,
    lse: Tensor,
    offset: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    seed: Tensor | None,
    dropout: float,
    causal: bool,
    scale: float,
    is_rough: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """`offset` is each query's dot product of its result and that result's gradient."""
    parts = _spelled_gradients(gradient, lse, offset, q, k, v, mask, seed, dropout, causal, scale)
    return parts[0], parts[1], parts[2]


def _new_heads(q: Tensor, rows: int, columns: int) -> Tensor:
    return q.new_empty([q.shape[0], rows, q.shape[1], columns]).transpose(1, 2)


@attend.register_fake  # type: ignore[untyped-decorator]
def _(q: Tensor, k: Tensor, v: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    return _new_heads(q, q.shape[2], v.shape[3]), q.new_empty(q.shape[:3], dtype=torch.float32)


@attend_backward.register_fake  # type: ignore[untyped-decorator]
def _(*arguments: Any) -> tuple[Tensor, ...]:
    q, k, v = arguments[3:6]
    return tuple(_new_heads(q, *x.shape[2:]) for x in (q, k, v))


class _Operands:
    """Of the builder's two ops, which broadcast nothing."""

    def __init__(self, call: Call, *arguments: Any) -> None:
        q, k, v, mask, seed, dropout, causal, scale, self._is_rough = arguments
        self._script, self._dtype, self.causal = call.script, q.dtype, causal
        self.scale: float = scale
        self._outer, keys = q.shape[:2], k.shape[2]
        self._scores = [*q.shape[:3], keys]
        self.q, self.k, self.v = q, self.matrix(k, keys), self.matrix(v, keys)
        self.mask = self.per_score(mask or call.typed(-0.0, torch.float32))
        factor = call.typed(1, torch.float32)
        if seed:
            factor = kept_weights_array(seed, self._scores, dropout).select(_boost(dropout), 0.0)
        self.factor = self.per_score(factor)

    def matrix(self, x: Traced, rows: dims.Dim) -> Array:
        indices = dims.axes(4)
        if x.shape[1] != self._outer[1]:
            indices[1] //= self._outer[1] // x.shape[1]
        return x.cast(self._dtype).apply("reindex", [*self._outer, rows, x.shape[3]], indices)

    def per_score(self, x: Array) -> Array:
        return x.apply("as_traced", torch.float32, self._scores)

    def per_query(self, x: Array) -> Array:
        return x.apply("reindex", self._scores, dims.axes(3))

    def corrected(self, x: Array, lse: Array) -> Array:
        """A term of each score's gain, over the sum of its query's weights."""
        if not self._is_rough:
            return x
        # Of values that are all one small number, so that no sum overflows in 16 bits.
        shape = [*self._outer, self._scores[3], _FEWEST_COLUMNS]
        values = self._script.constant(self._dtype, [], [_SMALL]).apply("broadcast", shape)
        ones = self.per_score(self._script.constant(torch.float32, [], [1]))
        operands = [self.q, self.k, self.mask, values, self.per_query(lse), ones]
        sums = self.apply("attention_gradient", operands).apply("take_one", 0, -1)
        total = sums.cast(torch.float32) / _SMALL
        # The sum is rounded to the queries' type, so a finer log-sum-exp is left as it is.
        limit = torch.finfo(self._dtype).eps / torch.finfo(torch.float32).eps / 8
        return x * self.per_query((abs(lse) > limit).select(1 / total, 1.0))

    def apply(self, op: str, operands: list[Array], direction: int = 1) -> Array:
        return self._script.call("score_op", op, operands, self.scale, self.causal * direction)


@translates("frit::attention")
def translate_forward(call: Call, *arguments: Any) -> list[Array]:
    x = _Operands(call, *arguments)
    mask, seed = arguments[3:5]
    lse = x.apply("attention_level", [x.q, x.k, x.mask]).apply("take_one", 0, -1)
    lse = lse.equals(-math.inf).select(0.0, lse)  # so that a masked row's weights are 0
    if seed:
        operands = [x.q, x.k, x.mask, x.v, x.per_query(lse), x.corrected(x.factor, lse)]
        return [x.apply("attention_gradient", operands), lse]
    return [x.q.apply("attention", x.k, x.v, x.scale, mask and x.mask, x.causal), lse]


@translates("frit::attention_backward")
def translate_backward(
    call: Call, gradient: Traced, lse: Traced, offset: Traced, *arguments: Any
) -> list[Array]:
    x = _Operands(call, *arguments)
    given = x.matrix(gradient, x.q.shape[2])
    gain = (x.corrected(term, lse) for term in (x.factor, x.per_query(offset)))
    by_query = x.mask, x.per_query(lse), *gain
    by_key = tuple(part.apply("transpose", [0, 1, 3, 2]) for part in by_query)

    def through_scores(own: Array, other: Array, gate: list[Array], direction: int) -> Array:
        mask, lse, factor, offset = by_query if direction > 0 else by_key
        operands = [own, other, mask, other, lse, factor, *gate, offset]
        return x.apply("attention_gradient", operands, direction).cast(torch.float32) * x.scale

    return [
        through_scores(x.q, x.k, [given, x.v], 1),
        through_scores(x.k, x.q, [x.v, given], -1),
        x.apply("attention_gradient", [x.k, x.q, by_key[0], given, *by_key[1:3]], -1),
    ]


def _node_of(x: Tensor) -> Any:
    """In the graph that is being traced."""
    return get_proxy_slot(x, get_proxy_mode().tracer).proxy.node


def _only_hides(mask: Any) -> bool:
    """Whether a node or a number is sure to be only 0 and -inf, as a boolean mask becomes."""
    if not isinstance(mask, torch.fx.Node):
        return mask in (0, -math.inf)
    name = getattr(mask.target, "_opname", None)
    if getattr(mask.target, "is_view", False) and mask.target is not torch.ops.aten.view.dtype:
        name = "clone"
    places = _SOURCES_OF_ELEMENTS.get(name)
    return places is not None and all(_only_hides([*mask.args, 0][k]) for k in places)


@dataclass
class _Attention:
    """One call of any of PyTorch's fused attentions."""

    q: Tensor
    k: Tensor
    v: Tensor
    mask: Tensor | None
    dropout: float
    causal: bool
    scale: float | None

    def aligned_at_the_end(self) -> "_Attention":
        """In flash attention on a GPU, it is the last query that sees the last key."""
        rows, columns = self.q.shape[2], self.k.shape[2]
        if self.causal and not guard_or_false(rows == columns):
            self.mask = self.q.new_full([rows, columns], -math.inf).triu(columns - rows + 1)
            self.causal = False
        return self

    def forward(self) -> tuple[Tensor, Tensor, Tensor]:
        """The result, the log-sum-exps and the seed."""
        seed = new_seed(self.q.device) if self.dropout else self.q.new_zeros([], dtype=torch.int64)
        function = attend if self._fits_kernels() else _spelled_forward
        result, lse = function(*self._arguments(seed))
        return result, lse, seed

    def laid_out_as_queries(self, result: Tensor) -> Tensor:
        order, _ = compute_elementwise_output_logical_to_physical_perm(self.q)
        return result.permute(order).contiguous().permute(dims.inverse(list(order)))

    def backward(
        self, gradient: Tensor, result: Tensor, lse: Tensor, seed: Any, with_mask: bool = False
    ) -> tuple[Tensor, ...]:
        """The mask's gradient is that of the scores, so for it these must be stored."""
        function = attend_backward if not with_mask and self._fits_kernels() else _spelled_gradients
        offset = (gradient.to(lse.dtype) * result).sum(-1)
        of_q, of_k, of_v, *others = function(gradient, lse, offset, *self._arguments(seed))
        if not guard_or_false(self.k.shape[1] == self.q.shape[1]):
            of_k, of_v = (x.unflatten(1, (self.k.shape[1], -1)).sum(2) for x in (of_k, of_v))
        gradients = of_q, of_k, of_v, *others
        return gradients if with_mask else gradients[:3]

    def _fits_kernels(self) -> bool:
        # Asking for a number makes Dynamo fix a head's size.
        sizes = int(self.q.shape[3]), int(self.k.shape[3]), int(self.v.shape[3])
        return self.q.dtype != torch.float64 and all(0 < size <= _WIDEST_HEAD for size in sizes)

    def _arguments(self, seed: Tensor) -> tuple[Any, ...]:
        scale = int(self.q.shape[3]) ** -0.5 if self.scale is None else float(self.scale)
        drawn = seed if self.dropout else None
        is_rough = self.mask is not None and not _only_hides(_node_of(self.mask))
        options = float(self.dropout), self.causal, scale, is_rough
        return self.q, self.k, self.v, self.mask, drawn, *options


# Each of these gives what its op does. An op's seed, whichever result that is, holds Frit's.


@entering(ATTENTION_PASSES, "_scaled_dot_product_flash_attention_for_cpu")
def _cpu(
    q: Tensor, k: Tensor, v: Tensor, dropout: float = 0, causal: bool = False, **named: Any
) -> Any:
    call = _Attention(q, k, v, named.get("attn_mask"), dropout, causal, named.get("scale"))
    result, lse, _ = call.forward()
    return call.laid_out_as_queries(result), lse


@entering(ATTENTION_PASSES, "_scaled_dot_product_flash_attention_for_cpu_backward")
def _cpu_backward(*arguments: Any, attn_mask: Any = None, scale: Any = None) -> Any:
    gradient, q, k, v, result, lse, dropout, causal = arguments
    call = _Attention(q, k, v, attn_mask, dropout, causal, scale)
    return call.backward(gradient, result, lse, None)


def _as_flash(call: _Attention, lse_shape: list[int]) -> tuple[Any, ...]:
    result, lse, seed = call.forward()
    unused = lse.new_empty([0])
    lengths = call.q.shape[2], call.k.shape[2]
    result = call.laid_out_as_queries(result)
    return result, lse.view(lse_shape), None, None, *lengths, seed, unused, unused


@entering(ATTENTION_PASSES, "_scaled_dot_product_flash_attention")
def _flash(q: Tensor, k: Tensor, v: Tensor, *options: Any, scale: Any = None) -> Any:
    dropout, causal, *_ = *options, 0, 0
    call = _Attention(q, k, v, None, dropout, bool(causal), scale).aligned_at_the_end()
    return _as_flash(call, [*q.shape[:3]])


@entering(ATTENTION_PASSES, "_scaled_dot_product_flash_attention_backward")
def _flash_backward(*arguments: Any, scale: Any = None) -> Any:
    gradient, q, k, v, result, lse, *_, dropout, causal, seed, _ = arguments
    call = _Attention(q, k, v, None, dropout, causal, scale).aligned_at_the_end()
    return call.backward(gradient, result, lse, seed)


@entering(ATTENTION_PASSES, "_scaled_dot_product_cudnn_attention")
def _cudnn(q: Tensor, k: Tensor, v: Tensor, *options: Any, scale: Any = None) -> Any:
    mask, _, dropout, causal, *_ = *options, 0, 0
    call = _Attention(q, k, v, mask, dropout, bool(causal), scale)
    return _as_flash(call, [*q.shape[:3], 1])


@entering(ATTENTION_PASSES, "_scaled_dot_product_cudnn_attention_backward")
def _cudnn_backward(*arguments: Any, scale: Any = None) -> Any:
    gradient, q, k, v, result, lse, seed, _, mask, *_, dropout, causal = arguments
    call = _Attention(q, k, v, mask, dropout, causal, scale)
    return call.backward(gradient, result, lse.view(q.shape[:3]), seed)


@entering(ATTENTION_PASSES, "_scaled_dot_product_efficient_attention")
def _efficient(q: Tensor, k: Tensor, v: Tensor, *options: Any, scale: Any = None) -> Any:
    mask, _, dropout, causal, *_ = *options, 0, 0
    result, lse, seed = _Attention(q, k, v, mask, dropout, bool(causal), scale).forward()
    return result, lse, seed, lse.new_empty([0])


@entering(ATTENTION_PASSES, "_scaled_dot_product_efficient_attention_backward")
def _efficient_backward(*arguments: Any, scale: Any = None) -> Any:
    gradient, q, k, v, mask, result, lse, seed, _, dropout, wanted, causal, *_ = *arguments, 0
    call = _Attention(q, k, v, mask, dropout, bool(causal), scale)
    if wanted[3]:
        return call.backward(gradient, result, lse, seed, with_mask=True)
    return *call.backward(gradient, result, lse, seed), None
