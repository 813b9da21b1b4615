"""Runs the compiler, which is the `frit` program."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from frit._model import Model, StrPath, load, read_plan
from frit._native import Error


def compile(
    model: StrPath,
    example_inputs: Any = None,
    *,
    target: str = "cpu",
    precision: str | None = None,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    output: StrPath | None = None,
    name: str | None = None,
    arch: str | Sequence[str] | None = None,
    no_weights: bool = False,
    no_fuse: bool = False,
    dump: StrPath | None = None,
) -> Model:
    """Compiles an .onnx or .frit file, with the options of `frit compile` as keywords.

    The artifact is written to `output`, or else lasts only as long as the result. If it cannot run
    here, for want of its weights or its GPU, the result still has its `plan`, and calls raise.
    """
    if not isinstance(model, str | os.PathLike):
        raise Error(f"the model must be the path of an .onnx or .frit file, not {type(model)}")
    if example_inputs is not None:
        raise Error("a file declares its own inputs, so it takes no example_inputs; give dims")

    options = {
        "target": target,
        "precision": precision,
        "name": name,
        "arch": arch if arch is None or isinstance(arch, str) else ",".join(arch),
        "dump": dump and os.fspath(dump),
    }
    arguments = [f"--{key}={value}" for key, value in options.items() if value is not None]
    arguments += [f"--dim={key}={_range_text(key, size)}" for key, size in (dims or {}).items()]
    arguments += ["--no-weights"] if no_weights else []
    arguments += ["--no-fuse"] if no_fuse else []

    if output is not None:
        return _compile_and_load(model, arguments, Path(output))
    # A library and weights that are mapped outlive their files.
    with tempfile.TemporaryDirectory(prefix="frit-") as folder:
        return _compile_and_load(model, arguments, Path(folder) / "artifact")


def _range_text(name: str, size: int | tuple[int, int]) -> str:
    if not isinstance(size, tuple | list):
        return str(size)
    if len(size) != 2:
        raise Error(f"dimension '{name}' must be a size or (min, max), not {size}")
    return f"{size[0]}..{size[1]}"


def _compile_and_load(model: StrPath, arguments: list[str], folder: Path) -> Model:
    _run([_find_compiler(), "compile", *arguments, f"--output={folder}", "--", os.fspath(model)])
    try:
        return load(folder)
    except Error as error:
        return Model(read_plan(folder), error)


def _find_compiler() -> str:
    beside_python = shutil.which("frit", path=sysconfig.get_path("scripts"))
    program = beside_python or shutil.which("frit")
    if program is None:
        raise Error(f"the `frit` program is neither beside {sys.executable} nor on PATH")
    return program


def _run(command: list[str]) -> None:
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace"
    ) as process:
        try:
            _, message = process.communicate()
        except BaseException:
            # Unlike the kill that subprocess.run sends, this lets the compiler clean up.
            process.terminate()
            process.wait()
            raise
    if process.returncode != 0:
        reason = message.strip().removeprefix("frit: ")
        raise Error(reason or f"the compiler ended with status {process.returncode}")
