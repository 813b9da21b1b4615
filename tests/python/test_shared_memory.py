"""Each CUDA kernel fits every card that its code can run on.

The planner's own tests check the tensor-core templates at many more shapes, with no compiling.
"""

import json
import math

import pytest

import harness

# What a block can have on sm_86, sm_89 and sm_120.
SMALL_CARD = 99 * 1024


def attention(queries, depth, element):
    return f"""frit 1
        entry main {{
          %q = input {element}[8, {queries}, {depth}] name="q"
          %keys = input {element}[4096, {depth}] name="keys"
          %k = reindex(%keys) {element}[8, 4096, {depth}] indices=[$1, $2]
          %y = attention(%q, %k, %k) scale=0.1 causal=0 masked_rows="nan"
          output y = %y
        }}"""


def all_of(key, value):
    if isinstance(value, dict):
        return ([value[key]] if key in value else []) + all_of(key, list(value.values()))
    return [x for item in value for x in all_of(key, item)] if isinstance(value, list) else []


@pytest.mark.parametrize(
    ("architecture", "queries", "depth", "element"),
    [
        ("sm_80", 8, 256, "bf16"),
        pytest.param("sm_120", 8, 128, "f16", marks=pytest.mark.full),
        pytest.param("sm_120", 1, 256, "bf16", marks=pytest.mark.full),
        pytest.param("sm_89", 4, 128, "f32", marks=pytest.mark.full),
        pytest.param("sm_90", 64, 256, "f32", marks=pytest.mark.full),
    ],
)
def test_attention_fits_a_small_card(tmp_path, architecture, queries, depth, element):
    (tmp_path / "model.frit").write_text(attention(queries, depth, element))
    flags = ["--target", "cuda", "--arch", architecture, "--precision", "tf32"]
    harness.run_frit("compile", tmp_path / "model.frit", *flags, "-o", tmp_path / "out")
    sizes = all_of("shared_bytes", json.loads((tmp_path / "out" / "plan.json").read_text()))
    assert 0 < max(sizes) <= SMALL_CARD


# The widest types, at the most that a block takes by itself and beyond.
LOOP_NESTS = [
    ("f64[300, 8192]", "softmax(%x)"),
    ("f64[2, 32768]", "layer_norm(%x) epsilon=1e-5"),
    ("i64[100000, 5]", 'reduce(%x) combine="add"'),
    ("f64[3, 1000000]", 'reduce(%x) combine="maximum"'),
    ("i64[4, 8192]", 'scan(%x) combine="add"'),
    ("f64[1, 1000000]", 'scan(%x) combine="add"'),
    ("f64[4, 8192]", "argsort(%x) descending=0"),
    ("f32[1, 10000]", "argsort(%x) descending=1"),
    ("f64[1024, 1024]", "matmul(%x, %x)"),
    ("f64[2, 512, 256]", 'attention(%x, %x, %x) scale=0.1 causal=0 masked_rows="nan"'),
]


@pytest.mark.full
@pytest.mark.parametrize("architecture", ["sm_80", "sm_86", "sm_89", "sm_90", "sm_90a", "sm_120"])
def test_loop_nests_fit(tmp_path, architecture):
    """What these ask for is known only once Halide has lowered them."""
    lines = [
        f'%x{n} = input {port} name="x{n}"\n%y{n} = {op.replace("%x", f"%x{n}")}'
        for n, (port, op) in enumerate(LOOP_NESTS)
    ]
    lines += [f"output y{n} = %y{n}" for n in range(len(LOOP_NESTS))]
    (tmp_path / "model.frit").write_text("\n".join(["frit 1", "entry main {", *lines, "}"]))
    flags = ["--target", "cuda", "--arch", architecture, "-o", tmp_path / "out"]
    environment = harness.shim_compile_environment()
    harness.run_frit("compile", tmp_path / "model.frit", *flags, environment=environment)
    plan = json.loads((tmp_path / "out" / "plan.json").read_text())
    most_bytes = 227 * 1024 if architecture == "sm_90a" else SMALL_CARD
    assert 0 < max(all_of("shared_bytes", plan)) <= most_bytes
    assert max(map(math.prod, all_of("threads", plan))) <= 1024
