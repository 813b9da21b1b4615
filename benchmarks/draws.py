"""Draws a layer, or a short chain of layers, from what real models hold.

A draw is a few Python expressions, so that its description is its definition.
"""

import copy
import dataclasses
import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from workloads import Workload

NAMES = vars(nn) | {"torch": torch, "F": F, "randn": torch.randn, "randint": torch.randint}
CHANNELS = (1, 3, 4, 16, 24, 32, 40, 48, 64, 64, 80, 96, 128, 128, 192, 256, 320, 512, 672, 1024)
WIDTHS = (64, 96, 128, 200, 256, 384, 512, 768, 1000, 1024, 1280, 2048, 3072, 4096, 5120)


@dataclasses.dataclass
class Draw:
    operands: dict[str, str]  # the inputs, of which `x` is the first, and the modules
    steps: list[str]  # each gives the next `x`
    is_channels_last: bool = False  # then so are `x` and the result in memory

    def __str__(self) -> str:
        operands = "; ".join(f"{name} = {text}" for name, text in self.operands.items())
        return " | ".join([operands + "; channels-last" * self.is_channels_last, *self.steps])

    def build(self) -> Workload:
        made = {name: eval(text, NAMES) for name, text in self.operands.items()}
        inputs = {name: x for name, x in made.items() if isinstance(x, Tensor)}
        chain = Chain(self, list(inputs), {k: x for k, x in made.items() if k not in inputs})
        if self.is_channels_last:
            inputs["x"] = inputs["x"].movedim(1, -1).contiguous()
            for weight in chain.parameters():
                if weight.dim() > 3:
                    weight.data = weight.data.movedim(1, -1).contiguous().movedim(-1, 1)
        return chain, tuple(inputs.values())


class Chain(nn.Module):  # type: ignore[misc]
    def __init__(self, draw: Draw, names: list[str], layers: dict[str, nn.Module]) -> None:
        super().__init__()
        self.draw, self.names, self.layers = draw, names, nn.ModuleDict(layers)

    def forward(self, *inputs: Tensor) -> Tensor:
        known = dict(zip(self.names, inputs, strict=True)) | dict(self.layers.items())
        x = inputs[0].movedim(-1, 1) if self.draw.is_channels_last else inputs[0]
        for step in self.draw.steps:
            x = eval(step, NAMES, known | {"x": x})
        stays_last = self.draw.is_channels_last and x.dim() == inputs[0].dim()
        return (x.movedim(1, -1) if stays_last else x).contiguous()


class Step:
    """What a kind of layer draws its sizes with. It returns an expression of `x`."""

    def __init__(self, rng: random.Random, draw: Draw, shape: Sequence[int]) -> None:
        self.rng, self.draw, self.shape, self.rank = rng, draw, tuple(shape), len(shape)

    def pick(self, *options: Any) -> Any:
        return self.rng.choice(options)

    def size(self, low: float, high: float) -> int:
        """Its logarithm is uniform, and half of the larger ones are multiples of 8."""
        size = round(math.exp(self.rng.uniform(math.log(low), math.log(max(low, high)))))
        return size // 8 * 8 if size > 16 and self.pick(True, False) else size

    def axis(self) -> int:
        return self.rng.choice([k for k, extent in enumerate(self.shape) if extent > 1] or [0])

    def with_extent(self, axis: int, extent: int) -> tuple[int, ...]:
        return (*self.shape[:axis], extent, *self.shape[axis + 1 :])

    def operand(self, text: str) -> str:
        name = chr(ord("a") + len(self.draw.operands) - 1)
        self.draw.operands[name] = text
        return name

    def tensor(self, *shape: int) -> str:
        return self.operand(f"randn({', '.join(map(str, shape))})")

    def layer(self, kind: str, *arguments: Any, **named: Any) -> str:
        """A `#` in its name is the number of position axes."""
        listed = [*map(repr, arguments), *(f"{key}={value!r}" for key, value in named.items())]
        name = kind.replace("#", str(self.rank - 2))
        return self.operand(f"{name}({', '.join(listed)})") + "(x)"


def pointwise(s: Step) -> str:
    if s.pick(True, False):
        return str(s.pick("x.relu()", "F.gelu(x)", "F.silu(x)", "F.hardswish(x)", "x.tanh()"))
    other = s.tensor(*(s.pick(1, extent, extent) for extent in s.shape))
    return str(s.pick("x + {}", "x * {}.sigmoid()", "torch.where({} > 0, x, 0.5)").format(other))


def reduction(s: Step) -> str:
    axes = tuple(sorted({s.axis() for _ in range(s.pick(1, 1, 2, 4))}))
    kept = f"{axes}, keepdim=True"
    forms = [f"x.abs().mean({axes})", f"x.square().sum({kept})", f"x.amax({axes})"]
    forms += [f"x.var({axes})", f"x.logsumexp({axes})", f"x * x.mean({kept}).sigmoid()"]
    # After a step that rounds, another element may rightly win.
    return s.rng.choice(forms + [f"x.argmax({axes[0]})"] * (not s.draw.steps))


def softmax(s: Step) -> str:
    name = s.pick("softmax", "softmax", "log_softmax")
    return f"x.{name}({s.pick(s.axis(), -1)})"


def view(s: Step) -> str:
    axis, order = s.axis(), s.rng.sample(range(s.rank), s.rank)
    extent, at = s.shape[axis], ":, " * axis
    forms = [f"x.permute({order}) + 1", f"x.transpose({axis}, -1) + 1", f"x.flip({axis})"]
    forms += [f"x.roll({s.size(1, extent)}, {axis})", f"x[{at}::2] + x[{at}1::2]"]
    forms += [f"x[{at}{extent // 3}:] * 2", f"x.repeat_interleave(2, {axis})", f"F.glu(x, {axis})"]
    return s.rng.choice([*forms, f"torch.stack([x, -x], {axis + 1})"])


def concat(s: Step) -> str:
    axis = s.pick(1, s.axis(), s.rank - 1)
    extents = [s.size(1 + s.shape[axis] // 8, s.shape[axis]) for _ in range(s.pick(1, 1, 2, 4))]
    parts = [s.tensor(*s.with_extent(axis, extent)) for extent in extents]
    return f"torch.cat([x, {', '.join(parts)}], {axis})"


def indexing(s: Step) -> str:
    axis = s.axis()
    extent = s.shape[axis]
    count = s.size(1 + extent // 4, 2 * extent)
    if s.pick(True, False):
        return f"x.index_select({axis}, {s.operand(f'randint({extent}, ({count},))')})"
    return f"x.gather({axis}, {s.operand(f'randint({extent}, {s.with_extent(axis, count)})')})"


def scatter(s: Step) -> str:
    count = s.size(1 + s.shape[0] // 8, s.shape[0])
    rows = s.operand(f"randint({s.shape[0]}, ({count},))")
    return f"x.index_add(0, {rows}, {s.tensor(*s.with_extent(0, count))})"


def scan(s: Step) -> str:
    return f"x.abs().cumsum({s.pick(s.axis(), -1)})"


def sort(s: Step) -> str:
    axis = s.pick(s.axis(), -1, -1)
    top = f"x.topk({s.size(1, min(s.shape[axis], 300))}, {axis})[0]"
    forms = [top, top, f"x.sort({axis})[0]"]
    return s.rng.choice(forms + [f"x.argsort(dim={axis}, stable=True)"] * (not s.draw.steps))


def row_norm(s: Step) -> str:
    if s.pick(True, False, False, False):
        return f"F.normalize(x, dim={s.axis()})"
    return s.layer(s.pick("LayerNorm", "RMSNorm"), s.shape[-1], eps=1e-5)


def linear(s: Step) -> str:
    width = s.pick(s.pick(*WIDTHS), s.size(1, 50000))
    return s.layer("Linear", s.shape[-1], width, bias=s.pick(True, False))


def matmul(s: Step) -> str:
    *batch, rows, depth = s.shape
    left, depth = s.pick(("x", depth), ("x", depth), ("x.mT", rows))
    width = s.size(1, 4096)
    if s.pick(True, False):
        return f"{left} @ {s.tensor(*batch, depth, width)} / {math.isqrt(depth)}"
    return f"{left} @ {s.tensor(*batch, width, depth)}.mT / {math.isqrt(depth)}"


def embedding(s: Step) -> str:
    rows = s.size(2, 100000)
    table = s.operand(f"Embedding({rows}, {s.shape[-1]})")
    return f"x + {table}({s.operand(f'randint({rows}, {s.shape[:-1]})')})"


def _window(s: Step, sizes: Sequence[int]) -> tuple[int, ...]:
    """Mostly the same along each axis."""
    window = [s.pick(*sizes)] * (s.rank - 2)
    if s.pick(True, *[False] * 5):
        window[s.rng.randrange(len(window))] = 1
    return tuple(window)


def _groups(s: Step) -> tuple[int, int]:
    """A convolution's groups, and its filters."""
    channels = s.shape[1]
    some = math.gcd(channels, s.pick(2, 4, 8, 32, max(1, channels // 16)))
    groups = s.pick(1, 1, 1, some, channels)
    return groups, s.pick(*CHANNELS) if groups == 1 else channels * s.pick(1, 1, 1, 2)


def convolution(s: Step) -> str:
    groups, filters = _groups(s)
    window = _window(s, (1, 3, 3, 3, 5, 7, *{3: (4, 11, 31), 4: (2, 4), 5: ()}[s.rank]))
    stride = s.pick(1, 1, 1, 2) if max(window) % 2 else max(window)
    dilation = s.pick(1, 1, 1, 2, 6) if stride == 1 else 1
    padding = s.pick(0, *[tuple((size - 1) // 2 * dilation for size in window)] * 3)
    sizes = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return s.layer("Conv#d", s.shape[1], filters, window, **sizes)


def transposed_convolution(s: Step) -> str:
    groups, filters = _groups(s)
    stride = s.pick(1, 2, 2, 2, 4, *(5, 8) * (s.rank == 3))
    window = s.pick(stride, 2 * stride, 2 * stride, stride + 1)
    padding = (window - stride + 1) // 2
    sizes = {"stride": stride, "padding": padding, "groups": groups}
    sizes["output_padding"] = min((window - stride) % 2, stride - 1)
    return s.layer("ConvTranspose#d", s.shape[1], filters, window, **sizes)


def pool(s: Step) -> str:
    kind = s.pick("Max", "Avg")
    if s.pick(True, False, False):
        return s.layer(f"Adaptive{kind}Pool#d", s.pick(1, 1, 2, 7))
    window = s.pick(2, 2, 3, 3, 5)
    return s.layer(f"{kind}Pool#d", window, s.pick(1, 2, window), s.pick(0, (window - 1) // 2))


def channel_norm(s: Step) -> str:
    channels = s.shape[1]
    kind = s.pick("GroupNorm", "GroupNorm", "InstanceNorm#d", "BatchNorm#d", "LayerNorm")
    if kind == "GroupNorm":
        return s.layer(kind, math.gcd(channels, s.pick(1, 8, 32, 32)), channels)
    if kind == "LayerNorm":
        return f"{s.operand(f'LayerNorm({channels})')}(x.movedim(1, -1)).movedim(-1, 1)"
    return s.layer(kind, channels, affine=True)


def resize(s: Step) -> str:
    smooth = {3: ["linear"], 4: ["bilinear", "bilinear", "bicubic"], 5: ["trilinear"]}[s.rank]
    mode = s.pick("nearest", *smooth)
    size = tuple(s.size(1 + extent // 3, 3 * extent) for extent in s.shape[2:])
    # PyTorch finds the nearest element in the input's own precision, so a tie may go either way.
    amounts = ["scale_factor=2", "scale_factor=4", "scale_factor=0.5"]
    amount = s.pick(*amounts, *[f"size={size}"] * 2 * (mode != "nearest"))
    corners = ", align_corners=True" * (mode != "nearest" and s.pick(True, False, False))
    return f"F.interpolate(x, {amount}, mode={mode!r}{corners})"


def pad(s: Step) -> str:
    mode = s.pick("constant", "reflect", "replicate", "circular")
    return f"F.pad(x, {(s.pick(0, 1, 3), s.pick(1, 3)) * (s.rank - 2)}, {mode!r})"


def shuffle(s: Step) -> str:
    forms = ["F.pixel_shuffle(x, 2)", "F.pixel_unshuffle(x, 2)", "F.unfold(x, 3, padding=1)"]
    channels = "x.unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2)"
    return s.rng.choice([channels, *forms * (s.rank == 4)])


def attention(s: Step) -> str:
    batch, heads, queries, depth = s.shape
    keys = s.pick(queries, queries, s.size(16, 8192)) if queries > 8 else s.size(256, 16384)
    # The reference holds all the scores.
    keys = min(keys, 2**28 // (batch * heads * queries))
    variant = s.pick("plain", "causal", "grouped", "bias", "padded", "capped", "spelled")
    shared = math.gcd(heads, s.pick(1, 2, 8)) if variant == "grouped" else heads
    k, v = (s.tensor(batch, shared, keys, depth) for _ in range(2))
    scores = f"x @ {k}.mT / {math.isqrt(depth)}"
    if variant in ("capped", "spelled"):
        scores = f"30 * ({scores} / 30).tanh()" if variant == "capped" else scores
        return f"({scores}).softmax(-1) @ {v}"
    option = {"causal": ", is_causal=True", "grouped": ", enable_gqa=True"}.get(variant, "")
    if variant == "bias":
        option = f", {s.tensor(1, heads, queries, keys)}"
    if variant == "padded":
        lengths = f"randint({1 + keys // 2}, {1 + keys}, ({batch}, 1, 1, 1))"
        option = f", {s.operand(f'torch.arange({keys}) < {lengths}')}"
    return f"F.scaled_dot_product_attention(x, {k}, {v}{option})"


def rope(s: Step) -> str:
    half = s.shape[-1] // 2
    turned = s.pick(
        f"torch.cat([-x[..., {half}:], x[..., :{half}]], -1)",
        "torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)",
    )
    return f"x * {s.tensor(*s.shape[-2:])} + {turned} * {s.tensor(*s.shape[-2:])}"


Kind = Callable[[Step], str]
ANYWHERE: list[Kind] = [pointwise, reduction, reduction, softmax, view, concat, indexing]
ON_MAPS: list[Kind] = [*[transposed_convolution, pool, channel_norm, resize] * 2, pad, shuffle]
# The kinds that each form of input takes. One that is listed twice is drawn twice as often.
KINDS: dict[str, list[Kind]] = {
    "rows": [*ANYWHERE, *[row_norm, linear, matmul] * 2, embedding, scatter, scan, sort],
    "maps": [*ANYWHERE, *ON_MAPS, *[convolution] * 8],
    "heads": [*[attention] * 6, rope, matmul, row_norm],
}


def _shape(s: Step, form: str, elements: int) -> tuple[int, ...]:
    inner: tuple[int, ...]
    if form == "heads":
        queries = s.pick(1, s.size(16, 4096), s.size(16, 4096), s.size(16, 4096))
        inner = s.pick(4, 8, 12, 16, 32), queries, s.pick(32, 40, 64, 64, 80, 96, 128, 128, 256)
        elements //= 256 if queries == 1 else 4
    elif form == "maps":
        axes, channels = s.pick(1, 2, 2, 2, 2, 3), s.pick(*CHANNELS)
        side = s.size(7, min({1: 100000, 2: 512, 3: 64}[axes], (elements / channels) ** (1 / axes)))
        inner = channels, s.pick(side, side, s.size(1 + side // 2, side)), *[side] * (axes - 1)
    else:
        width = s.pick(s.pick(*WIDTHS), s.size(3, 1000), s.size(3, elements))
        inner = s.pick((width,), (s.size(2, min(2048, elements // width)), width))
        # A few rows make a large layer only beside large weights.
        elements = s.pick(*[elements] * 9, width * s.size(1, 64))
    return max(1, elements // math.prod(inner)), *inner


def _result_within(draw: Draw, elements: int, flops: int) -> Tensor | None:
    """On the meta device. There is none if PyTorch refuses the draw, or its size is wrong."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        try:
            module, inputs = draw.build()
            result = module.eval()(*inputs)
        except (RuntimeError, ValueError, AssertionError):
            return None
    largest = max(x.numel() for x in (*inputs, *module.parameters(), result))
    fits = elements // 32 <= largest <= 2 * elements and counter.get_total_flops() <= flops
    return result if fits and result.numel() > 0 else None


def drawn(seed: int, number: int, elements: int, flops: int) -> Draw:
    """Its input has up to that many elements. Sizes are drawn again until they fit."""
    rng = random.Random(f"{seed} {number}")
    form = rng.choice(["rows"] * 4 + ["maps"] * 5 + ["heads"])
    first, *later = rng.choices(KINDS[form], k=rng.choice([1, 1, 1, 2, 3]))
    result = None
    while result is None:
        sizes = Step(rng, Draw({}, []), ())
        shape = _shape(sizes, form, sizes.size(elements // 8, elements))
        is_channels_last = form == "maps" and len(shape) > 3 and rng.random() < 0.6
        draw = Draw({"x": f"randn{shape}"}, [], is_channels_last)
        draw.steps.append(first(Step(rng, draw, shape)))
        result = _result_within(draw, elements, flops)
    for kind in later:
        if result.dim() != len(shape) or not result.is_floating_point() or 1 in result.shape[1:]:
            break
        longer = copy.deepcopy(draw)
        now = result.movedim(-1, 1) if is_channels_last else result
        longer.steps.append(kind(Step(rng, longer, now.shape)))
        if (following := _result_within(longer, elements, flops)) is not None:
            draw, result = longer, following
    return draw
