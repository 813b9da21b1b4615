"""The kernels that a backward pass brings, other than attention's, on both targets."""

import numpy as np
import pytest

import frit
from test_kernels import normal, text


def whole_numbers(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype)


def test_rows_are_scattered_in_order(compile_model, target):
    model = compile_model(
        text(
            '%table = input f32[70, 84] name="table"',
            '%ids = input i64[count] name="ids"',
            '%rows = input f32[count, 84] name="rows"',
            "%places = reindex(%ids) i64[count, 84] indices=[$0]",
            '%y = scatter(%table, %places, %rows) axis=0 combine="add"',
            "output y = %y",
            dims="dim count 0..300",
        )
    )
    for count in 0, 5, 300:
        inputs = normal(table=(70, 84), rows=(count, 84))
        ids = np.random.default_rng(0).integers(-70, 70, count)
        # A GPU sums a row's updates before it adds them to the row.
        first, last = (inputs["table"], 0) if target == "cpu" else (0, inputs["table"])
        expected = np.zeros_like(inputs["table"]) + first
        np.add.at(expected, ids, inputs["rows"])
        expected += last
        np.testing.assert_array_equal(model.run({**inputs, "ids": ids})["y"], expected)


@pytest.mark.parametrize(
    ("places", "count", "width", "combine"),
    [
        (5, 900, 3, "add"),
        pytest.param(9, 300, 1, "maximum", marks=pytest.mark.full),
        pytest.param(1500, 9000, 7, "add", marks=pytest.mark.full),
    ],
)
def test_many_updates_are_combined(compile_model, places, count, width, combine):
    model = compile_model(
        text(
            f'%table = input f32[2, {places}, {width}] name="table"',
            f'%ids = input i64[2, {count}] name="ids"',
            f'%rows = input f32[2, {count}, {width}] name="rows"',
            f"%places = reindex(%ids) i64[2, {count}, {width}] indices=[$0, $1]",
            f'%y = scatter(%table, %places, %rows) axis=1 combine="{combine}"',
            "output y = %y",
        )
    )
    inputs = {
        "table": whole_numbers(2, places, width),
        "rows": whole_numbers(2, count, width, seed=1),
    }
    inputs["rows"][0, 7] = np.nan
    ids = np.random.default_rng(0).integers(-places, places, (2, count))
    expected = inputs["table"].copy()
    with np.errstate(invalid="ignore"):
        getattr(np, combine).at(expected, (np.arange(2)[:, None], ids), inputs["rows"])
    np.testing.assert_array_equal(model.run({**inputs, "ids": ids})["y"], expected)
    ids[1, 3] = places
    with pytest.raises(frit.Error, match="index"):
        model.run({**inputs, "ids": ids})


@pytest.mark.parametrize(
    ("rows", "counts"), [(4100, [4100]), pytest.param("rows", [0, 5, 777], marks=pytest.mark.full)]
)
def test_long_columns_are_summed_in_bands(compile_model, rows, counts):
    model = compile_model(
        text(
            f'%x = input f32[{rows}, 20] name="x"',
            f"%columns = reindex(%x) f32[20, {rows}] indices=[$1, $0]",
            '%y = reduce(%columns) combine="add"',
            "output y = %y",
            dims="dim rows 0.." if rows == "rows" else "",
        )
    )
    assert [kernel["kind"] for kernel in model.plan["kernels"]] == ["reduce", "reduce"]
    for count in counts:
        x = whole_numbers(count, 20)
        np.testing.assert_array_equal(model.run({"x": x})["y"], x.sum(0))


@pytest.mark.full
def test_long_rows_of_odd_length(compile_model):
    model = compile_model(
        text(
            '%x = input f32[211, 5003] name="x"',
            '%levels = input f32[211] name="levels"',
            "%level = reindex(%levels) f32[211, 5003] indices=[$0]",
            "%y = subtract(%x, %level)",
            "output y = %y",
        )
    )
    x, levels = normal(x=(211, 5003), levels=(211,)).values()
    np.testing.assert_array_equal(model.run({"x": x, "levels": levels})["y"], x - levels[:, None])


@pytest.mark.full
def test_many_short_rows_are_summed(compile_model):
    model = compile_model(
        text('%x = input f32[17001, 24] name="x"', '%y = reduce(%x) combine="add"', "output y = %y")
    )
    x = whole_numbers(17001, 24)
    np.testing.assert_array_equal(model.run({"x": x})["y"], x.sum(1))


def test_a_norms_gradient_is_one_kernel(compile_model):
    model = compile_model(
        text(
            '%given = input f32[5, 200] name="given"',
            '%normed = input f32[5, 200] name="normed"',
            "%scaled = multiply(%given, %given)",
            "%across = norm_gradient(%scaled, %normed) centred=1",
            "%y = add(%across, %given)",
            "output y = %y",
        )
    )
    assert len(model.plan["kernels"]) == 1
    inputs = normal(given=(5, 200), normed=(5, 200))
    given, normed = (x.astype(np.float64) for x in inputs.values())
    scaled = given**2
    means = scaled.mean(1, keepdims=True) + normed * (scaled * normed).mean(1, keepdims=True)
    np.testing.assert_allclose(model.run(inputs)["y"], scaled - means + given, atol=1e-5)


@pytest.mark.full
@pytest.mark.parametrize("target", ["cuda"])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(200, 1000, 136), (3080, 520, 1536)])
def test_tma_takes_a_transposed_left_operand(compile_model, tmp_path, rows, depth, columns):
    source = text(
        f'%given = input f16[{depth}, {rows}] name="given"',
        f'%x = input f16[{depth}, {columns}] name="x"',
        f"%turned = reindex(%given) f16[{rows}, {depth}] indices=[$1, $0]",
        "%y = matmul(%turned, %x)",
        "output y = %y",
    )
    model = compile_model(source, arch="sm_90a", dump=tmp_path / "dump")
    sources = [file.read_text() for file in tmp_path.glob("dump/kernels/*.cu")]
    assert all("is_left_transposed = 1;" in source for source in sources)
    given, x = whole_numbers(depth, rows), whole_numbers(depth, columns, seed=1)
    y = model.run({"given": given.astype(np.float16), "x": x.astype(np.float16)})["y"]
    np.testing.assert_array_equal(y, given.T @ x)


@pytest.mark.full
@pytest.mark.parametrize("target", ["cuda"])
def test_both_products_share_one_padded_copy_of_an_odd_gradient(compile_model):
    source = text(
        '%given = input f16[512, 1001] name="given"',
        '%w = input f16[1001, 256] name="w"',
        '%x = input f16[512, 256] name="x"',
        "%turned = reindex(%given) f16[1001, 512] indices=[$1, $0]",
        "%of_x = matmul(%given, %w)",
        "%of_w = matmul(%turned, %x)",
        "output of_x = %of_x",
        "output of_w = %of_w",
    )
    model = compile_model(source, arch="sm_90a")
    assert sum("pad" in kernel["ops"] for kernel in model.plan["kernels"]) == 1
    shapes = {"given": (512, 1001), "w": (1001, 256), "x": (512, 256)}
    inputs = {name: whole_numbers(*shape) for name, shape in shapes.items()}
    outputs = model.run({name: x.astype(np.float16) for name, x in inputs.items()})
    np.testing.assert_array_equal(outputs["of_x"], inputs["given"] @ inputs["w"])
    np.testing.assert_array_equal(outputs["of_w"], inputs["given"].T @ inputs["x"])


@pytest.mark.full
@pytest.mark.parametrize("target", ["cuda"])
def test_heads_lie_side_by_side_for_all_their_readers(compile_model, tmp_path):
    source = text(
        '%q = input f16[2, 3, 40, 64] name="q"',
        '%w = input f16[192, 192] name="w"',
        '%x = input f16[80, 192] name="x"',
        '%heads = attention(%q, %q, %q) scale=0.125 causal=0 masked_rows="nan"',
        "%rows = reindex(%heads) f16[80, 192] indices=[$0/40, $1/64, $0-40*($0/40), $1-64*($1/64)]",
        "%turned = reindex(%rows) f16[192, 80] indices=[$1, $0]",
        "%of_x = matmul(%rows, %w)",
        "%of_w = matmul(%turned, %x)",
        "%wide = cast(%heads) f32[2, 3, 40, 64]",
        '%sums = reduce(%wide) combine="add"',
        "output of_x = %of_x",
        "output of_w = %of_w",
        "output sums = %sums",
    )
    model = compile_model(source, arch="sm_90a", dump=tmp_path / "dump")
    sources = [file.read_text() for file in tmp_path.glob("dump/kernels/*matmul*.cu")]
    assert all("HopperGemm<Problem>(" in source for source in sources)
    # With all of a head's keys equal, attention gives them back.
    q = np.broadcast_to(whole_numbers(2, 3, 1, 64), (2, 3, 40, 64))
    inputs = {"q": q, "w": whole_numbers(192, 192), "x": whole_numbers(80, 192)}
    outputs = model.run({name: x.astype(np.float16, order="C") for name, x in inputs.items()})
    rows = q.transpose(0, 2, 1, 3).reshape(80, 192)
    np.testing.assert_array_equal(outputs["of_x"], rows @ inputs["w"])
    np.testing.assert_array_equal(outputs["of_w"], rows.T @ inputs["x"])
    np.testing.assert_allclose(outputs["sums"], q.sum(3), atol=1e-4)
