"""GEMMs in bf16 on AMX and on Arm's BFMMLA, emulated where this processor lacks them.

Whole numbers make every result exact.
"""

import functools
import json
import platform
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import frit
import small_models
from projects import run
from test_architectures import AARCH64, CALLER, HAS_AVX512, call, link_caller, output_of
from test_kernels import text
from test_tensor_cores import slow, small

HAS_AMX = "amx_bf16" in Path("/proc/cpuinfo").read_text()

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates from x86-64")


class Program:
    """A model whose inputs are matrices, run with and without the instruction."""

    def __init__(self, folder, instruction, source, weights, architectures="avx512_amx"):
        self.is_arm = instruction == "BFMMLA"
        if not self.is_arm and not HAS_AVX512:
            pytest.skip("the code around AMX needs AVX-512")
        flags = ["--precision", "bf16", "--arch", "aarch64" if self.is_arm else architectures]
        built = small_models.build(folder, source, weights, *flags)
        kernels = json.loads((built / "plan.json").read_text())["kernels"]
        assert any(instruction in kernel["variant"] for kernel in kernels)
        self.program = link_caller(built, "aarch64-linux-gnu-gcc" if self.is_arm else "cc")
        self.emulator = folder / "emulated_amx.so"
        if not self.is_arm:
            emulator = Path(__file__).parent / "programs" / "emulated_amx.c"
            run("cc", "-O2", "-shared", "-fPIC", emulator, "-o", self.emulator)

    def check(self, expected, **inputs):
        preloaded = ["env", f"LD_PRELOAD={self.emulator}"]
        ways = [preloaded, [*preloaded, "REFUSE_AMX=1"]]
        if self.is_arm:
            ways = [[*AARCH64, "-cpu", processor] for processor in ("max", "cortex-a72")]
        for way in ways:
            np.testing.assert_array_equal(output_of(way, self.program, inputs), expected.ravel())


@pytest.fixture(params=["AMX", "BFMMLA"])
def build(request, tmp_path):
    return functools.partial(Program, tmp_path, request.param)


def numbers(*shape, seed=0):
    return small(*shape, seed=seed).astype(np.float32)


def product(rows, depth, columns, role="weight"):
    return text(
        f'%x = input f32[{rows}, {depth}] name="x"',
        f'%w = {role} f32[{depth}, {columns}] name="w"',
        "%y = matmul(%x, %w)",
        "output y = %y",
        dims="dim rows 1.." * (rows == "rows"),
    )


@pytest.mark.parametrize(("depth", "columns"), [(70, 300), slow(2, 9), slow(4400, 64)])
def test_any_number_of_rows(build, depth, columns):
    w = numbers(depth, columns, seed=1)
    program = build(product("rows", depth, columns), {"w": w})
    for rows in (1, 3, 16, 17, 32, 79):
        x = numbers(rows, depth)
        program.check(x @ w, x=x)

    x[3, 0], x[40, depth - 1] = np.nan, np.inf
    with np.errstate(invalid="ignore"):
        program.check((x[:, :, None] * w).sum(1), x=x)


@pytest.mark.parametrize("shape", [(45, 64, 50), slow((17, 6, 400)), slow((200, 130, 32))], ids=str)
def test_a_right_operand_that_is_an_input(build, shape):
    x, w = numbers(*shape[:2]), numbers(*shape[1:], seed=1)
    build(product(*shape, role="input"), None).check(x @ w, x=x, w=w)


@pytest.mark.parametrize(
    ("channels", "filters", "groups", "stride"),
    [(10, 40, 1, 2), slow(16, 64, 2, 1), slow(24, 60, 3, 1), slow(3, 16, 1, 2)],
)
def test_a_convolution(build, channels, filters, groups, stride):
    x, w = numbers(9 * 11, channels), numbers(3, 3, channels // groups, filters, seed=1)
    image = torch.from_numpy(x).view(1, 9, 11, channels).permute(0, 3, 1, 2)
    expected = F.conv2d(image, torch.from_numpy(w).permute(3, 2, 0, 1), None, stride, 1, 1, groups)
    width = expected.shape[3]
    source = text(
        f'%x = input f32[99, {channels}] name="x"',
        f'%w = weight f32{list(w.shape)} name="w"',
        f"%image = reindex(%x) f32[1, 9, 11, {channels}] indices=[11*$1 + $2, $3]",
        f"%y = convolution(%image, %w) groups={groups} strides=[{stride}, {stride}]"
        " dilations=[1, 1] before=[1, 1] after=[1, 1]",
        f"%rows = reindex(%y) f32[{expected[0, 0].numel()}, {filters}]"
        f" indices=[0, $0 / {width}, $0 - {width}*($0 / {width}), $1]",
        "output y = %rows",
    )
    build(source, {"w": w}).check(expected.permute(0, 2, 3, 1).numpy(), x=x)


@pytest.mark.full
@pytest.mark.parametrize("architecture", ["avx2", "aarch64"])
def test_products_of_bytes(architecture, tmp_path):
    generator = np.random.default_rng(0)
    w = generator.integers(-128, 128, (200, 70)).astype(np.int8)
    source = text(
        '%x = input f32[rows, 200] name="x"',
        '%w = weight i8[200, 70] name="w"',
        "%bytes = cast(%x) u8[rows, 200]",
        "%left = cast(%bytes) i32[rows, 200]",
        "%right = cast(%w) i32[200, 70]",
        "%sums = matmul(%left, %right)",
        "%y = cast(%sums) f32[rows, 70]",
        "output y = %y",
        dims="dim rows 1..",
    )
    built = small_models.build(tmp_path, source, {"w": w}, "--arch", architecture)
    assert "dot products of bytes" in (built / "plan.json").read_text()
    is_arm, emulator = architecture == "aarch64", tmp_path / "emulated_amx.so"
    program = link_caller(built, "aarch64-linux-gnu-gcc" if is_arm else "cc")
    run("cc", "-O2", "-shared", "-fPIC", CALLER.with_name("emulated_amx.c"), "-o", emulator)
    ways = [["env", f"LD_PRELOAD={emulator}"], ["qemu-x86_64", "-cpu", "Haswell"]]
    for way in [[*AARCH64, "-cpu", x] for x in ("max", "cortex-a72")] if is_arm else ways:
        for rows in 1, 3, 17, 45:
            x = generator.integers(0, 256, (rows, 200)).astype(np.float32)
            np.testing.assert_array_equal(output_of(way, program, {"x": x}), (x @ w).ravel())
    if not is_arm and not HAS_AMX:
        assert call(ways[0], program, {"x": x}) != "emulated 0\n"


@pytest.mark.skipif(HAS_AMX, reason="only the emulator counts instructions")
def test_an_artifact_takes_amx_where_it_is_granted(tmp_path):
    x, w = numbers(32, 64), numbers(64, 32, seed=1)
    program = Program(tmp_path, "AMX", product(32, 64, 32), {"w": w}, "avx512_amx,avx2")
    program.check(x @ w, x=x)
    folder = program.program.parent
    arguments = folder / "weights.safetensors", folder / "output", folder / "x", "float32", 32, 64
    for settings, count in (([], 8), (["REFUSE_AMX=1"], 0)):
        printed = run(
            "env", f"LD_PRELOAD={program.emulator}", *settings, program.program, *arguments
        )
        assert printed == f"emulated {count}\n"


def test_a_module_in_bf16_gets_the_architecture_of_that_precision():
    x = torch.ones(40, 64)
    by_type = frit.compile(torch.nn.Linear(64, 64).bfloat16(), (x.bfloat16(),))
    by_flag = frit.compile(torch.nn.Linear(64, 64), (x,), precision="bf16")
    assert by_type.plan["architectures"] == by_flag.plan["architectures"]
    name = {"avx512_bf16": "dot products", "avx512_amx": "AMX"}.get(
        by_type.plan["architectures"][0]
    )
    assert name is None or name in by_type.plan["kernels"][0]["variant"]
