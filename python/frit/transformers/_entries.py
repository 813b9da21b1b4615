"""The modules that become an artifact's entries, around a model's own code."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Cache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from frit._native import Error
from frit._torch.stored import zero_state
from frit.transformers._pages import PAGE

# For each layer, the heads and the width of its keys, and then those of its values.
Geometry = dict[int, tuple[int, int, int, int]]


class _OwnCache(Cache):  # type: ignore[misc]
    """The model is given its masks and positions, so it has little else to ask of this."""

    def __init__(self, start: Any = 0) -> None:
        super().__init__(layers=[])
        self._start = start

    def __bool__(self) -> bool:
        return True

    def get_seq_length(self, layer_idx: int = 0) -> Any:
        return self._start


class _Measuring(_OwnCache):
    def __init__(self) -> None:
        super().__init__()
        self.geometry: Geometry = {}

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> Any:
        self.geometry[layer] = (keys.shape[1], keys.shape[3], values.shape[1], values.shape[3])
        return keys, values


class Pool(nn.Module):  # type: ignore[misc]
    """For each layer, a row of keys and values for each slot of each page."""

    def __init__(self, geometry: Geometry, pages: int, dtype: torch.dtype, device: Any) -> None:
        super().__init__()
        self.geometry, self.pages = geometry, pages
        for layer, width in widths_of(geometry).items():
            self.register_buffer(str(layer), zero_state((pages * PAGE, width), dtype, device))


def widths_of(geometry: Geometry) -> dict[int, int]:
    return {layer: sizes[0] * sizes[1] + sizes[2] * sizes[3] for layer, sizes in geometry.items()}


def _slots_at(table: Tensor, positions: Tensor, pool: Pool) -> Tensor:
    """`_Paged` has checked them once, and the clamps spare each layer a check of its own."""
    rows, width = table.shape
    pages = positions.div(PAGE, rounding_mode="trunc")
    places = torch.arange(rows, device=table.device)[:, None] * width + pages
    found = table.flatten()[places.clamp(0, rows * width - 1)]
    return (found * PAGE + (positions - pages * PAGE).int()).clamp(0, pool.pages * PAGE - 1)


@dataclass
class _Rows:
    keys: Tensor
    values: Tensor


class _Paged(_OwnCache):
    """A place past a sequence's end stands for its last, so no other sequence's rows are read."""

    def __init__(
        self, pool: Pool, table: Tensor, lasts: Tensor, count: Any, written: Tensor | None = None
    ) -> None:
        super().__init__(0 if written is None else written[0, 0])
        self._pool = pool
        self.places = torch.arange(count, device=table.device)
        firsts = lasts if written is None else written[:, 0]
        is_inside = (firsts >= 0) & (lasts < table.shape[1] * PAGE)
        torch._assert_async(((table >= 0) & (table < pool.pages) & is_inside[:, None]).all())
        self._read = _slots_at(table, torch.minimum(self.places, lasts[:, None]), pool)
        self._written = None if written is None else _slots_at(table, written, pool).flatten()

    def update(self, keys: Tensor, values: Tensor, layer: int, *_: Any, **__: Any) -> Any:
        rows = torch.cat([part.transpose(1, 2).flatten(2) for part in (keys, values)], 2)
        buffer = self._pool.get_buffer(str(layer))
        buffer[self._written] = rows.flatten(0, 1).to(buffer.dtype)
        held = self.rows_of(layer, keys.dtype)
        return held.keys, held.values

    def rows_of(self, layer: int, dtype: torch.dtype) -> _Rows:
        key_heads, depth, value_heads, width = self._pool.geometry[layer]
        buffer = self._pool.get_buffer(str(layer))
        keys, values = buffer[:, : key_heads * depth], buffer[:, key_heads * depth :]
        return _Rows(
            keys[self._read].unflatten(2, (key_heads, depth)).transpose(1, 2).to(dtype),
            values[self._read].unflatten(2, (value_heads, width)).transpose(1, 2).to(dtype),
        )


def takes_positions(model: Any) -> bool:
    """If not, it asks the cache for one position, which all the sequences of a call must share."""
    name = "decoder_position_ids" if model.config.is_encoder_decoder else "position_ids"
    return name in inspect.signature(model.forward).parameters


def measure(model: Any, source: Tensor | None) -> tuple[Geometry, Geometry, int]:
    """Those of its own cache and of its encoder's, and how long the encoder makes `source`."""
    own, cross = _Measuring(), _Measuring()
    tokens = torch.zeros(1, 1, dtype=torch.long, device=model.device)
    mask = torch.zeros(1, 1, 1, 1, dtype=model.dtype, device=model.device)
    with torch.no_grad():
        if source is None:
            model(
                input_ids=tokens,
                attention_mask=_masks_for(model.config, mask, mask),
                past_key_values=own,
                use_cache=True,
            )
            return own.geometry, {}, 0
        encoded = model.get_encoder()(source)
        model(
            encoder_outputs=encoded,
            decoder_input_ids=tokens,
            decoder_attention_mask=mask,
            past_key_values=EncoderDecoderCache(own, cross),
            use_cache=True,
        )
    return own.geometry, cross.geometry, encoded[0].shape[1]


def _masks_for(config: Any, full: Tensor, sliding: Tensor) -> Tensor | dict[str, Tensor]:
    config = config.get_text_config(decoder=True)
    masks = {"full_attention": full, "sliding_attention": sliding}
    kinds = set(getattr(config, "layer_types", None) or ())
    for kind in kinds - masks.keys():
        raise Error(f"the model has layers of the type '{kind}', and Frit has no cache for those")
    return masks if len(kinds) > 1 else full if kinds == {"full_attention"} else sliding


class _Around(nn.Module):  # type: ignore[misc]
    """Runs the model in `dtype`, whatever its weights' own."""

    def __init__(self, model: Any, dtype: torch.dtype, pools: Mapping[str, Pool]) -> None:
        super().__init__()
        self.model, self.dtype, self.pools = model, dtype, nn.ModuleDict(pools)

    def _call(self, module: nn.Module, *arguments: Any, **named: Any) -> Any:
        if self.model.dtype == self.dtype:
            return module(*arguments, **named)
        weights = {
            name: x.to(self.dtype) for name, x in module.named_parameters() if x.is_floating_point()
        }
        return torch.func.functional_call(module, weights, arguments, named)

    def _mask(self, is_seen: Tensor) -> Tensor:
        return torch.where(is_seen[:, None], 0.0, -torch.inf).to(self.dtype)


class Step(_Around):
    """Each sequence has `starts` tokens in the pages of its row of `table`, and reads some more."""

    def __init__(
        self, model: Any, dtype: torch.dtype, pools: Mapping[str, Pool], frames: int
    ) -> None:
        """Of an encoder's results each sequence has so many `frames`, or if 0 its own number."""
        super().__init__(model, dtype, pools)
        self.frames = frames

    def forward(
        self,
        tokens: Tensor,
        starts: Tensor,
        table: Tensor,
        source_table: Tensor | None = None,
        source_lengths: Tensor | None = None,
    ) -> dict[str, Tensor]:
        positions = starts[:, None] + torch.arange(tokens.shape[1], device=tokens.device)
        cache = _Paged(self.pools["own"], table, positions[:, -1], table.shape[1] * PAGE, positions)
        is_seen = cache.places <= positions[:, :, None]
        window = getattr(self.model.config.get_text_config(decoder=True), "sliding_window", None)
        is_near = is_seen & (cache.places > positions[:, :, None] - window) if window else is_seen
        masks = _masks_for(self.model.config, self._mask(is_seen), self._mask(is_near))
        named = {"input_ids": tokens, "attention_mask": masks}
        named |= {"position_ids": positions} if takes_positions(self.model) else {}
        if source_table is not None and source_lengths is not None:
            named = {f"decoder_{name}": value for name, value in named.items()}
            named |= self._of_source(cache, source_table, source_lengths)
        elif "logits_to_keep" in inspect.signature(self.model.forward).parameters:
            named["logits_to_keep"] = 1
        logits = self._call(
            self.model, **{"past_key_values": cache, **named}, use_cache=True
        ).logits
        scores = logits[:, -1].float()
        return {
            "scores": scores,
            "best": scores.argmax(1, keepdim=True),
            "ends": positions[:, -1] + 1,
        }

    def _of_source(self, own: Cache, table: Tensor, lengths: Tensor) -> dict[str, Any]:
        count = self.frames or table.shape[1] * PAGE
        cross = _Paged(self.pools["source"], table, lengths - 1, count)
        cache = EncoderDecoderCache(own, cross)
        layers = self.pools["source"].geometry
        cross.layers = [cross.rows_of(layer, self.dtype) for layer in range(len(layers))]
        cache.is_updated = dict.fromkeys(layers, True)
        unused = table.new_zeros(
            table.shape[0], count, self.model.config.hidden_size, dtype=self.dtype
        )
        mask = None if self.frames else self._mask(cross.places < lengths[:, None, None])
        return {
            "encoder_outputs": BaseModelOutput(unused),
            "attention_mask": mask,
            "past_key_values": cache,
        }


class Encode(_Around):
    """Runs the encoder, and keeps the keys and values that the decoder's layers make of that."""

    def forward(self, source: Tensor, table: Tensor) -> dict[str, Tensor]:
        source = source.to(self.dtype) if source.is_floating_point() else source
        encoded = self._call(self.model.get_encoder(), source)
        rows, count = encoded[0].shape[:2]
        positions = torch.arange(count, device=table.device).expand(rows, count)
        cross = _Paged(self.pools["source"], table, positions[:, -1], count, positions)
        # Nothing reads what the decoder makes of this token, so no more of it is computed.
        self._call(
            self.model,
            encoder_outputs=encoded,
            decoder_input_ids=positions[:, :1],
            decoder_attention_mask=self._mask(positions[:, None, :1] == 0),
            past_key_values=EncoderDecoderCache(_Measuring(), cross),
            use_cache=True,
        )
        return {"lengths": positions[:, -1] + 1}


class Sample(nn.Module):  # type: ignore[misc]
    """Draws a token for each row of `scores`, from its `most` likeliest, as transformers does.

    `settings` are the repetition penalty of the tokens in `history`, the temperature, top-k and
    top-p. `biases` are added, and a row's `chance` is its random number, from 0 up to 1.
    """

    def __init__(self, most: int) -> None:
        super().__init__()
        self.most = most

    def forward(
        self, scores: Tensor, history: Tensor, biases: Tensor, settings: Tensor, chance: Tensor
    ) -> dict[str, Tensor]:
        penalty, temperature, top_k, top_p = settings.unbind()
        earlier = scores.gather(1, history)
        scores = scores.scatter(
            1, history, torch.where(earlier < 0, earlier * penalty, earlier / penalty)
        )
        scores, tokens = (scores + biases).topk(min(self.most, scores.shape[1]))
        ranks = torch.arange(scores.shape[1], device=scores.device)
        # The first is the greatest, and the last sum is the whole, so no softmax need find them.
        shares = torch.where(ranks < top_k, ((scores - scores[:, :1]) / temperature).exp(), 0)
        sums = shares.cumsum(1)
        is_kept = ((sums - shares < top_p * sums[:, -1:]) | (top_p >= 1)) & (shares > 0)
        total = torch.where(is_kept, sums, 0).amax(1, keepdim=True)
        passed = (is_kept & (sums <= chance[:, None] * total)).sum(1, keepdim=True)
        last = (is_kept.sum(1, keepdim=True) - 1).clamp(min=0)
        return {"drawn": tokens.gather(1, torch.minimum(passed, last))}
