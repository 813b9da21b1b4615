"""What `frit compile` runs for a .pt2 file. `src/driver/exported_program.cpp` is the caller."""

import sys
from pathlib import Path

from frit import _weights
from frit._native import Error
from frit._torch.capture import capture_file
from frit._torch.program import write_program
from frit._torch.script import ONLY_ENTRY


def main(file: str, script: str, refusal: str, with_weights: str, *dims: str) -> int:
    """`dims` has a name, a minimum and a maximum for each dimension."""
    ranges = {dims[k]: (int(dims[k + 1]), int(dims[k + 2])) for k in range(0, len(dims), 3)}
    try:
        entries = {ONLY_ENTRY: capture_file(Path(file), ranges)}
        weights = write_program(entries, Path(script), ranges)
        if with_weights == "1" and not any(tensor.is_meta for tensor in weights.values()):
            _weights.save(weights, Path(script).with_suffix(".safetensors"))
    except Error as error:
        Path(refusal).write_text(str(error))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
