"""Each benchmark workload compiles for each target, from the meta device and with no GPU."""

import collections

import pytest
import torch

import frit
from workloads import WORKLOADS, seeded

pytestmark = pytest.mark.full

# How many layers each has, of those with attention.
WHOLE_SEQUENCES = {"minilm_b1": 6, "bert_b1": 12, "bert_b32": 12, "prefill_1b": 16}
WHOLE_SEQUENCES |= {"vit_b1": 12, "whisper_b1": 4}
# The others are MiniLM again, at other lengths.
NAMES = [name for name in WORKLOADS if not name.endswith(("_s16", "_s100"))]
DECODERS = {"decode_135m": 30, "decode_1b": 16, "decode_7b": 32}


def plan_of(name, dtype, **options):
    with torch.device("meta"):
        module, inputs = seeded(WORKLOADS[name])
    inputs = tuple(x.to(dtype) if x.is_floating_point() else x for x in inputs)
    return frit.compile(module.to(dtype), inputs, **options).plan


def check(name, plan):
    ops = collections.Counter(op for kernel in plan["kernels"] for op in kernel["ops"])
    assert plan["kernels"]
    assert ops["attention"] == (WHOLE_SEQUENCES | DECODERS).get(
        name, int(name.startswith("attention"))
    )
    if name in DECODERS:
        assert ops["rms_norm"] > 2 * DECODERS[name]
        assert len(plan["states"]) == ops["scatter"] == 2 * DECODERS[name]
        # A cache that was not written in place would need a copy in the arena.
        assert plan["arena_bytes"] < plan["state_bytes"] / len(plan["states"])


@pytest.mark.parametrize("name", NAMES)
def test_cpu(name):
    check(name, plan_of(name, torch.float32))


@pytest.mark.parametrize("name", NAMES)
def test_cuda_from_a_module_in_bfloat16(name):
    check(name, plan_of(name, torch.bfloat16, target="cuda", arch="sm_90a"))


@pytest.mark.parametrize("name", ["attention_1k", "minilm_b1", "resnet50_b1", "decode_1b"])
def test_cuda_with_a_precision(name):
    check(name, plan_of(name, torch.float32, target="cuda", arch="sm_90a", precision="bf16"))
