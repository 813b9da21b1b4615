"""One small function an ATen op, which spells it in the builder's calls."""

from frit._torch.ops import (
    arithmetic,
    functions,
    indexing,
    layers,
    reductions,
    sorting,
    sources,
    views,
)
from frit._torch.ops.table import TRANSLATORS

__all__ = [
    "TRANSLATORS",
    "arithmetic",
    "functions",
    "indexing",
    "layers",
    "reductions",
    "sorting",
    "sources",
    "views",
]
