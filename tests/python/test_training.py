"""Whole models' gradients, and the habits of a training loop, with fallback off."""

import copy
import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from frit._torch import multi_tensor
from torch_models import relative_error, seeded
from train_step import peak_growth
from training import assert_gradients_match, gradients_of, loaded_plans, on_each_device, strictly

pytestmark = on_each_device


def mlp():
    return nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))


class Loss(nn.Module):
    """Of a language model from `transformers`, with one narrow layer and no dropout."""

    def __init__(self, kind, head, **settings):
        import transformers

        super().__init__()
        sizes = {"num_hidden_layers": 1, "hidden_size": 32, "num_attention_heads": 2}
        special = dict.fromkeys(("bos_token_id", "eos_token_id"), 0)
        config = transformers.AutoConfig.for_model(
            kind, vocab_size=50, use_cache=False, **sizes, **special, **settings
        )
        self.model = getattr(transformers, head).from_config(config)

    def forward(self, ids, mask):
        logits = self.model(input_ids=ids, attention_mask=mask).logits
        return F.cross_entropy(logits.flatten(0, 1), ids.roll(1).flatten())


def language_model(*arguments, **settings):
    mask = torch.arange(20) < torch.tensor([[20], [13]])
    return seeded(lambda: Loss(*arguments, **settings)), (torch.randint(50, (2, 20)), mask.long())


def resnet18():
    """Its blocks, at an eighth of its width."""
    from timm.models.resnet import BasicBlock, ResNet

    def build():
        return ResNet(BasicBlock, (2, 2, 2, 2), 10, channels=(8, 16, 32, 64), zero_init_last=False)

    return seeded(build).train(), (torch.randn(4, 3, 64, 64),)


MODELS = {
    "bert": lambda: language_model("bert", "AutoModelForMaskedLM", intermediate_size=64),
    "gpt2": lambda: language_model("gpt2", "AutoModelForCausalLM"),
    "llama": lambda: language_model(
        "llama", "AutoModelForCausalLM", intermediate_size=64, num_key_value_heads=1
    ),
    "resnet18": resnet18,
}


@pytest.mark.full
@pytest.mark.parametrize("name", MODELS)
def test_gradients_of_a_model(name, device):
    module, inputs = MODELS[name]()
    module, inputs = module.to(device), [x.to(device) for x in inputs]
    twin = copy.deepcopy(module)
    assert_gradients_match(module, *inputs)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        twin(*inputs)
    torch.testing.assert_close(module.state_dict(), twin.state_dict())  # the running statistics


def test_gradients_accumulate_and_saved_tensors_survive_another_call(device):
    module, inputs = seeded(mlp).to(device), torch.randn(3, 8, 16, device=device)
    twin = copy.deepcopy(module)
    assert_gradients_match(module, inputs[0])
    for function in strictly(module), twin:
        for y in [function(x) for x in inputs]:
            y.square().sum().backward()
    torch.testing.assert_close(*([x.grad for x in each.parameters()] for each in (module, twin)))


def test_saved_tensors_are_freed_as_gradients_are_made(device, monkeypatch):
    plans = loaded_plans(monkeypatch)
    layers = ((nn.Linear(256, 256), nn.Tanh()) for _ in range(24))
    module = seeded(lambda: nn.Sequential(*itertools.chain(*layers))).to(device)
    x, compiled = torch.randn(512, 256, device=device), strictly(module)
    assert_gradients_match(module, x, compiled=compiled)
    _, backward = plans
    assert len(backward["entries"]) > 1

    def step(function):
        return lambda: torch.autograd.grad(function(x).sum(), list(module.parameters()))

    gradient_bytes = sum(parameter.nbytes for parameter in module.parameters())
    ours, eager = (peak_growth(step(function), device) for function in (compiled, module))
    assert 0 < ours < eager + gradient_bytes / 4


def test_weights_may_be_frozen_or_tied(device):
    module = seeded(lambda: nn.Sequential(mlp(), mlp())).to(device)
    module[1][0].weight = module[0][0].weight
    module[0][2].requires_grad_(False)
    assert_gradients_match(module, torch.randn(8, 16, device=device))


@pytest.mark.full
def test_autocast_is_as_accurate_as_eager(device):
    module = seeded(lambda: nn.Sequential(mlp(), nn.LayerNorm(16))).to(device)
    batches, parameters = torch.randn(8, 64, 16, device=device), list(module.parameters())

    # The error of one batch's 16 biases is mostly chance.
    def gradients(function):
        each = [gradients_of(function, [x], parameters) for x in batches]
        return [torch.stack(alike) for alike in zip(*each, strict=True)]

    exact = gradients(module)
    eager, actual = (
        gradients(torch.autocast(device, torch.bfloat16)(function))
        for function in (module, strictly(module))
    )
    for ours, theirs, true in zip(actual, eager, exact, strict=True):
        assert ours.dtype == torch.float32
        assert relative_error(ours, true) <= max(1.5 * relative_error(theirs, true), 1e-4)


@pytest.mark.full
def test_checkpointing_saves_less_and_drops_out_the_same(device):
    module = seeded(lambda: nn.Sequential(mlp(), nn.Dropout(0.5), nn.Tanh())).train().to(device)
    x = torch.randn(8, 16, device=device)

    def run(function):
        saved = []
        torch.manual_seed(1)
        with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
            gradients = gradients_of(strictly(function), [x], list(module.parameters()))
        return gradients, sum(tensor.numel() for tensor in saved)

    plain, checkpointed = run(module), run(lambda x: checkpoint(module, x, use_reentrant=False))
    torch.testing.assert_close(checkpointed[0], plain[0])
    assert checkpointed[1] < plain[1]


def test_a_loss_saves_its_logits_and_nothing_else_as_large(device):
    logits = torch.randn(16, 100, device=device, dtype=torch.bfloat16, requires_grad=True)
    labels, saved = torch.arange(16, device=device), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        strictly(lambda x: F.cross_entropy(x.float(), labels))(logits)
    assert [x.data_ptr() for x in saved if x.numel() >= logits.numel()] == [logits.data_ptr()]


def test_bias_gelu_dropout_and_residual_are_one_kernel(device, monkeypatch):
    plans = loaded_plans(monkeypatch)
    x, bias = (torch.randn(shape, device=device, requires_grad=True) for shape in ([8, 64], [64]))
    strictly(lambda x, bias: F.dropout(F.gelu(x + bias), 0.1) + x)(x, bias)
    assert [len(plan["kernels"]) for plan in plans] == [1]


@pytest.mark.full
def test_a_step_of_flat_parameters_takes_a_few_kernels(device, monkeypatch):
    plans = loaded_plans(monkeypatch, multi_tensor)
    module = seeded(lambda: nn.Sequential(*(mlp() for _ in range(10)))).to(device)
    twin = copy.deepcopy(module)
    flat = nn.utils.parameters_to_vector(module.parameters()).detach().requires_grad_()
    nn.utils.vector_to_parameters(flat.detach(), module.parameters())
    step, eager_step = (
        strictly(torch.optim.AdamW([flat]).step),
        torch.optim.AdamW(twin.parameters()),
    )
    for _ in range(3):
        for parameter in twin.parameters():
            parameter.grad = torch.randn_like(parameter)
        flat.grad = nn.utils.parameters_to_vector(x.grad for x in twin.parameters())
        step()
        eager_step.step()
    torch.testing.assert_close(module.state_dict(), twin.state_dict())
    assert 1 <= sum(len(plan["kernels"]) for plan in plans) <= 4
