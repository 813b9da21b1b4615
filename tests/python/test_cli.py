"""The `frit` program: its commands, its messages and its exit statuses."""

import json
import os
import pty
import re
import shlex
import subprocess

import numpy as np
import pytest
import safetensors.numpy

import frit
import harness
import onnx_models
import small_models
from harness import run_frit
from small_models import contents, linear_weights, whole_numbers

ONNX_MODEL = """(float[batch, 8] x) => (float[batch, 24] y) {
    product = MatMul(x, w)
    sum = Add(product, b)
    y = Relu(sum)
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has the artifacts `linear`, `bare` and `lookup`, with inputs and broken files for them."""
    folder = tmp_path_factory.mktemp("a folder's name")
    small_models.build(folder, small_models.LINEAR, linear_weights(), name="linear")
    small_models.build(folder, small_models.LINEAR, linear_weights(), "--no-weights", name="bare")
    small_models.build(folder, small_models.LOOKUP, name="lookup")
    small_models.save(folder, small_models.LINEAR, {"w": whole_numbers(8, 24)}, "partial")
    small_models.save(folder, small_models.LINEAR, {"w": whole_numbers(8, 2)}, "misfit")
    small_models.save(folder, "frit 1\nentry main {\n%0 = nonsense\n}", stem="broken")
    unknowable = "frit 1\ndim n 1..4\nentry main {\n%0 = iota i64[n] value=$0\noutput y = %0\n}"
    small_models.save(folder, unknowable, stem="unknowable")
    onnx_models.save(onnx_models.parse(ONNX_MODEL, **linear_weights()), folder)
    np.save(folder / "x.npy", whole_numbers(5, 8))
    np.save(folder / "tall.npy", whole_numbers(4097, 8))
    np.save(folder / "double.npy", np.zeros((5, 8)))
    np.save(folder / "swapped.npy", np.zeros((5, 8), ">f4"))
    np.save(folder / "ids.npy", np.array([1, 5]))
    (folder / "cut.npy").write_bytes((folder / "x.npy").read_bytes()[:-3])
    (folder / "stub.npy").write_bytes((folder / "x.npy").read_bytes()[:20])
    (folder / "future").mkdir()
    plan = json.loads((folder / "linear" / "plan.json").read_text())
    (folder / "future" / "plan.json").write_text(json.dumps(plan | {"version": 99}))
    return folder


def frit_in(folder, line):
    return subprocess.run(
        [harness.FRIT, *shlex.split(line)], cwd=folder, capture_output=True, text=True, check=False
    )


WRONG_USAGE = {
    "": "subcommand is required",
    "compile": "MODEL is required",
    "compile linear.frit": "--output is required",
    "compile linear.frit -o out --fast": "--fast",
    "compile linear.frit -o out --target tpu": "choose one of cpu, cuda",
    "compile linear.frit -o out --precision f8": "choose one of f32, tf32, bf16, f16",
    "compile linear.frit -o out --arch sm_80": "avx2 or avx512",
    "compile model.onnx -o out --dim batch": "--dim takes NAME=SIZE or NAME=MIN..MAX",
    "compile model.onnx -o out --dim batch=9..2": "not 'batch=9..2'",
    "compile model.onnx -o out --dim batch=-1": "not 'batch=-1'",
    "compile model.onnx -o out --dim batch=1 --dim batch=2": "gives 'batch' twice",
    "run linear --input x -o out": "--input takes NAME=FILE.npy",
    "bench linear --dim rows=1..2": "--dim takes NAME=SIZE",
    "bench linear --threads 0": "--threads",
    "bench linear --precision bf16": "--precision is for a model's file, and linear is compiled",
    "explain linear --dim rows=2": "--dim is for a model's file",
}

BAD_INPUT = {
    "compile missing.onnx -o out": "missing.onnx",
    "compile missing.frit -o out": "cannot read missing.frit: No such file",
    "compile x.npy -o out": "must end in .onnx, .pt2 or .frit",
    "compile broken.frit -o out": "broken.frit: line 3",
    "compile model.onnx -o out": "batch",
    "compile linear.frit -o out --dim rows=2": "declares its own dimensions",
    "compile linear.frit -o out --name 'a b'": "the name 'a b' must be a letter",
    "compile linear.frit -o out --name frit": "would clash",
    "compile linear.frit -o x.npy": "x.npy exists and is not a Frit artifact",
    "compile linear.frit -o x.npy/out": "x.npy is not a folder",
    "compile linear.frit -o out --dump out/dump": "must be outside the artifact's",
    "compile linear.frit -o out --dump .": "is not an earlier dump",
    "compile partial.frit -o out": "the model's weights lack 'b'",
    "compile misfit.frit -o out": "weight 'w'",
    "compile unknowable.frit -o out": "could not tell the value of dimension 'n'",
    "explain nowhere": "nowhere is not a Frit artifact",
    "explain x.npy": "must end in .onnx, .pt2 or .frit",
    "bench missing.onnx": "there is no such file",
    "bench model.onnx": "give one, as in --dim batch=1..32",
    "explain future": "has artifact version 99",
    "run linear -o out": "input 'x' (f32[rows, 8]) is missing",
    "run linear --input z=x.npy -o out": "there is no input 'z'; the model takes: x",
    "run linear --input x=x.npy --entry other -o out": "there is no entry 'other'",
    "run linear --input x=missing.npy -o out": "cannot read missing.npy",
    "run linear --input x=linear.frit -o out": "does not start as a .npy file does",
    "run linear --input x=cut.npy -o out": "cannot read cut.npy",
    "run linear --input x=stub.npy -o out": "it is truncated",
    "run linear --input x=swapped.npy -o out": "its type is '>f4'",
    "run linear --input x=double.npy -o out": "input 'x' must have type f32, but has f64",
    "run linear --input x=tall.npy -o out": "'rows' is 4097, but the model was compiled for 1..",
    "run bare --input x=x.npy -o out": "bare has no weights",
    "run lookup --input ids=ids.npy -o out": "an index is out of range",
    "bench linear --dim columns=2": "no dimension 'columns'",
    "bench linear --dim rows=0": "compiled for 1..4096",
}


@pytest.mark.parametrize("line", WRONG_USAGE | BAD_INPUT)
def test_refusal_names_its_cause_and_leaves_nothing(folder, line):
    before = sorted(folder.iterdir())
    result = frit_in(folder, line)
    assert (WRONG_USAGE | BAD_INPUT)[line] in result.stderr
    assert result.returncode == (2 if line in WRONG_USAGE else 1)
    assert sorted(folder.iterdir()) == before


def test_help_and_version(folder):
    assert re.fullmatch(r"frit \d+\.\d+\.\d+\n", run_frit("--version"))
    assert "--no-fuse" in run_frit("compile", "--help")


def test_the_examples_in_the_help_run(folder, tmp_path):
    for name in ("model.onnx", "x.npy"):
        (tmp_path / name).symlink_to(folder / name)
    for command in ("compile", "run", "bench", "explain", "verify", "tune"):
        examples = re.findall(f"  frit ({command} .*)", run_frit(command, "--help"))
        assert examples
        for example in examples:
            result = frit_in(tmp_path, example + " --budget 1 --candidates 1" * (command == "tune"))
            assert (result.returncode, result.stderr) == (0, ""), example


def test_the_program_does_not_link_halide():
    assert b"Halide" not in subprocess.check_output(["ldd", harness.FRIT])


def test_the_ending_may_be_in_capitals(folder, tmp_path):
    (tmp_path / "MODEL.ONNX").write_bytes((folder / "model.onnx").read_bytes())
    assert "1 kernel" in frit_in(tmp_path, "compile --dim batch=1..9 MODEL.ONNX -o out").stdout


def test_compile_says_what_it_made(folder, tmp_path):
    result = frit_in(folder, f"compile --dim batch=1..9 model.onnx -o {tmp_path}/deep/out/")
    assert re.search(r"for cpu avx\d+ \(this machine's processor\) in f32", result.stdout)
    assert "3 ops in 1 kernel" in result.stdout
    assert result.stderr == ""
    files = contents(tmp_path / "deep" / "out")
    assert set(files) == {
        "libmodel.a",
        "libmodel.so",
        "model.h",
        "plan.json",
        "weights.safetensors",
    }
    np.testing.assert_equal(safetensors.numpy.load(files["weights.safetensors"]), linear_weights())


@pytest.mark.skipif(harness.has_gpu(), reason="this machine has a GPU")
def test_cuda_defaults_to_two_architectures(folder, tmp_path):
    report = run_frit("compile", folder / "lookup.frit", "--target", "cuda", "-o", tmp_path)
    assert "sm_80,sm_90a (the default, as this machine has no GPU)" in report


@pytest.mark.parametrize("architectures", ["sm_90a", "sm_86,sm_90"])
def test_gpu_that_no_architecture_fits_is_refused(folder, tmp_path, architectures):
    flags = ["--target", "cuda", "--arch", architectures]
    run_frit("compile", folder / "lookup.frit", *flags, "-o", tmp_path)
    with pytest.raises(frit.Error, match="the GPU is sm_80; compile it with --arch sm_80"):
        run_frit("bench", tmp_path, environment=harness.shim_run_environment())


def test_progress_shows_on_a_terminal(folder, tmp_path):
    screen, terminal = pty.openpty()
    subprocess.run(
        [harness.FRIT, "compile", folder / "lookup.frit", "-o", tmp_path / "out"],
        env=os.environ | {"FRIT_CACHE_DIR": str(tmp_path / "cache")},
        stderr=terminal,
        check=True,
    )
    assert re.search(rb"\[#+\] 1/1", os.read(screen, 4096))
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("order", ["C", "F"])
def test_run_writes_outputs(folder, tmp_path, order):
    x = whole_numbers(5, 8)
    np.save(tmp_path / "x=1.npy", np.asarray(x, order=order))
    run_frit("run", folder / "linear", "--input", f"x={tmp_path}/x=1.npy", "-o", tmp_path / "out")
    expected = small_models.linear(x, linear_weights())
    np.testing.assert_array_equal(np.load(tmp_path / "out" / "y.npy"), expected, strict=True)


def test_run_keeps_odd_names_inside_the_folder_and_apart(tmp_path):
    text = small_models.COUNTER.replace("output total", 'output "../a"')
    text = text.replace("output calls", 'output ".._a"')
    artifact = small_models.build(tmp_path, text, small_models.COUNTER_WEIGHTS)
    run_frit("run", artifact, "--entry", "read", "-o", tmp_path / "out")
    assert np.load(tmp_path / "out" / ".._a.npy").tolist() == [10, 20, 30, 40]
    assert np.load(tmp_path / "out" / ".._a_.npy").tolist() == 0


def test_bench_makes_up_the_inputs_that_it_is_not_given(folder):
    report = frit_in(folder, "bench linear --dim rows=37").stdout
    assert "x: f32[37, 8]" in report
    median, fastest = map(float, re.search(r"median (\S+) us, fastest (\S+) us", report).groups())
    assert 0 < fastest <= median


def test_explain_lists_kernels_and_boundaries(folder, tmp_path):
    report = run_frit("explain", folder / "linear")
    assert "input x: f32[rows, 8]" in report
    assert "ops: matmul, add, abs" in report
    assert "layers: project, shift, rectify" in report

    artifact = small_models.build(tmp_path, small_models.CHAIN)
    plan = json.loads((artifact / "plan.json").read_text())
    (reason,) = (boundary["reason"] for boundary in plan["kernels"][0]["boundaries"])
    assert f"boundary from first to second: {reason}" in run_frit("explain", artifact)
    assert plan["arena_bytes"] >= 256 * 256 * 4


def test_explain_of_a_models_file_opens_with_one_screen(tmp_path):
    lines = [
        f'%x{k} = input f32[n, 999] name="x{k}"\n%y{k} = softmax(%x{k})\noutput y{k} = %y{k}'
        for k in range(30)
    ]
    lines += ['%w = weight f32[999, 150] name="w"', "%z = matmul(%x0, %w)", "output z = %z"]
    text = "\n".join(["frit 1", "dim n 1..8", "entry main {", *lines, "}"])
    report = run_frit("explain", small_models.save(tmp_path, text))
    summary = "\n".join(report.splitlines()[:24])
    assert "weights 599 kB" in summary and "and 26 more inputs" in summary
    total = float(re.search(r"predicted time at n=8: (\S+) µs", summary)[1])
    families = re.findall(r"(\w+) +\d+% +(\S+) µs in (\d+) kernel", summary)
    assert {name: int(count) for name, _, count in families} == {"reduction": 30, "gemm": 1}
    assert sum(float(time) for _, time, _ in families) == pytest.approx(total, abs=0.2)
    assert "input x29: f32[n, 999]" in report


def test_explain_says_what_the_tasks_allow_on_many_cores(tmp_path):
    def explained(rows):
        body = f'%x = input f32[{rows}, 8192] name="x"\n%y = softmax(%x)\noutput y = %y'
        text = f"frit 1\nentry main {{\n{body}\n}}"
        return run_frit("explain", small_models.save(tmp_path, text))

    assert "tasks: 1," in explained(1)
    report = explained(24)
    assert "tasks: 24," in report and "12.0 times one core's speed on 16, and 24.0 on 64" in report


def test_dump_shows_each_step_and_reproduces_the_compile(folder, tmp_path, target):
    def compile_and_dump():
        flags = ["--dim", "batch=1..9", "--target", target, "--name", "net", "--no-fuse"]
        flags += ["-o", tmp_path / "first", "--dump", tmp_path / "dump"]
        return run_frit("compile", folder / "model.onnx", *flags)

    compile_and_dump()
    dump = contents(tmp_path / "dump")
    assert "0 built" in compile_and_dump()
    assert contents(tmp_path / "dump") == dump

    assert sum(name.startswith("passes/") for name in dump) > 5
    first = contents(tmp_path / "first")
    endings = [".frit", ".loops.txt", *([".cu", ".ptx"] if target == "cuda" else [])]
    for kernel in json.loads(first["plan.json"])["kernels"]:
        assert kernel["symbol"].encode() in dump["groups.txt"]
        assert all(dump[f"kernels/{kernel['symbol']}{ending}"] for ending in endings)

    command = dump["model.frit"].decode().splitlines()[0].removeprefix("# frit ")
    assert frit_in(tmp_path / "dump", command.replace("DIR", "../second")).returncode == 0
    second = contents(tmp_path / "second")
    for name in ("libnet.a", "libnet.so", "net.h", "weights.safetensors"):
        assert second[name] == first[name]
