"""What the planner does for a GPU alone, which shows in what is read or launched."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import small_models
from test_kernels import error_of, normal, text

pytestmark = pytest.mark.parametrize("target", ["cuda"])


@pytest.mark.parametrize(
    ("architecture", "precision"),
    [
        ("sm_80", "f32"),
        pytest.param("sm_80", "f16", marks=pytest.mark.full),
        pytest.param("sm_90a", "f16", marks=pytest.mark.full),
    ],
)
def test_a_prompt_does_not_read_the_empty_part_of_a_cache(
    compile_model, tmp_path, architecture, precision
):
    source = text(
        f'%q = input {precision}[2, queries, 32] name="q"',
        f'%m = input {precision}[queries, 512] name="m"',
        f'%k = state {precision}[2, 512, 32] name="k" initial="weight"',
        f'%v = state {precision}[2, 512, 32] name="v" initial="weight"',
        f"%mask = reindex(%m) {precision}[2, queries, 512] indices=[$1, $2]",
        '%y = attention(%q, %k, %v, %mask) scale=0.125 causal=0 masked_rows="zero"',
        "output y = %y",
        "update k = %k",
        "update v = %v",
        dims="dim queries 1..200",
    )
    dtype, bound = (np.float32, 1e-5) if precision == "f32" else (np.float16, 2.0**-11)
    shapes = {"q": (2, 200, 32), "k": (2, 512, 32), "v": (2, 512, 32)}
    q, k, v = (x.astype(dtype) for x in normal(**shapes).values())
    k[:, 256:] = v[:, 256:] = np.nan
    model = compile_model(small_models.save(tmp_path, source, {"k": k, "v": v}), arch=architecture)

    for queries, earlier in [(1, 0), (20, 109), (33, 223), (200, 0)]:
        mask = np.triu(np.full((queries, 512), -np.inf, dtype), earlier + 1)
        seen = (q[:, :queries], k[:, :256], v[:, :256], mask[:, :256])
        expected = F.scaled_dot_product_attention(
            *(torch.from_numpy(x).double() for x in seen), scale=0.125
        )
        y = model.run({"q": q[:, :queries], "m": mask})["y"]
        assert error_of(y.astype(np.float64), expected.numpy()) < bound, queries
    assert not model.run({"q": q[:, :3], "m": np.full((3, 512), -np.inf, dtype)})["y"].any()
