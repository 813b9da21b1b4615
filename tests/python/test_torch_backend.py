"""torch.compile(backend="frit")."""

import copy
import functools
import gc
import json
import os
import subprocess
import sys
import warnings
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

import frit
from frit._torch import backend, graph_cache, preparing
from torch_models import LAYER_ERROR, CachedAttention, assert_matches, relative_error, seeded

STRICT = {"backend": "frit", "options": {"fallback": False}}
PREPARED = {"backend": "frit", "options": {"fallback": False, "prepare": True}}


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    """A list that gains the artifact's plan each time that the compiler runs."""
    plans = []
    run_compiler = graph_cache.run_compiler

    def run_and_record(source, arguments, folder, place):
        run_compiler(source, arguments, folder, place)
        plans.append(json.loads((folder / "plan.json").read_text()))

    monkeypatch.setattr(graph_cache, "_cache_folder", lambda: tmp_path)
    monkeypatch.setattr(graph_cache, "run_compiler", run_and_record)
    return plans


@pytest.fixture
def preparations(monkeypatch):
    """A list that gains a weak reference to each model whose weights are prepared."""
    models = []
    load_for_backend = preparing.load_for_backend

    def load_and_record(*arguments, **named):
        model = load_for_backend(*arguments, **named)
        models.append(weakref.ref(model))
        return model

    monkeypatch.setattr(preparing, "load_for_backend", load_and_record)
    return models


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


class Projections(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.norm = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8)
        self.query, self.key, self.value = (nn.Linear(8, 16) for _ in range(3))

    def forward(self, image):
        x = self.norm(self.convolution(image)).flatten(2).mT
        return F.scaled_dot_product_attention(
            *(layer(x)[None] for layer in (self.query, self.key, self.value))
        )


def recalibrate(module):
    with torch.no_grad():
        module.train()(torch.randn(2, 3, 6, 6) + 5)
    module.eval()


def take_a_fused_step(module):
    """It leaves the version as it was."""
    module.value.weight.grad = torch.zeros(16, 8)
    module.value.weight.grad[3, 3] = 1
    torch.optim.Adam(module.parameters(), lr=0.1, fused=True).step()


REPORTED_CHANGES = [
    lambda module: module.key.weight.detach()[3, 3].add_(1),
    lambda module: setattr(module.query.weight, "data", torch.randn(16, 8)),
    lambda module: setattr(module.value, "bias", nn.Parameter(torch.randn(16))),
    lambda module: module.load_state_dict(Projections().state_dict()),
    take_a_fused_step,
]

SILENT_CHANGES = [
    lambda module: module.value.weight.data[3, 3].add_(1),
    lambda module: module.value.bias.detach().numpy().__setitem__(5, 9),
    recalibrate,
]


def test_every_call_sees_the_weights_as_they_are(compiles, preparations):
    module = seeded(Projections)
    compiled, image = torch.compile(module, **STRICT), torch.randn(2, 3, 6, 6)
    for change in [lambda module: None, *SILENT_CHANGES, *REPORTED_CHANGES]:
        change(module)
        assert_matches(compiled, module, image)
    assert (len(compiles), len(preparations)) == (1, 0)


def test_weights_are_prepared_once_for_each_change(compiles, preparations):
    module = seeded(Projections).to(memory_format=torch.channels_last)
    compiled, image = torch.compile(module, **PREPARED), torch.randn(2, 3, 6, 6)
    for change in [lambda module: None, *REPORTED_CHANGES]:
        change(module)
        for _ in range(2):
            assert_matches(compiled, module, image)
    assert len(preparations) == 1 + len(REPORTED_CHANGES)
    (plan,) = compiles
    assert [kernel["kind"] for kernel in plan["kernels"]].count("matmul") == 1
    assert not any("sqrt" in kernel["ops"] for kernel in plan["kernels"])


def test_equal_modules_keep_their_own_weights_until_they_die(compiles, preparations):
    modules = [linear() for _ in range(5)]
    call = torch.compile(lambda module, x: module(x), **PREPARED)
    for k in [*range(5), *range(5)]:
        assert_matches(functools.partial(call, modules[k]), modules[k], torch.randn(2, 8))
    assert (len(compiles), len(preparations)) == (1, 5)
    del modules[1:]
    gc.collect()
    assert [model() is not None for model in preparations] == [True, False, False, False, False]


@pytest.mark.parametrize(("options", "count"), [({}, 1), ({"prepare": False}, 0)])
def test_freezing_prepares_the_weights_unless_the_option_says_no(preparations, options, count):
    module = seeded(linear)
    with torch._inductor.config.patch(freezing=True):
        compiled = torch.compile(module, backend="frit", options=options)
        for _ in range(2):
            assert_matches(compiled, module, torch.randn(2, 8))
    assert len(preparations) == count


@torch.inference_mode()
def test_weights_that_were_made_in_inference_mode_can_be_prepared(preparations):
    module, x = linear(), torch.randn(2, 8)
    compiled = torch.compile(module, **PREPARED)
    for _ in range(2):
        torch.testing.assert_close(compiled(x), module(x))
    assert len(preparations) == 1


@pytest.mark.filterwarnings("ignore:Frit lacks")
def test_numbers_and_plain_tensors_may_change_between_calls():
    module = nn.Module()
    module.factor, module.table = 0.5, torch.ones(3)

    def function(x, shift):
        return (x * module.factor + shift).addcmul_(x, module.table, value=shift)

    compiled, x = torch.compile(function, backend="frit"), torch.randn(3)
    for number in 0.5, 1.5, 2.5, -0.25:
        module.factor = number
        module.table.data[1] = number
        torch.testing.assert_close(compiled(x, number * 3), function(x, number * 3))


def test_a_mutated_buffer_is_written_back(preparations):
    module = seeded(CachedAttention)
    eager = copy.deepcopy(module)
    compiled = torch.compile(module, **PREPARED)
    for position in range(5):
        inputs = torch.randn(1, 1, 32), torch.tensor([position])
        with torch.no_grad():
            torch.testing.assert_close(compiled(*inputs), eager(*inputs))
    torch.testing.assert_close(module.state_dict(), eager.state_dict())
    assert len(preparations) == 1


def test_a_damaged_artifact_in_the_cache_is_compiled_again(compiles, tmp_path):
    def double():
        torch.compiler.reset()
        assert torch.compile(lambda x: x * 2, **STRICT)(torch.ones(3)).tolist() == [2, 2, 2]
        return len(compiles)

    assert (double(), double()) == (1, 1)
    (library,) = tmp_path.rglob("libmodel.so")
    start = library.read_bytes()[:5000]
    library.unlink()
    library.write_bytes(start)
    assert double() == 2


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


def test_a_dense_input_is_not_copied():
    compiled = torch.compile(lambda x: x * 2 + 1, **STRICT)
    x = torch.randn(2, 3, 4, 6).contiguous(memory_format=torch.channels_last)
    compiled(x)
    with torch.profiler.profile(acc_events=True) as profile:
        compiled(x)
    names = {event.name for event in profile.events()}
    assert "aten::permute" in names
    assert not names & {"aten::copy_", "aten::clone", "aten::mul"}


@pytest.mark.parametrize("with_gradients", [False, True])
def test_weights_may_start_at_any_byte_as_those_of_a_mapped_file_do(with_gradients):
    module, x = seeded(linear), torch.randn(4, 8)
    for weight in module.parameters():
        memory = bytearray(b"\0" + weight.detach().numpy().tobytes())
        weight.data = torch.frombuffer(memory, dtype=torch.float32, offset=1).view(weight.shape)
    compiled = torch.compile(module, **PREPARED)
    with torch.set_grad_enabled(with_gradients):
        for _ in range(2):
            torch.testing.assert_close(compiled(x), module(x))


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
        return (x * 2 + 1).lgamma().T * 2 + x.T

    compiled = torch.compile(function, backend="frit")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for rows in (3, 4, 5):
            x = torch.randn(rows, 6)
            torch.testing.assert_close(compiled(x), function(x))
    messages = [str(warning.message) for warning in caught if "Frit" in str(warning.message)]
    assert messages == ["Frit lacks these ops, which run in eager: aten.lgamma"]
    assert len(compiles) == 4


def test_random_ops_that_fall_back_draw_in_eager_order():
    def function(x):
        return torch.poisson(x * 20) - torch.poisson(x)

    torch.manual_seed(0)
    expected = function(torch.ones(4))
    torch.manual_seed(0)
    with pytest.warns(UserWarning, match="aten.poisson"):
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
    with pytest.raises(frit.Error, match="fallback is off: aten.erfinv, aten.lgamma"):
        torch.compile(lambda x: x.erfinv().lgamma(), **STRICT)(x)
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
def test_a_second_process_compiles_nothing_and_needs_no_import(tmp_path):
    code = """if True:
        import sys, torch
        sys.addaudithook(lambda event, what: event == "subprocess.Popen" and print(what[0]))
        module = torch.nn.Linear(8, 4)
        compiled = torch.compile(module, backend="frit", dynamic=True)
        x = torch.randn(3, 8)
        with torch.no_grad():
            torch.testing.assert_close(compiled(x), module(x))
    """
    environment = os.environ | {"FRIT_CACHE_DIR": str(tmp_path)}
    programs = [
        subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
        for _ in range(2)
    ]
    assert [text.count("/frit\n") for text in programs] == [1, 0]


def test_a_graph_for_cuda_may_have_seeds_and_scalars_on_the_host():
    def function(x, bias, factor):
        flash = torch.ops.aten._scaled_dot_product_flash_attention(x, x, x)
        efficient = torch.ops.aten._scaled_dot_product_efficient_attention(x, x, x, bias, False)
        return [(flash[0] + efficient[0]) * factor]

    with torch._subclasses.FakeTensorMode():
        inputs = [torch.empty(1, 1, 8, 8, device="cuda") for _ in range(2)]
        module = make_fx(function)(*inputs, torch.empty([]))
    assert not backend._Graph(module, backend._Role()).missing


def test_attention_over_a_cache_that_grows(compiles):
    def step(x, keys, values, mask):
        keys, values = torch.cat([keys, x], 2), torch.cat([values, x], 2)
        return F.scaled_dot_product_attention(x, keys, values, mask)

    compiled = torch.compile(step, **STRICT)
    for length in range(3, 8):
        x, keys, values = (torch.randn(1, 2, count, 16) for count in (1, length, length))
        mask = torch.randn(1, length + 1)
        torch.testing.assert_close(compiled(x, keys, values, mask), step(x, keys, values, mask))
    assert len(compiles) == 2


class OddWeights(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.register_buffer("columns", torch.tensor([2, 0]))
        self.register_buffer("repeated", torch.randn(4).expand(3, 4))

    def forward(self, x):
        y = self.second(self.first(x) + self.repeated)
        return y[:, self.columns], self.first.weight * 2, self.first.bias


@pytest.mark.parametrize("options", [STRICT, PREPARED], ids=["plain", "prepared"])
def test_weights_may_be_tied_strided_or_returned(options):
    module = OddWeights()
    compiled = torch.compile(module, **options)
    for _ in range(2):
        assert_matches(compiled, module, torch.randn(3, 4))
        module.columns += 1
        module.repeated[0] += 1


def test_a_long_compile_says_that_it_is_one(monkeypatch, caplog):
    monkeypatch.setattr("frit._torch.backend._LONG_SECONDS", 0)
    torch.compile(lambda x: x + 1, backend="frit")(torch.ones(3))
    assert "Frit is compiling a graph" in caplog.text
