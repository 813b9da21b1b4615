"""Each tensor-core template under each way of sharing out its work, at whole and ragged sizes.

Products are of small whole numbers in float16, so they have to be exact.
"""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import harness
import small_models
from test_kernels import error_of, text
from torch_models import Function

pytestmark = pytest.mark.parametrize("target", ["cuda"])


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def small(*shape, seed=0):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(np.float16)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float16)


@pytest.fixture
def build(compile_model, tmp_path):
    """Compiles for sm_90a, sets the parameters of the layer "it", and sees which templates ran."""

    def compile_with(source, template, weights=None, parameters=""):
        records = tmp_path / "it.records"
        records.write_text(f"frit-records 1\nlayer it sm_90a {parameters}\n")
        path = small_models.save(tmp_path, source, weights or {})
        model = compile_model(path, arch="sm_90a", records=records, dump=tmp_path / "dump")
        if model.where == "shim":  # which would take some things that NVRTC refuses
            flags = ["--target=cuda", "--arch=sm_90a", "--records", records]
            harness.run_frit("compile", path, *flags, "-o", tmp_path / "real")
        sources = [file.read_text() for file in tmp_path.glob("dump/kernels/*.cu")]
        assert not sources or any(f"  {template}<Problem" in source for source in sources)
        return model

    return compile_with


def linear(rows, depth, columns, dims=""):
    return text(
        f'%x = input f16[{rows}, {depth}] name="x"',
        f'%residual = input f16[{rows}, {columns}] name="residual"',
        f'%w = weight f16[{depth}, {columns}] name="w"',
        f'%b = weight f16[{columns}] name="b"',
        '%product = matmul(%x, %w) @"it"',
        f"%bias = reindex(%b) f16[{rows}, {columns}] indices=[$1]",
        "%biased = add(%product, %bias)",
        "%y = add(%biased, %residual)",
        "output y = %y",
        dims=dims,
    ), {"w": small(depth, columns, seed=1), "b": small(columns, seed=2)}


def check_linear(model, weights, rows):
    w, b = weights["w"].astype(np.float32), weights["b"]
    x, residual = small(rows, w.shape[0], seed=3), small(rows, w.shape[1], seed=4)
    y = model.run({"x": x, "residual": residual})["y"]
    np.testing.assert_array_equal(y, x.astype(np.float32) @ w + b + residual)


def tiling(rows, columns, consumers=1, teams=1, splits=1, pair=1):
    return " ".join(f"{name}={value}" for name, value in locals().items())


@pytest.mark.parametrize(
    ("parameters", "rows", "columns"),
    [
        (tiling(64, 96, splits=4), 100, 200),
        (tiling(128, 96, 2, 2, pair=2), 530, 200),
        slow(tiling(64, 32), 3000, 200),
        slow("teams=2", 128, 200),  # which the default of one consumer must give way to
        slow(tiling(64, 128, splits=2), 70, 131),
        slow(tiling(64, 64, splits=8), 64, 64),
        slow(tiling(64, 32), 11, 64),
        slow(tiling(128, 64, 2), 20, 64),
        slow(tiling(128, 256, 2), 4200, 1304),
        slow(tiling(128, 192, 2, pair=2), 4200, 1304),
        slow(tiling(128, 128, 2, 2), 4200, 1301),
        slow(tiling(128, 96, 2, 2, pair=2), 4200, 1304),
        slow(tiling(64, 256, 2, 2), 130, 1300),
        (tiling(192, 128, 3), 400, 131),
        slow(tiling(192, 192, 3), 4200, 1304),
        slow(tiling(128, 224, 2), 530, 200),
    ],
)
def test_hopper_gemm(build, parameters, rows, columns):
    source, weights = linear(rows, 1000, columns)
    check_linear(build(source, "HopperGemm", weights, parameters), weights, rows)


def test_a_cluster_splits_a_depth_unevenly(build):
    source, weights = linear(20, 67 * 64, 40)
    check_linear(build(source, "HopperGemm", weights, tiling(64, 32, splits=4)), weights, 20)


@pytest.mark.parametrize(
    ("depth", "columns"), [(72, 37), slow(2048, 64), slow(588, 100), slow(5000, 2300)]
)
def test_each_number_of_rows_finds_its_form(build, depth, columns):
    source, weights = linear("rows", depth, columns, dims="dim rows 1..2000")
    model = build(source, "Gemv", weights)
    for rows in (1, 3, 8, 9, 256, 257, 1281):
        if model.affords(rows * depth * columns):
            check_linear(model, weights, rows)


@pytest.mark.full
@pytest.mark.parametrize(("depth", "columns"), [(72, 20003), (1000, 9000), (4104, 4500)])
def test_a_block_of_few_rows_goes_through_tiles_and_batches(build, depth, columns):
    source = text(
        f'%a = input f16[3, 2, {depth}] name="a"',
        f'%b = input f16[3, {columns}, {depth}] name="b"',
        f"%right = reindex(%b) f16[3, {depth}, {columns}] indices=[$0, $2, $1]",
        '%y = matmul(%a, %right) @"it"',
        "output y = %y",
    )
    a, b = small(3, 2, depth), small(3, columns, depth, seed=1)
    y = build(source, "Gemv").run({"a": a, "b": b})["y"]
    np.testing.assert_array_equal(y, a.astype(np.float32) @ b.astype(np.float32).swapaxes(1, 2))


@pytest.mark.full
def test_an_operand_off_its_boundary_takes_the_general_form(build):
    source, weights = linear(200, 64, 64)
    model = build(source, "HopperGemm", weights)
    check_linear(model, weights, 200)
    if model.where == "shim":
        pytest.skip("PyTorch's CUDA tensors need a real GPU")
    x, zeros = torch.from_numpy(small(200 * 64 + 1)).cuda(), torch.zeros(200, 64).half().cuda()
    for start in (0, 1, 0):
        rows = x[start : start + 200 * 64].view(200, 64)
        expected = rows.float().cpu().numpy() @ weights["w"].astype(np.float32) + weights["b"]
        np.testing.assert_array_equal(model.loaded(rows, zeros).cpu(), expected)


@pytest.mark.full
@pytest.mark.parametrize("parameters", ["", tiling(128, 256, 2, pair=2), tiling(128, 128, 2, 2)])
def test_batches_of_a_right_operand_that_is_not_packed(build, parameters):
    source = text(
        '%a = input f16[2, 3, 300, 136] name="a"',
        '%b = input f16[3, 136, 328] name="b"',
        "%right = reindex(%b) f16[2, 3, 136, 328] indices=[$1, $2, $3]",
        '%y = matmul(%a, %right) @"it"',
        "output y = %y",
    )
    a, b = small(2, 3, 300, 136), small(3, 136, 328, seed=1)
    y = build(source, "HopperGemm", parameters=parameters).run({"a": a, "b": b})["y"]
    np.testing.assert_array_equal(y, a.astype(np.float32) @ b.astype(np.float32))


@pytest.mark.parametrize(
    ("size", "channels", "window", "strides", "dilations", "before", "after"),
    [
        ([11, 9], 72, [3, 2], [2, 1], [1, 2], [1, 2], [0, 1]),
        slow([30, 30], 64, [3, 3], [1, 1], [1, 1], [1, 1], [1, 1]),
        slow([15, 14], 128, [1, 1], [2, 2], [1, 1], [0, 0], [0, 0]),
        slow([15, 14], 40, [1, 1], [1, 1], [1, 1], [0, 0], [0, 0]),
        slow([23, 20], 3, [7, 7], [2, 2], [1, 1], [3, 3], [3, 3]),
        slow([16, 17], 3, [4, 4], [4, 4], [1, 2], [0, 1], [0, 0]),
        slow([301], 80, [3], [2], [1], [1], [1]),
        slow([301], 80, [31], [1], [6], [90], [90]),
    ],
)
def test_convolution(build, size, channels, window, strides, dilations, before, after):
    w = small(*window, channels, 48, seed=1)
    source = text(
        f'%x = input f16[batch, {str(size)[1:-1]}, {channels}] name="x"',
        f'%w = weight f16{list(w.shape)} name="w"',
        f"%y = convolution(%x, %w) groups=1 strides={strides} dilations={dilations}"
        f' before={before} after={after} @"it"',
        "output y = %y",
        dims="dim batch 1..40",
    )
    model = build(source, "HopperGemm", {"w": w}, "halo=0" * (channels <= 32))
    convolve = F.conv2d if len(size) == 2 else F.conv1d
    filters = torch.from_numpy(w).float().movedim((-1, -2), (0, 1))
    for batch in (1, 3, 40):
        x = small(batch, *size, channels)
        padding = [side for pair in zip(before[::-1], after[::-1], strict=True) for side in pair]
        image = F.pad(torch.from_numpy(x).float().movedim(-1, 1), padding)
        expected = convolve(image, filters, None, strides, 0, dilations).movedim(1, -1)
        np.testing.assert_array_equal(model.run({"x": x})["y"], expected)


@pytest.mark.parametrize("channels", [96, slow(64), slow(160)])
def test_groups_of_a_volume(build, channels):
    w = small(3, 2, 3, channels, 3 * 40, seed=1)
    source = text(
        f'%x = input f16[batch, 5, 6, 7, {3 * channels}] name="x"',
        f'%w = weight f16{list(w.shape)} name="w"',
        "%y = convolution(%x, %w) groups=3 strides=[2, 1, 1] dilations=[1, 2, 1]"
        ' before=[1, 1, 1] after=[1, 1, 1] @"it"',
        "output y = %y",
        dims="dim batch 1..40",
    )
    x = small(2, 5, 6, 7, 3 * channels)
    x[1, 2, 3, 4, channels] = np.nan  # which no other group may see
    image = torch.from_numpy(x).double().movedim(-1, 1)
    filters = torch.from_numpy(w).double().movedim((-1, -2), (0, 1))
    expected = F.conv3d(image, filters, None, (2, 1, 1), 1, (1, 2, 1), 3).movedim(1, -1)
    np.testing.assert_array_equal(
        build(source, "HopperGemm", {"w": w}).run({"x": x})["y"], expected
    )


def attention(depth, causal, masked):
    """Each two heads of queries share one of keys and values."""
    return text(
        f'%q = input f16[heads, 2, queries, {depth}] name="q"',
        f'%k = input f16[heads, keys, {depth}] name="k"',
        f'%v = input f16[heads, keys, {depth}] name="v"',
        '%m = input f16[keys] name="m"',
        *(
            f"%{name}2 = reindex(%{name}) f16[heads, 2, keys, {depth}] indices=[$0, $2, $3]"
            for name in "kv"
        ),
        "%mask = reindex(%m) f16[heads, 2, queries, keys] indices=[$3]",
        f"%y = attention(%q, %k2, %v2{', %mask' * masked}) scale={depth**-0.5} causal={causal}"
        ' masked_rows="zero" @"it"',
        "output y = %y",
        dims="dim heads 1..64\ndim queries 1..2000\ndim keys 1..2000",
    )


@pytest.mark.parametrize(
    ("image", "filters", "window"),
    [
        ((3, 32, 13, 15), (24, 32, 3, 3), {"padding": 1}),
        slow((4, 64, 48, 50), (72, 64, 3, 3), {"padding": 1}),
        slow((1, 16, 96, 100), (80, 16, 5, 5), {"padding": 2}),
        slow((5, 72, 21, 17), (40, 72, 3, 2), {"padding": (2, 1), "stride": 2, "dilation": 2}),
        slow((2, 24, 6, 7, 9), (16, 24, 3, 3, 3), {"padding": 1}),
        slow((3, 128, 200), (32, 64, 3), {"padding": 1, "groups": 2}),
    ],
)
def test_the_gradient_of_filters_copies_no_patches(compile_model, tmp_path, image, filters, window):
    rank = len(image) - 2
    convolve = getattr(F, f"conv{rank}d")
    of_filters = getattr(torch.nn.grad, f"conv{rank}d_weight")
    x = small(*image)
    g = small(*convolve(torch.zeros(image), torch.zeros(filters), **window).shape, seed=1)
    inputs = tuple(map(torch.from_numpy, (x, g)))
    module = Function(lambda x, g: of_filters(x, filters, g, **window))
    torch.export.save(torch.export.export(module, inputs), tmp_path / "model.pt2")
    model = compile_model(tmp_path / "model.pt2", arch="sm_90a", dump=tmp_path / "dump")
    sources = [file.read_text() for file in tmp_path.glob("dump/kernels/*.cu")]
    assert not sources or any("int pixels_x()" in source for source in sources)
    names = [port["name"] for port in model.plan["entries"][0]["inputs"]]
    (found,) = model.run(dict(zip(names, (x, g), strict=True))).values()
    np.testing.assert_array_equal(found, module(*(x.float() for x in inputs)).half())


def attention_inputs(heads, queries, keys, depth):
    shapes = {"q": (heads, 2, queries, depth), "k": (heads, keys, depth), "v": (heads, keys, depth)}
    return {
        name: normal(*shape, seed=seed)
        for seed, (name, shape) in enumerate((shapes | {"m": (keys,)}).items())
    }


def attend(inputs, causal, masked):
    q, k, v, mask = (torch.from_numpy(x).float() for x in inputs.values())
    mask = (mask * masked).expand(q.shape[2], -1)
    if causal:
        mask = mask.masked_fill(torch.ones_like(mask, dtype=torch.bool).triu(1), -torch.inf)
    return F.scaled_dot_product_attention(q, k[:, None], v[:, None], mask).numpy()


# The weights and the result are each rounded once.
HALF_ERROR = 2.0**-11
# Heads, queries and keys.
ATTENTION_SHAPES = [
    (3, 1, 1),
    (2, 2, 1300),
    (1, 3, 70),
    (2, 128, 128),
    (3, 333, 400),
    (24, 650, 601),
]


@pytest.mark.parametrize(
    ("depth", "causal", "masked", "shapes"),
    [
        (40, 1, 1, [(2, 2, 1300), (1, 150, 270)]),
        slow(64, 1, 0, ATTENTION_SHAPES),
        slow(32, 0, 1, ATTENTION_SHAPES),
        slow(128, 1, 0, ATTENTION_SHAPES),
        slow(80, 1, 1, ATTENTION_SHAPES),
        slow(256, 0, 0, ATTENTION_SHAPES),
    ],
)
def test_attention(build, depth, causal, masked, shapes):
    model = build(attention(depth, causal, masked), "HopperAttention")
    for sizes in shapes:
        # The softmax of a score is as much work as a few hundred multiply-adds.
        if not model.affords(2 * math.prod(sizes) * (2 * depth + 400)):
            continue
        inputs = attention_inputs(*sizes, depth)
        y = model.run(inputs)["y"]
        assert error_of(y.astype(np.float32), attend(inputs, causal, masked)) < HALF_ERROR, sizes
        np.testing.assert_array_equal(model.run(inputs)["y"], y)


@pytest.mark.parametrize("queries", [1, 37])
def test_causal_queries_read_no_key_past_their_last(compile_model, queries):
    shapes = {"q": [3, queries, 64], "k": [3, 90, 64], "v": [3, 90, 64], "mask": [3, queries, 90]}
    source = text(
        *(f'%{name} = input f16{shape} name="{name}"' for name, shape in shapes.items()),
        '%y = attention(%q, %k, %v, %mask) scale=0.125 causal=1 masked_rows="zero"',
        "output y = %y",
    )
    inputs = {name: normal(*shape, seed=k) for k, (name, shape) in enumerate(shapes.items())}
    q, k, v, mask = (torch.from_numpy(x).double() for x in inputs.values())
    hidden = torch.full_like(mask, -torch.inf).triu(1)
    expected = (q @ k.mT / 8 + mask + hidden).softmax(-1) @ v
    inputs["v"][:, queries:] = np.nan
    found = compile_model(source, arch="sm_90a").run(inputs)["y"]
    assert error_of(found.astype(np.float32), expected.numpy()) < HALF_ERROR


@pytest.mark.parametrize(
    ("element", "batch", "queries", "keys", "depth", "parameters"),
    [
        ("f16", 2, 150, 197, 32, ""),
        slow("f16", 6, 300, 523, 64, "consumers=2"),
        slow("f16", 7, 260, 333, 36, "consumers=2 keys=64"),
        slow("f16", 3, 49, 49, 128, ""),
        slow("f32", 6, 300, 523, 64, "consumers=2"),
        slow("f32", 2, 130, 197, 128, "consumers=2"),
    ],
)
def test_tma_brings_a_bias_of_any_length(
    compile_model, tmp_path, element, batch, queries, keys, depth, parameters
):
    """Its first keys are clear, and its last are hidden, so some blocks of it are left out."""
    lengths = {"q": queries, "k": keys, "v": keys}
    shapes = {name: [batch, 4, length, depth] for name, length in lengths.items()}
    source = text(
        *(f'%{name}0 = input f16{shape} name="{name}"' for name, shape in shapes.items()),
        *(f"%{name} = cast(%{name}0) {element}{shape}" for name, shape in shapes.items()),
        f'%m = weight {element}[{queries}, {keys}] name="m"',
        f"%bias = reindex(%m) {element}[{batch}, 4, {queries}, {keys}] indices=[$2, $3]",
        '%y = attention(%q, %k, %v, %bias) scale=0.125 causal=0 masked_rows="zero" @"it"',
        "output y = %y",
    )
    bias = normal(queries, keys, seed=4).astype(np.float16 if element == "f16" else np.float32)
    bias[:128, : keys // 3] = 0
    bias[128:, keys // 2 :] = -np.inf
    records = tmp_path / "it.records"
    records.write_text(f"frit-records 1\nlayer it sm_90a {parameters}\n")
    path = small_models.save(tmp_path, source, {"m": bias})
    options = {"precision": "f16", "records": records, "dump": tmp_path / "dump"}
    model = compile_model(path, arch="sm_90a", **options)
    sources = [file.read_text() for file in tmp_path.glob("dump/kernels/*.cu")]
    assert not sources or any("&biases_map" in source for source in sources)
    inputs = {name: normal(*shapes[name], seed=seed) for seed, name in enumerate(shapes)}
    wide = (torch.from_numpy(x).float() for x in (*inputs.values(), bias))
    expected = F.scaled_dot_product_attention(*wide, scale=0.125).numpy()
    assert error_of(model.run(inputs)["y"].astype(np.float32), expected) < HALF_ERROR


@pytest.mark.full
@pytest.mark.parametrize(
    ("template", "queries", "depth"),
    [
        ("DecodeAttention", 1, 64),
        ("DecodeAttention", 1, 24),
        ("DecodeAttention", 1, 256),
        ("FewQueries", 3, 64),
    ],
)
def test_few_queries_do_not_read_the_keys_that_are_hidden(build, template, queries, depth):
    source = attention(depth, 0, 1).replace("queries 1..2000", f"queries {queries}..{queries}")
    model = build(source, template)
    inputs = attention_inputs(4, queries, 2000, depth)
    assert error_of(model.run(inputs)["y"].astype(np.float32), attend(inputs, 0, 1)) < HALF_ERROR
    inputs["m"][33:] = -np.inf
    expected = attend(inputs, 0, 1)
    inputs["k"][:, 128:] = inputs["v"][:, 128:] = np.nan
    assert error_of(model.run(inputs)["y"].astype(np.float32), expected) < HALF_ERROR
    inputs["m"][:] = -np.inf
    assert not model.run(inputs)["y"].any()


@pytest.mark.parametrize(
    ("group", "value_group", "depth", "width", "parameters"),
    [
        (4, 4, 64, 64, "heads=4"),
        slow(7, 7, 80, 40, "heads=7 key_splits=2"),
        slow(16, 16, 128, 128, "heads=8 warps=16 key_splits=8"),
        slow(3, 3, 8, 200, "heads=3 warps=4 key_splits=1"),
        slow(6, 2, 64, 64, ""),
    ],
)
def test_heads_that_share_their_keys_keep_their_own_masks(
    build, group, value_group, depth, width, parameters
):
    heads = 3 * group
    shapes = {
        "q": (30, heads, 1, depth),
        "k": (30, 3, 333, depth),
        "v": (30, heads // value_group, 333, width),
        "m": (30, heads, 1, 333),
    }
    source = text(
        *(f'%{name} = input f16{list(shape)} name="{name}"' for name, shape in shapes.items()),
        f"%k2 = reindex(%k) f16[30, {heads}, 333, {depth}] indices=[$0, $1/{group}, $2, $3]",
        f"%v2 = reindex(%v) f16[30, {heads}, 333, {width}] indices=[$0, $1/{value_group}, $2, $3]",
        '%y = attention(%q, %k2, %v2, %m) scale=0.125 causal=0 masked_rows="zero" @"it"',
        "output y = %y",
    )
    inputs = {name: normal(*shapes[name], seed=seed) for seed, name in enumerate(shapes)}
    inputs["m"][inputs["m"] < 1] = -np.inf
    inputs["m"][1, 1] = -np.inf
    q, k, v, mask = (torch.from_numpy(x).float() for x in inputs.values())
    k, v = k.repeat_interleave(group, 1), v.repeat_interleave(value_group, 1)
    expected = F.scaled_dot_product_attention(q, k, v, mask, scale=0.125).numpy()
    y = build(source, "DecodeAttention", parameters=parameters).run(inputs)["y"]
    assert error_of(y.astype(np.float32), expected) < HALF_ERROR


@pytest.mark.parametrize(
    ("heads", "splits", "threads"), [(33, 8, 128), slow(70, 4, 128), slow(7, 8, 256)]
)
def test_many_heads_spread_their_keys_over_narrow_blocks(build, tmp_path, heads, splits, threads):
    shapes = {"q": (heads, 1, 128), "k": (heads, 1001, 128), "v": (heads, 1001, 128)}
    source = text(
        *(f'%{name} = input f16{list(shape)} name="{name}"' for name, shape in shapes.items()),
        '%y = attention(%q, %k, %v) scale=0.125 causal=0 masked_rows="zero" @"it"',
        "output y = %y",
    )
    model = build(source, "DecodeAttention")
    for kernel in tmp_path.glob("dump/kernels/*.cu"):
        assert (
            f"__cluster_dims__({splits}, 1, 1) __launch_bounds__({threads})" in kernel.read_text()
        )
    inputs = {name: normal(*shapes[name], seed=seed) for seed, name in enumerate(shapes)}
    q, k, v = (torch.from_numpy(x).float() for x in inputs.values())
    expected = F.scaled_dot_product_attention(q, k, v, scale=0.125).numpy()
    assert error_of(model.run(inputs)["y"].astype(np.float32), expected) < HALF_ERROR


@pytest.mark.parametrize(("rows", "depth"), [(1, 72), slow(5, 4104), slow(8, 512)])
def test_a_few_rows_take_in_their_norm(build, rows, depth):
    source = text(
        f'%x = input f16[{rows}, {depth}] name="x"',
        f'%g = weight f16[{depth}] name="g"',
        f'%w = weight f16[{depth}, 100] name="w"',
        "%normed = rms_norm(%x) epsilon=0.25",
        f"%gains = reindex(%g) f16[{rows}, {depth}] indices=[$1]",
        "%scaled = multiply(%gains, %normed)",
        '%y = matmul(%scaled, %w) @"it"',
        "output y = %y",
    )
    weights = {"g": small(depth, seed=1), "w": small(depth, 100, seed=2)}
    model = build(source, "Gemv", weights)
    assert [kernel["ops"] for kernel in model.plan["kernels"]] == [["rms_norm", "matmul"]]
    x = small(rows, depth) * np.arange(1, rows + 1, dtype=np.float16)[:, None]
    normed = F.rms_norm(torch.from_numpy(x).double(), [depth], eps=0.25).numpy()
    expected = normed * weights["g"] @ weights["w"].astype(np.float64)
    np.testing.assert_allclose(model.run({"x": x})["y"], expected, rtol=2 * HALF_ERROR, atol=1e-6)


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "left"),
    [(1, 136, 37, "%x"), slow(8, 1000, 2300, "%x"), slow(3, 4104, 1100, "%normed")],
)
def test_a_gate_and_what_it_gates_are_one_kernel(build, rows, depth, columns, left):
    source = text(
        f'%x = input f16[{rows}, {depth}] name="x"',
        f'%g = weight f16[{depth}, {columns}] name="g"',
        f'%u = weight f16[{depth}, {columns}] name="u"',
        "%normed = rms_norm(%x) epsilon=0.25",
        f'%gate = matmul({left}, %g) @"it"',
        f"%up = matmul({left}, %u)",
        "%size = abs(%gate)",
        "%y = subtract(%up, %size)",
        "output y = %y",
    )
    weights = {"g": small(depth, columns, seed=1), "u": small(depth, columns, seed=2)}
    model = build(source, "Gemv", weights)
    assert len(model.plan["kernels"]) == 1
    x = small(rows, depth)
    wide = torch.from_numpy(x).double()
    wide = (wide if left == "%x" else F.rms_norm(wide, [depth], eps=0.25)).numpy()
    expected = wide @ weights["u"] - abs(wide @ weights["g"])
    assert error_of(model.run({"x": x})["y"].astype(np.float64), expected) < HALF_ERROR


def test_no_load_can_pass_the_wait_for_the_kernel_before(target, tmp_path):
    """The assembler may move a load of what it takes to be constant anywhere."""
    source = text(
        '%table = input f32[8, 64] name="table"',
        '%row = input i64[1] name="row"',
        "%rows = reindex(%row) i64[1, 64] indices=[0]",
        "%x = gather(%table, %rows) axis=0",
        "%y = layer_norm(%x) epsilon=1e-5",
        "output y = %y",
    )
    flags = ["--target", target, "--arch", "sm_90a", "--dump", tmp_path / "dump"]
    small_models.build(tmp_path, source, None, *flags)
    (code,) = (file.read_text() for file in tmp_path.glob("dump/kernels/*.ptx"))
    assert code.index("griddepcontrol.wait") < code.index("ld.global")
    assert "ld.global.nc" not in code
