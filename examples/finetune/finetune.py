"""Trains a GPT on text through torch.compile, in one process or in several.

python finetune.py book.txt --model openai-community/gpt2
torchrun --standalone --nproc-per-node 2 finetune.py book.txt --trace step.json
"""

import argparse
import contextlib
import os
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.nn  # Imported once there is a group, it would keep that alive for ever.
import transformers
from torch.nn.parallel import DistributedDataParallel


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", type=Path, nargs="+")
    parser.add_argument("--model", help="a pretrained GPT-2; by default a tiny new one, of bytes")
    parser.add_argument("--backend", default="frit", help="of torch.compile, or 'none' for eager")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batch", type=int, default=8, help="over all the processes")
    parser.add_argument("--length", type=int, default=32)
    parser.add_argument("--dropout", type=float, default=0.0)
    parser.add_argument("--bucket-megabytes", type=float, help="of each all-reduce, from 1 up")
    parser.add_argument("--trace", type=Path, help="writes a Chrome trace of the last step")
    return parser.parse_args()


def model_and_tokens(arguments: argparse.Namespace) -> tuple[Any, torch.Tensor]:
    text = "\n".join(path.read_text() for path in arguments.text)
    settings = dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), arguments.dropout)
    if arguments.model:
        model = transformers.GPT2LMHeadModel.from_pretrained(arguments.model, **settings)
        tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
        return model, torch.tensor(tokenizer(text, verbose=False).input_ids)
    sizes = {"n_layer": 2, "n_embd": 128, "n_head": 2, "n_positions": arguments.length}
    vocabulary = {"vocab_size": 256, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.GPT2Config(**sizes, **vocabulary, **settings)
    return transformers.GPT2LMHeadModel(config), torch.tensor(list(text.encode()))


def train(arguments: argparse.Namespace, rank: int, processes: int) -> None:
    torch.manual_seed(0)
    model, tokens = model_and_tokens(arguments)
    model.to(arguments.device).train()
    rate = 5e-5 if arguments.model else 1e-3
    optimiser = torch.optim.AdamW(model.parameters(), lr=rate, fused=True)

    if processes > 1:
        model = DistributedDataParallel(model, bucket_cap_mb=arguments.bucket_megabytes)
    if arguments.backend != "none":
        model = torch.compile(model, backend=arguments.backend)

    # Every process picks the same batch, takes its own share, and drops out in its own way.
    windows = tokens.unfold(0, arguments.length, 1)
    picker = torch.Generator().manual_seed(0)
    torch.manual_seed(rank)
    for step in range(arguments.steps):
        starts = torch.randint(len(windows), [arguments.batch], generator=picker)
        ids = windows[starts.chunk(processes)[rank]].to(arguments.device)
        is_traced = arguments.trace and rank == 0 and step == arguments.steps - 1
        with torch.profiler.profile() if is_traced else contextlib.nullcontext() as profile:
            logits = model(ids[:, :-1].contiguous(), use_cache=False).logits
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        if profile:
            profile.export_chrome_trace(str(arguments.trace))
        total = loss.detach()
        if processes > 1:
            dist.all_reduce(total)
        if rank == 0:
            print(f"step {step} loss {total.item() / processes:.6f}", flush=True)


def main() -> None:
    arguments = parse_arguments()
    rank, processes = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    if processes > 1:
        dist.init_process_group("gloo")
    train(arguments, rank, processes)
    # The model must go first. If it outlived the group, it would wait for gloo's threads while
    # holding the interpreter's lock, which they may need.
    if processes > 1:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
