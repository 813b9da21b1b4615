"""Each CUDA kernel fits every card that its code can run on."""

import json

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


def shared_bytes_in(value):
    if isinstance(value, dict):
        own = [value["shared_bytes"]] if "shared_bytes" in value else []
        return own + shared_bytes_in(list(value.values()))
    return [x for item in value for x in shared_bytes_in(item)] if isinstance(value, list) else []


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
    sizes = shared_bytes_in(json.loads((tmp_path / "out" / "plan.json").read_text()))
    assert 0 < max(sizes) <= SMALL_CARD
