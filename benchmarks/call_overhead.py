"""What a call from Python costs beyond its kernels.

Usage: call_overhead.py [cpu|cuda]

The model adds four numbers to four others, so a whole call's time is an upper bound of that cost.
The exit status is 1 if that is over the target.
"""

import sys
from collections.abc import Callable

import torch

import frit
from timing import medians_in_turns
from workloads import Function

TARGET_MICROSECONDS = 10
ROUNDS = 5
ROUND_SECONDS = 0.05


def main(device: str = "cpu") -> int:
    module = Function(lambda x, y: x + y)
    x, y = torch.randn(2, 4, device=device)
    model = frit.compile(module, (x, y), target=device)
    backend = torch.compile(module, backend="frit")
    arrays = {"inputs_0": x.cpu().numpy(), "inputs_1": y.cpu().numpy()}
    calls: dict[str, Callable[[], object]] = {
        "model(x, y)": lambda: model(x, y),
        "model.run, with NumPy": lambda: model.run(arrays)["output"],
        "torch.compile, backend frit": lambda: backend(x, y),
        "eager": lambda: module(x, y),
    }
    for call in calls.values():
        torch.testing.assert_close(torch.as_tensor(call(), device=device), x + y)

    finish = torch.cuda.synchronize if device == "cuda" else lambda: None
    times = medians_in_turns(calls, finish, ROUNDS, ROUND_SECONDS)
    for name, time in times.items():
        print(f"{name:<30}{time:6.2f} µs")
    return int(times["model(x, y)"] >= TARGET_MICROSECONDS)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
