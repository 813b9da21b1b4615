"""What ONNX's own cases lack: symbolic dimensions, old opsets, and rare attributes."""

import numpy as np
import onnx
import pytest

from onnx_models import oracle, parse, random_floats

END = 2**63 - 1

# Each reads x [2, 3, n]. `last` is [n], and `count` is n.
SYMBOLIC = {
    "slice_to_the_end": ("y = Slice(x, a, b, two)", {"a": [2], "b": [END]}),
    "slice_from_the_end": ("y = Slice(x, a, b, two, two)", {"a": [-7], "b": [-1]}),
    "slice_backwards": ("y = Slice(x, a, b, two, c)", {"a": [-1], "b": [-END - 1], "c": [-3]}),
    "slice_by_either_sign": ("a = Sub(last, b)  y = Slice(x, a, c, two)", {"b": [6], "c": [END]}),
    "slice_by_a_huge_step": ("y = Slice(x, a, b, two, b)", {"a": [1], "b": [END]}),
    "reshape": ("s = Concat<axis = 0>(a, last, b)  y = Reshape(x, s)", {"a": [0], "b": [-1]}),
    "expand_as_pytorch_does": (
        """s = Concat<axis = 0>(two, a, a, last)  is_open = Equal(s, a)
           shape = Where(is_open, b, s)  y = Expand(x, shape)""",
        {"a": [-1], "b": [1]},
    ),
    "tile": ("r = Concat<axis = 0>(a, last, two)  y = Tile(x, r)", {"a": [1]}),
    "split": ("a, y = Split<axis = 2, num_outputs = 2>(x)", {}),
    "gather_the_last": ("i = Sub(count, a)  y = Gather<axis = 2>(x, i)", {"a": 1}),
    "shape_as_data": ("s = Shape(x)  p = ReduceProd(s)  y = Concat<axis = 0>(s, p)", {}),
    "range": ("y = Range(count, a, b)", {"a": 3, "b": -2}),
    "range_of_floats": (
        "limit = Cast<to = 1>(count)  y = Range(a, limit, b)",
        {"a": np.float32(-1), "b": np.float32(2)},
    ),
    "pad_to_a_multiple": (
        "m = Neg(last)  r = Mod(m, a)  pads = Concat<axis = 0>(b, r)  y = Pad(x, pads)",
        {"a": [4], "b": [0, 0, -1, 0, 0]},
    ),
    "pad_by_reflection": ('y = Pad<mode = "reflect">(x, a, "", two)', {"a": [1, 1]}),
    "pad_by_wrapping": ('y = Pad<mode = "wrap">(x, a, "", two)', {"a": [2, 1]}),
    "mean": ("y = ReduceMean(x, a)", {"a": [0, 2]}),
    "arg_max": ("y = ArgMax<axis = 2>(x)", {}),
    "exclusive_sum": ("y = CumSum<exclusive = 1, reverse = 1>(x, a)", {"a": -1}),
    "convolution_to_the_same_size": (
        'y = Conv<auto_pad = "SAME_LOWER", strides = [2], group = 3>(x, w)',
        {"w": random_floats(6, 1, 4)},
    ),
    "max_pool_indices": (
        "a, y = MaxPool<kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1>(x)",
        {},
    ),
    "average_pool": (
        "y = AveragePool<kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1>(x)",
        {},
    ),
}

# Each reads x [2, 3, 4, 5], at an opset whose spelling or meaning has since changed.
OLD_OPSETS = {
    "clip": (7, "y = Clip<min = -0.5>(x)", {}),
    "pad": (7, "y = Pad<pads = [0, 1, -1, 2, 0, 0, 1, -2], value = 1.5>(x)", {}),
    "slice": (9, "y = Slice<starts = [1, -3], ends = [99, -1], axes = [3, 1]>(x)", {}),
    "split": (11, "a, y = Split<axis = -1, split = [2, 3]>(x)", {}),
    "squeeze": (11, "a = Unsqueeze<axes = [-1, 0]>(x)  y = Squeeze<axes = [0]>(a)", {}),
    "reduce": (12, "a = ReduceSum<axes = [0, 2]>(x)  y = ReduceL2<keepdims = 0>(a)", {}),
    "log_softmax": (12, "y = LogSoftmax<axis = 2>(x)", {}),
    "batch_norm_by_position": (
        7,
        "y = BatchNormalization<spatial = 0>(x, a, b, a, c)",
        {"a": random_floats(3, 4, 5), "b": random_floats(3, 4, 5, seed=1)}
        | {"c": random_floats(3, 4, 5, seed=2) ** 2},
    ),
    "column_major_indices": (
        8,
        "a, y = MaxPool<kernel_shape = [2, 3], pads = [1, 0, 0, 2], storage_order = 1>(x)",
        {},
    ),
}


def assert_same(actual, expected):
    np.testing.assert_allclose(actual["y"], expected["y"], rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", SYMBOLIC)
def test_one_artifact_serves_every_size(name, compile_model):
    nodes, initializers = SYMBOLIC[name]
    graph = f"""(float[2, 3, n] x) => (y) {{
        last = Shape<start = -1>(x)
        count = Squeeze(last)
        {nodes}
    }}"""
    model = parse(graph, opset=19, two=[2], **initializers)
    compiled = compile_model(model, dims={"n": (2, 40)})
    expected = oracle(model)
    for size in (2, 3, 5, 8, 40):
        inputs = {"x": random_floats(2, 3, size)}
        assert_same(compiled.run(inputs), expected(inputs))


@pytest.mark.parametrize("name", OLD_OPSETS)
def test_an_old_opset_keeps_its_meaning(name, compile_model):
    opset, nodes, initializers = OLD_OPSETS[name]
    model = parse(f"(float[2, 3, 4, 5] x) => (y) {{ {nodes} }}", opset, **initializers)
    inputs = {"x": random_floats(2, 3, 4, 5)}
    assert_same(compile_model(model).run(inputs), oracle(model)(inputs))


def test_reversal_of_a_short_axis(compile_model):
    model = parse("(float[5] x) => (y) { y = Slice(x, a, b, axes, a) }", a=[-1], b=[-9], axes=[0])
    x = random_floats(5)
    np.testing.assert_array_equal(compile_model(model).run({"x": x})["y"], x[::-1])


def test_layer_norm_of_a_whole_array(compile_model):
    graph = "(float[2, 3] x) => (y) { y = LayerNormalization<axis = 0>(x, scale) }"
    model = parse(graph, scale=random_floats(2, 3, seed=1))
    inputs = {"x": random_floats(2, 3)}
    assert_same(compile_model(model).run(inputs), oracle(model)(inputs))


def test_arithmetic_on_shapes_leaves_no_kernel(compile_model):
    model = parse(
        """(float[batch, seq, 12] x) => (y) {
            shape = Shape(x)
            outer = Gather(shape, leading)
            rows = ReduceProd(outer)
            width = Slice(shape, last, end)
            half = Div(width, two)
            target = Concat<axis = 0>(rows, two, half)
            split = Reshape(x, target)
            y = Relu(split)
        }""",
        leading=[0, 1],
        last=[-1],
        end=[END],
        two=[2],
    )
    compiled = compile_model(model, dims={"batch": (1, 4), "seq": (1, 9)})
    x = random_floats(3, 5, 12)
    np.testing.assert_array_equal(compiled.run({"x": x})["y"], np.maximum(x, 0).reshape(15, 2, 6))
    assert len(compiled.plan["kernels"]) == 1


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_constant(indices, compile_model):
    model = parse("(float[2, 3] x) => (y) { c = Constant()  y = Add(x, c) }")
    values = onnx.numpy_helper.from_array(np.float32([7, 9]))
    places = onnx.numpy_helper.from_array(np.array(indices))
    sparse = onnx.helper.make_sparse_tensor(values, places, [2, 3])
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("sparse_value", sparse))
    y = compile_model(model).run({"x": np.ones((2, 3), np.float32)})["y"]
    np.testing.assert_array_equal(y, [[1, 8, 1], [1, 1, 10]])
