"""What `frit compile` runs for a model's folder. `src/driver/exported_program.cpp` calls it."""

import argparse
import sys
from pathlib import Path

import numpy as np

from frit import _samples, _weights
from frit._native import Error
from frit.transformers._program import traced


def translate(given: argparse.Namespace) -> None:
    sizes = {name: int(most) for name, _, most in given.dim}
    for name in sizes.keys() - {"batch", "context", "cache"}:
        raise Error(
            f"a model that generates has no dimension '{name}'; it has batch, context and cache"
        )
    source = traced(given.folder, given.target, given.precision, **sizes)
    # The compiler takes all that it finds there.
    samples = given.script.with_name("calibration")
    samples.mkdir()
    for position, file in enumerate(given.calibration):
        try:
            with np.load(file) as arrays:
                (samples / str(position)).mkdir()
                _samples.write_samples([dict(arrays)], source.naming, samples / str(position))
        except (OSError, ValueError, TypeError, Error) as error:
            raise Error(f"{file}: {str(error).removeprefix('calibration[0]: ')}") from error
    _weights.save(source.write(given.script), given.script.with_suffix(".safetensors"))


def main() -> int:
    parser = argparse.ArgumentParser()
    for name in ("folder", "script", "refusal"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--target")
    parser.add_argument("--precision")
    parser.add_argument("--dim", nargs=3, action="append", default=[])
    parser.add_argument("--calibration", action="append", default=[])
    given = parser.parse_args()
    try:
        translate(given)
    except Error as error:
        given.refusal.write_text(str(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
