"""Frit compiles neural networks into small libraries for CPU or CUDA, and loads them."""

import importlib
from types import ModuleType

from frit._compile import compile
from frit._model import Model, load
from frit._native import Error

__all__ = ["Error", "Model", "compile", "load"]


def __getattr__(name: str) -> ModuleType:
    # Each needs packages that nothing else here does.
    if name in ("onnx_backend", "transformers"):
        return importlib.import_module(f"frit.{name}")
    raise AttributeError(f"module 'frit' has no attribute '{name}'")
