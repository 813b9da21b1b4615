"""Past a limit a model is refused at little cost, and below them its size does no harm."""

import resource
import subprocess

import numpy as np
import pytest

import frit
import harness
import large_graphs
import small_models
from large_graphs import text_of


def compile_within(source, limit, size):
    """The process, and the processor's time that it took: a busy machine must fail no test."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    process = subprocess.run(
        [harness.FRIT, "compile", source, "-o", source.parent / "out"],
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(limit, (size, size)),
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return process, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def assert_refused_cheaply(source, words):
    process, seconds = compile_within(source, resource.RLIMIT_AS, 1_000_000_000)
    assert process.returncode == 1 and words in process.stderr, process.stderr[:1000]
    assert seconds < 5


def with_shape(extents):
    return text_of([f'%a = input f32[{extents}] name="a"', "%y = negate(%a)"])


def wide_arena():
    """300 values of 4 GB each are alive at once."""
    return text_of(large_graphs.skips(900)).replace("[n, 8]", "[1000, 1000000]")


def wide_state():
    return text_of(
        [f'%s{at} = state f32[1000000000] name="{at}" initial="zeros"' for at in range(300)]
    )


def many_terms():
    declarations = "".join(f"dim d{at} 1..2\n" for at in range(40))
    product = "*".join(f"(d{at} + 1)" for at in range(40))
    return with_shape(product).replace("dim n", declarations + "dim n")


TOO_MUCH = {
    "over the limit of 500000": lambda: text_of(large_graphs.chain(500_000)),
    "65 axes, which is over the limit of 64": lambda: with_shape(", ".join("1" * 65)),
    "over the limit of 4096 items": lambda: with_shape(", ".join("1" * 5_000_000)),
    "nested more than 200 deep": lambda: with_shape("(" * 1_000_000),
    "over the limit of 1024 terms": many_terms,
    "over the limit of 64 factors": lambda: with_shape("*".join("n" * 100_000)),
    "does not fit in 64 bits": lambda: with_shape("4294967296, 4294967296"),
    "2^31 elements or more": lambda: with_shape("65536, 32768"),
    "the arena would take": wide_arena,
    "the state would take": wide_state,
}


@pytest.mark.parametrize("words", TOO_MUCH)
def test_text_past_a_limit(tmp_path, words):
    assert_refused_cheaply(small_models.save(tmp_path, TOO_MUCH[words]()), words)


def test_weights_with_an_enormous_header(tmp_path):
    source = small_models.save(tmp_path, small_models.LINEAR)
    header = b"[" * 50_000_000
    source.with_suffix(".safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    assert_refused_cheaply(source, "over the limit of 16000000")


def test_what_is_too_much_to_fold_is_computed_at_load(tmp_path):
    # Each step has 4096 elements, so the budget is spent halfway.
    model = frit.load(small_models.build(tmp_path, text_of(large_graphs.constants(2049))))
    y = model.run({"x": np.zeros((3, 8), np.float32)})["y"]
    np.testing.assert_array_equal(y, -np.add.outer(np.arange(3), np.arange(8)))
    assert model.plan["program"]["prepare"]["launches"]


@pytest.mark.parametrize("nodes", [pytest.param(50_000, marks=pytest.mark.full)])
@pytest.mark.parametrize("build", large_graphs.BUILDS)
def test_time_is_near_linear_and_the_stack_stays_shallow(tmp_path, build, nodes):
    seconds = []
    for count in (nodes // 5, nodes):
        source = small_models.save(tmp_path, text_of(build(count)))
        process, taken = compile_within(source, resource.RLIMIT_STACK, 1 << 20)
        assert process.returncode == 0, process.stderr
        seconds.append(taken)
    # Five times the nodes would take 25 times as long if anything were quadratic.
    assert seconds[1] < 10 * seconds[0]
