"""The pages of a cache, and who holds them. The artifact sees only tables of their numbers."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass

from frit._native import Error

PAGE = 16  # tokens
# Of the entry "sample_few", which sorts no more than so many of the scores.
FEW_CANDIDATES = 64


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


@dataclass(frozen=True)
class Limits:
    """What an artifact was compiled for. plan.json has it, under "signature" and "generation"."""

    batch: int
    context: int
    chunk: int  # the tokens of a sequence that one call can read
    pages: int
    source_pages: int  # 0 unless there is an encoder
    frames: int  # that the encoder makes of any source; 0 if that is tokens
    vocabulary: int
    shares_positions: bool  # whether the sequences of a call must be equally long


class Pages:
    """The lowest that are free go first, so that those above are never touched."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._free = list(range(count))
        self._holders = [0] * count

    @property
    def free(self) -> int:
        return len(self._free)

    def require(self, count: int) -> None:
        if count > self.free:
            raise Error(
                f"the cache has {self.free} free pages of its {self.count}, and this needs "
                f"{count}; close a conversation, or compile with a `cache` of over "
                f"{self.count * PAGE} tokens"
            )

    def take(self, count: int) -> list[int]:
        self.require(count)
        return self.share(heapq.heappop(self._free) for _ in range(count))

    def share(self, pages: Iterable[int]) -> list[int]:
        shared = list(pages)
        for page in shared:
            self._holders[page] += 1
        return shared

    def release(self, pages: list[int], kept: int = 0) -> None:
        """Takes all but the first `kept` out of the list."""
        while len(pages) > kept:
            page = pages.pop()
            self._holders[page] -= 1
            if self._holders[page] == 0:
                heapq.heappush(self._free, page)
