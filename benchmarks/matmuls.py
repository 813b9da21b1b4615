"""Times 30 matrix products from real models under Frit and under PyTorch's own library.

Each is a linear layer with no bias. On CUDA it is in bf16, the library is cuBLAS, and a CUDA graph
holds 20 calls of either system, so that launching it counts for little. Frit is timed with
--vendor-libraries too, where that takes the library. On a CPU it is in f32.
"""

import argparse
import json
import os
import sys
import tempfile
from concurrent.futures import Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import nn

import flags
import frit
import report
import results
import systems
import timing
from cell import in_turn
from processes import starter
from rows import FRIT, FRIT_VENDOR
from run import modules_of
from workloads import Workload, seeded

CALLS_IN_GRAPH = 20
ROUNDS = 3
SECONDS = {"cpu": 0.2, "cuda": 0.03}
DTYPES = {"cpu": "float32", "cuda": "bfloat16"}

# Rows, depth and columns.
SHAPES = {
    "MiniLM QKV": (128, 384, 1152),
    "MiniLM down": (128, 1536, 384),
    "BERT QKV": (128, 768, 2304),
    "BERT up": (128, 768, 3072),
    "BERT down": (128, 3072, 768),
    "BERT up, batch 32": (4096, 768, 3072),
    "BERT down, batch 32": (4096, 3072, 768),
    "BERT vocabulary": (128, 768, 30522),
    "GPT-2 vocabulary, one token": (1, 768, 50257),
    "GPT-2 vocabulary": (1024, 768, 50257),
    "ViT-B QKV": (197, 768, 2304),
    "ViT-B down, batch 32": (6304, 3072, 768),
    "ViT-L/14 patches": (256, 588, 1024),
    "CLIP text up": (77, 512, 2048),
    "Whisper-tiny up": (1500, 384, 1536),
    "Whisper-large down": (1500, 5120, 1280),
    "Swin-T QKV": (3136, 96, 288),
    "ResNet-50 first block, batch 32": (100352, 64, 256),
    "ResNet-50 last block": (49, 2048, 512),
    "ResNet-50 classes, batch 32": (32, 2048, 1000),
    "MobileNetV3 expand": (196, 80, 184),
    "Stable Diffusion gate": (4096, 320, 2560),
    "SmolLM2-135M up, one token": (1, 576, 1536),
    "Llama-1B down, one token": (1, 8192, 2048),
    "Llama-1B up, prefill": (512, 2048, 8192),
    "Llama-7B up, one token": (1, 4096, 11008),
    "Llama-7B QKV, 16 tokens": (16, 4096, 12288),
    "Llama-7B down, 64 tokens": (64, 11008, 4096),
    "Llama-7B up, prefill": (2048, 4096, 11008),
    "Falcon-7B QKV, prefill": (333, 4544, 4672),
}


def build(shape: tuple[int, int, int], device: str, dtype: str) -> Workload:
    rows, depth, columns = shape
    with torch.device(device):
        workload = seeded(lambda: (nn.Linear(depth, columns, False), (torch.randn(rows, depth),)))
    return systems.converted(workload, getattr(torch, dtype))


def compile_shape(
    shape: tuple[int, int, int], artifacts: Path, options: argparse.Namespace
) -> dict[str, Path]:
    """The artifact of each way to run Frit."""
    torch.set_grad_enabled(False)
    folders = {}
    for system in (FRIT, FRIT_VENDOR) if options.target == "cuda" else (FRIT,):
        is_vendor = system == FRIT_VENDOR
        folder = artifacts / ("matmul_" + "x".join(map(str, shape)) + "_vendor" * is_vendor)
        if options.compile_only or not (folder / "plan.json").exists():
            outline = build(shape, "meta", DTYPES[options.target])
            keywords = {"arch": options.arch, "records": options.records}
            systems.compile_frit(
                outline, options.target, folder, vendor_libraries=is_vendor, **keywords
            )
        kernels = json.loads((folder / "plan.json").read_text())["kernels"]
        if not is_vendor or any("library" in kernel for kernel in kernels):
            folders[system] = folder
    return folders


def measure(workload: Workload, folders: dict[str, Path], target: str) -> dict[str, dict[str, Any]]:
    module, inputs = workload
    reference = systems.reference_output(workload, DTYPES[target])
    cells: dict[str, dict[str, Any]] = {"eager": {}}
    calls = {"eager": in_turn(module, [inputs])}
    for system, folder in folders.items():
        calls[system] = in_turn(systems.load_frit(module, folder), [inputs])
        cells[system] = systems.check_frit(calls[system](), module(*inputs), reference)
    repeats = CALLS_IN_GRAPH if target == "cuda" else 1
    if target == "cuda":
        calls = {name: systems.captured(call, repeats).call for name, call in calls.items()}
    times = timing.medians_in_turns(calls, lambda: systems.finish(target), ROUNDS, SECONDS[target])
    return {
        name: {"microseconds": round(times[name] / repeats, 2), **cells[name]} for name in cells
    }


def parse_arguments() -> argparse.Namespace:
    parser = flags.parser_for(__doc__, "cuda")
    parser.add_argument(
        "--rows", nargs="+", default=[""], metavar="TEXT", help="only shapes with such a name"
    )
    return parser.parse_args()


def compile_all(options: argparse.Namespace, artifacts: Path) -> dict[str, Future[dict[str, Path]]]:
    """They are all done on return, so that no compiler runs while anything is timed."""
    jobs, start = len(os.sched_getaffinity(0)), starter(modules_of([], [FRIT]), options.target)
    with ProcessPoolExecutor(jobs, start) as pool:
        return {
            title: pool.submit(compile_shape, shape, artifacts, options)
            for title, shape in SHAPES.items()
            if any(text in title for text in options.rows)
        }


def sweep(options: argparse.Namespace, artifacts: Path) -> results.Results:
    target, dtype, run = options.target, DTYPES[options.target], results.run_name()
    output = options.output or report.ROOT / "build" / f"{target}-matmuls.json"
    found = results.new("matmuls", target)
    for title, compiled in compile_all(options, artifacts).items():
        shape = SHAPES[title]
        size = "x".join(map(str, shape))
        try:
            folders = compiled.result()
            if options.compile_only:
                continue
            found["machine"] = timing.machine_name(target)
            cells = measure(build(shape, target, dtype), folders, target)
        except (frit.Error, ValueError) as error:
            cells = {FRIT: {"failure": str(error)[:300]}}
        found["rows"][title] = {
            system: cell | {"shape": shape, "run": run} for system, cell in cells.items()
        }
        results.write(output, found)
        print(f"{title}, {size}: {report.summary(cells, target)}", flush=True)
    return found


def main() -> None:
    options = parse_arguments()
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory(prefix="frit-benchmark-") as workspace:
        found = sweep(options, options.artifacts or Path(workspace))
    if not options.compile_only:
        print(f"\n{report.section(found)}")
    if options.publish:
        report.publish([found])
    if results.has_frit_failed(found):
        sys.exit("Frit failed on some shapes")


if __name__ == "__main__":
    main()
