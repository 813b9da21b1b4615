"""Times one system's call, and names the machine."""

import contextlib
import importlib.metadata
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

Call = Callable[[], object]

# Calls are timed in batches of about this long, which hides the wait at the end of each.
BATCH_SECONDS = 0.01
PACKAGES = ("frit", "torch", "triton", "onnxruntime", "openvino", "transformers")


def sample_microseconds(call: Call, finish: Call, seconds: float) -> list[float]:
    """The time of one call in each batch. `finish` waits for calls that are only queued."""

    def time_batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        finish()
        return time.perf_counter() - start

    # Finding the size of a batch warms the system up too.
    time_batch(1)
    calls = 1
    while time_batch(calls) < BATCH_SECONDS:
        calls *= 2
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while not samples or time.perf_counter() < end:
        samples.append(time_batch(calls) / calls * 1e6)
    return samples


def wait_until_idle() -> None:
    """A system's threads spin for a while after its last call, and would take the next's cores."""
    pause = 0.005
    for _ in range(200):
        start = time.process_time()
        time.sleep(pause)
        if time.process_time() - start < pause / 10:
            return


def medians_in_turns(
    calls: Mapping[str, Call], finish: Call, rounds: int, seconds: float
) -> dict[str, float]:
    """The calls take turns, so that a drift in the machine's speed falls on them all."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            wait_until_idle()
            samples[name] += sample_microseconds(call, finish, seconds)
    return {name: statistics.median(values) for name, values in samples.items()}


def frit_program() -> str:
    return shutil.which("frit", path=Path(sys.executable).parent) or "frit"


def processor_ceilings() -> dict[str, float]:
    """Bytes and FLOPs a microsecond, from the bare loops of `frit bench --kernels`.

    No library's product is near the peak on every make of processor.
    """
    with tempfile.TemporaryDirectory() as folder:
        source, artifact = Path(folder, "model.frit"), f"{folder}/artifact"
        source.write_text('frit 1\nentry main {\n%x = input f32[1] name="x"\noutput y = %x\n}\n')
        for command in (["compile", str(source), "-o", artifact], ["bench", artifact, "--kernels"]):
            printed = subprocess.check_output([frit_program(), *command], text=True)
    ((gigabytes, gigaflops),) = re.findall(r"ceilings: (\S+) GB/s, (\S+) GFLOP/s", printed)
    return {"bytes": float(gigabytes) * 1e3, "float32": float(gigaflops) * 1e3}


def thread_count() -> int:
    return int(os.environ.get("OMP_NUM_THREADS") or len(os.sched_getaffinity(0)))


def processor_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    vectors = "AVX-512" if "avx512f" in facts.get("flags", "") else "AVX2"
    return f"{facts.get('model name', 'an unknown processor')} ({vectors})"


def machine_name(target: str) -> str:
    if target == "cpu":
        threads = thread_count()
        return f"{processor_name()}, {threads} thread{'' if threads == 1 else 's'}"
    import torch

    return str(torch.cuda.get_device_name())


def versions() -> dict[str, str]:
    found = {}
    for package in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    return found
