"""Several modules as the entries of one artifact."""

import copy

import pytest
import torch
from torch import nn

import frit
from torch_models import Function, assert_matches, seeded


class Encoder(nn.Module):
    def __init__(self, embed, memory):
        super().__init__()
        self.embed, self.mix = embed, nn.Linear(8, 8)
        self.register_buffer("memory", memory)

    def forward(self, ids):
        self.memory.copy_(self.mix(self.embed(ids)).mean(0))


class Decoder(nn.Module):
    def __init__(self, embed, memory):
        super().__init__()
        self.table, self.mix = embed, nn.Linear(8, 4)
        self.register_buffer("context", memory)

    def forward(self, ids):
        return {"scores": self.mix(self.table(ids) + self.context)}


def halves():
    shared = nn.Embedding(20, 8), torch.randn(8)
    return nn.ModuleDict({"encode": Encoder(*shared), "decode": Decoder(*shared)})


def compile_halves(modules, **options):
    return frit.compile(
        dict(modules),
        {"encode": (torch.arange(3),), "decode": {"ids": torch.arange(2)}},
        dims={"length": (1, 9)},
        dynamic_axes={"encode": {"ids": {0: "length"}}},
        **options,
    )


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_entries_share_weights_and_state(device, tmp_path):
    with torch.device(device):
        plan = compile_halves(seeded(halves), output=tmp_path).plan
    assert [state["name"] for state in plan["states"]] == ["encode.memory"]
    tables = [weight["name"] for weight in plan["weights"] if weight["shape"] == [20, 8]]
    assert tables == ["encode.embed.weight"]

    modules = seeded(halves)
    model = frit.load(tmp_path, modules.state_dict() if device == "meta" else None)
    fresh, ids = copy.deepcopy(modules), torch.tensor([4, 19])
    for length in (7, 1):
        with torch.no_grad():
            assert model(torch.arange(length)) is modules["encode"](torch.arange(length))
        assert_matches(model.entry("decode"), modules["decode"], ids=ids)
    model.reset()
    assert_matches(model.entry("decode"), fresh["decode"], ids)
    with pytest.raises(frit.Error, match="no entry 'main'; the model has: encode, decode"):
        model.entry("main")


def test_the_missing_ops_of_every_entry_are_listed():
    modules = {"first": Function(torch.lgamma), "second": Function(torch.erfinv)}
    with pytest.raises(frit.Error, match="(?s)aten.erfinv.*aten.lgamma"):
        frit.compile(modules, dict.fromkeys(modules, torch.ones(2)))


@pytest.mark.parametrize(
    ("modules", "examples", "axes", "message"),
    [
        ({}, None, None, "or a dict of modules"),
        ({"a b": nn.ReLU()}, {"a b": ()}, None, "must be an identifier"),
        ({"a": "model.onnx"}, {"a": ()}, None, "'a' must be a torch.nn.Module"),
        ({"a": nn.ReLU()}, (torch.ones(2),), None, "the inputs of each entry: a"),
        ({"a": nn.ReLU()}, {"a": ()}, {"input": {0: "n"}}, "the entries are: a"),
        ({"a": nn.ReLU()}, {"a": ()}, {"a": {0: "n"}}, "each input a dict"),
    ],
)
def test_wrong_entries_are_refused(modules, examples, axes, message):
    with pytest.raises(frit.Error, match=message):
        frit.compile(modules, examples, dynamic_axes=axes)


@pytest.mark.full
def test_whisper_encodes_once_and_decodes_any_length():
    import transformers

    whisper = transformers.AutoModel.from_pretrained("openai/whisper-tiny").eval()
    torch.manual_seed(0)
    sound = torch.randn(1, 80, 3000)

    def text(length, hidden):
        ids = torch.randint(100, (1, length))
        return {"input_ids": ids, "encoder_hidden_states": hidden, "use_cache": False}

    model = frit.compile(
        {"encode": whisper.encoder, "decode": whisper.decoder},
        {"encode": (sound,), "decode": text(5, torch.empty(1, 1500, 384))},
        dims={"tokens": (1, 64)},
        dynamic_axes={"decode": {"input_ids": {1: "tokens"}}},
    )
    assert_matches(model.entry("encode"), whisper.encoder, sound)
    hidden = model(sound).last_hidden_state
    for length in (1, 9):
        assert_matches(model.entry("decode"), whisper.decoder, **text(length, hidden))
