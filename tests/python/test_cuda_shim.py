"""The shim runs a right kernel as a GPU would, and exposes a wrong one."""

import os
import subprocess

import pytest

import harness

LAUNCH = harness.SHIM / "cuda_shim_launch"


def launch(body, blocks=2, threads=64):
    source = f"""
        extern __shared__ __align__(16) unsigned char frit_shared[];
        extern "C" __global__ void __launch_bounds__({threads}) test(int *values) {{
          int *shared = (int *)frit_shared;
          const int thread = threadIdx.x;
          int &result = values[blockIdx.x * blockDim.x + thread];
          {body}
        }}"""
    return subprocess.run(
        [LAUNCH, source, str(blocks), str(threads), str(4 * threads)],
        env=os.environ | harness.shim_run_environment(),
        capture_output=True,
        text=True,
        check=False,
    )


def values_of(body, **sizes):
    result = launch(body, **sizes)
    assert result.returncode == 0, result.stderr
    return [int(word) for word in result.stdout.split()]


def test_a_barrier_orders_shared_memory():
    body = "shared[thread] = thread; __syncthreads(); result = shared[63 - thread];"
    assert values_of(body) == 2 * list(range(63, -1, -1))
    assert values_of(body.replace("__syncthreads();", "")) != values_of(body)


@pytest.mark.parametrize(
    ("shuffle", "source"),
    [
        ("__shfl_xor_sync(~0u, thread, 5)", lambda thread: thread ^ 5),
        ("__shfl_sync(~0u, thread, 3, 8)", lambda thread: thread // 8 * 8 + 3),
        ("__shfl_down_sync(~0u, thread, 2)", lambda thread: thread + 2 * (thread % 32 < 30)),
        ("__shfl_up_sync(~0u, (double)thread, 1, 4)", lambda thread: thread - (thread % 4 > 0)),
        (
            "__shfl_xor_sync(0xffffu << (thread & 16), thread, 1)",
            lambda thread: thread ^ 1,
        ),
    ],
)
def test_shuffles(shuffle, source):
    assert values_of(f"result = {shuffle};") == 2 * [source(thread) for thread in range(64)]


def test_threads_that_have_left_hold_nobody_up():
    body = "if (thread >= 3) return; __syncthreads(); result = __shfl_xor_sync(~0u, thread, 1);"
    assert values_of(body, blocks=1, threads=4) == [1, 0, -1, -1]


@pytest.mark.parametrize(
    ("body", "report"),
    [
        ("(&result)[1] = 0;", "heap-buffer-overflow"),
        ("shared[thread + 1] = 0;", "use-after-poison"),
        ("result = ((float4 *)(values + 1))->x;", "misaligned"),
        ("if (thread < 5) __syncthreads();\nelse __syncthreads();", "different barriers"),
        ("if (thread < 5) __syncwarp(); __syncthreads();", "will never come"),
        ("result = __shfl_sync(1, thread, 0);", "missing from the mask"),
    ],
)
def test_faults_are_reported(body, report):
    result = launch(body)
    assert result.returncode != 0
    assert report in result.stderr
