"""The forms that a CPU's matrix products and convolutions take, against PyTorch in float64."""

import ctypes
import itertools
import mmap

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import onnx_cases
from test_kernels import error_of, normal, text

pytestmark = pytest.mark.parametrize("target", ["cpu"])
ARCHITECTURES = pytest.mark.parametrize(
    "options", [{}, pytest.param({"arch": "avx2"}, marks=pytest.mark.full)], ids=["native", "avx2"]
)


def constant(name, values):
    numbers = ", ".join(map(repr, values.ravel().tolist()))
    return f"%{name} = constant f32{list(values.shape)} value={{{numbers}}}"


def before_a_guard_page(values, is_after=False):
    size = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + (0 if is_after else size))
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = mmap.PAGESIZE if is_after else size - values.nbytes
    placed = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    placed[...] = values
    return placed


def convolution(
    compile_model,
    image,
    filters,
    groups=1,
    stride=1,
    batch="batch",
    steps=(1, 1),
    declared="dim batch 1..3",
    **options,
):
    pad = [taps // 2 * step for taps, step in zip(filters.shape, steps, strict=False)]
    model = compile_model(
        text(
            f'%x = input f32[{batch}, {image[0]}, {image[1]}, {image[2]}] name="x"',
            constant("w", filters),
            f"%y = convolution(%x, %w) groups={groups} strides=[{stride}, {stride}]"
            f" dilations={list(steps)} before={pad} after={pad}",
            "output y = %y",
            dims=declared,
        ),
        **options,
    )

    def expected(x):
        x, w = (torch.from_numpy(array).double() for array in (x, filters))
        y = F.conv2d(x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), None, stride, pad, steps, groups)
        return y.permute(0, 2, 3, 1).numpy()

    return model, expected


@ARCHITECTURES
@pytest.mark.parametrize(("depth", "columns"), [(4400, 72), (388, 40), (24, 200), (7, 9)])
def test_every_number_of_ragged_rows(compile_model, options, depth, columns):
    w = normal(w=(depth, columns))["w"]
    model = compile_model(
        text(
            f'%x = input f32[rows, {depth}] name="x"',
            constant("w", w),
            "%y = matmul(%x, %w)",
            "output y = %y",
            dims="dim rows 1..",
        ),
        **options,
    )
    for rows in [*range(1, 14), 49, 301]:
        inputs = {"x": before_a_guard_page(normal(x=(rows, depth))["x"])}
        assert error_of(model.run(inputs)["y"], inputs["x"].astype(np.float64) @ w) < 1e-5


@ARCHITECTURES
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [("n", 40, 400), (301, "n", 256), (48, 130, 209)]
)
def test_a_transposed_left_operand(compile_model, options, rows, depth, columns):
    """As in the gradient of a weight."""
    model = compile_model(
        text(
            f'%x = input f32[{depth}, {rows}] name="x"',
            f'%g = input f32[{depth}, {columns}] name="g"',
            f"%t = reindex(%x) f32[{rows}, {depth}] indices=[$1, $0]",
            "%y = matmul(%t, %g)",
            "output y = %y",
            dims="dim n 1.." * ("n" in (rows, depth)),
        ),
        **options,
    )
    for n in [*range(1, 14), 700]:
        height, length = (n if size == "n" else size for size in (rows, depth))
        drawn = normal(x=(length, height), g=(length, columns))
        inputs = {name: before_a_guard_page(values) for name, values in drawn.items()}
        assert error_of(model.run(inputs)["y"], drawn["x"].T.astype(np.float64) @ drawn["g"]) < 1e-5


def test_a_window_costs_no_division_in_the_sums(compile_model, tmp_path):
    filters, x = normal(w=(3, 3, 16, 16), x=(1, 9, 9, 16)).values()
    model, expected = convolution(compile_model, x.shape[1:], filters, 1, 2, 1, dump=tmp_path / "d")
    assert error_of(model.run({"x": x})["y"], expected(x)) < 1e-5
    (nest,) = tmp_path.glob("d/kernels/*convolution*.loops.txt")
    steps = [line for line in nest.read_text().splitlines() if "frit_if_needed" in line]
    assert steps or model.plan["target"] == "cpp"
    assert not any("/" in step for step in steps)


@ARCHITECTURES
@pytest.mark.parametrize(
    "image", [(20, 24, 32), (10, 14, 48), (23, 19, 32)], ids=["four", "two", "ragged"]
)
def test_winograd_keeps_special_values(compile_model, options, image):
    filters = normal(w=(3, 3, image[2], 80))["w"]
    model, expected = convolution(compile_model, image, filters, **options)
    # Any other form pads first.
    assert len(model.plan["kernels"]) == (2 if model.plan["target"] == "cpp" else 1)
    for batch in (1, 3):
        x = normal(x=(batch, *image))["x"]
        assert error_of(model.run({"x": x})["y"], expected(x)) < 3e-6

    x[0, 0, 0, 0], x[1, 4, 7, 31], x[2, 9, 2, 17], x[2, 3, 12, 5] = np.nan, np.inf, -np.inf, 1e37
    y, right = model.run({"x": x})["y"], expected(x)
    is_huge = np.isfinite(right) & (np.abs(right) > 1e30)
    np.testing.assert_allclose(y[is_huge], right[is_huge], atol=1e32)
    np.testing.assert_allclose(y[~is_huge], right[~is_huge], atol=1e-3)


@ARCHITECTURES
@pytest.mark.parametrize("image", [(28, 20, 32), (14, 14, 48)], ids=["four", "two"])
def test_winograd_on_one_small_image(compile_model, options, image):
    """Its transforms and its products are shared out apart."""
    filters = normal(w=(3, 3, image[2], 80))["w"]
    model, expected = convolution(compile_model, image, filters, batch=1, **options)
    x = normal(x=(1, *image))["x"]
    assert error_of(model.run({"x": x})["y"], expected(x)) < 3e-6
    x[0, 0, 0, 0], x[0, 13, 7, 31] = np.nan, np.inf
    np.testing.assert_allclose(model.run({"x": x})["y"], expected(x), atol=1e-3)


def test_winograd_reads_a_ragged_block_of_filters_in_vectors(compile_model, tmp_path):
    filters, x = normal(w=(3, 3, 32, 176), x=(20, 14, 14, 32)).values()
    model, expected = convolution(
        compile_model, x.shape[1:], filters, batch=20, dump=tmp_path / "d"
    )
    assert error_of(model.run({"x": x})["y"], expected(x)) < 3e-6
    (nest,) = tmp_path.glob("d/kernels/*convolution*.loops.txt")
    steps = [line for line in nest.read_text().splitlines() if "frit_if_needed" in line]
    assert steps
    assert all("input_1[ramp(" in step for step in steps)


@pytest.mark.parametrize("image", [(28, 20, 32), (14, 14, 48)], ids=["four", "two"])
def test_winograd_keeps_an_outlier_to_the_outputs_that_see_it(compile_model, image):
    filters = normal(w=(3, 3, image[2], 80))["w"] / 16
    model, expected = convolution(compile_model, image, filters, batch=1)
    for size in (1e2, 1e3, 1e4, 1e6, 1e20):
        for row, column in np.ndindex(4, 4):
            x = normal(x=(1, *image))["x"]
            x[0, 4 + row, 4 + column, 3] = size
            errors = np.abs(model.run({"x": x})["y"] - expected(x))
            errors[0, 3 + row : 6 + row, 3 + column : 6 + column] = 0
            assert errors.max() < 1e-4, (size, row, column)


@pytest.mark.parametrize(
    ("sides", "window", "steps"),
    [
        ((28, 23), (2, 2), (1, 1)),
        ((331, 1), (11, 1), (3, 1)),
        ((14, 25), (3, 3), (4, 2)),
        pytest.param((21, 18), (5, 5), (1, 1), marks=pytest.mark.full),
        pytest.param((20, 22), (7, 7), (1, 1), marks=pytest.mark.full),
        pytest.param((20, 24), (3, 5), (1, 1), marks=pytest.mark.full),
        pytest.param((17, 17), (1, 7), (1, 1), marks=pytest.mark.full),
        pytest.param((40, 9), (2, 1), (1, 1), marks=pytest.mark.full),
        pytest.param((1, 400), (1, 3), (1, 5), marks=pytest.mark.full),
    ],
)
def test_winograd_for_any_window(compile_model, sides, window, steps):
    """An odd pixel, at any place in a tile, changes only the outputs that see it."""
    filters, clean = normal(w=(*window, 32, 48), x=(1, *sides, 32)).values()
    filters /= np.sqrt(filters[..., 0].size)
    model, expected = convolution(compile_model, clean.shape[1:], filters, batch=1, steps=steps)
    assert "Winograd" in model.plan["kernels"][0]["variant"] or model.plan["target"] == "cpp"
    right = expected(clean)
    assert error_of(model.run({"x": clean})["y"], right) < 4e-6

    long = max(sides) > 100
    places = np.ndindex(*(min(side, 40 if long else 7) for side in sides))
    for place, size in itertools.product(places, (1e2, 1e4, 1e8, np.inf)):
        x = clean.copy()
        x[(0, *place, 3)] = size
        y, wanted = model.run({"x": x})["y"], expected(x)
        is_reached = (wanted != right).any(-1)
        np.testing.assert_allclose(y[~is_reached], right[~is_reached], atol=3e-4)
        np.testing.assert_allclose(y[is_reached], wanted[is_reached], atol=min(size, 1e8) * 1e-5)


def test_winograd_on_an_image_smaller_than_its_dilated_tiles(compile_model):
    """The plain sum, which is for odd tiles and far slower, would be exact on whole numbers."""
    filters, x = (
        np.round(4 * array) for array in normal(w=(3, 3, 32, 48), x=(1, 11, 11, 32)).values()
    )
    model, expected = convolution(
        compile_model, ("n", "n", 32), filters, batch=1, steps=(6, 6), declared="dim n 8..256"
    )
    y, right = model.run({"x": x})["y"], expected(x)
    assert error_of(y, right) < 4e-6
    assert (y != right).any(-1).all() or model.plan["target"] == "cpp"


@pytest.mark.parametrize(
    ("sides", "steps", "products"),
    [((20, 17), (12, 12), 9), ((20, 9), (24, 6), 3), ((5, 6), (7, 7), 1), ((1, 1), (1, 1), 1)],
)
def test_taps_are_multiplied_only_where_they_see_the_image(compile_model, sides, steps, products):
    filters, x = normal(w=(3, 3, 72, 80), x=(2, *sides, 72)).values()
    filters[0, 0, 5, 7], filters[2, 1, 3, 9] = np.nan, np.inf
    x[1, -1, -1, 4] = np.inf
    model, expected = convolution(compile_model, x.shape[1:], filters, batch=2, steps=steps)
    assert sum("convolution" in kernel["ops"] for kernel in model.plan["kernels"]) == products
    np.testing.assert_allclose(model.run({"x": x})["y"], expected(x), atol=1e-4)


@pytest.mark.parametrize("size", [np.inf, 1e9])
def test_winograd_keeps_the_taps_beside_a_huge_weight(compile_model, size):
    filters, x = normal(w=(3, 3, 32, 80), x=(1, 28, 20, 32)).values()
    filters[1, 1, 5, 7] = size
    if np.isfinite(size):
        x[0, ::2, :, 5] = 0
    model, expected = convolution(compile_model, x.shape[1:], filters, batch=1)
    np.testing.assert_allclose(model.run({"x": x})["y"], expected(x), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(("channels", "stride"), [(192, 1), (96, 2)])
def test_depthwise_on_one_small_image(compile_model, channels, stride):
    """Its filters are shared out, and not its lines."""
    weights, image = normal(w=(5, 5, 1, channels))["w"], (7, 9, channels)
    model, expected = convolution(compile_model, image, weights, channels, stride, batch=1)
    x = normal(x=(1, *image))["x"]
    assert error_of(model.run({"x": x})["y"], expected(x)) < 1e-5


@pytest.mark.parametrize(
    ("image", "window", "filters", "groups", "stride"),
    [
        ((5, 7, 400), 3, 24, 1, 1),
        ((13, 11, 3), 7, 64, 1, 2),
        ((9, 23, 24), 5, 24, 24, 2),
        ((6, 14, 40), 3, 40, 40, 1),
        ((6, 9, 16), 3, 32, 4, 1),
        ((4, 3, 6), 3, 18, 6, 1),
        ((7, 9, 30), 3, 60, 3, 1),
        ((5, 5, 24), 1, 26, 2, 2),
    ],
)
def test_convolution_with_weights(compile_model, image, window, filters, groups, stride):
    weights = normal(w=(window, window, image[2] // groups, filters))["w"]
    model, expected = convolution(compile_model, image, weights, groups, stride)
    x = normal(x=(2, *image))["x"]
    assert error_of(model.run({"x": x})["y"], expected(x)) < 1e-5


@pytest.mark.parametrize(("batch", "rows", "depth"), [(1, 13, 16), (3, 7, 20), (2, 100, 100)])
def test_a_fixed_ragged_tile_reads_no_row_past_the_last(compile_model, batch, rows, depth):
    model = compile_model(
        text(
            f'%x = input f32[{batch}, {rows}, {depth}] name="x"',
            f'%w = input f32[{batch}, {depth}, 100] name="w"',
            "%y = matmul(%x, %w)",
            "output y = %y",
        )
    )
    inputs = normal(x=(batch, rows, depth), w=(batch, depth, 100))
    y = model.run({name: before_a_guard_page(values) for name, values in inputs.items()})["y"]
    assert error_of(y, inputs["x"].astype(np.float64) @ inputs["w"]) < 1e-5


@pytest.mark.parametrize("rows", [1, 5, 40])
def test_a_right_operand_that_lies_along_the_depth(compile_model, rows):
    """As a linear layer's weights do, when they are inputs."""
    model = compile_model(
        text(
            f'%x = input f32[{rows}, 75] name="x"',
            '%w = input f32[83, 75] name="w"',
            "%t = reindex(%w) f32[75, 83] indices=[$1, $0]",
            "%y = matmul(%x, %t)",
            "output y = %y",
        )
    )
    assert [kernel["family"] for kernel in model.plan["kernels"]] == [
        "gemm" if rows > 8 else "reduction"
    ]
    inputs = normal(x=(rows, 75), w=(83, 75))
    y = model.run({name: before_a_guard_page(values) for name, values in inputs.items()})["y"]
    assert error_of(y, inputs["x"].astype(np.float64) @ inputs["w"].T) < 1e-5


def bf16(values):
    return torch.from_numpy(values).bfloat16().float().numpy()


@pytest.mark.parametrize(("depth", "columns"), [(4400, 72), (26, 200), (7, 9)])
def test_rows_in_bf16(compile_model, depth, columns):
    """Where the processor has dot products, an even depth takes them."""
    w = bf16(normal(w=(depth, columns))["w"])
    source = text(
        f'%x = input f32[rows, {depth}] name="x"',
        constant("w", w),
        "%y = matmul(%x, %w)",
        "output y = %y",
        dims="dim rows 1..",
    )
    model = compile_model(source, precision="bf16")
    for rows in (1, 5, 49):
        x = bf16(normal(x=(rows, depth))["x"])
        assert error_of(model.run({"x": x})["y"], x.astype(np.float64) @ w) < 1e-5

    x[3, 0], x[4, depth - 1] = np.nan, np.inf
    y = model.run({"x": x})["y"]
    assert np.isnan(y[3]).all()
    np.testing.assert_equal(y[4], np.inf * w[-1])
    assert np.isfinite(np.delete(y, [3, 4], 0)).all()


@pytest.mark.parametrize("image", [(5, 7, 400), (6, 5, 6), (9, 8, 3)])
def test_convolution_in_bf16(compile_model, image):
    weights = bf16(normal(w=(3, 3, image[2], 64))["w"])
    model, expected = convolution(compile_model, image, weights, precision="bf16")
    x = bf16(normal(x=(2, *image))["x"])
    assert error_of(model.run({"x": x})["y"], expected(x)) < 1e-5


def test_printed_convolution_of_a_size_for_winograd(compile_model):
    compile_model.as_cpp = True
    model, expected = convolution(compile_model, (10, 10, 32), normal(w=(3, 3, 32, 32))["w"])
    x = normal(x=(1, 10, 10, 32))["x"]
    assert error_of(model.run({"x": x})["y"], expected(x)) < 1e-5


@ARCHITECTURES
@pytest.mark.parametrize(("depth", "width"), [(4, 4), (8, 4), (4, 8), (6, 6), (3, 5), (10, 10)])
def test_a_nan_stays_in_its_narrow_group(compile_model, options, depth, width):
    image, groups = (6, 9, 4 * depth), 4
    x, w = normal(x=(2, *image), w=(3, 3, depth, groups * width)).values()
    x[1, 2, 3, depth] = np.nan
    model, expected = convolution(compile_model, image, w, groups, **options)
    found = model.run({"x": before_a_guard_page(x)})["y"]
    np.testing.assert_allclose(found, expected(x), atol=1e-4, equal_nan=True)


@ARCHITECTURES
@pytest.mark.parametrize("side", [7, 14, 45])
def test_a_strided_pool_of_planes_reads_only_its_image(compile_model, options, side):
    model = compile_model(
        text(
            f'%x = input f32[2, 3, {side}, {side}] name="x"',
            f"%image = reindex(%x) f32[2, {side}, {side}, 3] indices=[$0, $3, $1, $2]",
            '%y = pool(%image) combine="maximum" window=[3, 3] strides=[2, 2]'
            " dilations=[1, 1] before=[1, 1] after=[1, 1]",
            "output y = %y",
        ),
        **options,
    )
    x = normal(x=(2, 3, side, side))["x"]
    x[0, 1, 3, side - 1] = np.nan
    expected = F.max_pool2d(torch.from_numpy(x), 3, 2, 1).permute(0, 2, 3, 1)
    np.testing.assert_array_equal(model.run({"x": before_a_guard_page(x)})["y"], expected)


@pytest.mark.parametrize(
    ("image", "window", "steps", "sizes"),
    [
        (("h", "w"), (3, 3), (1, 1), [(1, 1), (3, 70), (61, 2), (9, 11), (23, 57)]),
        (("h", 1), (7, 1), (3, 1), [(1, 1), (5, 1), (12, 1), (331, 1)]),
        pytest.param((9, "w"), (3, 3), (2, 2), [(9, 1), (9, 7), (9, 90)], marks=pytest.mark.full),
    ],
)
def test_winograd_for_sides_that_vary(compile_model, image, window, steps, sizes):
    filters = normal(w=(*window, 32, 80))["w"] / np.float32(17)
    dims = "dim batch 1..3\ndim h 1..90000\ndim w 1..9000"
    model, expected = convolution(compile_model, (*image, 32), filters, steps=steps, declared=dims)
    assert "Winograd" in model.plan["kernels"][0]["variant"] or model.plan["target"] == "cpp"
    for batch, size in zip(itertools.cycle([1, 3, 2]), sizes):
        x = normal(x=(batch, *size, 32))["x"]
        assert error_of(model.run({"x": before_a_guard_page(x)})["y"], expected(x)) < 4e-6


@pytest.mark.parametrize("image", [("batch", 40, 40), (1, "side", "side")], ids=str)
def test_winograd_gathers_no_filters_at_sizes_that_vary(compile_model, image, tmp_path):
    filters = normal(w=(3, 3, 32, 128))["w"]
    options = {"batch": image[0], "declared": "dim batch 1..3\ndim side 8..500", "dump": tmp_path}
    convolution(compile_model, (*image[1:], 32), filters, **options)
    (loops,) = tmp_path.glob("kernels/*convolution*.loops.txt")
    products = loops.read_text().partition("produce peaks")[0].partition("produce product")[2]
    assert products
    assert "min(ramp(" not in products


def test_a_shuffled_load_starts_within_its_buffer(compile_model):
    """Halide covers the lanes of `lengths[row / 3]` with a ramp that starts at a bound."""
    name = "test_attention_4d_causal_nonpad_attn_mask_composition_expanded"
    (case,) = (case for case in onnx_cases.all_cases() if case.name == name)
    inputs, (expected,) = case.data_sets[0]
    ports = zip(case.model.graph.input, inputs, strict=True)
    guarded = {port.name: before_a_guard_page(x, is_after=True) for port, x in ports}
    (actual,) = compile_model(case.model).run(guarded).values()
    np.testing.assert_allclose(actual, expected, rtol=1e-5)
