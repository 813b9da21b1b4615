"""Exports of well-known models match ONNX Runtime, in about as few kernels as the modules."""

import functools
import warnings

import numpy as np
import onnx
import pytest
import torch

import frit
from onnx_models import assert_like_oracle, oracle, relative_error
from torch_architectures import ARCHITECTURES, ENCODER, tokens
from torch_models import seeded

pytestmark = pytest.mark.full

WHOLE_MODEL_ERROR = 1e-4
EXPORTERS = ["dynamo", "torchscript"]


class Positional(torch.nn.Module):
    """Takes tensors in order, and gives the first output alone."""

    def __init__(self, module, names):
        super().__init__()
        self.module = module
        self.names = names

    def forward(self, *tensors):
        outputs = self.module(**dict(zip(self.names, tensors, strict=True)))
        return outputs if isinstance(outputs, torch.Tensor) else outputs[0]


def whisper_encoder():
    module, inputs = ARCHITECTURES["whisper"]()
    return module.encoder, {"input_features": inputs["input_features"]}


def mobilenet():
    """Its first five blocks, which have every kind of layer in it, and its head."""
    import torchvision

    module = seeded(torchvision.models.mobilenet_v3_small)
    module.features = module.features[:6]
    module.classifier[0] = seeded(lambda: torch.nn.Linear(40, 1024))
    return module, {"x": torch.randn(2, 3, 64, 64)}


MODELS = {name: ARCHITECTURES[name] for name in ("bert", "gpt2", "vit", "resnet")}
MODELS |= {"mobilenet": mobilenet, "whisper": whisper_encoder}


def export(module, inputs, exporter, folder, **options):
    path = folder / "model.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            dynamo=exporter == "dynamo",
            verbose=False,
            **options,
        )
    return path


@functools.cache
def through_pytorch(name):
    """The module, its inputs, and how many kernels it has."""
    module, inputs = MODELS[name]()
    module = Positional(module, list(inputs)).eval()
    return module, inputs, len(frit.compile(module, tuple(inputs.values())).plan["kernels"])


def arrays_of(tensors):
    return {name: tensor.numpy() for name, tensor in tensors.items()}


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", MODELS)
def test_export(name, exporter, tmp_path):
    module, inputs, kernels = through_pytorch(name)
    path = export(module, inputs, exporter, tmp_path)
    compiled = frit.compile(path)
    assert_like_oracle(compiled, path, arrays_of(inputs), WHOLE_MODEL_ERROR)
    print(f"{len(compiled.plan['kernels'])} kernels, and {kernels} through PyTorch")
    assert len(compiled.plan["kernels"]) <= 1.1 * kernels


def test_what_onnx_runtime_has_optimised(tmp_path):
    from onnxruntime.transformers.optimizer import optimize_model

    module, inputs, _ = through_pytorch("bert")
    path = tmp_path / "fused.onnx"
    plain = export(module, inputs, "torchscript", tmp_path)
    optimize_model(str(plain), "bert", opt_level=0).save_model_to_file(str(path))
    assert {"SkipLayerNormalization", "BiasGelu"} <= {n.op_type for n in onnx.load(path).graph.node}
    assert_like_oracle(frit.compile(path), path, arrays_of(inputs), WHOLE_MODEL_ERROR)


class CachingDecoder(torch.nn.Module):
    def __init__(self):
        import transformers

        super().__init__()
        config = transformers.GPT2Config(vocab_size=100, n_positions=64, **ENCODER)
        self.module = transformers.GPT2LMHeadModel(config)

    def forward(self, ids, mask, *past):
        import transformers

        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.module(ids, attention_mask=mask, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def test_gpt2_decodes_with_its_cache_as_state(tmp_path):
    parts = [f".{layer}.{role}" for layer in range(2) for role in ("key", "value")]
    inputs = {"input_ids": tokens(1, 3)["input_ids"], "attention_mask": torch.ones(1, 8).long()}
    inputs |= {f"past{part}": torch.randn(1, 2, 5, 64) for part in parts}
    axes = {"input_ids": {1: "new"}, "attention_mask": {1: "total"}}
    axes |= {f"past{part}": {2: "before"} for part in parts}
    names = ["logits", *(f"present{part}" for part in parts)]
    path = export(
        seeded(CachingDecoder),
        inputs,
        "torchscript",
        tmp_path,
        output_names=names,
        dynamic_axes=axes,
    )
    compiled = frit.compile(
        path, dims={"new": (1, 8), "before": (0, 32)}, state={"past": "present"}
    )
    assert compiled.plan["entries"][0]["inputs"][-1]["name"] == "attention_mask"
    expected = oracle(path)
    past = {f"past{part}": np.zeros((1, 2, 0, 64), np.float32) for part in parts}
    total = 0
    for new in (5, 1, 1, 8):
        total += new
        inputs = arrays_of(tokens(1, new)) | {"attention_mask": np.ones((1, total), np.int64)}
        wanted = expected(inputs | past)
        assert relative_error(compiled.run(inputs)["logits"], wanted["logits"]) < WHOLE_MODEL_ERROR
        past = {f"past{part}": wanted[f"present{part}"] for part in parts}
