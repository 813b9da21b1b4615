"""Weights as users have them. What is given at load is used, or refused by name."""

import copy
import json
import os
import pickle
import shutil
import subprocess
import sys
import textwrap

import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch
from numpy.testing import assert_array_equal
from safetensors.numpy import save_file
from torch import nn
from torch.testing import assert_close

import frit
import harness
import onnx_models
import small_models
from harness import run_frit
from small_models import linear, linear_weights, whole_numbers

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0f' * 32}\nsize 4096\n"
X = whole_numbers(3, 8)


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linear")
    return small_models.build(folder, small_models.LINEAR, linear_weights())


@pytest.fixture(params=["dict", "file"])
def given(request, tmp_path):
    """Turns a dict of arrays or tensors into what `frit.load` is given."""

    def save(weights):
        tensors = {name: torch.as_tensor(x).clone() for name, x in weights.items()}
        safetensors.torch.save_file(tensors, tmp_path / "given.safetensors")
        return tmp_path / "given.safetensors"

    return save if request.param == "file" else dict


def save_shards(weights, folder):
    files = {name: f"model-{k:05}-of-00002.safetensors" for k, name in enumerate(weights, 1)}
    for name, file in files.items():
        save_file({name: weights[name]}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return folder / "model.safetensors.index.json"


def test_shards_load_by_their_index_or_their_folder(artifact, tmp_path):
    index = save_shards(weights := linear_weights(seed=4), tmp_path)
    for path in (index, tmp_path):
        assert_array_equal(frit.load(artifact, path).run({"x": X})["y"], linear(X, weights))
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(frit.Error, match="has both model.safetensors and model.safetensors.index"):
        frit.load(artifact, tmp_path)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"w": "absent.safetensors"}, "absent.safetensors: No such file"),
        ({"b": "model-00001-of-00002.safetensors"}, "lists 'b' in model-00001.*, which lacks it"),
        ({"w": "model-00001-of-00002.safetensors"}, r"'b' \(f32\[24\]\) is missing from .*index"),
        ({"w": "../other.safetensors"}, "outside its folder"),
        (["w"], "is not an index of safetensors files"),
    ],
)
def test_a_wrong_index_is_refused(artifact, tmp_path, files, message):
    index = save_shards(linear_weights(), tmp_path)
    index.write_text(json.dumps({"weight_map": files}))
    with pytest.raises(frit.Error, match=message):
        frit.load(artifact, index)


TABLE = """frit 1
entry main {
  %ids = input i64[65536] name="ids"
  %table = weight f32[1200000] name="table"
  %y = gather(%table, %ids) axis=0
  output y = %y
}
"""


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_16_bit_number_is_widened_exactly(compile_model, dtype):
    model = compile_model(TABLE)
    table = np.arange(1_200_000).astype(np.uint16).view(dtype)
    save_file({"table": table}, model.folder / "weights.safetensors")
    ids = np.arange(1_000_000, 1_065_536)
    expected = table[ids].astype(np.float32)
    assert_array_equal(y := model.run({"ids": ids})["y"], expected)
    assert_array_equal(np.signbit(y), np.signbit(expected))


def test_16_bit_weights_in_a_dict_and_beside_a_source(artifact, tmp_path):
    narrow = {name: x.astype(np.float16) for name, x in linear_weights(seed=4).items()}
    source = small_models.save(tmp_path, small_models.LINEAR, narrow)
    for model in (frit.load(artifact, narrow), frit.compile(source)):
        assert_array_equal(model.run({"x": X})["y"], linear(X, linear_weights(seed=4)))


BAKED = {"scale": np.float32(2), "shape": np.array([2, 2]), "zoom": np.float32([1, 2])}


@pytest.fixture(scope="module")
def baked(tmp_path_factory):
    """It is compiled from a dump, which must keep the names too."""
    folder = tmp_path_factory.mktemp("baked")
    graph = """(float[4] x) => (y) {
      p = Mul(x, w)  q = Mul(p, scale)  r = Reshape(q, shape)  y = Resize(r, , zoom)
    }"""
    model = onnx_models.parse(graph, w=np.ones(4, np.float32), **BAKED)
    frit.compile(onnx_models.save(model, folder), dump=folder / "dump")
    frit.compile(folder / "dump" / "model.frit", output=folder / "out")
    return folder / "out"


@pytest.mark.parametrize("name", BAKED)
def test_an_initializer_that_was_compiled_in_must_keep_its_value(baked, given, name):
    weights = BAKED | {"w": np.full(4, 3, np.float32)}
    y = frit.load(baked, given(weights)).run({"x": np.ones(4, np.float32)})["y"]
    assert_array_equal(y, np.full((2, 4), 6))
    with pytest.raises(frit.Error, match=f"'{name}' was compiled in as a constant"):
        frit.load(baked, given(weights | {name: BAKED[name] * 2}))


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(6, 4), nn.Linear(4, 6, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("total", torch.zeros(6))
        self.register_buffer("shift", torch.arange(6.0), persistent=False)

    def forward(self, ids):
        self.total.add_(self.head(self.embed(ids))[0] + self.shift)
        return self.total * 1


IDS = torch.tensor([3])


@pytest.fixture(scope="module")
def tied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tied")
    frit.compile(Tied(), (IDS,), output=folder, no_weights=True)
    return folder


@pytest.mark.parametrize("left_out", ["embed.weight", "head.weight", "total", None])
def test_a_tied_weight_loads_under_any_of_its_names(tied, given, left_out):
    module = Tied()
    weights = {name: x for name, x in module.state_dict().items() if name != left_out}
    assert_close(frit.load(tied, given(weights))(IDS), module(IDS))


def test_what_the_module_had_tied_or_fixed_may_not_differ(tied, given):
    weights = Tied().state_dict()
    with pytest.raises(frit.Error, match="'(embed|head).weight' differ, but were tied"):
        frit.load(tied, given(weights | {"head.weight": torch.ones(6, 4)}))
    with pytest.raises(frit.Error, match="'shift' was compiled in as a constant"):
        frit.load(tied, given(weights | {"shift": torch.ones(6)}))


def test_a_state_that_was_zeros_starts_as_given(tied, given):
    module = Tied()
    module.total += 5
    model = frit.load(tied, given(module.state_dict()))
    expected = module(IDS)
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_close(each(IDS), expected)
        each.reset()
        assert_close(each(IDS), expected)


@pytest.mark.parametrize(
    "file", ["plan.json", "libmodel.so", "weights.safetensors", "x.npy", "a.frit", "a.so", "a.onnx"]
)
def test_a_git_lfs_pointer_is_named(artifact, tmp_path, file):
    folder = shutil.copytree(artifact, tmp_path / "clone")
    np.save(folder / "x.npy", X)
    (folder / file).write_text(POINTER)
    command = ["run", folder, "--input", f"x={folder}/x.npy"]
    message = f"clone/{file}.* is a Git LFS pointer"
    with pytest.raises(frit.Error, match=message):
        run_frit(*["compile", folder / file] if file[0] == "a" else command, "-o", tmp_path / "out")
    if (artifact / file).exists():
        with pytest.raises(frit.Error, match=message):
            frit.load(folder)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_copy_has_the_weights_as_loaded_and_a_state_of_its_own(artifact, tmp_path, duplicate):
    weights = linear_weights(seed=4)
    model, expected = frit.load(artifact, weights), linear(X, weights)
    weights["w"] += 1
    assert_array_equal(duplicate(model).run({"x": X})["y"], expected)

    path = small_models.save(tmp_path, small_models.COUNTER, small_models.COUNTER_WEIGHTS)
    counter, ones = frit.compile(path), {"x": np.ones(4, np.float32)}
    counter.run(ones)
    other = duplicate(counter)
    assert [each.run(ones)["sum"][0] for each in (other, other, counter)] == [12, 13, 12]
    other.reset()
    assert other.run(ones)["sum"][0] == 11

    unloaded = frit.compile(path, no_weights=True)
    with pytest.raises(frit.Error, match="has no weights"):
        duplicate(unloaded).run(ones)


def test_a_pickle_needs_no_file(compile_model, tmp_path):
    """On CUDA too, where prepared weights come back from the GPU."""
    source = small_models.save(tmp_path, small_models.LINEAR, linear_weights())
    artifact = compile_model(source)
    np.save(tmp_path / "x.npy", X)
    script = f"""
        import pickle, shutil, numpy, frit
        folder = shutil.copytree({str(artifact.folder)!r}, "copy")
        pickled = pickle.dumps(frit.load(folder))
        shutil.rmtree(folder)
        numpy.save("y.npy", pickle.loads(pickled).run({{"x": numpy.load("x.npy")}})["y"])
    """
    environment = harness.shim_run_environment() if artifact.where == "shim" else {}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    subprocess.run(command, env=os.environ | environment, cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "y.npy"), linear(X, linear_weights()))
