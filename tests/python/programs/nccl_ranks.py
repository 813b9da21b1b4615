"""One of two ranks on NCCL, under torchrun. The arguments name a function here, and a folder."""

import ctypes
import os
import sys
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

sys.path.insert(0, str(Path(__file__).parents[1]))
import c_interface as c
import frit
from test_collectives import TWO_LAYERS

RANK = int(os.environ["RANK"])
FOLDER = Path(sys.argv[2])
DEVICE = torch.device("cuda", 0)
# The rows that a rank gives, and what this one gets of both ranks' operands.
OPERATIONS = {
    "all_reduce": (16, lambda both: both.sum(0)),
    "all_gather": (8, lambda both: both.flatten(0, 1)),
    "reduce_scatter": (32, lambda both: both.sum(0).chunk(2)[RANK]),
    "all_to_all": (16, lambda both: both.chunk(2, 1)[RANK].flatten(0, 1)),
    "broadcast": (16, lambda both: both[0]),
}


def compiled(operation):
    text = TWO_LAYERS.replace("rank=0", f"rank={RANK}")
    text = text.replace("[8,", f"[{OPERATIONS[operation][0]},").replace("all_gather", operation)
    source = FOLDER / f"{operation}{RANK}.frit"
    source.write_text(text)
    return frit.compile(source, target="cuda", output=source.with_suffix("")), source.with_suffix(
        ""
    )


def check(operation, communicator):
    rows, result_of = OPERATIONS[operation]
    model, folder = compiled(operation)
    api = c.open_api(folder)
    context = c.create_context(
        api, c.load(api), c.RankOptions, rank=RANK, ranks=2, nccl=communicator
    )
    # The later calls from C are a graph, whose pointers change.
    for _ in range(5):
        x, a, b = torch.randn(4, 16), torch.randn(2, rows, 16), torch.randn(2, rows, 16)
        expected = x @ result_of(a) @ result_of(b)
        tensors = [tensor.cuda() for tensor in (x, a[RANK], b[RANK], torch.zeros_like(x))]
        torch.testing.assert_close(model(*tensors[:3]).cpu(), expected, atol=1e-4, rtol=1e-4)
        call = c.call_on_device(tensors[:3], tensors[3:])
        c.check(api.run, context, ctypes.byref(call))
        torch.testing.assert_close(tensors[3].cpu(), expected, atol=1e-4, rtol=1e-4)
    api.destroy_context(context)


def every_operation():
    """On a group, and then from C."""
    dist.init_process_group("nccl", device_id=DEVICE)
    torch.manual_seed(0)
    for name in OPERATIONS:
        check(name, dist.group.WORLD._get_backend(DEVICE)._comm_ptr())
    dist.destroy_process_group()


def new_communicator():
    nccl, communicator = ctypes.CDLL("libnccl.so.2"), ctypes.c_void_p()
    identity = c.struct("Identity", bytes=ctypes.c_char * 128)()
    assert nccl.ncclGetUniqueId(ctypes.byref(identity)) == 0
    dist.broadcast(torch.frombuffer(identity, dtype=torch.uint8), 0)
    assert nccl.ncclCommInitRank(ctypes.byref(communicator), 2, identity, RANK) == 0
    return communicator


def lost_rank():
    """The second rank stops calling: before NCCL has connected, in a graph, and then by dying."""
    dist.init_process_group("gloo")
    api = c.open_api(compiled("all_reduce")[1])
    tensors = [torch.ones(rows, 16, device=DEVICE) for rows in (4, 16, 16, 4)]
    call = c.call_on_device(tensors[:3], tensors[3:])

    def run(context):
        c.check(api.run, context, ctypes.byref(call))
        c.check(api.wait, context)

    for calls, dies in (0, False), (1, False), (4, False), (4, True):
        options = {
            "rank": RANK,
            "ranks": 2,
            "nccl": new_communicator(),
            "timeout_milliseconds": 4000,
        }
        context = c.create_context(api, c.load(api), c.RankOptions, **options)
        for _ in range(calls):
            run(context)
        if RANK == 0:
            start = time.monotonic()
            for _ in range(2):
                with pytest.raises(c.Refusal, match="the communicator was aborted"):
                    run(context)
            api.destroy_context(context)
            assert time.monotonic() - start < 10
        if dies:
            os._exit(0)
        dist.barrier()


def lost_rank_of_a_group():
    dist.init_process_group("nccl", device_id=DEVICE)
    model, _ = compiled("all_reduce")
    tensors = [torch.ones(rows, 16, device=DEVICE) for rows in (4, 16, 16)]
    assert model(*tensors).unique().tolist() == [1024]
    if RANK == 0:
        with pytest.raises(frit.Error, match="a collective failed"):
            model(*tensors)
    os._exit(0)


# NCCL lets two ranks share a card only if it takes them to be on two hosts.
os.environ |= {"NCCL_HOSTID": f"rank{RANK}", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
globals()[sys.argv[1]]()
