"""A 16-bit value is the same for all its readers, and a long sum is as accurate as eager's."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import frit
from test_kernels import error_of, normal, text
from torch_models import Function


def backend(function):
    torch.compiler.reset()
    return torch.compile(function, backend="frit", options={"fallback": False})


READERS = {
    "comparison": lambda p, b: p.isinf() | (p > 1.5) | (p == b),
    "widening": lambda p, b: p.float(),
    "two readers": lambda p, b: (p - p.amax(1, keepdim=True)) == 0,
    "stored and read": lambda p, b: torch.stack([p, p / b]),
    "floor": lambda p, b: p.floor(),
    "through selections": lambda p, b: torch.where(b > 0, -p, p).relu().double(),
    "sorted": lambda p, b: p.argsort(stable=True),
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_a_fused_value_is_rounded_for_the_readers_that_could_tell(dtype):
    def function(a, b):
        return {name: read(a * b, b) for name, read in READERS.items()}

    torch.manual_seed(0)
    a, b = (torch.randn(16, 64).to(dtype) * 4 for _ in range(2))
    a[0, :2], b[0, :2] = 400, 256
    for name, expected in function(a, b).items():
        model = frit.compile(Function(lambda a, b, read=READERS[name]: read(a * b, b)), (a, b))
        torch.testing.assert_close(model(a, b), expected, rtol=0, atol=0, msg=name)


@pytest.mark.parametrize("reader", ["comparison", "widening", "floor"])
def test_a_step_with_a_number_is_rounded_for_the_readers_that_could_tell(reader):
    def function(a, b):
        return READERS[reader](a * 1.1, b)

    torch.manual_seed(0)
    a = torch.randn(16, 64).bfloat16() * 40
    inputs = a, a * 1.1
    model = frit.compile(Function(function), inputs)
    torch.testing.assert_close(model(*inputs), function(*inputs), rtol=0, atol=0)


def test_a_gelu_that_is_spelled_out_in_bf16_is_one_op():
    def function(x):
        return 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3)))

    x = torch.linspace(-6, 6, 1000).bfloat16()
    model = frit.compile(Function(function), (x,))
    assert [kernel["ops"] for kernel in model.plan["kernels"]] == [["gelu_tanh"]]
    torch.testing.assert_close(model(x), function(x.double()).bfloat16())


def test_an_overflow_of_float16_survives_a_chain_of_arithmetic(compile_model):
    model = compile_model(
        text(
            '%x = input f16[4] name="x"',
            "%square = multiply(%x, %x)",
            "%y = divide(%square, %x)",
            "output y = %y",
        )
    )
    x = np.float16([400, -500, 3, 1e-5])
    assert model.run({"x": x})["y"].tolist() == [np.inf, -np.inf, 3, 0]


@pytest.mark.parametrize(("element", "whole"), [("bf16", 256), ("f16", 2048)])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(4099, 80, 1), (4, 65536, 8), (30, 8209, 64)]
)
def test_a_product_is_not_rounded_before_its_bias(
    compile_model, element, whole, rows, depth, columns
):
    result = f"[{rows}, {columns}]"
    model = compile_model(
        text(
            f'%x = input f32[{rows}, {depth}] name="x"',
            f'%w = input f32[{depth}, {columns}] name="w"',
            f'%b = input f32{result} name="b"',
            f"%left = cast(%x) {element}[{rows}, {depth}]",
            f"%right = cast(%w) {element}[{depth}, {columns}]",
            f"%bias = cast(%b) {element}{result}",
            "%product = matmul(%left, %right)",
            "%sum = add(%product, %bias)",
            f"%y = cast(%sum) f32{result}",
            "output y = %y",
        )
    )
    x = np.zeros((rows, depth), np.float32)
    x[:, 0], x[:, -1] = whole, 1  # a sum with one digit too many
    w = np.ones((depth, columns), np.float32)
    b = np.full((rows, columns), -whole, np.float32)
    np.testing.assert_array_equal(model.run({"x": x, "w": w, "b": b})["y"], 1)


def test_the_gradient_of_a_maximum_under_autocast():
    def function(x, w):
        with torch.autocast("cpu", torch.bfloat16):
            return F.linear(x, w).amax(1).sum()

    torch.manual_seed(0)
    inputs = [torch.randn(8, 16, requires_grad=True), torch.randn(32, 16, requires_grad=True)]
    ours = torch.autograd.grad(backend(function)(*inputs), inputs)
    theirs = torch.autograd.grad(function(*inputs), inputs)
    torch.testing.assert_close(ours, theirs, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("precision", ["bf16", "f16"])
def test_a_narrow_precision_keeps_a_maximum_equal_to_its_element(precision):
    def function(x):
        peaks = F.max_pool2d(x[None], 2, return_indices=True)[1]
        return (
            x.argmax(-1),
            (x >= x.amax(-1, keepdim=True)).sum(),
            peaks,
            x.log_softmax(-1).amax(-1),
        )

    torch.manual_seed(0)
    x = torch.randn(4, 8, 300) * 1e4
    model = frit.compile(Function(function), (x,), precision=precision)
    torch.testing.assert_close(model(x), function(x), rtol=0, atol=1e-2)


LONG = 1 << 18
SUMS = {
    "rows": ((2, LONG), '%y = reduce(%x) combine="add"', lambda x: x.sum(1)),
    "columns": (
        (900, 64),
        '%t = reindex(%x) f32[64, n] indices=[$1, $0]\n%y = reduce(%t) combine="add"',
        lambda x: x.sum(0),
    ),
    "norm": ((1, LONG), "%y = layer_norm(%x) epsilon=1e-5", lambda x: F.layer_norm(x, [LONG])),
    "rms": ((1, LONG), "%y = rms_norm(%x) epsilon=1e-5", lambda x: F.rms_norm(x, [LONG], eps=1e-5)),
    "softmax": ((1, LONG), "%y = softmax(%x)", lambda x: x.softmax(1)),
    "scan": ((2, LONG // 8), '%y = scan(%x) combine="add"', lambda x: x.cumsum(1)),
}


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("case", SUMS)
def test_a_long_sum_is_within_three_times_eagers_error(compile_model, case, is_dynamic):
    shape, lines, function = SUMS[case]
    length = max(shape)
    extents = ", ".join("n" if extent == length else str(extent) for extent in shape)
    model = compile_model(
        text(
            f'%x = input f32[{extents}] name="x"',
            lines,
            "output y = %y",
            dims=f"dim n {1 if is_dynamic else length}..{length}",
        )
    )
    x = normal(x=shape)["x"] / 4 + 100
    exact = function(torch.from_numpy(x).double()).numpy()
    # Eager may be lucky, but no result is nearer than its own rounding.
    eager = max(error_of(function(torch.from_numpy(x)).numpy(), exact), 2.0**-25)
    assert error_of(model.run({"x": x})["y"], exact) <= 3 * eager


@pytest.mark.parametrize("precision", ["bf16", "tf32"])
def test_the_angles_of_a_rotary_embedding_are_not_rounded(compile_model, precision):
    source = text(
        '%rates = input f32[16, 1] name="rates"',
        '%places = input f32[1, 3000] name="places"',
        "%angles = matmul(%rates, %places)",
        "%y = cos(%angles)",
        "output y = %y",
    )
    rates = np.geomspace(0.9, 1e-3, 16, dtype=np.float32)[:, None]
    places = np.arange(3000, dtype=np.float32)[None]
    y = compile_model(source, precision=precision).run({"rates": rates, "places": places})["y"]
    np.testing.assert_allclose(y, np.cos(rates * places), atol=1e-5)
