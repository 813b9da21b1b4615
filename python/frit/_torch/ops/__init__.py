"""One small function an ATen op, which spells it in the builder's calls."""

from frit._torch.ops import (  # noqa: F401
    arithmetic,
    attention_gradients,
    checks,
    collectives,
    complex_numbers,
    fourier,
    functions,
    gradients,
    indexing,
    layers,
    quantization,
    randomness,
    recurrent,
    reductions,
    selection,
    sorting,
    sources,
    views,
)
from frit._torch.ops.table import DECOMPOSITIONS, TRANSLATORS

__all__ = ["DECOMPOSITIONS", "TRANSLATORS"]
