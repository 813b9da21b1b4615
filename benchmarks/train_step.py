"""A whole step of training: forward, backward and AdamW.

Every system has the model's usual dropout and PyTorch's fused AdamW, and on a GPU bf16 autocast.
All labels are equal: mixed ones would cancel in the gradient, and leave dropout's noise to check.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

import gpu_lock
import systems
import workloads
import zoo
from rows import FRIT, Row
from systems import Prepared

Batch = dict[str, Tensor]

# However much dropout changes them, gradients of zero must not pass.
MOST_ERROR = 0.75


def gpt2() -> tuple[nn.Module, Batch]:
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(use_cache=False)
    ids = torch.randint(config.vocab_size, (8, 1024))
    return GPT2LMHeadModel(config), {"input_ids": ids, "labels": torch.ones_like(ids)}


def bert(batch: int, layers: int, dim: int) -> tuple[nn.Module, Batch]:
    from transformers import BertConfig, BertForSequenceClassification

    config = BertConfig(num_hidden_layers=layers, hidden_size=dim, intermediate_size=4 * dim)
    mask = torch.ones(batch, 128, dtype=torch.long)
    mask[:, 120:] = 0
    ids, labels = torch.randint(30000, (batch, 128)), torch.ones(batch, dtype=torch.long)
    inputs = {"input_ids": ids, "attention_mask": mask, "labels": labels}
    return BertForSequenceClassification(config), inputs


class Regression(nn.Module):  # type: ignore[misc]
    """A model with no head of its own, whose outputs are to be 1."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, **inputs: Tensor) -> dict[str, Tensor]:
        return {"loss": (self.model(*inputs.values()).float() - 1).square().mean()}


def regression(name: str) -> tuple[nn.Module, Batch]:
    model, inputs = (workloads.WORKLOADS | zoo.GPU)[name]()
    # At full strength, a new ResNet's branches make its gradients chaotic, and no check could pass.
    for part, scale in model.named_parameters():
        if part.endswith("bn3.weight"):
            nn.init.constant_(scale, 0.02)
    if inputs[0].dim() == 4:
        model.to(memory_format=torch.channels_last)
        inputs = (inputs[0].contiguous(memory_format=torch.channels_last),)
    return Regression(model).train(), {f"input{k}": x for k, x in enumerate(inputs)}


WORKLOADS: dict[str, Callable[[], tuple[nn.Module, Batch]]] = {
    "train_minilm": lambda: bert(8, layers=6, dim=384),
    "train_bert": lambda: bert(32, layers=12, dim=768),
    "train_gpt2": gpt2,
    "train_resnet50": lambda: regression("resnet50_b32"),
    "train_convnext": lambda: regression("convnext_b32"),
    "train_t5": lambda: regression("t5_encoder_b16"),
    "train_dinov2": lambda: regression("dinov2_b8"),
    "train_qwen3": lambda: regression("qwen3_b4"),
}


def peak_growth(work: Callable[[], object], device: str) -> int:
    """The most bytes that PyTorch's tensors take during `work`, beyond those they took before."""
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True, acc_events=True
    ) as profile:
        work()
    changes = [
        (event.start_ns(), event.nbytes())
        for event in profile.profiler.kineto_results.events()
        if event.name() == "[memory]" and event.device_type().name.lower() == device
    ]
    return int(max(itertools.accumulate((n for _, n in sorted(changes)), initial=0)))


class Trainer:
    def __init__(self, row: Row, target: str) -> None:
        torch.manual_seed(0)
        with torch.device(target):
            self.model, self.batch = WORKLOADS[row.name]()
        self.target, self.is_narrow = target, row.dtype == "bfloat16"
        self.optimiser = torch.optim.AdamW(self.model.parameters(), lr=1e-5, fused=True)

    def backward(self, forward: Callable[..., Any]) -> None:
        with torch.enable_grad(), torch.autocast(self.target, torch.bfloat16, self.is_narrow):
            loss = forward(**self.batch)["loss"]
        loss.backward()

    def gradients(self, forward: Callable[..., Any]) -> Tensor:
        self.backward(forward)
        joined = torch.cat([x.grad.flatten() for x in self.model.parameters()])
        self.optimiser.zero_grad()
        return joined

    def step(self, forward: Callable[..., Any]) -> None:
        self.backward(forward)
        self.optimiser.step()
        self.optimiser.zero_grad()

    def peak_bytes(self, forward: Callable[..., Any]) -> int:
        """Of PyTorch's tensors, weights and the optimiser's state included."""
        growth = peak_growth(lambda: self.step(forward), self.target)
        states = (x for state in self.optimiser.state.values() for x in state.values())
        resident = sum(x.nbytes for x in (*self.model.parameters(), *states))
        return int(resident) + growth


@contextlib.contextmanager
def noting_arenas() -> Iterator[list[int]]:
    """The bytes of each that the backend keeps, where PyTorch's allocator does not see them."""
    import frit
    from frit._torch import backend

    sizes = []

    def load(*arguments: Any) -> frit.Model:
        model = frit._model.load_for_backend(*arguments)
        if model.plan["target"] != "cuda":  # where each call borrows its own
            sizes.append(model.plan["arena_bytes"])
        return model

    with mock.patch.object(backend, "load_for_backend", load):
        yield sizes


def check_gradients(trainer: Trainer, gradients: Tensor) -> dict[str, Any]:
    """Against eager's in float32, from which its own differ by their rounding and their dropout."""
    eager = trainer.gradients(trainer.model)
    with mock.patch.object(trainer, "is_narrow", False):
        reference = trainer.gradients(trainer.model)
    allowed = systems.NARROW_ERROR_RATIO * systems.relative_error(eager, reference)
    return systems.check_error(
        systems.relative_error(gradients, reference), min(allowed, MOST_ERROR)
    )


def prepare(system: str, row: Row, target: str) -> Prepared:
    with gpu_lock.turn(alone=False):
        trainer = Trainer(row, target)
    forward = trainer.model
    if system == FRIT:
        forward = torch.compile(forward, backend="frit", options={"fallback": False})
    elif system == "compile":
        systems.set_up_inductor(target, frozen=False, has_pool=True)
        forward = torch.compile(forward)
    # The first call compiles, which is too long to hold a turn for.
    with noting_arenas() as arenas:
        gradients = trainer.gradients(forward)
    with gpu_lock.turn(alone=False):
        facts = check_gradients(trainer, gradients) if system == FRIT else {}
        del gradients
        trainer.step(forward)
        facts["peak_bytes"] = trainer.peak_bytes(forward) + sum(arenas)
        systems.release_memory(target)
    return Prepared(lambda: trainer.step(forward), facts)
