"""Compiles a model of Hugging Face's transformers, with its cache, to generate text."""

from pathlib import Path
from typing import Any

import frit
from frit._model import StrPath
from frit.transformers._conversations import Conversation
from frit.transformers._language_model import LanguageModel

__all__ = ["Conversation", "LanguageModel", "compile", "load"]


def compile(
    model: Any,
    *,
    batch: int | tuple[int, int] | None = None,
    context: int | None = None,
    cache: int | None = None,
    target: str = "cpu",
    precision: str | None = None,
    **options: Any,
) -> LanguageModel:
    """Of a model, a repository's name or a folder. The `options` are those of `frit.compile`.

    A step takes up to `batch` sequences, each holds up to `context` tokens, and all together
    up to `cache`.
    """
    from frit.transformers._program import traced

    source = traced(model, target, precision, batch, context, cache)
    return LanguageModel(frit.compile(source, target=target, precision=precision, **options))


def load(folder: StrPath, **options: Any) -> LanguageModel:
    """The `options` are those of `frit.load`."""
    return LanguageModel(frit.load(Path(folder), **options))
