"""Each kind of schedule at whole and ragged tiles, against PyTorch in float64."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

PRECISIONS = ["f32", "tf32", "bf16", "f16"]


def text(*lines, dims=""):
    return "\n".join(["frit 1", dims, "entry main {", *lines, "}"])


def normal(**shapes):
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def error_of(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def check(model, function, inputs, precision):
    """In a narrow precision the bound is eager's own error. float16 has tf32's fraction."""

    def eager(dtype):
        return function(*(torch.from_numpy(x).to(dtype) for x in inputs.values())).double().numpy()

    expected = eager(torch.float64)
    narrow = torch.bfloat16 if precision == "bf16" else torch.float16
    bound = 1e-5 if precision == "f32" else 1.5 * error_of(eager(narrow), expected)
    assert error_of(model.run(inputs)["y"], expected) <= bound


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("depth", "columns"), [(192, 128), (37, 71), (100, 6)])
def test_matmul_with_prologue_and_epilogue(compile_model, precision, depth, columns):
    model = compile_model(
        text(
            f'%a = input f32[rows, {depth}] name="a"',
            f'%b = input f32[{depth}, {columns}] name="b"',
            f'%c = input f32[rows, {columns}] name="c"',
            "%left = abs(%a)",
            "%product = matmul(%left, %b)",
            "%sum = add(%product, %c)",
            "%y = gelu(%sum)",
            "output y = %y",
            dims="dim rows 1..300",
        ),
        precision=precision,
    )
    for rows in (5, 64, 131):
        inputs = normal(a=(rows, depth), b=(depth, columns), c=(rows, columns))
        check(model, lambda a, b, c: F.gelu(a.abs() @ b + c), inputs, precision)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_batched_matmul_of_symbolic_transposed_operands(compile_model, precision):
    model = compile_model(
        text(
            '%a = input f32[2, 3, k, m] name="a"',
            '%b = input f32[2, 3, n, k] name="b"',
            "%left = reindex(%a) f32[2, 3, m, k] indices=[$0, $1, $3, $2]",
            "%right = reindex(%b) f32[2, 3, k, n] indices=[$0, $1, $3, $2]",
            "%y = matmul(%left, %right)",
            "output y = %y",
            dims="dim m 1..\ndim n 1..\ndim k 1..",
        ),
        precision=precision,
    )
    for m, n, k in [(1, 9, 70), (35, 67, 3), (64, 32, 128)]:
        check(model, lambda a, b: a.mT @ b.mT, normal(a=(2, 3, k, m), b=(2, 3, n, k)), precision)


@pytest.mark.parametrize("precision", ["tf32", "bf16"])
@pytest.mark.parametrize("rows", [1100, 4100])
def test_matmul_of_many_tiles(compile_model, precision, rows):
    model = compile_model(
        text(
            f'%a = input f32[{rows}, 72] name="a"',
            '%b = input f32[72, 520] name="b"',
            "%y = matmul(%a, %b)",
            "output y = %y",
        ),
        precision=precision,
    )
    check(model, torch.matmul, normal(a=(rows, 72), b=(72, 520)), precision)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("channels", "filters", "groups"), [(3, 20, 1), (16, 32, 1), (12, 12, 12)])
def test_convolution(compile_model, precision, channels, filters, groups):
    weights = (3, 2, channels // groups, filters)
    model = compile_model(
        text(
            f'%x = input f32[batch, 11, 9, {channels}] name="x"',
            f'%w = input f32{list(weights)} name="w"',
            f"%y = convolution(%x, %w) groups={groups} strides=[2, 1] dilations=[1, 2]"
            " before=[1, 2] after=[1, 2]",
            "output y = %y",
            dims="dim batch 1..4",
        ),
        precision=precision,
    )

    def convolve(x, w):
        x, w = x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1)
        return F.conv2d(x, w, None, (2, 1), (1, 2), (1, 2), groups).permute(0, 2, 3, 1)

    check(model, convolve, normal(x=(3, 11, 9, channels), w=weights), precision)


def attention_text(depth, width, causal=0, masked_rows="nan"):
    return text(
        f'%q = input f32[2, queries, {depth}] name="q"',
        f'%k = input f32[2, keys, {depth}] name="k"',
        f'%v = input f32[2, keys, {width}] name="v"',
        '%mask = input f32[2, queries, keys] name="mask"',
        f"%y = attention(%q, %k, %v, %mask) scale={depth**-0.5} causal={causal}"
        f' masked_rows="{masked_rows}"',
        "output y = %y",
        dims="dim queries 1..200\ndim keys 1..200",
    )


def attention_inputs(queries, keys, depth, width):
    return normal(
        q=(2, queries, depth), k=(2, keys, depth), v=(2, keys, width), mask=(2, queries, keys)
    )


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("depth", "width", "causal"), [(64, 64, 0), (24, 7, 1), (256, 144, 0)])
def test_attention(compile_model, precision, depth, width, causal):
    model = compile_model(attention_text(depth, width, causal), precision=precision)

    def attend(q, k, v, mask):
        if causal:
            mask = mask.masked_fill(torch.ones_like(mask, dtype=torch.bool).triu(1), -torch.inf)
        return F.scaled_dot_product_attention(q, k, v, mask)

    for queries, keys in [(3, 70), (64, 64), (77, 131)]:
        check(model, attend, attention_inputs(queries, keys, depth, width), precision)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("masked_rows", ["nan", "zero"])
def test_attention_keeps_special_values(compile_model, precision, masked_rows):
    model = compile_model(attention_text(32, 32, 0, masked_rows), precision=precision)
    inputs = attention_inputs(5, 100, 32, 32)
    inputs["v"] = np.round(inputs["v"] * 8) / 8
    inputs["mask"][:, 0] = -np.inf
    inputs["mask"][:, 1] = np.finfo(np.float32).min
    inputs["mask"][:, 2, :99] = -np.inf
    inputs["q"][:, 3, 7] = np.nan
    y = model.run(inputs)["y"]
    np.testing.assert_array_equal(y[:, 0], np.nan if masked_rows == "nan" else 0)
    np.testing.assert_allclose(y[:, 1], inputs["v"].mean(1), atol=1e-6)
    np.testing.assert_allclose(y[:, 2], inputs["v"][:, 99], atol=1e-6)
    assert np.isnan(y[:, 3]).all()
    assert np.isfinite(y[:, 4]).all()


ROWS = {
    "softmax(%x)": lambda x: x.softmax(-1),
    "layer_norm(%x) epsilon=1e-5": lambda x: F.layer_norm(x, x.shape[-1:]),
    "rms_norm(%x) epsilon=1e-5": lambda x: F.rms_norm(x, x.shape[-1:], eps=1e-5),
    'reduce(%x) combine="maximum"': lambda x: x.amax(-1),
    'scan(%x) combine="add"': lambda x: x.cumsum(-1),
}


@pytest.mark.parametrize("op", ROWS, ids=lambda op: op.split("(")[0])
@pytest.mark.parametrize("longest", ["300", ""], ids=["short", "open"])
def test_rows(compile_model, op, longest):
    model = compile_model(
        text(
            '%x = input f32[3, length] name="x"',
            f"%y = {op}",
            "output y = %y",
            dims=f"dim length 1..{longest}",
        )
    )
    for length in (2, 128, 257 if longest else 9001):
        check(model, ROWS[op], normal(x=(3, length)), "f32")


@pytest.mark.parametrize("target", ["cpu"])
@pytest.mark.parametrize(("rows", "columns"), [(9001, 100), (300, 2051)])
def test_sums_of_columns_that_outgrow_the_cache(compile_model, rows, columns):
    source = text(
        f'%x = input f32[{rows}, {columns}] name="x"',
        f"%columns = reindex(%x) f32[{columns}, {rows}] indices=[$1, $0]",
        '%y = reduce(%columns) combine="add"',
        "output y = %y",
    )
    check(compile_model(source), lambda x: x.sum(0), normal(x=(rows, columns)), "f32")


@pytest.mark.parametrize("target", ["cpu"])
def test_long_ragged_rows_with_a_prologue_for_any_batch(compile_model):
    source = text(
        '%x = input f32[batch, 50257] name="x"',
        '%seen = input bool[50257] name="seen"',
        '%t = input f32[1] name="t"',
        "%each = reindex(%seen) bool[batch, 50257] indices=[$1]",
        "%divisor = reindex(%t) f32[batch, 50257] indices=[0]",
        "%least = constant f32[] value={-inf}",
        "%hidden = reindex(%least) f32[batch, 50257] indices=[]",
        "%scaled = divide(%x, %divisor)",
        "%scores = select(%each, %scaled, %hidden)",
        "%y = softmax(%scores)",
        "output y = %y",
        dims="dim batch 1..8",
    )
    model = compile_model(source)
    for batch in (1, 3, 8):
        x, seen = normal(x=(batch, 50257))["x"], np.arange(50257) % 3 > 0
        expected = torch.from_numpy(np.where(seen, x / 2, -np.inf)).double().softmax(-1).numpy()
        actual = model.run({"x": x, "seen": seen, "t": np.float32([2])})["y"]
        np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("target", ["cuda"])
@pytest.mark.parametrize(
    ("rows", "parameters", "bounds"),
    [(2000, "", "128, 5"), (600, "", "128, 3"), (600, "share=16 registers=64", "128, 8")],
)
def test_many_rows_are_given_the_registers_to_load_at_once(
    compile_model, tmp_path, rows, parameters, bounds
):
    records = tmp_path / "it.records"
    records.write_text(f"frit-records 1\nlayer it sm_90a {parameters}\n")
    source = text(
        f'%x = input f32[{rows}, 2048] name="x"', '%y = softmax(%x) @"it"', "output y = %y"
    )
    model = compile_model(source, arch="sm_90a", records=records, dump=tmp_path / "dump")
    check(model, lambda x: x.softmax(-1), normal(x=(rows, 2048)), "f32")
    (kernel,) = tmp_path.glob("dump/kernels/*.cu")
    assert f"__launch_bounds__({bounds})" in kernel.read_text()


@pytest.mark.parametrize("target", ["cpu"])
@pytest.mark.parametrize(("length", "sizes"), [("100", [100]), ("n", [1, 17, 100, 300])])
def test_a_nan_anywhere_in_a_ragged_row_spoils_that_row_alone(compile_model, length, sizes):
    source = text(
        f'%x = input f32[{length}, {length}] name="x"',
        "%y = softmax(%x)",
        "output y = %y",
        dims="dim n 1..300" * (length == "n"),
    )
    model = compile_model(source)
    for size in sizes:
        x = normal(x=(size, size))["x"]
        for parity in (0, 1):
            spoilt = np.arange(parity, size, 2)
            given = x.copy()
            given[spoilt, spoilt] = np.nan
            expected = torch.from_numpy(given).softmax(-1).numpy()
            np.testing.assert_allclose(model.run({"x": given})["y"], expected, rtol=1e-5)


MATHS = {
    "exp": torch.exp,
    "log": torch.log,
    "sin": torch.sin,
    "cos": torch.cos,
    "tanh": torch.tanh,
    "erf": torch.erf,
    "sigmoid": torch.sigmoid,
}


@pytest.mark.parametrize("op", MATHS)
def test_maths_over_every_magnitude(compile_model, op):
    model = compile_model(
        text('%x = input f32[n] name="x"', f"%y = {op}(%x)", "output y = %y", dims="dim n 1..")
    )
    magnitudes = np.concatenate(
        [
            np.geomspace(1e-44, 3e38, 20_000),
            np.linspace(0, 100, 20_001),
            np.arange(1, 5300) * np.pi / 2,
            [0, np.inf, np.nan],
        ]
    )
    x = np.concatenate([magnitudes, -magnitudes]).astype(np.float32)
    expected = MATHS[op](torch.from_numpy(x).double()).float().numpy()
    y = model.run({"x": x})["y"]
    # Six units in the last place, and results next to the subnormals may be 0.
    np.testing.assert_allclose(y, expected, rtol=6 * 2.0**-23, atol=2e-38)
    is_zero = x == 0
    np.testing.assert_array_equal(np.signbit(y[is_zero]), np.signbit(expected[is_zero]))


def test_comparisons_with_nan_are_false(compile_model):
    model = compile_model(
        text(
            '%x = input f32[19] name="x"',
            '%y = input f32[19] name="y"',
            *(f"%{op} = {op}(%x, %y)" for op in ("less", "less_equal", "equal")),
            *(f"output {op} = %{op}" for op in ("less", "less_equal", "equal")),
        )
    )
    x, y = np.resize(np.float32([np.nan, 1, 1]), 19), np.resize(np.float32([1, np.nan, 1, 2]), 19)
    for name, result in model.run({"x": x, "y": y}).items():
        np.testing.assert_array_equal(result, getattr(np, name)(x, y))


def test_an_epilogue_that_selects_by_position(compile_model):
    model = compile_model(
        text(
            '%a = input f32[23, 8] name="a"',
            '%b = input f32[8, 41] name="b"',
            "%product = matmul(%a, %b)",
            "%row = iota i32[23, 41] value=$0",
            "%column = iota i32[23, 41] value=$1",
            "%is_low = less(%column, %row)",
            "%zero = constant f32[] value={0}",
            "%zeros = reindex(%zero) f32[23, 41] indices=[]",
            "%y = select(%is_low, %product, %zeros)",
            "output y = %y",
        )
    )
    assert len(model.plan["kernels"]) == 1
    check(model, lambda a, b: (a @ b).tril(-1), normal(a=(23, 8), b=(8, 41)), "f32")


def test_integer_power_of_a_broadcast_base(compile_model):
    model = compile_model(
        text(
            '%base = input i64[] name="base"',
            "%bases = reindex(%base) i64[5] indices=[]",
            '%exponents = input i64[5] name="exponents"',
            "%y = power(%bases, %exponents)",
            "output y = %y",
        )
    )
    y = model.run({"base": np.array(-3), "exponents": np.array([0, 1, 2, 39, -1])})["y"]
    assert y.tolist() == [1, -3, 9, (-3) ** 39, 0]


def test_a_nan_survives_a_constant_factor_of_zero(compile_model):
    model = compile_model(
        text(
            '%a = input f32[6, 8] name="a"',
            "%zero = constant f32[] value={0}",
            "%b = reindex(%zero) f32[2, 8, 16] indices=[]",
            "%left = reindex(%a) f32[2, 6, 8] indices=[$1, $2]",
            "%y = matmul(%left, %b)",
            "output y = %y",
        )
    )
    a = np.ones((6, 8), np.float32)
    a[2, 3] = np.nan
    np.testing.assert_array_equal(model.run({"a": a})["y"], a @ np.zeros((2, 8, 16)))


@pytest.mark.parametrize("widths", [(32, 32), (48, 16, 32)])
def test_concat_of_whole_runs(compile_model, widths):
    names = "abc"[: len(widths)]
    shapes = {name: (3, width) for name, width in zip(names, widths, strict=True)}
    model = compile_model(
        text(
            *(f'%{name} = input f32{list(shape)} name="{name}"' for name, shape in shapes.items()),
            f"%y = concat({', '.join('%' + name for name in names)}) axis=1",
            "output y = %y",
        )
    )
    inputs = normal(**shapes)
    np.testing.assert_array_equal(model.run(inputs)["y"], np.hstack(list(inputs.values())))


def test_rows_across_memory_are_stored_as_they_lie_for_a_map_to_read(compile_model):
    model = compile_model(
        text(
            '%x = input f32[4, 12, 1400] name="x"',
            "%rows = reindex(%x) f32[4, 1400, 12] indices=[$0, $2, $1]",
            "%p = softmax(%rows) log=0",
            "%first = reindex(%p) f32[4, 11, 1400] indices=[$0, $2, $1]",
            "%next = reindex(%p) f32[4, 11, 1400] indices=[$0, $2, $1 + 1]",
            "%y = subtract(%next, %first)",
            "output y = %y",
        )
    )
    variant = model.plan["kernels"][-1]["variant"]
    assert "tiles" not in variant, "the reader would have to transpose"
    x = normal(x=(4, 12, 1400))["x"]
    powers = np.exp(x.astype(float))
    expected = np.diff(powers / powers.sum(1, keepdims=True), axis=1)
    assert error_of(model.run({"x": x})["y"], expected) < 1e-6


@pytest.mark.parametrize("target", ["cpu"])
def test_rows_that_wrap_reflect_and_join_within_a_vector(compile_model):
    turn = "$1 + 121 - 124*(($1 + 121)/124)"
    model = compile_model(
        text(
            '%x = input f32[3, 63] name="x"',
            '%z = input f32[3, n] name="z"',
            "%rolled = reindex(%x) f32[3, 63] indices=[$0, $1 + 20 - 63*(($1 + 20)/63)]",
            f"%mirrored = reindex(%x) f32[3, 69] indices=[$0, min({turn}, 124 - ({turn}))]",
            "%y = concat(%rolled, %z, %mirrored) axis=1",
            "output y = %y",
            "output rolled = %rolled",
            "output mirrored = %mirrored",
            dims="dim n 0..50",
        )
    )
    for count in 0, 3, 41:
        inputs = normal(x=(3, 63), z=(3, count))
        found, x = model.run(inputs), inputs["x"]
        rolled, mirrored = np.roll(x, -20, 1), np.pad(x, [(0, 0), (3, 3)], "reflect")
        np.testing.assert_array_equal(found["rolled"], rolled)
        np.testing.assert_array_equal(found["mirrored"], mirrored)
        np.testing.assert_array_equal(found["y"], np.hstack([rolled, inputs["z"], mirrored]))


@pytest.mark.parametrize("target", ["cpu"])
def test_a_deep_product_of_two_transposes(compile_model):
    model = compile_model(
        text(
            '%a = input f32[2, 99, 35] name="a"',
            '%b = input f32[2, 21, 99] name="b"',
            "%left = reindex(%a) f32[2, 35, 99] indices=[$0, $2, $1]",
            "%right = reindex(%b) f32[2, 99, 21] indices=[$0, $2, $1]",
            "%y = matmul(%left, %right)",
            "output y = %y",
        )
    )
    check(model, lambda a, b: a.mT @ b.mT, normal(a=(2, 99, 35), b=(2, 21, 99)), "f32")


@pytest.mark.parametrize("target", ["cpu"])
def test_a_product_of_two_columns_is_a_reduction(compile_model):
    model = compile_model(
        text(
            '%a = input f32[rows, 100] name="a"',
            '%b = input f32[100, 2] name="b"',
            "%y = matmul(%a, %b)",
            "output y = %y",
            dims="dim rows 1..300",
        )
    )
    assert model.plan["kernels"][-1]["family"] == "reduction"
    check(model, lambda a, b: a @ b, normal(a=(131, 100), b=(100, 2)), "f32")


def test_the_sum_of_a_ragged_concat(compile_model):
    model = compile_model(
        text(
            '%a = input f32[6673, 354] name="a"',
            '%b = input f32[6673, 67] name="b"',
            "%both = concat(%a, %b) axis=1",
            "%size = abs(%both)",
            "%row = reindex(%size) f32[1, 2809333] indices=[$1/421, $1 - 421*($1/421)]",
            '%y = reduce(%row) combine="add"',
            "output y = %y",
        )
    )
    inputs = normal(a=(6673, 354), b=(6673, 67))
    check(model, lambda a, b: torch.cat([a, b], 1).abs().sum()[None], inputs, "f32")


@pytest.mark.parametrize("combine", ["maximum", "add"])
def test_a_pool_of_long_windows_is_a_reduction(compile_model, combine):
    model = compile_model(
        text(
            '%x = input f32[batch, 41, 50, 5] name="x"',
            f'%y = pool(%x) combine="{combine}" window=[9, 10] strides=[8, 10] dilations=[1, 1]'
            " before=[2, 0] after=[2, 0]",
            "output y = %y",
            dims="dim batch 1..4",
        )
    )
    assert {kernel["family"] for kernel in model.plan["kernels"]} == {"reduction"}

    def pooled(x):
        sizes = x.movedim(3, 1), (9, 10), (8, 10), (2, 0)
        y = F.max_pool2d(*sizes) if combine == "maximum" else 90 * F.avg_pool2d(*sizes)
        return y.movedim(1, 3)

    check(model, pooled, {"x": normal(x=(3, 41, 50, 5))["x"] - 5}, "f32")
