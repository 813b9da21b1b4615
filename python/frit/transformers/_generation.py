"""One call of `generate`: draws tokens until each sequence has ended."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from frit._native import Error
from frit.transformers._conversations import Cache, Conversation, Steps
from frit.transformers._pages import FEW_CANDIDATES
from frit.transformers._settings import Settings


class _Chooser:
    """Picks each next token on the device."""

    def __init__(self, cache: Cache, settings: Settings, prompts: Tensor, generator: Any) -> None:
        self._cache, self._settings, self._generator = cache, settings, generator
        self._fewest = settings.fewest_new(prompts.shape[1])
        top_k = (settings.top_k or cache.limits.vocabulary) if settings.do_sample else 1
        self._entry = cache.entries["sample_few" if top_k <= FEW_CANDIDATES else "sample"]
        shaping = (settings.temperature, top_k, settings.top_p) if settings.do_sample else (1, 1, 1)
        self._numbers = cache.tensor([settings.repetition_penalty, *shaping], torch.float32)
        self._has_penalty = settings.repetition_penalty != 1
        # Padding may be longer than any sequence, and a token is penalised only once.
        self._history = cache.tensor(
            prompts[:, -cache.limits.context :] if self._has_penalty else prompts[:, :1]
        )
        self._biases: dict[tuple[int, ...], Tensor] = {}

    def keep(self, rows: Tensor) -> None:
        self._history = self._history[rows]

    def __call__(self, scores: Tensor, best: Tensor | None, step: int) -> Tensor:
        cache, settings = self._cache, self._settings
        banned = (
            *settings.suppress_tokens,
            *(settings.ends if step < self._fewest else ()),
            *(() if step else settings.begin_suppress_tokens),
        )
        if best is not None and not (settings.do_sample or self._has_penalty or banned):
            return best
        if banned not in self._biases:
            inside = torch.tensor(
                [token for token in banned if 0 <= token < scores.shape[1]], dtype=torch.long
            )
            self._biases[banned] = cache.tensor(
                torch.zeros(scores.shape[1]).index_fill(0, inside, -torch.inf), torch.float32
            )
        rows = len(scores)
        chance = (
            torch.rand(rows, generator=self._generator) if settings.do_sample else torch.zeros(rows)
        )
        tokens = self._entry(
            scores,
            self._history,
            self._biases[banned],
            self._numbers,
            cache.tensor(chance, torch.float32),
        )["drawn"]
        if self._has_penalty:
            self._history = torch.cat([self._history, tokens], 1)[:, -cache.limits.context - 1 :]
        return tokens


def _fetch(tokens: Tensor) -> Callable[[], list[int]]:
    """Starts to bring them from the device, ahead of whatever is launched next."""
    if not tokens.is_cuda:
        return lambda: tokens.flatten().tolist()
    copy = torch.empty(len(tokens), dtype=tokens.dtype, pin_memory=True).copy_(
        tokens[:, 0], non_blocking=True
    )
    event = torch.cuda.current_stream(tokens.device).record_event()
    return lambda: event.synchronize() or copy.tolist()


def new_tokens(
    cache: Cache,
    settings: Settings,
    conversations: Sequence[Conversation],
    first: tuple[Tensor, Tensor | None],
    prompts: Tensor,
    generator: Any,
    streamer: Any,
) -> list[list[int]]:
    """For each step, the token of every sequence, from the `first` scores after their `prompts`."""
    most = settings.most_new(prompts.shape[1], cache.limits.context)
    ends, padding = set(settings.ends), padding_of(settings)
    choose = _Chooser(cache, settings, prompts, generator)
    going = list(range(len(conversations)))
    steps = Steps(cache, conversations)
    tokens = choose(*first, 0)
    columns: list[list[int]] = []
    while True:
        fetched = _fetch(tokens)
        # A GPU takes the next step while the host looks at these, in the hope that none is an end.
        following = None
        if tokens.is_cuda and len(columns) + 1 < most:
            with contextlib.suppress(Error):  # It is tried again below, for those that go on.
                following = steps.read(tokens)
        drawn = dict(zip(going, fetched(), strict=True))
        columns.append([drawn.get(row, padding) for row in range(len(conversations))])
        if streamer is not None:
            streamer.put(torch.tensor(columns[-1]))
        kept = [place for place, row in enumerate(going) if drawn[row] not in ends]
        if not kept or len(columns) == most:
            return columns
        if len(kept) < len(going):
            for row in going:
                if drawn[row] in ends:
                    conversations[row].close()
            going, rows = [going[place] for place in kept], cache.tensor(kept)
            steps, tokens = Steps(cache, [conversations[row] for row in going]), tokens[rows]
            following = following and (following[0][rows], following[1][rows])
            choose.keep(rows)
        tokens = choose(*(following or steps.read(tokens)), len(columns))


def padding_of(settings: Settings) -> int:
    return settings.pad_token_id if settings.pad_token_id is not None else [*settings.ends, 0][0]
