"""On a GPU, reductions over the same rows share a kernel, and so one pass over memory."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from frit._torch.capture import capture_modules
from frit._torch.program import write_program
from frit._torch.script import FILE_NAME
from test_kernels import error_of
from torch_models import Function

pytestmark = pytest.mark.parametrize("target", ["cuda"])


@pytest.fixture
def compiled(compile_model, tmp_path):
    def build(function, x, sizes=None, axes=None):
        write_program(
            capture_modules(Function(function), x, sizes or {}, axes or {}), tmp_path / FILE_NAME
        )
        return compile_model(tmp_path / FILE_NAME)

    return build


def result_of(model, x):
    (result,) = model.run_apart({"inputs_0": x.numpy()}).values()
    return result


def last_group_norm(x):
    return F.group_norm(x.movedim(-1, 1), 2).movedim(1, -1)


# A function, its input's shape, and how many kernels it takes.
CASES = {
    "variance": (lambda x: x.var(1), (600, 77), 1),
    "variance of columns": (lambda x: x.var(1), (3, 50, 36), 1),
    "argmax": (lambda x: x.argmax(1).float(), (5, 3000), 1),
    "siblings": (lambda x: x.sum(0) * x.abs().amax(0), (90, 41), 1),
    "other rows": (lambda x: (x - x.mean(1)).abs().sum(1), (64, 64), 2),
    "a neighbour's row": (lambda x: (x * x.sum(1, True).roll(1, 0)).amax(1), (9, 200), 2),
    "a gather after them": (
        lambda x: x.logsumexp(1, True) - x.gather(1, (x[:, :1].abs() * 50).long()),
        (4, 1024),
        None,
    ),
    "long softmax": (lambda x: x.softmax(1), (2, 49152), 3),
    "long softmax with a tail": (lambda x: x.log_softmax(1), (2, 40009), None),
    "long norm": (lambda x: F.layer_norm(x, x.shape[1:]), (2, 49152), 3),
    "long columns": (lambda x: x.var(0), (6400, 24), 2),
    "group norm": (last_group_norm, (1, 80, 80, 16), None),
}


@pytest.mark.parametrize("case", CASES)
def test_reductions_of_the_same_rows(compiled, case):
    function, shape, kernels = CASES[case]
    torch.manual_seed(0)
    x = torch.randn(shape)
    model = compiled(function, x)
    assert kernels in (None, len(model.plan["kernels"]))
    assert error_of(result_of(model, x), function(x.double()).numpy()) < 1e-6


def test_rows_of_any_length(compiled):
    sizes = {"rows": (2, 40), "length": (2, 3000)}
    axes = {"inputs_0": {0: "rows", 1: "length"}}
    model = compiled(lambda x: x.logsumexp(1), torch.randn(3, 9), sizes, axes)
    assert len(model.plan["kernels"]) == 1
    for shape in (2, 2), (33, 700):
        x = torch.randn(shape)
        assert error_of(result_of(model, x), x.double().logsumexp(1).numpy()) < 1e-6


@pytest.mark.parametrize("name", ["softmax", "logsumexp", "var"])
def test_parts_of_a_row_are_far_apart_or_not_finite(compiled, name):
    torch.manual_seed(0)
    x = torch.randn(8, 49152)
    x[0] += 1e4
    x[1, :30000] -= 200
    x[2, :30000] = -torch.inf
    x[3] = -torch.inf
    x[4, 5] = torch.inf
    x[5, -5] = torch.nan
    x[6, 0] = 1e4
    x[7, 30000:] = torch.finfo(torch.float32).min if name != "var" else 7

    def function(x):
        return getattr(x, name)(1)

    found = result_of(compiled(function, x), x)
    np.testing.assert_allclose(found, function(x.double()).float(), rtol=1e-5, atol=1e-30)
