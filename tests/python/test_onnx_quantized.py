"""Files that are quantised already. Sums are exact, and a requantised value is within a step."""

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnxruntime import quantization

import frit
import harness
from onnx_models import (
    assert_like_oracle,
    cuda_if_full,
    oracle,
    parse,
    random_floats,
    relative_error,
    save,
)

SLOW = pytest.mark.full
ON_A_CPU = pytest.mark.parametrize("target", ["cpu"])


def bytes_of(kind, *shape, seed=0):
    limits = np.iinfo(kind)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, kind, endpoint=True)


@cuda_if_full
@pytest.mark.parametrize(
    ("left", "right", "depth", "columns"),
    [
        ("uint8", "int8", 70, 41),
        pytest.param("int8", "uint8", 33, 16, marks=SLOW),
        pytest.param("uint8", "uint8", 20000, 48, marks=SLOW),
        pytest.param("int8", "int8", 1, 3, marks=SLOW),
    ],
)
def test_sums_are_exact_and_never_saturate(compile_model, left, right, depth, columns):
    w, zeros = bytes_of(right, depth, columns), bytes_of(right, columns, seed=1)
    w[:, 0] = np.iinfo(right).min
    model = parse(
        f"({left}[n, {depth}] x, {left} zero) => (y) {{ y = MatMulInteger(x, w, zero, zeros) }}",
        w=w,
        zeros=zeros,
    )
    compiled = compile_model(model, dims={"n": (1, 64)})
    for rows in 1, 13:
        x, zero = bytes_of(left, rows, depth), np.array(77, left)
        x[0] = np.iinfo(left).min
        expected = (x.astype(np.int64) - zero) @ (w.astype(np.int64) - zeros)
        np.testing.assert_array_equal(compiled.run({"x": x, "zero": zero})["y"], expected)


@SLOW
@pytest.mark.parametrize("shapes", [((2, 5, 6), (2, 6, 3)), ((6,), (2, 6, 3)), ((5, 6), (6,))])
def test_batches_and_vectors(compile_model, shapes):
    a, b = (bytes_of("uint8", *shape) for shape in shapes)
    model = parse(
        f"(uint8{list(a.shape)} a, uint8{list(b.shape)} b) => (y) "
        "{ y = MatMulInteger(a, b, three, nine) }",
        three=np.uint8(3),
        nine=np.uint8(9),
    )
    expected = (a.astype(np.int64) - 3) @ (b.astype(np.int64) - 9)
    np.testing.assert_array_equal(compile_model(model).run({"a": a, "b": b})["y"], expected)


@SLOW
@pytest.mark.parametrize("architecture", ["avx2", "avx512"])
def test_weights_stay_bytes(architecture, tmp_path):
    model = parse(
        "(uint8[9, 512] x) => (y) { y = MatMulInteger(x, w) }", w=bytes_of("int8", 512, 256)
    )
    harness.run_frit(
        "compile", save(model, tmp_path), "--arch", architecture, "-o", tmp_path / "out"
    )
    program = harness.Artifact(tmp_path / "out").plan["program"]
    assert program["prepared_bytes"] < 1.05 * 512 * 256


@ON_A_CPU
@pytest.mark.parametrize(
    ("bits", "zeros"),
    [
        (4, "packed"),
        *(pytest.param(*x, marks=SLOW) for x in [(4, ""), (4, "floats"), (8, "packed")]),
    ],
)
def test_weights_of_few_bits(compile_model, bits, zeros):
    points = {"packed": bytes_of("uint8", 7, -(-3 * bits // 8)), "floats": random_floats(7, 3)}
    model = parse(
        f"""(float[2, 5, 40] x) => (y) {{
          y = com.microsoft.MatMulNBits<K = 40, N = 7, bits = {bits}, block_size = 16>
              (x, w, scales, {zeros or '""'}, "", bias)
        }}""",
        w=bytes_of("uint8", 7, 3, 2 * bits),
        scales=random_floats(21),
        bias=random_floats(7),
        **{zeros: points[zeros]} if zeros else {},
    )
    assert_like_oracle(compile_model(model), model, {"x": random_floats(2, 5, 40)})


@SLOW
def test_the_fused_forms_of_dynamic_quantisation(compile_model):
    model = parse(
        """(float[2, 5, 24] x) => (y, z) {
          y = com.microsoft.DynamicQuantizeMatMul(x, w, scales, zeros, bias)
          q, scale, zero = DynamicQuantizeLinear(x)
          z = com.microsoft.MatMulIntegerToFloat(q, w, scale, scales, zero, zeros, bias)
        }""",
        w=bytes_of("uint8", 24, 9),
        scales=random_floats(9),
        zeros=bytes_of("uint8", 9),
        bias=random_floats(9, seed=1),
    )
    compiled = compile_model(model)
    for x in random_floats(2, 5, 24), np.zeros((2, 5, 24), np.float32):
        assert_like_oracle(compiled, model, {"x": x})


class Samples(quantization.CalibrationDataReader):
    def __init__(self, *samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


@SLOW
def test_a_network_in_the_form_of_operators(compile_model, tmp_path):
    model = parse(
        """(float[2, 8, 10, 10] x) => (float[2, 5] y) {
          a = Conv<pads = [1, 1, 1, 1]>(x, filters, bias)
          b = LeakyRelu<alpha = 0.2>(a)
          c = Add(b, x)
          gate = Sigmoid(c)
          d = Mul(gate, c)
          e = Concat<axis = 1>(d, b)
          f = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(e)
          g = GlobalAveragePool(f)
          h = Flatten(g)
          y = Gemm<transB = 1>(h, w, shift)
        }""",
        filters=random_floats(8, 8, 3, 3) / 8,
        bias=random_floats(8),
        w=random_floats(5, 16),
        shift=random_floats(5),
    )
    inputs, path = {"x": random_floats(2, 8, 10, 10)}, tmp_path / "quantized.onnx"
    # With all 8 bits of their weights, ONNX Runtime's own sums saturate on AVX2.
    options = {
        "quant_format": quantization.QuantFormat.QOperator,
        "per_channel": True,
        "reduce_range": True,
    }
    types = dict.fromkeys(["activation_type", "weight_type"], quantization.QuantType.QUInt8)
    quantization.quantize_static(save(model, tmp_path), path, Samples(inputs), **options, **types)
    quantized = onnx.load(path)
    results = [node.output[0] for node in quantized.graph.node if node.op_type[0] == "Q"]
    assert len(results) == 10
    for name in results:
        quantized.graph.output.append(onnx.helper.make_empty_tensor_value_info(name))
    actual, expected = compile_model(quantized).run(inputs), oracle(quantized)(inputs)
    for name in results:
        assert np.abs(actual[name].astype(int) - expected[name]).max() <= 1, name


@SLOW
@pytest.mark.parametrize("kind", ["QUInt8", "QInt8"])
def test_pairs_of_quantize_and_dequantize_run_as_bytes(compile_model, target, tmp_path, kind):
    model = parse(
        """(float[2, 32, 6, 6] x) => (float[2, 48] y) {
          a = Conv<pads = [1, 1, 1, 1]>(x, filters, bias)
          b = Relu(a)
          c = Flatten(b)
          y = MatMul(c, w)
        }""",
        filters=random_floats(32, 32, 3, 3) / 16,
        bias=random_floats(32),
        w=random_floats(32 * 36, 48) / 32,
    )
    inputs, path = {"x": random_floats(2, 32, 6, 6)}, tmp_path / "quantized.onnx"
    quantization.quantize_static(
        save(model, tmp_path),
        path,
        Samples(inputs),
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType[kind],
    )
    compiled = compile_model(path)
    assert compiled.plan["program"]["prepared_bytes"] < 1.5 * (32 * 32 * 9 + 32 * 36 * 48)
    expected = oracle(onnx.load(path))(inputs)["y"]
    step = np.ptp(expected) / 254
    assert np.abs(compiled.run(inputs)["y"] - expected).max() <= 1.05 * step


@SLOW
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_quantised_lstm_is_as_near_to_floats_as_in_onnx_runtime(
    compile_model, tmp_path, per_channel
):
    model = parse(
        """(float[7, 3, 32] x) => (float[7, 2, 3, 16] y) {
          y = LSTM<direction = "bidirectional", hidden_size = 16>(x, w, r, b)
        }""",
        w=random_floats(2, 64, 32) / 4,
        r=random_floats(2, 64, 16) / 4,
        b=random_floats(2, 128),
    )
    inputs, path = {"x": random_floats(7, 3, 32)}, tmp_path / "quantized.onnx"
    quantization.quantize_dynamic(
        save(model, tmp_path), path, per_channel=per_channel, reduce_range=True
    )
    assert onnx.load(path).graph.node[0].op_type == "DynamicQuantizeLSTM"
    ours, theirs, truth = (
        run(inputs)["y"] for run in (compile_model(path).run, oracle(str(path)), oracle(model))
    )
    assert relative_error(ours, truth) < 1.1 * relative_error(theirs, truth) < 0.05


def narrow_tensor(name, kind, values):
    return onnx.helper.make_tensor(name, kind, values.shape, values.flatten().tolist())


@SLOW
@pytest.mark.parametrize(
    ("kind", "low"), [("INT4", -8), ("UINT4", 0), ("FLOAT8E4M3FN", -8), ("FLOAT8E5M2", -8)]
)
def test_weights_of_narrow_types_in_blocks(compile_model, kind, low):
    codes, scales = np.random.default_rng(0).integers(low, low + 16, (64, 33)), random_floats(2, 33)
    model = parse(
        """(float[3, 64] x) => (y) {
          w = DequantizeLinear<axis = 0, block_size = 32>(codes, scales)
          y = MatMul(x, w)
        }""",
        opset=21,
        scales=scales,
    )
    model.graph.initializer.append(narrow_tensor("codes", getattr(onnx.TensorProto, kind), codes))
    x = random_floats(3, 64)
    expected = x @ (codes * scales.repeat(32, 0))
    assert relative_error(compile_model(model).run({"x": x})["y"], expected) < 1e-5


@SLOW
@pytest.mark.parametrize("has_zeros", [False, True])
def test_a_table_of_four_bits(compile_model, has_zeros):
    model = parse(
        f"""(int64[2, 3] x) => (float[2, 3, 48] y) {{
          y = com.microsoft.GatherBlockQuantized<block_size = 16>
              (codes, x, scales{", zeros" * has_zeros})
        }}""",
        opset=21,
        scales=random_floats(9, 3),
    )
    generator = np.random.default_rng(0)
    for name, shape in [("codes", (9, 48)), *[("zeros", (9, 3))] * has_zeros]:
        values = generator.integers(-8, 8, shape)
        model.graph.initializer.append(narrow_tensor(name, onnx.TensorProto.INT4, values))
    assert_like_oracle(compile_model(model), model, {"x": np.array([[0, 8, 3], [-1, 3, 5]])})


@SLOW
def test_minilm_as_it_downloads():
    """A value near a tie may round either way, and each layer's scale follows the last one's."""
    revision = "751bff37182d3f1213fa05d7196b954e230abad9"
    path, exact = (
        hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx", revision=revision)
        for name in ("model_quantized", "model")
    )
    compiled = frit.compile(path, dims={"batch_size": (1, 8), "sequence_length": (1, 128)})
    assert compiled.plan["program"]["prepared_bytes"] < 11.5e6  # those of its matmuls are 10.6 MB
    ids = np.random.default_rng(0).integers(1000, 20000, (3, 37))
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    ours, theirs, truth = (
        run(inputs)["last_hidden_state"] for run in (compiled.run, oracle(path), oracle(exact))
    )
    assert relative_error(ours, truth) < 1.1 * relative_error(theirs, truth)
