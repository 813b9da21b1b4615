"""A concat whose parts are written straight to their places, by the kernels that make them."""

import pytest
import torch
import torch.nn.functional as F

from test_kernels import check, normal, text

FILTERS = {"u": (1, 1, 16, 16), "v": (1, 1, 16, 48), "w": (3, 2, 64, 64)}
WINDOW = "after=[0, 0] before=[0, 0] dilations=[1, 1] groups=1 strides=[1, 1]"


def conv(x, filters):
    return F.conv2d(x.movedim(-1, 1), filters.permute(3, 2, 0, 1)).movedim(1, -1)


def both(a, b, x, u, w):
    return conv(torch.cat([a, b], -1), w)


def again(a, b, x, u, w):
    return conv(both(a, b, x, u, w) + both(b, conv(a, u), x, u, w), w)


def with_input(a, b, x, u, w):
    return both(x.relu(), b, x, u, w)


def repeated(a, b, x, u, w):
    return conv(torch.cat([a, conv(a, u), a, conv(conv(a, u), u)], -1), w)


CASES = {
    both: ["%c = concat(%a, %b) axis=3", "%y = CONV(%c, %w)"],
    # A part outlives the whole, and another is also a part of a second concat.
    again: [
        "%c = concat(%a, %b) axis=3",
        "%d = CONV(%c, %w)",
        "%f = CONV(%a, %u)",
        "%g = concat(%b, %f) axis=3",
        "%h = CONV(%g, %w)",
        "%e = add(%d, %h)",
        "%y = CONV(%e, %w)",
    ],
    with_input: [
        "%zero = constant f32[] value={0}",
        "%zeros = reindex(%zero) f32[n, 12, 20, 16] indices=[]",
        "%r = maximum(%x, %zeros)",
        "%c = concat(%r, %b) axis=3",
        "%y = CONV(%c, %w)",
    ],
    repeated: [
        "%f = CONV(%a, %u)",
        "%g = CONV(%f, %u)",
        "%c = concat(%a, %f, %a, %g) axis=3",
        "%y = CONV(%c, %w)",
    ],
}


@pytest.mark.parametrize(
    "function", [again, *(pytest.param(f, marks=pytest.mark.full) for f in CASES if f != again)]
)
def test_convolutions_are_joined_where_they_are_made(compile_model, function):
    lines = ["%a = CONV(%x, %u)", "%b = CONV(%x, %v)", *CASES[function]]
    source = text(
        '%x = input f32[n, 12, 20, 16] name="x"',
        *(f'%{name} = input f32{list(shape)} name="{name}"' for name, shape in FILTERS.items()),
        *(f"{x.replace('CONV', 'convolution')} {WINDOW}" if "CONV" in x else x for x in lines),
        "output y = %y",
        dims="dim n 1..64",
    )
    options = {"precision": "f16", "arch": "sm_90a"} if compile_model.target == "cuda" else {}
    model = compile_model(source, **options)
    assert not any("concat" in kernel["ops"] for kernel in model.plan["kernels"])
    for batch in 3, 1:
        inputs = normal(x=(batch, 12, 20, 16), **FILTERS)
        inputs |= {name: inputs[name] / 16 for name in FILTERS}
        check(
            model,
            lambda x, u, v, w: function(conv(x, u), conv(x, v), x, u, w),
            inputs,
            options.get("precision", "f32"),
        )


@pytest.mark.parametrize("target", ["cuda"])
def test_parts_are_written_side_by_side_and_their_reader_waits_for_all(compile_model):
    source = text(
        *(f'%{name} = input f16[256, 256] name="{name}"' for name in "xuv"),
        '%w = input f16[512, 256] name="w"',
        "%a = matmul(%x, %u)",
        "%b = matmul(%x, %v)",
        "%c = concat(%a, %b) axis=1",
        "%y = matmul(%c, %w)",
        "output y = %y",
    )
    (entry,) = compile_model(source, arch="sm_90a").plan["program"]["entries"]
    assert [command["after"] for command in entry["sequence"]["commands"]] == [[], [], [1, 0]]
