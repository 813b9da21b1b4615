"""On a GPU, a scatter of many updates sorts them by place, and keeps the order of each place's."""

import numpy as np
import pytest

import frit
from test_kernels import text

pytestmark = pytest.mark.parametrize("target", ["cuda"])


def scatter_of(compile_model, combine, shape, axis, count, shares_indices, dims=""):
    whole = [*shape[:axis], count, *shape[axis + 1 :]]
    given = [count] if shares_indices else whole
    axes = [f"${k}" for k in ([axis] if shares_indices else range(len(shape)))]

    def listed(values):
        return "[" + ", ".join(map(str, values)) + "]"

    model = compile_model(
        text(
            f'%x = input f32{listed(shape)} name="x"',
            f'%given = input i64{listed(given)} name="indices"',
            f'%updates = input f32{listed(whole)} name="updates"',
            f"%indices = reindex(%given) i64{listed(whole)} indices={listed(axes)}",
            f'%y = scatter(%x, %indices, %updates) axis={axis} combine="{combine}"',
            "output y = %y",
            dims=dims,
        ),
        dump=compile_model.folder / "dump",
    )
    (runs,) = (kernel for kernel in model.plan["kernels"] if "run of equal" in kernel["variant"])
    source = compile_model.folder / "dump" / "kernels" / f"{runs['symbol']}.cu"
    assert "break;" in source.read_text()  # or each thread would go through all the updates
    return model


def test_two_updates_need_no_loop(compile_model):
    model = compile_model(
        text(
            '%x = input f16[3, 700000] name="x"',
            '%given = input i64[2] name="indices"',
            '%updates = input f16[2, 700000] name="updates"',
            "%indices = reindex(%given) i64[2, 700000] indices=[$0]",
            '%y = scatter(%x, %indices, %updates) axis=0 combine="add"',
            "output y = %y",
        )
    )
    assert any("run of equal" in kernel["variant"] for kernel in model.plan["kernels"])
    x, updates = np.zeros((3, 700000), np.float16), np.ones((2, 700000), np.float16)
    found = model.run({"x": x, "indices": np.array([1, 1]), "updates": updates})["y"]
    assert (found == [[0], [2], [0]]).all()


def check(model, combine, shape, axis, count, shares_indices):
    random = np.random.default_rng(0)
    whole = [*shape[:axis], count, *shape[axis + 1 :]]
    x, updates = (random.standard_normal(each, np.float32) for each in (shape, whole))
    indices = random.integers(-shape[axis], shape[axis], [count] if shares_indices else whole)
    found = model.run({"x": x, "indices": indices, "updates": updates})["y"]

    places = list(np.indices(whole))
    places[axis] = indices[places[axis]] if shares_indices else indices
    if combine == "add":
        totals = np.zeros_like(x)
        np.add.at(totals, tuple(places), updates)
        x += totals
    else:
        x[tuple(places)] = updates
    np.testing.assert_array_equal(found, x)


@pytest.mark.parametrize(
    "case",
    [
        ("add", [4000, 4], 0, 12300, True),
        ("add", [3500], 0, 3000, False),
        pytest.param(("add", [5000, 2], 0, 20001, True), marks=pytest.mark.full),
        pytest.param(("add", [30, 3, 8], 0, 301, True), marks=pytest.mark.full),
        ("replace", [2, 300], 1, 400, False),
        pytest.param(("add", [3, 900, 5], 1, 700, False), marks=pytest.mark.full),
    ],
    ids=str,
)
def test_updates_of_one_place_come_in_order(compile_model, case):
    check(scatter_of(compile_model, *case), *case)


def test_16_bits_are_rounded_once_and_never_widened_in_memory(compile_model):
    model = compile_model(
        text(
            '%x = input f16[1024, 2048] name="x"',
            '%given = input i64[40] name="indices"',
            '%updates = input f16[40, 2048] name="updates"',
            "%indices = reindex(%given) i64[40, 2048] indices=[$0]",
            '%y = scatter(%x, %indices, %updates) axis=0 combine="add"',
            "output y = %y",
        )
    )
    assert model.plan["arena_bytes"] < 1 << 20
    x, updates = np.full((1024, 2048), 2048, np.float16), np.ones((40, 2048), np.float16)
    found = model.run({"x": x, "indices": np.array([7, -1] * 20), "updates": updates})["y"]
    x[[7, -1]] = 2068  # which adding ones to it would never reach
    np.testing.assert_array_equal(found, x)


def test_any_number_of_updates(compile_model):
    model = scatter_of(compile_model, "replace", [3, 50], 1, "n", False, "dim n 0..5000")
    for count in 0, 1, 77:
        check(model, "replace", [3, 50], 1, count, False)


@pytest.mark.parametrize("bad", [300, -301, 2**32 + 5])
def test_an_index_out_of_range_is_a_fault(compile_model, bad):
    model = scatter_of(compile_model, "replace", [2, 300], 1, 400, False)
    indices = np.zeros((2, 400), np.int64)
    indices[1, 7] = bad
    x, updates = (np.zeros((2, length), np.float32) for length in (300, 400))
    with pytest.raises(frit.Error, match="out of range"):
        model.run({"x": x, "indices": indices, "updates": updates})
