"""Frit's own quantising. Kernels are judged against the codes that the artifact stores."""

import ml_dtypes
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import frit
import harness
import small_models
from onnx_models import cuda_if_full, relative_error

SLOW = pytest.mark.full


def slow(*values):
    return pytest.param(*values, marks=SLOW)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def linear(folder, rows, depth, columns, weight=None):
    source = f"""frit 1
    dim n 1..{rows if isinstance(rows, int) else rows[1]}
    entry main {{
      %x = input f32[{rows if isinstance(rows, int) else "n"}, {depth}] name="x"
      %w = weight f32[{columns}, {depth}] name="w"
      %t = reindex(%w) f32[{depth}, {columns}] indices=[$1, $0]
      %y = matmul(%x, %t)
      output y = %y
    }}"""
    weight = normal(columns, depth, seed=1) if weight is None else weight
    return small_models.save(folder, source, {"w": weight}), weight


def stored_matrix(artifact, name, depth):
    """The weights that an artifact's codes and scales stand for."""
    stored = load_file(artifact.folder / "weights.safetensors")
    codes, scales = stored[f"{name}.codes"], stored[f"{name}.scales"].double()
    if codes.dtype == torch.uint8:
        codes = torch.stack([codes & 15, codes >> 4], -1).flatten(1)[:, :depth].int() - 8
    spread = scales if scales.shape[1] == 1 else scales.repeat_interleave(32, 1)[:, :depth]
    return (codes.double() * spread).numpy()


def variants(artifact):
    return " ".join(kernel["variant"] for kernel in artifact.plan["kernels"])


ROUNDING = {"int4": 0.09, "int8": 0.007, "fp8": 0.03}


@pytest.mark.parametrize(
    ("kind", "rows", "depth", "columns", "precision"),
    [
        ("int4", 1, 192, 75, "bf16"),
        slow("int4", 1, 576, 128, "f32"),
        slow("int4", 3, 4160, 40, "f16"),
        slow("int4", (1, 40), 128, 90, "bf16"),
        slow("int4", (1, 200), 128, 90, "bf16"),
        slow("int4", 5, 45, 9, "f32"),
        slow("int8", 2, 96, 50, "bf16"),
        slow("int8", (1, 64), 2080, 33, "f16"),
        slow("int8", 70, 64, 24, "f32"),
        slow("fp8", 1, 128, 48, "bf16"),
        slow("fp8", 11, 64, 20, "f16"),
    ],
)
def test_weights_alone(compile_model, tmp_path, kind, rows, depth, columns, precision):
    path, weight = linear(tmp_path, rows, depth, columns)
    model = compile_model(path, weight_type=kind, precision=precision)
    matrix = stored_matrix(model, "w", depth)
    assert relative_error(matrix, weight) < ROUNDING[kind]
    if depth % 32 == 0:
        padded = -(-columns // 80) * 80 + 80
        assert model.plan["prepared_bytes"] < padded * depth * (0.6 if kind == "int4" else 1.1)
    for count in [rows] if isinstance(rows, int) else [1, 13, rows[1]]:
        x = normal(count, depth)
        allowed = {"f32": 1e-5, "f16": 1e-3, "bf16": 6e-3}[precision]
        assert relative_error(model.run({"x": x})["y"], x @ matrix.T) < allowed


def rounded_rows(x, kind):
    if kind == "fp8":
        scale = np.abs(x).max(1, keepdims=True) / 448
        return (x / scale).astype(ml_dtypes.float8_e4m3fn).astype(np.float64) * scale
    low, high = np.minimum(x.min(1, keepdims=True), 0), np.maximum(x.max(1, keepdims=True), 0)
    scale = (high - low) / 255
    zero = np.round(-low / scale)
    return (np.clip(np.round(x / scale) + zero, 0, 255) - zero) * scale


@cuda_if_full
@pytest.mark.parametrize(
    ("kind", "rows", "depth", "columns", "gpu"),
    [
        ("int8", (1, 100), 70, 41, "sm_90a"),
        slow("int8", 300, 256, 96, "sm_90a"),
        slow("int8", 40, 2048, 64, "sm_90a"),
        slow("int8", 50, 96, 50, "sm_80"),
        slow("fp8", 150, 384, 72, "sm_90a"),
        slow("fp8", 50, 96, 50, "sm_89"),
        slow("fp8", 50, 96, 50, "sm_80"),
    ],
)
def test_weights_and_rows(compile_model, target, tmp_path, kind, rows, depth, columns, gpu):
    path, weight = linear(tmp_path, rows, depth, columns)
    arch = gpu if target == "cuda" and not (harness.has_gpu() and gpu == "sm_90a") else None
    model = compile_model(path, precision=kind, arch=arch)
    assert model.plan["precision"] == kind
    matrix = stored_matrix(model, "w", depth)
    assert relative_error(matrix, weight) < 2 * ROUNDING[kind]
    for count in [rows] if isinstance(rows, int) else [1, 37]:
        # Rows of all sizes, which each get a scale.
        x = normal(count, depth) * 2.0 ** np.arange(count)[:, None].clip(0, 20)
        x = x.astype(ml_dtypes.bfloat16).astype(np.float32)
        actual, expected = model.run({"x": x})["y"], rounded_rows(x, kind) @ matrix.T
        errors = np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)
        assert np.median(errors) < (4e-3 if target == "cuda" else 1e-5)
        assert errors.max() < ROUNDING[kind]


@torch.no_grad()
def test_fp8_after_a_norm_has_a_scale_that_no_input_passes():
    torch.manual_seed(0)
    layers = nn.Linear(64, 64), nn.LayerNorm(64), nn.Linear(64, 96), nn.GELU(), nn.Linear(96, 32)
    module = nn.Sequential(*layers)
    layers[0].weight.copy_(torch.eye(64))
    layers[1].weight.uniform_(0.5, 3)
    # Usual rows, one whose norm is a spike, and those that the next layer makes the most of.
    x = torch.cat([torch.randn(8, 64), 1e4 * torch.eye(64), layers[2].weight * 1e4])
    model = frit.compile(module, (x,), precision="fp8")
    types = [layer["types"] for layer in model.plan["quantization"]["layers"]]
    assert ["at run time" in each for each in types] == [True, False, False]
    assert ((model(x) - module(x)).norm(dim=1) / module(x).norm(dim=1)).max() < 0.15


def test_a_row_that_is_not_finite_spoils_no_other(tmp_path):
    path, weight = linear(tmp_path, (1, 100), 70, 41)
    x = normal(4, 70)
    x[0], x[1, 3], x[2, 5] = 0, np.nan, np.inf
    y = frit.compile(path, precision="int8").run({"x": x})["y"]
    assert (y[0] == 0).all() and np.isnan(y[1]).all() and not np.isfinite(y[2]).any()
    assert relative_error(y[3], x[3] @ weight.T) < 0.03


@SLOW
def test_weights_that_are_not_finite_stay_floats(tmp_path):
    weight = normal(16, 32)
    weight[3, 4] = np.inf
    path, _ = linear(tmp_path, 2, 32, 16, weight)
    with pytest.warns(UserWarning, match="Nothing is quantised"):
        model = frit.compile(path, weight_type="int8")
    assert np.isinf(model.run({"x": normal(2, 32)})["y"]).any(0).tolist() == [
        k == 3 for k in range(16)
    ]


def network():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 32, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(32, 48, 3, padding=1, stride=2),
        nn.BatchNorm2d(48),
        nn.GELU(),
        nn.Conv2d(48, 32, 3, padding=1),
        nn.Conv2d(32, 32, 3, padding=1, groups=2),
        nn.Flatten(),
        nn.Linear(32 * 25, 10),
    ).eval()


@SLOW
@pytest.mark.parametrize("calibrates", [False, True])
@pytest.mark.parametrize("kind", ["int8", "fp8"])
def test_convolutions(compile_model, target, tmp_path, kind, calibrates):
    module, x = network(), torch.randn(3, 3, 10, 10)
    torch.export.save(torch.export.export(module, (x,)), tmp_path / "model.pt2")
    np.savez(tmp_path / "sample.npz", x.numpy() * 1.2)
    options = {"arch": "sm_90a"} if target == "cuda" else {}
    samples = [tmp_path / "sample.npz"] * calibrates
    model = compile_model(tmp_path / "model.pt2", precision=kind, calibration=samples, **options)
    (y,) = model.run({"input": x.numpy()}).values()
    assert 1e-3 < relative_error(y, module(x).detach().numpy()) < 4 * ROUNDING[kind] + 0.02
    assert target == "cuda" or kind == "fp8" or variants(model).count("dot products of bytes") == 3


@SLOW
@pytest.mark.full
def test_the_range_after_an_activation_is_not_taken_from_samples():
    torch.manual_seed(0)
    layers = nn.LayerNorm(256), nn.Linear(256, 256), nn.GELU()
    module, x = nn.Sequential(*layers, nn.Linear(256, 64)), torch.randn(64, 256)
    model = frit.compile(module, (x,), precision="int8", calibration=[(x,)])
    first, second = (layer["types"] for layer in model.plan["quantization"]["layers"])
    assert first.endswith("as calibrated") and second.endswith("at run time")


def test_inputs_beyond_the_calibrated_range_saturate(tmp_path):
    path, _ = linear(tmp_path, (1, 256), 32, 32, np.eye(32, dtype=np.float32))
    sample = np.random.default_rng(0).uniform(-1, 1, (256, 32))
    model = frit.compile(path, precision="int8", calibration=[{"x": sample}])
    assert "as calibrated" in model.plan["quantization"]["layers"][0]["types"]
    x = np.tile(np.float32([0.5, 3, -3, 300, -1e9, np.inf, 1e30, -0.25]), (2, 4))
    np.testing.assert_allclose(model.run({"x": x})["y"], x.clip(-1, 1), atol=0.01)


@SLOW
@pytest.mark.parametrize(
    ("options", "gain"), [({"precision": "int8"}, 2), ({"weight_type": "int4"}, 2)]
)
def test_samples_lessen_the_error(tmp_path, options, gain):
    """The channels follow a few causes, and one that is large has small weights."""
    sizes = np.ones(64, np.float32)
    sizes[5] = 100 if "precision" in options else 1
    path, weight = linear(tmp_path, (1, 512), 64, 32, normal(32, 64) / sizes)
    fitted, unseen = (
        (normal(512, 6, seed=k) @ normal(6, 64, seed=9) + normal(512, 64, seed=k) / 5) * sizes
        for k in (2, 3)
    )
    without, with_samples = (
        relative_error(
            frit.compile(path, calibration=samples, **options).run({"x": unseen})["y"],
            unseen @ weight.T,
        )
        for samples in (None, [(fitted,)])
    )
    assert with_samples < without / gain


@SLOW
def test_a_table_stays_small_and_keeps_eight_bits():
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.inner = nn.Embedding(512, 64), nn.Linear(64, 64)

        def forward(self, ids):
            return self.inner(self.table(ids)) @ self.table.weight.T

    module, ids = Tied(), torch.tensor([[1, 511, 7]])
    model = frit.compile(module, (ids,), weight_type="int4")
    types = {port["name"]: port["type"] for port in model.plan["weights"]}
    assert types["table.weight.codes"] == "i8" and types["inner.weight.codes"] == "u8"
    assert model.plan["prepared_bytes"] < 1.2 * (512 * 64 + 64 * 32)
    assert relative_error(model(ids).numpy(), module(ids).detach().numpy()) < 0.1


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ({"y": normal(2, 32)}, r"calibration\[1\]: there is no input 'y'; the model takes: x"),
        ({"x": normal(2, 31)}, r"calibration\[1\]: input 'x' is f32\[2, 31\], and the model takes"),
        ({"x": normal(9, 32)}, r"input 'x' is f32\[9, 32\].* n of 1\.\.8"),
        ({"x": normal(0, 32)}, r"calibration\[1\]: input 'x' is empty"),
        ({"x": normal(2, 32) * np.nan}, r"calibration\[1\]: input 'x' has nan as element 0"),
        ({"x": np.full((2, 32), 1e300)}, "which is not a finite f32"),
        ({}, r"calibration\[1\]: it has no inputs"),
    ],
)
def test_bad_samples_are_named(tmp_path, sample, message):
    path, _ = linear(tmp_path, (1, 8), 32, 16)
    with pytest.raises(frit.Error, match=message):
        frit.compile(path, precision="int8", calibration=[{"x": normal(2, 32)}, sample])


def test_bad_files_and_options_are_refused(tmp_path):
    path, _ = linear(tmp_path, (1, 8), 32, 16)
    file = tmp_path / "s.npz"
    np.savez_compressed(file, x=normal(8, 32))
    whole = file.read_bytes()
    damaged = whole[:200] + bytes([whole[200] ^ 1]) + whole[201:]
    for contents, message in (b"", "is empty"), (whole[:300], "not a .npz"), (damaged, "'x' of"):
        file.write_bytes(contents)
        with pytest.raises(frit.Error, match=f"s.npz.*{message}|{message}.*s.npz"):
            frit.compile(path, precision="int8", calibration=[file])
    for options, message in [
        ({"max_error": 0.1}, "needs samples"),
        ({"max_error": -1, "calibration": [file]}, "above 0"),
        ({"calibration": [file]}, "is for --precision"),
        ({"calibration": [], "precision": "int8"}, "has no samples"),
        ({"weight_type": "int3"}, "no weight type 'int3'"),
        ({"weight_type": "int4", "precision": "int8"}, "for a float precision"),
    ]:
        with pytest.raises(frit.Error, match=message):
            frit.compile(path, **options)


@SLOW
def test_a_budget_picks_the_layers_that_it_can_afford(tmp_path):
    class Branches(nn.Module):
        def __init__(self):
            super().__init__()
            self.loud, self.quiet = nn.Linear(512, 512), nn.Linear(512, 512)

        def forward(self, x):
            return self.loud(x) + self.quiet(x.flip(1)) / 100

    torch.manual_seed(0)
    module, samples, unseen = (
        Branches(),
        [(torch.randn(256, 512),) for _ in range(4)],
        torch.randn(256, 512),
    )

    def compiled(budget):
        model = frit.compile(
            module, samples[0], max_error=budget, calibration=samples, output=tmp_path / "out"
        )
        assert relative_error(model(unseen).numpy(), module(unseen).detach().numpy()) < budget
        return [layer["types"] != "float" for layer in model.plan["quantization"]["layers"]]

    assert compiled(0.1) == [True, True]
    assert compiled(1e-3) == [False, True]
    report = harness.run_frit("explain", tmp_path / "out")
    assert (
        "2 samples that nothing was fitted to" in report and "loud.weight: float; alone" in report
    )
    with pytest.warns(UserWarning, match="only float holds an error of 1e-05"):
        assert compiled(1e-5) == [False, False]


@SLOW
def test_verify_knows_quantised_models_and_saved_outputs(tmp_path):
    path, weight = linear(tmp_path, 40, 64, 32)
    assert "It matches" in harness.run_frit("verify", path, "--precision", "int8")
    x = normal(40, 64)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", x @ weight.T)
    saved = ["--input", f"x={tmp_path}/x.npy", "--expect", f"y={tmp_path}/y.npy"]
    assert "It matches the saved" in harness.run_frit("verify", path, *saved)
    with pytest.raises(frit.Error, match="differ from those that were saved"):
        harness.run_frit("verify", path, "--weight-type", "int4", *saved)


@pytest.mark.parametrize("kind", ["f8e4m3", "f8e5m2"])
def test_an_output_of_eight_bits_can_be_the_next_input(tmp_path, kind):
    (tmp_path / "m.frit").write_text(
        f'frit 1\nentry main {{\n%x = input {kind}[4] name="x"\n%y = cast(%x) f32[4]\n'
        f"%z = negate(%y)\n%w = cast(%z) {kind}[4]\noutput y = %w\n}}"
    )
    harness.run_frit("compile", tmp_path / "m.frit", "-o", tmp_path / "out")
    file = tmp_path / "y.npy"
    np.save(file, np.uint8([0x30, 0x41, 0xB8, 0x12]).view("V1"))
    for step in ("first", "second"):
        harness.run_frit("run", tmp_path / "out", "--input", f"x={file}", "-o", tmp_path / step)
        file = tmp_path / step / "y.npy"
    assert np.load(file).view(np.uint8).tolist() == [0x30, 0x41, 0xB8, 0x12]
