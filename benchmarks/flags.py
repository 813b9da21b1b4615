"""The options that the benchmark's programs share."""

import argparse
from pathlib import Path

from rows import ROWS


def parser_for(description: str | None, default_target: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--target", choices=ROWS, default=default_target)
    add("-o", "--output", type=Path, help="the JSON file (default: one in build/)")
    add("--publish", action="store_true", help="merge the results into the docs and the chart")
    add("--artifacts", type=Path, metavar="DIR", help="take Frit's from DIR, or compile into it")
    add("--compile-only", action="store_true", help="only fill --artifacts, which needs no GPU")
    add("--arch", help="as for `frit compile`")
    add("--records", type=Path, help="as for `frit compile`")
    return parser
