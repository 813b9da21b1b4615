"""The cache's size, and what it does about damage."""

import os
import shutil
import subprocess
import time

import pytest

import frit
import harness
import small_models
from harness import run_frit
from small_models import contents
from test_artifact_folder import built_count, start_compile, wait_until, with_linker

HOUR = 3600


class Cache:
    def __init__(self, folder):
        self.folder = folder / "cache"
        self.output = folder / "out"
        self.source = small_models.save(folder, small_models.LOOKUP)

    def environment(self, megabytes=""):
        return {"FRIT_CACHE_DIR": str(self.folder), "FRIT_CACHE_MB": str(megabytes)}

    def compile(self, megabytes=""):
        """How many kernels were built."""
        return built_count(self.source, "-o", self.output, environment=self.environment(megabytes))

    def add(self, name, hours_ago):
        """An entry of 0.9 MB."""
        entry = self.folder / name
        entry.mkdir(parents=True)
        (entry / "code").write_bytes(os.urandom(900_000))
        age(entry, hours_ago)
        return entry


def age(path, hours):
    os.utime(path, (time.time() - hours * HOUR,) * 2)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    cache = Cache(tmp_path_factory.mktemp("filled"))
    assert cache.compile() == 1
    return cache


@pytest.fixture
def cache(filled, tmp_path):
    """It has the model's one kernel, as `entry`, and is due to be measured."""
    cache = Cache(tmp_path)
    shutil.copytree(filled.folder, cache.folder)
    (cache.entry,) = cache.folder.glob("v1/kernels/*")
    age(cache.folder / "users.lock", 1)
    return cache


def test_the_entries_used_longest_ago_go_first(cache):
    names = ["graphs-v1/a", "v1/kernels/b", "graphs-v1/c", "v1/kernels/d"]
    entries = [cache.add(name, 9 - position) for position, name in enumerate(names)]
    age(cache.entry, 20)
    assert cache.compile(megabytes=2) == 0
    assert [entry.exists() for entry in entries] == [False, False, True, True]
    assert cache.entry.exists()


def test_a_running_compile_keeps_its_entries(cache, tmp_path):
    old = cache.add("graphs-v1/old", 1)
    waiting = with_linker(
        tmp_path, f'touch {tmp_path}/waits; read line; PATH="${{PATH#*:}}" ld "$@"'
    )
    first = start_compile(
        cache.source, tmp_path / "first", cache.environment() | waiting, stdin=subprocess.PIPE
    )
    wait_until((tmp_path / "waits").exists)
    age(cache.folder / "users.lock", 1)
    other = small_models.save(tmp_path, small_models.PAIR, stem="other")
    run_frit("compile", other, "-o", cache.output, environment=cache.environment(megabytes=0))
    first.stdin.close()
    assert first.wait() == 0
    assert cache.entry.exists() and not old.exists()


def test_a_limit_that_is_no_number_is_refused(cache):
    with pytest.raises(frit.Error, match="FRIT_CACHE_MB must be a whole number.* '2 GB'"):
        cache.compile(megabytes="2 GB")


def truncate(entry):
    (entry / "kernel.o").write_bytes((entry / "kernel.o").read_bytes()[:-1])


def flip_a_bit(entry):
    code = bytearray((entry / "kernel.o").read_bytes())
    code[len(code) // 2] ^= 1
    (entry / "kernel.o").write_bytes(code)


def leave_only_empty_checksums(entry):
    shutil.rmtree(entry)
    entry.mkdir()
    (entry / "checksums.txt").touch()


def make_unreadable(entry):
    (entry / "kernel.o").unlink()
    (entry / "kernel.o").mkdir()


@pytest.mark.parametrize(
    "damage", [truncate, flip_a_bit, leave_only_empty_checksums, make_unreadable]
)
def test_a_damaged_entry_is_built_again(filled, cache, damage):
    damage(cache.entry)
    assert cache.compile() == 1
    assert contents(cache.output) == contents(filled.output)


def on_small_disk(disk, kilobytes, script):
    """Runs a shell script in a namespace of its own, where `disk` is an empty file system."""
    script = f"mount -t tmpfs -o size={kilobytes}k none {disk} && {script}"
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("free_kilobytes", [8, 100, 700])
def test_a_full_disk_leaves_the_old_artifact_whole(filled, tmp_path, free_kilobytes):
    disk = tmp_path / "disk"
    disk.mkdir()
    if on_small_disk(disk, 4, "true").returncode != 0:
        pytest.skip("this user may not mount a file system")
    result = on_small_disk(
        disk,
        8000,
        f"""cd {disk} && cp -r {filled.output} out && cp -r {filled.folder} cache
        head -c 9M /dev/zero >filler 2>/dev/null; truncate -s -{free_kilobytes}K filler
        export FRIT_CACHE_DIR=cache
        {harness.FRIT} compile {filled.source} -o out --name other; echo status $?
        diff -r out {filled.output} && find . -name '.frit-partial-*' && rm filler &&
        {harness.FRIT} compile {filled.source} -o out --name other >/dev/null && echo recovered""",
    )
    assert result.stdout == "status 1\nrecovered\n"
    assert "No space left on device" in result.stderr
