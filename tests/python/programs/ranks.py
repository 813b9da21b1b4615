"""What each rank of test_collectives.py runs: ranks.py CASE FOLDER."""

import copy
import os
import sys
import time
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as collectives
import transformers
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import parallel

import frit

DEVICE = os.environ.get("RANKS_DEVICE", "cpu")
FOLDER = Path(sys.argv[2], os.environ["RANK"])


def with_backend(module):
    return torch.compile(module, backend="frit", options={"fallback": False})


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def every_operation():
    world, rank, ranks = dist.group.WORLD, dist.get_rank(), dist.get_world_size()

    def exchange(x):
        unread = collectives.all_reduce(x + 2, "sum", world)
        return (
            collectives.all_reduce(x, "sum", world) * 2,
            collectives.all_reduce(x.int(), "max", world),
            collectives.all_gather_tensor(x + 1, 0, world),
            collectives.reduce_scatter_tensor(x, "sum", 0, world),
            collectives.all_to_all_single(x, None, None, world),
            collectives.broadcast(x, 1, world),
            unread if rank == 0 else x + 0,
        )

    every = torch.arange(ranks * 24.0, device=DEVICE).view(ranks, 8, 3)
    x = every[rank]
    expected = (
        every.sum(0) * 2,
        every[-1].int(),
        every.flatten(0, 1) + 1,
        every.sum(0).chunk(ranks)[rank],
        every.chunk(ranks, 1)[rank].flatten(0, 1),
        every[1],
        (every + 2).sum(0) if rank == 0 else x,
    )
    model = frit.compile(Function(exchange), (x,), target=DEVICE, output=FOLDER)
    for each in model, model.fork(), frit.load(FOLDER, group=world), with_backend(exchange):
        for _ in range(3):
            torch.testing.assert_close(each(x), expected)


def buckets():
    world = dist.group.WORLD

    def exchange(x):
        parts = x + 1, x[:4, :2] * 2, x.T[:2].T.exp()
        first = [collectives.all_reduce(part, "sum", world) for part in parts]
        return (
            *first,
            collectives.all_reduce(first[0] + first[2].sum(), "sum", world),
            *[collectives.all_gather_tensor(part, 0, world) for part in parts],
            *[collectives.reduce_scatter_tensor(part, "max", 0, world) for part in parts],
            *[
                collectives.all_to_all_single(part.contiguous(), None, None, world)
                for part in parts
            ],
            *[collectives.broadcast(part, 1, world) for part in parts],
        )

    torch.manual_seed(dist.get_rank())
    x = torch.randn(8, 3, device=DEVICE)
    model = frit.compile(Function(exchange), (x,), target=DEVICE)
    assert len(model.plan["entries"][0]["collectives"]) == 6
    # In eager, PyTorch's functional all-gather crashes on Gloo with a GPU's tensors.
    expected = tuple(each + 0 for each in exchange(x.cpu()))
    torch.testing.assert_close(model(x), expected, check_device=False)


@torch.no_grad()
def chunks():
    world, size = dist.group.WORLD, 4096 if DEVICE == "cuda" else 512
    torch.manual_seed(dist.get_rank())
    module = Function(lambda x: collectives.all_reduce(module.last(between(x)), "sum", world) + 1)
    module.up, module.down, module.last = (nn.Linear(size, size, device=DEVICE) for _ in range(3))

    def between(x):
        hidden = module.up(collectives.all_gather_tensor(x, 0, world)).relu()
        return collectives.reduce_scatter_tensor(module.down(hidden), "sum", 0, world).tanh()

    x = torch.randn(2, size, size, device=DEVICE)
    model = frit.compile(module, (x,), target=DEVICE)
    for operation in ("all_gather", "reduce_scatter", "all_reduce"):
        own = [x for x in model.plan["entries"][0]["collectives"] if x["operation"] == operation]
        assert len(own) > 1 and any(each["wait"] > each["start"] for each in own), own
    torch.testing.assert_close(model(x).cpu(), module.cpu()(x.cpu()), atol=1e-4, rtol=1e-4)


def sharded_llama():
    config = transformers.LlamaConfig(
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=8,
        num_key_value_heads=4,
        vocab_size=100,
        use_cache=False,
        eos_token_id=None,
    )
    torch.manual_seed(0)
    whole = transformers.LlamaForCausalLM(config).eval().to(DEVICE)
    own, mesh = copy.deepcopy(whole), init_device_mesh(DEVICE, (dist.get_world_size(),))
    columns = "self_attn.q_proj self_attn.k_proj self_attn.v_proj mlp.gate_proj mlp.up_proj"
    plan = {name: parallel.ColwiseParallel() for name in columns.split()}
    plan |= {name: parallel.RowwiseParallel() for name in ("self_attn.o_proj", "mlp.down_proj")}
    for layer in own.model.layers:
        parallel.parallelize_module(layer, mesh, plan)
    return whole, own, torch.randint(100, (2, 9), device=DEVICE)


@torch.no_grad()
def tensor_parallel():
    whole, own, ids = sharded_llama()
    model = frit.compile(own, (ids,), target=DEVICE)
    for each in model, with_backend(own):
        torch.testing.assert_close(each(ids).logits, whole(ids).logits, atol=1e-5, rtol=1e-4)
    assert len(model.plan["entries"][0]["collectives"]) == 4
    shapes = [weight["shape"] for weight in model.plan["weights"]]
    assert [128 // dist.get_world_size(), 64] in shapes and [128, 64] not in shapes


@torch.no_grad()
def generation():
    import frit.transformers

    whole, own, ids = sharded_llama()
    options = {"max_new_tokens": 12, "do_sample": False, "use_cache": True}
    expected = whole.generate(ids, **options)
    llm = frit.transformers.compile(own, target=DEVICE, batch=2, context=32)
    assert torch.equal(llm.generate(ids, **options), expected)
    copies = [kernel for kernel in llm.plan["kernels"] if kernel["ops"] == ["copy"]]
    assert not [kernel for kernel in copies if "pools" in str(kernel["layers"])]
    own.forward = with_backend(own.forward)
    assert torch.equal(own.generate(ids, **options), expected)


def training():
    mesh = init_device_mesh(DEVICE, (dist.get_world_size(),))

    def fsdp(module):
        for each in module[0], module[2], module:
            fully_shard(each, mesh=mesh)
        return module

    def by_tensors(module):
        plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
        return parallel.parallelize_module(module, mesh, plan)

    def losses(wrap, compiled):
        torch.manual_seed(0)
        module = wrap(nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 8)).to(DEVICE))
        optimiser, call = torch.optim.SGD(module.parameters(), 0.1), compiled(module)
        torch.manual_seed(0 if wrap is by_tensors else dist.get_rank())
        for x in torch.randn(10, 4, 16, device=DEVICE):
            optimiser.zero_grad()
            loss = call(x).square().mean()
            loss.backward()
            optimiser.step()
            yield loss.item()

    for wrap in nn.parallel.DistributedDataParallel, fsdp, by_tensors:
        torch.compiler.reset()
        expected = list(losses(wrap, lambda module: module))
        assert list(losses(wrap, with_backend)) == pytest.approx(expected, rel=1e-4)


def mistakes():
    world, rank = dist.group.WORLD, dist.get_rank()
    x = torch.ones(4 + rank)
    summed = Function(lambda x: collectives.all_reduce(x, "sum", world) + 1)
    with pytest.raises(frit.Error, match="different collectives"):
        frit.compile(summed, (x,), output=FOLDER)(x)
    alone, _ = dist.new_subgroups(1)
    with pytest.raises(frit.Error, match=f"for rank {rank} of 2, and this is rank 0 of 1"):
        frit.load(FOLDER, group=alone)(x)

    model = frit.compile(summed, (x[:4],))
    assert model(x[:4]).tolist() == [3] * 4
    torch.set_num_threads(1 + rank)  # which gives one rank a new context
    assert model(x[:4]).tolist() == [3] * 4
    if rank == 1:
        os._exit(0)
    start = time.monotonic()
    with pytest.raises(frit.Error, match="a collective failed"):
        model(x[:4])
    assert time.monotonic() - start < 60
    os._exit(0)


if DEVICE == "cuda":
    torch.cuda.set_device(0)  # The ranks share one card.
dist.init_process_group("gloo", timeout=timedelta(seconds=200))
globals()[sys.argv[1]]()
dist.destroy_process_group()
