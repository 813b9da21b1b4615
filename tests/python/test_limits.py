"""Past a limit a model is refused at little cost, and below them its size does no harm."""

import re
import resource
import subprocess

import numpy as np
import onnx
import pytest

import frit
import harness
import large_graphs
import onnx_models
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


def repeated(**fields):
    """A file whose graph has a million copies of what these fields hold, which are next to free."""
    model = onnx_models.parse("(float[4] x) => (y) { y = Relu(x) }")
    more = onnx.ModelProto(graph=onnx.GraphProto(**fields))
    return model.SerializeToString() + more.SerializeToString() * 1_000_000


def one_op(node, **initializers):
    graph = f"(float[1] x) => (y) {{ {node} }}"
    return onnx_models.parse(graph, **initializers).SerializeToString()


TOO_MUCH_ONNX = {
    "over the limit of 500000 nodes": lambda: repeated(node=[onnx.NodeProto()] * 10),
    "over the limit of 2000000": lambda: repeated(initializer=[onnx.TensorProto()] * 10),
    "over the limit of 64": lambda: one_op("y = Reshape(x, shape)", shape=[1] * 65),
    "2^31 elements or more": lambda: one_op("y = Expand(x, shape)", shape=[2**20, 2**20]),
}


@pytest.mark.parametrize("words", TOO_MUCH_ONNX)
def test_onnx_past_a_limit(tmp_path, words):
    (tmp_path / "model.onnx").write_bytes(TOO_MUCH_ONNX[words]())
    assert_refused_cheaply(tmp_path / "model.onnx", words)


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
    assert model.plan["program"]["prepare"]["commands"]


def test_thousands_of_values_are_alive_at_once(tmp_path):
    # Softmax would soon make all the values equal. Running sums of integers keep them apart.
    depth = 2200
    text = text_of(large_graphs.skips(3 * depth)).replace("f32", "i32")
    text = re.sub(r"softmax(\(%\w+\))", r'scan\1 combine="add"', text)
    values = [np.arange(24, dtype=np.int32).reshape(3, 8)]
    for step in range(2 * depth):
        skipped = values[2 * depth - step - 1] if step >= depth else 0
        values.append(values[-1].cumsum(1, dtype=np.int32) + skipped)
    y = frit.load(small_models.build(tmp_path, text)).run({"x": values[0]})["y"]
    np.testing.assert_array_equal(y, values[-1])


@pytest.mark.full
@pytest.mark.parametrize("build", large_graphs.BUILDS)
def test_time_is_near_linear_and_the_stack_stays_shallow(tmp_path, build):
    seconds = []
    for count in (10_000, 50_000):
        source = small_models.save(tmp_path, text_of(build(count)))
        process, taken = compile_within(source, resource.RLIMIT_STACK, 1 << 20)
        assert process.returncode == 0, process.stderr
        seconds.append(taken)
    # Five times the nodes would take 25 times as long if anything were quadratic.
    assert seconds[1] < 10 * seconds[0]
