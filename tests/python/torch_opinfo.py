"""Runs PyTorch's own samples of each op through the backend, with fallback off.

As a program it tries every op, or those that it is given, and prints what became of each:

    python tests/python/torch_opinfo.py float32|int64|gradients [OP...] [--seed N]
"""

import argparse
import random
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import frit
from opinfo_table import LACKING, PASSED, UNTRACED, WRONG

# Their values are whatever the memory held.
UNDEFINED = ("empty", "new_empty", "resize")

# Which of several equal values they give the index of is undefined.
PICKING = ("topk", "kthvalue", "median", "nanmedian")


# Gradients are those of float32.
DTYPES = {"float32": torch.float32, "int64": torch.int64, "gradients": torch.float32}


def ops_of(column):
    return {
        op.full_name: op
        for op in op_db
        if DTYPES[column] in op.supported_dtypes("cpu") and not op.name.startswith(UNDEFINED)
        if column != "gradients" or op.supports_autograd
    }


def choose_sample(op, column, seed):
    """One with several elements if there is any, since the others test little."""
    torch.manual_seed(seed)
    samples = list(op.sample_inputs("cpu", DTYPES[column], requires_grad=column == "gradients"))
    sizeable = [s for s in samples if not torch.is_tensor(s.input) or s.input.numel() > 1]
    return random.Random(f"{seed} {op.full_name}").choice(sizeable or samples)


def with_indices_followed(results, op, sample):
    """The values, and in place of the indices the elements that they point to."""
    values, indices = results
    others = sample.args if "median" in op.name else sample.args[1:]
    axis = others[0] if others else sample.kwargs.get("dim", -1)
    rows = indices if indices.dim() == sample.input.dim() else indices.unsqueeze(axis)
    return values, sample.input.gather(axis, rows).view(indices.shape)


def results_and_gradients(function, *tensors):
    """Of a seeded gradient for each result that has one."""
    results = [y for y in pytree.tree_leaves(function(*tensors)) if getattr(y, "grad_fn", None)]
    generator = torch.Generator().manual_seed(1)
    given = [torch.randn(y.shape, generator=generator, dtype=y.dtype) for y in results]
    inputs = [x for x in tensors if x.requires_grad]
    return results, results and torch.autograd.grad(results, inputs, given, materialize_grads=True)


def outcome_of(op, column, seed=0):
    """One of the four outcomes, and its cause."""
    sample = choose_sample(op, column, seed)
    leaves, spec = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [place for place, leaf in enumerate(leaves) if torch.is_tensor(leaf)]

    def function(*tensors):
        given = dict(zip(places, tensors))  # noqa: B905 (Dynamo traces this.)
        x, args, kwargs = spec.unflatten([given.get(k, leaf) for k, leaf in enumerate(leaves)])
        return op.op(x, *args, **kwargs)

    def run(called):
        tensors = [leaves[place].clone() for place in places]
        return (
            results_and_gradients(called, *tensors) if column == "gradients" else called(*tensors)
        )

    torch.compiler.reset()
    compiled = torch.compile(function, backend="frit", fullgraph=True, options={"fallback": False})
    try:
        actual = run(compiled)
    except frit.Error as error:
        return LACKING if "Frit lacks" in str(error) else WRONG, str(error)
    except torch._dynamo.exc.BackendCompilerFailed as error:
        return WRONG, str(error)
    except torch._dynamo.exc.TorchDynamoException as error:
        return UNTRACED, str(error)
    try:
        expected = run(function)
        if op.name in PICKING and column != "gradients" and not torch.is_tensor(expected):
            actual, expected = (with_indices_followed(x, op, sample) for x in (actual, expected))
        torch.testing.assert_close(actual, expected, equal_nan=True, rtol=1e-4, atol=1e-4)
    except AssertionError as error:
        return WRONG, str(error)
    return PASSED, ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("column", choices=DTYPES)
    parser.add_argument("ops", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    ops = ops_of(arguments.column)
    for name in arguments.ops or ops:
        outcome, cause = outcome_of(ops[name], arguments.column, arguments.seed)
        print(name, outcome, " ".join(cause.split())[:300], sep="\t", flush=True)
