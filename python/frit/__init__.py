"""Frit compiles neural networks into small libraries for CPU or CUDA, and loads them."""

import importlib
from types import ModuleType

from frit._compile import compile
from frit._model import Model, load
from frit._native import Error

__all__ = ["Error", "Model", "compile", "load"]


def __getattr__(name: str) -> ModuleType:
    # It needs the onnx package, which nothing else here does.
    if name == "onnx_backend":
        return importlib.import_module("frit.onnx_backend")
    raise AttributeError(f"module 'frit' has no attribute '{name}'")
