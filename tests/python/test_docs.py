"""Code in the docs that says where it is from is still there, in a file that the tests build."""

import re
import textwrap

import pytest

import harness

EXCERPTS = [
    pytest.param(source, code, id=f"{page.name}-{source}")
    for page in sorted((harness.ROOT / "docs").glob("*.md"))
    for source, code in re.findall(r"<!-- from (\S+) -->\n```\w*\n(.*?)```", page.read_text(), re.S)
]


@pytest.mark.parametrize(("source", "code"), EXCERPTS)
def test_excerpt_is_in_its_file(source, code):
    lines = (harness.ROOT / source).read_text().splitlines(keepends=True)
    count = code.count("\n")
    runs = ("".join(lines[start : start + count]) for start in range(len(lines)))
    assert textwrap.dedent(code) in map(textwrap.dedent, runs)
