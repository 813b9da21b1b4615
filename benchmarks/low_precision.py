"""Times low precision, on a CPU beside its peers', and measures what it costs in quality."""

import argparse
import functools
import pydoc_data.topics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download

import frit
import systems
import timing
import workloads

Arrays = Mapping[str, Any]

MINILM = "Xenova/all-MiniLM-L6-v2"
ROWS = ("minilm_b1", "bert_b1", "resnet50_b1")
BUDGETED = {
    "sentence-transformers/all-MiniLM-L6-v2": transformers.AutoModel,
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": (
        transformers.AutoModelForSequenceClassification
    ),
    "distilbert/distilgpt2": transformers.AutoModelForCausalLM,
    "google-bert/bert-base-uncased": transformers.AutoModel,
}
LENGTH = 64
GPU_ROWS: dict[str, list[dict[str, Any]]] = {
    "decode_7b": [{"weight_type": name} for name in ("int4", "int8")],
    "decode_1b": [{"weight_type": name} for name in ("int4", "int8", "fp8")],
    "bert_b32": [
        {"precision": x, "calibration": y} for x in ("fp8", "int8") for y in (False, True)
    ],
}


def session_of(path: Path | str) -> Callable[[Arrays], Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options)
    return lambda inputs: session.run(None, inputs)[0]


def first_output(model: frit.Model) -> Callable[[Arrays], Any]:
    return lambda inputs: next(iter(model.run(inputs).values()))


def microseconds(inputs: Arrays, *runs: Callable[[Arrays], Any]) -> list[float]:
    calls = {str(k): lambda run=run: run(inputs) for k, run in enumerate(runs)}
    return list(timing.medians_in_turns(calls, lambda: None, rounds=9, seconds=0.5).values())


def passages(name: str) -> list[Arrays]:
    """Of Python's own manual, one from each of its topics."""
    texts = [" ".join(text.split())[:2000] for _, text in sorted(pydoc_data.topics.topics.items())]
    rows = transformers.AutoTokenizer.from_pretrained(name)(texts)["input_ids"]
    return [{"input_ids": np.array([ids[:LENGTH]])} for ids in rows if len(ids) >= LENGTH]


def speed(folder: Path) -> Iterator[str]:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    for name in ROWS:
        module, tensors = workloads.seeded(workloads.WORKLOADS[name])
        inputs = {f"x{k}": x.numpy() for k, x in enumerate(tensors)}
        plain, dynamic = folder / f"{name}.onnx", folder / f"{name}.int8.onnx"
        torch.onnx.export(module.eval(), tensors, plain, input_names=list(inputs), dynamo=False)
        kind = QuantType.QUInt8 if "resnet" in name else QuantType.QInt8  # as its ConvInteger needs
        quantize_dynamic(plain, dynamic, weight_type=kind)
        ours = [
            first_output(frit.compile(plain, **options))
            for options in (
                {},
                {"precision": "int8"},
                {"precision": "int8", "calibration": [inputs]},
            )
        ]
        by_nncf = systems.openvino_call((module, tensors), plain, in_int8=True)
        peers = session_of(dynamic), functools.partial(lambda run, _: run(), by_nncf)
        *own, first, second = microseconds(inputs, *ours, *peers)
        cells = " | ".join(f"{each:,.0f}, **{min(first, second) / each:.2f}**" for each in own)
        yield f"| `{name}` | {cells} | {first:,.0f} | {second:,.0f} |"


def minilm(folder: Path) -> Iterator[str]:
    plain, shipped = (
        hf_hub_download(MINILM, f"onnx/{x}.onnx") for x in ("model", "model_quantized")
    )
    samples = [
        {**x, "attention_mask": x["input_ids"] * 0 + 1, "token_type_ids": x["input_ids"] * 0}
        for x in passages(next(iter(BUDGETED)))
    ]
    fitted, unseen = samples[::2], samples[1::2]
    dims = {"batch_size": (1, 32), "sequence_length": (1, 512)}
    runs = {
        "The int8 file in ONNX Runtime": session_of(shipped),
        "The int8 file in Frit": first_output(frit.compile(shipped, dims=dims)),
        "`--precision int8`": first_output(frit.compile(plain, dims=dims, precision="int8")),
        "The same, calibrated": first_output(
            frit.compile(plain, dims=dims, precision="int8", calibration=fitted)
        ),
    }

    def embeddings(run: Callable[[Arrays], Any]) -> torch.Tensor:
        return torch.tensor(np.concatenate([run(x).mean(1) for x in unseen]))

    exact = embeddings(session_of(plain))
    times = microseconds({k: np.tile(x, 2) for k, x in unseen[0].items()}, *runs.values())
    for (name, run), own in zip(runs.items(), times, strict=True):
        cosine = torch.cosine_similarity(embeddings(run), exact).mean()
        yield f"| {name} | {own:,.0f}, **{times[0] / own:.2f}** | {cosine:.4f} |"


class _FirstOutput(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        model.config.use_cache = False

    def forward(self, input_ids: torch.Tensor) -> Any:
        return self.model(input_ids)[0]


def budgets(folder: Path) -> Iterator[str]:
    for name, kind in BUDGETED.items():
        module = _FirstOutput(kind.from_pretrained(name)).eval()
        samples = [(torch.tensor(x["input_ids"]),) for x in passages(name)]
        fitted, unseen = samples[::2][:16], samples[1::2][:16]
        with torch.no_grad():
            exact = [module(*x) for x in unseen]
        cells = []
        for budget in 0.01, 0.1:
            start = time.perf_counter()
            model = frit.compile(module, fitted[0], max_error=budget, calibration=fitted)
            seconds = time.perf_counter() - start
            errors = torch.stack(
                [(model(*x) - y).norm() for x, y in zip(unseen, exact, strict=True)]
            )
            sizes = torch.stack([y.norm() for y in exact])
            whole, worst = errors.norm() / sizes.norm(), (errors / sizes).max()
            types = [layer["types"] for layer in model.plan["quantization"]["layers"]]
            count = len(types) - types.count("float")
            cells.append(f"{whole:.4f}, {worst:.4f}; {count} of {len(types)}; {seconds:.0f} s")
        yield f"| {name.partition('/')[2]} | {' | '.join(cells)} |"


def cuda(folder: Path) -> Iterator[str]:
    for name, rows in GPU_ROWS.items():
        with torch.device("cuda"):
            module, inputs = workloads.seeded(workloads.WORKLOADS[name])
        module = module.eval().bfloat16()
        for row in [{}, *rows]:
            options = {**row, "calibration": [inputs] if row.get("calibration") else None}
            start = time.perf_counter()
            call = functools.partial(
                frit.compile(module, inputs, target="cuda", **options), *inputs
            )
            seconds = time.perf_counter() - start
            (own,) = timing.medians_in_turns({name: call}, torch.cuda.synchronize, 3, 0.3).values()
            yield f"| `{name}` | {row} | {own:,.0f} | {seconds:.0f} s |"
            del call


def main() -> None:
    parts = {part.__name__: part for part in (speed, minilm, budgets, cuda)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts)[:-1])
    names = parser.parse_args().parts
    print(timing.machine_name("cuda" if "cuda" in names else "cpu"))
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            for row in parts[name](Path(folder)):
                print(row, flush=True)


if __name__ == "__main__":
    main()
