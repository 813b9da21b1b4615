"""Float32 on tensor cores: as split operands, and as tf32."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import small_models
from test_kernels import error_of, text
from test_tensor_cores import slow, tiling

pytestmark = pytest.mark.parametrize("target", ["cuda"])


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


@pytest.fixture
def build(compile_model, tmp_path):
    def compile_with(source, template, weights, parameters="", arch="sm_90a", **options):
        records = tmp_path / "it.records"
        records.write_text(
            "frit-records 1\n" + f"layer it {arch} {parameters}\n" * bool(parameters)
        )
        path = small_models.save(tmp_path, source, weights)
        model = compile_model(path, arch=arch, records=records, dump=tmp_path / "dump", **options)
        sources = [file.read_text() for file in tmp_path.glob("dump/kernels/*.cu")]
        assert not sources or any(f"  {template}<Problem" in source for source in sources)
        return model

    return compile_with


def linear(rows, depth, columns, dims=""):
    return text(
        f'%x = input f32[{rows}, {depth}] name="x"',
        f'%w = weight f32[{depth}, {columns}] name="w"',
        '%y = matmul(%x, %w) @"it"',
        "output y = %y",
        dims=dims,
    )


ANY_ROWS = "dim rows 1..5000"


@pytest.mark.parametrize(
    ("arch", "parameters", "rows", "depth", "columns"),
    [
        ("sm_90a", tiling(128, 128, 2), 260, 100, 650),
        slow("sm_90a", tiling(64, 64, splits=4), 170, 1024, 100),
        slow("sm_90a", tiling(64, 96), 3000, 40, 1000),
        slow("sm_90a", tiling(128, 96, 2, pair=2), 4200, 200, 1301),
        slow("sm_90a", "", 30, 4096, 200),
        slow("sm_80", "", 100, 4099, 72),
    ],
)
def test_split_operands_are_as_accurate_as_float32(build, arch, parameters, rows, depth, columns):
    # Terms of one sign show a sum that is rounded toward zero.
    x, w = np.abs(normal(rows, depth)), np.abs(normal(depth, columns, seed=1))
    template = "HopperGemm" if arch == "sm_90a" else "MmaGemm"
    model = build(linear(rows, depth, columns), template, {"w": w}, parameters, arch)
    assert error_of(model.run({"x": x})["y"], x.astype(np.float64) @ w) < 6e-7


@pytest.mark.parametrize("arch", ["sm_80", slow("sm_90a")])
def test_split_operands_keep_whole_numbers_and_special_values(build, arch):
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-9, 10, shape).astype(np.float32) for shape in ((40, 72), (72, 64)))
    quiet = np.array(0x7F800001, np.uint32).view(np.float32)  # its payload is in no high part
    x[1, 3], x[2, 5], x[3, 7], x[4, 70] = np.inf, -np.inf, np.nan, quiet
    w[9, 1], w[11, 2], w[3, 4], w[13, 3] = np.inf, -np.inf, np.inf, np.nan
    template = "HopperGemm" if arch == "sm_90a" else "MmaGemm"
    model = build(linear("rows", 72, 64, ANY_ROWS), template, {"w": w}, arch=arch)
    with np.errstate(invalid="ignore"):
        expected = (x[:, :, None] * w).sum(1)
    np.testing.assert_array_equal(model.run({"x": x})["y"], expected)


@pytest.mark.full
def test_tf32_rounds_to_nearest_and_one_row_keeps_float32(build):
    x, w = np.abs(normal(300, 200)), np.abs(normal(200, 136, seed=1))
    model = build(linear("rows", 200, 136, ANY_ROWS), "HopperGemm", {"w": w}, precision="tf32")
    exact = x.astype(np.float64) @ w
    assert 1e-6 < error_of(model.run({"x": x})["y"], exact) < 1e-4  # truncation would give 7e-4
    assert error_of(model.run({"x": x[:1]})["y"], exact[:1]) < 6e-7


@pytest.mark.full
@pytest.mark.parametrize(("precision", "allowed"), [("f32", 1e-6), ("tf32", 6e-4)])
@pytest.mark.parametrize(("channels", "groups"), [(3, 1), (40, 1), (48, 2)])
def test_convolution(build, precision, allowed, channels, groups):
    x, w = normal(3, 41, 37, channels), normal(3, 3, channels // groups, 160, seed=1)
    source = text(
        f'%x = input f32[3, 41, 37, {channels}] name="x"',
        f'%w = weight f32[3, 3, {channels // groups}, 160] name="w"',
        "%y = convolution(%x, %w) strides=[1, 1] dilations=[1, 1] before=[1, 1] after=[1, 1] "
        f"groups={groups}",
        "output y = %y",
    )
    y = build(source, "HopperGemm", {"w": w}, precision=precision).run({"x": x})["y"]
    image, filters = torch.tensor(x).permute(0, 3, 1, 2), torch.tensor(w).permute(3, 2, 0, 1)
    exact = F.conv2d(image.double(), filters.double(), padding=1, groups=groups)
    assert error_of(y, exact.permute(0, 2, 3, 1).numpy()) < allowed


@pytest.mark.full
def test_operands_whose_depth_is_not_dense_are_turned_first(build):
    source = text(
        '%a = input f32[2, 400, 500] name="a"',
        '%b = input f32[2, 400, 300] name="b"',
        "%left = reindex(%a) f32[2, 500, 400] indices=[$0, $2, $1]",
        "%y = matmul(%left, %b)",
        "output y = %y",
    )
    a, b = normal(2, 400, 500), normal(2, 400, 300, seed=1)
    y = build(source, "HopperGemm", {}).run({"a": a, "b": b})["y"]
    assert error_of(y, a.astype(np.float64).swapaxes(1, 2) @ b) < 6e-7
