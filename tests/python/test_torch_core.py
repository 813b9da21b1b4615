"""The Core ATen set, and those of its ops that an artifact can serve only in part."""

import pytest
import torch
import torch.nn.functional as F

import frit
from frit._torch.decompositions import decompositions
from frit._torch.ops import TRANSLATORS
from frit._torch.ops.complex_numbers import COMPLEX_TRANSLATORS
from torch_models import LAYER_ERROR, Function, in_float64, relative_error

STRICT = {"backend": "frit", "fullgraph": True, "options": {"fallback": False}}

# The overloads that have neither a translator nor a decomposition, and what becomes of each.
OTHERWISE = {
    "aten._local_scalar_dense.default": "its number stays a tensor",
    "aten.atan2.out": "functionalisation makes it atan2",
    "aten.resize_.default": "functionalisation makes it resize or as_strided",
    "aten.sym_numel.default": "tracing works it out",
    "aten.sym_storage_offset.default": "tracing works it out",
}


def core_overloads():
    """`torch.ops.aten` lists only those that have been used."""
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("aten::"):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            op = getattr(getattr(torch.ops.aten, packet), overload or "default")
            if torch.Tag.core in op.tags:
                yield op


def test_every_core_op_is_translated_or_decomposed():
    core = set(core_overloads())
    assert len(core) > 180
    others = core - {*TRANSLATORS, *COMPLEX_TRANSLATORS, *decompositions()}
    assert set(map(str, others)) == OTHERWISE.keys()


def assert_as_eager(actual, function, *inputs):
    for ours, expected in zip(actual, in_float64(Function(function), *inputs), strict=True):
        assert ours.shape == expected.shape
        assert relative_error(ours, expected) < LAYER_ERROR


def test_ops_that_tracing_takes_away():
    def function(x):
        angles = torch.atan2(x, x + 1, out=torch.empty_like(x))
        return (x * 3).resize_(5), angles * x.numel() + x[1:].storage_offset()

    x = torch.randn(3, 4)
    torch.testing.assert_close(frit.compile(Function(function), x)(x), function(x))


@pytest.mark.skipif(torch.__version__ >= "2.16", reason="torch.export itself refuses it")
def test_a_tensor_may_grow():
    x = torch.randn(3, 4)
    grown = frit.compile(Function(lambda x: (x * 2).resize_(4, 4) + 1), x)(x)
    assert grown.shape == (4, 4)
    torch.testing.assert_close(grown[:3], x * 2 + 1)


def with_items(x, counts):
    peak, count = x.max().item(), counts.sum().item()
    return (
        x / (2 * peak + 1),
        x.clamp(max=peak / 2) + count / 4,
        counts * (count // 3) + count % 5,
        counts < count + 2**40,
        torch.full_like(x, peak).add(x, alpha=count),
    )


@pytest.mark.parametrize("way", ["ahead of time", "backend"])
def test_a_number_that_is_only_computed_with_stays_a_tensor(way):
    inputs = torch.rand(2, 3), torch.tensor([4, -9, 1])
    if way == "backend":
        compiled = torch.compile(with_items, **STRICT)
    else:
        compiled = frit.compile(Function(with_items), inputs)
    for x, counts in (inputs, (inputs[0] * 3, inputs[1] + 2**41)):
        torch.testing.assert_close(compiled(x, counts), with_items(x, counts))


def test_nonzero_static():
    def function(x):
        return x.nonzero_static(size=3), x[1].nonzero_static(size=9, fill_value=7)

    x = torch.tensor([[0, 2, 0, 0], [torch.nan, 0, -1, 5]])
    model = frit.compile(Function(function), x)
    for values in (x, x.flip(0), torch.zeros(2, 4)):
        torch.testing.assert_close(model(values), function(values))


def test_a_spectrogram_of_a_sound_of_any_length():
    def function(sound):
        window = torch.hann_window(400, dtype=sound.dtype)
        spectrum = torch.stft(sound, 400, 160, window=window, return_complex=True)
        return (spectrum[..., :-1].abs() ** 2,)

    model = frit.compile(
        Function(function),
        torch.randn(2, 4000),
        dims={"samples": (4000, 48000)},
        dynamic_axes={"inputs_0": {1: "samples"}},
    )
    for samples in (4000, 16001):
        sound = torch.randn(2, samples)
        assert_as_eager(model(sound), function, sound)


def convolve(x, taps):
    """The padded length is long enough to be split."""
    product = torch.fft.rfft(x, 1200) * torch.fft.rfft(taps, 1200)
    return (torch.fft.irfft(product, 1200),)


def transform_images(x, taps):
    images = x[:, :35].reshape(3, 5, 7)
    spectrum = torch.fft.rfft2(images, norm="ortho")
    return (
        torch.view_as_real(spectrum.conj() * 1j + 2),
        torch.fft.irfft2(spectrum / (spectrum + 9), (4, 7), norm="forward"),
        torch.fft.ifft(torch.fft.fft(images, dim=1).mT, dim=0).imag,
        torch.fft.hfft(torch.complex(taps, torch.hamming_window(20, False, dtype=taps.dtype))),
        spectrum.conj().imag * 2,
    )


def rotate(x, taps):
    pairs = torch.view_as_complex(x[:, :40].reshape(3, 20, 2))
    turned = pairs * torch.polar(torch.ones_like(taps), taps)
    return torch.view_as_real(turned).flatten(1), turned.angle(), F.pad(turned, (1, 0)).sum(0).real


@pytest.mark.parametrize(
    "function",
    [convolve, *(pytest.param(f, marks=pytest.mark.full) for f in (transform_images, rotate))],
)
def test_complex_values_inside_a_graph(function):
    inputs = torch.randn(3, 1000), torch.randn(20)
    assert_as_eager(frit.compile(Function(function), inputs)(*inputs), function, *inputs)


def test_a_complex_value_passes_an_op_in_eager_in_the_backend():
    def function(x):
        spectrum = torch.fft.rfft(x)
        return (torch.fft.irfft(spectrum * spectrum.abs().lgamma()),)

    x = torch.randn(2, 12)
    torch.compiler.reset()
    with pytest.warns(UserWarning, match="run in eager: aten.lgamma$"):
        assert_as_eager(torch.compile(function, backend="frit")(x), function, x)


def test_a_complex_result_is_refused_ahead_of_time_and_is_eagers_in_the_backend():
    x = torch.randn(8)
    with pytest.raises(frit.Error, match="aten._fft_r2c whose complex result leaves the graph"):
        frit.compile(Function(torch.fft.rfft), x)
    torch.compiler.reset()
    with pytest.warns(UserWarning, match="aten._fft_r2c"):
        actual = torch.compile(lambda x: torch.fft.rfft(x + 1), backend="frit")(x)
    torch.testing.assert_close(actual, torch.fft.rfft(x + 1))
