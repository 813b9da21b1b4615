"""Times `frit.transformers` on SmolLM2-135M beside llama.cpp, and measures what fewer bits cost."""

import argparse
import pydoc_data.topics
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

import frit.transformers
import llama
import timing

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = 256
NEW_TOKENS = 128
ROUNDS = 5
# After a call, each system's threads spin for a while, and would slow the other.
PAUSE_SECONDS = 0.3
# Frit's options, whether it is given samples, and llama.cpp's type of as many bits.
ROWS: dict[str, tuple[dict[str, Any], bool, str]] = {
    "bf16": ({"precision": "bf16"}, False, "F16"),
    "int8 weights": ({"weight_type": "int8"}, False, "Q8_0"),
    "int8": ({"precision": "int8"}, False, "Q8_0"),
    "int8, calibrated": ({"precision": "int8"}, True, "Q8_0"),
    "int4 weights": ({"weight_type": "int4"}, False, "Q4_0"),
    "int4 weights, calibrated": ({"weight_type": "int4"}, True, "Q4_0"),
}


def passages(tokenizer: Any) -> tuple[Tensor, Tensor]:
    """Of Python's own manual: some to calibrate on, and others to judge by."""
    texts = [" ".join(text.split()) for _, text in sorted(pydoc_data.topics.topics.items())]
    rows = [ids[:PROMPT] for ids in tokenizer(texts)["input_ids"] if len(ids) >= PROMPT]
    return torch.tensor(rows[::2][:16]), torch.tensor(rows[1::2][:4])


def divergence(exact: Tensor, scores: list[Any]) -> float:
    """The mean Kullback-Leibler divergence of the next token's distribution."""
    theirs = torch.stack([torch.as_tensor(row).cpu() for row in scores]).double().log_softmax(1)
    return float(torch.nn.functional.kl_div(theirs, exact, reduction="batchmean", log_target=True))


def frit_scores(llm: frit.transformers.LanguageModel, rows: Tensor) -> list[Any]:
    scores = []
    for row in rows:
        with llm.conversation() as conversation:
            scores += [llm.step({conversation: token})[0] for token in row]
    return scores


def llama_scores(peer: llama.Llama, rows: Tensor) -> list[Any]:
    return [
        peer.read([token], place).copy() for row in rows.tolist() for place, token in enumerate(row)
    ]


def rates(count: int, *calls: Callable[[], object]) -> str:
    seconds: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, times in zip(calls, seconds, strict=True):
            time.sleep(PAUSE_SECONDS)
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
    ours, theirs = (count / statistics.median(times) for times in seconds)
    return f"{ours:,.0f} | {theirs:,.0f} | **{ours / theirs:.2f}**"


def speeds(llm: frit.transformers.LanguageModel, peer: llama.Llama, prompt: Tensor) -> str:
    def write() -> None:
        token = int(prompt[0, 0])
        for place in range(NEW_TOKENS):
            token = int(peer.read([token], place).argmax())

    reading = rates(
        PROMPT,
        lambda: llm.generate(prompt, max_new_tokens=1),
        lambda: peer.read(prompt[0].tolist(), 0),
    )
    writing = rates(
        NEW_TOKENS,
        lambda: llm.generate(prompt[:, :1], max_new_tokens=NEW_TOKENS, eos_token_id=[]),
        write,
    )
    return f"{reading} | {writing}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    names = parser.parse_args().rows
    folder = Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"]))
    fitted, unseen = passages(AutoTokenizer.from_pretrained(folder))
    with torch.no_grad():
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        exact = model(unseen).logits.flatten(0, 1).double().log_softmax(1)
    print(timing.machine_name("cpu"))
    for name in names:
        options, is_calibrated, kind = ROWS[name]
        llm = frit.transformers.compile(
            model, calibration=[fitted] if is_calibrated else None, **options
        )
        peer = llama.Llama(llama.converted(folder, kind), torch.get_num_threads())
        errors = (
            divergence(exact, scores)
            for scores in (frit_scores(llm, unseen), llama_scores(peer, unseen))
        )
        cells = [name, kind, speeds(llm, peer, unseen[:1]), *(f"{x:.4f}" for x in errors)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
