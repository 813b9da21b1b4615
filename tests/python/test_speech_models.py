"""Published voices, whose lengths the data decide, against ONNX Runtime."""

import wave
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnx import helper

from onnx_models import assert_like_oracle, oracle, relative_error

pytestmark = pytest.mark.full

HELLO = [1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]


@pytest.fixture
def piper():
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    revision = "787e2bde51f316fdd6727dbe37b765f37c766413"
    return Path(hf_hub_download("rhasspy/piper-voices", file, revision=revision))


@pytest.fixture
def kokoro():
    repository = "onnx-community/Kokoro-82M-v1.0-ONNX"
    revision = "1939ad2a8e416c0acfeecc08a694d14ef25f2231"
    return Path(hf_hub_download(repository, "onnx/model.onnx", revision=revision))


def without_noise(ids):
    return {
        "input": np.int64([ids]),
        "input_lengths": np.int64([len(ids)]),
        "scales": np.float32([0, 1, 0]),
    }


def test_piper(compile_model, piper):
    dims = {"batch_size": 1, "phonemes": (1, 1024), "size_Range": (1, 8192)}
    compiled = compile_model(piper, dims=dims)
    for ids in HELLO[:3], HELLO, HELLO * 9:
        if compiled.affords(len(ids) * 1e8):
            assert_like_oracle(compiled, piper, without_noise(ids), tolerance=1e-3)


def test_a_c_program_speaks(cmake_project, piper, tmp_path):
    project = cmake_project("speak")
    project.configure(VOICE=piper)
    project.build()
    project.run("speak", tmp_path / "hello.wav", *HELLO)
    with wave.open(str(tmp_path / "hello.wav")) as file:
        assert (file.getnchannels(), file.getframerate()) == (1, 22050)
        sound = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 2**15
    (calm,) = oracle(piper)(without_noise(HELLO)).values()
    assert 0.5 < sound.size / calm.size < 2
    assert 0.3 < sound.std() / calm.std() < 3


def with_given_phases(model, name):
    """Kokoro's decoder reads the phases of a spectrum whose terms are often only rounding errors.

    So no two implementations give one waveform, nor ONNX Runtime at two levels of optimisation.
    """
    for node in model.graph.node:
        node.input[:] = ["fitted" if x == name else x for x in node.input]
    model.graph.input.append(helper.make_tensor_value_info("phases", onnx.TensorProto.FLOAT, ["n"]))
    model.graph.node.append(helper.make_node("Shape", [name], ["shape"]))
    model.graph.node.append(helper.make_node("Reshape", ["phases", "shape"], ["fitted"]))
    return model


@pytest.mark.parametrize("target", ["cpu"])
def test_kokoro(compile_model, kokoro):
    phases = "/decoder/decoder/generator/Where_1_output_0"
    model = onnx.load(kokoro)
    model.graph.output.append(helper.make_tensor_value_info(phases, onnx.TensorProto.FLOAT, None))
    expected_of = oracle(model)
    dims = {"sequence_length": (3, 512), "size_encoder_Range": (1, 5000), "n": (1, 10**7)}
    compiled = compile_model(with_given_phases(model, phases), dims=dims)
    generator = np.random.default_rng(0)
    for length in 6, 20, 45:
        inputs = {
            "input_ids": np.int64([[0, *generator.integers(43, 130, length), 0]]),
            "style": np.float32(generator.normal(0, 0.15, (1, 256))),
            "speed": np.float32([1]),
        }
        expected = expected_of(inputs)
        actual = compiled.run(inputs | {"phases": expected[phases].ravel()})
        assert relative_error(actual["waveform"], expected["waveform"]) < 1e-3
        assert np.isfinite(actual[phases]).all()
