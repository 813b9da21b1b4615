"""Artifacts for several architectures, and for other processors than this one."""

import json
import platform
import re
from pathlib import Path

import numpy as np
import pytest

import frit
import harness
import small_models
from harness import run_frit
from onnx_models import oracle, relative_error
from projects import fails, run
from small_models import LINEAR, linear, linear_weights, whole_numbers
from test_real_models import WHOLE_MODEL_ERROR, encoder_inputs, minilm_path  # noqa: F401

CALLER = Path(__file__).parent / "programs" / "call_with_files.c"
AARCH64 = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
HAS_AVX512 = "avx512vl" in Path("/proc/cpuinfo").read_text()

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates from x86-64")


def link_caller(folder, compiler="cc"):
    program = folder / "caller"
    libraries = ["-lstdc++", "-lm", "-ldl", "-lgomp", "-lpthread"]
    run(compiler, CALLER, f"-I{folder}", folder / "libmodel.a", *libraries, "-o", program)
    return program


def call(emulator, program, inputs, runner=run):
    """What `runner` returns. The first output is left in the file `output`."""
    folder = program.parent
    arguments = []
    for port in json.loads((folder / "plan.json").read_text())["entries"][0]["inputs"]:
        values = inputs[port["name"]]
        values.tofile(folder / port["name"])
        arguments += [folder / port["name"], values.dtype.name, *values.shape]
    return runner(*emulator, program, folder / "weights.safetensors", folder / "output", *arguments)


def output_of(emulator, program, inputs):
    call(emulator, program, inputs)
    return np.fromfile(program.parent / "output", np.float32)


@pytest.mark.parametrize("architectures", ["avx2,avx512", "avx512,avx2"])
def test_one_artifact_serves_avx2_and_avx512(tmp_path, architectures):
    weights, x = linear_weights(), whole_numbers(7, 8)
    program = link_caller(small_models.build(tmp_path, LINEAR, weights, "--arch", architectures))
    for emulator in ([], ["qemu-x86_64", "-cpu", "Haswell"]):
        np.testing.assert_equal(output_of(emulator, program, {"x": x}), linear(x, weights).ravel())

    message = call(["qemu-x86_64", "-cpu", "Nehalem"], program, {"x": x}, fails)
    assert f"for {architectures.replace(',', ', ')}, which this processor lacks" in message


def test_avx512_alone_is_refused_where_there_is_only_avx2(tmp_path):
    folder = small_models.build(tmp_path, LINEAR, linear_weights(), "--arch", "avx512")
    emulator = ["qemu-x86_64", "-cpu", "Haswell"]
    message = call(emulator, link_caller(folder), {"x": whole_numbers(1, 8)}, fails)
    assert "which this processor lacks; compile it with --arch avx2" in message


@pytest.mark.skipif(not HAS_AVX512, reason="this processor lacks AVX-512")
def test_the_widest_architecture_is_picked(tmp_path):
    """The order of a row's sum, and so its rounding, depends on the vectors' width."""
    text = (
        'frit 1\nentry main {\n%x = input f32[64, 512] name="x"\n%y = softmax(%x)\noutput y = %y\n}'
    )
    x = np.random.default_rng(0).standard_normal((64, 512), np.float32)
    narrow, wide, both = (
        frit.load(small_models.build(tmp_path / names, text, None, "--arch", names)).run({"x": x})
        for names in ("avx2", "avx512", "avx2,avx512")
    )
    assert not np.array_equal(narrow["y"], wide["y"])
    np.testing.assert_equal(both["y"], wide["y"])


@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_dot_products_are_for_bf16_alone(tmp_path, precision):
    flags = ["--arch", "avx512_bf16,avx2", "--precision", precision]
    weights, x = linear_weights(), whole_numbers(7, 8)
    folder = small_models.build(tmp_path, LINEAR, weights, *flags)
    assert ("vdpbf16ps" in run("objdump", "-d", folder / "libmodel.so")) == (precision == "bf16")
    for emulator in ([], ["qemu-x86_64", "-cpu", "Haswell"]):
        output = output_of(emulator, link_caller(folder), {"x": x})
        np.testing.assert_equal(output, linear(x, weights).ravel())


def test_dump_has_each_architecture(tmp_path):
    flags = ["--arch", "avx2,avx512", "--dump", tmp_path / "dump"]
    small_models.build(tmp_path, LINEAR, linear_weights(), *flags)
    for folder, lanes in (("kernels", 8), ("kernels/avx512", 16)):
        (loops,) = (tmp_path / "dump" / folder).glob("*matmul*.loops.txt")
        assert re.search(rf"ramp\(.*, 1, {lanes}\)", loops.read_text())


@pytest.mark.parametrize(
    ("capability", "architectures"), [(86, "sm_90a,sm_80"), (89, "sm_80,sm_86")]
)
def test_gpu_gets_code_that_fits(tmp_path, capability, architectures):
    """The shim refuses code for a later card, so picking sm_90a would fail."""
    flags = ["--target", "cuda", "--arch", architectures]
    compiling = harness.shim_compile_environment()
    folder = small_models.build(tmp_path, small_models.PAIR, None, *flags, environment=compiling)
    running = harness.shim_run_environment(f"sm_{capability}")
    np.save(tmp_path / "a.npy", a := whole_numbers(5, 3))
    np.save(tmp_path / "b.npy", b := whole_numbers(5, 3, seed=1))
    inputs = ["--input", f"a={tmp_path}/a.npy", "--input", f"b={tmp_path}/b.npy"]
    run_frit("run", folder, *inputs, "-o", tmp_path / "out", environment=running)
    np.testing.assert_equal(np.load(tmp_path / "out" / "z.npy"), a - b)


@pytest.mark.parametrize("target", ["cuda"])
def test_later_gpu_runs_the_ptx_of_sm_80(compile_model):
    """On sm_8x, and so on the shim, this runs the cubin."""
    a, b = whole_numbers(5, 3), whole_numbers(5, 3, seed=1)
    outputs = compile_model(small_models.PAIR, arch="sm_80").run({"a": a, "b": b})
    np.testing.assert_equal(outputs["z"], a - b)


def test_only_ptx_that_later_gpus_can_run_is_kept(tmp_path):
    flags = ["--target", "cuda", "--arch", "sm_80,sm_90a"]
    library = (
        small_models.build(tmp_path, small_models.PAIR, None, *flags) / "libmodel.so"
    ).read_bytes()
    assert set(re.findall(rb"\n\.target (\w+)", library)) == {b"sm_80"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--arch", "avx2,aarch64"], "compile for aarch64 apart"),
        (["--arch", "avx2,avx2"], "named twice"),
        (["--target", "cpp", "--arch", "avx2,avx512"], "takes one architecture"),
    ],
)
def test_lists_that_make_no_library_are_refused(tmp_path, flags, message):
    source = small_models.save(tmp_path, small_models.PAIR)
    assert message in fails(harness.FRIT, "compile", source, "-o", tmp_path / "out", *flags)


def test_minilm_on_aarch64(tmp_path, minilm_path):  # noqa: F811
    inputs = encoder_inputs(2, 7, 30522)
    flags = harness.flags_for({"batch_size": (1, 32), "sequence_length": (1, 512)}, arch="aarch64")
    run_frit("compile", minilm_path, "-o", tmp_path / "model", *flags)
    output = output_of(AARCH64, link_caller(tmp_path / "model", "aarch64-linux-gnu-gcc"), inputs)
    (expected,) = oracle(minilm_path)(inputs).values()
    assert relative_error(output, expected.ravel()) < WHOLE_MODEL_ERROR
    with pytest.raises(frit.Error, match="compiled for aarch64"):
        frit.load(tmp_path / "model")


def test_artifact_needs_no_later_system_than_the_docs_say(tmp_path):
    if platform.libc_ver() != ("glibc", "2.36"):
        pytest.skip("the docs give the versions for Debian 12")
    folder = small_models.build(tmp_path, LINEAR, linear_weights())
    needed = run("objdump", "-p", folder / "libmodel.so")
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needed))) <= 34
    assert max(map(int, re.findall(r"GLIBCXX_3\.4\.(\d+)", needed))) <= 29  # GCC 11
