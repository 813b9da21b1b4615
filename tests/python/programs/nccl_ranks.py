"""One of two ranks on NCCL, under torchrun. Each collective runs on a group, and then from C."""

import ctypes
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

sys.path.insert(0, str(Path(__file__).parents[1]))
import c_interface as c
import frit
from test_collectives import TWO_LAYERS

RANK = int(os.environ["RANK"])
# The rows that a rank gives, and what this one gets of both ranks' operands.
OPERATIONS = {
    "all_reduce": (16, lambda both: both.sum(0)),
    "all_gather": (8, lambda both: both.flatten(0, 1)),
    "reduce_scatter": (32, lambda both: both.sum(0).chunk(2)[RANK]),
    "all_to_all": (16, lambda both: both.chunk(2, 1)[RANK].flatten(0, 1)),
    "broadcast": (16, lambda both: both[0]),
}


def check(operation, folder, communicator):
    rows, result_of = OPERATIONS[operation]
    text = TWO_LAYERS.replace("rank=0", f"rank={RANK}").replace("[8,", f"[{rows},")
    folder.mkdir()
    (folder / "model.frit").write_text(text.replace("all_gather", operation))
    model = frit.compile(folder / "model.frit", target="cuda", output=folder / "out")
    api = c.open_api(folder / "out")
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


# NCCL lets two ranks share a card only if it takes them to be on two hosts.
os.environ |= {"NCCL_HOSTID": f"rank{RANK}", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
device = torch.device("cuda", 0)
dist.init_process_group("nccl", device_id=device)
torch.manual_seed(0)
for name in OPERATIONS:
    backend = dist.group.WORLD._get_backend(device)
    check(name, Path(sys.argv[1], f"{name}{RANK}"), backend._comm_ptr())
dist.destroy_process_group()
