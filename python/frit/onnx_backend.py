"""Frit behind ONNX's backend interface. This module can stand for the class `Backend` in it."""

import ctypes
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.backend.base

from frit import _compile
from frit._model import Model
from frit._native import Error

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

_DEVICE = re.compile(r"CPU|CUDA(?::([0-9]{1,4}))?")
# How the compiler's refusal ends when the values of some inputs decide a shape.
_DECIDING = re.compile(r'depends on the values of the inputs ((?:"[^"]*"(?:, )?)+)\Z')
_KEPT_ARTIFACTS = 16


def _deciding_inputs(error: Error) -> set[str]:
    found = _DECIDING.search(str(error))
    quoted = re.findall(r'"([^"]*)"', found[1]) if found else []
    return {re.sub(r"\\(..)", lambda code: chr(int(code[1], 16)), name) for name in quoted}


def _as_array(value: Any, name: str) -> Any:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if not isinstance(value, np.ndarray | np.generic):
        raise Error(f"input '{name}' must be a NumPy array, but is {type(value)}")
    return np.asarray(value)


def _has_open_shape(port: onnx.ValueInfoProto) -> bool:
    tensor = port.type.tensor_type
    is_fixed = tensor.HasField("shape") and all(
        dim.HasField("dim_value") and dim.dim_value >= 0 for dim in tensor.shape.dim
    )
    return port.type.HasField("tensor_type") and not is_fixed


def _check_fits(port: onnx.ValueInfoProto, array: Any) -> None:
    tensor = port.type.tensor_type
    extents = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]
    fits = not tensor.HasField("shape") or (
        len(extents) == array.ndim
        and all(own < 0 or own == given for own, given in zip(extents, array.shape, strict=True))
    )
    if not fits or onnx.helper.np_dtype_to_tensor_dtype(array.dtype) != tensor.elem_type:
        raise Error(
            f"input '{port.name}' must be {onnx.helper.printable_type(port.type)}, "
            f"but is {array.dtype}{list(array.shape)}"
        )


class BackendRep(onnx.backend.base.BackendRep):
    """A model, and the artifacts that it has been compiled to.

    It has one for each value of the inputs that decide a shape; and, unless it is given `dims`, for
    each shape of those that the model leaves open.
    """

    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        self._model = onnx.ModelProto()
        self._model.CopyFrom(model)
        self._options = options
        graph = model.graph
        given = {tensor.name for tensor in graph.initializer}
        given |= {tensor.values.name for tensor in graph.sparse_initializer}
        self._inputs = [port.name for port in graph.input if port.name not in given]
        self._outputs = [port.name for port in graph.output]
        self._results = onnx.backend.base.namedtupledict("Outputs", self._outputs)
        self._open = {port.name for port in graph.input if _has_open_shape(port)} - given
        if options.get("dims"):
            self._open.clear()
        self._deciding: set[str] = set()
        self._artifacts: dict[tuple[Any, ...], Model] = {}
        if not self._open:
            self._try_compiling({})

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes arrays in a list or by name. The outputs can be indexed by position or by name."""
        arrays = self._by_name(inputs)
        while self._key_of(arrays) not in self._artifacts:
            self._try_compiling(arrays)
        outputs = self._artifacts[self._key_of(arrays)].run(
            {name: array for name, array in arrays.items() if name not in self._deciding}
        )
        return self._results(*(outputs[name] for name in self._outputs))

    def _by_name(self, inputs: Any) -> dict[str, Any]:
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(values) != len(self._inputs):
                raise Error(
                    f"the model takes the inputs {self._inputs}, but is given {len(values)}"
                )
            inputs = dict(zip(self._inputs, values, strict=True))
        if inputs.keys() != set(self._inputs):
            raise Error(f"the model takes the inputs {self._inputs}, but is given {list(inputs)}")
        return {name: _as_array(inputs[name], name) for name in self._inputs}

    def _key_of(self, arrays: Mapping[str, Any]) -> tuple[Any, ...]:
        return tuple(
            (name, array.dtype, array.shape, array.tobytes() if name in self._deciding else None)
            for name, array in arrays.items()
            if name in self._deciding or name in self._open
        )

    def _try_compiling(self, arrays: Mapping[str, Any]) -> None:
        """Adds an artifact, or learns of more inputs that decide a shape."""
        try:
            artifact = self._compile(self._specialised(arrays))
        except Error as error:
            learnt = _deciding_inputs(error).intersection(self._inputs) - self._deciding
            if not learnt:
                raise
            self._deciding |= learnt
            return
        if len(self._artifacts) == _KEPT_ARTIFACTS:
            del self._artifacts[next(iter(self._artifacts))]
        self._artifacts[self._key_of(arrays)] = artifact

    def _specialised(self, arrays: Mapping[str, Any]) -> onnx.ModelProto:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        for port in list(model.graph.input):
            if port.name not in self._deciding | self._open:
                continue
            array = arrays[port.name]
            _check_fits(port, array)
            if port.name in self._deciding:
                value = onnx.numpy_helper.from_array(array)
                model.graph.node.append(
                    onnx.helper.make_node("Constant", [], [port.name], value=value)
                )
                model.graph.input.remove(port)
            else:
                element = port.type.tensor_type.elem_type
                port.type.CopyFrom(onnx.helper.make_tensor_type_proto(element, array.shape))
        return model

    def _compile(self, model: onnx.ModelProto) -> Model:
        with tempfile.TemporaryDirectory(prefix="frit-") as folder:
            path = Path(folder, "model.onnx")
            # Weights go beside the file, which cannot hold more than 2 GB.
            onnx.save_model(model, path, save_as_external_data=True)
            return _compile.compile(path, **self._options)


class Backend(onnx.backend.base.Backend):
    """Keywords are those of `frit.compile`, such as `precision` and `dims`."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        if not isinstance(model, onnx.ModelProto):
            raise Error(f"the model must be an onnx.ModelProto, not {type(model)}")
        if not _DEVICE.fullmatch(str(device)):
            raise Error(f"the device must be one of CPU, CUDA, CUDA:0 and so on, not {device!r}")
        # ONNX's test runner passes each case's tolerances on.
        options = {key: value for key, value in kwargs.items() if key not in ("rtol", "atol")}
        on_gpu = {} if device == "CPU" else {"target": "cuda", "device": device.lower()}
        return BackendRep(model, **on_gpu | options)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Takes an array for each input that the node names, and perhaps an `opset_version`."""
        names = [name for name in node.input if name]
        if len(inputs) != len(names):
            raise Error(f"the node takes the inputs {names}, but is given {len(inputs)}")
        arrays = {name: _as_array(value, name) for name, value in zip(names, inputs, strict=True)}
        ports = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in arrays.items()
        ]
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = kwargs.pop("opset_version", onnx.defs.onnx_opset_version())
        model = onnx.helper.make_model(
            onnx.helper.make_graph([node], "node", ports, outputs),
            opset_imports=[onnx.helper.make_opsetid("", opset)],
        )
        return cls.run_model(model, arrays, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """A GPU counts only if this machine has one."""
        found = _DEVICE.fullmatch(str(device))
        if found is None or device == "CPU":
            return found is not None
        try:
            driver = ctypes.CDLL("libcuda.so.1")
        except OSError:
            return False
        gpu = ctypes.byref(ctypes.c_int())
        return bool(driver.cuInit(0) == 0 and driver.cuDeviceGet(gpu, int(found[1] or 0)) == 0)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
