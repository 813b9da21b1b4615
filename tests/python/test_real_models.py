"""Models that nobody here wrote, against ONNX Runtime."""

import re
import subprocess
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

from onnx_models import cuda_if_full, oracle, random_floats, relative_error

WHOLE_MODEL_ERROR = 1e-4
MINILM = "Xenova/all-MiniLM-L6-v2"
MINILM_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
MINILM_DIMS = {"batch_size": (1, 32), "sequence_length": (1, 512)}
MINILM_WORK = 1.1e7  # multiply-adds a token
EXPORTERS = ["dynamo", "torchscript"]


def encoder_inputs(batch, length, vocabulary):
    """The first row is full, and the others are padded."""
    generator = np.random.default_rng(0)
    lengths = np.append(length, generator.integers(1, length + 1, batch - 1))
    return {
        "input_ids": generator.integers(0, vocabulary, (batch, length)),
        "attention_mask": (np.arange(length) < lengths[:, None]).astype(np.int64),
        "token_type_ids": generator.integers(0, 2, (batch, length)),
    }


def assert_matches(compiled, path, inputs, rows_at_once=4):
    """The oracle stores every score matrix, so it takes a large batch in parts."""
    expected = oracle(path)
    batch = len(next(iter(inputs.values())))
    parts = [
        expected({name: values[start : start + rows_at_once] for name, values in inputs.items()})
        for start in range(0, batch, rows_at_once)
    ]
    outputs = compiled.run(inputs)
    assert list(outputs) == list(parts[0])
    for name, actual in outputs.items():
        whole = np.concatenate([part[name] for part in parts])
        assert relative_error(actual, whole) < WHOLE_MODEL_ERROR


@pytest.fixture
def minilm_path():
    return Path(hf_hub_download(MINILM, "onnx/model.onnx", revision=MINILM_REVISION))


@pytest.fixture
def minilm(compile_model, minilm_path):
    return compile_model(minilm_path, dims=MINILM_DIMS)


def needed_libraries(library):
    section = subprocess.run(["readelf", "-d", library], capture_output=True, text=True, check=True)
    return set(re.findall(r"\(NEEDED\).*\[(.+?)\.so", section.stdout))


@cuda_if_full
def test_minilm(minilm, minilm_path, target):
    assert len(minilm.plan["kernels"]) <= 50
    if target == "cpu":
        library = minilm.folder / "libmodel.so"
        assert library.stat().st_size < 2_000_000
        system = {"libc", "libm", "libstdc++", "libgcc_s", "libgomp", "ld-linux-x86-64"}
        assert {"libc"} <= needed_libraries(library) <= system
    for batch, length in [(1, 1), (3, 37)]:
        assert_matches(minilm, minilm_path, encoder_inputs(batch, length, 30522))


@pytest.mark.full
def test_minilm_at_its_largest(minilm, minilm_path):
    if not minilm.affords(32 * 512 * MINILM_WORK):
        pytest.skip("16,384 tokens are too many for the CUDA shim")
    assert_matches(minilm, minilm_path, encoder_inputs(32, 512, 30522))


def minilm_module(path):
    """The model of `transformers`, with the ONNX file's weights."""
    import torch
    import transformers

    graph = onnx.load(path).graph
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    # The export transposed each linear layer's weight, and left its name only in that of the node.
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights:
            layer = node.name.strip("/").removesuffix("/MatMul").replace("/", ".")
            weights[f"{layer}.weight"] = weights[node.input[1]].T
    config = hf_hub_download(MINILM, "config.json", revision=MINILM_REVISION)
    module = transformers.BertModel(
        transformers.BertConfig.from_json_file(config), add_pooling_layer=False
    )
    module.load_state_dict({name: torch.tensor(weights[name]) for name in module.state_dict()})
    return module.eval().requires_grad_(False)


@pytest.mark.full
@pytest.mark.parametrize("precision", ["tf32", "bf16", "f16"])
def test_minilm_in_a_narrow_precision(compile_model, minilm_path, target, precision, request):
    import torch

    compiled = compile_model(minilm_path, dims=MINILM_DIMS, precision=precision)
    # Beside the shim, eager is on a CPU, which has no tf32. float16 has the same fraction.
    tf32 = torch.float16 if compiled.where == "shim" else torch.float32
    dtype = {"tf32": tf32, "bf16": torch.bfloat16, "f16": torch.float16}[precision]
    module = minilm_module(minilm_path).to(dtype)
    torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    request.addfinalizer(lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", False))
    # Eager's 16-bit matmuls would take minutes on a CPU at the largest shape.
    takes_largest = target == "cuda" and compiled.affords(32 * 512 * MINILM_WORK)
    device = target if compiled.where == "here" else "cpu"
    for batch, length in [(1, 1), (3, 37), (32, 512)][: 3 if takes_largest else 2]:
        inputs = encoder_inputs(batch, length, 30522)
        actual = compiled.run(inputs)["last_hidden_state"]
        expected = oracle(minilm_path)(inputs)["last_hidden_state"]
        tensors = {name: torch.from_numpy(values).to(device) for name, values in inputs.items()}
        eager = module.to(device)(**tensors).last_hidden_state.float().cpu().numpy()
        # Where eager keeps tf32 in float32, float32's own bound applies.
        bound = max(1.5 * relative_error(eager, expected), WHOLE_MODEL_ERROR)
        assert relative_error(actual, expected) <= bound


def export(module, inputs, axes, exporter, folder):
    """`axes` names the dynamic axes, which are the same in each of `inputs`."""
    import torch

    path = folder / "model.onnx"
    arguments = tuple(map(torch.from_numpy, inputs.values()))
    # Left to itself, each exporter would fold the batch norms before Frit saw them.
    if exporter == "dynamo":
        options = {"dynamo": True, "dynamic_shapes": (axes,) * len(inputs), "optimize": False}
    else:
        options = {"dynamo": False, "dynamic_axes": dict.fromkeys(inputs, axes)}
        options["do_constant_folding"] = False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(), arguments, path, input_names=list(inputs), verbose=False, **options
        )
    return path


@pytest.mark.full
@pytest.mark.parametrize("exporter", EXPORTERS)
def test_resnet18(compile_model, exporter, tmp_path):
    import timm

    module = timm.create_model("resnet18.a1_in1k", pretrained=True)
    axes = {0: "batch"}
    path = export(module, {"x": random_floats(2, 3, 224, 224)}, axes, exporter, tmp_path)
    ops = Counter(node.op_type for node in onnx.load(path, load_external_data=False).graph.node)
    assert ops["BatchNormalization"] == ops["Conv"] == 20

    compiled = compile_model(path, dims={"batch": (1, 8)})
    kernels = compiled.plan["kernels"]
    assert Counter(kernel["kind"] for kernel in kernels)["convolution"] == 20
    for kernel in kernels:
        is_apart = kernel["kind"] == "pointwise"
        assert not (is_apart and {"add", "multiply", "maximum"} & set(kernel["ops"])), kernel
    batch = 1 if compiled.where == "shim" else 3
    assert_matches(compiled, path, {"x": random_floats(batch, 3, 224, 224)})


def seeded_bert(attention):
    import torch
    import transformers

    class Encoder(torch.nn.Module):
        def __init__(self, config):
            super().__init__()
            self.bert = transformers.BertModel(config)

        def forward(self, input_ids, attention_mask, token_type_ids):
            outputs = self.bert(
                input_ids=input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids
            )
            return outputs.last_hidden_state, outputs.pooler_output

    config = transformers.BertConfig(
        vocab_size=99,
        hidden_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=96,
        max_position_embeddings=64,
        attn_implementation=attention,
    )
    torch.manual_seed(0)
    module = Encoder(config)
    # Zero biases and unit scales would hide faults.
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return module


@pytest.mark.full
@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_bert(compile_model, exporter, attention, tmp_path):
    axes = {0: "batch", 1: "seq"}
    path = export(seeded_bert(attention), encoder_inputs(2, 9, 99), axes, exporter, tmp_path)
    compiled = compile_model(path, dims={"batch": (1, 8), "seq": (1, 64)})
    assert Counter(kernel["kind"] for kernel in compiled.plan["kernels"])["attention"] == 2
    for batch, length in [(1, 1), (3, 37)]:
        assert_matches(compiled, path, encoder_inputs(batch, length, 99))
