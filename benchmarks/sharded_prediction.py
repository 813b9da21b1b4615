"""Prints what the cost model predicts for a rank of a 70B decoder on eight GPUs. It needs none."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as collectives
from torch import Tensor, nn
from torch.testing._internal.distributed.fake_pg import FakeStore

import systems
import timing
import workloads

RANKS = 8
LAYERS, WIDTH, HEADS, KV_HEADS, HIDDEN, VOCABULARY = 80, 8192, 64, 8, 28672, 128256
CONTEXT = 4096


def summed(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    return collectives.all_reduce(output, "sum", dist.group.WORLD)


def shard(kind: type[workloads.DecodeStep]) -> nn.Module:
    """Of the heads, the hidden channels and the vocabulary."""
    model = kind(LAYERS, WIDTH, HEADS, KV_HEADS // RANKS, HIDDEN // RANKS, VOCABULARY, CONTEXT)
    model.head = nn.Linear(WIDTH, VOCABULARY // RANKS, bias=False)
    for layer in model.layers:
        layer.heads //= RANKS
        layer.qkv = nn.Linear(WIDTH, (layer.heads + 2 * layer.kv_heads) * layer.head_dim, False)
        layer.out = nn.Linear(WIDTH // RANKS, WIDTH, bias=False)
        layer.out.register_forward_hook(summed)
        layer.down.register_forward_hook(summed)
    return model.eval().bfloat16()


def main() -> None:
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=RANKS)
    with torch.device("meta"):
        tokens = torch.zeros(1, CONTEXT, dtype=torch.long)
        rows = {
            "A token": (shard(workloads.DecodeStep), (tokens[:, :1], tokens[0, :1])),
            "A prompt": (shard(workloads.Prefill), (tokens,)),
        }
    for name, workload in rows.items():
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "out")
            systems.compile_frit(workload, "cuda", out, precision="bf16", arch="sm_90a")
            text = subprocess.check_output([timing.frit_program(), "explain", out], text=True)
        print(
            name, *re.findall(r"(?m)^  (?:predicted time|with \d+ collectives).*", text), sep="\n"
        )


if __name__ == "__main__":
    main()
