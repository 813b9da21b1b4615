"""Times the models of `published.py` on a CPU, each from one artifact, beside ONNX Runtime."""

import argparse
import functools
import tempfile
from pathlib import Path

import frit
import published
import systems
import timing


def row_of(name: str, folder: Path) -> str:
    model = published.MODELS[name](folder)
    compiled = frit.compile(model.path, dims=model.dims)
    session = systems.open_onnxruntime(model.path)
    cells = []
    for size, inputs in model.calls.items():
        calls = {
            "frit": functools.partial(compiled.run, inputs),
            "onnxruntime": functools.partial(session.run, None, inputs),
        }
        ours, theirs = timing.medians_in_turns(calls, lambda: None, rounds=5, seconds=0.2).values()
        cells.append(f"{size}: {ours:,.0f}, **{theirs / ours:.2f}**")
    return f"| `{name}` | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=published.MODELS, default=published.MODELS)
    rows = parser.parse_args().rows
    print(timing.machine_name("cpu"))
    for name in rows:
        with tempfile.TemporaryDirectory() as folder:
            print(row_of(name, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
