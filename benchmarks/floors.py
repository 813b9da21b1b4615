"""The least that a workload must move and compute, and the most that the machine can."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from timing import Call


class FlopCounter(TorchFunctionMode):  # type: ignore[misc]
    """Counts two for each term of a product, a convolution or attention, and nothing else."""

    def __init__(self) -> None:
        super().__init__()
        self.flops = 0.0

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), named: Any = None
    ) -> Any:
        result = function(*arguments, **(named or {}))
        if function in (F.linear, torch.matmul, Tensor.matmul, Tensor.__matmul__):
            self.flops += 2 * result.numel() * arguments[0].shape[-1]
        elif function is F.conv2d:
            self.flops += 2 * result.numel() * math.prod(arguments[1].shape[1:])
        elif function is F.scaled_dot_product_attention:
            share = 0.5 if (named or {}).get("is_causal") else 1
            self.flops += (
                2 * (arguments[0].numel() + result.numel()) * arguments[1].shape[-2] * share
            )
        elif function is F.multi_head_attention_forward:
            (queries, batch, width), keys = arguments[0].shape, len(arguments[1])
            self.flops += 4 * batch * width * ((queries + keys) * width + queries * keys)
        return result


def bytes_moved(module: nn.Module, inputs: Sequence[Tensor], output: Tensor) -> int:
    """Inputs, outputs, weights and caches, once each. Embeddings are only looked up in."""
    weights = [
        tensor
        for layer in module.modules()
        if not isinstance(layer, nn.Embedding)
        for tensor in (*layer.parameters(recurse=False), *layer.buffers(recurse=False))
    ]
    return sum(tensor.nbytes for tensor in (*weights, *inputs, output))


def ceiling_calls(device: str) -> dict[str, tuple[Call, float]]:
    """Calls named "UNIT:HOW", each with the bytes or the FLOPs of one call."""
    source = torch.ones(2**27 if device == "cpu" else 2**28, device=device)
    copy = torch.empty_like(source)
    calls: dict[str, tuple[Call, float]] = {
        "bytes:read": (source.sum, source.nbytes),
        "bytes:copy": (lambda: copy.copy_(source), 2 * source.nbytes),
    }
    if device == "cuda":
        single = torch.randn(8192, 8192, device=device)
        half = single.bfloat16()
        calls["float32:product"] = (lambda: single @ single, 2 * 8192**3)
        calls["bfloat16:product"] = (lambda: half @ half.T, 2 * 8192**3)
    return calls
