"""Measures on a CPU what a user waits for besides a call: compiling, loading, size and memory.

Each figure comes from a new process, and leaves out the time of imports.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import report
import results
import timing
from rows import FRIT, row_named

MODEL = "minilm_b1"
MEMORY_MODELS = ("resnet50_b1", "decode_135m")
LOADS = 5


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def seconds_of(work: timing.Call) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def build(name: str) -> Any:
    import torch
    import torch._dynamo

    import cell

    torch.set_grad_enabled(False)
    return cell.build(row_named("cpu", name), "cpu")


def compile_frit(name: str, folder: Path) -> float:
    import frit

    workload = build(name)
    return seconds_of(lambda: frit.compile(*workload, output=folder / name))


def compile_inductor() -> float:
    import systems

    workload = build(MODEL)
    return seconds_of(lambda: systems.inductor(workload, frozen=True, autotunes=False))


def export(folder: Path) -> list[Any]:
    import systems

    workload = build(MODEL)
    systems.export_onnx(workload, folder)
    return [x.numpy() for x in workload[1]]


def load_frit(folder: Path, inputs: list[Any]) -> float:
    import frit

    def first_result() -> object:
        model = frit.load(folder / MODEL)
        ports = model.plan["entries"][0]["inputs"]
        return model, model.run({port["name"]: x for port, x in zip(ports, inputs, strict=True)})

    return seconds_of(first_result)


def load_onnxruntime(folder: Path, inputs: list[Any]) -> float:
    import onnxruntime  # noqa: F401

    import systems

    def first_result() -> object:
        session = systems.open_onnxruntime(folder / "model.onnx")
        feed = {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)}
        return session, session.run(None, feed)

    return seconds_of(first_result)


def onnxruntime_bytes() -> int:
    import onnxruntime

    libraries = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*")
    return max(path.stat().st_size for path in libraries)


def peak_bytes(artifact: Path) -> int:
    """Of `frit bench`, which loads the artifact and calls it.

    A child's peak is at least its parent's, which is why this process never imports torch.
    """
    command = [timing.frit_program(), "bench", str(artifact)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"`frit bench` failed on {artifact.name}")
    return usage.ru_maxrss * 1024


def megabytes(count: float) -> str:
    return f"{report.number(count / 1e6)} MB"


def measure(folder: Path) -> dict[str, tuple[str, str]]:
    os.environ["FRIT_CACHE_DIR"] = str(folder / "frit-cache")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor-cache")
    figures = {}
    for cache in ("an empty cache", "its kernels cached"):
        ours, theirs = apart(compile_frit, MODEL, folder), apart(compile_inductor)
        title = f"Trace and compile `{MODEL}`, with {cache}"
        figures[title] = (f"{ours:.1f} s", f"{theirs:.1f} s, torch.compile")

    inputs = apart(export, folder)
    ours, theirs = (
        statistics.median(apart(load, folder, inputs) for _ in range(LOADS))
        for load in (load_frit, load_onnxruntime)
    )
    figures["Load it, and get a first result"] = (
        f"{ours * 1e3:.0f} ms",
        f"{theirs * 1e3:.0f} ms, ONNX Runtime",
    )
    figures["Code to ship beside its weights"] = (
        megabytes((folder / MODEL / "libmodel.so").stat().st_size),
        f"{megabytes(apart(onnxruntime_bytes))}, ONNX Runtime",
    )
    for name in MEMORY_MODELS:
        apart(compile_frit, name, folder)
        plan = json.loads((folder / name / "plan.json").read_text())
        needed = (folder / name / "weights.safetensors").stat().st_size + plan["arena_bytes"]
        figures[f"Peak resident memory of `{name}`"] = (
            megabytes(peak_bytes(folder / name)),
            f"{megabytes(needed)} of weights and arena",
        )
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=report.ROOT / "build/cpu-waits.json")
    parser.add_argument("--publish", action="store_true", help="put the results in the docs")
    options = parser.parse_args()
    found = results.new("waits", "cpu")
    found["machine"] = timing.machine_name("cpu")
    with tempfile.TemporaryDirectory(prefix="frit-benchmark-") as workspace:
        for title, (ours, theirs) in measure(Path(workspace)).items():
            found["rows"][title] = {FRIT: {"figure": ours}, "peer": {"figure": theirs}}
    results.write(options.output, found)
    print(report.section(found))
    if options.publish:
        report.publish([found])


if __name__ == "__main__":
    main()
