"""On a GPU, a convolution of few filters multiplies each pixel once. Whole numbers are exact."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from frit._torch.capture import capture_modules
from frit._torch.program import write_program
from frit._torch.script import FILE_NAME
from test_tensor_cores import slow
from torch_models import Function

pytestmark = pytest.mark.parametrize("target", ["cuda"])


def enlarged(x, w):
    return F.conv2d(F.interpolate(x.movedim(-1, 1), scale_factor=4), w, padding=1)


def ragged(x, w):
    return F.conv2d(x, w, padding=(0, 3), dilation=(1, 2)).movedim(1, -1)


def volume(x, w):
    return F.conv3d(x.movedim(-1, 1), w, padding=1)


@pytest.mark.parametrize("arch", ["sm_90a", slow("sm_80")])
@pytest.mark.parametrize(
    ("function", "image", "filters", "pixels"),
    [
        (enlarged, (2, 24, 20, 96), (3, 96, 3, 3), 960),
        slow(ragged, (3, 100, 61, 59), (5, 100, 3, 3), 3599),
        slow(volume, (1, 30, 32, 36, 64), (2, 64, 3, 3, 3), 34560),
    ],
)
def test_taps_are_summed_after_one_product(
    compile_model, tmp_path, arch, function, image, filters, pixels
):
    torch.manual_seed(0)
    x, w = (torch.randint(-2, 3, shape).half() for shape in (image, filters))
    x.view(-1)[1000] = torch.nan
    write_program(capture_modules(Function(function), (x, w), {}, {}), tmp_path / FILE_NAME)
    model = compile_model(tmp_path / FILE_NAME, arch=arch)
    (product,) = (kernel for kernel in model.plan["kernels"] if kernel["family"] == "gemm")
    assert f", {w[:, 0].numel()}, {pixels}]" in model.plan["graphs"][product["symbol"]]
    (found,) = model.run_apart({"inputs_0": x.numpy(), "inputs_1": w.numpy()}).values()
    np.testing.assert_array_equal(found, function(x.double(), w.double()))
