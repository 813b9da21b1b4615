"""Runs programs, and builds CMake projects against an installed Frit."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import harness

TOOLS = Path(sys.executable).parent
EXAMPLES = harness.ROOT / "examples"


def _start(command, environment=None, folder=None):
    return subprocess.run(
        list(map(str, command)),
        env=os.environ | (environment or {}),
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )


def run(*command, environment=None, folder=None):
    """What a program printed on stdout. It must succeed."""
    result = _start(command, environment, folder)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def fails(*command, environment=None, folder=None):
    """All that a program printed. It must fail, and not by a signal."""
    result = _start(command, environment, folder)
    assert result.returncode > 0, f"status {result.returncode}\n{result.stdout}{result.stderr}"
    return result.stdout + result.stderr


def install(folder):
    """Installs the build under `folder`, unless another process has, and returns the prefix.

    The package is moved once it is installed, so that all who use it show that it is relocatable.
    """
    prefix = folder / "moved package"
    with (folder / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not prefix.exists():
            run(TOOLS / "cmake", "--install", harness.BUILD, "--prefix", folder / "package")
            (folder / "package").rename(prefix)
    return prefix


class Project:
    """A copy of a CMake project, which a test may edit, and its `build` folder."""

    def __init__(self, source, folder, prefix, target="cpu"):
        self.source = Path(shutil.copytree(source, folder / "source"))
        self.build_folder = folder / "build"
        self.prefix = prefix
        self.on_shim = target == "cuda" and not harness.has_gpu()
        self.environment = harness.shim_compile_environment() if self.on_shim else None

    def configure(self, runner=run, generator="Ninja", **variables):
        variables = {"CMAKE_PREFIX_PATH": self.prefix} | variables
        if generator == "Ninja":
            variables["CMAKE_MAKE_PROGRAM"] = TOOLS / "ninja"
        definitions = [f"-D{name}={value}" for name, value in variables.items()]
        folders = ["-S", self.source, "-B", self.build_folder]
        return runner(TOOLS / "cmake", *folders, "-G", generator, *definitions)

    def build(self, *targets, runner=run):
        """What the build printed. With `runner=fails`, it must fail."""
        flags = ["--target", *targets] if targets else []
        command = [TOOLS / "cmake", "--build", self.build_folder, "--parallel", 1, *flags]
        return runner(*command, environment=self.environment)

    def run(self, program, *arguments):
        """What a program of the project printed."""
        environment = harness.shim_run_environment() if self.on_shim else None
        return run(self.build_folder / program, *arguments, environment=environment)

    def artifact(self, name):
        """What `frit_add_model(name ...)` made."""
        folder = self.build_folder / f"{name}.artifact"
        return harness.Artifact(folder, "shim" if self.on_shim else "here")
