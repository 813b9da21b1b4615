"""Reads an artifact's folder, which a compile may be replacing meanwhile.

`src/artifact/folder.cpp` reads it in the same way, and `staging.cpp` beside that writes it.
"""

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from frit._native import Error

WEIGHTS_FILE = "weights.safetensors"
_PLAN_FILE = "plan.json"
# While this folder is there, it has the whole artifact.
_EARLIER = ".frit-earlier"
_FORMAT = "frit-artifact"
_VERSION = 2  # it differs from 1 only in `program`, which Python does not read
_ATTEMPTS = 100
_LFS_POINTER = b"version https://git-lfs"

# A library's bytes, the path that messages give for it, and the artifact's name.
Library = tuple[bytes, bytes, bytes]


@dataclass(frozen=True)
class Artifact:
    """The parts of one compile, whatever has become of their folder since."""

    folder: Path
    plan: dict[str, Any]
    library: Library
    weights: int | None  # The descriptor of its weights file, if it has one.


@contextlib.contextmanager
def open_artifact(folder: Path, shown_as: Path | None = None) -> Iterator[Artifact]:
    shown_as = shown_as or folder
    for _ in range(_ATTEMPTS):
        before = _identify(folder)
        files = before[0]
        with contextlib.ExitStack() as stack:
            try:
                plan = read_plan(files)
                library = read_library(files, plan, shown_as)
                weights = _open_weights(files / WEIGHTS_FILE, stack)
            except Error:
                if _identify(folder) == before:
                    raise
                continue
            if _identify(folder) == before:
                yield Artifact(shown_as, plan, library, weights)
                return
    raise Error(f"{folder} keeps changing while it is being read")


def _identify(folder: Path) -> tuple[Path, tuple[int, int] | None]:
    """Where the artifact's files are, and what tells its plan from that of any other compile."""
    files = folder / _EARLIER if os.path.isdir(folder / _EARLIER) else folder
    try:
        status = (files / _PLAN_FILE).stat()
    except OSError:
        return files, None
    return files, (status.st_ino, status.st_ctime_ns)


def read_plan(folder: Path) -> dict[str, Any]:
    try:
        plan = json.loads(_contents_of(folder / _PLAN_FILE))
    except (OSError, ValueError) as error:
        raise Error(f"{folder} is not a Frit artifact: cannot read plan.json: {error}") from error
    if not isinstance(plan, dict) or plan.get("format") != _FORMAT:
        raise Error(f"{folder} is not a Frit artifact: its plan.json is not Frit's")
    if plan.get("version") not in range(1, _VERSION + 1):
        raise Error(
            f"{folder} has artifact version {plan.get('version')}, and this Frit reads 1 to "
            f"{_VERSION}; compile the model again"
        )
    return plan


def read_library(folder: Path, plan: dict[str, Any], shown_as: Path) -> Library:
    file = f"lib{plan['name']}.so"
    try:
        return _contents_of(folder / file), os.fsencode(shown_as / file), plan["name"].encode()
    except OSError as error:
        raise Error(f"cannot load {shown_as / file}: {error.strerror}") from error


def _open_weights(path: Path, stack: contextlib.ExitStack) -> int | None:
    """What holds on to the file, and needs no right to read it."""
    try:
        file = os.open(path, os.O_PATH)
    except OSError:
        return None
    stack.callback(os.close, file)
    return file


def _contents_of(path: Path) -> bytes:
    contents = path.read_bytes()
    if contents.startswith(_LFS_POINTER):
        raise Error(f"{path} is a Git LFS pointer, and not the file itself; run `git lfs pull`")
    return contents
