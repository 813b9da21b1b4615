"""Element types, as Frit, NumPy and PyTorch name them."""

from frit._native import TYPES

TYPE_CODES = {name: code for name, code, _ in TYPES}
LIBRARY_NAMES = {name: library for name, _, library in TYPES}
FRIT_NAMES = {library: name for name, _, library in TYPES}
