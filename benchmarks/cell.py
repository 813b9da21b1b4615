"""One system on one workload, in a process of its own. `run.py` starts it.

It sends its facts once it is ready. Then, for each count of seconds that it receives, it sends the
times of its calls.
"""

import argparse
import contextlib
import ctypes
import dataclasses
import os
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import floors
import gpu_lock
import systems
import timing
import train_step
import workloads
import zoo
from rows import (
    CEILINGS,
    FRIT,
    FRIT_BACKEND,
    FRIT_BF16,
    FRIT_CAPTURED,
    FRIT_DYNAMIC,
    FRIT_EARLY,
    FRIT_SPECIALIZED,
    FRIT_VENDOR,
    PEERS,
    PLAIN_COMPILE,
    Row,
    row_named,
)
from systems import Prepared, finish, release_memory
from workloads import WORKLOADS, Workload, seeded

# Of a row's varying lengths, one in this many is checked.
CHECKED_STRIDE = 16

READERS_OF_ONNX = {"onnxruntime": systems.onnxruntime_call, "openvino": systems.openvino_call}

Inputs = tuple[Tensor, ...]


def build(row: Row, device: str) -> Workload:
    # The zoo and the sweep have a narrow type on a GPU, and only there.
    target = "cpu" if row.dtype == "float32" else "cuda"
    builders = WORKLOADS if row.suite == "workloads" else zoo.builders(row.suite, target)
    with torch.device(device):
        return systems.converted(seeded(builders[row.workload]), getattr(torch, row.dtype))


def warm_up(row: Row, target: str) -> None:
    """Starts CUDA and loads its libraries, which takes seconds that no lock should be held for."""
    if target != "cuda":
        return
    x = torch.ones(1, 8, 8, 8, device=target, dtype=getattr(torch, row.dtype))
    if row.is_model:
        torch.nn.functional.linear(x[0, 0], x[0, 0], x[0, 0, 0])
    if row.is_convolutional:
        torch.nn.functional.conv2d(x.contiguous(memory_format=torch.channels_last), x)
    finish(target)


@contextlib.contextmanager
def building(row: Row, target: str) -> Iterator[None]:
    """A turn on the GPU, with the memory to build the row's workload in float32."""
    warm_up(row, target)
    memory = gpu_lock.named("memory") if row.is_large else contextlib.nullcontext()
    with memory, gpu_lock.turn(alone=False):
        yield
        release_memory(target)


def use_threads(count: int) -> None:
    """OpenMP has read its variable already, in the process that this one was forked from."""
    os.environ["OMP_NUM_THREADS"] = str(count)
    torch.set_num_threads(count)
    ctypes.CDLL("libgomp.so.1").omp_set_num_threads(count)


def artifact_for(row: Row, system: str) -> tuple[str, dict[str, Any]]:
    """Its name, and the keywords that compile it."""
    family = row.workload.partition("_")[0]
    if system == FRIT_DYNAMIC or row.has_varying_lengths:
        return f"{family}_dynamic", workloads.DYNAMIC_BERT
    if system == FRIT_SPECIALIZED:
        batch, length = build(row, "meta")[1][0].shape
        sizes = {"specialize": {"batch": batch, "sequence": length}}
        return f"{row.workload}_specialized", workloads.DYNAMIC_BERT | sizes
    if system == FRIT_BF16:
        return f"{row.workload}_bf16", {"precision": "bf16"}
    if system == FRIT_VENDOR:
        return f"{row.workload}_vendor", {"vendor_libraries": True}
    return row.workload, {"precision": "tf32"} if row.suite == "tf32" else {}


def compile_row(row: Row, system: str, options: argparse.Namespace) -> Path:
    name, keywords = artifact_for(row, system)
    folder: Path = options.artifacts / name
    # Rows may share an artifact.
    with gpu_lock.beside(folder):
        if options.compile_only or not (folder / "plan.json").exists():
            # The zoo's models hold tables that are no weights, and those need their values.
            outline = build(row, "meta" if row.suite in ("workloads", "sweep") else options.target)
            keywords = keywords | {"arch": options.arch, "records": options.records}
            systems.compile_frit(outline, options.target, folder, **keywords)
    return folder


def joined_outputs(function: Callable[..., Tensor], calls: Sequence[Inputs]) -> Tensor:
    return torch.cat([function(*inputs).flatten() for inputs in calls])


def in_turn(function: Callable[..., Any], calls: Sequence[Inputs]) -> timing.Call:
    if len(calls) == 1:
        (inputs,) = calls
        return lambda: function(*inputs)
    return lambda: [function(*inputs) for inputs in calls]


def calls_of(row: Row, inputs: Inputs) -> list[Inputs]:
    return workloads.varying_sentences(inputs[0].device) if row.has_varying_lengths else [inputs]


def prepare_frit(system: str, row: Row, options: argparse.Namespace) -> dict[str, Prepared]:
    if system == FRIT_BF16:
        row = dataclasses.replace(row, dtype="bfloat16")
    folder, target = compile_row(row, system, options), options.target
    if options.compile_only:
        return {}
    wanted = set(options.systems) & set(row.systems(target)) if system == FRIT else set()
    with building(row, target):
        module, inputs = build(row, target)
        # In the order of their positions, so that a step reads no cache row that a later one wrote.
        calls = {FRIT_EARLY: [workloads.early_step(inputs)]} if FRIT_EARLY in wanted else {}
        calls[system] = calls_of(row, inputs)
        checked = {name: listed[::CHECKED_STRIDE] for name, listed in calls.items()}
        with floors.FlopCounter() as counter:
            moved = floors.bytes_moved(module, inputs, module(*inputs))
        eager = {name: joined_outputs(module, listed) for name, listed in checked.items()}
        references = {
            name: torch.cat([systems.reference_output((module, x), row.dtype) for x in listed])
            for name, listed in checked.items()
        }
        # Frit's weights and a float32 copy might not fit together, and its caches must be new.
        del module
        release_memory(target)
        module = build(row, target)[0]
        release_memory(target)  # PyTorch would keep that of the float32 weights from Frit.
        model = systems.load_frit(module, folder)
        del module
        prepared = {}
        for name, listed in calls.items():
            output = joined_outputs(model, checked[name])
            model.wait()
            facts = systems.check_frit(output, eager[name], references[name])
            facts["kernels"] = len(model.plan["kernels"])
            prepared[name] = Prepared(in_turn(model, listed), facts, len(listed))
        if not row.has_varying_lengths:
            prepared[system].facts |= {"flops": counter.flops, "bytes": moved}
        if FRIT_CAPTURED in wanted:
            prepared[FRIT_CAPTURED] = systems.captured(prepared[FRIT].call)
    return prepared


def peer_function(
    system: str, row: Row, workload: Workload, options: argparse.Namespace
) -> Callable[..., Any]:
    if system == "eager":
        module: Callable[..., Any] = workload[0]
        return module
    if system in READERS_OF_ONNX:
        exported = systems.export_onnx(workload, options.exports / row.workload)
        call = READERS_OF_ONNX[system](workload, exported)
        return lambda *_: call()
    return systems.inductor(
        workload,
        frozen=not row.has_cache,
        autotunes=system == "max-autotune",
        dynamic=row.has_varying_lengths,
        has_many_kernels=row.is_model,
    )


def prepare_peer(system: str, row: Row, options: argparse.Namespace) -> Prepared:
    target = options.target
    with building(row, target):
        module, inputs = build(row, target)
        # The others choose their own layouts, and would have to copy such an input back.
        if row.is_convolutional and system not in READERS_OF_ONNX:
            module = module.to(memory_format=torch.channels_last)
            inputs = tuple(x.contiguous(memory_format=torch.channels_last) for x in inputs)
        calls = calls_of(row, inputs)
    # cuDNN times each algorithm once, on the first call, and keeps its choices for compiled code.
    torch.backends.cudnn.benchmark = True
    with gpu_lock.turn(alone=row.is_convolutional):
        eager = module(*calls[0])
        finish(target)

    function = peer_function(system, row, (module, calls[0]), options)
    # Whatever a new length makes it compile or plan is not timed.
    for later in calls[1:]:
        function(*later)
    with gpu_lock.turn(alone=False):
        difference = systems.relative_error(function(*calls[0]), eager)
        if row.dtype == "float32" and row.suite != "tf32" and not difference <= systems.F32_ERROR:
            raise ValueError(f"not true float32: it differs from eager by {difference:.1e}")
        prepared = Prepared(in_turn(function, calls), calls=len(calls))
        if target == "cuda" and not row.has_varying_lengths:
            prepared = systems.captured(prepared.call)
        release_memory(target)
    return prepared


def prepare_backend(system: str, row: Row, target: str) -> Prepared:
    """Both backends get the module and its inputs as they are built, and no setting."""
    with building(row, target):
        module, inputs = build(row, target)
        eager = module(*inputs)
        reference = systems.reference_output((module, inputs), row.dtype)
    if system == PLAIN_COMPILE:
        compiled = systems.inductor((module, inputs), frozen=False, autotunes=False)
        return Prepared(in_turn(compiled, [inputs]))
    compiled = torch.compile(module, backend="frit", options={"fallback": False})
    facts = systems.check_frit(compiled(*inputs), eager, reference)
    return Prepared(in_turn(compiled, [inputs]), facts)


def prepare(name: str, system: str, options: argparse.Namespace) -> dict[str, Prepared]:
    if name == CEILINGS:
        machine = timing.machine_name(options.target)
        with gpu_lock.turn(alone=False):
            calls = floors.ceiling_calls(options.target)
            finish(options.target)
        return {
            name: Prepared(call, {"amount": amount, "machine": machine})
            for name, (call, amount) in calls.items()
        }
    row = row_named(options.target, name, options.suite)
    systems.allow_tf32(row.suite == "tf32")
    if row.threads:
        use_threads(row.threads)
    if row.is_training:
        return {system: train_step.prepare(system, row, options.target)}
    if system in (FRIT_BACKEND, PLAIN_COMPILE):
        return {system: prepare_backend(system, row, options.target)}
    if system in PEERS[options.target]:
        return {system: prepare_peer(system, row, options)}
    return prepare_frit(system, row, options)


def sample(item: Prepared, target: str, seconds: float) -> list[float]:
    times = timing.sample_microseconds(item.call, lambda: finish(target), seconds)
    return [time / item.calls for time in times]


def serve(connection: Connection, row: str, system: str, options: argparse.Namespace) -> None:
    torch.set_grad_enabled(False)
    try:
        start = time.perf_counter()
        prepared = prepare(row, system, options)
        spent = {
            "prepare_seconds": round(time.perf_counter() - start, 1),
            "processor_seconds": round(time.process_time(), 1),
        }
        connection.send({name: item.facts | spent for name, item in prepared.items()})
        while True:
            seconds = connection.recv()
            connection.send(
                {name: sample(item, options.target, seconds) for name, item in prepared.items()}
            )
    except EOFError:
        return
    except Exception as error:
        traceback.print_exc()
        reason = str(error).strip().partition("\n")[0]
        connection.send({"failure": f"{type(error).__name__}: {reason}"[:300]})
