"""examples/generate, built and run as docs/generation.md says."""

import runpy
import subprocess

import pytest
import torch

from harness import ROOT

EXAMPLE = ROOT / "examples" / "generate"


@pytest.mark.full
def test_64_greedy_tokens_are_those_of_hugging_face(tmp_path):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    export = runpy.run_path(EXAMPLE / "export.py")
    export["main"](tmp_path)
    program = tmp_path / "generate"
    build = ["c++", "-std=c++20", "-O2", "-I", tmp_path, EXAMPLE / "generate.cpp"]
    subprocess.run([*build, tmp_path / "libchat.a", "-lgomp", "-o", program], check=True)
    prompt = (tmp_path / "prompt.txt").read_text()
    result = subprocess.run(
        [program, tmp_path, "64"], input=prompt, capture_output=True, text=True, check=True
    )

    model = AutoModelForCausalLM.from_pretrained(export["REPOSITORY"], dtype=torch.float32)
    ids = torch.tensor([[int(token) for token in prompt.split()]])
    expected = model.generate(ids, max_new_tokens=64, do_sample=False)[0, ids.shape[1] :].tolist()
    assert len(expected) == 64
    assert [int(token) for token in result.stderr.split()] == expected
    tokenizer = AutoTokenizer.from_pretrained(export["REPOSITORY"])
    assert result.stdout == tokenizer.decode(expected) + "\n"
