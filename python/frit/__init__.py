"""Frit compiles neural networks into small libraries for CPU or CUDA, and loads them."""

from frit._compile import compile
from frit._model import Model, load
from frit._native import Error

__all__ = ["Error", "Model", "compile", "load"]
