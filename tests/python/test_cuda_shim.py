"""The shim runs a right kernel as a GPU would, and exposes a wrong one."""

import os
import subprocess

import numpy as np
import pytest

import harness

LAUNCH = harness.SHIM / "cuda_shim_launch"
# The driver's types of a tensor map.
FLOAT32, TFLOAT32 = 7, 11


def launch(body, blocks=2, threads=64, cluster=1, shared_bytes=None, map_type=FLOAT32):
    source = f"""
        extern __shared__ __align__(16) unsigned char frit_shared[];
        struct alignas(64) TensorMap {{ char opaque[128]; }};
        extern "C" __global__ void __cluster_dims__({cluster}, 1, 1) __launch_bounds__({threads})
        test(int *values, const __grid_constant__ TensorMap map) {{
          int *shared = (int *)frit_shared;
          const unsigned base = __cvta_generic_to_shared(shared);
          const int thread = threadIdx.x;
          int &result = values[blockIdx.x * blockDim.x + thread];
          {body}
        }}"""
    return subprocess.run(
        [LAUNCH, source, *map(str, (blocks, threads, shared_bytes or 4 * threads, map_type))],
        env=os.environ | harness.shim_run_environment("sm_90a"),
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


def test_a_copy_lands_at_the_wait_for_its_group():
    body = """
        result = thread;
        shared[thread] = 0;
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4;"
                     :: "r"(base + 4 * thread), "l"(&result) : "memory");
        asm volatile("cp.async.commit_group; cp.async.wait_group %0;" :: "r"(blockIdx.x));
        result = shared[thread];"""
    assert values_of(body) == list(range(64)) + [-1] * 64


def test_the_blocks_of_a_cluster_write_to_each_other_once_they_have_started():
    barrier = 'asm volatile("barrier.cluster.arrive; barrier.cluster.wait;");'
    body = """
        asm("{ .reg .u32 there; mapa.shared::cluster.u32 there, %0, %1;"
            "st.shared::cluster.u32 [there], %2; }"
            :: "r"(base + 4 * thread), "r"(1 - blockIdx.x % 2), "r"(blockIdx.x));"""
    body += barrier + "result = shared[thread];"
    assert values_of(barrier + body, blocks=4, threads=1, cluster=2) == [1, 0, 3, 2]
    assert "has not started" in launch(body, cluster=2).stderr


# TMA brings four rows of values, and four of zeros. Row `i` of the left operand picks element
# `i % 8` of each, at the second step of depth.
TF32_PRODUCT = """
    result = __float_as_int(1 + thread * 0x1.8p-12F);
    const unsigned full = base + 1024;
    if (thread == 0) asm("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(full));
    __syncthreads();
    if (thread == 0)
      asm("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%2], 1024;"
          "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
          " [%0], [%1, {0, 0}], [%2];" :: "r"(base), "l"(&map), "r"(full));
    asm("{ .reg .pred done; mbarrier.try_wait.parity.shared::cta.b64 done, [%0], 0; }"
        :: "r"(full));
    const int quad = thread % 32 / 4, place = thread % 4;
    const float low = quad == place, high = quad == place + 4;
    float sums[4] = {7, 7, 7, 7};
    asm("wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {%0, %1, %2, %3}, {%4, %4, %5, %5},"
        "%6, 0, 1, 1; wgmma.commit_group.sync.aligned;"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "f"(low), "f"(high), "l"(0x4000004000010000 + (base + 32) / 16));
    asm("wgmma.wait_group.sync.aligned 0;");
    result = sums[1] * 1024;"""


@pytest.mark.parametrize(("map_type", "narrow"), [(FLOAT32, np.floor), (TFLOAT32, np.rint)])
def test_wgmma_cuts_an_operand_that_tma_has_not_rounded_to_tf32(map_type, narrow):
    quad, place = np.divmod(np.arange(128) % 32, 4)
    element = (2 * place + 1) * 32 + 8 + quad
    expected = np.where(element < 128, narrow(1024 + element * 3 / 8), 0)
    sizes = {"blocks": 1, "threads": 128, "shared_bytes": 1032, "map_type": map_type}
    assert values_of(TF32_PRODUCT, **sizes) == expected.tolist()


def test_wgmma_needs_its_wait():
    body = TF32_PRODUCT.replace("wait_group.sync.aligned 0", "wait_group.sync.aligned 1")
    assert values_of(body, blocks=1, threads=128, shared_bytes=1032) == [7 * 1024] * 128


@pytest.mark.parametrize(
    ("body", "report"),
    [
        ("(&result)[1] = 0;", "heap-buffer-overflow"),
        ("shared[thread + 1] = 0;", "use-after-poison"),
        ("result = ((float4 *)(values + 1))->x;", "misaligned"),
        ("if (thread < 5) __syncthreads();\nelse __syncthreads();", "different barriers"),
        ("if (thread < 5) __syncwarp(); __syncthreads();", "will never come"),
        ("result = __shfl_sync(1, thread, 0);", "missing from the mask"),
        ('asm("popc.b32 %0, %0;" : "+r"(result));', "does not know the instruction popc.b32"),
        (
            'asm("ld.global.u32 %0, [%1 + 4];" : "=r"(result) : "l"(&result));',
            "outside an allocation, in ld.global.u32",
        ),
        (
            """asm("{ .reg .pred done; mbarrier.init.shared::cta.b64 [%0], 1;"
                   "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], 0; }" :: "r"(base));""",
            "thread 0 of block 0, in mbarrier.try_wait",
        ),
    ],
)
def test_faults_are_reported(body, report):
    result = launch(body)
    assert result.returncode != 0
    assert report in result.stderr
