"""`frit explain --html`."""

import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import browser
import frit
import small_models
import test_real_models as real
from harness import run_frit
from test_verify import JOINED

HOSTILE = "<script>alert('é')</script> & more"


def stack(layers):
    lines = ["frit 1", "dim n 1..4096", "entry main {", '%x0 = input f32[n, 16] name="x"']
    for layer in range(layers):
        lines += [
            f'%w{layer} = weight f32[16, 16] name="w{layer}"',
            f'%s{layer} = softmax(%x{layer}) @"{HOSTILE}"',
            f'%p{layer} = matmul(%s{layer}, %w{layer}) @"project.{layer}"',
            f'%x{layer + 1} = add(%p{layer}, %x{layer}) @"residual.{layer}"',
        ]
    return "\n".join([*lines, f"output y = %x{layers}", "}"])


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    small_models.build(folder, stack(5), None, "--dump", folder / "dump")
    return folder


def test_the_page_folds_layers_and_keeps_names_as_text(folder):
    run_frit("bench", folder / "model", "--dim", "n=64", "--trace", folder / "trace.json")
    flags = ["--dump", folder / "dump", "--trace", folder / "trace.json"]
    run_frit("explain", folder / "model", "--html", folder / "page.html", *flags)
    page = Page(folder / "page.html")

    assert HOSTILE in page.text
    assert not [tag for tag, attributes in page.elements if tag == "script" or "src" in attributes]
    links = [attributes["href"] for _, attributes in page.elements if "href" in attributes]
    cards = ["#" + attributes["id"] for tag, attributes in page.elements if tag == "article"]
    assert links == cards and len(cards) == 2
    for words in [
        "\N{MULTIPLICATION SIGN}5",
        "15 → 10",
        "n = 64",
        "µs",
        "Why it ends here",
        "produce",
    ]:
        assert words in page.text

    # A layer moves 4 KiB seven times unfused, and five times fused, besides its 1 KiB of weights.
    assert (
        f"{5 * (7 * 4096 + 1024) / 1e3:.0f} kB → {5 * (5 * 4096 + 1024) / 1e3:.0f} kB" in page.text
    )
    # Each layer's result lives until the next one's residual.
    assert ("4", "2", "4") in re.findall(r"(\d+) kB, from kernel (\d+) to (\d+)", page.text)


def test_a_concat_has_one_place_from_its_first_part_to_its_last_reader(tmp_path):
    small_models.build(tmp_path, JOINED)
    run_frit("explain", tmp_path / "model", "--html", tmp_path / "page.html")
    stays = re.findall(r"(\d+) kB, from kernel (\d+) to (\d+)", Page(tmp_path / "page.html").text)
    assert stays == [("51", "1", "4")]


def test_the_page_is_of_the_sizes_that_were_traced(folder, tmp_path):
    run_frit("bench", folder / "model", "--dim", "n=3", "--trace", tmp_path / "trace.json")
    flags = ["--html", tmp_path / "page.html", "--trace", tmp_path / "trace.json"]
    run_frit("explain", folder / "model", *flags)
    text = Page(tmp_path / "page.html").text
    assert "n = 3" in text and "3x16x16" in text


def test_code_comes_from_the_cache_while_that_has_it(folder, tmp_path):
    def text_with(**environment):
        flags = ["--html", tmp_path / "page.html"]
        run_frit("explain", folder / "model", *flags, environment=environment)
        return Page(tmp_path / "page.html").text

    text = text_with()
    assert text.count("Schedule") == text.count("Code, as") == 2
    assert "4 repeats" in text and "10. project.4, residual.4" in text
    assert "not at hand" in text_with(FRIT_CACHE_DIR=str(tmp_path / "empty"))


def assert_reads_well_in_chromium(model, tmp_path):
    run_frit("explain", model.folder, "--html", tmp_path / "page.html")
    seen = browser.inspect(tmp_path / "page.html")
    assert seen["loaded"] == 0 and not seen["scrolls_sideways"] and seen["boxes_in_arena"] > 20
    assert 0 < len(seen["kernels"]) < 0.8 * len(model.plan["kernels"])
    for kernel in seen["kernels"]:
        (card,) = kernel["cards"]
        assert card.startswith(kernel["label"].split()[0]) and not kernel["overlaps"]
        assert "Source layers" in card and "Schedule" in card and "Code" in card
        assert "Why it ends here" in card or kernel is seen["kernels"][-1]


@pytest.mark.full
@pytest.mark.parametrize("target", ["cpu"])
def test_minilm_in_chromium(compile_model, tmp_path):
    path = hf_hub_download(real.MINILM, "onnx/model.onnx", revision=real.MINILM_REVISION)
    assert_reads_well_in_chromium(compile_model(Path(path), dims=real.MINILM_DIMS), tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("target", ["cpu"])
def test_resnet50_in_chromium(compile_model, tmp_path):
    import torchvision

    inputs = {"x": np.zeros((1, 3, 224, 224), np.float32)}
    path = real.export(torchvision.models.resnet50().eval(), inputs, {}, "torchscript", tmp_path)
    assert_reads_well_in_chromium(compile_model(path, no_weights=True), tmp_path)


def test_a_trace_of_another_model_is_refused(folder, tmp_path):
    (tmp_path / "other.json").write_text('{"traceEvents": [{"dur": 1, "args": {"kernel": "k"}}]}')
    for trace, message in [
        (tmp_path / "other.json", "other kernels"),
        (folder / "model.frit", "not a trace"),
    ]:
        with pytest.raises(frit.Error, match=message):
            run_frit(
                "explain", folder / "model", "--html", tmp_path / "page.html", "--trace", trace
            )
