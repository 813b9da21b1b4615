"""What torchao and PT2E export, in plain ops in which the kernel families find the codes again."""

from typing import Any

import torch

from frit._torch.dims import Unsupported
from frit._torch.ops.table import Call, Value, translates, translates_by_name
from frit._torch.script import Array, Traced

_OVERLOADS = ("", ".tensor", ".tensor2")


@translates("_int_mm")
def integer_matmul(call: Call, left: Traced, right: Traced) -> Array:
    return call.typed(left).apply("matmul", call.typed(right))


@translates("_scaled_mm")
def scaled_matmul(
    call: Call, left: Traced, right: Traced, rows: Traced, columns: Traced, *others: Any
) -> Array:
    bias, last_scale, *_ = others
    if last_scale is not None or any(
        scale.dtype != torch.float32 or (scale.rank == 2 and scale.shape[depth] != 1)
        for scale, depth in ((rows, 1), (columns, 0))
    ):
        raise Unsupported("with scales other than by row and by column")
    sums = left.cast(torch.float32).apply("matmul", right.cast(torch.float32)) * (rows * columns)
    return sums if bias is None else sums + bias.cast(torch.float32)


@translates("_weight_int8pack_mm")
def matmul_of_bytes(call: Call, x: Traced, codes: Traced, scales: Traced) -> Array:
    return x.apply("matmul", call.typed(codes).apply("transpose", [1, 0])) * call.typed(scales)


def _quantized(call: Call, x: Traced, scale: Any, zero: Value, low: Value, high: Value) -> Array:
    """The inverse of the scale is rounded, as PyTorch's is, since that decides a tie."""
    inverse = call.typed(1 / scale, torch.float32)
    steps = x.cast(torch.float32) * inverse
    steps = steps if call.dtype.is_floating_point else steps.map("round")
    zero, low, high = (call.typed(value, torch.float32) for value in (zero, low, high))
    return (steps + zero).map("maximum", low).map("minimum", high)


def _dequantized(call: Call, x: Traced, scale: Value, zero: Value | None) -> Array:
    dtype = torch.float32 if x.dtype.is_floating_point else torch.int32
    centred = x.cast(dtype) - call.typed(0 if zero is None else zero, dtype)
    return centred.cast(torch.float32) * call.typed(scale, torch.float32)


def _along(values: Traced, x: Traced, axis: int) -> Array:
    return values.reshape([x.shape[axis], *[1] * (x.rank - 1 - axis % x.rank)])


def _alone(value: Value) -> Value:
    return value.reshape([]) if isinstance(value, Array) else value


@translates_by_name(*(f"quantized_decomposed.quantize_per_tensor{x}" for x in _OVERLOADS))
def quantize(call: Call, x: Traced, *numbers: Value) -> Array:
    return _quantized(call, x, *map(_alone, numbers))


@translates_by_name(*(f"quantized_decomposed.dequantize_per_tensor{x}" for x in _OVERLOADS))
def dequantize(call: Call, x: Traced, scale: Value, zero: Value, *_: Any) -> Array:
    return _dequantized(call, x, _alone(scale), _alone(zero))


@translates_by_name("quantized_decomposed.quantize_per_channel")
def quantize_channels(
    call: Call, x: Traced, scales: Traced, zeros: Traced, axis: int, low: int, high: int
) -> Array:
    return _quantized(call, x, _along(scales, x, axis), _along(zeros, x, axis), low, high)


@translates_by_name("quantized_decomposed.dequantize_per_channel")
def dequantize_channels(
    call: Call, x: Traced, scales: Traced, zeros: Traced | None, axis: int, *_: Any
) -> Array:
    return _dequantized(call, x, _along(scales, x, axis), zeros and _along(zeros, x, axis))


@translates_by_name("quantized_decomposed.choose_qparams.tensor")
def choose_coding(call: Call, x: Traced, low: int, high: int, least: float) -> list[Array]:
    lowest, highest = (
        x.reduce(op, range(x.rank)).map(op, 0).cast(torch.float32) for op in ("minimum", "maximum")
    )
    scale = ((highest - lowest) / (high - low)).map("maximum", least)
    return [scale, (low - (lowest / scale).map("round")).map("maximum", low).map("minimum", high)]
