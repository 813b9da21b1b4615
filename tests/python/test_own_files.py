"""Frit replaces only the files that it wrote, all or none, and leaves them as private as before."""

import ctypes
import json
import os
import resource
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

import c_interface as c
import frit
import harness
import small_models
from harness import run_frit
from projects import fails, run
from small_models import contents
from test_architectures import call, link_caller, output_of
from test_artifact_folder import start_compile

MODEL = """frit 1
entry main {
  %x = input f32[4] name="x"
  %w = weight f32[4] name="w"
  %y = OP(%x, %w)
  output y = %y
}
"""
X = np.full(4, 2, np.float32)
SUM, PRODUCT = 12, 200


def weights_of(value):
    return {"w": np.full(4, value, np.float32)}


def result_of(folder):
    return frit.load(folder).run({"x": X})["y"][0]


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(scope="module")
def adding(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adding")
    source = small_models.save(folder, MODEL.replace("OP", "add"), weights_of(10))
    run_frit("compile", source, "-o", folder / "out")
    return source


@pytest.fixture(scope="module")
def multiplying(tmp_path_factory):
    folder = tmp_path_factory.mktemp("multiplying")
    return small_models.save(folder, MODEL.replace("OP", "multiply"), weights_of(100))


@pytest.fixture
def out(adding, tmp_path):
    """Has the artifact that adds."""
    return Path(shutil.copytree(adding.parent / "out", tmp_path / "out"))


def test_the_folder_and_the_modes_stay(multiplying, out):
    out.chmod(0o2750)
    (out / "weights.safetensors").chmod(0o600)
    if os.geteuid() == 0:
        os.chown(out / "weights.safetensors", 1234, 5678)
    before = out.stat(), (out / "weights.safetensors").stat()
    run(harness.FRIT, "compile", multiplying, "-o", ".", "--name", "other", folder=out)
    after = out.stat(), (out / "weights.safetensors").stat()
    assert os.path.samestat(before[0], after[0]) and result_of(out) == PRODUCT
    for old, new in zip(before, after, strict=True):
        assert (old.st_mode, old.st_uid, old.st_gid) == (new.st_mode, new.st_uid, new.st_gid)


def replace_weights(out):
    safetensors.numpy.save_file(weights_of(7), out / "weights.safetensors")


def edit_weights_in_place(out):
    with (out / "weights.safetensors").open("r+b") as file:
        file.seek(-16, os.SEEK_END)
        file.write(weights_of(7)["w"].tobytes())


def link_weights(out):
    replace_weights(out)
    (out / "weights.safetensors").rename(out.parent / "store")
    (out / "weights.safetensors").symlink_to("../store")


@pytest.mark.parametrize("change", [replace_weights, edit_weights_in_place, link_weights])
def test_the_users_weights_are_never_replaced(multiplying, out, change):
    change(out)
    before = contents(out)
    with pytest.raises(frit.Error, match="weights.safetensors is not as a compile wrote it"):
        run_frit("compile", multiplying, "-o", out)
    assert contents(out) == before
    run_frit("compile", multiplying, "-o", out, "--no-weights")
    assert result_of(out) == 14


def test_a_new_name_takes_no_file_of_the_users(adding, out):
    (out / "net.h").write_text("mine")
    with pytest.raises(frit.Error, match="net.h is not as a compile wrote it"):
        run_frit("compile", adding, "-o", out, "--name", "net")
    (out / "model.h").write_text("edited")
    run_frit("compile", adding, "-o", out, "--name", "third")
    files = contents(out)
    assert (files["net.h"], files["model.h"]) == (b"mine", b"edited") and "libmodel.a" not in files


def test_a_plan_can_list_no_file_outside_its_folder(adding, out, tmp_path):
    shutil.copy(out / "model.h", tmp_path / "outside.h")
    (out / "link").symlink_to(tmp_path)
    plan = json.loads((out / "plan.json").read_text())
    for path in ("../outside.h", "link/outside.h", str(tmp_path / "outside.h")):
        plan["files"][path] = plan["files"]["model.h"]
    (out / "plan.json").write_text(json.dumps(plan))
    run_frit("compile", adding, "-o", out)
    assert (tmp_path / "outside.h").exists()


@pytest.fixture(scope="module")
def stopper(tmp_path_factory):
    library = tmp_path_factory.mktemp("stopper") / "stop.so"
    run("cc", "-shared", "-fPIC", Path(__file__).parent / "programs/stop_at_step.c", "-o", library)
    return library


# One step keeps the old files, five remove them, five bring the new ones, and one ends it.
STEPS = [pytest.param(k, marks=() if k in (4, 11) else pytest.mark.full) for k in range(1, 13)]


@pytest.mark.parametrize("step", STEPS)
def test_a_kill_or_a_failure_at_any_step_leaves_the_old_artifact(multiplying, out, stopper, step):
    (out / "notes.txt").write_text("mine")
    before = contents(out)

    def status_when(variable):
        environment = {"LD_PRELOAD": str(stopper), variable: str(step)}
        return start_compile(multiplying, out, environment, stderr=subprocess.DEVNULL).wait()

    assert status_when("FAIL_AT") == 1 and contents(out) == before
    assert status_when("KILL_AT") == -9
    assert result_of(out) == SUM
    assert "ops: add" in run_frit("explain", out)
    run_frit("compile", multiplying, "-o", out, "--name", "new")
    assert result_of(out) == PRODUCT
    assert set(os.listdir(out)) == {
        *("libnew.a", "libnew.so", "new.h", "plan.json", "weights.safetensors", "notes.txt")
    }


def test_compiles_and_loads_at_once_never_mix_two_models(adding, multiplying, out):
    def compile_often(source):
        return {frit.compile(source, output=out).run({"x": X})["y"][0] for _ in range(4)}

    seen = set()
    with ThreadPoolExecutor(2) as pool:
        compiles = [pool.submit(compile_often, source) for source in (adding, multiplying)]
        while not all(each.done() for each in compiles):
            seen.add(result_of(out))
    assert [each.result() for each in compiles] == [{SUM}, {PRODUCT}]
    assert seen <= {SUM, PRODUCT} and len(os.listdir(out)) == 5


def test_a_library_refuses_the_weights_of_a_model_that_took_its_place(multiplying, out, tmp_path):
    api, path = c.open_api(out), os.fsencode(out / "weights.safetensors")
    retrained = small_models.save(tmp_path, MODEL.replace("OP", "add"), weights_of(3))
    run_frit("compile", retrained, "-o", out)
    api.unload(c.load(api, path=path))
    run_frit("compile", multiplying, "-o", out)
    with pytest.raises(c.Refusal, match="a compile has put another model in"):
        c.load(api, path=path)


def test_a_static_program_refuses_them_too(tmp_path):
    def compile_to(op, value):
        text = MODEL.replace("OP", op).replace("[4]", "[1, 4]")
        source = small_models.save(tmp_path, text, {"w": weights_of(value)["w"][None]})
        run_frit("compile", source, "-o", tmp_path / "out")

    compile_to("add", 10)
    program = link_caller(tmp_path / "out")
    compile_to("add", 3)
    assert output_of([], program, {"x": X[None]})[0] == 5
    compile_to("multiply", 3)
    assert "link it again" in call([], program, {"x": X[None]}, fails)


def test_a_modules_weights_come_with_its_code_or_neither_does(out):
    before = contents(out)
    module, x = torch.nn.Embedding(1 << 20, 4), torch.tensor([3])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (12_000_000, limits[1]))
    try:
        with pytest.raises(frit.Error, match="weights.safetensors: File too large"):
            frit.compile(module, (x,), output=out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(out) == before

    (out / "weights.safetensors").chmod(0o600)
    for _ in range(2):
        frit.compile(module, (x,), output=out)
    assert torch.equal(frit.load(out)(x), module(x))
    assert mode_of(out / "weights.safetensors") == 0o600


def obey_modes():
    """Root drops CAP_DAC_OVERRIDE, with PR_CAPBSET_DROP."""
    ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)


@pytest.mark.parametrize("cache", ["cache", "absent/cache", ""])
def test_a_compile_writes_nowhere_but_in_its_folder(adding, multiplying, tmp_path, cache):
    (tmp_path / "volume" / "lost+found").mkdir(parents=True)
    if cache == "cache":
        environment = {"FRIT_CACHE_DIR": str(tmp_path / cache)}
        run_frit("compile", adding, "-o", tmp_path / "first", environment=environment)
    for folder in (tmp_path, *tmp_path.glob("cache/**/")):
        folder.chmod(0o555)
    before = contents(tmp_path)
    places = {"FRIT_CACHE_DIR": cache, "XDG_CACHE_HOME": "", "HOME": "", "TMPDIR": str(tmp_path)}
    process = start_compile(multiplying, "volume", places, cwd=tmp_path, preexec_fn=obey_modes)
    status = process.wait()
    for folder in (tmp_path, *tmp_path.glob("cache/**/")):
        folder.chmod(0o755)
    assert status == 0 and result_of(tmp_path / "volume") == PRODUCT
    assert len(contents(tmp_path).keys() - before.keys()) == 5


def test_the_backend_needs_no_cache(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FRIT_CACHE_DIR", str(tmp_path / "file" / "cache"))
    x = torch.arange(4.0)
    compiled = torch.compile(lambda x: x * x + 3, backend="frit", options={"fallback": False})
    assert torch.equal(compiled(x), x * x + 3)


def test_a_new_cache_is_private(adding, tmp_path):
    environment = {"FRIT_CACHE_DIR": f"{tmp_path}/cache/"}
    run_frit("compile", adding, "-o", tmp_path / "out", environment=environment)
    assert mode_of(tmp_path / "cache") == 0o700


def test_a_loaded_model_outlives_writes_to_its_files(out):
    model = frit.load(out)
    for path in out.iterdir():
        path.write_bytes(b"")
    assert model.run({"x": X})["y"][0] == SUM


def test_a_dump_keeps_the_users_files(adding, multiplying, tmp_path):
    def dump(source):
        run_frit("compile", source, "-o", tmp_path / "out", "--dump", tmp_path / "dump")
        return contents(tmp_path / "dump")

    (kernel,) = (name for name in dump(adding) if name.endswith(".loops.txt"))
    mine = {"passes/notes.frit": b"a", "kernels/mine.frit": b"b", kernel: b"edited"}
    for name, text in mine.items():
        (tmp_path / "dump" / name).write_bytes(text)
    (tmp_path / "dump" / "model.safetensors").chmod(0o600)
    files = dump(multiplying)
    assert mine.items() <= files.items() and kernel.replace(".loops.txt", ".frit") not in files
    assert mode_of(tmp_path / "dump" / "model.safetensors") == 0o600
    (tmp_path / "dump" / "model.frit").write_text("edited")
    with pytest.raises(frit.Error, match="model.frit is not as a dump wrote it"):
        dump(adding)


@pytest.mark.parametrize(
    ("file", "command"),
    [("y.npy", ["run", "--input", "x=x.npy", "-o", "."]), ("page", ["explain", "--html", "page"])],
)
def test_a_result_replaces_a_file_whole_and_through_its_link(out, tmp_path, file, command):
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "real").write_text("earlier")
    (tmp_path / "real").chmod(0o640)
    (tmp_path / file).symlink_to("real")
    before = contents(tmp_path)
    command = [harness.FRIT, command[0], out, *command[1:]]

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    failed = subprocess.run(
        command, cwd=tmp_path, preexec_fn=fill_disk, capture_output=True, check=False
    )
    assert b"File too large" in failed.stderr and contents(tmp_path) == before
    run(*command, folder=tmp_path)
    assert (tmp_path / file).is_symlink() and mode_of(tmp_path / "real") == 0o640
    assert (tmp_path / "real").stat().st_size > 100
