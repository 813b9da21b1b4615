"""Vectors by matrices that an index picks, as in a mixture of experts."""

import numpy as np
import pytest

import frit
from test_kernels import check, text

EXPERTS, DEPTH, COLUMNS = 5, 64, 40


def experts(count, are_rows, table="input"):
    shape = f"{count}, {DEPTH}, {COLUMNS}" if are_rows else f"{count}, {COLUMNS}, {DEPTH}"
    return text(
        f'%x = input f32[{count}, {f"1, {DEPTH}" if are_rows else f"{DEPTH}, 1"}] name="x"',
        f'%w = {table} f32[{shape.replace(str(count), str(EXPERTS), 1)}] name="w"',
        f'%ids = input i64[{count}] name="ids"',
        f"%each = reindex(%ids) i64[{shape}] indices=[$0]",
        "%own = gather(%w, %each) axis=0",
        "%y = matmul(%x, %own)" if are_rows else "%y = matmul(%own, %x)",
        "output y = %y",
        dims="dim n 1..300" * (count == "n"),
    )


def inputs_for(ids, are_rows):
    random = np.random.default_rng(0)
    x = random.standard_normal((len(ids), 1, DEPTH), np.float32)
    w = random.standard_normal((EXPERTS, DEPTH, COLUMNS), np.float32)
    return {"x": x, "w": w} if are_rows else {"x": x.mT.copy(), "w": w.mT.copy()}


class WithIds:
    def __init__(self, model, ids):
        self.run = lambda inputs: model.run(inputs | {"ids": ids})


@pytest.mark.parametrize(
    ("are_rows", "precision", "gpu"),
    [
        (False, "bf16", "sm_90a"),
        pytest.param(True, "bf16", "sm_90a", marks=pytest.mark.full),
        pytest.param(True, "f32", "sm_90a", marks=pytest.mark.full),
        pytest.param(True, "f16", "sm_80", marks=pytest.mark.full),
    ],
)
def test_any_share_of_the_vectors(compile_model, target, are_rows, precision, gpu):
    arch = gpu if target == "cuda" else None
    model = compile_model(experts("n", are_rows), precision=precision, arch=arch)
    assert any({"gather", "matmul"} <= set(kernel["ops"]) for kernel in model.plan["kernels"])
    random = np.random.default_rng(1)
    for ids in random.integers(-EXPERTS, EXPERTS, 7), np.full(300, 3), np.arange(131) % EXPERTS:

        def expected(x, w, ids=ids):
            return x @ w[ids] if are_rows else w[ids] @ x

        check(WithIds(model, ids), expected, inputs_for(ids, are_rows), precision)
    with pytest.raises(frit.Error, match="out of range"):
        model.run(inputs_for(range(20), are_rows) | {"ids": np.arange(20) % (EXPERTS + 1)})


@pytest.mark.parametrize("count", [2, 50])
def test_weights_are_packed_once_and_never_gathered(tmp_path, count):
    (tmp_path / "model.frit").write_text(experts(count, are_rows=False, table="weight"))
    frit.compile(tmp_path / "model.frit", output=tmp_path / "out", no_weights=True)
    ids = np.arange(count) * 3 % EXPERTS
    x, w = inputs_for(ids, are_rows=False).values()
    model = frit.load(tmp_path / "out", {"w": w})
    np.testing.assert_allclose(model.run({"x": x, "ids": ids})["y"], w[ids] @ x, atol=1e-4)
    assert w.nbytes <= model.plan["prepared_bytes"] < 1.3 * w.nbytes
    assert model.plan["arena_bytes"] < 8 * x.nbytes
    with pytest.raises(frit.Error, match="out of range"):
        model.run({"x": x, "ids": ids + EXPERTS})
