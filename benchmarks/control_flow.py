"""Times the models of `published.py` on a CPU, each from one artifact, beside ONNX Runtime."""

import argparse
import functools
import statistics
import tempfile
import time
from pathlib import Path

import frit
import published
import systems
import timing

ROUNDS = 3
# After a call, each system's threads spin for a while, and would slow the other.
PAUSE_SECONDS = 0.3


def row_of(name: str, folder: Path) -> str:
    model = published.MODELS[name](folder)
    compiled = frit.compile(model.path, dims=model.dims)
    session = systems.open_onnxruntime(model.path)
    cells = []
    for size, inputs in model.calls.items():
        calls = (
            functools.partial(compiled.run, inputs),
            functools.partial(session.run, None, inputs),
        )
        samples: list[list[float]] = [[], []]
        for _ in range(ROUNDS):
            for call, times in zip(calls, samples, strict=True):
                time.sleep(PAUSE_SECONDS)
                times += timing.sample_microseconds(call, lambda: None, 0.2)
        ours, theirs = map(statistics.median, samples)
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
