"""The same bits as another type: the op `bitcast`, and PyTorch's `view(dtype)`."""

import numpy as np
import pytest
import torch

import frit
from test_kernels import text
from torch_models import Function
from training import strictly

EVERY_16_BITS = np.arange(1 << 16, dtype=np.uint16)


def test_every_half_keeps_its_bits(compile_model):
    model = compile_model(
        text(
            '%x = input f16[65536] name="x"',
            '%words = input u16[65536] name="words"',
            "%bits = bitcast(%x) u16[65536]",
            "%double = add(%x, %x)",
            "%of_double = bitcast(%double) u16[65536]",
            "%half = bitcast(%words) f16[65536]",
            "output bits = %bits",
            "output of_double = %of_double",
            "output half = %half",
        )
    )
    x = EVERY_16_BITS.view(np.float16)
    outputs = model.run({"x": x, "words": EVERY_16_BITS})
    np.testing.assert_array_equal(outputs["bits"], EVERY_16_BITS)
    np.testing.assert_array_equal(outputs["half"].view(np.uint16), EVERY_16_BITS)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(outputs["of_double"].view(np.float16), x + x)


def test_a_value_whose_bits_are_read_is_not_narrowed(compile_model):
    graph = text(
        '%x = input f32[8, 8] name="x"',
        "%y = exp(%x)",
        "%bits = bitcast(%y) u32[8, 8]",
        "output bits = %bits",
    )
    x = np.linspace(-1, 1, 64, dtype=np.float32).reshape(8, 8)
    bits = compile_model(graph, precision="bf16", no_fuse=True).run({"x": x})["bits"]
    np.testing.assert_allclose(bits.view(np.float32), np.exp(x), rtol=1e-6)


def views(raw, halves, flags):
    joined = torch.cat([halves, halves.flip(0)], 1)
    constant = torch.tensor([0x7F800001, -1], dtype=torch.int32)
    return (
        raw.view(torch.int64) + 1,
        raw.view(torch.float32).view(torch.int16) + 1,
        raw.view(torch.float16).flip(1).view(torch.int8) + 1,
        raw.view(torch.float64).isnan(),
        joined.view(torch.int32) + 1,
        (raw[0, :2] + constant.view(torch.float32).view(torch.int32)),
        flags.view(torch.int8) + 1,
        ~(raw & 1).view(torch.bool),
    )


@pytest.mark.parametrize("route", ["backend", "ahead"])
def test_views_between_types_of_any_width(route):
    def inputs(rows):
        raw = torch.randint(256, (rows, 512), dtype=torch.uint8)
        raw[:, 1::4] |= 0x7C  # NaNs with payloads
        halves = (raw.view(torch.int16) | 0x7F00).view(torch.bfloat16)
        return raw, halves, raw > 99

    axes = {f"inputs_{k}": {0: "rows"} for k in range(3)}
    if route == "backend":
        model = strictly(views)
    else:
        model = frit.compile(Function(views), inputs(3), dims={"rows": (1, 8)}, dynamic_axes=axes)
    given = inputs(5)
    torch.testing.assert_close(model(*given), views(*given))
