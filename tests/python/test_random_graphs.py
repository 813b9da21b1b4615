"""Seeded random graphs give the reference's results, fused or not."""

import subprocess

import numpy as np
import pytest

import harness

# One for each kind of anchor that the generator goes through.
QUICK_SEEDS = 15
ALL_SEEDS = 130
SEEDS = [
    pytest.param(seed, marks=pytest.mark.full if seed >= QUICK_SEEDS else ())
    for seed in range(ALL_SEEDS)
]


def check_call(model, folder, tolerances):
    inputs = {file.stem: np.load(file) for file in folder.glob("input*.npy")}
    outputs = model.run_apart(inputs)
    for (name, actual), tolerance in zip(outputs.items(), tolerances, strict=True):
        expected = np.load(folder / f"{name}.npy")
        where = f"{name} of {folder}"
        if expected.dtype.kind == "f":
            actual = actual.astype(np.float64)
            np.testing.assert_allclose(actual, expected, 0, tolerance, err_msg=where, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=where, strict=True)


@pytest.mark.parametrize("fusion", ["fused", "unfused"])
@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed, fusion, compile_model, tmp_path):
    subprocess.run([harness.RANDOM_GRAPH, str(seed), tmp_path], check=True)
    model = compile_model(tmp_path / "model.frit", no_fuse=fusion == "unfused")
    calls = sorted(tmp_path.glob("call*"))
    assert calls
    for call in calls:
        check_call(model, call, np.load(tmp_path / "tolerances.npy"))
