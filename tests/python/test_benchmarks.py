"""The benchmark's bookkeeping, and one small run of it."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest
import torch

import cell
import draws
import floors
import gpu_lock
import harness
import report
import results
import rows
import train_step
import workloads


def run_of(name, machine="a card", **rows):
    cells = {
        row: {
            system: {"run": name, "failure" if time is None else "microseconds": time or "broken"}
            for system, time in times.items()
        }
        for row, times in rows.items()
    }
    return results.new("workloads", "cuda") | {"machine": machine, "rows": cells}


FIRST = run_of(
    "first",
    chain={"frit": 50, "eager": 300, "compile": 100},
    bert_b1={"frit": 800, "frit-captured": 1, "eager": 400, "compile": None},
)


def test_a_ratio_is_against_the_fastest_peer_and_a_loss_is_shown():
    table = report.section(FIRST)
    assert "| `chain` | **50.0** |  | 300 | 100 | 2.00 | 0.98, met |" in table
    assert "| `bert_b1` | 800 | 1.0 | **400** | failed | 0.50 | 1.3, missed |" in table


def test_merging_keeps_peers_times_and_marks_mixed_ratios():
    later = run_of("later", chain={"frit": 25, "compile": None}, bert_b1={"frit": None})
    table = report.section(results.merge(FIRST, later))
    assert "| 300 | 100 | 4.00 † |" in table
    assert "| `bert_b1` | failed |" in table
    with pytest.raises(ValueError, match="cannot be merged"):
        results.merge(FIRST, run_of("later", machine="another card"))


def test_other_ways_to_run_frit_are_set_against_its_own_time():
    found = run_of(
        "first",
        bert_b1={"frit": 200, "frit-dynamic": 220, "eager": 400},
        bert_b32={"frit": 100, "frit-dynamic": 120},
        decode_1b={"frit": 800, "frit-early": None},
    )
    table = report.section(found)
    assert "| `bert_b1` | **200** | 400 | 2.00 |" in table
    assert "sequence 1..512 | 220 | 110.0% | under 115%, met |" in table
    assert "| 120 | 120.0% | under 115%, missed |" in table
    assert "| `decode_1b` at position 32, not 1,023 | failed |" in table
    assert results.has_frit_failed(found)
    assert not results.has_frit_failed(FIRST)


def test_a_row_with_no_peers_shows_only_beside_its_other_artifacts():
    found = run_of(
        "first",
        minilm_b1_s16={"frit": 100, "frit-dynamic": 112},
        decode_135m={"frit": 200, "frit-bf16": 110, "eager": 500},
    )
    table = report.section(found | {"target": "cpu"})
    assert "| `minilm_b1_s16` |" not in table
    assert "sequence 1..512 | 112 | 112.0% | under 110%, missed |" in table
    assert "| `decode_135m` in `bf16` | 110 | 55.0% | under 59%, met |" in table


def test_training_is_set_against_eager_too_with_its_memory():
    found = run_of("first", train_bert={"frit": 100, "eager": 125, "compile": 110})
    for item, megabytes in zip(found["rows"]["train_bert"].values(), (9, 8, 7), strict=True):
        item["peak_bytes"] = megabytes * 10**6
    table = report.section(found)
    assert "| `train_bert` | **100** | 125 | 110 | 1.10 | 1, met |" in table
    assert "| `train_bert` | 1.25 | 1.3, missed | 9 | 8 | 7 |" in table


@pytest.mark.full
def test_a_step_of_training_is_checked_and_weighed(monkeypatch):
    monkeypatch.setitem(train_step.WORKLOADS, "train_minilm", lambda: train_step.bert(2, 1, 24))
    row = rows.row_named("cpu", "train_minilm")
    facts = train_step.prepare("frit", row, "cpu").facts
    assert 0 < facts["error"] <= facts["allowed_error"]
    trainer = train_step.Trainer(row, "cpu")
    weights = sum(x.nbytes for x in trainer.model.parameters())
    # The weights, their gradients and two moments.
    assert facts["peak_bytes"] > 4 * weights
    with pytest.raises(ValueError, match="wrong output"):
        train_step.check_gradients(trainer, 0 * trainer.gradients(trainer.model))


def test_threads_have_a_table_of_their_own():
    found = run_of("first", **{"bert_b1@4": {"frit": 100, "onnxruntime": 150}})
    table = report.section(found | {"target": "cpu", "suite": "threads"})
    assert table.endswith("| `bert_b1@4` | **100** | 150 | 1.50 | 1, met |\n")
    row = rows.row_named("cpu", "bert_b1@4", "threads")
    assert (row.workload, row.threads) == ("bert_b1", 4)


def test_sharers_who_overlap_do_not_keep_the_gpu_from_one_who_goes_alone(tmp_path, monkeypatch):
    monkeypatch.setenv(gpu_lock.VARIABLE, str(tmp_path))
    share = "import gpu_lock, time\nwhile True:\n with gpu_lock.turn(False):"
    share += " print(flush=True); time.sleep(0.1)"
    sharers = []
    try:
        for _ in range(3):
            command, folder = [sys.executable, "-c", share], os.path.dirname(gpu_lock.__file__)
            sharers.append(subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE))
            assert sharers[-1].stdout.readline()
            time.sleep(0.03)
        with gpu_lock.turn_if_free(seconds=10) as has_turn:
            assert has_turn
    finally:
        for sharer in sharers:
            with sharer:
                sharer.kill()


def test_a_prefill_leaves_what_steps_of_decoding_do():
    sizes = (2, 32, 4, 2, 48, 50)
    prefill, (tokens,) = workloads.seeded(lambda: workloads.prefill(*sizes))
    step, _ = workloads.seeded(lambda: workloads.decode(*sizes))
    step.load_state_dict(prefill.state_dict())
    with torch.no_grad():
        scores = [step(tokens[:, [n]], torch.tensor([n])) for n in range(5)]
        torch.testing.assert_close(prefill(tokens[:, :5]), scores[-1][0])
    torch.testing.assert_close(prefill.state_dict(), step.state_dict())


@pytest.mark.full
@pytest.mark.parametrize(
    ("row", "system", "names"),
    [
        ("decode_1b", "frit", ["frit-early", "frit"]),
        ("prefill_1b", "frit", ["frit"]),
        ("bert_b1", "frit-dynamic", ["frit-dynamic"]),
        ("bert_varying", "frit", ["frit"]),
    ],
)
def test_a_gpu_s_rows_get_ready_at_a_small_size(row, system, names, monkeypatch, tmp_path):
    small = {
        "decode_1b": lambda: workloads.decode(1, 32, 4, 2, 48, 50),
        "prefill_1b": lambda: workloads.prefill(1, 32, 4, 2, 48, 50),
        "bert_b1": lambda: workloads.bert(1, layers=1, dim=24),
        "bert_b32": lambda: workloads.bert(32, layers=1, dim=24),
    }
    monkeypatch.setattr(cell, "WORKLOADS", small)
    monkeypatch.setitem(rows.ROWS, "cpu", rows.ROWS["cuda"])
    options = argparse.Namespace(target="cpu", suite="workloads", artifacts=tmp_path, systems=names)
    options.compile_only = options.arch = options.records = None
    with torch.no_grad():
        prepared = cell.prepare(row, system, options)
    assert list(prepared) == names
    for item in prepared.values():
        assert 0 < item.facts["error"] <= item.facts["allowed_error"]
        assert item.calls == (96 if row == "bert_varying" else 1)
        assert min(cell.sample(item, "cpu", 0)) > 0


def test_publishing_writes_the_table_and_the_chart(tmp_path):
    (tmp_path / "docs").mkdir()
    shutil.copy(harness.ROOT / "docs/performance.md", tmp_path / "docs")
    report.publish([FIRST], tmp_path)
    assert report.section(FIRST) in (tmp_path / "docs/performance.md").read_text()
    bars = ElementTree.parse(tmp_path / "docs/speed.svg").findall("{*}rect[@class]")
    assert [(bar.get("class"), bar.get("width")) for bar in bars] == [
        ("win", "110"),
        ("loss", "110"),
    ]


def test_the_published_tables_are_those_of_the_published_results():
    page = (harness.ROOT / "docs/performance.md").read_text()
    for name, table in re.findall(r"<!-- (\S+) -->\n(.*?)<!-- end -->", page, re.DOTALL):
        file = harness.ROOT / "benchmarks/results" / f"{name}.json"
        assert table == (
            report.section(results.read(file)) if file.exists() else "Not measured yet.\n"
        )


@pytest.mark.full
def test_a_run_times_what_it_can_and_reports_the_rest(tmp_path):
    (tmp_path / "matmul_softmax").mkdir()
    (tmp_path / "matmul_softmax/plan.json").write_text("not a plan")
    command = [sys.executable, harness.ROOT / "benchmarks/run.py", "--artifacts", tmp_path]
    command += ["--rows", "linear_relu", "matmul_softmax", "--systems", "frit", "eager"]
    assert subprocess.run([*command, "-o", tmp_path / "out.json"], check=False).returncode == 1

    found = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert found["linear_relu"]["frit"]["flops"] == 2 * 32 * 512 * 512
    assert results.ratio(found["linear_relu"], "cpu") > 0
    assert "not a Frit artifact" in found["matmul_softmax"]["frit"]["failure"]
    assert found["matmul_softmax"]["eager"]["microseconds"] > 0


def test_a_draw_depends_on_its_seed_and_number_alone():
    first, again, later, other = (
        str(draws.drawn(seed, number, 2**14, 2**24))
        for seed, number in [(1, 5), (1, 5), (1, 6), (2, 5)]
    )
    assert first == again
    assert len({first, later, other}) == 3


@pytest.mark.full
def test_the_cliff_finder_lists_a_draw_that_fails_and_goes_on(tmp_path):
    (tmp_path / "0").write_text("in the way of the first artifact")
    command = [sys.executable, harness.ROOT / "benchmarks/cliffs.py", "--artifacts", tmp_path]
    command += ["--draws=2", "--elements=8192", "--jobs=1"]
    finished = subprocess.run(command, check=False, capture_output=True, text=True)
    failed, timed = finished.stdout.partition("The worst:\n")[2].splitlines()[:2]
    assert finished.returncode == 1
    assert "#0" in failed and "FAILED" in failed
    assert timed.endswith(str(draws.drawn(0, 1, 2**13, 2**23)))
    assert float(timed.split()[0]) > 0


def test_flops_count_what_multihead_attention_holds():
    x = torch.zeros(2, 5, 8)
    with floors.FlopCounter() as counter:
        torch.nn.MultiheadAttention(8, 2, batch_first=True).eval()(x, x, x)
    projections, attention = 4 * (2 * 10 * 8 * 8), 2 * (2 * 2 * 5 * 5 * 8)
    assert counter.flops == projections + attention


def test_the_arenas_of_both_passes_count_toward_a_steps_memory():
    module = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU(), torch.nn.Linear(8, 8))
    with train_step.noting_arenas() as arenas:
        torch.compile(module, backend="frit")(torch.ones(4, 8)).sum().backward()
    assert len(arenas) == 2
    assert sum(arenas) > 0
