"""One way to compile a model and run it on NumPy arrays, on either target, with a GPU or none."""

import ctypes
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import frit
from frit._types import LIBRARY_NAMES

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
FRIT = BUILD / "bin" / "frit"
RANDOM_GRAPH = BUILD / "bin" / "random_graph"
SHIM = BUILD / "cuda_shim"
CACHE = BUILD / "test-cache"
# The program reads a .pt2 file with the python3 that it finds.
WITH_PYTHON = {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}

# Multiply-adds in one call, which take the shim some seconds.
MOST_SHIM_WORK = 6e9


@functools.cache
def has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


def shim_library_path():
    return os.pathsep.join(filter(None, [str(SHIM), os.environ.get("LD_LIBRARY_PATH")]))


def shim_compile_environment():
    """The shim has a cache of its own, which is left behind whenever its compiler changes."""
    names = ["kernel.h", "prelude.h", "nvrtc.cpp", "translate.cpp"]
    sources = [ROOT / "tests" / "cuda_shim" / name for name in names]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return {
        "LD_LIBRARY_PATH": shim_library_path(),
        "FRIT_CACHE_DIR": str(CACHE / f"shim-{digest[:12]}"),
    }


def shim_run_environment(architecture="sm_80"):
    return {
        "CUDA_SHIM_CAPABILITY": architecture.removeprefix("sm_").removesuffix("a"),
        "LD_LIBRARY_PATH": shim_library_path(),
        # The sanitizer must find the library that throws as it starts, which Python has not.
        "LD_PRELOAD": f"{SHIM / 'libasan.so'}:libstdc++.so.6",
        # The sanitizer knows nothing of the fibers' stacks, which both of these would search.
        "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0",
    }


def run_frit(*arguments, environment=None):
    """What the command printed. A refusal raises frit.Error, and a crash fails the test."""
    result = subprocess.run(
        [FRIT, *map(str, arguments)],
        env=os.environ | WITH_PYTHON | (environment or {}),
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode == 1 and result.stderr.startswith("frit: "):
        raise frit.Error(result.stderr.removeprefix("frit: ").rstrip())
    assert result.returncode == 0, f"frit {arguments[0]}: {result.returncode}\n{result.stderr}"
    return result.stdout


def flags_for(dims=None, **options):
    flags = []
    for name, size in (dims or {}).items():
        flags += ["--dim", f"{name}={size[0]}..{size[1]}" if np.ndim(size) else f"{name}={size}"]
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            flags.append(flag)
        elif isinstance(value, list):
            flags += [f"{flag}={item}" for item in value]
        elif value:
            flags += [flag, value]
    return flags


class Artifact:
    """A compiled model. `where` is "here" for this machine's own device, or "shim"."""

    def __init__(self, folder, where="here", architecture="sm_80"):
        self.folder = folder
        self.where = where
        self.architecture = architecture
        self.plan = json.loads((folder / "plan.json").read_text())

    @functools.cached_property
    def loaded(self):
        return frit.load(self.folder)

    def affords(self, multiply_adds):
        """Whether a call with so much work is quick enough to test here."""
        return self.where == "here" or multiply_adds <= MOST_SHIM_WORK

    def run(self, inputs):
        """The outputs by name, in the model's order. On the shim, state lasts for one call."""
        return self.loaded.run(inputs) if self.where == "here" else self.run_apart(inputs)

    def run_script(self, source):
        """Runs Python that loads the folder in `sys.argv[1]`, to make several calls anywhere."""
        environment = shim_run_environment(self.architecture) if self.where == "shim" else {}
        command = [sys.executable, "-c", source, self.folder]
        subprocess.run(command, env=os.environ | environment, check=True)

    def run_apart(self, inputs):
        """As `run`, but in a process of its own, which poisons the outputs first."""
        with tempfile.TemporaryDirectory() as folder:
            flags = []
            for position, (name, values) in enumerate(inputs.items()):
                file = Path(folder, f"{position}.npy")
                np.save(file, np.asarray(values, order="C"))
                flags += ["--input", f"{name}={file}"]
            outputs = Path(folder, "outputs")
            environment = shim_run_environment(self.architecture) if self.where == "shim" else None
            report = run_frit("run", self.folder, *flags, "-o", outputs, environment=environment)
            files = re.findall(f"{re.escape(str(outputs))}/.*", report)
            ports = self.plan["entries"][0]["outputs"]
            return {
                port["name"]: load_array(file, port["type"])
                for port, file in zip(ports, files, strict=True)
            }


def load_array(file, element_type):
    """A .npy file cannot name the narrow floats, and holds them as raw bytes."""
    if element_type not in ("bf16", "f8e4m3", "f8e5m2"):
        return np.load(file)
    import ml_dtypes

    return np.load(file).view(getattr(ml_dtypes, LIBRARY_NAMES[element_type]))


class Compiler:
    """Compiles the models of one test."""

    def __init__(self, target, folder, test_name, record=None, replay=None, as_cpp=False):
        self.target = target
        self.folder = folder
        self.key = hashlib.sha256(test_name.encode()).hexdigest()[:16]
        self.record = record
        self.replay = replay
        self.as_cpp = as_cpp
        self.count = 0

    def __call__(self, model, **options):
        """Compiles an ONNX proto, the text of a .frit file, or the path of either kind of file.

        Options are the command's flags: `dims={"n": (1, 8)}`, `precision="bf16"`, `no_fuse=True`.
        """
        self.count += 1
        name = f"{self.key}-{self.count}"
        if self.replay:
            return replay(self.replay / name)
        folder = self.folder / name
        command = ["compile", self.save(model), "--target", "cpp" if self.as_cpp else self.target]
        if self.record:
            record([*command, *flags_for(**options)], self.record / name)
        if self.target == "cpu" or has_gpu():
            run_frit(*command, *flags_for(**options), "-o", folder)
            return Artifact(folder)
        return compile_for_shim(command, options, folder)

    def save(self, model):
        if isinstance(model, Path):
            return model
        is_text = isinstance(model, str)
        path = self.folder / f"{self.count}.{'frit' if is_text else 'onnx'}"
        path.write_bytes(model.encode() if is_text else model.SerializeToString())
        return path


def compile_for_shim(command, options, folder):
    architecture = options.get("arch") or "sm_80"
    flags = flags_for(**options | {"arch": architecture})
    run_frit(*command, *flags, "-o", folder, environment=shim_compile_environment())
    return Artifact(folder, "shim", architecture)


def record(command, folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        run_frit(*command, "-o", folder)
    except frit.Error as error:
        folder.mkdir()
        (folder / "refusal.txt").write_text(str(error))
    for archive in folder.glob("*.a"):
        archive.unlink()


def replay(folder):
    if not folder.exists():
        pytest.skip(f"{folder} was not recorded")
    if (folder / "refusal.txt").exists():
        raise frit.Error((folder / "refusal.txt").read_text())
    return Artifact(folder)
