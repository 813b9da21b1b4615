"""On Hopper, sums down the rows of a product start in its epilogue."""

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


def whole_numbers(*shape):
    return torch.randint(-2, 3, shape).half()


def convolved(x, w):
    return F.conv2d(x.movedim(-1, 1), w, padding=w.shape[-1] // 2)


def group_norm(x, w):
    return F.group_norm(convolved(x, w), 5).movedim(1, -1)


def batch_statistics(x, w):
    y = convolved(x, w).relu()
    return y.movedim(1, -1), *torch.var_mean(y.float(), (0, 2, 3))


def norm_gradients(x, w, normed):
    y = x @ w
    return y, y.float().sum(0), (y.float() * normed.float()).sum(0)


# A function, the shapes of its inputs, and how many sums its product makes.
CASES = {
    "group norm": (group_norm, [(2, 28, 36, 16), (40, 16, 1, 1)], 2),
    "batch statistics": (batch_statistics, [(4, 14, 14, 24), (88, 24, 1, 1)], 2),
    "gradients": (norm_gradients, [(976, 16), (16, 72), (976, 72)], 2),
    "only the sum": (lambda x, w: (x @ w).relu().float().sum(1), [(3, 400, 16), (3, 16, 56)], 1),
    "ragged rows": (lambda x, w: (x @ w).float().sum(0), [(1000, 16), (16, 72)], 0),
    "along the rows": (lambda x, w: (x @ w).float().sum(1), [(256, 16), (16, 256)], 0),
    "another element": (
        lambda x, w: ((y := (x @ w).float()) * y.roll(1, 0)).sum(0),
        [(976, 16), (16, 72)],
        0,
    ),
    "another sum": (
        lambda x, w: ((y := (x @ w).float()) - y.amax(0)).abs().sum(0),
        [(976, 16), (16, 72)],
        0,
    ),
    "window": (group_norm, [(1, 128, 128, 40), (80, 40, 3, 3)], 2),
}


@pytest.fixture
def compiled(compile_model, tmp_path):
    def build(function, inputs, sizes=None, axes=None, **options):
        modules = capture_modules(Function(function), tuple(inputs), sizes or {}, axes or {})
        write_program(modules, tmp_path / FILE_NAME)
        return compile_model(tmp_path / FILE_NAME, arch="sm_90a", **options)

    return build


def sums_in_products(model):
    kernels = (kernel for kernel in model.plan["kernels"] if kernel["family"] == "gemm")
    return sum(kernel["ops"].count("reduce") for kernel in kernels)


def check(model, function, inputs):
    found = model.run_apart({f"inputs_{k}": x.numpy() for k, x in enumerate(inputs)})
    expected = function(*(x.double() for x in inputs))
    expected = expected if isinstance(expected, tuple) else (expected,)
    for actual, part in zip(found.values(), expected, strict=True):
        tolerance = 1e-3 if actual.dtype == np.float16 else 1e-6
        np.testing.assert_allclose(actual, part, tolerance, tolerance)


@pytest.mark.parametrize("case", [slow(case) if case == "window" else case for case in CASES])
def test_which_sums_an_epilogue_makes(compiled, case):
    function, shapes, count = CASES[case]
    torch.manual_seed(0)
    inputs = [whole_numbers(*shape) for shape in shapes]
    model = compiled(function, inputs)
    assert sums_in_products(model) == count
    check(model, function, inputs)


@pytest.mark.parametrize("fuses", [True, slow(False)])
def test_a_variance_is_right_far_from_zero_and_where_nothing_varies(compiled, fuses):
    def variances(x, w, bias):
        return (x @ w + bias).float().var(0)

    torch.manual_seed(0)
    x, w, bias = whole_numbers(1024, 16), whole_numbers(16, 64), whole_numbers(64) * 100
    w[:, 0], bias[0], bias[1] = 0, 60000, torch.inf
    model = compiled(variances, (x, w, bias), no_fuse=not fuses)
    assert sums_in_products(model) == 2 * fuses
    check(model, variances, (x, w, bias))


def test_a_variance_of_float32_takes_no_sum_of_squares(compiled):
    def variances(x, w):
        return ((x @ w).float() / 64 + 3000).var(0)

    torch.manual_seed(0)
    inputs = whole_numbers(1024, 16), whole_numbers(16, 64)
    model = compiled(variances, inputs)
    (found,) = model.run_apart({f"inputs_{k}": x.numpy() for k, x in enumerate(inputs)}).values()
    # The mean is 25,000 deviations, so its last place is 1.5e-3 of one.
    np.testing.assert_allclose(found, variances(*inputs).double(), rtol=1.5e-3)


def test_a_batch_of_any_size(compiled):
    torch.manual_seed(0)
    w, axes = whole_numbers(40, 16, 1, 1), {"inputs_0": {0: "batch"}}
    model = compiled(group_norm, (whole_numbers(2, 16, 16, 16), w), {"batch": (1, 64)}, axes)
    assert sums_in_products(model) == 2
    for batch in 1, 5:
        check(model, group_norm, (whole_numbers(batch, 16, 16, 16), w))


def test_the_general_template_makes_them_too(compiled):
    def shifted(x, w, normed):
        return norm_gradients(x[:, 1:17], w, normed)

    torch.manual_seed(0)
    inputs = whole_numbers(976, 17), whole_numbers(16, 72), whole_numbers(976, 72)
    model = compiled(shifted, inputs)
    (product,) = (kernel for kernel in model.plan["kernels"] if kernel["family"] == "gemm")
    assert product["variant"].startswith("MmaGemm")
    assert sums_in_products(model) == 2
    check(model, shifted, inputs)
