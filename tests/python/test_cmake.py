"""The installed CMake package, and frit_add_model."""

import re
import sys

import numpy as np
import pytest
import safetensors.numpy

import harness
import small_models
from onnx_models import oracle
from projects import fails, run
from small_models import LINEAR, linear, linear_weights, whole_numbers

PROGRAMS = harness.ROOT / "tests" / "python" / "programs"
FEATURES = [0.5, -1.25, 2, 0.75]

TWO_MODELS = f"""
frit_add_model(counter MODEL counter.frit)
frit_add_model(lookup MODEL lookup.frit)
add_executable(app {PROGRAMS}/two_models.c {harness.ROOT}/examples/embed/memory_cpu.c)
target_include_directories(app PRIVATE {harness.ROOT}/examples/embed)
target_link_libraries(app PRIVATE counter lookup)
"""

GENERATED_MODEL = f"""
enable_language(CXX)
frit_add_plugin(layers {harness.ROOT}/examples/layers/layers.cpp)
frit_add_model(generated GENERATOR {harness.ROOT}/examples/layers/model.cpp PLUGIN layers)
"""


@pytest.fixture
def write_project(cmake_project, tmp_path):
    def write(commands, find="find_package(frit 0.1 REQUIRED)", languages="C", target="cpu"):
        small_models.save(tmp_path, LINEAR, linear_weights(), "linear")
        small_models.save(tmp_path, small_models.COUNTER, small_models.COUNTER_WEIGHTS, "counter")
        small_models.save(tmp_path, small_models.LOOKUP, stem="lookup")
        (tmp_path / "CMakeLists.txt").write_text(
            f"cmake_minimum_required(VERSION 3.28)\nproject(test {languages})\n{find}\n{commands}"
        )
        return cmake_project(tmp_path, target)

    return write


def steps_of(project, *targets):
    """Builds, and returns the steps that ran: "model NAME", "compile FILE" and "link FILE"."""
    kinds = {"Compiling": "model", "Building": "compile", "Linking": "link"}
    steps = re.findall(
        r"\] (Compiling|Building|Linking) .*?([\w.]+)$", project.build(*targets), re.M
    )
    return {f"{kinds[kind]} {name.removesuffix('.o')}" for kind, name in steps}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def check_classifier(project, **variables):
    run(sys.executable, project.source / "write_model.py")
    project.configure(**variables)
    project.build()
    printed = np.array(project.run("classify", *FEATURES).split(), float)
    assert project.artifact("classifier").plan["entries"][0]["dims"] == {"batch": [1, 64]}
    expected = oracle(project.source / "classifier.onnx")({"features": np.float32([FEATURES])})
    np.testing.assert_allclose(printed, expected["probabilities"][0], atol=1e-6)


def test_onnx_file_links_into_a_c_program(cmake_project):
    check_classifier(cmake_project("classify"))


def test_package_needs_nothing_of_the_build(installed_frit):
    for program in (installed_frit / "bin").iterdir():
        libraries = run("ldd", program)
        assert str(harness.ROOT) not in libraries
        assert all(
            str(installed_frit) in line for line in re.findall(".*(?:fmt|Halide).*", libraries)
        )
    for file in (installed_frit / "lib" / "cmake").rglob("*.cmake"):
        assert str(harness.ROOT) not in file.read_text()


@pytest.mark.parametrize(
    "generator", ["Ninja", pytest.param("Unix Makefiles", marks=pytest.mark.full)]
)
def test_an_edit_rebuilds_what_it_changes_and_nothing_else(write_project, generator):
    project = write_project(TWO_MODELS)
    project.configure(generator=generator)
    assert steps_of(project) >= {"model counter", "model lookup", "link app"}
    project.run("app", project.artifact("counter").folder / "weights.safetensors")
    assert steps_of(project) == set()

    weights = {"total": small_models.COUNTER_WEIGHTS["total"] + 1}
    safetensors.numpy.save_file(weights, project.source / "counter.safetensors")
    assert steps_of(project) == {"model counter"}

    edit(project.source / "lookup.frit", "4, 5}", "4, 6}")
    assert steps_of(project) == {"model lookup", "link app"}

    edit(project.source / "lookup.frit", "count", "length")  # which the header mentions
    assert steps_of(project) == {"model lookup", "compile two_models.c", "link app"}

    edit(project.source / "CMakeLists.txt", "lookup.frit", "lookup.frit ARCH avx2 avx512")
    assert steps_of(project) == {"model lookup", "link app"}

    notes = project.build_folder / "lookup.artifact" / "notes.txt"
    notes.write_text("mine")
    project.build("clean")
    assert steps_of(project) >= {"model counter", "model lookup", "link app"}
    assert notes.read_text() == "mine"


@pytest.mark.full
def test_an_edit_of_a_generator_or_a_layer_rebuilds_it_alone(cmake_project):
    project = cmake_project("layers")
    project.configure()
    project.build("on_cpu_artifact")
    for file, library in (("model.cpp", "libon_cpu_generator.so"), ("layers.cpp", "libacme.so")):
        (project.source / file).touch()
        expected = {f"compile {file}", f"link {library}", "model on_cpu"}
        assert steps_of(project, "on_cpu_artifact") == expected
    assert steps_of(project, "on_cpu_artifact") == set()


@pytest.mark.full
def test_an_edit_of_a_schedule_compiles_no_file_that_calls_the_model(cmake_project):
    project = cmake_project("schedules")
    project.configure()
    project.build()
    edit(project.source / "blur.cpp", "1024, rows", "512, rows")
    models = {f"model {name}" for name in ("unfused", "fused", "tiled")}
    assert steps_of(project) == {"compile blur.cpp", "link libblur.so", *models, "link compare"}


def test_keywords_become_flags(write_project, target):
    architecture = "avx2" if target == "cpu" or harness.has_gpu() else "sm_80"
    flags = f"TARGET {target} {'' if harness.has_gpu() else f'ARCH {architecture}'}"
    project = write_project(
        f"frit_add_model(net MODEL linear.frit {flags} NO_FUSE DUMP dump)\n"
        "frit_add_model(bare MODEL linear.frit NO_WEIGHTS PRECISION bf16)",
        target=target,
    )
    project.configure()
    project.build()
    net, bare = project.artifact("net"), project.artifact("bare")
    assert (net.plan["target"], len(net.plan["kernels"])) == (target, 3)
    assert (project.build_folder / "dump" / "groups.txt").exists()
    x = whole_numbers(3, 8)
    np.testing.assert_equal(net.run({"x": x})["y"], linear(x, linear_weights()))
    assert bare.plan["precision"] == "bf16"
    assert not (bare.folder / "weights.safetensors").exists()
    assert steps_of(project) == set()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("net", "takes one of MODEL and GENERATOR"),
        ("net MODEL linear.frit FAST", "does not take: FAST"),
        ("net GENERATOR net.cpp", "add CXX to the project's LANGUAGES"),
    ],
)
def test_misuse_fails_the_configuration(write_project, call, message):
    assert message in " ".join(write_project(f"frit_add_model({call})").configure(fails).split())


def test_a_refusal_fails_the_build_with_its_reason(write_project):
    project = write_project("frit_add_model(net MODEL linear.frit DIMS columns=3)")
    project.configure()
    assert "declares its own dimensions" in project.build(runner=fails)


@pytest.mark.full
def test_frit_as_a_subdirectory(cmake_project):
    """This builds all of Frit, and so without optimising."""
    project = cmake_project("classify")
    added = f'add_subdirectory("{harness.ROOT}" frit EXCLUDE_FROM_ALL)'
    edit(project.source / "CMakeLists.txt", "find_package(frit REQUIRED)", added)
    with (project.source / "CMakeLists.txt").open("a") as file:
        file.write(GENERATED_MODEL)
    check_classifier(project, CMAKE_PREFIX_PATH="", CMAKE_BUILD_TYPE="None")
    assert len(project.artifact("generated").plan["kernels"]) == 2
    assert steps_of(project) == set()
