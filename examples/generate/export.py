"""Compiles a chat model for generate.cpp.

Usage: export.py FOLDER [QUESTION]. The folder gets the artifact, `vocabulary.bin` and `prompt.txt`.
"""

import sys
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

import frit.transformers

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "Explain step by step how a compiler works."


def vocabulary_of(tokenizer: Any) -> bytes:
    """Each token's bytes, and then a zero. A token may hold only a part of a character."""
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    return b"".join(bytes(filter(None, map(byte_of.get, token))) + b"\0" for token in tokens)


def main(folder: Path, question: str = QUESTION) -> None:
    frit.transformers.compile(REPOSITORY, batch=1, context=1024, name="chat", output=folder)
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
    (folder / "vocabulary.bin").write_bytes(vocabulary_of(tokenizer))
    chat = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    (folder / "prompt.txt").write_text(" ".join(map(str, prompt)))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), *sys.argv[2:])
