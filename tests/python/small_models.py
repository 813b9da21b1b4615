"""Small models in the text form, for tests of what surrounds the kernels."""

import numpy as np
import safetensors.numpy

from harness import run_frit

LINEAR = """frit 1
dim rows 1..4096
entry main {
  %x = input f32[rows, 8] name="x"
  %w = weight f32[8, 24] name="w"
  %b = weight f32[24] name="b"
  %product = matmul(%x, %w) @"project"
  %bias = reindex(%b) f32[rows, 24] indices=[$1]
  %sum = add(%product, %bias) @"shift"
  %y = abs(%sum) @"rectify"
  output y = %y
}
"""

LOOKUP = """frit 1
dim count 0..64
entry main {
  %ids = input i64[count] name="ids"
  %table = constant f32[5] value={1, 2, 3, 4, 5}
  %found = gather(%table, %ids) axis=0
  output found = %found
}
"""

# `add` adds to the total and counts the call. `read` gives both.
COUNTER = """frit 1
entry add {
  %x = input f32[4] name="x"
  %total = state f32[4] name="total" initial="weight"
  %calls = state i64[] name="calls" initial="zeros"
  %one = constant i64[] value={1}
  %sum = add(%total, %x)
  %next = add(%calls, %one)
  output sum = %sum
  update total = %sum
  update calls = %next
}
entry read {
  %total = state f32[4] name="total" initial="weight"
  %calls = state i64[] name="calls" initial="zeros"
  output total = %total
  output calls = %calls
}
"""
COUNTER_WEIGHTS = {"total": np.array([10, 20, 30, 40], np.float32)}

PAIR = """frit 1
dim n 0..
entry main {
  %a = input f32[n, 3] name="a"
  %b = input f32[n, 3] name="b"
  %difference = subtract(%a, %b)
  %smaller = less(%a, %b)
  output z = %difference
  output smaller = %smaller
}
"""

# Its middle result has two readers of different kinds, so it goes through the arena.
CHAIN = """frit 1
dim n 1..256
entry main {
  %x = input f32[n, 16] name="x"
  %turned = reindex(%x) f32[16, n] indices=[$1, $0]
  %gram = matmul(%x, %turned) @"first"
  %y = matmul(%gram, %x) @"second"
  output y = %y
}
"""


def whole_numbers(*shape, seed=0):
    """Floats so small and round that sums of their products are exact in any order."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32)


def linear_weights(seed=1):
    return {"w": whole_numbers(8, 24, seed=seed), "b": whole_numbers(24, seed=seed + 1)}


def linear(x, weights):
    return np.abs(x @ weights["w"] + weights["b"])


def save(folder, text, weights=None, stem="model"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{stem}.frit").write_text(text)
    if weights:
        safetensors.numpy.save_file(weights, folder / f"{stem}.safetensors")
    return folder / f"{stem}.frit"


def build(folder, text, weights=None, *flags, name="model", environment=None):
    """The artifact's folder, which is `name` in `folder`."""
    source = save(folder, text, weights, name)
    run_frit(
        "compile", source, "-o", folder / name, "--name", name, *flags, environment=environment
    )
    return folder / name


def contents(folder):
    """Every file under a folder, hidden ones too, by its relative path."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
