"""The calls a second that callers make together when they share two cores, beside ONNX Runtime's.

Each caller has a model of its own, and its system's default number of threads for two cores. The
exit status is 1 if two callers of Frit make fewer calls than two of ONNX Runtime.
"""

import argparse
import functools
import importlib
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import frit

PEER = "onnxruntime"
# Once PyTorch is imported, Frit takes OpenMP's threads.
SYSTEMS = PEER, "frit", "frit, with PyTorch"
# Processes, and callers in each.
SETTINGS = {"alone": (1, 1), "two processes": (2, 1), "two threads": (1, 2)}


def prepare(name: str, folder: Path) -> None:
    """The callers' processes must not import PyTorch with this file."""
    import torch

    import systems
    import workloads

    def three_layers() -> workloads.Workload:
        layers = [m for _ in range(3) for m in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
        return torch.nn.Sequential(*layers), (torch.randn(64, 256),)

    workload = workloads.seeded((workloads.WORKLOADS | {"three_layers": three_layers})[name])
    model = frit.compile(systems.export_onnx(workload, folder / "onnx"), output=folder / "frit")
    ports = model.plan["entries"][0]["inputs"]
    inputs = {port["name"]: x.numpy() for port, x in zip(ports, workload[1], strict=True)}
    np.savez(folder / "inputs.npz", **inputs)


def load(system: str, folder: Path) -> Callable[[], object]:
    inputs = dict(np.load(folder / "inputs.npz"))
    if system != PEER:
        return functools.partial(frit.load(folder / "frit").run, inputs)
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    session = onnxruntime.InferenceSession(folder / "onnx" / "model.onnx", options)
    return functools.partial(session.run, None, inputs)


def serve(system: str, folder: Path, callers: int, seconds: float, start: Any, rates: Any) -> None:
    if system.endswith("PyTorch"):
        importlib.import_module("torch")

    def measure(call: Callable[[], object]) -> None:
        call()
        start.wait()
        calls, began = 0, time.perf_counter()
        while (spent := time.perf_counter() - began) < seconds:
            call()
            calls += 1
        rates.put(calls / spent)

    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(measure, [load(system, folder) for _ in range(callers)]))


def rate_of(system: str, folder: Path, processes: int, callers: int, seconds: float) -> float:
    context = multiprocessing.get_context("spawn")
    start, rates = context.Barrier(processes * callers), context.Queue()
    arguments = system, folder, callers, seconds, start, rates
    for _ in range(processes):
        context.Process(target=serve, args=arguments, daemon=True).start()
    return float(sum(rates.get(timeout=120 + seconds) for _ in range(processes * callers)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["three_layers", "minilm_b1"])
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--artifacts", type=Path, default=Path("build/shared_cores"))
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])

    is_behind = False
    for name in options.workloads:
        folder = options.artifacts / name
        if not (folder / "inputs.npz").exists():
            folder.mkdir(parents=True, exist_ok=True)
            prepare(name, folder)
        print(f"{name:<16}", *(f"{system:>20}" for system in SYSTEMS))
        for setting, counts in SETTINGS.items():
            peer, *own = (rate_of(x, folder, *counts, options.seconds) for x in SYSTEMS)
            print(f"{setting:<16}", *(f"{rate:20,.1f}" for rate in (peer, *own)), flush=True)
            is_behind |= setting != "alone" and min(own) < peer
    return int(is_behind)


if __name__ == "__main__":
    sys.exit(main())
