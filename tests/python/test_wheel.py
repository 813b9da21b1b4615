"""Frit as pip installs it. This builds all of Frit once, and fetches what that needs."""

import shutil
import sys

import pytest

import harness
import small_models
from projects import TOOLS, run
from test_cmake import check_classifier

pytestmark = pytest.mark.full

USE = """
import importlib.util, sys
import numpy as np
import frit

assert frit.__file__.startswith(sys.prefix)
assert not importlib.util.find_spec("torch") and not importlib.util.find_spec("halide")
x = np.arange(6, dtype=np.float32).reshape(2, 3)
for target in ("cpu", "cpp"):
    outputs = frit.compile("model.frit", target=target).run({"a": x, "b": 3 * x})
    np.testing.assert_equal(outputs["z"], -2 * x)
"""

USE_BACKEND = """
import sys
import torch

module, x = torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.GELU()), torch.randn(3, 8)
with torch.no_grad():
    compiled = torch.compile(module, backend="frit", options={"fallback": False})
    torch.testing.assert_close(compiled(x), module(x))
assert sys.modules["frit"].__file__.startswith(sys.prefix)
"""


def commit_working_tree(folder):
    files = run("git", "ls-files", "-z", "-co", "--exclude-standard", folder=harness.ROOT)
    for name in filter(None, files.split("\0")):
        if (harness.ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(harness.ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--message", "All"]):
        run("git", *command, folder=folder)


def test_wheel_of_a_git_url_works_outside_the_checkout(tmp_path, cmake_project):
    """Where there is a Python for which Halide has no wheel, that builds and runs it."""
    run(shutil.which("python3.14") or sys.executable, "-m", "venv", tmp_path / "venv")
    scripts = tmp_path / "venv" / "bin"
    commit_working_tree(tmp_path / "repository")
    url = f"git+file://{tmp_path}/repository"
    run(scripts / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, url)
    shutil.rmtree(tmp_path / "repository")
    (wheel,) = tmp_path.glob("frit-*-abi3-*.whl")
    run(scripts / "pip", "install", wheel)

    small_models.save(tmp_path, small_models.PAIR)
    run(scripts / "python", "-c", USE, folder=tmp_path)

    # The loader's log shows that NVRTC is the extra's, and not that of a Toolkit.
    run(scripts / "pip", "install", f"{wheel}[cuda]")
    (packages,) = (tmp_path / "venv" / "lib").glob("python3*/site-packages")
    log = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(tmp_path / "loaded")}
    command = [scripts / "frit", "compile", "model.frit", "--target", "cuda", "-o", "gpu"]
    assert "for cuda" in run(*command, environment=log, folder=tmp_path)
    started = "".join(file.read_text() for file in tmp_path.glob("loaded.*"))
    assert f"calling init: {packages}/nvidia/cu13/lib/libnvrtc.so" in started

    check_classifier(cmake_project("classify"), CMAKE_PREFIX_PATH=packages / "frit")

    # uv links PyTorch from the cache that scripts/setup filled, where pip would fetch gigabytes.
    versions = ["--constraint", harness.ROOT / "requirements" / "versions.txt"]
    run(
        TOOLS / "uv", "pip", "install", "--python", scripts / "python", *versions, f"{wheel}[torch]"
    )
    run(scripts / "python", "-c", USE_BACKEND, folder=tmp_path)
