"""What ONNX's own cases leave out, against ONNX Runtime: older opsets, open dimensions, and its
fused ops."""

import numpy as np
import pytest

from onnx_models import assert_like_oracle, cuda_if_full, parse, random_floats

TYPES = {"float32": "float", "bool": "bool"}


def floats(*values):
    return np.array(values, np.float32)


def integers(*values):
    return np.array(values, np.int32)


def weights(**shapes):
    return {
        name: random_floats(*shape, seed=seed + 1) * 0.5
        for seed, (name, shape) in enumerate(shapes.items())
    }


def case(name, nodes, inputs, opset=18, open_axes=(), slow=True, **initializers):
    """`nodes` is "outputs = Op(...)". `open_axes` of the input `x` may be from 1 to 9 long."""
    arrays = {
        key: value if isinstance(value, np.ndarray) else random_floats(*value, seed=99 - seed)
        for seed, (key, value) in enumerate(inputs.items())
    }
    ports = []
    for key, array in arrays.items():
        extents = [
            f"n{k}" if key == "x" and k in open_axes else n for k, n in enumerate(array.shape)
        ]
        element = TYPES.get(array.dtype.name, array.dtype.name)
        ports.append(f"{element}[{', '.join(map(str, extents))}] {key}")
    outputs = ", ".join(filter(str.strip, nodes.partition("=")[0].split(",")))
    model = parse(f"({', '.join(ports)}) => ({outputs}) {{ {nodes} }}", opset, **initializers)
    dims = {f"n{axis}": (1, 9) for axis in open_axes}
    return pytest.param(model, arrays, dims, id=name, marks=[pytest.mark.full] * slow)


IMAGE = {"x": (2, 4, 5, 7)}
PLANE = (2, 3)

SAMPLING = [
    case("upsample-7", "y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x)", IMAGE, 7, PLANE),
    case("upsample-9", 'y = Upsample<mode = "linear">(x, s)', IMAGE, 9, s=floats(1, 1, 2, 3)),
    case("resize-10", "y = Resize(x, s)", IMAGE, 10, s=floats(1, 1, 0.6, 1.5)),
    case(
        "resize-11",
        'y = Resize<coordinate_transformation_mode = "tf_half_pixel_for_nn">(x, none, none, s)',
        IMAGE,
        11,
        none=floats(),
        s=[2, 4, 3, 9],
    ),
    case(
        "resize-open",
        'y = Resize<mode = "linear">(x, , s)',
        IMAGE,
        open_axes=PLANE,
        slow=False,
        s=floats(1, 1, 2, 1.5),
    ),
    case(
        "resize-open-to-fixed",
        'y = Resize<mode = "cubic", coordinate_transformation_mode = "align_corners">(x, , , s)',
        IMAGE,
        open_axes=PLANE,
        s=[2, 4, 8, 3],
    ),
    case("resize-repeat", "y = Resize(x, , s)", IMAGE, 13, PLANE, s=floats(1, 1, 2, 3)),
    case(
        "grid-16",
        'y = GridSample<mode = "bicubic", padding_mode = "reflection">(x, grid)',
        {**IMAGE, "grid": (2, 3, 6, 2)},
        16,
        PLANE,
    ),
]

WINDOWS = [
    case(
        "transposed-open",
        "y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w, b)",
        IMAGE,
        open_axes=(0, 2, 3),
        slow=False,
        **weights(w=(4, 3, 4, 4), b=(3,)),
    ),
    case(
        "transposed-thin",
        "y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w, b)",
        {"x": (2, 9, 5, 6)},
        open_axes=(0, 2, 3),
        **weights(w=(9, 2, 4, 3), b=(2,)),
    ),
    case(
        "transposed-depthwise",
        "y = ConvTranspose<group = 4, strides = [2, 4], pads = [1, 2, 1, 2]>(x, w, b)",
        IMAGE,
        open_axes=(0, 2, 3),
        **weights(w=(4, 1, 3, 8), b=(4,)),
    ),
    case(
        "transposed-phases",
        "y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 0]>(x, w, b)",
        IMAGE,
        open_axes=(0, 2, 3),
        slow=False,
        **weights(w=(4, 8, 4, 3), b=(8,)),
    ),
    case(
        "transposed-grouped",
        """y = ConvTranspose<group = 2, strides = [3, 2], dilations = [2, 2], pads = [0, 2, 1, 0],
                             output_padding = [2, 1]>(x, w, b)""",
        IMAGE,
        **weights(w=(4, 3, 3, 2), b=(6,)),
    ),
    case(
        "transposed-same",
        'y = ConvTranspose<strides = [2], auto_pad = "SAME_LOWER">(x, w)',
        {"x": (1, 2, 6)},
        11,
        **weights(w=(2, 3, 5)),
    ),
    case("response", "y = LRN<size = 3, alpha = 0.7>(x)", IMAGE, open_axes=PLANE),
    case("lp-pool", "y = GlobalLpPool<p = 3>(x)", IMAGE),
    case("hardmax-11", "y = Hardmax<axis = 2>(x)", IMAGE, 11),
    case(
        "instance", "y = InstanceNormalization(x, s, b)", IMAGE, 7, PLANE, **weights(s=[4], b=[4])
    ),
]

STEPS = {"x": (5, 2, 3)}

RECURRENT = [
    case(
        "lstm-open",
        'y, h, c = LSTM<hidden_size = 4, direction = "bidirectional">(x, w, r, b)',
        STEPS,
        open_axes=(0, 1),
        **weights(w=(2, 16, 3), r=(2, 16, 4), b=(2, 32)),
    ),
    case(
        "lstm-options",
        """y, h, c = LSTM<hidden_size = 4, clip = 0.8, input_forget = 1, direction = "reverse",
                          activations = ["HardSigmoid", "LeakyRelu", "Tanh"],
                          activation_alpha = [0.3, 0.1], activation_beta = [0.4]>
                         (x, w, r, b, lengths, h0, c0, p)""",
        {**STEPS, "lengths": integers(3, 5), "h0": (1, 2, 4), "c0": (1, 2, 4)},
        **weights(w=(1, 16, 3), r=(1, 16, 4), b=(1, 32), p=(1, 12)),
    ),
    *(
        case(
            f"gru-{after}",
            f"y, h = GRU<hidden_size = 4, linear_before_reset = {after}>(x, w, r, b, lengths)",
            {"x": (3, 2, 3), "lengths": integers(2, 3)},
            7,
            slow=not after,
            **weights(w=(1, 12, 3), r=(1, 12, 4), b=(1, 24)),
        )
        for after in (0, 1)
    ),
]

OTHERS = [
    case("top-1", "y, at = TopK<k = 3, axis = 2>(x)", IMAGE, 9, (3,), slow=False),
    case(
        "einsum",
        'y = Einsum<equation = "b...ij,jkk,ci->c...b">(x, a, b)',
        {**IMAGE, "a": (7, 3, 3), "b": (6, 5)},
        open_axes=(0, 1),
        slow=False,
    ),
    case("einsum-implicit", 'y = Einsum<equation = "jb,aj">(x, a)', {"x": (3, 4), "a": (2, 3)}),
    case(
        "quantize-ties",
        "y = QuantizeLinear(x, s, z)",
        {"x": floats(-1000, -3, -1, 1, 3, 5, 1000)},
        10,
        slow=False,
        s=np.float32(2),
        z=np.int8(1),
    ),
    case(
        "dequantize-weights",
        "y = MatMul(x, w)  w = DequantizeLinear<axis = 1>(q, s, z)",
        {"x": (3, 8)},
        q=np.arange(-64, 64, dtype=np.int8).reshape(8, 16),
        s=random_floats(16),
        z=np.arange(16, dtype=np.int8),
    ),
]

HIDDEN = {"x": (2, 5, 8)}
PROJECTION = weights(w=(8, 24), b=(24,))
NORM = weights(g=[8], b=[8], bias=[8])
MASK = np.array([[1, 1, 1, 1, 1], [1, 0, 1, 0, 0]], np.int32)


def fused(name, nodes, inputs, **options):
    return case(name, nodes.replace("= ", "= com.microsoft.", 1), inputs, **options)


FUSED = [
    fused("bias-gelu", "y = BiasGelu(x, b)", HIDDEN, slow=False, **weights(b=[8])),
    fused("fast-gelu", "y = FastGelu(x, b)", HIDDEN, slow=False, **weights(b=[8])),
    fused("gelu", "y = Gelu(x)", HIDDEN),
    fused("quick-gelu", "y = QuickGelu(x)", HIDDEN),
    fused("matmul", "y = FusedMatMul<transB = 1, alpha = 0.5>(x, x)", HIDDEN),
    fused(
        "skip",
        "y, , , sum = SkipLayerNormalization(x, skip, g, b, bias)",
        {**HIDDEN, "skip": (2, 5, 8)},
        slow=False,
        **NORM,
    ),
    fused(
        "skip-simplified",
        "y = SkipSimplifiedLayerNormalization<epsilon = 0.1>(x, skip, g, bias)",
        {**HIDDEN, "skip": (2, 5, 8)},
        **NORM,
    ),
    fused(
        "embedding",
        "y, lengths = EmbedLayerNormalization(ids, mask, words, places, kinds, g, b, mask)",
        {"ids": np.arange(10, dtype=np.int32).reshape(2, 5), "mask": MASK},
        **weights(words=(10, 8), places=(9, 8), kinds=(2, 8), g=[8], b=[8]),
    ),
    *(
        fused(
            f"attention-{name}",
            "y = Attention<num_heads = 2>(x, w, b, mask)",
            {**HIDDEN, "mask": mask},
            slow=name != "keys",
            **PROJECTION,
        )
        for name, mask in {
            "keys": MASK,
            "lengths": integers(5, 2),
            "ends-and-starts": integers(5, 4, 1, 2),
            "queries-by-keys": np.tile(np.tri(5, dtype=np.int32), (2, 1, 1)),
        }.items()
    ),
    fused(
        "attention-widths",
        """y = Attention<num_heads = 2, qkv_hidden_sizes = [6, 6, 12], scale = 0.3,
                         unidirectional = 1>(x, w, b, , , extra)""",
        {**HIDDEN, "extra": (1, 2, 5, 5)},
        **PROJECTION,
    ),
    fused(
        "attention-past",
        "y, present = Attention<num_heads = 2, unidirectional = 1>(x, w, b, , past)",
        {**HIDDEN, "past": (2, 2, 2, 3, 4)},
        **PROJECTION,
    ),
    fused(
        "multi-head",
        """y, keys, values = MultiHeadAttention<num_heads = 2, unidirectional = 1>
                             (x, k, v, b, , , old_keys, old_values)""",
        {**HIDDEN, "k": (2, 5, 8), "v": (2, 5, 8)}
        | dict.fromkeys(["old_keys", "old_values"], (2, 2, 3, 4)),
        **weights(b=[24]),
    ),
]


@cuda_if_full
@pytest.mark.parametrize(
    ("model", "inputs", "dims"), SAMPLING + WINDOWS + RECURRENT + OTHERS + FUSED
)
def test_op(compile_model, model, inputs, dims):
    assert_like_oracle(compile_model(model, dims=dims), model, inputs)


FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cosh": np.cosh,
    "Sinh": np.sinh,
}


@pytest.mark.full
@pytest.mark.parametrize(("element", "tolerance"), [("float", 1e-6), ("double", 1e-14)])
def test_trigonometry_keeps_its_digits_and_its_special_values(compile_model, element, tolerance):
    sizes = [0, 1e-30, 1e-6, 0.3, 0.68, 0.9999, 1, 1.0001, 1.5, 30, 89, 1e9, 1e30, np.inf, np.nan]
    x = np.array(sizes + [-size for size in sizes], np.float32 if element == "float" else None)
    nodes = " ".join(f"{op.lower()} = {op}(x)" for op in FUNCTIONS)
    outputs = ", ".join(op.lower() for op in FUNCTIONS)
    model = parse(f"({element}[{len(x)}] x) => ({outputs}) {{ {nodes} }}")
    results = compile_model(model).run({"x": x})
    with np.errstate(all="ignore"):
        for op, function in FUNCTIONS.items():
            expected = function(x.astype(np.float64)).astype(x.dtype)
            np.testing.assert_allclose(results[op.lower()], expected, tolerance, err_msg=op)
