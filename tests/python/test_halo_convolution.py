"""Convolutions whose groups have few channels. Whole numbers make them exact."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import small_models
from test_kernels import text
from test_tensor_cores import slow, small

pytestmark = pytest.mark.parametrize("target", ["cuda"])


def checked(
    compile_model, arch, dtype, size, channels, filters, groups, window, strides, dilations
):
    """The plan of a convolution, whose values are right."""
    numbers = np.float16 if dtype == "f16" else np.float32
    w = small(*window, channels, groups * filters, seed=1).astype(numbers)
    before, after = [1] * len(size), [2] * len(size)
    source = text(
        f'%x = input {dtype}[batch, {str(size)[1:-1]}, {groups * channels}] name="x"',
        f'%w = weight {dtype}{list(w.shape)} name="w"',
        f"%y = convolution(%x, %w) groups={groups} strides={strides} dilations={dilations}"
        f" before={before} after={after}",
        "output y = %y",
        dims="dim batch 1..4000",
    )
    model = compile_model(small_models.save(compile_model.folder, source, {"w": w}), arch=arch)

    x = small(2, *size, groups * channels).astype(numbers)
    x[(1, *[3] * len(size), channels - 1)] = np.nan  # which no other group may see
    image = F.pad(torch.from_numpy(x).double().movedim(-1, 1), [1, 2] * len(size))
    convolve = getattr(F, f"conv{len(size)}d")
    weights = torch.from_numpy(w).double().movedim((-1, -2), (0, 1))
    expected = convolve(image, weights, None, strides, 0, dilations, groups).movedim(1, -1)
    np.testing.assert_array_equal(model.run({"x": x})["y"], expected)
    return model.plan


@pytest.mark.parametrize(
    ("dtype", "size", "channels", "filters", "groups", "window", "strides", "dilations"),
    [
        ("f16", [9, 37], 24, 24, 4, [3, 3], [1, 1], [1, 1]),
        ("f16", [5, 6, 19], 16, 16, 3, [3, 2, 3], [2, 1, 1], [1, 2, 1]),
        slow("f16", [7, 9, 8], 16, 24, 1, [2, 3, 3], [1, 2, 1], [3, 1, 1]),
        slow("f16", [9, 37], 8, 8, 4, [1, 1], [1, 1], [1, 1]),
        slow("f16", [17, 12], 8, 10, 6, [3, 2], [2, 1], [1, 3]),
        slow("f16", [7, 6], 10, 10, 3, [3, 3], [1, 1], [1, 1]),
        slow("f16", [27, 26], 10, 10, 3, [3, 3], [1, 1], [1, 1]),
        slow("f16", [300], 3, 6, 4, [17], [2], [1]),
        slow("f16", [9, 11], 16, 4, 3, [3, 3], [1, 1], [1, 1]),
        slow("f16", [300], 32, 64, 1, [9], [2], [2]),
        slow("f32", [11, 13], 12, 16, 3, [3, 3], [1, 2], [1, 1]),
    ],
)
def test_halo_convolution(
    compile_model, dtype, size, channels, filters, groups, window, strides, dilations
):
    # Before sm_90a, so small an image is padded in the prologue of another template.
    arch = "sm_90a" if size == [7, 6] else None
    sizes = size, channels, filters, groups, window, strides, dilations
    assert (
        "HaloConvolution" in checked(compile_model, arch, dtype, *sizes)["kernels"][-1]["variant"]
    )


@pytest.mark.parametrize(
    ("channels", "filters", "groups", "window"),
    [(24, 72, 1, [2, 3]), slow(32, 72, 1, [1, 5]), slow(40, 72, 2, [3, 3]), slow(64, 3, 2, [3, 3])],
)
def test_short_pixels_that_are_left_to_tma(compile_model, channels, filters, groups, window):
    sizes = [9, 13], channels, filters, groups, window, [1, 2], [2, 1]
    assert "HopperGemm" in checked(compile_model, "sm_90a", "f16", *sizes)["kernels"][-1]["variant"]


@pytest.mark.parametrize(
    ("size", "channels", "groups"),
    [([9, 37], 16, 3), slow([301], 32, 1), slow([5, 5], 8, 5), slow([4, 5, 9], 16, 2)],
)
def test_an_input_whose_channels_come_first_needs_no_copy(
    compile_model, tmp_path, size, channels, groups
):
    axes, window = len(size), [3] * len(size)
    w = small(*window, channels, groups * 16, seed=1).astype(np.float16)
    indices = ", ".join(f"${axis}" for axis in (0, axes + 1, *range(1, axes + 1)))
    source = text(
        f'%x = input f16[batch, {groups * channels}, {str(size)[1:-1]}] name="x"',
        f'%w = weight f16{list(w.shape)} name="w"',
        f"%image = reindex(%x) f16[batch, {str(size)[1:-1]}, {groups * channels}]"
        f" indices=[{indices}]",
        f"%y = convolution(%image, %w) groups={groups} strides={[1] * axes} dilations={[1] * axes}"
        f" before={[1] * axes} after={[1] * axes}",
        "output y = %y",
        dims="dim batch 1..4000",
    )
    model = compile_model(small_models.save(tmp_path, source, {"w": w}))
    (kernel,) = model.plan["kernels"]
    assert "HaloConvolution" in kernel["variant"]

    x = small(2, groups * channels, *size).astype(np.float16)
    convolve = getattr(F, f"conv{axes}d")
    weights = torch.from_numpy(w).double().movedim((-1, -2), (0, 1))
    expected = convolve(torch.from_numpy(x).double(), weights, None, 1, 1, 1, groups)
    np.testing.assert_array_equal(model.run({"x": x})["y"], expected.movedim(1, -1))
