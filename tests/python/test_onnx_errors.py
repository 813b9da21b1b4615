"""A file that Frit cannot take gets a message that names the cause."""

import numpy as np
import onnx
import pytest

import frit
from onnx_models import parse, random_floats, refusal, save

SCALE = "(float[4] x) => (y) { y = Mul(x, w) }"


def test_a_missing_file(tmp_path):
    message = refusal(tmp_path / "absent.onnx")
    assert "absent.onnx" in message
    assert "No such file" in message


@pytest.mark.parametrize(
    ("content", "words"), [(b"", "is empty"), (b"<html>Not found</html>", "not an ONNX model")]
)
def test_a_file_that_is_no_model(tmp_path, content, words):
    path = tmp_path / "model.onnx"
    path.write_bytes(content)
    assert words in refusal(path)


def test_a_file_cut_short_anywhere(tmp_path):
    model = parse(SCALE, w=random_floats(4))
    del model.opset_import[1:]  # These come last, and a file without them is still whole.
    whole, path = model.SerializeToString(), tmp_path / "model.onnx"
    for length in range(1, len(whole)):
        path.write_bytes(whole[:length])
        assert "truncated" in refusal(path)


def test_all_unknown_ops_are_named_at_once(tmp_path):
    model = parse("(float[4] x) => (y) { a = Det(x)  b = acme.Snake(a)  c = Det(b)  y = Relu(c) }")
    assert "does not have: Det, acme.Snake" in refusal(save(model, tmp_path))


@pytest.mark.parametrize(
    ("opset", "words"), [(6, "Mul at opset 6 (it is known from 7 on)"), (99, "uses opset 99")]
)
def test_an_opset_out_of_reach(tmp_path, opset, words):
    assert words in refusal(save(parse(SCALE, opset, w=random_floats(4)), tmp_path))


@pytest.mark.parametrize(
    ("dims", "words"),
    [
        ({}, "no range is given for the dimensions 'batch', 'x_1'"),
        ({"batch": (1, 4)}, "no range is given for the dimension 'x_1'"),
        ({"bacth": (1, 4), "x_1": 2}, "no dimension 'bacth'; it has 'batch', 'x_1'"),
    ],
)
def test_dimensions_need_ranges(tmp_path, dims, words):
    model = parse("(float[batch, ?] x) => (y) { y = Relu(x) }")
    assert words in refusal(save(model, tmp_path), dims=dims)


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("Add(x)", "input 1 is missing"),
        ("Relu(x, x)", "it has 2 inputs, but takes at most 1"),
        ("Add(x, nothing)", "'nothing' is not an input"),
        ("Add(x, ids)", "one type, but are f32[2, 3] and i64[2]"),
        ("MatMul(x, x)", "cannot multiply f32[2, 3] by f32[2, 3]"),
        ("Softmax<axis = 2>(x)", "f32[2, 3] has no axis 2"),
        ("Softmax<axis = 1.0>(x)", "'axis' must be an integer, but is a float"),
        ("ReduceSum<axes = [0]>(x)", "no attribute 'axes' at opset 18"),
        ("Concat(x, x)", "attribute 'axis' is missing"),
        ("Transpose<perm = [0, 0]>(x)", "each axis once"),
        ("Unsqueeze(x, ids)", "('ids') must be known when the model is compiled"),
        ("Reshape(x, five)", "cannot reshape f32[2, 3] to [5]"),
        ("Squeeze(x, zero)", "axis 0 of f32[2, 3], whose extent is not always 1"),
        ("Unsqueeze(x, five)", "the axes [5]"),
        ("Slice(x, zero, five, zero, zero)", "the step of axis 0 is 0"),
        ("Pad(x, five)", "need 4 pads, not [5]"),
        ("Conv(x, x)", "cannot convolve f32[2, 3]"),
        ("MaxPool<kernel_shape = [2]>(x)", "[batch, channels, positions...]"),
        ("Gather(x, x)", "indices must be integers"),
        ('Einsum<equation = "ij,ij->k">(x, x)', "one that no input has"),
        ('Einsum<equation = "ijk">(x)', "the term 'ijk' does not fit f32[2, 3]"),
        ("TopK(x, five)", "does not always have 5 elements"),
        ("ConvTranspose(x, x)", "f32[2, 3] has no axis 2"),
        ("LSTM(x, x, x)", "input 0 must have rank 3"),
        ("Resize(x, , , five)", "it resizes 2 axes, but has 1 sizes or scales"),
        ("Shrink<limit = 1.0>(x)", "no attribute 'limit'"),
        ("Cast<to = 8>(x)", "element type STRING"),
    ],
)
def test_a_malformed_node(tmp_path, node, words):
    model = parse(f"(float[2, 3] x, int64[2] ids) => (y) {{ y = {node} }}", zero=[0], five=[5])
    model.graph.node[0].name = "/block/1"
    message = refusal(save(model, tmp_path))
    assert f"in layer '/block/1': {model.graph.node[0].op_type}: " in message
    assert words in message


def test_an_initializer_with_too_little_data(tmp_path):
    model = parse(SCALE, w=random_floats(4))
    model.graph.initializer[0].dims[0] = 2**40
    assert "initializer 'w': it has 16 bytes of data" in refusal(save(model, tmp_path))


def with_external_weight(folder, location):
    model = parse(SCALE, w=np.zeros(4, np.float32))
    weight = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weight, location, offset=8, length=16)
    weight.ClearField("raw_data")
    return save(model, folder)


def test_external_data_is_read_from_the_models_folder(tmp_path):
    values = random_floats(6)
    path = with_external_weight(tmp_path, "data.bin")
    assert "data.bin': No such file" in refusal(path)
    values[:5].tofile(tmp_path / "data.bin")
    assert "which has only 20" in refusal(path)
    values.tofile(tmp_path / "data.bin")
    y = frit.compile(path).run({"x": np.ones(4, np.float32)})["y"]
    np.testing.assert_array_equal(y, values[2:])


def test_external_data_is_read_through_the_links_of_a_download_cache(tmp_path):
    values = random_floats(6)
    blob = with_external_weight(tmp_path / "blobs", "data.bin")
    values.tofile(tmp_path / "blobs" / "0123")
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    (snapshot / "model.onnx").symlink_to(blob)
    (snapshot / "data.bin").symlink_to("../blobs/0123")
    y = frit.compile(snapshot / "model.onnx").run({"x": np.ones(4, np.float32)})["y"]
    np.testing.assert_array_equal(y, values[2:])


@pytest.mark.parametrize(
    ("location", "link", "is_its_own"),
    [
        ("data", "../../../blobs/0123", True),
        ("data", "../../../../blobs/01/0123", True),
        ("data", "../../../../models--other--model/blobs/0123", False),
        ("data", "../../../../token", False),
        ("data/01/0123", "../../../../blobs", False),
    ],
)
def test_external_data_of_a_snapshot_may_be_a_blob_alone(tmp_path, location, link, is_its_own):
    snapshot = tmp_path / "models--org--name" / "snapshots" / "revision" / "onnx"
    path = with_external_weight(snapshot, location)
    (snapshot / "data").symlink_to(link)
    blob = (snapshot / location).resolve()
    blob.parent.mkdir(parents=True, exist_ok=True)
    (values := random_floats(6)).tofile(blob)
    if is_its_own:
        y = frit.compile(path).run({"x": np.ones(4, np.float32)})["y"]
        np.testing.assert_array_equal(y, values[2:])
    else:
        assert "outside the model's folder" in refusal(path)


@pytest.mark.parametrize("location", ["../data.bin", "{tmp_path}/data.bin", "link.bin"])
def test_external_data_outside_the_models_folder(tmp_path, location):
    random_floats(6).tofile(tmp_path / "data.bin")
    path = with_external_weight(tmp_path / "model", location.format(tmp_path=tmp_path))
    (tmp_path / "model" / "link.bin").symlink_to("../data.bin")
    assert "outside the model's folder" in refusal(path)
