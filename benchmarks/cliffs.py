"""Finds where Frit is slow or wrong: draws layers at random, and runs each beside eager PyTorch.

Several processes compile and check draws at once, and one at a time times them. A ratio is eager's
time over Frit's. On CUDA both are replayed as graphs. On a CPU, ONNX Runtime's time counts instead
where it is less.
"""

import argparse
import contextlib
import faulthandler
import gc
import math
import os
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import gpu_lock
import systems
import timing
from draws import Draw, drawn
from processes import starter
from run import ENVIRONMENTS
from workloads import Workload, seeded

CLIFF = 0.7
LISTED = 30
TYPES = {"f32": "float32", "tf32": "float32", "bf16": "bfloat16", "f16": "float16"}
# The most elements of a draw's input, and the most FLOPs for each of those.
SIZES = {"cpu": (2**22, 2**10), "cuda": (2**25, 2**13)}
# How many turns each system has at being timed, and how many seconds each lasts.
TURNS = {"cpu": (3, 0.04), "cuda": (1, 0.015)}
PATIENCE_SECONDS = 60
MODULES = ("draws", "systems", "torch._dynamo", "frit._torch.capture", "frit._torch.program")
# PyTorch's counter of FLOPs hooks the modules of every thread.
DRAWING = threading.Lock()


@dataclass
class Outcome:
    ratio: float  # 0 for a failure
    text: str


@contextlib.contextmanager
def deadline() -> Iterator[None]:
    """An exception ends a compiler, but only an exit ends a wait for a kernel."""

    def give_up(*_: object) -> None:
        raise TimeoutError(f"it took over {PATIENCE_SECONDS} s")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(PATIENCE_SECONDS)
    faulthandler.dump_traceback_later(PATIENCE_SECONDS + 5, exit=True)
    try:
        yield
    finally:
        signal.alarm(0)
        faulthandler.cancel_dump_traceback_later()


def turn_on_the_host(target: str) -> contextlib.AbstractContextManager[None]:
    """Work that needs no device disturbs only the timing of a CPU."""
    return gpu_lock.turn(alone=False) if target == "cpu" else contextlib.nullcontext()


def allowed_error(eager: Tensor, reference: Tensor, precision: str) -> float:
    error = systems.relative_error(eager.flatten(), reference)
    if precision == "f32":
        return max(1e-5, 3 * error)
    # Eager may do without tf32, and a few elements may round better by chance.
    least = 1e-3 if precision == "tf32" else 0.0
    if eager.is_floating_point() and eager.numel() < 1000:
        least = max(least, torch.finfo(eager.dtype).eps)
    return max(least, systems.NARROW_ERROR_RATIO * error)


def onnxruntime_if_able(workload: Workload, folder: Path) -> dict[str, timing.Call]:
    """It is no peer for a draw that it cannot export or run."""
    with contextlib.suppress(Exception):
        call = systems.onnxruntime_call(workload, systems.export_onnx(workload, folder))
        call()
        return {"onnxruntime": call}
    return {}


def measure(draw: Draw, folder: Path, options: argparse.Namespace) -> Outcome:
    target, precision, dtype = options.target, options.precision, TYPES[options.precision]

    def build(device: str) -> Any:
        with torch.device(device):
            return systems.converted(seeded(draw.build), getattr(torch, dtype))

    with turn_on_the_host(target), deadline():
        systems.compile_frit(build("meta"), target, folder, precision=precision, arch=options.arch)
    with gpu_lock.turn(alone=False), deadline():
        # Earlier draws must not free their memory in the middle of a capture.
        gc.collect()
        module, inputs = build(target)
        model = systems.load_frit(module, folder)
        output = model(*inputs)
        model.wait()
        systems.allow_tf32(False)
        reference = systems.reference_output((module, inputs), dtype)
        systems.allow_tf32(precision == "tf32")
        allowed = allowed_error(module(*inputs), reference, precision)
        systems.check_error(systems.relative_error(output.flatten(), reference), allowed)
        del output, reference
        if target == "cpu":  # Beside the other processes, its team of threads has shrunk.
            model = model.fork()
        systems.release_memory(target)
        calls: dict[str, timing.Call] = {
            "frit": lambda: model(*inputs),
            "eager": lambda: module(*inputs),
        }
        if target == "cuda":
            calls = {name: systems.captured(call).call for name, call in calls.items()}
        elif not options.eager_only:
            calls |= onnxruntime_if_able((module, inputs), folder / "exported")
    with gpu_lock.turn(alone=True), deadline():
        times = timing.medians_in_turns(calls, lambda: systems.finish(target), *TURNS[target])
    ours, kernels = times.pop("frit"), len(model.plan["kernels"])
    theirs, peer = min((time, name) for name, time in times.items())
    return Outcome(theirs / ours, f"{ours:7.1f} us, {peer} {theirs:7.1f}, {kernels} kernel(s)")


def set_up_process() -> None:
    torch.set_grad_enabled(False)
    # What the imports made need not be searched by each collection.
    gc.freeze()


def outcomes_of(
    numbers: Iterator[int], folder: Path, context: Any, options: argparse.Namespace
) -> Iterator[Outcome]:
    """From one process, which is replaced after a failure that may have spoiled it."""
    process = ProcessPoolExecutor(1, context, set_up_process)
    for number in numbers:
        with DRAWING, turn_on_the_host(options.target):
            draw = drawn(options.seed, number, options.elements, options.flops)
        try:
            outcome = process.submit(measure, draw, folder / str(number), options).result()
        except Exception as error:
            reason = " ".join(str(error).split())[:300]
            outcome = Outcome(0, f"FAILED with {type(error).__name__}: {reason}")
            if isinstance(error, RuntimeError | TimeoutError):
                process.shutdown()
                process = ProcessPoolExecutor(1, context, set_up_process)
        outcome.text = f"{outcome.ratio:6.3f} #{number:<3} {outcome.text}: {draw}"
        print(outcome.text + "\n", end="", flush=True)
        yield outcome
    process.shutdown()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--target", choices=SIZES, default="cpu")
    add("--precision", choices=TYPES, help="default: f32 on the CPU, and bf16 on CUDA")
    add("--seed", type=int, default=0)
    add("--draws", type=int, default=200)
    add("--only", type=int, nargs="+", metavar="N", help="run these draws of the seed")
    add("--elements", type=int, help="the most that a draw's input has")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="how many processes")
    add("--time-limit", type=float, default=math.inf, metavar="SECONDS", help="to start draws in")
    add("--artifacts", type=Path, metavar="DIR", help="keep each draw's, under its number")
    add("--arch", help="as for `frit compile`")
    add("--eager-only", action="store_true", help="on a CPU, skip the slow export to ONNX")
    add("--list", action="store_true", help="only describe the draws")
    options = parser.parse_args()
    options.precision = options.precision or ("f32" if options.target == "cpu" else "bf16")
    elements, flops = SIZES[options.target]
    options.elements = options.elements or elements
    options.flops = options.elements * flops
    if options.elements < 2**12:
        parser.error("--elements must be at least 4096")
    return options


def main() -> None:
    options = parse_arguments()
    numbers = options.only or range(options.draws)
    if options.list:
        for number in numbers:
            print(f"#{number:<3} {drawn(options.seed, number, options.elements, options.flops)}")
        return
    start = time.monotonic()
    unstarted = filter(lambda _: time.monotonic() - start < options.time_limit, numbers)
    os.environ |= ENVIRONMENTS[options.target]
    with (
        tempfile.TemporaryDirectory(prefix="frit-cliffs-") as workspace,
        ThreadPoolExecutor(options.jobs) as threads,
    ):
        os.environ[gpu_lock.VARIABLE] = workspace
        folder, context = options.artifacts or Path(workspace), starter(MODULES, options.target)
        shares = [outcomes_of(unstarted, folder, context, options) for _ in range(options.jobs)]
        try:
            outcomes: list[Outcome] = list(chain.from_iterable(threads.map(list, shares)))
        finally:
            options.time_limit = 0

    ratios = [outcome.ratio for outcome in outcomes if outcome.ratio]
    failures, cliffs = len(outcomes) - len(ratios), sum(ratio < CLIFF for ratio in ratios)
    print("\nThe worst:")
    for outcome in sorted(outcomes, key=lambda outcome: outcome.ratio)[: failures + LISTED]:
        print(outcome.text)
    print(
        f"\n{len(outcomes)} draws of seed {options.seed} in {time.monotonic() - start:.0f} s: "
        f"{failures} failed, {cliffs} under {CLIFF} of the fastest peer, "
        f"geometric mean {statistics.geometric_mean(ratios or [math.nan]):.2f}"
    )
    sys.exit(bool(failures or cliffs))


if __name__ == "__main__":
    main()
