"""Keeps the backend's artifacts beside the kernel cache, so that another process compiles none."""

import atexit
import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import torch

from frit._arrays import HOST, place_of
from frit._compile import find_compiler, run_compiler
from frit._native import Error
from frit._torch.script import FILE_NAME, Script, text_of

_FOLDER = "graphs-v1"
_FILES = ("plan.json", "libmodel.so")
_CHECKSUM = "checksum.txt"


def artifact_of(entries: Mapping[str, Script], device: torch.device) -> Path:
    """The folder of an artifact without weights, compiled now unless the cache has it."""
    target, place = device.type, place_of(device, device.type)
    # PyTorch has a setting for each, and by default takes tf32 for convolutions alone.
    convolutions, matmuls = (
        target == "cuda" and setting.fp32_precision == "tf32"
        for setting in (torch.backends.cudnn.conv, torch.backends.cuda.matmul)
    )
    text = text_of(entries, tf32_convolutions=convolutions)
    flags = [f"--target={target}", *["--precision=tf32"] * (convolutions and matmuls)]
    key = "\n".join([text, *flags, _compiler_identity(), _machine_identity(place)])
    name = hashlib.sha256(key.encode()).hexdigest()
    try:
        return _entry_in(_cache_folder(), name, text, flags, place)
    except OSError:
        try:
            return _entry_in(_spare_folder(), name, text, flags, place)
        except OSError as error:
            raise Error(
                f"cannot write a graph to the cache: {error}; set FRIT_CACHE_DIR"
            ) from error


def _entry_in(cache: Path, name: str, text: str, flags: list[str], place: int) -> Path:
    folder = cache / _FOLDER / name
    _mark_used(folder)
    if not _is_whole(folder):
        # Graphs show a model's layers, and hold its constants.
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        _add(text, flags, folder, place)
    return folder


@functools.cache
def _spare_folder() -> Path:
    """For this process alone, where the cache cannot be written to."""
    folder, owner = tempfile.mkdtemp(prefix="frit-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)


def _mark_used(folder: Path) -> None:
    """As `src/driver/cache_limit.cpp` does, which removes the entries used longest ago."""
    with contextlib.suppress(OSError):
        parent = os.open(folder.parent, os.O_RDONLY)
        try:
            fcntl.flock(parent, fcntl.LOCK_SH)
            os.utime(folder)
        finally:
            os.close(parent)


def _add(text: str, flags: list[str], folder: Path, place: int) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as workspace:
        source, artifact, entry = (Path(workspace, name) for name in (FILE_NAME, "out", "entry"))
        source.write_text(text)
        run_compiler(source, flags, artifact, place)
        entry.mkdir()
        for name in _FILES:
            (artifact / name).rename(entry / name)
        (entry / _CHECKSUM).write_text(_checksum_of(entry))
        # Another process may have added the same meanwhile, and be reading it. A damaged one goes.
        if folder.exists() and not _is_whole(folder):
            shutil.rmtree(folder, ignore_errors=True)
        try:
            entry.rename(folder)
        except OSError:
            if not _is_whole(folder):
                raise


def _checksum_of(folder: Path) -> str:
    return hashlib.sha256(b"".join((folder / name).read_bytes() for name in _FILES)).hexdigest()


def _is_whole(folder: Path) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return (folder / _CHECKSUM).read_text() == _checksum_of(folder)
    return False


def _cache_folder() -> Path:
    """As `src/driver/kernel_cache.cpp` finds it."""
    if own := os.environ.get("FRIT_CACHE_DIR"):
        return Path(own).absolute()
    shared = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (shared if shared.is_absolute() else Path.home() / ".cache") / "frit"


def _compiler_identity() -> str:
    program = Path(find_compiler()).resolve()
    files = [path.stat() for path in sorted(program.parent.glob("frit*"))]
    return str([(file.st_size, file.st_mtime_ns) for file in files])


@functools.cache
def _machine_identity(place: int) -> str:
    """What the default architecture follows from, as machines may share a home folder."""
    if place != HOST:
        return str(torch.cuda.get_device_capability(place))
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line for line in lines if line.startswith(("flags", "Features"))), "")
