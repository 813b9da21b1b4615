"""`frit bench --kernels` and `--trace`."""

import json
import re
import shutil

import numpy as np
import pytest

import frit
import harness
from harness import run_frit

# Two equal products, after a lookup in a table of which it needs 6 rows.
MODEL = """frit 1
dim n 1..64
entry main {
  %ids = input i32[n] name="ids"
  %table = weight f32[5000, 32] name="table"
  %a = weight f32[32, 32] name="a"
  %b = weight f32[32, 32] name="b"
  %rows = reindex(%ids) i32[n, 32] indices=[$0]
  %x = gather(%table, %rows) axis=0 @"embed"
  %normal = softmax(%x) @"squash"
  %first = matmul(%normal, %a) @"the \\22first\\22"
  %second = matmul(%first, %b) @"second"
  %y = softmax(%second) @"last"
  output y = %y
}
"""


def bench(artifact, *flags):
    environment = harness.shim_run_environment() if artifact.where == "shim" else None
    return run_frit("bench", artifact.folder, "--dim", "n=6", *flags, environment=environment)


def test_kernels_are_timed_and_their_work_is_counted(compile_model, tmp_path):
    report = bench(compile_model(MODEL), "--kernels", "--trace", tmp_path / "trace.json")
    assert "with made-up weights" in report
    assert float(re.search(r"ceilings: (\S+) GB/s", report)[1]) > 0
    (product,) = re.findall(r"% +2 .* frit_kernel_matmul\w+ (\S+) (.*)", report)
    assert product == ("6x32x32", 'the "first"')

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    work = {event["name"]: (event["args"]["bytes"], event["args"]["flops"]) for event in events}
    assert work["embed"][0] == 4 * (6 + 2 * 6 * 32)
    assert work["second"] == (4 * (32 * 32 + 2 * 6 * 32), 2 * 6 * 32 * 32)
    ends = np.cumsum([event["dur"] for event in events])
    np.testing.assert_allclose([event["ts"] for event in events[1:]], ends[:-1])
    assert float(re.search(r"kernels sum to (\S+) us", report)[1]) == pytest.approx(
        ends[-1], abs=0.1
    )
    assert ends[-1] > 0


@pytest.mark.parametrize("target", ["cpu"])
def test_an_input_is_filled_with_one_value(compile_model):
    artifact = compile_model(MODEL)
    with pytest.raises(frit.Error, match="an index is out of range"):
        bench(artifact, "--fill", "ids=5000")
    with pytest.raises(frit.Error, match="there is no input 'id'"):
        bench(artifact, "--fill", "id=1")


@pytest.mark.parametrize("target", ["cpu"])
def test_a_plan_with_no_graphs_is_still_timed_whole(compile_model, tmp_path):
    folder = shutil.copytree(compile_model(MODEL).folder, tmp_path / "copy")
    plan = json.loads((folder / "plan.json").read_text())
    del plan["graphs"]
    (folder / "plan.json").write_text(json.dumps(plan))
    assert "median" in run_frit("bench", folder)
    with pytest.raises(frit.Error, match="does not describe the library's kernel"):
        run_frit("bench", folder, "--kernels")
