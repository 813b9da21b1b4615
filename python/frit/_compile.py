"""Runs the compiler, which is the `frit` program."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from frit import _arrays, _samples, _weights
from frit._artifact import WEIGHTS_FILE, Artifact, open_artifact, read_plan
from frit._model import Model, StrPath, connected, load_artifact
from frit._native import Error

Step = Callable[[Path], None]
_WARNING = re.compile(r"^frit: warning: (.*)\n?", re.MULTILINE)


@dataclass(frozen=True)
class Traced:
    """A model that Python translates. `write` saves its script, and returns its weights."""

    write: Callable[[Path], Mapping[str, Any]]
    naming: _samples.Naming


def compile(
    model: Any,
    example_inputs: Any = None,
    *,
    target: str = "cpu",
    device: Any = None,
    precision: str | None = None,
    weight_type: str | None = None,
    calibration: Any = None,
    max_error: float | None = None,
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
    if not is_module and not isinstance(model, str | os.PathLike | Traced):
        raise Error(
            "the model must be the path of an .onnx, .pt2 or .frit file, or a torch.nn.Module, "
            f"or a dict of modules, not {type(model)}"
        )
    if not is_module and (example_inputs is not None or dynamic_axes is not None):
        raise Error(
            "a file declares its own inputs, so it takes no example_inputs or dynamic_axes; "
            "give dims"
        )
    place = _arrays.place_of(device, target)
    ranges = {key: _range_of(key, size) for key, size in (dims or {}).items()}

    options = {
        "target": target,
        "precision": precision,
        "weight-type": weight_type,
        "max-error": max_error,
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

    arguments += ["--no-weights"] if no_weights else []
    if is_module:
        model = _traced(model, example_inputs, ranges, dynamic_axes or {})
    quantizes = precision in ("int8", "fp8") or weight_type is not None or max_error is not None

    with tempfile.TemporaryDirectory(prefix="frit-") as workspace:
        if calibration is not None:
            naming = model.naming if isinstance(model, Traced) else _samples.by_name_or_order
            files = _samples.write_samples(calibration, naming, Path(workspace))
            arguments += [f"--calibration={file}" for file in files]
        weights = None
        if isinstance(model, Traced):
            from frit._torch import script

            write, model = model.write, Path(workspace, script.FILE_NAME)
            weights = write(model)
            if any(tensor.is_meta for tensor in weights.values()):
                weights = None
            elif (dump or quantizes) and (calibration is not None or not no_weights):
                _weights.save(weights, model.with_suffix(".safetensors"))
            weights = None if no_weights or quantizes else weights
        else:
            arguments += [f"--dim={key}={low}..{high}" for key, (low, high) in ranges.items()]
        folder = Path(workspace, "artifact") if output is None else Path(output)
        try:
            return _compile_and_load(
                model, arguments, folder, place, weights, saves_weights=output is not None
            )
        except Error as error:
            raise Error(str(error).replace(f"{workspace}/calibration", "calibration")) from None


def _traced(
    modules: Any, examples: Any, ranges: Mapping[str, tuple[int, int]], axes: Mapping[str, Any]
) -> Traced:
    from frit._torch import capture, program

    def write(path: Path) -> Mapping[str, Any]:
        entries = capture.capture_modules(modules, examples, ranges, axes)
        return program.write_program(entries, path, ranges)

    return Traced(write, lambda sample: capture.named_inputs(modules, sample))


def _compile_and_load(
    source: StrPath,
    arguments: list[str],
    folder: Path,
    place: int,
    weights: Mapping[str, Any] | None,
    saves_weights: bool,
) -> Model:
    # A module's weights may be gigabytes on a GPU, so the compiler sees them only to quantise.
    def add_weights(staged: Path) -> None:
        if weights and saves_weights and (ports := read_plan(staged)["weights"]):
            needed = {port["name"]: weights[port["name"]] for port in ports}
            _weights.save(needed, staged / WEIGHTS_FILE)

    # Once the artifact is in its folder, another compile may replace it.
    def hold(staged: Path) -> None:
        artifacts.append(held.enter_context(open_artifact(staged, shown_as=folder)))

    artifacts: list[Artifact] = []
    with contextlib.ExitStack() as held:
        run_compiler(source, arguments, folder, place, (add_weights, hold))
        (artifact,) = artifacts
        try:
            return connected(load_artifact(artifact, weights, place), _group_of(artifact.plan))
        except Error as error:
            return Model(artifact.plan, artifact.library, error, place)


def _group_of(plan: Mapping[str, Any]) -> Any:
    """The process group that a module was traced with."""
    name = plan.get("signature", {}).get("group")
    distributed = sys.modules.get("torch.distributed")
    return (
        distributed.distributed_c10d._resolve_process_group(name) if distributed and name else None
    )


def run_compiler(
    model: StrPath, arguments: list[str], folder: Path, place: int, steps: Sequence[Step] = ()
) -> None:
    """`steps` are for the two times that the compiler shows the folder where it stages files."""
    options = [*arguments, *(["--pause"] if steps else []), f"--output={folder}"]
    _run([find_compiler(), "compile", *options, "--", os.fspath(model)], _seeing(place), steps)


def _seeing(place: int) -> dict[str, str] | None:
    """An environment whose first GPU is that one, since the compiler builds for the first."""
    if place <= 0:
        return None
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    own = str(place) if listed is None else "".join(listed.split(",")[place : place + 1])
    return {**os.environ, "CUDA_VISIBLE_DEVICES": own}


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


def _run(command: list[str], environment: dict[str, str] | None, steps: Sequence[Step]) -> None:
    pipe = subprocess.PIPE
    # A file takes messages of any length while this waits for the next pause.
    with (
        tempfile.TemporaryFile() as messages,
        subprocess.Popen(
            command, bufsize=0, stdin=pipe, stdout=pipe, stderr=messages, env=environment
        ) as process,
    ):
        assert process.stdin is not None and process.stdout is not None
        try:
            for step in steps:
                if staged := _read_path(process.stdout):
                    step(Path(staged))
                    with contextlib.suppress(BrokenPipeError):
                        process.stdin.write(b"\n")
            process.communicate()
        except BaseException:
            # Unlike the kill that subprocess.run sends, this lets the compiler clean up.
            process.terminate()
            process.stdin.close()
            process.wait()
            raise
        messages.seek(0)
        printed = messages.read().decode(errors="replace").strip()
    for warning in _WARNING.findall(printed):
        warnings.warn(warning, stacklevel=5)
    if process.returncode != 0:
        reason = _WARNING.sub("", printed).removeprefix("frit: ")
        raise Error(reason or f"the compiler ended with status {process.returncode}")


def _read_path(stream: IO[bytes]) -> str:
    """Up to a null byte. It is empty if the compiler has ended."""
    path = b""
    while not path.endswith(b"\0"):
        if not (more := stream.read(4096)):
            return ""
        path += more
    return os.fsdecode(path[:-1])
