"""Options and fixtures for every Python test. docs/testing.md describes them."""

import collections
import os
import re
from pathlib import Path

import pytest

import frit
import harness
import projects

# These call `frit.compile` on modules, and name no target.
AHEAD_OF_TIME = re.compile(
    r"test_torch_(calls|control_flow|core|data_sizes|entries|export|guards|models|numerics)\.py"
)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests")
    parser.addoption("--cpp", action="store_true", help="run the CPU's tests with --target cpp")
    parser.addoption(
        "--record-cuda", type=Path, metavar="DIR", help="keep each CUDA test's artifacts in DIR"
    )
    parser.addoption(
        "--replay-cuda", type=Path, metavar="DIR", help="run the artifacts in DIR on this GPU"
    )


def pytest_configure(config):
    os.environ["FRIT_CACHE_DIR"] = str(harness.CACHE)
    if config.getoption("--replay-cuda") and not harness.has_gpu():
        raise pytest.UsageError("--replay-cuda needs a GPU, and this machine has none")


def is_wanted(item, config):
    if item.get_closest_marker("full") and not config.getoption("--full"):
        return False
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    target = parameters.get("target") if "compile_model" in item.fixturenames else None
    if config.getoption("--record-cuda") or config.getoption("--replay-cuda"):
        return target == "cuda"
    if target is None and AHEAD_OF_TIME.fullmatch(item.path.name):
        target = None if "backend" in item.name else "cpu"
    return target == "cpu" or not config.getoption("--cpp")


def repeats_on_the_shim(items, config):
    """The shim compiles slowly, so a quick run takes only the first two cases of a test there."""
    if config.getoption("--full") or config.getoption("--record-cuda") or harness.has_gpu():
        return set()
    cases = collections.defaultdict(list)
    for item in items:
        if hasattr(item, "callspec") and item.callspec.params.get("target") == "cuda":
            cases[item.function].append(item)
    return {item for own in cases.values() for item in own[2:]}


def pytest_collection_modifyitems(config, items):
    wanted = [item for item in items if is_wanted(item, config)]
    kept = set(wanted) - repeats_on_the_shim(wanted, config)
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


@pytest.fixture(scope="session", autouse=True)
def cpp_in_place_of_cpu(pytestconfig):
    original = frit.compile

    def compile(*arguments, target="cpu", **options):
        return original(*arguments, target="cpp" if target == "cpu" else target, **options)

    with pytest.MonkeyPatch.context() as patch:
        if pytestconfig.getoption("--cpp"):
            patch.setattr(frit, "compile", compile)
        yield


@pytest.fixture(params=["cpu", "cuda"])
def target(request):
    return request.param


@pytest.fixture
def compile_model(request, target, tmp_path_factory):
    """`harness.Compiler` for the test's target."""
    return harness.Compiler(
        target,
        tmp_path_factory.mktemp("models"),
        test_name=f"{request.node.path.name}::{request.node.name}",
        record=request.config.getoption("--record-cuda"),
        replay=request.config.getoption("--replay-cuda"),
        as_cpp=request.config.getoption("--cpp"),
    )


@pytest.fixture(scope="session")
def installed_frit(tmp_path_factory):
    """The prefix of an installed package, which pytest's workers share."""
    folder = tmp_path_factory.getbasetemp()
    return projects.install(folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder)


@pytest.fixture
def cmake_project(installed_frit, tmp_path_factory):
    """Makes a `projects.Project` of a source folder, or of the name of one under examples/."""

    def make(source, target="cpu"):
        folder = tmp_path_factory.mktemp("project")
        return projects.Project(projects.EXAMPLES / source, folder, installed_frit, target)

    return make
