"""Measures on a CPU what a user waits for besides a call: compiling, loading, size and memory.

Each figure comes from a new process, and leaves out the time of imports.
"""

import argparse
import json
import multiprocessing
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import report
import results
import timing
from results import Cells
from rows import FRIT, Row

MODEL = "minilm_b1"
MEMORY_MODELS = ("resnet50_b1", "decode_135m")
LARGE_MODEL = "decode_7b"
FEW_LAYERS = 3
LOADS = 5


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def seconds_of(work: timing.Call) -> float:
    # After it is imported, NumPy's BLAS keeps the other cores busy for a while.
    time.sleep(0.3)
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def build(name: str, device: str = "cpu") -> Any:
    import torch
    import torch._dynamo

    import cell

    torch.set_grad_enabled(False)
    return cell.build(Row(name, None), device)


def timed_compile(workload: Any, **options: Any) -> tuple[float, float]:
    """The seconds of the whole, and those of them that PyTorch spent tracing."""
    import frit
    from frit._torch import capture, program  # noqa: F401

    capture_modules, tracing = capture.capture_modules, []

    def timed_capture(*arguments: Any) -> Any:
        start = time.perf_counter()
        entries = capture_modules(*arguments)
        tracing.append(time.perf_counter() - start)
        return entries

    with mock.patch.object(capture, "capture_modules", timed_capture):
        return seconds_of(lambda: frit.compile(*workload, **options)), sum(tracing)


def compile_frit(name: str, folder: Path) -> tuple[float, float]:
    shutil.rmtree(folder / name, ignore_errors=True)
    return timed_compile(build(name), output=folder / name)


def compile_layers(layers: int) -> tuple[float, float]:
    import workloads

    return timed_compile(workloads.seeded(lambda: workloads.bert(1, layers, dim=384)))


def compile_outline(name: str) -> tuple[float, int, int]:
    """With no weights to read: the seconds, the largest process's bytes, and the weights' bytes."""
    workload = build(name, "meta")
    seconds, _ = timed_compile(workload)
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    peak = max(usage.ru_maxrss for usage in usages) * 1024
    return seconds, peak, sum(tensor.nbytes for tensor in workload[0].parameters())


def compile_inductor() -> float:
    import systems

    workload = build(MODEL)
    return seconds_of(lambda: systems.inductor(workload, frozen=True, autotunes=False))


def export(folder: Path) -> list[Any]:
    import systems

    workload = build(MODEL)
    systems.export_onnx(workload, folder / "exported")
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
        session = systems.open_onnxruntime(folder / "exported" / "model.onnx")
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


def figure(ours: str, beside: str, goal: str, is_met: bool) -> Cells:
    verdict = f"{goal}, {'met' if is_met else 'missed'}"
    return {FRIT: {"figure": ours, "goal": verdict}, "peer": {"figure": beside}}


def compiling(folder: Path) -> Iterator[tuple[str, Cells]]:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor-cache")
    (ours, _), theirs = apart(compile_frit, MODEL, folder), apart(compile_inductor)
    yield (
        f"Trace and compile `{MODEL}`, with an empty cache",
        figure(f"{ours:.1f} s", f"{theirs:.1f} s, torch.compile", "half", ours < theirs / 2),
    )
    whole, tracing = apart(compile_frit, MODEL, folder)
    beside, is_met = f"{tracing:.2f} s, torch.export alone", whole - tracing < 0.5
    yield (
        "The same, with its kernels cached",
        figure(f"{whole:.2f} s", beside, "0.5 s more", is_met),
    )


def loading(folder: Path) -> Iterator[tuple[str, Cells]]:
    inputs = apart(export, folder)
    turns = [
        [apart(load, folder, inputs) * 1e3 for load in (load_frit, load_onnxruntime)]
        for _ in range(LOADS)
    ]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    yield (
        "Load it, and get a first result",
        figure(f"{ours:.0f} ms", f"{theirs:.0f} ms, ONNX Runtime", "half", ours < theirs / 2),
    )
    size = (folder / MODEL / "libmodel.so").stat().st_size
    beside = f"{megabytes(apart(onnxruntime_bytes))}, ONNX Runtime"
    yield "Code to ship beside its weights", figure(megabytes(size), beside, "2 MB", size < 2e6)


def memory(folder: Path) -> Iterator[tuple[str, Cells]]:
    for name in MEMORY_MODELS:
        apart(compile_frit, name, folder)
        plan = json.loads((folder / name / "plan.json").read_text())
        needed = (folder / name / "weights.safetensors").stat().st_size + plan["arena_bytes"]
        peak, most = peak_bytes(folder / name), 1.15 * needed + 20e6
        beside = f"{megabytes(needed)} of weights and arena"
        yield (
            f"Peak resident memory of `{name}`",
            figure(megabytes(peak), beside, megabytes(most), peak < most),
        )


def scaling(folder: Path) -> Iterator[tuple[str, Cells]]:
    times = []
    for layers in (FEW_LAYERS, 10 * FEW_LAYERS):
        os.environ["FRIT_CACHE_DIR"] = str(folder / f"cache-{layers}")
        times.append(apart(compile_layers, layers))
    (few, few_tracing), (many, many_tracing) = times
    for title, ours, theirs in (
        (f"Trace and compile that encoder with {10 * FEW_LAYERS} layers", many, few),
        ("The same, less tracing", many - many_tracing, few - few_tracing),
    ):
        beside = f"{theirs:.1f} s with {FEW_LAYERS}"
        yield title, figure(f"{ours:.1f} s", beside, "3 times", ours <= 3 * theirs)

    seconds, peak, weights = apart(compile_outline, LARGE_MODEL)
    ours, beside = f"{seconds:.1f} s, {megabytes(peak)}", f"{megabytes(weights)} of weights"
    title = f"Trace and compile `{LARGE_MODEL}`, and the peak memory of that"
    yield title, figure(ours, beside, "none read", peak < weights / 10)


def measure(folder: Path) -> Iterator[tuple[str, Cells]]:
    os.environ["FRIT_CACHE_DIR"] = str(folder / "frit-cache")
    for part in (compiling, loading, memory, scaling):
        yield from part(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=report.ROOT / "build/cpu-waits.json")
    parser.add_argument("--publish", action="store_true", help="put the results in the docs")
    options = parser.parse_args()
    found = results.new("waits", "cpu")
    found["machine"] = timing.machine_name("cpu")
    with tempfile.TemporaryDirectory(prefix="frit-benchmark-") as workspace:
        for title, cells in measure(Path(workspace)):
            found["rows"][title] = cells
            print(f"{title}: {cells[FRIT]['figure']}; {cells['peer']['figure']}", flush=True)
    results.write(options.output, found)
    print(report.section(found))
    if options.publish:
        report.publish([found])


if __name__ == "__main__":
    main()
