"""The examples that are written in C++, built against the installed package."""

import re

import numpy as np
import pytest
from huggingface_hub import snapshot_download

import frit
import harness
import projects
from onnx_models import random_floats, relative_error

GPT2 = "openai-community/gpt2"
GPT2_REVISION = "607a30d783dfa663caf39e06633721c8d4cfcd7e"


@pytest.mark.full
def test_gpt2_matches_hugging_face(cmake_project):
    import torch
    from transformers import GPT2LMHeadModel

    files = ["config.json", "model.safetensors"]
    folder = snapshot_download(GPT2, revision=GPT2_REVISION, allow_patterns=files)
    published = f"{folder}/model.safetensors"
    project = cmake_project("gpt2")
    project.configure()
    project.build()

    theirs = GPT2LMHeadModel.from_pretrained(folder).eval()
    ours = frit.load(project.artifact("gpt2").folder, published)
    for length in [1, 70]:
        ids = np.random.default_rng(length).integers(0, 50257, length)
        with torch.no_grad():
            expected = theirs(torch.from_numpy(ids)[None]).logits[0].numpy()
        assert relative_error(ours.run({"ids": ids})["logits"], expected) < 1e-5

    prompt = [464, 3139, 286, 4881, 318]
    greedy = theirs.generate(torch.tensor([prompt]), max_new_tokens=8, do_sample=False)
    printed = project.run("continue", published, *prompt)
    assert [*prompt, *map(int, printed.split())] == greedy[0].tolist()


@pytest.mark.full
def test_users_layers_fuse_on_both_targets(cmake_project):
    project = cmake_project("layers")
    project.configure()
    project.build()
    for name in ["on_cpu", "on_cuda"]:
        layers = [kernel["layers"] for kernel in project.artifact(name).plan["kernels"]]
        assert layers == [["up", "snake"], ["gate", "smooth", "level"]]

    weights = {"up.weight": random_floats(256, 64) / 8, "up.bias": random_floats(256, seed=1)}
    x = random_floats(45, 64, seed=2)
    up = x.astype(float) @ weights["up.weight"].T + weights["up.bias"]
    gate = np.pad(1 / (1 + np.exp(-x.astype(float))), [(1, 1), (0, 0)], "edge")
    expected = {
        "y": up + np.sin(1.5 * up) ** 2 / 1.5,
        "envelope": np.log((gate[:-2] + 2 * gate[1:-1] + gate[2:]) / 4),
    }
    tolerances = {"on_cpu": 1e-6} | ({"on_cuda": 1e-2} if harness.has_gpu() else {})
    for name, tolerance in tolerances.items():
        outputs = frit.load(project.artifact(name).folder, weights).run({"x": x})
        for output, values in expected.items():
            assert relative_error(outputs[output], values) < tolerance

    folder = project.build_folder / "by hand"
    flags = ["-o", folder, "--plugin", project.build_folder / "libacme.so", "--dim", "time=45"]
    project.run("on_cpu_generator", *flags)
    by_hand = frit.load(folder, weights)
    assert relative_error(by_hand.run({"x": x})["y"], expected["y"]) < 1e-6
    with pytest.raises(frit.Error, match="45"):
        by_hand.run({"x": x[1:]})
    assert "--output is required" in projects.fails(project.build_folder / "on_cpu_generator")

    model = project.source / "model.cpp"
    model.write_text(model.read_text().replace("at_most(2)", "at_most(1)"))
    assert "launches 2 kernels" in project.build("on_cpu_artifact", runner=projects.fails)


@pytest.mark.full
def test_three_schedules_agree_and_are_timed(cmake_project):
    project = cmake_project("schedules")
    project.configure()
    project.build()
    report = project.run("compare")
    assert re.findall(r"(\w+) +[\d.]+ ms", report) == ["unfused", "fused", "tiled"]
