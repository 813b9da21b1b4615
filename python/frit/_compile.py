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

from frit import _weights
from frit._model import WEIGHTS_FILE, Model, StrPath, load, read_plan
from frit._native import Error


def compile(
    model: Any,
    example_inputs: Any = None,
    *,
    target: str = "cpu",
    precision: str | None = None,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
    dynamic_axes: Mapping[str, Mapping[Any, Any]] | None = None,
    output: StrPath | None = None,
    name: str | None = None,
    arch: str | Sequence[str] | None = None,
    specialize: Mapping[str, int] | Sequence[Mapping[str, int]] = (),
    state: Mapping[str, str] | None = None,
    no_weights: bool = False,
    no_fuse: bool = False,
    vendor_libraries: bool = False,
    records: StrPath | None = None,
    plugin: StrPath | Sequence[StrPath] = (),
    dump: StrPath | None = None,
) -> Model:
    """Compiles a torch.nn.Module or a file, with the options of `frit compile` as keywords.

    A dict of modules gives an entry for each; `example_inputs` and `dynamic_axes` are then dicts by
    entry too.

    The artifact is written to `output`, or else lasts only as long as the result. If it cannot run
    here, for want of its weights or its GPU, the result still has its `plan`, and calls raise.
    """
    torch = sys.modules.get("torch")
    is_module = torch is not None and isinstance(model, torch.nn.Module)
    is_module = is_module or (isinstance(model, Mapping) and len(model) > 0)
    if not is_module and not isinstance(model, str | os.PathLike):
        raise Error(
            "the model must be the path of an .onnx, .pt2 or .frit file, or a torch.nn.Module, "
            f"or a dict of modules, not {type(model)}"
        )
    if not is_module and (example_inputs is not None or dynamic_axes is not None):
        raise Error(
            "a file declares its own inputs, so it takes no example_inputs or dynamic_axes; "
            "give dims"
        )
    ranges = {key: _range_of(key, size) for key, size in (dims or {}).items()}

    options = {
        "target": target,
        "precision": precision,
        "name": name,
        "arch": arch if arch is None or isinstance(arch, str) else ",".join(arch),
        "records": records and os.fspath(records),
        "dump": dump and os.fspath(dump),
    }
    arguments = [f"--{key}={value}" for key, value in options.items() if value is not None]
    arguments += ["--no-fuse"] if no_fuse else []
    arguments += ["--vendor-libraries"] if vendor_libraries else []
    for sizes in [specialize] if isinstance(specialize, Mapping) else specialize:
        if not isinstance(sizes, Mapping):
            raise Error(f"specialize takes a dict of sizes or a list of them, not {specialize!r}")
        listed = ",".join(f"{key}={size}" for key, size in sizes.items())
        arguments.append(f"--specialize={listed}")
    if not isinstance(state, Mapping | None):
        raise Error(f"state takes a dict from inputs' names to outputs', not {state!r}")
    arguments += [f"--state={past}={present}" for past, present in (state or {}).items()]
    plugins = [plugin] if isinstance(plugin, str | os.PathLike) else plugin
    arguments += [f"--plugin={os.fspath(path)}" for path in plugins]

    # A library and weights that are mapped outlive their files.
    with tempfile.TemporaryDirectory(prefix="frit-") as workspace:
        weights = None
        if is_module:
            from frit._torch import capture, program, script

            entries = capture.capture_modules(model, example_inputs, ranges, dynamic_axes or {})
            model = Path(workspace, script.FILE_NAME)
            weights = program.write_program(entries, model)
            if no_weights or any(tensor.is_meta for tensor in weights.values()):
                weights = None
            elif dump:
                _weights.save(weights, model.with_suffix(".safetensors"))
        else:
            arguments += [f"--dim={key}={low}..{high}" for key, (low, high) in ranges.items()]
        arguments += ["--no-weights"] if no_weights else []
        folder = Path(workspace, "artifact") if output is None else Path(output)
        run_compiler(model, arguments, folder)

        # A module's weights may be gigabytes on a GPU, so the compiler never sees them.
        plan = read_plan(folder)
        if weights and plan["weights"] and output is not None:
            needed = {port["name"]: weights[port["name"]] for port in plan["weights"]}
            _weights.save(needed, folder / WEIGHTS_FILE)
            if plan["target"] != "cuda":
                weights = None  # The file is mapped, where tensors would be copied.
        try:
            return load(folder, weights)
        except Error as error:
            return Model(plan, error)


def run_compiler(model: StrPath, arguments: list[str], folder: Path) -> None:
    _run([find_compiler(), "compile", *arguments, f"--output={folder}", "--", os.fspath(model)])


def _range_of(name: str, size: int | tuple[int, int]) -> tuple[int, int]:
    if not isinstance(size, tuple | list):
        return size, size
    if len(size) != 2:
        raise Error(f"dimension '{name}' must be a size or (min, max), not {size}")
    return size[0], size[1]


def find_compiler() -> str:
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
