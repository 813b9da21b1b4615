"""`frit bench`."""

import json
import os
import re
import subprocess
import time

import numpy as np
import pytest

import frit
import harness
import small_models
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


def test_a_models_file_is_timed_and_leaves_nothing(tmp_path):
    source = small_models.save(tmp_path, MODEL)
    (scratch := tmp_path / "scratch").mkdir()
    environment = {"TMPDIR": str(scratch), "OMP_NUM_THREADS": "3"}
    report = run_frit("bench", source, environment=environment)
    assert "on 3 threads" in report and "ids: i32[64]" in report
    median, rate = map(float, re.search(r"median (\S+) .*\n(\S+) calls a second", report).groups())
    assert 1e6 / rate == pytest.approx(median, rel=0.01, abs=0.1)
    assert list(scratch.iterdir()) == []


def test_json_has_the_call_and_its_kernels(tmp_path):
    flags = ["--dim", "n=6", "--threads=1", "--kernels", "--json", "--trace", tmp_path / "trace"]
    found = json.loads(run_frit("bench", small_models.save(tmp_path, MODEL), *flags))
    assert (found["threads"], found["inputs"]) == (1, {"ids": {"type": "i32", "shape": [6]}})
    assert found["calls_per_second"] == pytest.approx(1e6 / found["median_us"])
    assert found["fastest_us"] <= found["median_us"] <= found["p90_us"]
    (gemm,) = (kernel for kernel in found["kernels"] if kernel["shape"] == "6x32x32")
    ceilings = found["ceilings"]
    floors = [
        gemm["bytes"] / ceilings["bytes_per_us"],
        gemm["flops"] / ceilings["flops_per_us"]["f32"],
    ]
    assert (gemm["count"], gemm["floor_us"]) == (2, pytest.approx(max(floors)))
    assert all(
        kernel["slow"] == (kernel["floor_us"] < kernel["us"] / 5) for kernel in found["kernels"]
    )


def test_a_kernel_far_from_its_roofline_is_marked(tmp_path):
    # No call is as quick as moving 8 bytes.
    text = 'frit 1\nentry main {\n%x = input f32[1] name="x"\n%y = sin(%x)\noutput y = %y\n}'
    report = run_frit("bench", small_models.save(tmp_path, text), "--kernels", "--threads=1")
    assert re.search(r"%! \w+ +frit_kernel_sin", report)
    assert "under a fifth of the roofline: 1 kernel, with 100% of the time" in report


def test_threads_are_those_asked_for(tmp_path):
    artifact = small_models.build(tmp_path, small_models.CHAIN)
    for threads in (1, 3):
        command = [harness.FRIT, "bench", artifact, "--dim=n=256", f"--threads={threads}"]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
            seen = set()
            while process.poll() is None:
                seen.add(len(os.listdir(f"/proc/{process.pid}/task")))
                time.sleep(0.02)
        assert max(seen) == threads
