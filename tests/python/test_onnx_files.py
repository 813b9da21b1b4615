"""Files as tools write them. `test_onnx_errors.py` has external data, and what is refused."""

import subprocess

import numpy as np
import onnx
import pytest

import frit
from onnx_models import assert_like_oracle, cuda_if_full, parse, random_floats, refusal, save

NAMES = ['/a/b"c', "it's \\ a */ name", "重み🙂\u2028", "</script>\n%s{}"]


@cuda_if_full
def test_names_and_paths_of_any_text(compile_model, tmp_path):
    source, weight, result, layer = NAMES
    model = parse("(float[n, 4] x) => (float[n, 4] y) { y = Mul(x, w) }", w=random_floats(4))
    graph = model.graph
    graph.input[0].name = graph.node[0].input[0] = source
    graph.initializer[0].name = graph.node[0].input[1] = weight
    graph.output[0].name = graph.node[0].output[0] = result
    graph.node[0].name = layer
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = "行 'rows'"
    path = tmp_path / "my mödels" / "a model.onnx"
    path.parent.mkdir()
    onnx.save(model, path, save_as_external_data=True, location="its data", size_threshold=0)

    compiled = compile_model(path, dims={"行 'rows'": (1, 4)})
    assert [port["name"] for port in compiled.plan["weights"]] == [weight]
    assert_like_oracle(compiled, path, {source: random_floats(3, 4)})
    subprocess.run(["cc", "-fsyntax-only", "-Werror", compiled.folder / "model.h"], check=True)


def test_dimensions_with_no_name_and_initializers_that_are_inputs(tmp_path):
    model = parse("(float[?, 1, 4] x, float[4] w) => (y) { y = Mul(x, w) }", w=random_floats(4))
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = -1
    compiled = frit.compile(save(model, tmp_path), dims={"x_0": (1, 4), "x_1": (1, 4)})
    x = random_floats(2, 3, 4, seed=1)
    np.testing.assert_array_equal(compiled.run({"x": x})["y"], x * random_floats(4))


def test_nodes_out_of_order(tmp_path):
    """The branch reads `b`, which is not among the inputs of its node."""
    model = parse(
        """(float[4] x) => (y) {
          y = If(yes) <then_branch = g () => (r) { r = Neg(s)  s = Add(b, x) },
                       else_branch = h () => (x) {}>
          b = Mul(a, a)
          a = Add(x, x)
        }""",
        yes=True,
    )
    x = np.arange(4, dtype=np.float32)
    y = frit.compile(save(model, tmp_path)).run({"x": x})["y"]
    np.testing.assert_array_equal(y, -(4 * x * x + x))


def test_a_long_chain_in_reverse_order(tmp_path):
    count = 50_000
    nodes = " ".join(f"v{k} = Identity(v{k + 1})" for k in range(count))
    path = save(parse(f"(float[4] v{count}) => (v0) {{ {nodes} }}"), tmp_path)
    x = random_floats(4)
    np.testing.assert_array_equal(frit.compile(path).run({f"v{count}": x})["v0"], x)


def test_a_cycle(tmp_path):
    model = parse("(float[4] x) => (y) { a = Add(x, y)  y = Relu(a) }")
    assert "cycle, through the Add that gives 'a'" in refusal(save(model, tmp_path))


def test_a_file_over_2_gb_with_its_weights_inside(tmp_path):
    path = tmp_path / "model.onnx"
    with path.open("wb") as file:
        file.truncate(2**31)
    assert "save its weights as external data" in refusal(path)


@pytest.mark.full
def test_over_2_gb_of_external_data(tmp_path):
    rows, width = 2**18 + 1, 1024
    table_bytes = rows * width * 4
    model = parse("(int64[1] i) => (a, b, c) { a = Gather(u, i) b = Gather(v, i) c = Neg(w) }")
    places = {"u": (0, [rows, width]), "v": (table_bytes, [rows, width])}
    for name, (offset, dims) in {**places, "w": (2 * table_bytes, [width])}.items():
        tensor = model.graph.initializer.add(name=name, dims=dims, data_type=onnx.TensorProto.FLOAT)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="data")
        tensor.external_data.add(key="offset", value=str(offset))
    last = random_floats(2, width)
    with (tmp_path / "data").open("wb") as file:
        file.seek(2 * table_bytes - width * 4)
        file.write(last.tobytes())
    outputs = frit.compile(save(model, tmp_path)).run({"i": np.array([rows - 1])})
    assert not outputs["a"].any()
    np.testing.assert_array_equal(outputs["b"][0], last[0])
    np.testing.assert_array_equal(outputs["c"], -last[1])
