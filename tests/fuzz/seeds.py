"""Writes the inputs that each fuzzer starts from: `seeds.py FOLDER`."""

import io
import re
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import safetensors.numpy
from onnx.backend.test.case.node import collect_testcases

ROOT = Path(__file__).resolve().parents[2]
LARGEST_SEED = 3000
CASES_AN_OP = 2
TYPES = [np.bool_, np.int8, np.uint16, np.int32, np.int64, np.float16, np.float32, np.float64]
SHAPES = [(), (0,), (3,), (2, 3), (2, 1, 2)]


def text_seeds():
    for folder in ("examples", "tests/python/released"):
        yield from (path.read_bytes() for path in sorted((ROOT / folder).rglob("*.frit")))
    for path in sorted((ROOT / "tests/python").glob("*.py")):
        yield from re.findall(rb'"""(frit 1\n.*?)"""', path.read_bytes(), re.DOTALL)
    for path in sorted((ROOT / "tests/unit").rglob("*.cpp")):
        for body in re.findall(rb'R"\((.*?%.*?)\)"', path.read_bytes(), re.DOTALL):
            whole = b"frit 1\ndim n 1..8\nentry main {\n%b\n}\n" % body
            yield body if b"frit 1" in body else whole


def records_seeds():
    yield (ROOT / "tests/python/released/version2.records").read_bytes()
    yield b'frit-records 1\n# Why\nlayer "a.\\22b" cpu avx512 f32 rows=4\n'
    yield b"frit-records 1\r\nkernel frit_kernel_add_5f0c cuda sm_90a bf16 rows=128 stages=-4"
    yield b"frit-records 2\nboundary frit_boundary_tanh_5f0c avx2 fused=0\n"


def npy_seeds():
    for index, element in enumerate(TYPES):
        for shape in SHAPES:
            file = io.BytesIO()
            array = np.ones(shape, element, order="CF"[index % 2])
            np.lib.format.write_array(file, array, version=(1 + index % 3, 0))
            yield file.getvalue()


def weights_seeds():
    for element in TYPES:
        for count in (1, len(SHAPES)):
            tensors = {f"w{len(shape)}": np.ones(shape, element) for shape in SHAPES[-count:]}
            yield safetensors.numpy.save(tensors, metadata={"format": "pt"})


def with_constants(case):
    """The case's model with its short inputs as initializers, as shapes are in real files."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for port, values in list(zip(model.graph.input, case.data_sets[0][0], strict=False))[1:]:
        is_listed = getattr(values, "dtype", None) in (np.int64, np.float32)
        if is_listed and values.ndim <= 1 and values.size <= 8:
            code = port.type.tensor_type.elem_type
            tensor = onnx.helper.make_tensor(port.name, code, values.shape, values.reshape(-1))
            model.graph.initializer.append(tensor)
    model.graph.name = ""
    for output in model.graph.output:
        output.ClearField("type")
    return model


def onnx_seeds():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    seen = Counter()
    for case in cases:
        nodes = case.model.graph.node
        kind = nodes[0].op_type, *(attribute.name for attribute in nodes[0].attribute)
        seen[kind] += 1
        if len(nodes) <= 4 and seen[kind] <= CASES_AN_OP:
            yield with_constants(case).SerializeToString()

    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 18]> model (float[n, open, 4] x) => (y)
        <int64[1] zero = {0}, int64[1] rest = {-1}> {
          scaled = Mul(x, w)  shape = Shape(scaled)  rows = Gather(shape, zero)
          flat = Concat<axis = 0>(rows, rest)  y = Reshape(scaled, flat) }"""
    )
    weight = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[4])
    weight.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": "data.bin", "offset": "8", "length": "16"}.items():
        weight.external_data.add(key=key, value=value)
    yield model.SerializeToString()

    del model.graph.initializer[-1]
    values = onnx.helper.make_tensor("w", onnx.TensorProto.FLOAT, [2], [1, 2])
    indices = onnx.helper.make_tensor("", onnx.TensorProto.INT64, [2], [0, 3])
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [4]))
    yield model.SerializeToString()


def main():
    for make in (text_seeds, records_seeds, npy_seeds, weights_seeds, onnx_seeds):
        folder = Path(sys.argv[1], make.__name__.removesuffix("_seeds"))
        folder.mkdir(parents=True, exist_ok=True)
        for index, seed in enumerate(make()):
            if len(seed) <= LARGEST_SEED:
                (folder / f"{index:04}").write_bytes(seed)


if __name__ == "__main__":
    main()
