"""Has torch.export capture a module, or reads a program that it captured before."""

import functools
import gc
import inspect
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import sympy
import torch
from torch.export.graph_signature import InputKind
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, free_unbacked_symbols
from torch.utils import _pytree as pytree

from frit._native import Error
from frit._torch.decompositions import decompositions
from frit._torch.dims import LARGEST_SIZE, Range
from frit._torch.equivalence import ValueNumbers
from frit._torch.guards import (
    Guard,
    Unproved,
    counterexample,
    guards_of_code,
    proving_for_export,
    recorded_guards,
    user_line,
)
from frit._torch.ops.recurrent import keeping_layers_whole
from frit._torch.resampling import resampling_as_in_eager
from frit._torch.script import ONLY_ENTRY
from frit._torch.shape_functions import mended_shape_functions
from frit._torch.shardings import sharded_decompositions, with_shardings
from frit._torch.structure import Structure
from frit._torch.translate import depends_on_data, traced_value

Ranges = Mapping[str, tuple[int, int]]
DynamicAxes = Mapping[str, Mapping[int, str]]
Symbols = dict[Any, tuple[str, Range]]

# Dimensions that are fixed, each with its size, in the order of their names.
Sizes = tuple[tuple[str, int], ...]

# A size to trace with. Export would bake in a small one as soon as a slice left one element of it.
_PLAIN_SIZE = 13

# PyTorch takes sizes, and those that follow from them, to be at least 2. Up to this size, one at
# which a guard fails gets a trace of its own.
_LARGEST_SPECIAL_SIZE = 4

_CHANGE_DIMS = "Change `dims` to sizes for which the module's code takes one path."


@dataclass
class Captured:
    """A program, with the names and ranges that its artifact gets.

    It is right wherever its `guards` hold. For the other sizes there are `specializations`, of
    which a call takes the first that it matches.
    """

    program: torch.export.ExportedProgram
    inputs: Structure
    positional: int
    symbols: Symbols
    guards: list[Guard]
    specializations: dict[Sizes, "Captured"] = field(default_factory=dict)
    # What export said by default, if the program was traced in its size-oblivious mode.
    refusal: Exception | None = None


def text_of_sizes(sizes: Sizes) -> str:
    return ",".join(f"{dim}={size}" for dim, size in sizes)


def symbol_values(captured: Captured, sizes: Sizes) -> dict[Any, Any]:
    """For each symbol, its size if that is fixed, and else one symbol that all traces share."""
    fixed = {dim: low for dim, (low, high) in captured.symbols.values() if low == high} | dict(
        sizes
    )
    return {
        key: sympy.Integer(fixed[dim])
        if dim in fixed
        else sympy.Symbol(dim, integer=True, positive=True)
        for key, (dim, _) in captured.symbols.items()
    }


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
    of_axes = _ranges_of_axes(ranges, dynamic_axes)
    entries = {
        entry: _capture_module(module, examples[entry], of_axes, dynamic_axes.get(entry, {}))
        for entry, module in modules.items()
    }
    if not any(map(_has_data_sizes, entries.values())):
        for dim in ranges.keys() - of_axes.keys():
            raise Error(f"dims has '{dim}', which dynamic_axes gives to no axis of an input")
    return entries


def named_inputs(modules: Any, sample: Any) -> list[dict[str, torch.Tensor]]:
    """For each call in a sample that has the form of the examples, or is a dict of tensors."""
    is_by_name = isinstance(sample, Mapping) and all(hasattr(x, "shape") for x in sample.values())
    if is_by_name and not (isinstance(modules, Mapping) and sample.keys() <= modules.keys()):
        return [dict(sample)]
    if isinstance(modules, Mapping):
        if not isinstance(sample, Mapping) or not sample.keys() <= modules.keys():
            raise Error(f"it must be a dict with inputs for some of: {', '.join(modules)}")
        return [x for entry in sample for x in named_inputs(modules[entry], sample[entry])]
    names, args, kwargs = _bind(modules, (sample,) if hasattr(sample, "shape") else sample)
    leaves, spec = pytree.tree_flatten((args, kwargs))
    named = zip(_structure_of(spec, names).names(), leaves, strict=True)
    return [{name: value for name, value in named if hasattr(value, "shape")}]


def _has_data_sizes(captured: Captured) -> bool:
    return any(map(depends_on_data, captured.program.graph.nodes))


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


def _ranges_of_axes(ranges: Ranges, dynamic_axes: Mapping[str, DynamicAxes]) -> Ranges:
    """The others bound sizes that the data decide."""
    inputs = [axes for entry in dynamic_axes.values() for axes in entry.values()]
    for axes in inputs:
        if not isinstance(axes, Mapping):
            raise Error(f"dynamic_axes must give each input a dict such as {{0: 'n'}}, not {axes}")
    used = {dim for axes in inputs for dim in axes.values()}
    ranges = {dim: ranges[dim] for dim in ranges if dim in used}
    for dim, (low, high) in ranges.items():
        if not dim.isidentifier() or not 1 <= low <= high:
            raise Error(
                f"dimension '{dim}' of {low}..{high} needs a name that is an identifier, and a "
                "range with 1 <= min <= max"
            )
    return ranges


def capture_one_path(
    module: torch.nn.Module, examples: Any, ranges: Ranges, dynamic_axes: DynamicAxes
) -> Captured:
    """For a module that is known to compute the same whichever path its sizes take."""
    with _collecting_nothing(), _explained():
        return _decomposed(_trace(module, examples, ranges, dynamic_axes))


def _capture_module(
    module: torch.nn.Module, examples: Any, ranges: Ranges, dynamic_axes: DynamicAxes
) -> Captured:
    """Traces it again at each small size for which the general trace took too much for granted."""

    @functools.cache
    def trace(sizes: Sizes) -> Captured:
        fixed = {dim: (size, size) for dim, size in sizes}
        with _explained(sizes):
            return _trace(module, examples, {**ranges, **fixed}, dynamic_axes)

    @functools.cache
    def decompose(sizes: Sizes) -> Captured:
        with _explained(sizes):
            return _decomposed(trace(sizes))

    with _collecting_nothing():
        general = decompose(())
        special = _all_special_sizes(lambda sizes: trace(sizes) if sizes else general)
        # Two traces that have the same ops still differ if a decomposition of one branches.
        of_ops = [x for x in general.guards[len(trace(()).guards) :] if x.decides_values]
        if _special_sizes(replace(general, guards=of_ops)) or not all(
            _is_same_path(trace(()), trace(sizes), sizes) for sizes in special
        ):
            general.specializations = {x: decompose(x) for x in _all_special_sizes(decompose)}
    return general


def _all_special_sizes(captured_at: Callable[[Sizes], Captured]) -> list[Sizes]:
    """Those that fix the most dimensions come first."""
    found: list[Sizes] = [()]
    for sizes in found:  # It grows meanwhile.
        further = (tuple(sorted([*sizes, size])) for size in _special_sizes(captured_at(sizes)))
        found += [x for x in further if x not in found]
    return sorted(found[1:], key=len, reverse=True)


def _special_sizes(captured: Captured) -> dict[tuple[str, int], Guard]:
    """The least sizes of its dimensions, without which all guards hold, each with its cause."""
    box = {key: (low, high or LARGEST_SIZE) for key, (_, (low, high)) in captured.symbols.items()}
    names = {key: name for key, (name, _) in captured.symbols.items()}
    special: dict[tuple[str, int], Guard] = {}
    for guard in captured.guards:
        where = ""
        try:
            while sizes := counterexample(guard, box):
                where = where or ", ".join(f"{names[key]}={size}" for key, size in sizes.items())
                key = min(sizes, key=sizes.__getitem__)
                if sizes[key] > _LARGEST_SPECIAL_SIZE:
                    raise _refusal(guard, captured.symbols, f"fails at {where}")
                special |= {(names[key], k): guard for k in range(sizes[key], box[key][0] - 1, -1)}
                box[key] = sizes[key] + 1, box[key][1]
        except Unproved:
            raise _refusal(
                guard, captured.symbols, "cannot be proved for so wide a range"
            ) from None
    return special


def _refusal(guard: Guard, symbols: Symbols, problem: str) -> Error:
    names = {key: sympy.Symbol(name) for key, (name, _) in symbols.items()}
    condition = replace(guard, expression=guard.expression.xreplace(names))
    return Error(
        f"the program was traced on the condition {condition}, which {problem}{guard.source}\n"
        "Narrow the range, with `dims` or --dim, to sizes for which the code takes one path."
    )


def _is_same_path(general: Captured, special: Captured, sizes: Sizes) -> bool:
    numbers = ValueNumbers()
    ours, theirs = (
        numbers.of_program(x.program, symbol_values(x, sizes)) for x in (general, special)
    )
    return ours == theirs


def _trace(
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
    export = functools.partial(
        torch.export.export, module, args, kwargs, dynamic_shapes=shapes if symbolic else None
    )
    refusal = None
    try:
        with _tracing(is_oblivious=False) as guards, proving_for_export(ranges):
            program = export()
    except torch._dynamo.exc.UserError as error:
        # By default, export refuses a range in which a derived size, such as n - 1, can be 1.
        refusal = error
        with _tracing(is_oblivious=True) as guards, proving_for_export(ranges):
            program = export()

    nodes = dict(zip(examples, user_inputs(program), strict=True))
    symbols: Symbols = {
        traced_value(nodes[name]).shape[axis].node.expr: (dim, ranges[dim])
        for name, axes in dynamic_axes.items()
        for axis, dim in axes.items()
        if dim in symbolic
    }
    return Captured(program, inputs, len(args), symbols, guards, refusal=refusal)


def _decomposed(captured: Captured) -> Captured:
    """Functional, and in the ops that have translators."""
    with _tracing(is_oblivious=captured.refusal is not None) as guards:
        table = decompositions() | sharded_decompositions(captured.program)
        program = captured.program.run_decompositions(table)
    # That mode turns a size that it cannot decide into one that seems to depend on data.
    if captured.refusal and free_unbacked_symbols(list(program.range_constraints)):
        raise captured.refusal
    return replace(captured, program=program, guards=captured.guards + guards)


@contextmanager
def _tracing(is_oblivious: bool) -> Iterator[list[Guard]]:
    with (
        torch.no_grad(),
        torch.fx.experimental._config.patch(backed_size_oblivious=is_oblivious),
        resampling_as_in_eager(),
        keeping_layers_whole(),
        mended_shape_functions(),
        with_shardings(),
        recorded_guards() as guards,
    ):
        yield guards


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
    with _explained():
        captured = _decomposed(Captured(program, inputs, positional, {}, []))
        examples = [traced_value(node) for node in user_inputs(captured.program)]
        args, kwargs = pytree.tree_unflatten(examples, spec)
        lists = {name[:-2]: args[k:] for k, name in enumerate(names) if name.endswith("_0")}
        named = lists | dict(zip(names, args, strict=False)) | kwargs
        # With Dim.AUTO, a graph may hold for only some sizes of its range. These say which.
        for code in program._guards_code:
            captured.guards += guards_of_code(code, named)

    # The file does not keep the names of its dimensions, so each is named for where it first is.
    symbols = captured.symbols
    for name, example in zip(inputs.names(), examples, strict=True):
        for axis, extent in enumerate(getattr(example, "shape", ())):
            for symbol in extent.node.expr.free_symbols if type(extent) is torch.SymInt else ():
                if symbol not in symbols:
                    dim = f"{name}_{axis}"
                    exported = program.range_constraints.get(symbol)
                    exported = exported or captured.program.range_constraints[symbol]
                    symbols[symbol] = dim, _narrowed(dim, exported, ranges.get(dim))
    known = [name for name, _ in symbols.values()]
    for name in () if _has_data_sizes(captured) else ranges.keys() - known:
        raise Error(f"{path} has no dimension '{name}'; it has: {', '.join(known) or 'none'}")

    # A file cannot be traced again, so a size of 1 that needs that is left out, or refused.
    for (dim, size), guard in _special_sizes(captured).items():
        if size > 1 or dim in ranges:
            raise _refusal(guard, symbols, f"fails at {dim}={size}")
        symbols |= {
            key: (dim, (2, high)) for key, (name, (_, high)) in symbols.items() if name == dim
        }
    return captured


def _narrowed(name: str, exported: Any, wanted: tuple[int, int] | None) -> Range:
    low = max(int(exported.lower), 1)
    high = int(exported.upper) if exported.upper.is_Integer else None
    if wanted is None:
        return low, high
    if wanted[0] < low or (high is not None and wanted[1] > high):
        raise Error(
            f"dimension '{name}' was exported for {low}..{high or ''}, so it cannot have the range "
            f"{wanted[0]}..{wanted[1]}; export the model again, with torch.export.Dim(name, "
            f"min={wanted[0]}, max={wanted[1]})"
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
def _explained(sizes: Sizes = ()) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # PyTorch warns of its own use of this class, each time that it copies a program.
            warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)
            # And of what its own recurrent layers do.
            warnings.filterwarnings("ignore", r"The tensor attributes \S+\._flat_weights")
            yield
    except Error:
        raise
    except Exception as error:
        cause = str(error).strip()
        way_out = 'Or use torch.compile(module, backend="frit"), which runs such code in eager.'
        if isinstance(error, GuardOnDataDependentSymNode):
            cause = f"it asks for {error.cond}, which a tensor's data decide"
            way_out = (
                "Use torch.cond, torch.while_loop or torch.where, or say what always holds of a "
                f"size with torch._check. {way_out}"
            )
        elif "compiled_fn to be GraphModule" in cause:
            cause = "it mutates a tensor that shares memory with another that it holds"
        elif sizes or "Constraints violated" in cause:
            way_out = _CHANGE_DIMS
        line = user_line(reversed(list(traceback.walk_tb(error.__traceback__))))
        where = f" at {text_of_sizes(sizes)}" if sizes else ""
        message = f"torch.export cannot capture the module{where}: {cause}{line}\n{way_out}"
        raise Error(message) from error
