"""What a trace took to be true of its sizes, and the proof of that over their ranges.

PyTorch takes a dynamic size to be at least 2, and keeps no guard that follows from this. Nor does
export check a guard that has several sizes. So the guards are noted here as they are evaluated.
"""

import ast
import contextlib
import functools
import itertools
import linecache
import math
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any
from unittest import mock

import sympy
import torch
from torch.export import _trace
from torch.fx.experimental import symbolic_shapes
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, ShapeEnv, sym_and, sym_or
from torch.utils._sympy.functions import Max, Mod, PythonMod
from torch.utils._sympy.printers import PythonPrinter
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

# The least and the greatest value of each symbol.
Box = Mapping[Any, tuple[int, int]]

_TORCH = f"{Path(torch.__file__).parent}/"

# These only pass a question on.
_MESSENGERS = (
    __file__,
    _TORCH + "__init__.py",
    *(
        f"{_TORCH}fx/experimental/{name}.py"
        for name in ("recording", "sym_node", "symbolic_shapes")
    ),
)

# What these ask decides strides, or picks among ways to the same values. So does a broadcast's
# question whether an extent is 1, where the extent beside it is the same.
_LAYOUT_FILES = ("_prims_common/", "_prims/", "_subclasses/fake_tensor.py", "_subclasses/meta_")
_LAYOUT_FUNCTIONS = ("_reshape_view_helper", "_view_unbacked_meta", "_view_meta", "should_fold")
_BROADCASTS = (
    "_broadcast_shapes",
    "_maybe_broadcast",
    "infer_size",
    "make_fast_binary_impl",
    "expand",
)

# These work out an op's shapes, and no value.
_SHAPE_FILES = ("_subclasses/", "_meta_registrations.py")

# A box of no more sizes than this is tried size by size, and a proof may take this many boxes.
_SMALL_BOX = 1024
_MOST_BOXES = 4096


@dataclass(frozen=True)
class Guard:
    """A graph is right only for sizes at which `expression` has the value `answer`."""

    expression: Any
    answer: Any
    source: str  # Where it was asked, for a message.
    decides_values: bool = True

    def __str__(self) -> str:
        text = str(PythonPrinter().doprint(self.expression))
        if isinstance(self.answer, bool):
            return text if self.answer else f"not ({text})"
        return f"{text} == {self.answer}"


@contextlib.contextmanager
def recorded_guards() -> Iterator[list[Guard]]:
    """A list that holds, once the block ends, those that were evaluated in it and that matter."""
    asked: dict[tuple[Any, Any, bool], tuple[ShapeEnv, str]] = {}

    def note(node: Any, answer: Any) -> Any:
        if answer is not None and node.expr.free_symbols:
            value = bool(answer) if node.is_bool() else node.pytype(answer)
            if asker := _asker_that_matters(node.expr, value):
                decides_values = not _file_of(asker).startswith(_SHAPE_FILES)
                if (key := (node.expr, value, decides_values)) not in asked:
                    asked[key] = node.shape_env, _line_in_module(asker)
        return answer

    evaluate = ShapeEnv.evaluate_sym_node
    deduce = symbolic_shapes._static_eval_sym_bool
    assume = symbolic_shapes._guard_or

    def noting_evaluate(facts: ShapeEnv, node: Any, *arguments: Any, **named: Any) -> Any:
        return note(node, evaluate(facts, node, *arguments, **named))

    def noting_assume(question: Any, default: bool) -> Any:
        """Where PyTorch cannot tell, it takes an extent not to be 1."""
        answer = assume(question, default)
        is_of_one = isinstance(question, torch.SymBool) and _asks_for_one(question.node.expr)
        return note(question.node, answer) if is_of_one else answer

    guards: list[Guard] = []
    with (
        mock.patch.object(ShapeEnv, "evaluate_sym_node", noting_evaluate),
        mock.patch.multiple(
            symbolic_shapes,
            _static_eval_sym_bool=lambda question: note(question.node, deduce(question)),
            _guard_or=noting_assume,
        ),
    ):
        yield guards
    # By now PyTorch knows which symbols stand for one size.
    guards += (
        Guard(facts.replace(expression), answer, source, decides_values)
        for (expression, answer, decides_values), (facts, source) in asked.items()
    )


def _line_in_module(asker: FrameType) -> str:
    """Only what export calls is the module's code."""
    frames = list(traceback.walk_stack(asker))
    depths = (k for k, (x, _) in enumerate(frames) if _file_of(x).startswith("export/"))
    return user_line(frames[: next(depths, 0)])


def _file_of(frame: FrameType) -> str:
    return frame.f_code.co_filename.removeprefix(_TORCH)


def _asks_for_one(expression: Any) -> bool:
    return isinstance(expression, sympy.Eq | sympy.Ne) and expression.rhs == 1


def _asker_that_matters(expression: Any, answer: Any) -> FrameType | None:
    """The frame that asks, unless another answer would change no shape and no value."""
    messengers = []
    for asker, _ in traceback.walk_stack(sys._getframe()):
        if asker.f_code.co_filename not in _MESSENGERS:
            break
        messengers.append(asker.f_code)
    if any(code.co_name == "expect_true" for code in messengers):
        return asker
    function = asker.f_code.co_qualname if asker.f_code.co_filename.startswith(_TORCH) else ""
    if _file_of(asker).startswith(_LAYOUT_FILES) or function.startswith(_LAYOUT_FUNCTIONS):
        return None
    # C++ calls a node's methods itself. Within an op, it compares strides and broadcasts.
    is_native = messengers[-1].co_filename.endswith("sym_node.py") and isinstance(answer, bool)
    is_in_op = _asks_for_one(expression) or not function.endswith("__torch_function__")
    finds_equal = isinstance(expression, sympy.Eq) and answer
    is_harmless = (is_native and is_in_op) or function.startswith(_BROADCASTS)
    return None if is_harmless and not finds_equal else asker


def user_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The first of these that is not in PyTorch, Frit or Python itself, as a line of a message."""
    own = (_TORCH, f"{Path(__file__).parents[1]}/", contextlib.__file__, "<")
    for frame, number in frames:
        if not (file := frame.f_code.co_filename).startswith(own):
            return f"\n  at {file}:{number}: {linecache.getline(file, number).strip()}"
    return ""


class _WithoutBranches(ast.NodeTransformer):
    """`and`, `or` and `not` would ask for the truth of their operands at one size."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        return ast.Call(ast.Name(type(node.op).__name__, ast.Load()), node.values, [])

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        is_not = isinstance(node.op, ast.Not)
        return ast.Call(ast.Name("Not", ast.Load()), [node.operand], []) if is_not else node


def guards_of_code(code: str, inputs: Mapping[str, Any]) -> list[Guard]:
    """Of one of a .pt2 file's guards. They are Python, which PyTorch too runs as it is."""
    names = SYMPY_INTERP | {
        "L": inputs,
        "And": sym_and,
        "Or": sym_or,
        "Not": torch.sym_not,
        "float": torch.sym_float,
        "int": torch.sym_int,
        "max": lambda *sizes: functools.reduce(torch.sym_max, sizes),
        "min": lambda *sizes: functools.reduce(torch.sym_min, sizes),
    }
    with recorded_guards() as guards:
        holds = eval(ast.unparse(_WithoutBranches().visit(ast.parse(code))), names)
    return [*guards, Guard(holds.node.expr, True, "")] if type(holds) is torch.SymBool else guards


class Unproved(Exception):
    """The range is too wide to tell whether a guard holds in all of it."""


def counterexample(guard: Guard, box: Box) -> dict[Any, int] | None:
    """Sizes in the box at which the guard fails, or None if it is proved for all of them.

    Interval arithmetic settles most boxes whole, and the others are halved.
    """
    symbols = sorted(guard.expression.free_symbols, key=str)
    if not symbols or not box.keys() >= set(symbols):  # Then it depends on data.
        return None
    code = f"lambda {', '.join(map(str, symbols))}: {PythonPrinter().doprint(guard.expression)}"
    value_at = eval(code, dict(SYMPY_INTERP))

    def fails(sizes: tuple[int, ...]) -> bool:
        try:
            return bool(value_at(*sizes) != guard.answer)
        except ZeroDivisionError:
            return True

    waiting = [[range(box[symbol][0], box[symbol][1] + 1) for symbol in symbols]]
    for _ in range(_MOST_BOXES):
        if not waiting:
            return None
        sides = waiting.pop()
        if math.prod(map(len, sides)) <= _SMALL_BOX:
            if found := next(filter(fails, itertools.product(*sides)), None):
                return dict(zip(symbols, found, strict=True))
        elif not _follows_from_bounds(guard, dict(zip(symbols, sides, strict=True))):
            k = max(range(len(sides)), key=lambda k: len(sides[k]))
            half = len(sides[k]) // 2
            waiting += (
                [*sides[:k], x, *sides[k + 1 :]] for x in (sides[k][half:], sides[k][:half])
            )
    raise Unproved


def _follows_from_bounds(guard: Guard, sides: Mapping[Any, range]) -> bool:
    ranges = {symbol: ValueRanges(side[0], side[-1]) for symbol, side in sides.items()}

    def settled(part: Any) -> Any:
        """As one of its operands, which may then cancel, if their bounds say which it is."""
        left, right = (bound_sympy(x, ranges) for x in part.args)
        if isinstance(part, Max):
            is_left, is_right = left.lower >= right.upper, right.lower >= left.upper
        else:
            is_left, is_right = left.lower >= 0 and left.upper < right.lower, False
        return part.args[0] if is_left else part.args[1] if is_right else part

    simpler = guard.expression.replace(
        lambda x: isinstance(x, Max | Mod | PythonMod) and len(x.args) == 2, settled
    )
    bounds = bound_sympy(simpler, ranges)
    return bool(bounds.is_singleton() and bounds.lower == sympy.sympify(guard.answer))


@contextlib.contextmanager
def proving_for_export(ranges: Mapping[str, tuple[int, int]]) -> Iterator[None]:
    """Export refuses a guard that it cannot prove, so it gets to judge only if Frit cannot."""
    judge = _trace.produce_guards_and_solve_constraints

    def prove(fake_mode: Any, **named: Any) -> None:
        if _all_hold(fake_mode.shape_env, ranges):
            fake_mode.shape_env.frozen = True
        else:
            judge(fake_mode=fake_mode, **named)

    with mock.patch.object(_trace, "produce_guards_and_solve_constraints", prove):
        yield


def _all_hold(facts: ShapeEnv, ranges: Mapping[str, tuple[int, int]]) -> bool:
    """From size 2 on, which is all that export's own guards speak of."""
    dims = {
        symbol: sympy.Symbol(name, integer=True, positive=True)
        for symbol, (source, *_) in facts.var_to_sources.items()
        if (name := facts.source_name_to_debug_name.get(source.name))
    }
    box = {dim: (max(ranges[dim.name][0], 2), ranges[dim.name][1]) for dim in dims.values()}
    conditions = {guard.expr.xreplace(dims) for guard in facts.guards} - {sympy.true}
    try:
        return all(
            x.free_symbols
            and x.free_symbols <= box.keys()
            and not counterexample(Guard(x, True, ""), box)
            for x in conditions
        )
    except Unproved:
        return False
