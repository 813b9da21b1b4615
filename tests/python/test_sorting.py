"""Sorting, against PyTorch's stable sort, on values with many ties and every special one."""

import numpy as np
import pytest
import torch

from frit._torch.capture import capture_modules
from frit._torch.program import write_program
from frit._torch.script import FILE_NAME
from torch_models import Function

TYPES = {
    "f32": np.float32,
    "f64": np.float64,
    "f16": np.float16,
    "i8": np.int8,
    "u32": np.uint32,
    "i64": np.int64,
    "u64": np.uint64,
    "bool": np.bool_,
}


def values_of(dtype, *shape):
    """A quarter of them are special."""
    random = np.random.default_rng(shape)
    if dtype == np.bool_:
        return random.random(shape) < 0.5
    if np.issubdtype(dtype, np.floating):
        tiny = np.finfo(dtype).smallest_subnormal
        special = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, tiny, -tiny, 1]
        plain = random.standard_normal(shape).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        special = [limits.min, limits.min + 1, limits.max - 1, limits.max, 0, 1]
        plain = random.integers(limits.min, limits.max, shape, dtype)
    chosen = random.choice(np.array(special, dtype), shape)
    return np.where(random.random(shape) < 0.25, chosen, plain)


@pytest.mark.parametrize("target", ["cpu"])
@pytest.mark.parametrize("length", [150, 4100])
@pytest.mark.parametrize("name", ["f32", "f64", "u32", "i8"])
def test_rows_of_a_fixed_length(compile_model, name, length):
    model = compile_model(
        f"""frit 1
        entry main {{
          %x = input {name}[3, {length}] name="x"
          %order = argsort(%x) descending=1
          output order = %order
        }}"""
    )
    assert ("radix" in model.plan["kernels"][0]["variant"]) == (length > 150)
    x = values_of(TYPES[name], 3, length)
    expected = torch.from_numpy(x).argsort(descending=True, stable=True)
    np.testing.assert_array_equal(model.run({"x": x})["order"], expected, strict=True)


@pytest.mark.parametrize("target", ["cpu"])
@pytest.mark.parametrize(("name", "length"), [("f32", 2), ("f16", 7), ("f32", 44), ("u32", 200)])
def test_many_rows_take_a_lane_each(compile_model, name, length):
    model = compile_model(
        f"""frit 1
        dim batch 0..
        entry main {{
          %x = input {name}[batch, 3, {length}] name="x"
          %order = argsort(%x) descending=0
          %sorted = gather(%x, %order) axis=2
          output sorted = %sorted
          output order = %order
        }}"""
    )
    for batch in 0, 1, 8, 35:
        x = values_of(TYPES[name], batch, 3, length)
        found = model.run({"x": x}).values()
        for actual, part in zip(found, torch.from_numpy(x).sort(stable=True), strict=True):
            np.testing.assert_array_equal(actual, part, strict=True)


@pytest.mark.parametrize("target", ["cuda"])
@pytest.mark.parametrize(
    ("name", "length"), [("f16", 5), ("f16", 1500), ("f32", 250), ("f16", 8200), ("i64", 8203)]
)
def test_networks_and_merges_with_a_gather_after_them(compile_model, name, length):
    model = compile_model(
        f"""frit 1
        entry main {{
          %x = input {name}[2, {length}] name="x"
          %order = argsort(%x) descending=0
          %sorted = gather(%x, %order) axis=1
          output sorted = %sorted
          output order = %order
        }}"""
    )
    assert length > 8192 or len(model.plan["kernels"]) == 1
    x = values_of(TYPES[name], 2, length)
    found = model.run({"x": x}).values()
    for actual, part in zip(found, torch.from_numpy(x).sort(stable=True), strict=True):
        np.testing.assert_array_equal(actual, part, strict=True)


@pytest.mark.parametrize("target", ["cuda"])
@pytest.mark.parametrize(
    ("name", "length", "descending"),
    [
        ("f16", 17001, 1),
        ("i8", 8704, 0),
        pytest.param("f32", 300001, 0, marks=pytest.mark.full),
        pytest.param("u32", 270000, 1, marks=pytest.mark.full),
    ],
)
def test_long_rows_take_a_radix_sort(compile_model, name, length, descending):
    model = compile_model(
        f"""frit 1
        entry main {{
          %x = input {name}[{length}, 2] name="x"
          %rows = reindex(%x) {name}[2, {length}] indices=[$1, $0]
          %order = argsort(%rows) descending={descending}
          output order = %order
        }}"""
    )
    passes = [kernel for kernel in model.plan["kernels"] if kernel["kind"] == "cumcount"]
    assert len(passes) == np.dtype(TYPES[name]).itemsize
    x = values_of(TYPES[name], length, 2)
    expected = torch.from_numpy(x).t().argsort(descending=bool(descending), stable=True)
    np.testing.assert_array_equal(model.run({"x": x})["order"], expected, strict=True)


@pytest.mark.parametrize("target", ["cuda"])
@pytest.mark.parametrize("shape", [[8200, 5], [1, 17001]], ids=str)
def test_fp8_is_ranked_as_its_values_are(compile_model, shape):
    model = compile_model(
        f"""frit 1
        entry main {{
          %x = input f16{shape} name="x"
          %narrow = cast(%x) f8e5m2{shape}
          %order = argsort(%narrow) descending=0
          output order = %order
        }}"""
    )
    x = np.random.default_rng(0).integers(-8, 9, shape).astype(np.float16) / 4
    np.testing.assert_array_equal(model.run({"x": x})["order"], x.argsort(kind="stable"))


@pytest.mark.parametrize(
    ("name", "length", "descending"),
    [("f32", 7, 0), ("f16", 3, 1), pytest.param("u64", 19, 1, marks=pytest.mark.full)],
)
def test_many_short_rows_that_lie_across_memory(compile_model, name, length, descending):
    model = compile_model(
        f"""frit 1
        entry main {{
          %x = input {name}[{length}, 8200] name="x"
          %rows = reindex(%x) {name}[8200, {length}] indices=[$1, $0]
          %order = argsort(%rows) descending={descending}
          output order = %order
        }}"""
    )
    x = values_of(TYPES[name], length, 8200)
    expected = torch.from_numpy(x).t().argsort(descending=bool(descending), stable=True)
    np.testing.assert_array_equal(model.run({"x": x})["order"], expected, strict=True)


@pytest.mark.parametrize("name", TYPES)
def test_rows_of_any_length(compile_model, name):
    descending = list(TYPES).index(name) % 2 == 0
    model = compile_model(
        f"""frit 1
        dim length 0..
        entry main {{
          %x = input {name}[3, length] name="x"
          %order = argsort(%x) descending={int(descending)}
          output order = %order
        }}"""
    )
    for length in [0, 1, 2, 37, 2100] if name in ("f32", "i64") else [37]:
        x = values_of(TYPES[name], 3, length)
        expected = torch.from_numpy(x).argsort(descending=descending, stable=True)
        np.testing.assert_array_equal(model.run({"x": x})["order"], expected, strict=True)


@pytest.mark.parametrize(
    ("dtype", "largest"),
    [
        (np.float32, True),
        pytest.param(np.float32, False, marks=pytest.mark.full),
        pytest.param(np.int64, True, marks=pytest.mark.full),
        pytest.param(np.int8, False, marks=pytest.mark.full),
    ],
)
def test_top_of_a_long_axis_is_the_start_of_a_stable_sort(compile_model, tmp_path, dtype, largest):
    module = Function(lambda x: tuple(x.topk(20, 0, largest)))
    example = torch.from_numpy(values_of(dtype, 64, 4))
    entries = capture_modules(module, example, {"length": (20, 60000)}, {"inputs_0": {0: "length"}})
    write_program(entries, tmp_path / FILE_NAME)
    model = compile_model(tmp_path / FILE_NAME)
    for length in [20, 100, 50257]:
        x = torch.from_numpy(values_of(dtype, length, 4))
        # Where the best values are rare, so that those that come last are needed too.
        worst = x[:, 0].sort(descending=largest).values[-1]
        x[:-7, 1] = worst
        if x.is_floating_point():
            x[:, 2] = torch.randn(length)
            x[:, 3] = torch.where(torch.rand(length) < 2e-4, torch.inf, torch.nan)
        expected = [part[:20] for part in x.sort(dim=0, descending=largest, stable=True)]
        for actual, part in zip(model.run({"inputs_0": x.numpy()}).values(), expected, strict=True):
            np.testing.assert_array_equal(actual, part, strict=True)


@pytest.mark.full
def test_top_of_many_short_rows_sorts_none_of_them_whole(compile_model, tmp_path):
    x = torch.from_numpy(values_of(np.float32, 3600, 300))
    entries = capture_modules(Function(lambda x: tuple(x.topk(3))), x, {}, {})
    write_program(entries, tmp_path / FILE_NAME)
    model = compile_model(tmp_path / FILE_NAME)
    assert any(kernel["family"] == "reduction" for kernel in model.plan["kernels"])
    expected = [part[:, :3] for part in x.sort(descending=True, stable=True)]
    for actual, part in zip(model.run({"inputs_0": x.numpy()}).values(), expected, strict=True):
        np.testing.assert_array_equal(actual, part, strict=True)


def test_a_long_chain_of_permutations_is_cut_into_kernels(compile_model):
    steps = [f"%x{step + 1} = gather(%x{step}, %order) axis=0" for step in range(24)]
    model = compile_model(
        f"""frit 1
        entry main {{
          %x0 = input f32[50] name="x"
          %order = input i64[50] name="order"
          {chr(10).join(steps)}
          output y = %x24
        }}"""
    )
    x, order = values_of(np.float32, 50), np.random.default_rng(0).permutation(50)
    found = model.run({"x": x, "order": order})["y"]
    for _ in steps:
        x = x[order]
    np.testing.assert_array_equal(found, x)
    assert len(model.plan["kernels"]) > 2
