"""Sequences in a paged cache, and the calls that lengthen them."""

import collections
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from frit._model import Model
from frit._native import Error
from frit.transformers._pages import PAGE, Limits, Pages, pages_for

# Of a call's tokens, which decide the size of its arena.
_MOST_ROWS = 4096


class Conversation:
    """The tokens that a model has read. It holds their pages until it is closed or dropped."""

    def __init__(self, cache: "Cache") -> None:
        self._cache = cache
        self._tokens: list[int] = []
        self._held = 0  # A fork has yet to read the tokens after these.
        self._pages: list[int] = []
        self._source_pages: list[int] = []
        self._source_length = 0
        self._closing = weakref.finalize(
            self, cache.dropped.append, (self._pages, self._source_pages)
        )

    @property
    def tokens(self) -> tuple[int, ...]:
        return tuple(self._tokens)

    def fork(self) -> "Conversation":
        """Another that has read the same. They share the pages that are full."""
        cache = self._cache
        with cache.lock:
            cache.check(self)
            other = Conversation(cache)
            other._tokens, other._held = list(self._tokens), self._held // PAGE * PAGE
            other._pages += cache.pages.share(self._pages[: self._held // PAGE])
            other._source_pages += cache.source_pages.share(self._source_pages)
            other._source_length = self._source_length
            return other

    def close(self) -> None:
        self._closing()

    def __enter__(self) -> "Conversation":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Cache:
    """A loaded artifact, and the pages of its state."""

    def __init__(self, model: Model, limits: Limits) -> None:
        self.limits = limits
        self.lock = threading.RLock()
        self.pages, self.source_pages = Pages(limits.pages), Pages(limits.source_pages)
        # The collector may close a conversation at any moment, so its pages wait here.
        self.dropped: collections.deque[tuple[list[int], list[int]]] = collections.deque()
        self.entries = {
            entry["name"]: model.entry(entry["name"]) for entry in model.plan["entries"]
        }
        self.device = model.torch_device
        # A GPU records a graph for each shape, so there a table grows seldom.
        self._table_step = 16 if self.device.type == "cuda" else 1

    def check(self, conversation: Any) -> None:
        if not isinstance(conversation, Conversation) or conversation._cache is not self:
            raise Error(f"{conversation!r} is not a conversation of this model")
        if not conversation._closing.alive:
            raise Error("the conversation is closed")

    def collect(self) -> None:
        while self.dropped:
            pages, source_pages = self.dropped.popleft()
            self.pages.release(pages)
            self.source_pages.release(source_pages)

    def tensor(self, values: Any, dtype: torch.dtype = torch.long) -> Tensor:
        return torch.as_tensor(values, dtype=dtype).to(self.device, non_blocking=True)

    def integers(self, values: Any, dtype: Any = np.int64) -> Tensor:
        """NumPy reads lists several times as fast as PyTorch."""
        return torch.from_numpy(np.array(values, dtype)).to(self.device, non_blocking=True)

    def ids_of(self, tokens: Any) -> list[int]:
        try:
            ids = torch.as_tensor(tokens)
        except (TypeError, ValueError, RuntimeError) as error:
            raise Error(f"tokens must be a list of ids, as a tokenizer gives: {error}") from error
        if ids.numel() == 0:
            raise Error("a sequence has no tokens")
        if ids.dim() > 1 or ids.is_floating_point() or ids.dtype == torch.bool:
            raise Error(
                f"a sequence's tokens must be a list of ids, not {ids.dtype}{list(ids.shape)}"
            )
        listed: list[int] = ids.reshape(-1).tolist()
        for token in (min(listed), max(listed)):
            if not 0 <= token < self.limits.vocabulary:
                raise Error(f"there is no token {token}: the model has {self.limits.vocabulary}")
        return listed

    def start(self, sources: Sequence[Any]) -> list[Conversation]:
        """One for each source, which the encoder reads; or for each None, if there is none."""
        limits = self.limits
        if any((source is None) != (limits.source_pages == 0) for source in sources):
            raise Error(
                "the model's encoder needs a source"
                if limits.source_pages
                else "the model has no encoder to read a source"
            )
        conversations = [Conversation(self) for _ in sources]
        by_lengths = collections.defaultdict(list)
        for conversation, given in zip(conversations, sources, strict=True):
            if given is not None:
                source = (
                    self.tensor(given, torch.float32)
                    if limits.frames
                    else self.integers(self.ids_of(given))
                )
                conversation._source_length = self._within_context(
                    limits.frames or len(source), limits.frames
                )
                by_lengths[source.shape].append((conversation, source))
        try:
            self.collect()
            for conversation in conversations:
                conversation._source_pages += self.source_pages.take(
                    pages_for(conversation._source_length)
                )
            for alike in by_lengths.values():
                for first in range(0, len(alike), limits.batch):
                    own, tensors = zip(*alike[first : first + limits.batch], strict=True)
                    self.entries["encode"](torch.stack(tensors), self._source_table(own))
        except BaseException:
            for conversation in conversations:
                conversation.close()
            raise
        return conversations

    def _within_context(self, length: int, limit: int = 0) -> int:
        if length > (limit or self.limits.context):
            raise Error(
                f"a sequence would have {length} tokens, and the model was compiled for a context "
                f"of {self.limits.context}"
            )
        return length

    def reserve(self, lengths: Mapping[Conversation, int]) -> None:
        """Gives each the pages for so many tokens, or none of them any."""
        self.collect()
        wanted = {
            x: pages_for(self._within_context(length)) - len(x._pages)
            for x, length in lengths.items()
        }
        total = sum(max(count, 0) for count in wanted.values())
        self.pages.require(total)
        for conversation, count in wanted.items():
            conversation._pages += self.pages.take(count)

    def read(self, tokens: Mapping[Conversation, Sequence[int]]) -> tuple[Tensor, Tensor | None]:
        """The scores of each one's next token, and the best of those if one call made them all.

        If this fails, all are as they were.
        """
        whole = {x: [*x._tokens, *more] for x, more in tokens.items()}
        self.reserve({x: len(ids) for x, ids in whole.items()})
        held = {x: x._held for x in whole}
        lasts = {}
        try:
            for group, count in self._calls(held, whole):
                unread = [whole[x][held[x] : held[x] + count] for x in group]
                results = self.entries["token" if count == 1 else "prompt"](
                    self.integers(unread),
                    self.integers([held[x] for x in group]),
                    *self.tables(group, max(held[x] for x in group) + count),
                )
                for row, conversation in enumerate(group):
                    held[conversation] += count
                    lasts[conversation] = results, row
        except BaseException:
            for conversation in whole:
                self.pages.release(conversation._pages, pages_for(conversation._held))
            raise
        for conversation, ids in whole.items():
            conversation._tokens, conversation._held = ids, len(ids)
        if group == list(whole):
            return results["scores"], results["best"]
        return torch.stack([own["scores"][row] for own, row in map(lasts.__getitem__, whole)]), None

    def _calls(
        self, held: Mapping[Conversation, int], whole: Mapping[Conversation, list[int]]
    ) -> Iterator[tuple[list[Conversation], int]]:
        """Unequal lengths are read by powers of two, so nothing is padded and calls are few."""
        while left := {x: len(whole[x]) - held[x] for x in whole if len(whole[x]) > held[x]}:
            longest = max(left, key=left.__getitem__)
            if self.limits.shares_positions:
                left = {x: count for x, count in left.items() if held[x] == held[longest]}
            count = (
                min(left.values())
                if len(set(left.values())) <= 2
                else 1 << left[longest].bit_length() - 1
            )
            count = min(count, self.limits.chunk)
            group = [x for x in left if left[x] >= count]
            yield group[: min(self.limits.batch, _MOST_ROWS // count)], count

    def tables(self, group: Sequence[Conversation], length: int) -> list[Tensor]:
        """The inputs that say where the sequences lie, of which the longest has `length` tokens."""
        step = self._table_step
        width = min(-(-pages_for(length) // step) * step, pages_for(self.limits.context))
        table = self.integers([(x._pages + [0] * width)[:width] for x in group], np.int32)
        if not self.limits.source_pages:
            return [table]
        return [table, self._source_table(group), self.integers([x._source_length for x in group])]

    def _source_table(self, group: Sequence[Conversation]) -> Tensor:
        width = max(len(x._source_pages) for x in group)
        return self.integers([(x._source_pages + [0] * width)[:width] for x in group], np.int32)


class Steps:
    """Has sequences read a token each, again and again, with no wait for the device.

    Their `tokens` are not kept up, so they are only to be closed afterwards.
    """

    def __init__(self, cache: Cache, group: Sequence[Conversation]) -> None:
        self._cache, self._group = cache, group
        self._starts: Tensor | None = None
        self._tables: list[Tensor] = []

    def read(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The next tokens' scores, and the best of those."""
        cache, group = self._cache, self._group
        if not self._tables or any(
            x._held % PAGE == 0 or x._held == cache.limits.context for x in group
        ):
            cache.reserve({x: x._held + 1 for x in group})
            self._tables = cache.tables(group, max(x._held for x in group) + 1)
        if self._starts is None:
            self._starts = cache.integers([x._held for x in group])
        results = cache.entries["token"](tokens, self._starts, *self._tables)
        self._starts = results["ends"]
        for conversation in group:
            conversation._held += 1
        return results["scores"], results["best"]
