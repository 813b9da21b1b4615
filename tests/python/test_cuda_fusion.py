"""What the planner does for a GPU alone, which shows in what is read or launched."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import small_models
from test_kernels import check, error_of, normal, text

pytestmark = pytest.mark.parametrize("target", ["cuda"])


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("softmax(%sum)", lambda x: x.softmax(-1)),
        ("layer_norm(%sum) epsilon=0.5", lambda x: F.layer_norm(x, x.shape[-1:], eps=0.5)),
    ],
)
@pytest.mark.parametrize(
    ("depth", "columns"), [(20, 100), pytest.param(77, 9, marks=pytest.mark.full)]
)
def test_rows_take_in_a_small_product(compile_model, op, function, depth, columns):
    model = compile_model(
        text(
            f'%a = input f32[6, {depth}] name="a"',
            f'%b = input f32[{depth}, {columns}] name="b"',
            f'%c = input f32[2, 3, {columns}] name="c"',
            "%product = matmul(%a, %b)",
            f"%split = reindex(%product) f32[2, 3, {columns}] indices=[3*$0 + $1, $2]",
            "%sum = add(%split, %c)",
            f"%y = {op}",
            "output y = %y",
        )
    )
    assert len(model.plan["kernels"]) == 1
    inputs = normal(a=(6, depth), b=(depth, columns), c=(2, 3, columns))
    check(model, lambda a, b, c: function((a @ b).view_as(c) + c), inputs, "f32")


@pytest.mark.parametrize(
    ("architecture", "precision"),
    [
        ("sm_80", "f32"),
        pytest.param("sm_80", "f16", marks=pytest.mark.full),
        pytest.param("sm_90a", "f16", marks=pytest.mark.full),
    ],
)
def test_a_prompt_does_not_read_the_empty_part_of_a_cache(
    compile_model, tmp_path, architecture, precision
):
    source = text(
        f'%q = input {precision}[2, queries, 32] name="q"',
        f'%m = input {precision}[queries, 512] name="m"',
        f'%k = state {precision}[2, 512, 32] name="k" initial="weight"',
        f'%v = state {precision}[2, 512, 32] name="v" initial="weight"',
        f"%mask = reindex(%m) {precision}[2, queries, 512] indices=[$1, $2]",
        '%y = attention(%q, %k, %v, %mask) scale=0.125 causal=0 masked_rows="zero"',
        "output y = %y",
        "update k = %k",
        "update v = %v",
        dims="dim queries 1..200",
    )
    dtype, bound = (np.float32, 1e-5) if precision == "f32" else (np.float16, 2.0**-11)
    shapes = {"q": (2, 200, 32), "k": (2, 512, 32), "v": (2, 512, 32)}
    q, k, v = (x.astype(dtype) for x in normal(**shapes).values())
    k[:, 256:] = v[:, 256:] = np.nan
    model = compile_model(small_models.save(tmp_path, source, {"k": k, "v": v}), arch=architecture)

    for queries, earlier in [(1, 0), (20, 109), (33, 223), (200, 0)]:
        mask = np.triu(np.full((queries, 512), -np.inf, dtype), earlier + 1)
        seen = (q[:, :queries], k[:, :256], v[:, :256], mask[:, :256])
        expected = F.scaled_dot_product_attention(
            *(torch.from_numpy(x).double() for x in seen), scale=0.125
        )
        y = model.run({"q": q[:, :queries], "m": mask})["y"]
        assert error_of(y.astype(np.float64), expected.numpy()) < bound, queries
    assert not model.run({"q": q[:, :3], "m": np.full((3, 512), -np.inf, dtype)})["y"].any()


def write_rows(axis, *places):
    shape, written = ["3", "8"], ["3", "8"]
    shape.insert(axis, "50")
    written.insert(axis, "count")
    shape, written = ", ".join(shape), ", ".join(written)
    return text(
        f'%data = input f32[{shape}] name="data"',
        f'%rows = input f32[{written}] name="rows"',
        *places,
        f"%indices = reindex(%places) i64[{written}] indices=[${axis}]",
        f'%y = scatter(%data, %indices, %rows) axis={axis} combine="replace"',
        "output y = %y",
        dims="dim count 1..50",
    )


def check_rows(model, axis, places, /, **inputs):
    data, rows = (
        np.moveaxis(x, 0, axis).copy() for x in normal(a=(50, 3, 8), b=(len(places), 3, 8)).values()
    )
    y = model.run({"data": data, "rows": rows, **inputs})["y"]
    for step, place in enumerate(places):
        np.moveaxis(data, axis, 0)[place] = np.moveaxis(rows, axis, 0)[step]
    np.testing.assert_array_equal(y, data)


@pytest.mark.parametrize("axis", [1, pytest.param(2, marks=pytest.mark.full)])
def test_the_last_update_stands_when_all_are_written_at_once(compile_model, axis):
    model = compile_model(write_rows(axis, '%places = input i64[count] name="places"'))
    assert "gather" in model.plan["kernels"][-1]["ops"]
    for places in ([7], [3, -47, 49, 0, -1, 3, 5, 5, 5, 20], [4] * 50):
        check_rows(model, axis, places, places=np.array(places))


CHECKED = (
    "%end = iota i64[count] value=50",
    "%is_inside = less(%given, %end)",
    "%moved = select(%is_inside, %given, %end)",
    '%places = check(%moved, %is_inside) fault="index"',
)


@pytest.mark.parametrize(
    "last", [["%places = add(%starts, %steps)"], CHECKED], ids=["plain", "checked"]
)
def test_rising_indices_need_no_search_for_repeats(compile_model, last):
    model = compile_model(
        write_rows(
            0,
            '%start = input i64[1] name="start"',
            "%starts = reindex(%start) i64[count] indices=[0]",
            "%steps = iota i64[count] value=$0",
            "%given = add(%starts, %steps)",
            *last,
        )
    )
    assert [kernel["kind"] for kernel in model.plan["kernels"]] == ["pointwise", "scatter"]
    for start, count in [(0, 50), (-3, 20), (49, 1)]:
        check_rows(model, 0, range(start, start + count), start=np.array([start]))


@pytest.mark.parametrize("channels", [3, pytest.param(64, marks=pytest.mark.full)])
def test_a_map_keeps_the_channels_last_for_a_stencil(compile_model, channels):
    model = compile_model(
        text(
            f'%x = input f32[2, 41, 40, {channels}] name="x"',
            f"%planes = reindex(%x) f32[2, {channels}, 41, 40] indices=[$0, $2, $3, $1]",
            "%wave = sin(%planes)",
            f"%image = reindex(%wave) f32[2, 41, 40, {channels}] indices=[$0, $3, $1, $2]",
            '%y = pool(%image) combine="maximum" window=[7, 7] strides=[1, 1] dilations=[1, 1]'
            " before=[3, 3] after=[3, 3]",
            "output y = %y",
        )
    )
    assert not any("shared memory" in kernel["variant"] for kernel in model.plan["kernels"])

    def pooled(x):
        return F.max_pool2d(x.sin().movedim(3, 1), 7, 1, 3).movedim(1, 3)

    check(model, pooled, normal(x=(2, 41, 40, channels)), "f32")


def test_a_long_row_that_no_order_walks_is_still_split(compile_model):
    place = "$1/200 - 192*($1/38400)", "$1 - 200*($1/200)", "$1/38400"
    row, column, channel = (f"({each} + 1)" for each in place)
    phase = f"2*({row} - 2*({row}/2)) + {column} - 2*({column}/2)"
    model = compile_model(
        text(
            '%x = input f32[2, 97, 101, 32] name="x"',
            "%rows = reindex(%x) f32[2, 307200]"
            f" indices=[$0, {row}/2, {column}/2, 4*({channel} - 1) + {phase}]",
            "%sizes = abs(%rows)",
            '%y = reduce(%sizes) combine="add"',
            "output y = %y",
        )
    )
    assert len(model.plan["kernels"]) > 1

    def total(x):
        return F.pixel_shuffle(x.movedim(3, 1), 2)[..., 1:-1, 1:-1].abs().sum((1, 2, 3))

    check(model, total, normal(x=(2, 97, 101, 32)), "f32")


@pytest.mark.full
def test_a_shallow_product_of_one_row_is_a_reduction(compile_model):
    model = compile_model(
        text(
            '%a = input f32[9, 1, 64] name="a"',
            '%b = input f32[9, 300, 64] name="b"',
            "%right = reindex(%b) f32[9, 64, 300] indices=[$0, $2, $1]",
            "%y = matmul(%a, %right)",
            "output y = %y",
        ),
        precision="bf16",
    )
    assert [kernel["family"] for kernel in model.plan["kernels"]] == ["reduction"]
    check(model, lambda a, b: a @ b.mT, normal(a=(9, 1, 64), b=(9, 300, 64)), "bf16")


@pytest.mark.full
def test_a_deep_product_that_is_copied_anyway_has_no_tail(compile_model):
    model = compile_model(
        text(
            '%a = input f32[40, 30011] name="a"',
            '%b = input f32[30011, 24] name="b"',
            "%y = matmul(%a, %b)",
            "output y = %y",
        ),
        arch="sm_90a",
        precision="bf16",
    )
    assert [kernel["family"] for kernel in model.plan["kernels"]].count("gemm") == 1
    check(model, torch.matmul, normal(a=(40, 30011), b=(30011, 24)), "bf16")


@pytest.mark.full
def test_planes_are_transposed_before_the_norm_that_a_product_reads(compile_model):
    model = compile_model(
        text(
            '%x = input f32[8, 96, 700] name="x"',
            '%w = input f32[96, 16] name="w"',
            "%rows = reindex(%x) f32[5600, 96] indices=[$0/700, $1, $0 - 700*($0/700)]",
            "%normed = layer_norm(%rows) epsilon=0.5",
            "%y = matmul(%normed, %w)",
            "output y = %y",
        )
    )
    assert [kernel["kind"] for kernel in model.plan["kernels"]][:2] == ["pointwise", "layer_norm"]
    inputs = normal(x=(8, 96, 700), w=(96, 16))
    check(model, lambda x, w: F.layer_norm(x.mT, [96], eps=0.5).flatten(0, 1) @ w, inputs, "f32")


def test_an_image_that_is_returned_stays_plain_for_its_convolution(compile_model):
    window = "after=[1, 1] before=[1, 1] dilations=[1, 1] groups=1 strides=[1, 1]"
    source = text(
        '%x = input f16[1, 24, 24, 64] name="x"',
        '%w = input f16[3, 3, 64, 64] name="w"',
        f"%a = convolution(%x, %w) {window}",
        f"%y = convolution(%a, %w) {window}",
        "%planes = reindex(%a) f16[1, 64, 24, 24] indices=[0, $2, $3, $1]",
        "output y = %y",
        "output planes = %planes",
    )
    kernels = compile_model(source, arch="sm_90a").plan["kernels"]
    variants = [kernel["variant"] for kernel in kernels if kernel["family"] == "gemm"]
    assert [variant.split()[0] for variant in variants] == ["HopperGemm"] * 2
