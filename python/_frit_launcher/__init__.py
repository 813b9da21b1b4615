"""The wheel's `frit` command. It is outside the package so that it starts without NumPy."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent.parent / "frit" / "bin" / "frit"
    # The program reads a .pt2 file with the first python3 on PATH, which must be this one.
    folders = [os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)]
    os.environ["PATH"] = os.pathsep.join(folders)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited
    os.execv(program, [str(program), *sys.argv[1:]])
