"""One layer alone, through Halide's own add_halide_library."""

import re
from pathlib import Path

import pytest

import harness
import small_models
from projects import fails

CACHE = (harness.BUILD / "CMakeCache.txt").read_text()
HALIDE = Path(re.search(r"^Halide_DIR:\w+=(.*)", CACHE, re.MULTILINE)[1]).parent


def build_example(cmake_project, edit=lambda source: None):
    project = cmake_project("halide_library")
    edit(project.source)
    project.configure(Halide_DIR=HALIDE / "Halide", HalideHelpers_DIR=HALIDE / "HalideHelpers")
    project.build()
    return project


@pytest.mark.full
def test_layers_match_plain_loops(cmake_project):
    lines = [line.split() for line in build_example(cmake_project).run("check").splitlines()]
    assert [name for name, _ in lines[::2]] == ["matmul", "convolution", "layer_norm"]
    assert max(float(difference) for _, difference in lines) < 3e-5


@pytest.mark.full
def test_buffers_of_wrong_shapes_are_refused(cmake_project):
    def edit(source):
        text = (source / "check.cpp").read_text()
        (source / "check.cpp").write_text(text.replace("{columns, depth}", "{columns, depth + 1}"))

    with pytest.raises(AssertionError, match="Constraint violated: right.extent.1"):
        build_example(cmake_project, edit).run("check")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (small_models.CHAIN, "takes 2 kernels, and a Halide library is one"),
        (small_models.LINEAR, "no weight, state or table"),
    ],
    ids=["kernels", "weights"],
)
def test_what_is_not_one_layer_is_refused(installed_frit, tmp_path, model, message):
    parameters = [f"model={small_models.save(tmp_path, model)}", "target=host"]
    program = installed_frit / "bin" / "frit-generator"
    assert message in fails(program, "-g", "frit_layer", "-o", tmp_path, *parameters)
