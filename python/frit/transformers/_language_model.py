"""What `frit.transformers.compile` and `load` give."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from frit._model import Model
from frit._native import Error
from frit.transformers import _whisper
from frit.transformers._conversations import Cache, Conversation
from frit.transformers._generation import new_tokens, padding_of
from frit.transformers._pages import PAGE, Limits
from frit.transformers._settings import Settings, settings_of


class LanguageModel:
    """A compiled model and its cache. Threads that share one take turns."""

    def __init__(self, model: Model) -> None:
        notes = model.plan.get("signature", {}).get("generation")
        if notes is None:
            raise Error("the artifact is not one that generates; frit.load opens it")
        self.plan = model.plan
        self._config = notes["config"]
        self._cache = Cache(model, Limits(**notes["limits"]))

    @property
    def free_tokens(self) -> int:
        """How many the pages that no conversation holds have room for."""
        with self._cache.lock:
            self._cache.collect()
            return self._cache.pages.free * PAGE

    def conversation(self, source: Any = None) -> Conversation:
        """A new one. A model that has an encoder needs its `source`: token ids, or features."""
        with self._cache.lock:
            return self._cache.start([source])[0]

    def step(self, tokens: Mapping[Conversation, Any]) -> Tensor:
        """Has each conversation read some tokens. Row by row, the scores of those to follow."""
        cache = self._cache
        if not isinstance(tokens, Mapping) or not tokens:
            raise Error("step takes a dict from conversations to the tokens that each is to read")
        with cache.lock:
            for conversation in tokens:
                cache.check(conversation)
            return cache.read(
                {conversation: cache.ids_of(ids) for conversation, ids in tokens.items()}
            )[0]

    def generate(
        self,
        inputs: Any = None,
        *,
        input_ids: Any = None,
        input_features: Any = None,
        attention_mask: Any = None,
        decoder_input_ids: Any = None,
        streamer: Any = None,
        **arguments: Any,
    ) -> Tensor:
        """As transformers' own. An argument that Frit does not honour is an error."""
        cache, settings = self._cache, settings_of(self._config, arguments)
        given = [x for x in (inputs, input_ids, input_features) if x is not None]
        if not given and not cache.limits.source_pages and settings.bos_token_id is not None:
            given = [[[settings.bos_token_id]]]
        if len(given) != 1:
            raise Error("generate takes one of inputs, input_ids and input_features")
        if decoder_input_ids is not None and not cache.limits.source_pages:
            raise Error("the model has no encoder, so it takes no decoder_input_ids")
        whole = _batch_of(given[0], 3 if cache.limits.frames else 2)
        # Read later, tokens on a GPU would wait for all that was launched by then.
        device, whole = whole.device, whole if cache.limits.frames else whole.cpu()
        rows = list(whole) if cache.limits.frames else _unpadded(whole, attention_mask, settings)
        starts = (
            [None] * len(rows)
            if decoder_input_ids is None
            else _batch_of(decoder_input_ids, 2).tolist()
        )
        if len(starts) != len(rows):
            raise Error(f"there are {len(starts)} rows of decoder_input_ids for {len(rows)} inputs")
        together = max(cache.limits.batch // settings.num_return_sequences, 1)
        if settings.num_return_sequences > cache.limits.batch or (
            streamer is not None and len(rows) > together
        ):
            raise Error(
                f"the model was compiled for a batch of up to {cache.limits.batch} sequences"
            )

        generator = None if settings.seed is None else torch.Generator().manual_seed(settings.seed)
        parts = []
        try:
            with cache.lock:
                for first in range(0, len(rows), together):
                    part = slice(first, first + together)
                    parts += self._generate(
                        settings, whole[part], rows[part], starts[part], generator, streamer
                    )
        finally:
            if streamer is not None:
                streamer.end()
        return torch.nn.utils.rnn.pad_sequence(parts, True, padding_of(settings)).to(device)

    def _generate(
        self,
        settings: Settings,
        padded: Tensor,
        rows: list[Any],
        starts: list[Any],
        generator: Any,
        streamer: Any,
    ) -> list[Tensor]:
        cache, copies = self._cache, settings.num_return_sequences
        has_encoder = cache.limits.source_pages > 0
        conversations = cache.start(rows if has_encoder else [None] * len(rows))
        try:
            if has_encoder:
                rows = self._decoder_prompts(settings, conversations, starts)
                padded = torch.tensor(rows)
            scores, best = cache.read(
                {x: cache.ids_of(row) for x, row in zip(conversations, rows, strict=True)}
            )
            if copies > 1:
                conversations = self._forked(conversations, rows, copies)
                scores, best = scores.repeat_interleave(copies, 0), None
            prompts = padded.long().repeat_interleave(copies, 0)
            if streamer is not None:
                streamer.put(prompts)
            columns = new_tokens(
                cache, settings, conversations, (scores, best), prompts, generator, streamer
            )
        finally:
            for conversation in conversations:
                conversation.close()
        new = torch.tensor(columns).T
        if not settings.whisper:
            return list(torch.cat([prompts, new], 1))
        # Whisper's own `generate` gives neither its prompt nor its end.
        return [row[~torch.isin(row, torch.tensor(settings.ends)).cummax(0).values] for row in new]

    def _forked(
        self, conversations: list[Conversation], rows: list[Any], copies: int
    ) -> list[Conversation]:
        forks = [[x, *(x.fork() for _ in range(copies - 1))] for x in conversations]
        behind = [
            x for own, row in zip(forks, rows, strict=True) if len(row) % PAGE for x in own[1:]
        ]
        if behind:
            self._cache.read(dict.fromkeys(behind, ()))
        return [x for own in forks for x in own]

    def _decoder_prompts(
        self, settings: Settings, conversations: list[Conversation], given: list[Any]
    ) -> list[Any]:
        start = settings.decoder_start_token_id
        start = settings.bos_token_id if start is None else start
        if start is None:
            raise Error("the decoder needs a decoder_start_token_id")
        if given[0] is not None:
            return (
                given if any(row[0] == start for row in given) else [[start, *row] for row in given]
            )
        if settings.whisper:
            return _whisper.prompts_for(self._cache, conversations, start, settings.whisper)
        return [[start] for _ in conversations]


def _batch_of(values: Any, rank: int) -> Tensor:
    try:
        tensor = torch.as_tensor(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(
            f"generate takes tensors, as a tokenizer gives with return_tensors='pt': {error}"
        ) from error
    if tensor.dim() != rank or tensor.numel() == 0:
        raise Error(
            f"generate takes a tensor of {rank} axes that is not empty, not {list(tensor.shape)}"
        )
    return tensor


def _unpadded(ids: Tensor, mask: Any, settings: Settings) -> list[Tensor]:
    if mask is None:
        is_known = settings.pad_token_id is not None and settings.pad_token_id not in settings.ends
        mask = ids != settings.pad_token_id if is_known else torch.ones_like(ids)
    mask = _batch_of(mask, 2).cpu()
    if mask.shape != ids.shape:
        raise Error(f"attention_mask is {list(mask.shape)}, and the tokens are {list(ids.shape)}")
    return (
        list(ids) if mask.all() else [row[seen] for row, seen in zip(ids, mask != 0, strict=True)]
    )
