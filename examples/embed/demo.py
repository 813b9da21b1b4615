"""Compiles a sentence encoder, links embed.c against it, and compares that with ONNX Runtime.

Usage: demo.py FOLDER, which gets the artifacts and the programs.
"""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import sysconfig
import timeit
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A cat is asleep on the windowsill.",
    "The kitten naps in the sun by the window.",
    "Interest rates rose again this quarter.",
    "The central bank made borrowing more expensive.",
    "How do I reverse a linked list in C?",
]
SOURCES = Path(__file__).parent
FRIT = Path(sysconfig.get_path("scripts"), "frit")


@dataclass(frozen=True)
class Target:
    name: str
    precision: str
    libraries: tuple[str, ...]
    tolerance: float  # of a similarity


CPU = Target("cpu", "f32", ("-lgomp", "-lpthread"), 1e-4)
CUDA = Target("cuda", "bf16", ("-l:libcuda.so.1",), 2e-2)


@dataclass(frozen=True)
class Result:
    similarities: NDArray[np.float64]
    microseconds: float


def has_gpu() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def fetch(name: str) -> str:
    try:
        return str(hf_hub_download(REPOSITORY, name))
    except OSError as error:
        sys.exit(f"cannot fetch {name} of {REPOSITORY} from Hugging Face: {error}")


def tokenize() -> NDArray[np.int64]:
    tokenizer = Tokenizer.from_file(fetch("tokenizer.json"))
    tokenizer.enable_padding(pad_id=0)
    return np.array([encoding.ids for encoding in tokenizer.encode_batch(SENTENCES)], np.int64)


def run_shown(*command: str | Path) -> None:
    words = [str(word) for word in command]
    print("$", Path(words[0]).name, *words[1:], flush=True)
    if subprocess.run(words, check=False).returncode != 0:
        sys.exit(1)


def build(model: str, target: Target, folder: Path) -> Path:
    options = ["--name", "encoder", "--target", target.name, "--precision", target.precision]
    dims = ["--dim", "batch_size=1..32", "--dim", "sequence_length=1..512"]
    run_shown(FRIT, "compile", model, "-o", folder, *options, *dims)

    program = folder.with_name(f"embed-{target.name}")
    sources = [os.path.relpath(SOURCES / name) for name in ("embed.c", f"memory_{target.name}.c")]
    libraries = [str(folder / "libencoder.a"), "-lstdc++", "-lm", "-ldl", *target.libraries]
    run_shown("cc", "-O2", f"-I{folder}", *sources, *libraries, "-o", program)
    return program


def run_frit(program: Path, folder: Path, tokens: NDArray[np.int64]) -> Result:
    *rows, microseconds = subprocess.run(
        [program.absolute(), folder / "weights.safetensors"],
        input=" ".join(map(str, [*tokens.shape, *tokens.flat])),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout.splitlines()
    return Result(np.loadtxt(rows), float(microseconds))


def run_onnx_runtime(model: str, tokens: NDArray[np.int64]) -> Result:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    mask = (tokens != 0).astype(np.int64)
    inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
    (hidden,) = session.run(None, inputs)
    embeddings = (hidden * mask[..., None]).sum(axis=1)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    times = timeit.repeat(lambda: session.run(None, inputs), number=1, repeat=101)
    return Result(embeddings @ embeddings.T, statistics.median(times) * 1e6)


def show(model: str, tokens: NDArray[np.int64], target: Target, folder: Path) -> None:
    ours = run_frit(build(model, target, folder), folder, tokens)
    theirs = run_onnx_runtime(model, tokens)
    plan = json.loads((folder / "plan.json").read_text())
    kilobytes = (folder / "libencoder.so").stat().st_size // 1000
    difference = np.abs(ours.similarities - theirs.similarities).max()

    print(f"\nSimilarities, from the C program on {target.name}:\n")
    for row, sentence in zip(ours.similarities, SENTENCES, strict=True):
        print(*(f"{value:6.2f}" for value in row), " ", sentence)
    print(f"\n{plan['source_ops']} ops became {len(plan['kernels'])} kernels, in {kilobytes} kB.")
    print(f"The similarities are within {difference:.1e} of ONNX Runtime's.")
    print(f"Median time for {tokens.shape[0]} sentences of {tokens.shape[1]} tokens:")
    print(f"{ours.microseconds / 1000:9.2f} ms  Frit, {target.name} {target.precision}")
    print(f"{theirs.microseconds / 1000:9.2f} ms  ONNX Runtime, cpu f32\n", flush=True)
    if not difference <= target.tolerance:
        sys.exit(f"the similarities should be within {target.tolerance}")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    model = fetch("onnx/model.onnx")
    tokens = tokenize()
    for target in [CPU, CUDA] if has_gpu() else [CPU]:
        show(model, tokens, target, Path(sys.argv[1], target.name))


if __name__ == "__main__":
    main()
