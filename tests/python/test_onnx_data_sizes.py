"""Sizes that an ONNX model's data decide, against ONNX Runtime."""

import numpy as np
import pytest

import frit
import harness
from onnx_models import assert_like_oracle, cuda_if_full, parse, random_floats, refusal, save

COUNT = """positive = Greater(x, naught)
           flags = Cast<to = 7>(positive)
           all = ReduceSum<keepdims = 0>(flags)
           count = Unsqueeze(all, zero)"""

GRAPHS = {
    "NonZero": "above = Relu(x) \n y = NonZero(above)",
    "Compress": "positive = Greater(x, naught) \n some = Compress(x, positive) \n y = Exp(some)",
    "Unique": "whole = Round(x) \n y, first, inverse, counts = Unique<sorted = 0>(whole)",
    "TopK": f"{COUNT} \n y, places = TopK(x, count)",
    "Range": f"{COUNT} \n y = Range(first, all, step)",
    "Slice": f"{COUNT} \n part = Slice(x, zero, count) \n y = Softmax(part)",
    "Expand": f"""{COUNT}
                  shape = Concat<axis = 0>(count, one)
                  y = Expand(x, shape)""",
    "Reshape": f"""{COUNT}
                   shape = Concat<axis = 0>(one, count)
                   some = Compress(x, positive)
                   y = Reshape<allowzero = 1>(some, shape)""",
    "Pad": f"{COUNT} \n pads = Concat<axis = 0>(count, one) \n y = Pad(x, pads)",
}


def of_vector(op):
    outputs = {"Unique": "y, first, inverse, counts", "TopK": "y, places"}.get(op, "y")
    constants = {"naught": np.float32(0), "zero": [0], "one": [1], "step": 2}
    graph = f"(float[n] x) => ({outputs}) {{ {GRAPHS[op].replace('(first,', '(start,')} }}"
    return parse(graph, start=1, **constants)


@cuda_if_full
@pytest.mark.parametrize("op", GRAPHS)
def test_one_artifact_for_all_data(op, compile_model):
    model = of_vector(op)
    compiled = compile_model(model, dims={"n": (1, 500)})
    for x in random_floats(7) * 2, random_floats(300) * 3, -np.ones(3, np.float32):
        assert_like_oracle(compiled, model, {"x": x})


def suppression(most, centred):
    return parse(
        f"""(float[2, n, 4] boxes, float[2, 3, n] scores) => (kept) {{
          kept = NonMaxSuppression<center_point_box = {centred}>
            (boxes, scores, most, overlap, least)
        }}""",
        most=[most],
        overlap=np.float32([0.2]),
        least=np.float32([-1]),
    )


@pytest.mark.parametrize(
    ("most", "centred"),
    [(2**62, 0), (20, 1), *(pytest.param(few, 0, marks=pytest.mark.full) for few in (0, 1))],
)
def test_suppression(compile_model, most, centred):
    model = suppression(most, centred)
    compiled = compile_model(model, dims={"n": (1, 1000)})
    for count in 1, 300, 700:
        boxes = abs(random_floats(2, count, 4)) * np.float32([9, 9, 2, 2] if centred else 9)
        inputs = {"boxes": boxes, "scores": random_floats(2, 3, count, seed=1)}
        assert_like_oracle(compiled, model, inputs)


COUNT_DOWNLOADS = """
import ctypes, sys
import numpy as np
import frit
model, shim = frit.load(sys.argv[1]), ctypes.CDLL("libcuda.so.1")
boxes, scores = np.random.rand(2, 700, 4), np.random.rand(2, 3, 700)
before = shim.shim_download_count()
model.run({"boxes": np.float32(boxes), "scores": np.float32(scores)})
# The counts of the candidates and of those that are kept, and the result.
assert shim.shim_download_count() - before == 3
"""


@pytest.mark.skipif(harness.has_gpu(), reason="only the shim counts downloads")
@pytest.mark.parametrize("target", ["cuda"])
def test_a_gpu_suppresses_with_one_wait_for_each_size(compile_model):
    compile_model(suppression(20, 1), dims={"n": (1, 1000)}).run_script(COUNT_DOWNLOADS)


FRAMES = parse(
    """(int64 count) => (float[frames] y) {
      steps = Range(zero, count, one)
      times = Cast<to = 1>(steps)
      y = Sin(times)
    }""",
    zero=0,
    one=1,
)


def test_a_size_with_no_bound_is_asked_for_by_the_files_name_for_it(tmp_path):
    assert "--dim frames=0..4096" in refusal(save(FRAMES, tmp_path))


def test_a_call_past_its_bound_fails(compile_model):
    compiled = compile_model(FRAMES, dims={"frames": (1, 40)})
    with pytest.raises(frit.Error, match=r"41, but the model was compiled for \d\.\.40"):
        compiled.run({"count": np.array(41)})
    assert_like_oracle(compiled, FRAMES, {"count": np.array(40)})


def resident_megabytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * 4096 / 2**20


def test_a_generous_bound_costs_no_memory(tmp_path):
    model = parse(
        """(int64 count) => (float[frames] y) {
          steps = Range(zero, count, one)
          times = Cast<to = 1>(steps)
          sums = CumSum(times, zero)
          y = Softmax(sums)
        }""",
        zero=0,
        one=1,
    )
    compiled = frit.compile(save(model, tmp_path), dims={"frames": (0, 2**31 - 2**20)})
    before = resident_megabytes()
    assert [len(compiled.run({"count": np.array(n)})["y"]) for n in (0, 1000)] == [0, 1000]
    assert resident_megabytes() - before < 16
    # This is more than Python's first guess of an output's size.
    assert len(compiled.run({"count": np.array(20_000_000)})["y"]) == 20_000_000


def test_sizes_that_turn_out_not_to_fit_fail_the_call(compile_model):
    model = parse(
        """(float[6] x, bool[6] a, bool[6] b) => (y) {
          first = Compress(x, a)
          second = Compress(x, b)
          y = Add(first, second)
        }"""
    )
    compiled = compile_model(model)
    x, places = random_floats(6), np.arange(6)
    assert_like_oracle(compiled, model, {"x": x, "a": places < 3, "b": places >= 3})
    with pytest.raises(frit.Error, match="in layer 'y', for these data: the sizes .* differ"):
        compiled.run({"x": x, "a": places < 3, "b": places >= 2})
