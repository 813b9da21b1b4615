"""`frit tune`."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest

import frit
import harness
import small_models
from harness import run_frit
from small_models import LINEAR, linear_weights, whole_numbers

SMALL = ["--size", "rows=48", "--candidates", "2"]


def outcomes(records):
    heading, *lines = records.with_suffix(".records.log").read_text().splitlines()
    assert json.loads(heading) == {"format": "frit-tuning-log", "version": 1}
    return [json.loads(line) for line in lines]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return small_models.save(tmp_path_factory.mktemp("tune"), LINEAR, linear_weights())


@pytest.fixture(scope="module")
def built(source):
    """A folder of one trial, with two candidates."""
    folder = source.parent / "trials"
    run_frit("tune", source, *SMALL, "--build", folder, "-o", source.parent / "unused.records")
    return folder


@pytest.mark.full
def test_an_interrupted_search_resumes_and_its_records_apply(source, tmp_path):
    records = tmp_path / "my.records"
    records.write_text("frit-records 1\n# mine\nlayer absent cuda rows=4\n")
    screen, terminal = pty.openpty()
    command = ["tune", source, *SMALL, "-o", records]
    with subprocess.Popen([harness.FRIT, *command], stderr=terminal) as process:
        while process.poll() is None and "kernel" not in records.read_text():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    assert re.search(rb"Tuning, in seconds \[.*\] \d+/60", os.read(screen, 4096))
    os.close(screen)
    os.close(terminal)
    earlier = outcomes(records)

    assert "frit_kernel_matmul_add_abs" in run_frit(*command, "--budget", "2")
    tried = outcomes(records)
    assert len(earlier) >= 3 and tried[: len(earlier)] == earlier
    assert len({json.dumps(outcome["settings"]) for outcome in tried}) == len(tried)
    assert [outcome for outcome in tried if "failure" in outcome] == []

    *kept, record = records.read_text().splitlines()
    assert kept == ["frit-records 2", "# mine", "layer absent cuda rows=4"]
    model = frit.compile(source, records=records)
    assert record.startswith(f"kernel {model.plan['kernels'][0]['symbol']} avx")
    x = whole_numbers(50, 8)
    np.testing.assert_array_equal(
        model.run({"x": x})["y"], small_models.linear(x, linear_weights())
    )


def test_the_fastest_by_a_margin_is_recorded(built, tmp_path):
    records = tmp_path / "my.records"
    run_frit("tune", built, "-o", records)
    heading = records.with_suffix(".records.log").read_text().partition("\n")[0]
    defaults, first, second = outcomes(records)
    for times, expected in [((50, 70), first), ((120, 70), second), ((99.5, 120), defaults)]:
        lines = [
            json.dumps(outcome | {"us": us, "default_us": 100})
            for outcome, us in zip((defaults, first, second), (100, *times), strict=True)
        ]
        records.with_suffix(".records.log").write_text("\n".join([heading, *lines, '{"cut sho']))
        run_frit("tune", built, "-o", records)
        (record,) = records.read_text().splitlines()[1:]
        settings = re.findall(r"(\w+)=(\d+)", record.partition("#")[0])
        assert {name: int(value) for name, value in settings} == expected["settings"]


# The sines of a row, for every row. Computing them again costs about what storing them would.
CLOSE = """frit 1
dim rows ROWS
entry main {
  %x = input f32[rows, 64] name="x"
  %s = input f32[64] name="s"
  %sine = sin(%s) @"wave"
  %sines = reindex(%sine) f32[rows, 64] indices=[$1]
  %y = multiply(%x, %sines)
  output y = %y
}
"""


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("rows", "kernels"), [("1..32", 1), ("1..512", 2)])
def test_a_close_call_is_timed_both_ways_and_its_record_applies(tmp_path, rows, kernels):
    source, records = (
        small_models.save(tmp_path, CLOSE.replace("ROWS", rows)),
        tmp_path / "a.records",
    )
    assert len(frit.compile(source).plan["kernels"]) == kernels
    command = ["tune", source, "--candidates=1", "-o", records]
    run_frit(*command, "--build", tmp_path / "trials")
    run_frit("tune", tmp_path / "trials", "-o", records)
    usual, other = (x for x in outcomes(records) if x["subject"].startswith("boundary"))
    assert other["settings"] == {"fused": kernels - 1} and other["us"] > 0

    # Whichever won here, the search goes on with the kernels of the one that the log has as faster.
    log = records.with_suffix(".records.log")
    lines = [json.dumps(usual), json.dumps(other | {"us": other["default_us"] / 2})]
    log.write_text("\n".join([log.read_text().partition("\n")[0], *lines]))
    run_frit(*command, "--build", tmp_path / "again")
    run_frit(*command, "--budget=1")
    assert records.read_text().startswith("frit-records 2\n")
    model = frit.compile(source, records=records)
    symbols = {kernel["symbol"] for kernel in model.plan["kernels"]}
    assert len(symbols) == 3 - kernels
    tried = {json.loads(path.read_text())["kernel"] for path in tmp_path.glob("again/*/trial.json")}
    assert tried <= symbols
    x, s = whole_numbers(7, 64), whole_numbers(64)
    np.testing.assert_allclose(model.run({"x": x, "s": s})["y"], x * np.sin(s), rtol=1e-6)

    for old, new, message in [("records 2", "records 1", "'kernel' or"), ("fused", "rows", "only")]:
        (tmp_path / "bad.records").write_text(records.read_text().replace(old, new))
        with pytest.raises(frit.Error, match=message):
            frit.compile(source, records=tmp_path / "bad.records")


# Two products read the same prologue.
SHARED = """frit 1
entry main {
  %x = input f32[ROWS, 256] name="x"
  %a = input f32[256, 64] name="a"
  %b = input f32[256, 128] name="b"
  %wave = sin(%x)
  %first = matmul(%wave, %a)
  %second = matmul(%wave, %b)
  output first = %first
  output second = %second
}
"""


@pytest.mark.full
@pytest.mark.parametrize(("target", "rows"), [("cpu", "2"), ("cuda", "256")])
def test_a_value_with_two_readers_is_right_both_ways(compile_model, target, rows, tmp_path):
    source, records = (
        small_models.save(tmp_path, SHARED.replace("ROWS", rows)),
        tmp_path / "a.records",
    )
    on_shim = target == "cuda" and not harness.has_gpu()
    flags = ["--target", target, *["--arch=sm_80"] * on_shim, "--candidates=1", "-o", records]
    building = harness.shim_compile_environment() if on_shim else None
    run_frit("tune", source, *flags, "--build", tmp_path / "trials", environment=building)
    (trial,) = (x for x in tmp_path.glob("trials/*/trial.json") if "_boundary_" in x.read_text())
    (tmp_path / "one").mkdir()
    trial.parent.rename(tmp_path / "one/0001")
    timing = harness.shim_run_environment() if on_shim else None
    run_frit("tune", tmp_path / "one", "-o", records, environment=timing)
    assert [outcome["us"] > 0 for outcome in outcomes(records)] == [True, True]

    subject = " ".join(records.read_text().splitlines()[1].split()[:2])
    x, a, b = whole_numbers(int(rows), 256), whole_numbers(256, 64), whole_numbers(256, 128)
    for fused in (0, 1):
        records.write_text(f"frit-records 2\n{subject} fused={fused}\n")
        model = compile_model(source, records=records)
        assert len(model.plan["kernels"]) == 3 - fused
        outputs = model.run({"x": x, "a": a, "b": b})
        np.testing.assert_allclose(outputs["first"], np.sin(x) @ a, atol=1e-3)
        np.testing.assert_allclose(outputs["second"], np.sin(x) @ b, atol=1e-3)


def library_that(statement, path):
    code = f"#include <unistd.h>\n__attribute__((constructor)) void start() {{ {statement}; }}"
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", path], input=code.encode(), check=True)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("__builtin_trap()", "Illegal instruction"), ("pause()", "Alarm clock"), (None, "is wrong")],
)
def test_a_bad_candidate_is_logged_and_the_next_is_timed(built, tmp_path, fault, reason):
    trials = shutil.copytree(built, tmp_path / "trials")
    if fault:
        library_that(fault, trials / "0001/lib1.so")
    else:
        other = small_models.save(tmp_path, LINEAR.replace("abs", "negate"))
        run_frit(
            "tune", other, *SMALL[:3], "1", "--build", tmp_path / "other", "-o", tmp_path / "x"
        )
        shutil.copy(tmp_path / "other/0001/lib0.so", trials / "0001/lib1.so")
    run_frit("tune", trials, "-o", tmp_path / "my.records", "--patience", "2")
    _, bad, good = outcomes(tmp_path / "my.records")
    assert reason in bad["failure"] and "us" not in bad
    assert good["us"] > 0


def test_a_machine_that_cannot_run_the_defaults_blames_no_candidate(built, tmp_path):
    trials = shutil.copytree(built, tmp_path / "trials")
    (trials / "0001/lib0.so").write_text("not a library")
    with pytest.raises(frit.Error, match="cannot time frit_kernel_matmul"):
        run_frit("tune", trials, "-o", tmp_path / "my.records")
    assert outcomes(tmp_path / "my.records") == []


def test_wrong_requests_are_refused(source, built, tmp_path):
    for flags, message in [
        ([source, "-o", source], "records start with the line"),
        ([source, "--size", "columns=3", "-o", tmp_path / "a"], "no dimension 'columns'"),
        ([source, "--size", "rows=0", "-o", tmp_path / "a"], "outside its range"),
        ([source, "--arch", "avx2,avx512", "-o", tmp_path / "a"], "one architecture at a time"),
        ([source, "--build", built, "-o", tmp_path / "a"], "is not empty"),
        ([tmp_path, "-o", tmp_path / "a"], "holds no candidates"),
    ]:
        with pytest.raises(frit.Error, match=message):
            run_frit("tune", *flags)
    assert source.read_text() == LINEAR
