"""`frit.transformers`, beside transformers' own `generate`."""

import numpy as np
import pytest
import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM

import frit
import frit.transformers
import harness

SLOW = pytest.mark.full
VOCABULARY = 96
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
}
ARCHITECTURES = {
    "llama": SIZES,
    "gpt2": {"vocab_size": VOCABULARY, "n_embd": 32, "n_layer": 2, "n_head": 2, "n_positions": 128},
    "qwen3": SIZES | {"head_dim": 16},
    "mistral": SIZES | {"sliding_window": 7},
    "gemma2": SIZES | {"head_dim": 8, "sliding_window": 7, "attn_logit_softcapping": 2.0},
    "gemma3_text": SIZES | {"head_dim": 8, "sliding_window": 7, "sliding_window_pattern": 2},
    "phi": SIZES,
    "phi3": SIZES,
    "mixtral": SIZES | {"num_local_experts": 4},
    "t5": {
        "vocab_size": VOCABULARY,
        "d_model": 32,
        "d_kv": 8,
        "d_ff": 64,
        "num_layers": 2,
        "num_heads": 4,
        "decoder_start_token_id": 0,
    },
}


def seeded(name, **others):
    torch.manual_seed(0)
    tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = AutoConfig.for_model(name, **ARCHITECTURES[name] | tokens | others)
    kind = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    model = kind.from_config(config, attn_implementation="eager").eval()
    for key, parameter in model.named_parameters():
        scale = 0.2 if parameter.dim() == 1 else 1.5 / parameter.shape[-1] ** 0.5
        # A tied table would make each token the likeliest to follow itself.
        scale /= (
            30 if config.tie_word_embeddings and ("embed_tokens" in key or "shared" in key) else 1
        )
        parameter.data = torch.randn_like(parameter) * scale + ("norm" in key or ".ln" in key)
    return model


def padded(*lengths, side="left"):
    generator = torch.Generator().manual_seed(1)
    rows = [torch.randint(3, VOCABULARY, (length,), generator=generator) for length in lengths]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side=side)
    return {"input_ids": ids, "attention_mask": (ids != 0).long()}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    model, folder = seeded("llama"), tmp_path_factory.mktemp("llama") / "out"
    frit.transformers.compile(model, batch=(1, 4), context=64, cache=160, output=folder)
    return model, frit.transformers.load(folder)


def test_generating(llama):
    model, llm = llama
    inputs = padded(17, 1, 6)
    greedy = model.generate(**inputs, max_new_tokens=20)
    for options in [
        {},
        {"max_new_tokens": 20, "eos_token_id": greedy[:2, 22].tolist()},
        {"max_length": 30, "repetition_penalty": 1.7},
        {"max_new_tokens": 9, "min_new_tokens": 7, "eos_token_id": int(greedy[0, 18])},
        {
            "max_new_tokens": 9,
            "do_sample": True,
            "top_k": 1,
            "suppress_tokens": [int(greedy[1, 17])],
        },
    ]:
        assert (
            llm.generate(**inputs, **options).tolist()
            == model.generate(**inputs, **options).tolist()
        )

    with pytest.raises(frit.Error, match="0 free pages of its 10"):
        llm.generate(**inputs, max_new_tokens=47, eos_token_id=[])
    for options, message in [
        ({"num_beams": 2}, "does not honour num_beams=2"),
        ({"max_new_token": 2}, "does not honour max_new_token=2"),
        ({"do_sample": True, "temperature": 0}, "temperature must be above 0"),
        ({"max_new_tokens": 60, "eos_token_id": []}, "65 tokens, .* a context of 64"),
    ]:
        with pytest.raises(frit.Error, match=message):
            llm.generate(**padded(17), **options)
    assert llm.free_tokens == 160


@SLOW
def test_more_rows_than_a_batch_and_a_streamer(llama):
    model, llm = llama
    inputs = padded(3, 9, 4, 4, 1, 8)
    assert torch.equal(llm.generate(**inputs), model.generate(**inputs))

    class Streamer(list):
        def put(self, tokens):
            self.append(tokens.tolist())

        def end(self):
            self.append("end")

    ours, theirs = Streamer(), Streamer()
    for each, streamer in (llm, ours), (model, theirs):
        each.generate(**padded(5), max_new_tokens=4, streamer=streamer)
    assert ours == theirs


@SLOW
@pytest.mark.parametrize("options", [{"temperature": 0.7, "top_k": 5}, {"top_k": 0, "top_p": 0.6}])
def test_samples_follow_the_distribution(llama, options):
    model, llm = llama
    options |= {"do_sample": True, "max_new_tokens": 1, "repetition_penalty": 1.3}
    prompt = padded(19)["input_ids"]
    scores = model.generate(
        prompt, **options, output_scores=True, return_dict_in_generate=True
    ).scores
    wanted = scores[0][0].softmax(0)
    drawn = llm.generate(prompt.expand(1000, -1), **options, num_return_sequences=4, seed=5)[:, -1]
    shares = torch.bincount(drawn, minlength=VOCABULARY) / len(drawn)
    assert (shares[wanted == 0] == 0).all() and (shares - wanted).abs().max() < 0.03
    first, again, other = (
        llm.generate(prompt, **options | {"max_new_tokens": 20}, seed=k) for k in (1, 1, 2)
    )
    assert torch.equal(first, again) and not torch.equal(first, other)


@SLOW
def test_conversations_join_fork_and_survive_refusals(llama):
    model, llm = llama
    ids = padded(64)["input_ids"][0].tolist()

    def check(tokens):
        for conversation, scores in zip(tokens, llm.step(tokens), strict=True):
            expected = model(torch.tensor([conversation.tokens])).logits[0, -1]
            torch.testing.assert_close(scores, expected, atol=1e-4, rtol=1e-4)

    first, second = llm.conversation(), llm.conversation()
    check({first: ids[:37]})
    check({first: 5, second: ids[40:]})
    before = llm.free_tokens
    fork = first.fork()
    check({fork: 7, first: 8})
    assert before - llm.free_tokens == 16

    late = llm.conversation()
    for tokens, message in [
        ({second: 3, first: ids[:30]}, "69 tokens"),
        ({second: ids[:20], late: ids}, "4 free pages of its 10, and this needs 5"),
        ({second: 3, late: [VOCABULARY]}, "no token 96"),
    ]:
        with pytest.raises(frit.Error, match=message):
            llm.step(tokens)
    first.close()
    check({second: 3, fork: 9, late: ids})
    with pytest.raises(frit.Error, match="closed"):
        llm.step({first: 3})
    for conversation in second, fork, late:
        conversation.close()
    assert llm.free_tokens == 160


@SLOW
@pytest.mark.parametrize("name", list(ARCHITECTURES)[1:])
def test_architectures(name):
    model = seeded(name)
    llm = frit.transformers.compile(model, batch=3, context=48)
    for inputs in padded(19, 2, 7, side="right" if name == "t5" else "left"), padded(1):
        # Left alone, some of these repeat a token whatever they have read.
        for penalty in (1.0, 100.0):
            options = {"max_new_tokens": 20, "repetition_penalty": penalty}
            expected = model.generate(**inputs, **options)
            assert llm.generate(**inputs, **options).tolist() == expected.tolist()
        assert len(expected[:, -20:].unique()) > 10


@SLOW
def test_a_folder_from_the_command_line(tmp_path):
    model = seeded("llama").to(torch.bfloat16)
    model.save_pretrained(tmp_path / "model")
    flags = ["--dim", "batch=1..2", "--dim", "context=40", "-o", tmp_path / "out"]
    harness.run_frit("compile", tmp_path / "model", *flags)
    exact = AutoModelForCausalLM.from_pretrained(tmp_path / "model", dtype=torch.float32)
    inputs = padded(9, 4)
    assert torch.equal(
        frit.transformers.load(tmp_path / "out").generate(**inputs), exact.generate(**inputs)
    )
    with pytest.raises(frit.Error, match="no config.json"):
        harness.run_frit("compile", tmp_path / "out", "-o", tmp_path / "other")


@SLOW
@pytest.mark.parametrize(
    "options", [{"weight_type": "int4"}, {"precision": "int8"}, {"precision": "bf16"}]
)
def test_entries_share_one_copy_of_the_weights(options):
    model = seeded("llama", hidden_size=128, intermediate_size=256)
    samples = None if "bf16" in options.values() else [padded(40, 30)]
    llm = frit.transformers.compile(model, batch=2, context=64, calibration=samples, **options)
    count = sum(x.numel() for key, x in model.named_parameters() if "embed" not in key)
    bytes_each = {"int4": 0.5625, "int8": 1, "bf16": 2}[next(iter(options.values()))]
    assert llm.plan["prepared_bytes"] < 1.2 * count * bytes_each
    ids = padded(21)["input_ids"]
    with llm.conversation() as conversation:
        llm.step({conversation: ids[0, :-1]})
        scores = llm.step({conversation: ids[0, -1]})
    assert torch.cosine_similarity(scores, model(ids).logits[:, -1]) > (
        0.9 if "weight_type" in options else 0.98
    )


@SLOW
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"])
def test_real_decoders(name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    inputs = tokenizer(["A compiler is a program that", "Once"], padding=True, return_tensors="pt")
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    llm = frit.transformers.compile(name, batch=2, context=256)
    assert torch.equal(
        llm.generate(**inputs, max_new_tokens=32), model.generate(**inputs, max_new_tokens=32)
    )


@SLOW
def test_whisper():
    name = "openai/whisper-tiny"
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
    seconds = np.arange(32000) / 16000
    sounds = [
        np.sin(2000 * seconds * np.sin(3 * seconds)),
        np.random.default_rng(0).normal(size=9000) / 9,
    ]
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    features = extractor(sounds, sampling_rate=16000, return_tensors="pt").input_features
    llm = frit.transformers.compile(model, batch=2)
    for options in {}, {"language": "french", "task": "translate"}:
        expected = model.generate(features, max_new_tokens=24, **options)
        assert llm.generate(features, max_new_tokens=24, **options).tolist() == expected.tolist()


@pytest.mark.skipif(not harness.has_gpu(), reason="it needs PyTorch's tensors on a GPU")
@pytest.mark.parametrize("weight_type", [None, "int8"])
def test_each_variant_of_paged_decoding_on_a_gpu(weight_type):
    model = seeded("llama", hidden_size=256, intermediate_size=256, max_position_embeddings=512)
    options = {"weight_type": weight_type, "batch": 24, "context": 512}
    on_gpu = frit.transformers.compile(model, target="cuda", precision="bf16", **options)
    on_cpu = frit.transformers.compile(model, **options)

    def last_scores(llm, rows):
        held = {llm.conversation(): row for row in rows}
        llm.step({conversation: row[:-1] for conversation, row in held.items()})
        return llm.step({conversation: row[-1] for conversation, row in held.items()}).cpu()

    for batch in 1, 3, 7, 24:
        rows = [torch.randint(3, VOCABULARY, (300 - 12 * row,)) for row in range(batch)]
        scores, expected = (last_scores(llm, rows) for llm in (on_gpu, on_cpu))
        assert ((scores - expected).norm(dim=1) < 0.05 * expected.norm(dim=1)).all()
