"""Writes the samples of `calibration` as the files that the compiler reads."""

import os
import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from frit import _arrays
from frit._native import Error

# The inputs of each call that a sample stands for, by name.
Naming = Callable[[Any], Iterable[Mapping[str, Any]]]


def by_name_or_order(sample: Any) -> list[Mapping[str, Any]]:
    """As `numpy.savez` names them."""
    if isinstance(sample, Mapping):
        return [sample]
    values = sample if isinstance(sample, tuple | list) else [sample]
    return [{f"arr_{position}": value for position, value in enumerate(values)}]


def write_samples(samples: Any, naming: Naming, folder: Path) -> list[Path]:
    """Each file is named for its sample, so that the compiler's messages name that."""
    if isinstance(samples, str | os.PathLike):
        samples = [samples]
    if (
        isinstance(samples, Mapping)
        or hasattr(samples, "shape")
        or not isinstance(samples, Iterable)
    ):
        raise Error(f"calibration takes a list of samples, not {type(samples)}")
    files = []
    for position, sample in enumerate(samples):
        name = f"calibration[{position}]"
        if isinstance(sample, str | os.PathLike):
            files.append(Path(sample))
            continue
        try:
            for call, inputs in enumerate(naming(sample)):
                files.append(folder / (f"{name}[{call}]" if call else name))
                _save(inputs, files[-1])
        except Error as error:
            raise Error(f"{name}: {error}") from error
    if not files:
        raise Error("calibration has no samples")
    return files


def _save(inputs: Mapping[str, Any], path: Path) -> None:
    if not inputs:
        raise Error("it has no inputs")
    # `numpy.savez` would take an input named "file" for its own argument.
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in inputs.items():
            array = _arrays.dense(value, "input", name)[0]
            if not isinstance(array, np.ndarray):
                array = array.detach().cpu()
                array = (array.double() if array.is_floating_point() else array).numpy()
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array)
