"""Voices and detectors as people have them, at three sizes from one artifact."""

import wave

import numpy as np
import onnx
import pytest
import torch
from onnx import helper

import frit
import harness
import published
from onnx_models import assert_like_oracle, oracle, relative_error

pytestmark = pytest.mark.full
# These would take the shim hours.
ON_HARDWARE = pytest.mark.parametrize("target", ["cpu", "cuda"] if harness.has_gpu() else ["cpu"])

HELLO = [1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]


def test_piper(compile_model, tmp_path):
    model = published.piper(tmp_path)
    compiled = compile_model(model.path, dims=model.dims)
    for inputs in published.phonemes_without_noise(HELLO[:3]), *model.calls.values():
        if compiled.affords(inputs["input"].size * 1e9):
            assert_like_oracle(compiled, model.path, inputs, tolerance=1e-3)


def test_a_c_program_speaks(cmake_project, tmp_path):
    voice = published.piper(tmp_path).path
    project = cmake_project("speak")
    project.configure(VOICE=voice)
    project.build()
    project.run("speak", tmp_path / "hello.wav", *HELLO)
    with wave.open(str(tmp_path / "hello.wav")) as file:
        assert (file.getnchannels(), file.getframerate()) == (1, 22050)
        sound = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 2**15
    (calm,) = oracle(voice)(published.phonemes_without_noise(HELLO)).values()
    assert 0.5 < sound.size / calm.size < 2
    assert 0.3 < sound.std() / calm.std() < 3


def with_given_spectrum(model, name):
    """Kokoro's decoder reads the phases of a spectrum whose terms are often only rounding errors.

    So no two implementations give one waveform, nor ONNX Runtime at two levels of optimisation.
    """
    for node in model.graph.node:
        node.input[:] = ["fitted" if x == name else x for x in node.input]
    model.graph.input.append(
        helper.make_tensor_value_info("spectrum", onnx.TensorProto.FLOAT, ["n"])
    )
    model.graph.node.append(helper.make_node("Shape", [name], ["shape"]))
    model.graph.node.append(helper.make_node("Reshape", ["spectrum", "shape"], ["fitted"]))
    return model


@ON_HARDWARE
def test_kokoro(compile_model, tmp_path):
    model = published.kokoro(tmp_path)
    name = "/decoder/decoder/generator/Concat_3_output_0"
    proto = onnx.load(model.path)
    proto.graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
    expected_of = oracle(proto)
    dims = model.dims | {"size_encoder_Range": (1, 5000), "n": (1, 10**7)}
    compiled = compile_model(with_given_spectrum(proto, name), dims=dims)
    for inputs in model.calls.values():
        expected = expected_of(inputs)
        actual = compiled.run(inputs | {"spectrum": expected[name].ravel()})
        assert relative_error(actual["waveform"], expected["waveform"]) < 1e-4
        assert np.isfinite(actual[name]).all()
        # Its magnitudes are of sines of thousands of turns, in float32.
        assert relative_error(actual[name][:, :11], expected[name][:, :11]) < 1e-2


def share_found(actual, expected):
    """Scores that nearly tie may come in either order, or fall on either side of a cut."""
    scores, labels = (actual[name] - expected[name][:, None] for name in ("scores", "labels"))
    boxes = np.abs(actual["boxes"] - expected["boxes"][:, None]).max(2)
    return ((np.abs(scores) < 1e-3) & (labels == 0) & (boxes < 0.5)).any(1).mean()


@ON_HARDWARE
@pytest.mark.parametrize("make", [published.faster_rcnn, published.ssdlite])
def test_a_detector_with_its_post_processing(compile_model, make, tmp_path):
    model = make(tmp_path)
    compiled, expected_of = compile_model(model.path, dims=model.dims), oracle(model.path)
    for inputs in model.calls.values():
        actual, expected = compiled.run(inputs), expected_of(inputs)
        assert len(actual["scores"]) == len(expected["scores"]) > 10
        assert share_found(actual, expected) > 0.95


@ON_HARDWARE
@pytest.mark.parametrize("name", ["detr", "lstm_64"])
def test_an_export_at_three_sizes(compile_model, name, tmp_path):
    model = published.MODELS[name](tmp_path)
    compiled = compile_model(model.path, dims=model.dims)
    for inputs in model.calls.values():
        assert_like_oracle(compiled, model.path, inputs, tolerance=1e-4)


def test_detr_from_its_module():
    module = published.detr_module()
    axes = {"pixel_values": {2: "height", 3: "width"}}
    example = (torch.ones(1, 3, 224, 224),)
    compiled = frit.compile(module, example, dims=published.IMAGE_DIMS, dynamic_axes=axes)
    torch.manual_seed(0)
    for size in published.IMAGE_SIZES:
        pixels = torch.randn(1, 3, *size)
        with torch.no_grad():
            actual, expected = compiled(pixels), module(pixels)
        for name in "logits", "pred_boxes":
            assert relative_error(actual[name].numpy(), expected[name].numpy()) < 1e-4
