"""Times `frit.transformers` on a GPU, on a seeded Llama of the 1B shape, beside torch.compile."""

import argparse
import functools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

import frit.transformers
import timing

PROMPT = 512
NEW_TOKENS = 128


def microseconds(call: Callable[[], Any]) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1e6)
    return statistics.median(times[2:])


def prompt_and_token(generate: Callable[..., Any], batch: int) -> tuple[float, float]:
    """A batch has lengths from a quarter of the longest up, and is padded on the left."""
    ids = torch.randint(1, 1000, (batch, PROMPT), device="cuda")
    starts = torch.linspace(0, PROMPT * 3 // 4, batch, device="cuda")
    mask = (torch.arange(PROMPT, device="cuda") >= starts[:, None]).long()
    whole, prompt = (
        microseconds(functools.partial(generate, ids, attention_mask=mask, max_new_tokens=count))
        for count in (NEW_TOKENS + 1, 1)
    )
    return prompt, (whole - prompt) / NEW_TOKENS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    systems = ("bf16", "int4", "torch.compile")
    parser.add_argument("--systems", nargs="+", choices=systems, default=systems)
    names = parser.parse_args().systems
    config = transformers.LlamaConfig(
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=8,
        vocab_size=128256,
        eos_token_id=None,
    )
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    print(timing.machine_name("cuda"))
    generate: Callable[..., Any]
    for name in names:
        if name == "torch.compile":  # With a static cache it compiles itself, into CUDA graphs.
            generate = functools.partial(model.generate, cache_implementation="static")
        else:
            weight_type = None if name == "bf16" else name
            generate = frit.transformers.compile(
                model, target="cuda", batch=(1, 64), weight_type=weight_type
            ).generate
        cells = (each for batch in (1, 16, 64) for each in prompt_and_token(generate, batch))
        print(f"| {name} | {' | '.join(f'{each:,.0f}' for each in cells)} |", flush=True)


if __name__ == "__main__":
    main()
