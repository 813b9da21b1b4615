"""Launches that do not need each other, side by side in a call's CUDA graph."""

import pytest

pytestmark = pytest.mark.parametrize("target", ["cuda"])

# Twice over: two branches of two products each, and a product that joins them.
BLOCK = """
  %a# = matmul(%x@, %u)
  %b# = matmul(%a#, %v)
  %c# = matmul(%x@, %v)
  %d# = matmul(%c#, %u)
  %x# = matmul(%b#, %d#)"""
MODEL = f"""frit 1
entry main {{
  %x0 = input f32[4, 4] name="x"
  %u = input f32[4, 4] name="u"
  %v = input f32[4, 4] name="v"
  {"".join(BLOCK.replace("#", str(n + 1)).replace("@", str(n)) for n in range(2))}
  %y = softmax(%x2)
  %z = matmul(%y, %u)
  output z = %z
}}
"""

# The first call launches each kernel in order, and later ones are the graph.
CALLS = """
import sys, numpy, frit
model = frit.load(sys.argv[1])
x, u, v, other = numpy.random.default_rng(0).normal(0, 0.5, (4, 4, 4)).astype("float32")
first = model.run({"x": x, "u": u, "v": v})["z"]
for _ in range(3):
    assert (model.run({"x": other, "u": u, "v": v})["z"] != first).any()
    assert (model.run({"x": x, "u": u, "v": v})["z"] == first).all()
"""


def test_branches_wait_only_for_what_they_need_and_give_the_same_bits(compile_model):
    artifact = compile_model(MODEL, no_fuse=True)
    after = [c["after"] for c in artifact.plan["program"]["entries"][0]["sequence"]["commands"]]
    assert after[:10] == [[], [0], [], [2], [3, 1], [4], [5], [4], [7], [8, 6]]
    artifact.run_script(CALLS)
