"""Times a whole training step (forward, backward and AdamW), and takes its peak memory.

Each system runs in a process of its own. All use PyTorch's fused AdamW, and on a GPU bf16 autocast.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from timing import sample_microseconds

ROWS = {"cpu": ("minilm",), "cuda": ("gpt2", "bert")}
BACKENDS = {"frit": "frit", "eager": None, "compile": "inductor"}


def workload(row: str, dropout: float) -> tuple[Any, dict[str, Any]]:
    import torch
    import transformers

    if row == "gpt2":
        rates = dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), dropout)
        config = transformers.GPT2Config(use_cache=False, **rates)
        ids = torch.randint(config.vocab_size, (8, 1024))
        return transformers.GPT2LMHeadModel(config), {"input_ids": ids, "labels": ids.clone()}
    batch, layers, width = (32, 12, 768) if row == "bert" else (8, 6, 384)
    config = transformers.BertConfig(
        num_hidden_layers=layers,
        hidden_size=width,
        intermediate_size=4 * width,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
    )
    mask = torch.ones(batch, 128, dtype=torch.long)
    mask[:, 120:] = 0
    inputs = {"input_ids": torch.randint(30000, (batch, 128)), "attention_mask": mask}
    model = transformers.BertForSequenceClassification(config)
    return model, {**inputs, "labels": torch.randint(2, (batch,))}


def memory_gauge(target: str) -> Callable[[Callable[[], object]], int]:
    """Gives a function for the peak bytes of a call, above what the process holds now."""
    import torch

    def host_bytes(field: str) -> int:
        (kilobytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
        return int(kilobytes) * 1024

    def outside_torch() -> int:
        """Frit's arenas, and every library's code and workspace."""
        free, total = torch.cuda.mem_get_info()
        return int(total - free - torch.cuda.memory_reserved())

    before = outside_torch() if target == "cuda" else host_bytes("VmRSS")

    def peak_of(call: Callable[[], object]) -> int:
        if target == "cuda":
            torch.cuda.reset_peak_memory_stats()
            call()
            return int(torch.cuda.max_memory_allocated()) + outside_torch() - before
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        call()
        return host_bytes("VmHWM") - before

    return peak_of


def print_profile(step: Callable[[], object], target: str) -> None:
    import torch

    with torch.profiler.profile(acc_events=True) as profile:
        step()
    order = "self_device_time_total" if target == "cuda" else "self_cpu_time_total"
    print(profile.key_averages().table(sort_by=order, row_limit=40), file=sys.stderr)


def measure(row: str, system: str, arguments: argparse.Namespace) -> dict[str, float]:
    import torch

    target = arguments.target
    peak_of = memory_gauge(target)
    torch.manual_seed(0)
    with torch.device(target):
        model, inputs = workload(row, arguments.dropout)
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    if BACKENDS[system]:
        options = {"fallback": False} if system == "frit" else None
        model = torch.compile(model, backend=BACKENDS[system], options=options)

    def step() -> Any:
        with torch.autocast(target, torch.bfloat16, enabled=target == "cuda"):
            loss = model(**inputs).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return loss.detach()

    start = time.perf_counter()
    first_loss = step().item()
    first_seconds = time.perf_counter() - start
    finish = torch.cuda.synchronize if target == "cuda" else lambda: None
    samples = sample_microseconds(step, finish, arguments.seconds)
    result = {
        "milliseconds": statistics.median(samples) / 1e3,
        "peak_megabytes": peak_of(step) / 2**20,
        "first_step_seconds": first_seconds,
        "first_loss": first_loss,
        "last_loss": step().item(),
    }
    if arguments.profile:
        print_profile(step, target)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=ROWS, default="cpu")
    parser.add_argument("--rows", nargs="+", choices=[*ROWS["cpu"], *ROWS["cuda"]])
    parser.add_argument("--systems", nargs="+", choices=BACKENDS, default=list(BACKENDS))
    parser.add_argument("--dropout", type=float, default=0.1)
    parser.add_argument("--seconds", type=float, default=3, help="of timing, for each cell")
    parser.add_argument("--profile", action="store_true", help="also list a step's costliest ops")
    parser.add_argument("--cell", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.cell:
        row, system = arguments.cell
        print(json.dumps(measure(row, system, arguments)))
        return
    for row in arguments.rows or ROWS[arguments.target]:
        for system in arguments.systems:
            command = [sys.executable, *sys.argv, "--cell", row, system]
            result = json.loads(subprocess.check_output(command).splitlines()[-1])
            figures = ", ".join(f"{name} {value:.4g}" for name, value in result.items())
            print(f"{row} {system}: {figures}", flush=True)


if __name__ == "__main__":
    main()
