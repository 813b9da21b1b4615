"""The ops that ONNX Runtime's exporters write for a decoder, against ONNX Runtime."""

import numpy as np
import pytest

from onnx_models import assert_like_oracle, cuda_if_full, parse, random_floats

ANGLES = np.outer(np.arange(32), 0.7 ** np.arange(8)).astype(np.float32)
TABLES = {"cosines": np.cos(ANGLES), "sines": np.sin(ANGLES)}


def grouped_attention(attributes, is_packed):
    tables = ", cosines, sines" if "do_rotary" in attributes else ""
    return parse(
        f"""(float[batch, seq, 128] x, int64[batch, total] mask, float[batch, 2, past, 16] keys,
             float[batch, 2, past, 16] values) => (y, all_keys, all_values) {{
          q, k, v = Split<axis = 2>(x, widths)
          lengths = ReduceSum<keepdims = 0>(mask, second)
          last = Sub(lengths, one)
          places = Cast<to = 6>(last)
          shape = Shape(mask)
          length = Gather(shape, one)
          count = Cast<to = 6>(length)
          y, all_keys, all_values = com.microsoft.GroupQueryAttention
              <num_heads = 4, kv_num_heads = 2 {attributes}>
              ({'x, "", ""' if is_packed else "q, k, v"}, keys, values, places, count {tables})
        }}""",
        widths=[64, 32, 32],
        second=[1],
        one=1,
        **TABLES if tables else {},
    )


@cuda_if_full
@pytest.mark.parametrize(
    ("attributes", "is_packed"),
    [
        (", do_rotary = 1", False),
        pytest.param(", do_rotary = 1, rotary_interleaved = 1", True, marks=pytest.mark.full),
        pytest.param(", local_window_size = 3, scale = 0.5", False, marks=pytest.mark.full),
        pytest.param(", softcap = 2.0, smooth_softmax = 1", True, marks=pytest.mark.full),
    ],
)
def test_a_prompt_and_then_tokens(compile_model, attributes, is_packed):
    model = grouped_attention(attributes, is_packed)
    compiled = compile_model(model, dims={"batch": (1, 4), "seq": (1, 16), "past": (0, 16)})
    for batch, past, count in (2, 0, 7), (2, 7, 1), (1, 5, 4):
        inputs = {
            "x": random_floats(batch, count, 128),
            "mask": np.ones((batch, past + count), np.int64),
            "keys": random_floats(batch, 2, past, 16, seed=1),
            "values": random_floats(batch, 2, past, 16, seed=2),
        }
        assert_like_oracle(compiled, model, inputs)


@cuda_if_full
@pytest.mark.parametrize(
    ("shape", "attributes", "places"),
    [
        ((2, 5, 48), "", np.arange(10).reshape(2, 5)[:, ::-1]),
        ((2, 3, 5, 16), "<interleaved = 1>", np.array([4])),
        ((2, 5, 64), "<num_heads = 2, rotary_embedding_dim = 16>", np.arange(10).reshape(2, 5)),
    ],
)
def test_rotary_embedding(compile_model, shape, attributes, places):
    model = parse(
        f"""(float{list(shape)} x, int64{list(places.shape)} places) => (y) {{
          y = com.microsoft.RotaryEmbedding{attributes}(x, places, cosines, sines)
        }}""",
        **TABLES,
    )
    inputs = {"x": random_floats(*shape), "places": places.copy()}
    assert_like_oracle(compile_model(model), model, inputs)
