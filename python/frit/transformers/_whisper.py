"""The tokens that tell Whisper its language and its task."""

from collections.abc import Mapping, Sequence
from typing import Any

from frit._native import Error
from frit.transformers._conversations import Cache, Conversation


def prompts_for(
    cache: Cache, conversations: Sequence[Conversation], start: int, settings: Mapping[str, Any]
) -> list[list[int]]:
    """A language that is not given is the one that the model finds likeliest."""
    languages, tasks = settings.get("lang_to_id", {}), settings.get("task_to_id", {})
    language, task = settings.get("language"), settings.get("task")
    if not settings.get("is_multilingual", bool(languages)):
        if language or task:
            raise Error("the model knows only English, so it takes no language or task")
        return [[start, settings["no_timestamps_token_id"]] for _ in conversations]
    if task is not None and task not in tasks:
        raise Error(f"there is no task '{task}'; the model has: {', '.join(tasks)}")
    forced = {} if language or task else dict(settings.get("forced_decoder_ids", ()))
    if language is not None:
        named = language if isinstance(language, list | tuple) else [language] * len(conversations)
        if len(named) != len(conversations):
            raise Error(f"there are {len(named)} languages for {len(conversations)} sequences")
        found = [_token_of(name, languages) for name in named]
    elif forced.get(1) is not None:
        found = [forced[1]] * len(conversations)
    else:
        ids = list(languages.values())
        scores, _ = cache.read({conversation.fork(): [start] for conversation in conversations})
        found = [ids[best] for best in scores[:, ids].argmax(1).tolist()]
    task_token = forced.get(2) or tasks[task or "transcribe"]
    return [[start, token, task_token, settings["no_timestamps_token_id"]] for token in found]


def _token_of(language: str, languages: Mapping[str, int]) -> int:
    from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

    code = TO_LANGUAGE_CODE.get(language.lower(), language.lower())
    token = languages.get(code, languages.get(f"<|{code}|>"))
    if token is None:
        raise Error(f"the model has no language '{language}'")
    return token
