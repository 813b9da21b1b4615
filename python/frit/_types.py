"""Element types, as Frit, NumPy, PyTorch and safetensors name them."""

from frit._native import TYPES

TYPE_CODES = {name: code for name, code, _, _ in TYPES}
LIBRARY_NAMES = {name: library for name, _, library, _ in TYPES}
FRIT_NAMES = {library: name for name, _, library, _ in TYPES}
SAFETENSORS_NAMES = {name: stored for name, _, _, stored in TYPES}
