"""Checks Frit's MiniLM on one sentence of 128 tokens, then times it beside a peer.

On CPU the peer is ONNX Runtime, in f32. On CUDA it is PyTorch eager, in bf16, with no CUDA graph.
Each system is timed through its Python call, until its output is ready.
"""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.numpy_helper
from numpy.typing import NDArray

import frit
import timing

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MODEL_FILE = "onnx/model.onnx"
CONFIG_FILE = "config.json"
DIMS = {"batch_size": (1, 32), "sequence_length": (1, 512)}
LENGTH = 128
PRECISIONS = {"cpu": "f32", "cuda": "bf16"}

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Comparison:
    machine: str
    error: float
    allowed_error: float
    run_frit: Callable[[], object]
    peer: str
    run_peer: Callable[[], object]


def relative_error(values: NDArray[Any], reference: NDArray[Any]) -> float:
    return float(np.linalg.norm(values - reference) / np.linalg.norm(reference))


def make_inputs() -> Arrays:
    tokens = np.random.default_rng(0).integers(1000, 30000, (1, LENGTH))
    return {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "token_type_ids": np.zeros_like(tokens),
    }


def fetch_source() -> Path:
    from huggingface_hub import hf_hub_download

    hf_hub_download(REPOSITORY, MODEL_FILE)
    return Path(hf_hub_download(REPOSITORY, CONFIG_FILE)).parent


def read_weights(graph: onnx.GraphProto) -> Arrays:
    """Floats of any width come back as f32."""
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return {
        name: array.astype(np.float32) if array.dtype.kind == "f" else array
        for name, array in arrays.items()
    }


def compare_on_cpu(model: frit.Model, source: Path) -> Comparison:
    import onnxruntime

    def open_session(level: Any) -> Any:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = level
        options.intra_op_num_threads = timing.core_count()
        return onnxruntime.InferenceSession(
            source / MODEL_FILE, options, providers=["CPUExecutionProvider"]
        )

    levels = onnxruntime.GraphOptimizationLevel
    inputs = make_inputs()
    (reference,) = open_session(levels.ORT_DISABLE_ALL).run(None, inputs)
    session = open_session(levels.ORT_ENABLE_ALL)
    return Comparison(
        machine=f"{timing.processor_name()}, {timing.core_count()} threads",
        error=relative_error(model.run(inputs)["last_hidden_state"], reference),
        allowed_error=1e-4,
        run_frit=lambda: model.run(inputs),
        peer=f"ONNX Runtime {onnxruntime.__version__}",
        run_peer=lambda: session.run(None, inputs),
    )


def torch_module(source: Path) -> Any:
    """The model of `transformers`, with the ONNX file's weights."""
    import torch
    import transformers

    graph = onnx.load(source / MODEL_FILE).graph
    weights = read_weights(graph)
    # The export transposed each linear layer's weight, and left its name only in that of the node.
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights:
            layer = node.name.strip("/").removesuffix("/MatMul").replace("/", ".")
            weights[f"{layer}.weight"] = weights[node.input[1]].T
    config = transformers.BertConfig(**json.loads((source / CONFIG_FILE).read_text()))
    module = transformers.BertModel(config, add_pooling_layer=False)
    module.load_state_dict({name: torch.tensor(weights[name]) for name in module.state_dict()})
    return module.eval().requires_grad_(False)


def compare_on_cuda(model: frit.Model, source: Path) -> Comparison:
    import torch

    inputs = {name: torch.from_numpy(array).cuda() for name, array in make_inputs().items()}
    module = torch_module(source).cuda()

    def run_frit() -> Any:
        output = model(**inputs)
        torch.cuda.synchronize()
        return output

    def run_eager() -> Any:
        with torch.inference_mode():
            output = module(**inputs).last_hidden_state
        torch.cuda.synchronize()
        return output

    module.double()
    reference = run_eager().cpu().numpy()
    module.bfloat16()
    error = relative_error(run_frit().cpu().numpy(), reference)
    model.wait()
    return Comparison(
        machine=torch.cuda.get_device_name(),
        error=error,
        allowed_error=1.5 * relative_error(run_eager().double().cpu().numpy(), reference),
        run_frit=run_frit,
        peer=f"PyTorch {torch.__version__} eager",
        run_peer=run_eager,
    )


def load_model(target: str, source: Path, artifact: Path | None) -> frit.Model:
    precision = PRECISIONS[target]
    if artifact is None:
        return frit.compile(source / MODEL_FILE, target=target, precision=precision, dims=DIMS)
    model = frit.load(artifact, read_weights(onnx.load(source / MODEL_FILE).graph))
    if (model.plan["target"], model.plan["precision"]) != (target, precision):
        sys.exit(f"{artifact} must be compiled with --target {target} --precision {precision}")
    return model


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=PRECISIONS, default="cpu")
    parser.add_argument(
        "--artifact", type=Path, help="one compiled elsewhere, with its weights or without"
    )
    parser.add_argument(
        "--weights",
        type=Path,
        help=f"a folder with {MODEL_FILE} and {CONFIG_FILE} (default: fetch {REPOSITORY})",
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    source = arguments.weights or fetch_source()
    model = load_model(arguments.target, source, arguments.artifact)
    compare = compare_on_cpu if arguments.target == "cpu" else compare_on_cuda
    comparison = compare(model, source)

    plan = model.plan
    print(f"MiniLM at 1x{LENGTH} in {plan['precision']}, on {comparison.machine}")
    print(f"{len(plan['kernels'])} kernels for {', '.join(plan['architectures'])}")
    print(f"error {comparison.error:.2e}, of {comparison.allowed_error:.2e} allowed", flush=True)
    if not comparison.error <= comparison.allowed_error:
        sys.exit("Frit's output is wrong, so it is not timed")

    times = timing.median_microseconds(
        {"Frit": comparison.run_frit, comparison.peer: comparison.run_peer}
    )
    for name, microseconds in times.items():
        print(f"{microseconds:10.1f} us  {name}")
    print(f"Frit runs at {times[comparison.peer] / times['Frit']:.2f} times the peer's speed")


if __name__ == "__main__":
    try:
        main()
    except frit.Error as error:
        sys.exit(str(error))
