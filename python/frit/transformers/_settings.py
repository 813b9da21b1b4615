"""The arguments of `generate`, over the model's own generation config."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from frit._native import Error

# These ask for nothing that Frit lacks, if they have this value.
_NEUTRAL = {
    "num_beams": 1,
    "num_beam_groups": 1,
    "no_repeat_ngram_size": 0,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1,
    "typical_p": 1,
    "epsilon_cutoff": 0,
    "eta_cutoff": 0,
    "diversity_penalty": 0,
    "guidance_scale": 1,
}
# These have no bearing on the tokens, or only with others that are refused.
_IDLE = """
    use_cache cache_implementation length_penalty early_stopping transformers_version
    _from_model_config alignment_heads max_initial_timestamp_index prev_sot_token_id
"""
_OF_WHISPER = (
    "language task lang_to_id task_to_id is_multilingual no_timestamps_token_id forced_decoder_ids"
)


@dataclasses.dataclass(frozen=True)
class Settings:
    """With transformers' names and defaults."""

    max_new_tokens: int | None = None
    max_length: int | None = None
    min_new_tokens: int | None = None
    min_length: int = 0
    do_sample: bool = False
    temperature: float = 1.0
    top_k: int = 50
    top_p: float = 1.0
    repetition_penalty: float = 1.0
    seed: int | None = None
    num_return_sequences: int = 1
    eos_token_id: Any = ()
    pad_token_id: int | None = None
    bos_token_id: int | None = None
    decoder_start_token_id: int | None = None
    suppress_tokens: Any = ()
    begin_suppress_tokens: Any = ()
    whisper: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def ends(self) -> list[int]:
        ends = (
            self.eos_token_id.tolist()
            if hasattr(self.eos_token_id, "tolist")
            else self.eos_token_id
        )
        return [ends] if isinstance(ends, int) else list(ends)

    def most_new(self, prompt_length: int, context: int) -> int:
        """A `max_length` is often only what the model could hold, and gives way to the context."""
        if self.max_new_tokens is not None:
            return self.max_new_tokens
        if self.max_length is None:
            return max(min(20, context - prompt_length), 1)
        if self.max_length <= prompt_length:
            raise Error(
                f"max_length is {self.max_length}, and the prompt has {prompt_length} tokens; "
                "give max_new_tokens"
            )
        return max(min(self.max_length, context) - prompt_length, 1)

    def fewest_new(self, prompt_length: int) -> int:
        return (
            self.min_length - prompt_length if self.min_new_tokens is None else self.min_new_tokens
        )


def settings_of(config: Mapping[str, Any], arguments: Mapping[str, Any]) -> Settings:
    given = dict(arguments)
    own = given.pop("generation_config", None)
    given = {**(own.to_diff_dict() if own is not None else {}), **given}
    known = {field.name for field in dataclasses.fields(Settings)} - {"whisper"}
    of_whisper = _OF_WHISPER.split() if "no_timestamps_token_id" in config else []
    values = {name: value for name, value in {**config, **given}.items() if value is not None}
    for name in values.keys() - known - {*_IDLE.split(), *of_whisper}:
        if values[name] is not False and (name not in _NEUTRAL or values[name] != _NEUTRAL[name]):
            origin = "" if name in given else f", which the model's config sets; pass {name}=None"
            raise Error(f"generate does not honour {name}={values[name]!r}{origin}")
    # As in transformers, None is the way to ask for no top-k.
    values |= {"top_k": 0} if "top_k" in arguments and arguments["top_k"] is None else {}
    settings = Settings(
        **{name: values[name] for name in known & values.keys()},
        whisper={name: values[name] for name in of_whisper if name in values},
    )
    _check(settings)
    return settings


def _check(settings: Settings) -> None:
    def require(name: str, holds: Any, wanted: str) -> None:
        value = getattr(settings, name)
        if value is not None and not (isinstance(value, int | float) and holds(value)):
            raise Error(f"{name} must be {wanted}, not {value!r}")

    for name in ("max_new_tokens", "max_length", "num_return_sequences"):
        require(name, lambda x: isinstance(x, int) and x > 0, "a whole number above 0")
    for name in ("min_new_tokens", "min_length", "seed"):
        require(name, lambda x: isinstance(x, int) and x >= 0, "a whole number from 0 on")
    require("repetition_penalty", lambda x: x > 0, "above 0")
    if settings.do_sample:
        require(
            "temperature", lambda x: x > 0, "above 0; for the likeliest tokens, do_sample=False"
        )
        require("top_k", lambda x: isinstance(x, int) and x >= 0, "a whole number from 0 on")
        require("top_p", lambda x: 0 <= x <= 1, "from 0 to 1")
    else:
        require("num_return_sequences", lambda x: x == 1, "1 without do_sample")
