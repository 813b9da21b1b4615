"""The threads of a CPU call: how many there are, and what forks and the system's limits do."""

import os
import subprocess
import sys
import textwrap

import pytest

import harness
import small_models
from projects import run
from test_c_programs import CHAIN_BY_ROWS, Toolchain

CORES = sorted(os.sched_getaffinity(0))[:2]
pytestmark = pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")

PRELUDE = f"""
import ctypes, os, signal, sys, threading, time
os.sched_setaffinity(0, {CORES})
import numpy as np
x = np.ones((64, 16), "f")

def load():
    import frit
    return frit.load(sys.argv[1])

def check(model, calls=3):
    for _ in range(calls):
        assert (model.run({{"x": x}})["y"] == 64 * 16).all()

def threads():
    return len(os.listdir("/proc/self/task"))

def in_child(work):
    if os.fork() == 0:
        signal.alarm(20)
        work()
        os._exit(0)
    assert os.wait()[1] == 0

def use_openmp():
    nothing = ctypes.CDLL(None).getpid
    ctypes.CDLL("libgomp.so.1").GOMP_parallel(nothing, None, 2, 0)

def as_with_torch():
    sys.modules["torch"] = type(sys)("torch")
    sys.modules["torch"].Tensor = type("Tensor", (), {{}})
"""

on_both_targets = pytest.mark.parametrize("target", ["cpu", "cpp"])
with_and_without_torch = pytest.mark.parametrize("start", ["pass", "as_with_torch()"])


@pytest.fixture(scope="module")
def artifacts(tmp_path_factory):
    return {
        target: small_models.build(
            tmp_path_factory.mktemp(target), CHAIN_BY_ROWS, None, "--target", target
        )
        for target in ("cpu", "cpp")
    }


@pytest.fixture
def python(artifacts, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OMP_", "GOMP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")

    def start(source, target="cpu", launcher=(), **environment):
        script = PRELUDE + textwrap.dedent(source)
        command = [*launcher, sys.executable, "-c", script, artifacts[target]]
        return run(*command, environment=environment).split()

    return start


@on_both_targets
@with_and_without_torch
def test_children_and_their_children_use_frit_and_openmp(python, target, start):
    source = f"""
        {start}
        model = load()
        def work(depth):
            check(model), check(load()), use_openmp()
            print(threads() > 1, flush=True)
            if depth:
                in_child(lambda: work(depth - 1))
            check(model)
        work(2)
    """
    assert python(source, target) == ["True"] * 3


@on_both_targets
@with_and_without_torch
def test_a_child_imports_frit_after_its_parent_used_openmp(python, target, start):
    source = f"""
        {start}
        use_openmp()
        def work():
            check(model := load())
            print(threads(), flush=True)
            in_child(lambda: check(model))
        in_child(work)
    """
    assert python(source, target) == ["2" if target == "cpu" else "1"]


def test_a_fork_waits_for_the_loads_and_calls_of_other_threads(python):
    source = """
        model = load()
        def repeat(work):
            while True:
                work()
        for work in (lambda: check(model), lambda: check(load()), model.fork):
            threading.Thread(target=repeat, args=(work,), daemon=True).start()
        for _ in range(30):
            in_child(lambda: (check(model), check(load())))
        print("done", flush=True)
        os._exit(0)
    """
    assert python(source) == ["done"]


@pytest.mark.full
def test_pytorch_and_the_backend_work_on_both_sides_of_a_fork(python):
    source = """
        import torch, frit
        compiled, ones = torch.compile(lambda x: x.exp() + 1, backend="frit"), torch.ones(1 << 20)
        def work():
            torch.testing.assert_close(compiled(ones), ones.exp() + 1)
        work(), in_child(work), work()
        print("done")
    """
    assert python(source) == ["done"]


@pytest.mark.parametrize("kind", ["cpu", "cpp"])
def test_a_c_program_forks_while_its_threads_call(kind, tmp_path):
    tools = Toolchain("cpu", tmp_path)
    artifact = small_models.build(tmp_path, CHAIN_BY_ROWS, None, "--target", kind, name="chain")
    assert tools.run(tools.link("forking.c", [artifact], "a")) == ""


@on_both_targets
@with_and_without_torch
def test_calls_do_without_the_threads_that_the_system_refuses(python, target, start):
    source = f"""
        {start}
        libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
        libc.pthread_attr_init(attributes)
        libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(1 << 60))
        libc.pthread_setattr_default_np(attributes)
        check(load())
        print(threads())
    """
    assert python(source, target) == ["1"]


def test_contexts_share_threads_which_end_with_the_library(python):
    source = """
        models = [load()]
        models += [models[0].fork() for _ in range(4)]
        [check(model) for model in models]
        print(threads())
        del models
        time.sleep(0.05)
        print(threads())
    """
    assert python(source) == ["2", "1"]


def test_threads_follow_the_affinity_mask_unless_their_count_is_set(python):
    source = """
        model = load()
        cores = os.sched_getaffinity(0)
        for mask in {min(cores)}, cores:
            os.sched_setaffinity(0, mask)
            time.sleep(0.15)
            check(model)
            print(threads())
    """
    assert python(source) == ["1", "2"]
    assert python(source, OMP_NUM_THREADS="3")[0] == "3"


def test_threads_that_openmp_binds_keep_their_cores(python):
    source = """
        check(model := load(), calls=1)
        print(len({min(os.sched_getaffinity(int(x))) for x in os.listdir("/proc/self/task")}))
    """
    assert python(source, OMP_PROC_BIND="true") == ["2"]


V1_PERIOD = {"cpu/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/pod/box", {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "50000 100000"}, "1"),
        ("0::/", {"cpu.max": "150000 100000"}, "2"),
        ("3:cpuset:/\n2:cpu,cpuacct:/box", V1_PERIOD | {"cpu/cpu.cfs_quota_us": "100000"}, "1"),
        ("2:cpu:/", V1_PERIOD | {"cpu/cpu.cfs_quota_us": "-1"}, "2"),
    ],
)
def test_threads_follow_the_quotas_of_cgroups(python, tmp_path, groups, files, expected):
    """The files are stand-ins, in a mount namespace of the test's own."""
    for name, text in (files | {"groups": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    mounts = 'mount --bind "$0" /sys/fs/cgroup && mount --bind "$0/groups" /proc/$$/cgroup'
    launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{mounts} && exec "$@"']
    if subprocess.run([*launcher, tmp_path, "true"], check=False).returncode != 0:
        pytest.skip("needs a mount namespace")
    source = "check(model := load()); print(threads())"
    assert python(source, launcher=[*launcher, tmp_path]) == [expected]


@on_both_targets
@with_and_without_torch
def test_a_thread_that_waits_for_a_core_does_not_hold_calls_up(python, target, start):
    """Both threads get one core. Spinning at a barrier would cost milliseconds a call."""
    source = f"""
        {start}
        check(model := load())
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), {CORES[:1]})
        began = time.process_time()
        check(model, calls=2000)
        print(time.process_time() - began)
    """
    (crowded,), (alone,) = (python(source, target, OMP_NUM_THREADS=count) for count in "21")
    assert float(crowded) < 3 * float(alone) + 1


@pytest.mark.parametrize("target", ["cuda"])
def test_a_context_orders_streams_that_have_one_handle(target, tmp_path):
    tools = Toolchain(target, tmp_path)
    if not tools.on_shim:
        pytest.skip("only the shim counts waits")
    script = f"""if True:
        import ctypes, sys, threading
        import numpy as np
        sys.path.append({str(harness.ROOT / "tests" / "python")!r})
        import c_interface as c, pathlib

        api, shim = c.open_api(pathlib.Path(sys.argv[1])), ctypes.CDLL("libcuda.so.1")
        context = c.create_context(api, c.load(api))
        call = c.call_of([np.ones((4, 16), "f")], [np.ones((4, 16), "f")])
        def run(stream):
            call.stream, before = stream, shim.shim_wait_count()
            c.check(api.run, context, ctypes.byref(call))
            print(shim.shim_wait_count() - before, end="")

        per_thread, own = 2, ctypes.c_void_p()
        run(None), run(None), run(per_thread), run(per_thread)
        (other := threading.Thread(target=run, args=(per_thread,))).start(), other.join()
        shim.cuDevicePrimaryCtxRetain(ctypes.byref(own), 0), shim.cuCtxPushCurrent_v2(own)
        shim.cuStreamCreate(ctypes.byref(own), 0)
        run(own), run(own), shim.shim_replace_stream(own), run(own), run(None)
    """
    artifact = tools.artifact("model", small_models.CHAIN)
    assert tools.run(sys.executable, "-c", script, artifact) == "001011011"
