"""`--vendor-libraries`: which products go to cuBLASLt, and that they come out right."""

import os
import re
import subprocess

import numpy as np
import pytest
import torch

import frit
import harness
import small_models
from harness import run_frit
from small_models import whole_numbers

pytestmark = pytest.mark.parametrize("target", ["cuda"])

# A product of a slice, with a bias and a residual; one of two transposes; one with an epilogue that
# the library lacks; and one that its stand-in refuses.
MODEL = """frit 1
dim n 1..64
entry main {
  %x = input TYPE[n, 48] name="x"
  %w = input TYPE[16, 24] name="w"
  %b = input TYPE[24] name="b"
  %part = reindex(%x) TYPE[n, 16] indices=[$0, $1 + 8]
  %r = input TYPE[n, 24] name="r"
  %product = matmul(%part, %w) @"first"
  %bias = reindex(%b) TYPE[n, 24] indices=[$1]
  %sum = add(%product, %bias)
  %y = add(%r, %sum)
  %turned = reindex(%y) TYPE[24, n] indices=[$1, $0]
  %gram = matmul(%turned, %x) @"second"
  %back = reindex(%w) TYPE[24, 16] indices=[$1, $0]
  %third = matmul(%y, %back) @"third"
  %fourth = matmul(%third, %w) @"fourth"
  %size = abs(%fourth)
  %few = reindex(%y) TYPE[n, 4] indices=[$0, $1]
  %top = reindex(%gram) TYPE[4, 48] indices=[$0, $1]
  %thin = matmul(%few, %top) @"fifth"
  output gram = %gram
  output third = %third
  output size = %size
  output thin = %thin
}
"""
LAYERS = ("first", "second", "third", "fifth")


def records_of(folder, *lines):
    (folder / "my.records").write_text("\n".join(["frit-records 1", *lines, ""]))
    return folder / "my.records"


def compile_always(compile_model, folder, element_type="f32"):
    # In f16 the first product is rounded before its bias is added, which the library would not do.
    layers = LAYERS[element_type == "f16" :]
    records = records_of(folder, *(f"layer {layer} library=2" for layer in layers))
    model = MODEL.replace("TYPE", element_type)
    return compile_model(model, vendor_libraries=True, records=records)


def inputs_of(rows, seed=0):
    shapes = {"x": (rows, 48), "w": (16, 24), "b": (24,), "r": (rows, 24)}
    return {name: whole_numbers(*shape, seed=seed + len(shape)) for name, shape in shapes.items()}


def expected(x, w, b, r):
    y = x[:, 8:24] @ w + b + r
    return [y.T @ x, y @ w.T, abs(y @ w.T @ w), y[:, :4] @ (y.T @ x)[:4]]


def in_library(artifact):
    return {kernel["layers"][0] for kernel in artifact.plan["kernels"] if "library" in kernel}


def with_stand_in():
    environment = harness.shim_run_environment()
    environment["LD_LIBRARY_PATH"] += os.pathsep + str(harness.SHIM / "vendor")
    return environment


def on_shim(artifact):
    if artifact.where != "shim":
        pytest.skip("it is about the stand-ins for the driver and the library")
    return artifact.folder


def test_the_rule_takes_large_products_of_16_bits_and_a_record_overrules_it(
    compile_model, tmp_path
):
    def takes(rows, element_type="bf16", columns=1024, records=None, flag=True):
        model = f"""frit 1
            dim n {rows}
            entry main {{
              %x = input {element_type}[n, 1024] name="x"
              %w = input {element_type}[1024, {columns}] name="w"
              %y = matmul(%x, %w) @"up"
              output y = %y
            }}"""
        options = {"vendor_libraries": flag, "records": records, "arch": "sm_80"}
        return bool(in_library(compile_model(model, **options)))

    assert takes("1..763") and not takes("1..762")
    assert not takes("1..763", flag=False)
    assert not takes("1..763", records=records_of(tmp_path, "layer up library=0"))
    assert not takes("1..763", "f32")
    always = records_of(tmp_path, "layer up library=2")
    assert takes("1..762", records=always)
    with pytest.raises(frit.Error, match="sets library=2 for the layer"):
        takes("1..763", "f32", columns=1023, records=always)
    with pytest.raises(AssertionError, match="is for --target cuda"):
        run_frit("compile", "model.frit", "--vendor-libraries", "-o", tmp_path / "out")


def test_products_are_right_and_those_it_cannot_take_stay_with_frit(compile_model, tmp_path):
    artifact = compile_always(compile_model, tmp_path)
    assert in_library(artifact) == set(LAYERS)
    inputs = inputs_of(7)
    flags = ["-o", tmp_path / "out"]
    for name, values in inputs.items():
        np.save(tmp_path / f"{name}.npy", values)
        flags += ["--input", f"{name}={tmp_path / name}.npy"]
    report = run_frit("run", on_shim(artifact), *flags, environment=with_stand_in())
    assert sorted(re.findall("cublasLtMatmul (.*)", report)) == ["24x7x48", "7x16x24", "7x24x16"]
    for name, values in zip(("gram", "third", "size", "thin"), expected(**inputs), strict=True):
        np.testing.assert_array_equal(np.load(tmp_path / "out" / f"{name}.npy"), values)

    # Later calls are one graph, into which each product is captured once.
    report = run_frit("bench", artifact.folder, "--dim", "n=7", environment=with_stand_in())
    assert (report.count("captured cublasLtMatmul"), report.count("cublasLtMatmul")) == (3, 6)


def test_only_an_artifact_that_uses_the_library_needs_it(compile_model, tmp_path):
    folder = on_shim(compile_always(compile_model, tmp_path))
    assert "cublas" not in subprocess.check_output(["ldd", folder / "libmodel.so"], text=True)
    # These hide any copy that the machine has.
    environment = harness.shim_run_environment()
    environment["LD_LIBRARY_PATH"] += os.pathsep + str(tmp_path)
    for version in (12, 13):
        (tmp_path / f"libcublasLt.so.{version}").touch()
    with pytest.raises(frit.Error, match=r"needs cuBLASLt: .*libcublasLt\.so\.13: .* without that"):
        run_frit("bench", folder, environment=environment)
    unused = compile_model(small_models.CHAIN, vendor_libraries=True)
    assert unused.run({"x": np.ones((2, 16), np.float32)})["y"][0, 0] == 32


@pytest.mark.full
@pytest.mark.parametrize("element_type", ["f32", "bf16", "f16"])
def test_calls_on_a_gpu_follow_their_shapes_and_pointers(compile_model, tmp_path, element_type):
    artifact = compile_always(compile_model, tmp_path, element_type)
    if artifact.where != "here":
        pytest.skip("it compiled, but the real library needs a real GPU")
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}[element_type]
    model, kept = artifact.loaded, []

    def on_gpu(values, shift):
        buffer = torch.empty(values.size + shift, dtype=dtype, device="cuda")
        return buffer[shift:].view(values.shape).copy_(torch.tensor(values / 8))

    def check(outputs, inputs):
        for output, wanted in zip(outputs, expected(*(x.double() for x in inputs)), strict=True):
            error = (output.double() - wanted).norm() / wanted.norm()
            assert error < (1e-6 if element_type == "f32" else 1e-2)

    # A shift leaves the tensors off the boundaries that the library needs.
    for seed, (rows, shift) in enumerate([(40, 0)] * 4 + [(40, 1), (40, 0), (1, 0), (40, 0)]):
        inputs = [on_gpu(values, shift) for values in inputs_of(rows, seed).values()]
        kept.append((model(*inputs), inputs))
    for outputs, inputs in kept:
        check(outputs, inputs)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = model(*inputs)
    inputs[0].neg_()
    graph.replay()
    check(outputs, inputs)

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        again = model(*inputs)
        torch.cuda.synchronize()
    assert all(map(torch.equal, again, outputs))
    ran = " ".join(event.name for event in profile.events())
    own = {kernel["layers"][0]: kernel["symbol"] in ran for kernel in artifact.plan["kernels"]}
    wanted = [element_type == "f16", False, False, True]
    assert [own[layer] for layer in ("first", "second", "third", "fourth")] == wanted, ran
