"""The benchmark's bookkeeping, and one small run of it."""

import json
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import harness
import report
import results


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

    rows = json.loads((tmp_path / "out.json").read_text())["rows"]
    assert rows["linear_relu"]["frit"]["flops"] == 2 * 32 * 512 * 512
    assert results.ratio(rows["linear_relu"], "cpu") > 0
    assert "not a Frit artifact" in rows["matmul_softmax"]["frit"]["failure"]
    assert rows["matmul_softmax"]["eager"]["microseconds"] > 0
