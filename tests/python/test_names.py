"""Names from a model stay text wherever they go, and profilers show them."""

import json
import re
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import harness
import small_models
from harness import run_frit
from test_c_programs import PROGRAMS, run
from test_explain_page import Page

# It would end a string, a comment or an element of each language, and then break what follows.
HOSTILE = '"\'*/ \\\n#error x\n%s{0}</title></pre><script>)" ${HOME}`id`;??/ é\U0001f600\\'


def quoted(name):
    return '"' + "".join(f"\\{byte:02x}" for byte in name.encode()) + '"'


def with_every_name(name):
    return """frit 1
dim NAME 1..4096
entry NAME {
  %x = input f32[NAME, 8] name=NAME
  %w = weight f32[8, 8] name=NAME
  %rows = softmax(%x) @NAME
  %y = matmul(%rows, %w) @NAME
  output NAME = %y
}
""".replace("NAME", quoted(name))


def test_a_hostile_name_stays_text(compile_model, tmp_path):
    weight = small_models.whole_numbers(8, 8)
    source = small_models.save(tmp_path, with_every_name(HOSTILE), {HOSTILE: weight})
    model = compile_model(source, dump=tmp_path / "dump")

    (entry,) = model.plan["entries"]
    ports = [entry, *entry["inputs"], *entry["outputs"], *model.plan["weights"]]
    assert [port["name"] for port in ports] == [HOSTILE] * 4 and list(entry["dims"]) == [HOSTILE]
    assert all(kernel["layers"] == [HOSTILE] for kernel in model.plan["kernels"])

    run("cc", "-fsyntax-only", "-Wall", "-Werror", "-std=c99", "-x", "c", model.folder / "model.h")
    assert not [path for path in tmp_path.rglob("*.cu") if "#error x" in path.read_text()]

    run_frit("explain", model.folder, "--html", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert HOSTILE in page.text and "script" not in dict(page.elements)

    environment = harness.shim_run_environment() if model.where == "shim" else None
    np.save(tmp_path / "x.npy", np.zeros((3, 8), np.float32))
    flags = ["--input", f"{HOSTILE}={tmp_path / 'x.npy'}", "-o", tmp_path / "results"]
    run_frit("run", model.folder, *flags, environment=environment)
    (result,) = (tmp_path / "results").iterdir()
    np.testing.assert_array_equal(np.load(result), np.tile(weight.mean(0), (3, 1)))


def test_a_hostile_name_stays_text_in_a_trace(tmp_path):
    folder = small_models.build(tmp_path, with_every_name(HOSTILE))
    run_frit("bench", folder, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == [HOSTILE] * 2


TWICE = """frit 1
dim n 1..4096
entry main {
  %0 = input f32[n, 16] name="x"
  %1 = softmax(%0) @"block.1.part7/first one"
  %2 = rms_norm(%1) epsilon=1e-5 @"middle"
  %3 = softmax(%2) @"block.12.part7/first one"
  %4 = rms_norm(%3) epsilon=1e-5 @"last"
  output y = %4
}
"""


@pytest.mark.parametrize("target", ["cpu"])
def test_each_function_of_a_kernel_has_its_layers_in_its_symbol(compile_model):
    model = compile_model(TWICE)
    assert len({kernel["symbol"] for kernel in model.plan["kernels"]}) == 2
    names = re.findall(r" t (frit_kernel_\S+)", run("nm", model.folder / "libmodel.so"))
    labels = {re.sub(r"_[0-9a-f]{12}(\[.*\]).*", r"\1", name) for name in names}
    assert labels == {
        "frit_kernel_softmax[block.*.part7/first_one]",
        "frit_kernel_rms_norm[middle,last]",
    }


@pytest.mark.parametrize("target", ["cuda"])
def test_each_launch_is_in_a_range_of_its_layers(compile_model, tmp_path):
    model = compile_model(TWICE)
    (header,) = Path(sysconfig.get_path("purelib")).glob("nvidia/*/include/nvtx3/nvToolsExt.h")
    profiler = tmp_path / "profiler.so"
    run("cc", "-shared", "-fPIC", f"-I{header.parents[1]}", PROGRAMS / "profiler.c", "-o", profiler)
    environment = harness.shim_run_environment() if model.where == "shim" else {}
    environment["NVTX_INJECTION64_PATH"] = str(profiler)
    lines = run_frit("bench", model.folder, environment=environment).splitlines()

    layers = ["block.1.part7/first one", "middle", "block.12.part7/first one", "last"]
    one_call = [line for layer in layers for line in (f"push {layer}", "pop")]
    assert lines[: 5 * len(one_call)] == 5 * one_call
