"""The kernel cache, and how an artifact replaces what was in its place."""

import os
import re
import resource
import shutil
import signal
import subprocess
import time

import pytest

import frit
import harness
import small_models
from harness import run_frit
from small_models import contents, linear_weights


@pytest.fixture
def source(tmp_path):
    return small_models.save(tmp_path / "source", small_models.LINEAR, linear_weights())


def own_cache(folder):
    return {"FRIT_CACHE_DIR": str(folder)}


def built_count(*arguments, environment):
    report = run_frit("compile", *arguments, environment=environment)
    return int(re.search(r"(\d+) built", report)[1])


def test_cache_is_keyed_by_kernels_and_target_but_not_by_weights(source, tmp_path):
    def build(*flags):
        cache = own_cache(tmp_path / "cache")
        return built_count(source, "-o", tmp_path / "out", *flags, environment=cache)

    count = build("--arch", "avx2")
    assert count > 0
    assert build("--arch", "avx2") == 0
    small_models.save(source.parent, small_models.LINEAR, linear_weights(seed=7))
    assert build("--arch", "avx2", "--name", "other") == 0
    assert build("--arch", "avx512") > 0


def test_damaged_cache_entry_is_built_again(source, tmp_path):
    cache = own_cache(tmp_path / "cache")
    built_count(source, "-o", tmp_path / "first", environment=cache)
    next((tmp_path / "cache").rglob("kernel.o")).write_bytes(b"")
    assert built_count(source, "-o", tmp_path / "second", environment=cache) == 1
    assert contents(tmp_path / "second") == contents(tmp_path / "first")


def test_cache_defaults_to_the_users_cache_folder(source, tmp_path):
    environment = {"FRIT_CACHE_DIR": "", "XDG_CACHE_HOME": str(tmp_path / "home")}
    count = built_count(source, "-o", tmp_path / "out", environment=environment)
    assert len(list((tmp_path / "home" / "frit").rglob("kernel.o"))) == count


def start_compile(source, output, environment, *flags, **options):
    return subprocess.Popen(
        [harness.FRIT, "compile", source, "-o", output, *flags],
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        **options,
    )


def test_compiles_at_once_or_apart_give_the_same_bytes(source, tmp_path, target):
    caches = {"first": "shared", "second": "shared", "third": "a cache apart"}
    processes = [
        start_compile(source, tmp_path / name, own_cache(tmp_path / cache), "--target", target)
        for name, cache in caches.items()
    ]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert contents(tmp_path / "first") == contents(tmp_path / "second")
    assert contents(tmp_path / "first") == contents(tmp_path / "third")


def test_new_artifact_replaces_the_old_and_keeps_the_users_files(source, tmp_path):
    output = tmp_path / "out"
    run_frit("compile", source, "-o", output, "--name", "old")
    (output / "results").mkdir()
    (output / "results" / "notes.txt").write_text("mine")
    (tmp_path / "link").symlink_to(output)
    run_frit("compile", source, "-o", tmp_path / "link", "--no-weights")
    files = contents(output)
    assert set(files) == {"libmodel.a", "libmodel.so", "model.h", "plan.json", "results/notes.txt"}
    assert files["results/notes.txt"] == b"mine"


def test_folder_that_is_not_an_artifact_is_left_alone(source, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "plan.json").write_text('{"name": "holiday"}')
    with pytest.raises(frit.Error, match="is not a Frit artifact"):
        run_frit("compile", source, "-o", tmp_path / "out")
    assert contents(tmp_path / "out") == {"plan.json": b'{"name": "holiday"}'}


class Destination:
    """Where a compile that will not finish is aimed, with an earlier artifact there or nothing."""

    def __init__(self, folder, has_artifact):
        self.parent = folder / "parent"
        self.parent.mkdir()
        self.path = self.parent / "deep" / "model"
        if has_artifact:
            small_models.build(self.path.parent, small_models.LOOKUP)
        self.before = self.snapshot()

    def snapshot(self):
        return sorted(self.parent.rglob("*")), contents(self.parent)


@pytest.fixture(params=["earlier artifact", "nothing"])
def destination(request, tmp_path):
    return Destination(tmp_path, request.param == "earlier artifact")


def with_linker(folder, script):
    """An environment whose `ld` is this shell script."""
    (folder / "tools").mkdir()
    (folder / "tools" / "ld").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "tools" / "ld").chmod(0o755)
    return {"PATH": f"{folder / 'tools'}{os.pathsep}{os.environ['PATH']}"}


def test_failed_link_changes_nothing(source, destination, tmp_path):
    environment = with_linker(tmp_path, "echo out of order >&2; exit 1")
    with pytest.raises(frit.Error, match="failed: out of order"):
        run_frit("compile", source, "-o", destination.path, environment=environment)
    assert destination.snapshot() == destination.before


def test_failed_write_of_the_weights_changes_nothing(destination, tmp_path):
    text = small_models.LOOKUP.replace(
        "constant f32[5] value={1, 2, 3, 4, 5}", 'weight f32[4000000] name="table"'
    )
    source = small_models.save(tmp_path, text, {"table": small_models.whole_numbers(4_000_000)})

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8_000_000, 8_000_000))

    process = start_compile(
        source, destination.path, {}, stderr=subprocess.PIPE, preexec_fn=limit_files
    )
    assert b"weights.safetensors: File too large" in process.communicate()[1]
    assert process.returncode == 1
    assert destination.snapshot() == destination.before


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def default_interrupts():
    """A shell starts a background job, such as these tests may be, with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupt_while_kernels_build_changes_nothing(source, destination, tmp_path, sent):
    cache = tmp_path / "cache"
    # The linker waits for a line, so the compile cannot end before the signal comes.
    environment = own_cache(cache) | with_linker(tmp_path, "read line")
    process = start_compile(
        source, destination.path, environment, stdin=subprocess.PIPE, preexec_fn=default_interrupts
    )
    wait_until(lambda: any("kernel.frit" in files for _, _, files in os.walk(cache)))
    process.send_signal(sent)
    assert process.wait() == -sent
    process.stdin.close()
    assert destination.snapshot() == destination.before
    if sent != signal.SIGKILL:
        assert not list(cache.rglob(".frit-partial-*"))


def test_what_a_killed_compile_left_is_cleared_by_the_next(source, tmp_path):
    run_frit("compile", source, "-o", tmp_path / "first")
    shutil.copytree(tmp_path / "first", tmp_path / "second" / ".frit-partial-abcdef" / "artifact")
    run_frit("compile", source, "-o", tmp_path / "second")
    assert contents(tmp_path / "second") == contents(tmp_path / "first")
