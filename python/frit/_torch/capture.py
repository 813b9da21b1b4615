"""Has torch.export capture a module, or reads a program that it captured before."""

import gc
import inspect
import itertools
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.export.graph_signature import InputKind
from torch.fx.experimental.symbolic_shapes import (
    SYMPY_INTERP,
    GuardOnDataDependentSymNode,
    free_unbacked_symbols,
)
from torch.utils import _pytree as pytree

from frit._native import Error
from frit._torch.decompositions import decompositions
from frit._torch.dims import Range
from frit._torch.script import ONLY_ENTRY
from frit._torch.structure import Structure
from frit._torch.translate import traced_value

Ranges = Mapping[str, tuple[int, int]]
DynamicAxes = Mapping[str, Mapping[int, str]]

# A size to trace with. Export would bake in a small one as soon as a slice left one element of it.
_PLAIN_SIZE = 13

# How many sizes of each dimension a file's guards are tried on, beside the largest.
_SIZES_TRIED = 16

_OWN_FOLDERS = (Path(torch.__file__).parent, Path(__file__).parents[1])


@dataclass
class Captured:
    """A functional, decomposed program, with the names and ranges that its artifact gets."""

    program: torch.export.ExportedProgram
    inputs: Structure
    positional: int
    symbols: dict[Any, tuple[str, Range]]


def user_inputs(program: torch.export.ExportedProgram) -> list[torch.fx.Node]:
    nodes = program.graph.find_nodes(op="placeholder")
    specs = program.graph_signature.input_specs
    return [n for n, spec in zip(nodes, specs, strict=True) if spec.kind == InputKind.USER_INPUT]


def capture_modules(
    modules: Any, examples: Any, ranges: Ranges, dynamic_axes: Mapping[str, Any]
) -> dict[str, Captured]:
    """Of one module, or of a dict of them, whose examples and axes are then by entry too."""
    if not isinstance(modules, Mapping):
        modules, examples, dynamic_axes = (
            {ONLY_ENTRY: value} for value in (modules, examples, dynamic_axes)
        )
    _check_entries(modules, examples, dynamic_axes)
    _check_ranges(ranges, dynamic_axes)
    return {
        entry: _capture_module(module, examples[entry], ranges, dynamic_axes.get(entry, {}))
        for entry, module in modules.items()
    }


def _check_entries(modules: Mapping[Any, Any], examples: Any, axes: Mapping[str, Any]) -> None:
    entries = ", ".join(map(str, modules))
    for entry, module in modules.items():
        if not isinstance(entry, str) or not (entry.isidentifier() and entry.isascii()):
            raise Error(f"an entry's name must be an identifier, not {entry!r}")
        if not isinstance(module, torch.nn.Module):
            raise Error(f"entry '{entry}' must be a torch.nn.Module, not {type(module)}")
    if not isinstance(examples, Mapping) or examples.keys() != modules.keys():
        raise Error(f"example_inputs must be a dict with the inputs of each entry: {entries}")
    for entry in axes.keys() - modules.keys():
        raise Error(f"dynamic_axes names '{entry}', but the entries are: {entries}")


def _check_ranges(ranges: Ranges, dynamic_axes: Mapping[str, DynamicAxes]) -> None:
    inputs = [axes for entry in dynamic_axes.values() for axes in entry.values()]
    for axes in inputs:
        if not isinstance(axes, Mapping):
            raise Error(f"dynamic_axes must give each input a dict such as {{0: 'n'}}, not {axes}")
    used = {dim for axes in inputs for dim in axes.values()}
    for dim, (low, high) in ranges.items():
        if dim not in used:
            raise Error(f"dims has '{dim}', which dynamic_axes gives to no axis of an input")
        if not dim.isidentifier() or not 1 <= low <= high:
            raise Error(
                f"dimension '{dim}' of {low}..{high} needs a name that is an identifier, and a "
                "range with 1 <= min <= max"
            )


def _capture_module(
    module: torch.nn.Module, examples: Any, ranges: Ranges, dynamic_axes: DynamicAxes
) -> Captured:
    names, args, kwargs = _bind(module, examples)
    leaves, spec = pytree.tree_flatten((args, kwargs))
    inputs = _structure_of(spec, names)
    examples = dict(zip(inputs.names(), leaves, strict=True))
    _check_axes(examples, ranges, dynamic_axes)

    symbolic = {
        name: torch.export.Dim(name, min=low, max=high)
        for name, (low, high) in ranges.items()
        if low != high
    }
    on_meta = any(tensor.is_meta for tensor in (*module.parameters(), *module.buffers()))
    shapes = torch.export.ShapesCollection()
    for name, example in examples.items():
        if isinstance(example, torch.Tensor):
            axes = {axis % example.dim(): dim for axis, dim in dynamic_axes.get(name, {}).items()}
            examples[name] = _stand_in(
                example, {k: ranges[dim] for k, dim in axes.items()}, on_meta
            )
            shapes[examples[name]] = {
                k: symbolic[dim] for k, dim in axes.items() if dim in symbolic
            }

    args, kwargs = pytree.tree_unflatten(examples.values(), spec)
    with _explained(), torch.no_grad(), _collecting_nothing():
        program = _export(module, args, kwargs, shapes if symbolic else None)

    nodes = dict(zip(examples, user_inputs(program), strict=True))
    symbols: dict[Any, tuple[str, Range]] = {
        traced_value(nodes[name]).shape[axis].node.expr: (dim, ranges[dim])
        for name, axes in dynamic_axes.items()
        for axis, dim in axes.items()
        if dim in symbolic
    }
    return Captured(program, inputs, len(args), symbols)


@contextmanager
def _collecting_nothing() -> Iterator[None]:
    """Tracing makes so many objects that the collector would search the whole heap many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _export(module: torch.nn.Module, args: Any, kwargs: Any, shapes: Any) -> Any:
    def attempt() -> Any:
        program = torch.export.export(module, args, kwargs, dynamic_shapes=shapes)
        return program.run_decompositions(decompositions())

    try:
        return attempt()
    except torch._dynamo.exc.UserError:
        # By default, export refuses a range in which a derived size, such as n - 1, can be 1.
        with torch.fx.experimental._config.patch(backed_size_oblivious=True):
            program = attempt()
        # This mode turns a size that it cannot decide into one that seems to depend on data.
        if free_unbacked_symbols(list(program.range_constraints)):
            raise
        return program


def capture_file(path: Path, ranges: Ranges) -> Captured:
    try:
        with path.open("rb") as file:
            program = torch.export.load(file)
    except Exception as error:
        raise Error(f"cannot read {path} as a file of torch.export.save: {error}") from error
    names = program.module_call_graph[0].signature.forward_arg_names
    spec = program.call_spec.in_spec
    positional = len(Structure.nest(spec)[0])
    names = names or [f"input_{k}" for k in range(positional)]
    inputs = _structure_of(spec, names)
    guards = program._guards_code
    with _explained():
        program = program.run_decompositions(decompositions())

    # The file does not keep the names of its dimensions, so each is named for where it first is.
    symbols: dict[Any, tuple[str, Range]] = {}
    for name, node in zip(inputs.names(), user_inputs(program), strict=True):
        for axis, extent in enumerate(getattr(traced_value(node), "shape", ())):
            for symbol in extent.node.expr.free_symbols if type(extent) is torch.SymInt else ():
                if symbol not in symbols:
                    dim = f"{name}_{axis}"
                    exported = program.range_constraints[symbol]
                    symbols[symbol] = dim, _narrowed(dim, exported, ranges.get(dim))
    known = [name for name, _ in symbols.values()]
    for name in ranges.keys() - known:
        raise Error(f"{path} has no dimension '{name}'; it has: {', '.join(known) or 'none'}")
    _check_guards(guards, program, names, symbols)
    return Captured(program, inputs, positional, symbols)


def _check_guards(
    guards: list[str], program: Any, names: list[str], symbols: dict[Any, tuple[str, Range]]
) -> None:
    """With Dim.AUTO, a graph may hold for only some sizes of its range. Its guards say which."""
    examples = [traced_value(node) for node in user_inputs(program)]
    args, kwargs = pytree.tree_unflatten(examples, program.call_spec.in_spec)
    lists = {name[:-2]: args[k:] for k, name in enumerate(names) if name.endswith("_0")}
    inputs = lists | dict(zip(names, args, strict=False)) | kwargs
    for guard in guards:
        with _explained():
            # They are Python, which PyTorch too runs as it is.
            holds = eval(guard, {**SYMPY_INTERP, "L": inputs})
        if not isinstance(holds, torch.SymBool):
            continue
        free = list(holds.node.expr.free_symbols)
        for sizes in itertools.product(*(_sizes_in(symbols[symbol][1]) for symbol in free)):
            values = dict(zip(free, sizes, strict=True))
            if not holds.node.expr.subs(values):
                where = ", ".join(f"{symbols[key][0]}={size}" for key, size in values.items())
                raise Error(
                    f"the program was exported on the condition {guard}, which fails at {where}; "
                    "narrow the range with --dim, or export with explicit torch.export.Dim objects"
                )


def _sizes_in(bounds: Range) -> list[int]:
    low, high = bounds
    sizes = range(max(low, 2), max(low, 2) + _SIZES_TRIED)
    return [*sizes] if high is None else [*(size for size in sizes if size < high), high]


def _narrowed(name: str, exported: Any, wanted: tuple[int, int] | None) -> Range:
    # Export gives 2 as the least size of a dimension that may well be 1.
    low = int(exported.lower) if exported.lower > 2 else 1
    high = int(exported.upper) if exported.upper.is_Integer else None
    if wanted is None:
        return low, high
    if wanted[0] < low or (high is not None and wanted[1] > high):
        raise Error(
            f"dimension '{name}' was exported for {low}..{high or ''}, so it cannot have the range "
            f"{wanted[0]}..{wanted[1]}; export the model again"
        )
    return wanted


def _bind(
    module: torch.nn.Module, examples: Any
) -> tuple[list[str], tuple[Any, ...], dict[str, Any]]:
    """The names of the positional arguments, those arguments, and the others by name."""
    if isinstance(examples, torch.Tensor):
        examples = (examples,)
    if not isinstance(examples, tuple | list | Mapping):
        raise Error(
            "a module needs example_inputs: a tuple of its arguments, or a dict of them by name, "
            f"not {type(examples)}"
        )
    signature = inspect.signature(module.forward)
    try:
        args, kwargs = ((), examples) if isinstance(examples, Mapping) else (examples, {})
        bound = signature.bind(*args, **kwargs)
    except TypeError as error:
        raise Error(f"the example inputs do not fit forward{signature}: {error}") from error
    names = []
    for name, value in bound.arguments.items():
        is_list = signature.parameters[name].kind == inspect.Parameter.VAR_POSITIONAL
        names += [f"{name}_{k}" for k in range(len(value))] if is_list else [name]
    return names, bound.args, bound.kwargs


def _structure_of(spec: pytree.TreeSpec, names: list[str]) -> Structure:
    args, kwargs = Structure.nest(spec)
    return Structure(dict(zip(names, args, strict=False)) | kwargs)


def _check_axes(examples: Mapping[str, Any], ranges: Ranges, dynamic_axes: DynamicAxes) -> None:
    tensors = [name for name, value in examples.items() if isinstance(value, torch.Tensor)]
    for name, axes in dynamic_axes.items():
        if name not in tensors:
            raise Error(f"dynamic_axes names '{name}', but the inputs are: {', '.join(tensors)}")
        rank = examples[name].dim()
        for axis, dim in axes.items():
            if axis not in range(-rank, rank):
                raise Error(f"input '{name}' has rank {rank}, and so no axis {axis}")
            if dim not in ranges:
                raise Error(f"dimension '{dim}' needs a range, as in dims={{'{dim}': (1, 32)}}")


def _stand_in(
    example: torch.Tensor, ranges: Mapping[int, tuple[int, int]], on_meta: bool
) -> torch.Tensor:
    """Export would bake in an example's strides, its aliases, and any extent of 1."""
    shape = list(example.shape)
    for axis, (low, high) in ranges.items():
        shape[axis] = min(max(low, 2, min(high - 1, _PLAIN_SIZE)), high)
    return torch.empty(shape, dtype=example.dtype, device="meta" if on_meta else example.device)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # PyTorch warns of its own use of this class, each time that it copies a program.
            warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)
            yield
    except Exception as error:
        cause = str(error).strip()
        way_out = 'Or use torch.compile(module, backend="frit"), which runs such code in eager.'
        if isinstance(error, GuardOnDataDependentSymNode):
            cause = "it branches on a tensor's data, or takes a size from it"
            way_out = f"Compute both sides and choose with torch.where. {way_out}"
        elif "Constraints violated" in cause:
            way_out = "Change `dims` to sizes for which the module's code takes one path."
        message = f"torch.export cannot capture the module: {cause}{_user_line(error)}\n{way_out}"
        raise Error(message) from error


def _user_line(error: Exception) -> str:
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        is_own = any(path.is_relative_to(folder) for folder in _OWN_FOLDERS)
        if not is_own and path.name != "contextlib.py" and "<eval_with_key>" not in path.name:
            return f"\n  at {frame.filename}:{frame.lineno}: {frame.line}"
    return ""
