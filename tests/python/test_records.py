"""Records, which set the parameters of schedules."""

import re

import numpy as np
import pytest

import frit
import small_models
from small_models import whole_numbers

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

# Both products are the same kernel.
TWINS = """frit 1
entry main {
  %x = input f32[48, 32] name="x"
  %a = weight f32[32, 32] name="a"
  %b = weight f32[32, 32] name="b"
  %first = matmul(%x, %a) @"first"
  %second = matmul(%first, %b) @"the second"
  output y = %second
}
"""
WEIGHTS = {"a": whole_numbers(32, 32, seed=1), "b": whole_numbers(32, 32, seed=2)}


def compile_with(folder, records, heading="frit-records 1\n"):
    """The symbol and the loop nest of each launch, once the result is seen to be right."""
    (folder / "my.records").write_text(heading + records)
    source = small_models.save(folder, TWINS, WEIGHTS)
    model = frit.compile(source, records=folder / "my.records", dump=folder / "dump")
    x = whole_numbers(48, 32)
    np.testing.assert_array_equal(model.run({"x": x})["y"], x @ WEIGHTS["a"] @ WEIGHTS["b"])
    symbols = [kernel["symbol"] for kernel in model.plan["kernels"]]
    return symbols, [(folder / f"dump/kernels/{name}.loops.txt").read_text() for name in symbols]


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    symbols, nests = compile_with(tmp_path_factory.mktemp("default"), "")
    assert symbols[0] == symbols[1]
    return symbols[0], nests[0]


def test_the_last_record_of_a_kernel_sets_its_parameters(tmp_path, default):
    symbol, nest = default
    _, nests = compile_with(tmp_path, f"kernel {symbol} cpu f32 rows=4  # a comment\n")
    assert nests[0] == nests[1] != nest
    _, nests = compile_with(tmp_path, f"kernel {symbol} rows=4\n\nkernel {symbol} cpu")
    assert nests == [nest, nest]


@pytest.mark.parametrize("rest", ["cuda rows=4", "sm_90a rows=4", "bf16 rows=4", "rows=999 gone=1"])
def test_a_kernel_record_for_another_device_or_schedule_is_passed_over(tmp_path, default, rest):
    symbol, nest = default
    assert compile_with(tmp_path, f"kernel {symbol} {rest}\n")[1] == [nest, nest]


def test_records_of_this_target_that_match_nothing_are_reported_once(tmp_path, default):
    symbol, nest = default
    stale = "kernel gone cpu rows=4\nkernel gone f32 rows=3\nboundary far fused=1\n"
    others = "kernel theirs cuda rows=4\nkernel narrow bf16 rows=4\n"
    with pytest.warns(UserWarning, match=r"match no kernel \(2 of 3\), such as far\.") as caught:
        _, nests = compile_with(
            tmp_path, f"{stale}{others}kernel {symbol} rows=4", "frit-records 2\n"
        )
    assert [warning.filename for warning in caught] == [__file__]
    assert nests[0] != nest
    compile_with(tmp_path, others)


def test_a_layer_record_sets_its_kernel_apart(tmp_path, default):
    symbol, nest = default
    symbols, nests = compile_with(tmp_path, 'layer "the second" rows=4\nlayer absent cuda rows=4')
    assert symbols == [symbol, symbol + "_2"]
    assert nests[0] == nest != nests[1].replace(symbols[1], symbol)
    assert (tmp_path / "dump/model.records").read_text() == (tmp_path / "my.records").read_text()


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ("layer absent rows=4", 'the layer "absent", which is in no kernel'),
        ("layer first rows=999", 'sets rows=999 for the layer "first", but frit_kernel_matmul'),
        ("layer first gone=1", " takes "),
        ("layer first avx3 rows=4", 'line 2: "avx3" is no target, architecture or precision'),
        ("\nlayer first rows=4 rows=3", "line 3: 'rows' is set twice"),
        ("layer first rows=9999999999", "too large"),
        ("layer first rows=many", "expected an integer"),
        ("group first", "expected 'kernel' or 'layer'"),
    ],
)
def test_a_wrong_record_is_refused(tmp_path, records, message):
    with pytest.raises(frit.Error, match=re.escape(message)):
        compile_with(tmp_path, records)


@pytest.mark.parametrize(
    ("heading", "message"), [("frit-records 3\n", "version 3"), ("", "start with the line")]
)
def test_records_of_another_version_are_refused(tmp_path, heading, message):
    with pytest.raises(frit.Error, match=message):
        compile_with(tmp_path, "", heading)
