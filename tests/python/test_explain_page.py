"""`frit explain --html`."""

import re
from html.parser import HTMLParser

import pytest

import frit
import small_models
from harness import run_frit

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
    run_frit("bench", folder / "model", "--trace", folder / "trace.json")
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
    assert f"{5 * (7 * 4096 + 1024)} bytes → {5 * (5 * 4096 + 1024)} bytes" in page.text
    # Each layer's result lives until the next one's residual.
    assert ("4096", "2", "4") in re.findall(r"(\d+) bytes, from kernel (\d+) to (\d+)", page.text)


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
