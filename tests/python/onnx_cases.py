"""ONNX's own node cases, through `frit.onnx_backend`."""

import copy
import dataclasses
import functools
import warnings

import numpy as np
import onnx
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator

import frit
from frit import onnx_backend

TYPES = {
    getattr(onnx.TensorProto, name)
    for name in [
        *("BOOL", "FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE"),
        *("FLOAT8E4M3FN", "FLOAT8E5M2"),
        *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
    ]
}


@functools.cache
def all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collect_testcases(None)


def is_counted(case):
    """Whether its inputs and outputs are all tensors of types that Frit has."""
    ports = [*case.model.graph.input, *case.model.graph.output]
    return all(port.type.tensor_type.elem_type in TYPES for port in ports)


@functools.cache
def cases_by_op():
    """The case of a function op that ONNX has spelled out counts for that op."""
    by_name = {case.name: case for case in all_cases()}
    groups = {}
    for case in all_cases():
        node = by_name.get(case.name.partition("_expanded")[0], case).model.graph.node[-1]
        groups.setdefault(".".join(filter(None, [node.domain, node.op_type])), []).append(case)
    return dict(sorted(groups.items()))


def prepare_with(compile_model):
    """The backend's `prepare`, for the tests' own compiler, which can use the CUDA shim."""

    class Prepared(onnx_backend.BackendRep):
        def _compile(self, model):
            return compile_model(model)

    return Prepared


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def rounded_once(case, narrow=np.float16, wide=np.float32):
    """The case with results that were computed in a wider type. ONNX's own round every step."""
    model = copy.deepcopy(case.model)
    codes = [onnx.helper.np_dtype_to_tensor_dtype(np.dtype(x)) for x in (narrow, wide)]
    ports = [port.type.tensor_type for port in (*model.graph.input, *model.graph.output)]
    ports = [port for port in ports if port.elem_type == codes[0]]
    if not ports:
        return case
    for port in ports:
        port.elem_type = codes[1]
    data_sets = []
    for inputs, outputs in case.data_sets:
        widened = [x.astype(wide) if x.dtype == narrow else x for x in map(as_array, inputs)]
        names = [port.name for port in model.graph.input]
        results = ReferenceEvaluator(model).run(None, dict(zip(names, widened, strict=True)))
        rounded = [x.astype(as_array(y).dtype) for x, y in zip(results, outputs, strict=True)]
        data_sets.append((inputs, rounded))
    return dataclasses.replace(case, data_sets=data_sets)


def refusal_of(case, prepare=onnx_backend.prepare):
    """None if the case passes, by ONNX's own comparison. A wrong result raises."""
    if case.name in ("test_dft_inverse", "test_dft_inverse_opset19"):
        case = rounded_once(case, np.float32, np.float64)  # They expect 1.9e-7 for an exact 0.
    try:
        prepared = prepare(case.model)
        results = [prepared.run(inputs) for inputs, _ in case.data_sets]
    except frit.Error as error:
        return str(error)
    if "bernoulli" in case.name:  # It holds one draw of NumPy's, which no other can repeat.
        (actual,), (_, (expected,)) = results[0], case.data_sets[0]
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert np.isin(actual, [0, 1]).all()
        return None
    for actual, (_, expected) in zip(results, case.data_sets, strict=True):
        Runner.assert_similar_outputs(
            [as_array(value) for value in expected], actual, case.rtol, case.atol
        )
    return None
