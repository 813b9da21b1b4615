"""torch.compile(backend="frit")."""

import os
import subprocess
import sys
import warnings

import pytest
import torch
from torch import nn

import frit
from frit._torch import backend
from torch_models import LAYER_ERROR, assert_matches, relative_error, seeded

STRICT = {"backend": "frit", "options": {"fallback": False}}


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


@pytest.fixture
def compiles(monkeypatch):
    """A list that grows by one each time that the compiler runs."""
    runs = []
    run_compiler = backend.run_compiler
    monkeypatch.setattr(backend, "run_compiler", lambda *a: runs.append(run_compiler(*a)))
    return runs


def linear():
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU())


def test_twenty_lengths_cost_two_compiles_and_weights_may_change(compiles):
    module = seeded(linear)
    compiled = torch.compile(module, **STRICT)
    for length in range(2, 22):
        assert_matches(compiled, module, torch.randn(length, 8), error=LAYER_ERROR)
    module[0].weight.data.mul_(2)
    module[0].bias = nn.Parameter(torch.randn(16))
    assert_matches(compiled, module, torch.randn(5, 8), error=LAYER_ERROR)
    assert len(compiles) == 2


def test_integer_arguments_become_dimensions(compiles):
    def function(x, count):
        return x[:count] * count + torch.arange(count) / x.shape[0] ** 0.5

    compiled = torch.compile(function, dynamic=True, **STRICT)
    for length, count in [(9, 3), (12, 7), (30, 2)]:
        x = torch.randn(length)
        torch.testing.assert_close(compiled(x, count), function(x, count))
    assert len(compiles) == 1


def test_an_integer_that_is_no_size_keeps_its_value():
    compiled = torch.compile(lambda x, shift: x + shift, dynamic=True, **STRICT)
    for shift in (5, -3, 2**40):
        assert compiled(torch.tensor([1, 2]), shift).tolist() == [1 + shift, 2 + shift]


def test_strides_are_those_of_eager():
    compiled = torch.compile(lambda x: x * 2 + 1, **STRICT)
    x = torch.randn(2, 3, 4, 6)
    for given in (x.contiguous(memory_format=torch.channels_last), x[..., ::2], x[:1].expand_as(x)):
        torch.testing.assert_close(compiled(given), given * 2 + 1, check_stride=True)


def test_outputs_alias_as_in_eager_and_outlast_the_next_call():
    def function(x):
        doubled = x * 2
        return doubled, doubled.T[1:], x[1]

    compiled = torch.compile(function, **STRICT)
    x = torch.ones(3, 4)
    doubled, view, row = compiled(x)
    compiled(torch.zeros(3, 4))
    view += 1
    row += 5
    assert doubled.tolist() == [[2, 3, 3, 3]] * 3
    assert x[:, 0].tolist() == [1, 6, 1]


def test_a_missing_op_runs_in_eager_between_parts_with_one_warning(compiles):
    def function(x):
        return (x * 2 + 1).sort().values.T * 2 + x.T

    compiled = torch.compile(function, backend="frit")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for rows in (3, 4, 5):
            x = torch.randn(rows, 6)
            torch.testing.assert_close(compiled(x), function(x))
    messages = [str(warning.message) for warning in caught if "Frit" in str(warning.message)]
    assert messages == ["Frit lacks these ops, which run in eager: aten.sort"]
    assert len(compiles) == 4


def test_random_numbers_are_drawn_in_eager_order():
    def function(x):
        return torch.rand_like(x * 2) - torch.rand(4)

    torch.manual_seed(0)
    expected = function(torch.ones(4))
    torch.manual_seed(0)
    with pytest.warns(UserWarning, match="aten.rand"):
        torch.testing.assert_close(torch.compile(function, backend="frit")(torch.ones(4)), expected)


def test_sizes_that_depend_on_data_run_in_eager():
    def function(x):
        return x[x > 0] * 2, x + x.argmax().item()

    x = torch.tensor([1.0, -2, 3])
    with pytest.warns(UserWarning, match="Frit lacks"):
        actual = torch.compile(function, backend="frit", fullgraph=True)(x)
    torch.testing.assert_close(actual, function(x))


def test_refusals_are_frit_errors():
    x = torch.rand(4)
    with pytest.raises(frit.Error, match="fallback is off: aten.lgamma, aten.sort"):
        torch.compile(lambda x: x.sort().values.lgamma(), **STRICT)(x)
    with pytest.raises(frit.Error, match="no option 'fall_back'"):
        torch.compile(lambda x: x + 1, backend="frit", options={"fall_back": False})(x)


def test_graph_breaks_and_modes():
    def function(x):
        doubled = x * 2
        return doubled + 1 if doubled.sum() > 0 else doubled

    compiled = torch.compile(function, backend="frit", mode="reduce-overhead")
    assert compiled(torch.ones(2)).tolist() == [3, 3]
    assert compiled(-torch.ones(2)).tolist() == [-2, -2]


def test_autocast_is_as_accurate_as_eager():
    module, x = seeded(linear), torch.randn(32, 8)
    with torch.no_grad():
        exact = module(x).double()
        with torch.autocast("cpu", torch.bfloat16):
            eager, actual = module(x), torch.compile(module, **STRICT)(x)
    assert actual.dtype == torch.bfloat16
    assert relative_error(actual, exact) <= 1.5 * relative_error(eager, exact)


def test_gradients_flow_through_a_compiled_module():
    module, x = seeded(linear), torch.randn(4, 8)
    actual, expected = (
        torch.autograd.grad(function(x).square().sum(), list(module.parameters()))
        for function in (torch.compile(module, **STRICT), module)
    )
    torch.testing.assert_close(actual, expected)


@pytest.mark.full
def test_a_second_process_builds_no_kernel_and_needs_no_import(tmp_path):
    code = (
        "import torch\n"
        "double = torch.compile(lambda x: x * 2, backend='frit', dynamic=True)\n"
        "assert double(torch.ones(3)).tolist() == [2, 2, 2]"
    )
    kernels = []
    for _ in range(2):
        environment = os.environ | {"FRIT_CACHE_DIR": str(tmp_path)}
        subprocess.run([sys.executable, "-c", code], env=environment, check=True)
        kernels.append({path: path.stat().st_mtime_ns for path in tmp_path.rglob("kernel.o")})
    assert len(kernels[0]) == 1
    assert kernels[1] == kernels[0]
