"""When memory or the driver fails it, the runtime returns an error, and prints nothing."""

import re
import sys

import pytest

import c_interface as c
import harness
import small_models
from test_c_programs import Toolchain, run

DRIVER_ROWS = (harness.ROOT / "src/runtime/support/cuda_driver.def").read_text()

# Its arena is 64 MB for each of `n`.
HUNGRY = """frit 1
dim n 1..100
entry main {
  %x = input f32[n] name="x"
  %wide = reindex(%x) f32[n, 4096, 4096] indices=[$0]
  %rows = scan(%wide) combine="maximum"
  %sums = reduce(%rows) combine="add"
  %y = reduce(%sums) combine="maximum"
  output y = %y
}
"""

# Prints the status and message of each call, at each size. It leaves 400 MB of address space free.
CALLER = """
import ctypes, pathlib, resource, sys
import numpy as np
import c_interface as c

try:
    api = c.open_api(pathlib.Path(sys.argv[1]))
    context = c.create_context(api, c.load(api, threads=1), threads=1)
except c.Refusal as refusal:
    sys.exit(print(refusal.status, refusal))
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 400_000_000,) * 2)
for size in map(int, sys.argv[2:]):
    y = np.zeros(size, np.float32)
    try:
        c.check(api.run, context, ctypes.byref(c.call_of([np.ones_like(y)], [y])))
        print(0, y[0])
    except c.Refusal as refusal:
        print(refusal.status, refusal)
"""


def call_apart(folder, *sizes, **environment):
    environment["PYTHONPATH"] = str(harness.ROOT / "tests" / "python")
    return run(sys.executable, "-c", CALLER, folder, *sizes, environment=environment).splitlines()


def test_each_allocation_may_fail(tmp_path):
    tools = Toolchain("cpu", tmp_path)
    linear = tools.artifact("linear", small_models.LINEAR, small_models.linear_weights())
    program = tools.link("failing_allocations.c", [linear], "a")
    failures = map(int, tools.run(program, linear / "weights.safetensors").split())
    assert min(failures) > 0


def test_a_context_outlives_an_arena_that_is_too_large(tmp_path):
    before, refused, after = call_apart(small_models.build(tmp_path, HUNGRY), 1, 100, 1)
    assert before == after == "0 4096.0"
    assert re.fullmatch(
        rf"{c.OUT_OF_MEMORY} out of memory: cannot allocate \d{{10}} bytes", refused
    )


@pytest.fixture(scope="module")
def cuda_artifact(tmp_path_factory):
    flags = ["--target", "cuda", "--arch", "sm_80"]
    return small_models.build(tmp_path_factory.mktemp("cuda"), HUNGRY, None, *flags)


def fake_driver(folder, **bodies):
    """A driver of an sm_80 that runs nothing. A body of None leaves that function out."""
    bodies = {
        "cuGetErrorString": '*(const char **)second = "planted"; return 0;',
        "cuDeviceGetAttribute": "*(int *)first = (int)(long)second == 75 ? 8 : 0; return 0;",
        "cuMemHostAlloc": "*(void **)first = memory; return 0;",
        "cuMemAlloc_v2": "*(void **)first = memory; return (long)second > 1L << 30 ? 2 : 0;",
    } | bodies
    lines = ["static long memory[1];"]
    for name in re.findall(r"^FRIT_CUDA\(\w+,\s+(\w+)", DRIVER_ROWS, re.MULTILINE):
        if body := bodies.get(name, "return 0;"):
            lines.append(f"int {name}(void *first, void *second) {{ {body} }}")
    (folder / "driver.c").write_text("\n".join(lines))
    run("cc", "-shared", "-fPIC", folder / "driver.c", "-o", folder / "libcuda.so.1")
    return str(folder)


@pytest.mark.parametrize(
    ("bodies", "status", "words"),
    [
        ({"cuGraphAddKernelNode_v2": None}, c.UNSUPPORTED_DEVICE, "the NVIDIA driver is too old"),
        ({"cuInit": "return 803;"}, c.UNSUPPORTED_DEVICE, "cannot start the NVIDIA driver"),
        ({"cuModuleLoadData": "return 222;"}, c.DEVICE_ERROR, "needs a driver as new as"),
        ({"cuDevicePrimaryCtxRetain": "return 2;"}, c.OUT_OF_MEMORY, "cannot open the GPU"),
        ({"cuLaunchKernel": "return 719;"}, c.DEVICE_ERROR, "cannot launch a kernel"),
    ],
)
def test_an_old_or_failing_driver_is_an_error(cuda_artifact, tmp_path, bodies, status, words):
    (line,) = call_apart(cuda_artifact, 1, LD_LIBRARY_PATH=fake_driver(tmp_path, **bodies))
    assert line.startswith(f"{status} ") and words in line


def test_a_context_outlives_a_full_gpu(cuda_artifact, tmp_path):
    lines = call_apart(cuda_artifact, 1, 100, 1, LD_LIBRARY_PATH=fake_driver(tmp_path))
    assert [int(line.split()[0]) for line in lines] == [0, c.OUT_OF_MEMORY, 0]
    assert "bytes on the GPU" in lines[1]
