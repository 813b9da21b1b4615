"""Weights that are tensors already: `load_tensors`, and artifacts from before it."""

import ctypes
import json
import subprocess
from ctypes import byref, sizeof

import numpy as np
import pytest

import c_interface as c
import frit
import small_models
from small_models import linear, linear_weights, whole_numbers


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linear")
    return small_models.build(folder, small_models.LINEAR, linear_weights())


def load_tensors(api, arrays, **fields):
    tensors = (c.Tensor * len(arrays))(*map(c.tensor, arrays))
    for key in fields.keys() & {"data", "capacity"}:
        setattr(tensors[0], key, fields.pop(key))
    weights = c.WeightTensors(sizeof(c.WeightTensors), 0, tensors, len(arrays), **fields)
    model = ctypes.c_void_p()
    c.check(api.load_tensors, byref(weights), byref(model))
    return model


def in_order(api, weights):
    return [weights[port["name"]] for port in json.loads(api.describe())["weights"]]


@pytest.mark.parametrize("borrowed", [0, 1])
def test_tensors_are_copied_unless_they_are_borrowed(artifact, borrowed):
    api, weights = c.open_api(artifact), linear_weights()
    context = c.create_context(api, load_tensors(api, in_order(api, weights), borrowed=borrowed))
    weights["b"] += 1
    x, y = whole_numbers(3, 8), whole_numbers(3, 24)
    c.check(api.run, context, byref(c.call_of([x], [y])))
    np.testing.assert_array_equal(y, linear(x, weights if borrowed else linear_weights()))


def test_tensors_that_do_not_fit_are_refused(artifact):
    api = c.open_api(artifact)
    arrays = in_order(api, linear_weights())
    for given, fields, message in [
        (arrays[:1], {}, "has 2 weights, but 1 tensors"),
        (arrays[::-1], {}, "must be f32"),
        (arrays, {"capacity": 4}, "bytes of data"),
        (arrays, {"data": None}, "bytes of data"),
    ]:
        with pytest.raises(c.Refusal, match=message):
            load_tensors(api, given, **fields)


SHORTER_TABLE = """
#include <stddef.h>
#include "model.h"
const frit_api *older_api(uint32_t version) {
  static frit_api table;
  table = *model_api(version);
  table.size = offsetof(frit_api, load_tensors);
  table.load_tensors = NULL;
  return &table;
}
"""


def test_an_artifact_without_the_function_is_refused(artifact, tmp_path):
    (tmp_path / "older.c").write_text(SHORTER_TABLE)
    link = ["cc", "-shared", "-fPIC", "-I", artifact, "older.c", "-o", "libolder.so"]
    subprocess.run([*link, artifact / "libmodel.a", "-lstdc++", "-lgomp"], cwd=tmp_path, check=True)
    plan = json.loads((artifact / "plan.json").read_text())
    (tmp_path / "plan.json").write_text(json.dumps(plan | {"name": "older"}))
    with pytest.raises(frit.Error, match="compile the model again"):
        frit.load(tmp_path, linear_weights())
