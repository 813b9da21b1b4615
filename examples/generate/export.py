"""Compiles a chat model with its key-value cache, for generate.cpp.

Usage: export.py FOLDER [QUESTION]. The folder gets the artifact, `vocabulary.bin` and `prompt.txt`.
"""

import sys
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

import frit

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Explain step by step how a compiler works."
CONTEXT = 1024


class Cache(nn.Module):  # type: ignore[misc]
    """The model writes to these buffers, so they become the artifact's state."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        shape = (1, config.num_key_value_heads, CONTEXT, config.head_dim)
        for layer in range(config.num_hidden_layers):
            self.register_buffer(f"keys_{layer}", torch.zeros(shape))
            self.register_buffer(f"values_{layer}", torch.zeros(shape))


class CacheAt:
    """The cache as `transformers` wants it: something to write new rows to."""

    def __init__(self, cache: Cache, positions: Tensor) -> None:
        self.cache, self.positions = cache, positions

    def update(self, keys: Tensor, values: Tensor, layer: int, *unused: Any) -> list[Tensor]:
        buffers = [getattr(self.cache, f"{name}_{layer}") for name in ("keys", "values")]
        for buffer, rows in zip(buffers, (keys, values), strict=True):
            buffer[:, :, self.positions] = rows
        return buffers


class Step(nn.Module):  # type: ignore[misc]
    """Reads tokens, a whole prompt or one, and gives the scores of the token after them."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model, self.cache = model, Cache(model.config)

    def forward(self, tokens: Tensor, positions: Tensor) -> dict[str, Tensor]:
        seen = torch.arange(CONTEXT) <= positions[:, None]
        outputs = self.model(
            input_ids=tokens[None],
            position_ids=positions[None],
            attention_mask=seen[None, None],
            past_key_values=CacheAt(self.cache, positions),
            logits_to_keep=1,
        )
        return {"scores": outputs.logits[0, 0]}


def vocabulary_of(tokenizer: Any) -> bytes:
    """Each token's bytes, and then a zero. A token may hold only a part of a character."""
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    return b"".join(bytes(filter(None, map(byte_of.get, token))) + b"\0" for token in tokens)


def main(folder: Path, question: str = QUESTION) -> None:
    model = AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype=torch.float32)
    frit.compile(
        Step(model).eval(),
        (torch.arange(8), torch.arange(8)),
        dims={"count": (1, CONTEXT)},
        dynamic_axes={"tokens": {0: "count"}, "positions": {0: "count"}},
        name="chat",
        output=folder,
    )
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
    (folder / "vocabulary.bin").write_bytes(vocabulary_of(tokenizer))
    chat = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    (folder / "prompt.txt").write_text(" ".join(map(str, prompt)))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), *sys.argv[2:])
