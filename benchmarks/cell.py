"""One system on one workload, in a process of its own. `run.py` starts it.

It answers with a line of JSON once it is ready. Then, for each line of seconds that it reads, it
answers with the times of its calls.
"""

import argparse
import json
import os
import sys
import time
import traceback
from pathlib import Path
from typing import Any

import torch

import floors
import gpu_lock
import systems
import timing
from rows import CEILINGS, FRIT, FRIT_CAPTURED, Row, row_named
from systems import Prepared
from workloads import WORKLOADS, Workload, seeded

# A workload of more parameters than this is built while no other is.
MANY_PARAMETERS = 2e9


def build(row: Row, device: str) -> Workload:
    with torch.device(device):
        return systems.converted(seeded(WORKLOADS[row.name]), getattr(torch, row.dtype))


def finish(target: str) -> None:
    if target == "cuda":
        torch.cuda.synchronize()


def release_memory(target: str) -> None:
    if target == "cuda":
        torch.cuda.synchronize()
        torch.cuda.empty_cache()


def is_large(module: torch.nn.Module) -> bool:
    return bool(sum(tensor.numel() for tensor in module.parameters()) > MANY_PARAMETERS)


def compile_row(row: Row, outline: Workload, options: argparse.Namespace) -> Path:
    folder: Path = options.artifacts / row.name
    if options.compile_only or not (folder / "plan.json").exists():
        systems.compile_frit(
            outline, options.target, folder, arch=options.arch, records=options.records
        )
    return folder


def prepare_frit(row: Row, options: argparse.Namespace) -> dict[str, Prepared]:
    outline = build(row, "meta")
    folder = compile_row(row, outline, options)
    if options.compile_only:
        return {}
    with gpu_lock.turn(alone=is_large(outline[0])):
        module, inputs = build(row, options.target)
        model = systems.load_frit(module, folder)
        output = model(*inputs)
        model.wait()
        with floors.FlopCounter() as counter:
            eager = module(*inputs)
        moved = floors.bytes_moved(module, inputs, eager)
        reference = systems.reference_output((module, inputs), eager.dtype)
        facts = systems.check_frit(output, eager, reference)
        del module, output, eager, reference
        release_memory(options.target)

    facts |= {"kernels": len(model.plan["kernels"]), "flops": counter.flops, "bytes": moved}
    prepared = {FRIT: Prepared(lambda: model(*inputs), facts)}
    if options.captured:
        with gpu_lock.turn(alone=False):
            prepared[FRIT_CAPTURED] = systems.captured(prepared[FRIT].call)
    return prepared


def peer_call(system: str, row: Row, workload: Workload) -> timing.Call:
    module, inputs = workload
    if system == "eager":
        return lambda: module(*inputs)
    if system == "onnxruntime":
        return systems.onnxruntime_call(workload)
    if system == "openvino":
        return systems.openvino_call(workload)
    return systems.inductor(workload, frozen=not row.is_decode, autotunes=system == "max-autotune")


def prepare_peer(system: str, row: Row, target: str) -> Prepared:
    # The outline also does the slow imports, before others can be kept waiting.
    with gpu_lock.turn(alone=is_large(build(row, "meta")[0])):
        module, inputs = build(row, target)
        release_memory(target)
    if row.is_convolutional:
        module = module.to(memory_format=torch.channels_last)
        inputs = tuple(x.contiguous(memory_format=torch.channels_last) for x in inputs)
    # cuDNN times its algorithms on the first call, and keeps its choices for compiled code too.
    torch.backends.cudnn.benchmark = True
    with gpu_lock.turn(alone=row.is_convolutional):
        eager = module(*inputs)
        finish(target)

    call = peer_call(system, row, (module, inputs))
    with gpu_lock.turn(alone=False):
        difference = systems.relative_error(call(), eager)
        if row.dtype == "float32" and not difference <= systems.F32_ERROR:
            raise ValueError(f"not true float32: it differs from eager by {difference:.1e}")
        prepared = systems.captured(call) if target == "cuda" else Prepared(call)
        release_memory(target)
    return prepared


def prepare(options: argparse.Namespace) -> dict[str, Prepared]:
    if options.row == CEILINGS:
        machine = timing.machine_name(options.target)
        with gpu_lock.turn(alone=False):
            calls = floors.ceiling_calls(options.target)
            finish(options.target)
        return {
            name: Prepared(call, {"amount": amount, "machine": machine})
            for name, (call, amount) in calls.items()
        }
    row = row_named(options.target, options.row)
    if options.system == FRIT:
        return prepare_frit(row, options)
    return {options.system: prepare_peer(options.system, row, options.target)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("target", "row", "system"):
        parser.add_argument(name)
    parser.add_argument("--artifacts", type=Path, required=True)
    parser.add_argument("--arch")
    parser.add_argument("--records")
    parser.add_argument("--compile-only", action="store_true")
    parser.add_argument("--captured", action="store_true")
    return parser.parse_args()


def serve(options: argparse.Namespace) -> None:
    # Whatever a library prints goes to the log, and not among the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def answer(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=answers, flush=True)

    torch.set_grad_enabled(False)
    try:
        start = time.perf_counter()
        prepared = prepare(options)
        seconds = {"prepare_seconds": round(time.perf_counter() - start, 1)}
        answer({name: item.facts | seconds for name, item in prepared.items()})
        for line in sys.stdin:
            answer(
                {
                    name: timing.sample_microseconds(
                        item.call, lambda: finish(options.target), float(line)
                    )
                    for name, item in prepared.items()
                }
            )
    except Exception as error:
        traceback.print_exc()
        reason = str(error).strip().partition("\n")[0]
        answer({"failure": f"{type(error).__name__}: {reason}"[:300]})


if __name__ == "__main__":
    serve(parse_arguments())
