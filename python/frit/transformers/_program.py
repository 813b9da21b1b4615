"""Traces a model of transformers into the entries that `LanguageModel` calls."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers

from frit._compile import Traced
from frit._native import Error
from frit._torch.capture import Captured, capture_one_path
from frit._torch.program import write_program
from frit.transformers import _entries
from frit.transformers._pages import FEW_CANDIDATES, PAGE, Limits, pages_for

_USUAL_BATCH = 8
_USUAL_CONTEXT = 4096
# Of a prompt, in one call.
_LONGEST_CHUNK = 1024
# What the cache may take unless its size is given. A GPU's takes all of it from the start.
_CACHE_BYTES = {"cuda": 8 << 30}
_USUAL_CACHE_BYTES = 2 << 30
_HALVES = {"bf16": torch.bfloat16, "f16": torch.float16}


def traced(
    model: Any,
    target: str,
    precision: str | None,
    batch: Any = None,
    context: int | None = None,
    cache: int | None = None,
) -> Traced:
    is_named = isinstance(model, str | os.PathLike)
    # A checkpoint's type is only how it was saved, and a CPU is quicker in float32.
    if precision is None and is_named and target != "cuda":
        precision = "f32"
    if precision in ("int8", "fp8"):
        precision = "bf16" if target == "cuda" else "f32"
    program = _Program(
        _loaded(model) if is_named else model, batch, context, cache, target, precision
    )
    return Traced(program.write, program.inputs_of)


def _loaded(name: Any) -> Any:
    try:
        config = transformers.AutoConfig.from_pretrained(name)
        kind = transformers.AutoModelForCausalLM
        if config.is_encoder_decoder:
            hears = type(config) in transformers.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING
            kind = (
                transformers.AutoModelForSpeechSeq2Seq
                if hears
                else transformers.AutoModelForSeq2SeqLM
            )
        model, report = kind.from_pretrained(name, dtype="auto", output_loading_info=True)
    except Exception as error:
        raise Error(
            f"transformers cannot load {name} as a model that generates: {error}"
        ) from error
    if missing := sorted(report["missing_keys"]):
        raise Error(
            f"{name} lacks {len(missing)} of the weights that generating needs, "
            f"such as '{missing[0]}'"
        )
    return model


def _positive(name: str, size: Any) -> int:
    if type(size) is not int or size < 1:
        raise Error(f"{name} must be a whole number above 0, not {size!r}")
    return size


@contextlib.contextmanager
def _as_traced(model: Any) -> Iterator[None]:
    """In inference, and with the implementations that have no kernels of other libraries."""
    config = model.config.get_text_config(decoder=True)
    attention, experts = model.config._attn_implementation, model.config._experts_implementation
    training = [module for module in model.modules() if module.training]
    # PyTorch's attention has no cap, and transformers would leave that out.
    is_plain = model._supports_sdpa and not getattr(config, "attn_logit_softcapping", None)
    model.eval().set_attn_implementation("sdpa" if is_plain else "eager")
    model.config._experts_implementation = "batched_mm"
    try:
        yield
    finally:
        model.set_attn_implementation(attention)
        model.config._experts_implementation = experts
        for module in training:
            module.training = True


def _with_fixed(captured: Captured, name: str) -> Captured:
    """The same trace, where the dimension of that name is 1."""
    symbols = {
        key: (f"one_{name}", (1, 1)) if dim == name else (dim, sizes)
        for key, (dim, sizes) in captured.symbols.items()
    }
    return dataclasses.replace(captured, symbols=symbols, specializations={})


class _Program:
    def __init__(
        self,
        model: Any,
        batch: Any,
        context: int | None,
        cache: int | None,
        target: str,
        precision: str | None,
    ) -> None:
        if not isinstance(model, transformers.PreTrainedModel) or not model.can_generate():
            raise Error(
                "the model must be one of transformers' that can generate, a repository's name or "
                f"a folder, not {type(model)}"
            )
        self._model = model
        self._dtype = torch.float32 if precision in ("f32", "tf32") else model.dtype
        if precision in _HALVES and model.dtype != torch.float32:
            self._dtype = _HALVES[precision]
        config = model.config.get_text_config(decoder=True)
        most = getattr(config, "max_target_positions", None) or getattr(
            config, "max_position_embeddings", None
        )
        context = (
            min(most or _USUAL_CONTEXT, _USUAL_CONTEXT)
            if context is None
            else _positive("context", context)
        )
        if most and context > most and not getattr(config, "rope_parameters", None):
            raise Error(
                f"the model has positions for {most} tokens, so its context cannot be {context}"
            )
        batch = _USUAL_BATCH if batch is None else batch
        batch = _positive(
            "batch", batch[-1] if isinstance(batch, tuple | list) and len(batch) == 2 else batch
        )

        self._source = self._source_example()
        try:
            with _as_traced(model):
                own, cross, frames = _entries.measure(model, self._source)
        except (AttributeError, IndexError, TypeError, ValueError, RuntimeError) as error:
            raise Error(
                f"{type(model).__name__} does not run on a cache of keys and values: {error}"
            ) from error
        if not own:
            raise Error(f"{type(model).__name__} keeps no keys and values in its cache")
        stored = _HALVES.get(precision or "", self._dtype)
        if cache is None:
            token_bytes = sum(_entries.widths_of(own).values()) * stored.itemsize
            fitting = _CACHE_BYTES.get(target, _USUAL_CACHE_BYTES) // token_bytes
            cache = min(batch * pages_for(context) * PAGE, max(fitting, context))
        pages = pages_for(_positive("cache", cache))
        frames = frames if self._source is not None and self._source.is_floating_point() else 0
        self._limits = Limits(
            batch=batch,
            context=context,
            chunk=min(context, _LONGEST_CHUNK),
            pages=pages,
            source_pages=0 if not cross else batch * pages_for(frames) if frames else pages,
            frames=frames,
            vocabulary=model.get_output_embeddings().weight.shape[0],
            shares_positions=not _entries.takes_positions(model),
        )
        self._pools = {"own": _entries.Pool(own, pages, stored, model.device)}
        if cross:
            self._pools["source"] = _entries.Pool(
                cross, self._limits.source_pages, stored, model.device
            )

    def _source_example(self) -> torch.Tensor | None:
        model = self._model
        if not model.config.is_encoder_decoder:
            return None
        if model.main_input_name == "input_ids":
            return torch.zeros(1, 2, dtype=torch.long, device=model.device)
        if not hasattr(model.config, "num_mel_bins"):
            raise Error(
                f"its encoder takes {model.main_input_name}, and Frit knows tokens and mel "
                "spectrograms"
            )
        shape = (1, model.config.num_mel_bins, 2 * model.config.max_source_positions)
        return torch.zeros(shape, dtype=model.dtype, device=model.device)

    def write(self, path: Path) -> Mapping[str, Any]:
        with _as_traced(self._model):
            entries = self._model_entries()
        entries["sample"] = self._sample_entry(self._limits.vocabulary)
        entries["sample_few"] = self._sample_entry(FEW_CANDIDATES)
        config = self._model.generation_config.to_diff_dict()
        notes = {"limits": dataclasses.asdict(self._limits), "config": config}
        return write_program(entries, path, notes={"generation": notes})

    def _capture(
        self, module: torch.nn.Module, examples: Mapping[str, torch.Tensor], axes: Mapping[str, Any]
    ) -> Captured:
        limits = self._limits
        longest = pages_for(limits.context)
        ranges = {
            "batch": limits.batch,
            "count": limits.chunk,
            "pages": longest,
            "source_pages": longest,
            "source_length": limits.context,
            "history": limits.context + 1,
        }
        used = {dim for each in axes.values() for dim in each.values()}
        # PyTorch takes a size that it is given room for to be 3 or more.
        captured = capture_one_path(
            module, examples, {dim: (1, max(ranges[dim], 4)) for dim in used}, axes
        )
        captured.symbols = {
            key: (dim, (1, ranges[dim])) for key, (dim, _) in captured.symbols.items()
        }
        return captured

    def _model_entries(self) -> dict[str, Captured]:
        limits, device = self._limits, self._model.device
        tokens = torch.zeros(1, 1, dtype=torch.long, device=device)
        examples = {"tokens": tokens, "starts": tokens[0], "table": tokens.int()}
        axes = {
            "tokens": {0: "batch", 1: "count"},
            "starts": {0: "batch"},
            "table": {0: "batch", 1: "pages"},
        }
        entries = {}
        if self._source is not None:
            table = tokens.int().expand(1, max(pages_for(limits.frames), 1))
            table_axes = {0: "batch"} if limits.frames else {0: "batch", 1: "source_pages"}
            examples |= {"source_table": table, "source_lengths": tokens[0]}
            axes |= {"source_table": table_axes, "source_lengths": {0: "batch"}}
            entries["encode"] = self._capture(
                _entries.Encode(self._model, self._dtype, self._pools),
                {"source": self._source.float() if limits.frames else self._source, "table": table},
                {
                    "source": {0: "batch"} if limits.frames else {0: "batch", 1: "source_length"},
                    "table": table_axes,
                },
            )
        prompt = self._capture(
            _entries.Step(self._model, self._dtype, self._pools, limits.frames), examples, axes
        )
        token = _with_fixed(prompt, "count")
        if limits.batch > 1:
            token.specializations[(("batch", 1),)] = _with_fixed(token, "batch")
        return {"prompt": prompt, "token": token, **entries}

    def _sample_entry(self, most: int) -> Captured:
        vocabulary = self._limits.vocabulary
        examples = {
            "scores": torch.zeros(1, vocabulary),
            "history": torch.zeros(1, 1, dtype=torch.long),
            "biases": torch.zeros(vocabulary),
            "settings": torch.zeros(4),
            "chance": torch.zeros(1),
        }
        axes = {
            "scores": {0: "batch"},
            "history": {0: "batch", 1: "history"},
            "chance": {0: "batch"},
        }
        return self._capture(_entries.Sample(most), examples, axes)

    def inputs_of(self, sample: Any) -> Iterator[Mapping[str, Any]]:
        """A sample is a tensor of token ids, or what a tokenizer gives. Each row is a prompt."""
        if self._source is not None:
            raise Error("Frit calibrates a decoder that has no encoder")
        ids: Any = sample.get("input_ids") if isinstance(sample, Mapping) else sample
        if not hasattr(ids, "shape") or len(ids.shape) not in (1, 2) or math.prod(ids.shape) == 0:
            raise Error("it must be a tensor of token ids, or have one as 'input_ids'")
        rows = torch.as_tensor(ids).reshape(-1, ids.shape[-1])
        mask = sample.get("attention_mask") if isinstance(sample, Mapping) else None
        for row, seen in zip(
            rows,
            torch.ones_like(rows) if mask is None else torch.as_tensor(mask).reshape(rows.shape),
            strict=True,
        ):
            tokens = row[seen != 0][: min(self._limits.chunk, self._limits.pages * PAGE)]
            table = torch.arange(pages_for(len(tokens)))
            yield {
                "tokens": tokens[None],
                "starts": torch.zeros(1, dtype=torch.long),
                "table": table[None],
            }
