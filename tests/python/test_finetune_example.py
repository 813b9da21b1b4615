"""examples/finetune, alone and under torchrun."""

import json
import os
import subprocess
import sys

import pytest
import torch

from harness import ROOT

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def losses_of(tmp_path_factory):
    text = tmp_path_factory.mktemp("finetune") / "text.txt"
    text.write_text(" ".join(f"{number} squared is {number**2}." for number in range(500)))

    def run(*options, launcher=()):
        program = ROOT / "examples" / "finetune" / "finetune.py"
        # A fallback's warning is an error.
        settings = {"GLOO_SOCKET_IFNAME": "lo", "PYTHONWARNINGS": "error:Frit"}
        command = [sys.executable, *launcher, program, text, *options]
        printed = subprocess.check_output(
            command, env=os.environ | settings, text=True, timeout=900
        )
        return torch.tensor([float(line.split()[-1]) for line in printed.splitlines()])

    return run


@pytest.fixture(scope="module")
def eager_losses(losses_of):
    return losses_of("--backend=none")


def test_the_loss_follows_eagers(losses_of, eager_losses):
    losses = losses_of()
    assert len(losses) == 200
    assert losses[-1] < losses[0] / 2
    torch.testing.assert_close(losses, eager_losses, rtol=0.01, atol=0)


def test_two_processes_train_as_one_and_reduce_during_the_backward_pass(
    losses_of, eager_losses, tmp_path
):
    trace = tmp_path / "step.json"
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    options = "--steps=20", "--bucket-megabytes=1", f"--trace={trace}"
    losses = losses_of(*options, launcher=[*torchrun, "--nproc-per-node=2"])
    torch.testing.assert_close(losses, eager_losses[:20], rtol=1e-4, atol=0)

    events = json.loads(trace.read_text())["traceEvents"]
    reductions, backwards = (
        sorted(event["ts"] for event in events if event["name"] == name)
        for name in ("c10d::allreduce_", "CompiledFunctionBackward")
    )
    assert reductions[0] < backwards[-1]
