"""Collectives in a plan: their order beside the kernels, a caller's transport, and Gloo."""

import ctypes
import itertools
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import c_interface as c
import frit
import harness

# A gather of each layer's weights, and a sum of what the first makes.
TWO_LAYERS = """frit 1
entry main {
  %x = input f32[4, 16] name="x"
  %a = input f32[8, 16] name="a"
  %b = input f32[8, 16] name="b"
  %first = collective(%a) operation="all_gather" OF_TWO number=0
  %first_end = wait(%first)
  %up = result(%first_end) f32[16, 16] index=0
  %hidden = matmul(%x, %up)
  %second = collective(%b) operation="all_gather" OF_TWO number=1
  %second_end = wait(%second)
  %down = result(%second_end) f32[16, 16] index=0
  %y = matmul(%hidden, %down)
  output y = %y
}""".replace("OF_TWO", 'combine="add" rank=0 ranks=2 root=0')


def test_a_layer_runs_while_the_next_one_gathers_its_weights(tmp_path):
    (tmp_path / "model.frit").write_text(TWO_LAYERS)
    model = frit.compile(tmp_path / "model.frit", output=tmp_path / "out")
    _, second = model.plan["entries"][0]["collectives"]
    beside = model.plan["kernels"][second["start"] : second["wait"]]
    assert [kernel["kind"] for kernel in beside] == ["matmul"]
    assert "beside the next 1 kernel" in harness.run_frit("explain", tmp_path / "out")
    shapes = {"x": (4, 16), "a": (8, 16), "b": (8, 16)}
    with pytest.raises(frit.Error, match="needs a process group"):
        model.run({name: np.ones(shape, np.float32) for name, shape in shapes.items()})


def test_a_collective_works_in_the_arena_with_no_copy(tmp_path):
    text = TWO_LAYERS.replace('(%b) operation="all_gather"', '(%hidden) operation="all_reduce"')
    text = text.replace("(%second_end) f32[16,", "(%second_end) f32[4,")
    text = text.replace("matmul(%hidden, %down)", "matmul(%down, %up)")
    (tmp_path / "model.frit").write_text(text)
    plan = frit.compile(tmp_path / "model.frit").plan
    summed = plan["entries"][0]["collectives"][1]
    kinds = [kernel["kind"] for kernel in plan["kernels"]]
    assert kinds[summed["start"] - 1 :] == ["matmul", "matmul"]
    assert plan["arena_bytes"] >= 4 * (16 * 16 + 4 * 16)


def test_one_rank_is_timed_alone_and_its_trace_has_the_collectives(tmp_path):
    (tmp_path / "model.frit").write_text(TWO_LAYERS)
    trace, out = tmp_path / "trace.json", tmp_path / "out"
    frit.compile(tmp_path / "model.frit", output=out)
    assert "with no other rank" in harness.run_frit("bench", out, "--trace", trace)
    events = json.loads(trace.read_text())["traceEvents"]
    first, second = (event for event in events if event.get("cat") == "collective")
    up, down = (event for event in events if "matmul" in event.get("args", {}).get("kernel", ""))
    assert first["ts"] + first["dur"] <= up["ts"] < second["ts"] + second["dur"] <= down["ts"]
    assert "with 2 collectives" in harness.run_frit("explain", out)
    harness.run_frit("explain", out, "--html", tmp_path / "page.html", "--trace", trace)


@pytest.mark.parametrize(("options", "count"), [({}, 1), ({"no_fuse": True}, 2)])
def test_small_collectives_share_a_bucket(tmp_path, options, count):
    (tmp_path / "model.frit").write_text(TWO_LAYERS.replace("root=0", "root=0 regroups=1"))
    model = frit.compile(tmp_path / "model.frit", **options)
    assert len(model.plan["entries"][0]["collectives"]) == count


@pytest.mark.skipif(not harness.has_gpu(), reason="NCCL needs a GPU")
def test_a_group_on_nccl_runs_inside_a_captured_graph(tmp_path):
    text = TWO_LAYERS.replace("ranks=2", "ranks=1").replace("[8,", "[16,")
    (tmp_path / "model.frit").write_text(text)
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
    try:
        model = frit.compile(tmp_path / "model.frit", target="cuda")
        x, a, b = (torch.randn(rows, 16, device="cuda") for rows in (4, 16, 16))
        model(x, a, b)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            y = model(x, a, b)
        b.normal_()
        graph.replay()
        torch.testing.assert_close(y, x @ a @ b, atol=1e-4, rtol=1e-4)
        del graph
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.skipif(not harness.has_gpu(), reason="NCCL needs a GPU")
@pytest.mark.parametrize(
    "operation", ["all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast"]
)
def test_nccl_with_one_rank_runs_inside_a_captured_graph(operation, tmp_path):
    text = TWO_LAYERS.replace("ranks=2", "ranks=1").replace("[8,", "[16,")
    (tmp_path / "model.frit").write_text(text.replace("all_gather", operation))
    frit.compile(tmp_path / "model.frit", target="cuda", output=tmp_path / "out")
    tensors = [torch.randn(rows, 16, device="cuda") for rows in (4, 16, 16, 4)]
    nccl, communicator = ctypes.CDLL("libnccl.so.2"), ctypes.c_void_p()
    assert nccl.ncclCommInitAll(ctypes.byref(communicator), 1, None) == 0
    api = c.open_api(tmp_path / "out")
    context = c.create_context(api, c.load(api), c.RankOptions, ranks=1, nccl=communicator)
    call = c.call_on_device(tensors[:3], tensors[3:])

    def run():
        call.stream = torch.cuda.current_stream().cuda_stream
        c.check(api.run, context, ctypes.byref(call))

    x, a, b, y = tensors
    # The later calls are a graph of Frit's own.
    for _ in range(4):
        a.normal_()
        run()
        torch.testing.assert_close(y, x @ a @ b, atol=1e-4, rtol=1e-4)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        run()
    b.normal_()
    graph.replay()
    torch.testing.assert_close(y, x @ a @ b, atol=1e-4, rtol=1e-4)


ON_THE_SHIMS_NCCL = f"""
import ctypes, pathlib, sys
sys.path.insert(0, "{harness.ROOT}/tests/python")
import numpy as np
import pytest
import c_interface as c
shim, nccl = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("{harness.SHIM}/vendor/libnccl.so.2")
api = c.open_api(pathlib.Path(sys.argv[1]))
context = c.create_context(api, c.load(api), c.RankOptions, ranks=2, nccl=1, **OPTIONS)

def call(seed):
    x, a, b = np.split(np.random.default_rng(seed).random((20, 16), np.float32), [4, 12])
    y, before = np.empty_like(x), shim.shim_launch_count()
    c.check(api.run, context, ctypes.byref(c.call_of([x, a, b], [y])))
    c.check(api.wait, context)
    np.testing.assert_allclose(y, x @ np.vstack([a, a]) @ np.vstack([b, b]), rtol=1e-5)
    return shim.shim_launch_count() - before
"""


@pytest.mark.skipif(harness.has_gpu(), reason="only the shim counts launches")
@pytest.mark.parametrize("target", ["cuda"])
def test_a_call_on_nccl_is_one_graph(compile_model):
    script = "OPTIONS = {}" + ON_THE_SHIMS_NCCL + "assert list(map(call, range(4)))[-1] == 1"
    compile_model(TWO_LAYERS).run_script(script)


@pytest.mark.skipif(harness.has_gpu(), reason="two ranks on NCCL itself have a test of their own")
@pytest.mark.parametrize("target", ["cuda"])
@pytest.mark.parametrize(
    ("calls", "timeout", "state", "message"),
    [(3, 1000, 0, "did not answer within 1000 ms"), (0, 0, 6, "a rank was lost")],
)
def test_a_lost_rank_of_nccl_is_an_error(compile_model, calls, timeout, state, message):
    compile_model(TWO_LAYERS).run_script(f"""
OPTIONS = dict(timeout_milliseconds={timeout})
{ON_THE_SHIMS_NCCL}
list(map(call, range({calls})))
nccl.shim_lose_rank({state})
for seed in range(2):
    with pytest.raises(c.Refusal, match="{message}"):
        call(seed)
api.destroy_context(context)
""")


@pytest.mark.full
@pytest.mark.parametrize(
    ("case", "ranks"),
    [
        *itertools.product(
            ("every_operation", "tensor_parallel", "generation", "training"), (2, 4)
        ),
        *((case, 2) for case in ("mistakes", "buckets", "chunks")),
    ],
)
def test_on_gloo(case, ranks, tmp_path):
    torchrun(ranks, "ranks.py", case, tmp_path)


@pytest.mark.full
@pytest.mark.skipif(not harness.has_gpu(), reason="NCCL needs a GPU")
@pytest.mark.parametrize("case", ["every_operation", "lost_rank", "lost_rank_of_a_group"])
def test_two_ranks_on_nccl(case, tmp_path):
    torchrun(2, "nccl_ranks.py", case, tmp_path)


def torchrun(ranks, program, *arguments):
    launch = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={ranks}"]
    script = harness.ROOT / "tests" / "python" / "programs" / program
    result = subprocess.run(
        [sys.executable, *launch, script, *arguments],
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
