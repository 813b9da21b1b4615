"""C programs that link artifacts, as a user's would."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

import harness
import small_models

PROGRAMS = Path(__file__).parent / "programs"
EXAMPLE = harness.ROOT / "examples" / "embed"


def run(*command, environment=None):
    result = subprocess.run(
        list(map(str, command)),
        env=os.environ | (environment or {}),
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0 and not result.stderr, result.stderr
    return result.stdout


class Toolchain:
    """Compiles, links and runs for one target, on the shim if that is CUDA and there is no GPU."""

    def __init__(self, target, folder):
        self.target = target
        self.folder = folder
        self.on_shim = target == "cuda" and not harness.has_gpu()

    def artifact(self, name, text, weights=None):
        flags = ["--target", self.target, *(["--arch", "sm_80"] if self.on_shim else [])]
        environment = harness.shim_compile_environment() if self.on_shim else None
        return small_models.build(
            self.folder, text, weights, *flags, name=name, environment=environment
        )

    def link(self, source, artifacts, kind):
        flags = ["-std=gnu11", "-O1", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{EXAMPLE}"]
        for artifact in artifacts:
            flags += [f"-I{artifact}", artifact / f"lib{artifact.name}.{kind}"]
            flags += [f"-Wl,-rpath,{artifact}"]
        if kind == "a":
            header = (artifacts[0] / f"{artifacts[0].name}.h").read_text()
            flags += re.search(r"\.a with (.*)\. \*/", header)[1].split()
        if self.target == "cuda":
            flags += [*([f"-L{harness.SHIM}"] if self.on_shim else []), "-l:libcuda.so.1"]
        program = self.folder / "program"
        memory = EXAMPLE / f"memory_{self.target}.c"
        run("cc", PROGRAMS / source, memory, *flags, "-pthread", "-o", program)
        return program

    def run(self, *command):
        return run(*command, environment=harness.shim_run_environment() if self.on_shim else None)


@pytest.fixture
def tools(target, tmp_path):
    return Toolchain(target, tmp_path)


@pytest.mark.parametrize("kind", ["a", "so"])
def test_two_artifacts_with_entries_and_state_share_a_program(tools, kind):
    counter = tools.artifact("counter", small_models.COUNTER, small_models.COUNTER_WEIGHTS)
    lookup = tools.artifact("lookup", small_models.LOOKUP)
    program = tools.link("two_models.c", [counter, lookup], kind)
    assert tools.run(program, counter / "weights.safetensors") == ""


def test_calls_follow_changing_shapes_and_addresses(tools):
    program = tools.link("changing_calls.c", [tools.artifact("chain", small_models.CHAIN)], "a")
    assert int(tools.run(program, 1, 0)) >= 1


# The plain chain is too small to be shared out. Here each row is a product, and so a task.
CHAIN_BY_ROWS = small_models.CHAIN.replace(
    '%y = matmul(%gram, %x) @"second"',
    """%rows = reindex(%gram) f32[n, 1, n] indices=[$0, $2]
       %copies = reindex(%x) f32[n, n, 16] indices=[$1, $2]
       %each = matmul(%rows, %copies)
       %y = reindex(%each) f32[n, 16] indices=[$0, 0, $1]""",
)


@pytest.mark.parametrize("target", ["cpu"])
def test_threads(tools):
    program = tools.link("changing_calls.c", [tools.artifact("chain", CHAIN_BY_ROWS)], "so")
    assert int(tools.run(program, 1, 1)) == 1
    assert int(tools.run(program, 1, 3)) == 3
    tools.run(program, 8, 1)
    tools.run(program, 3, 2)


def test_eight_threads_make_many_calls_in_flat_memory(tools):
    if tools.on_shim:
        pytest.skip("the shim serves one thread")
    program = tools.link("long_run.c", [tools.artifact("chain", small_models.CHAIN)], "so")
    early_heap, early_resident, heap, resident = map(int, tools.run(program, 100_000).split())
    # A leak of one byte a call would be 720,000.
    assert heap - early_heap < 100_000
    assert resident - early_resident < 500_000


def test_libraries_export_one_symbol_and_need_only_the_systems(tools):
    folder = tools.artifact("only", small_models.LOOKUP)
    for flag, library in (("--extern-only", "libonly.a"), ("--dynamic", "libonly.so")):
        listing = run("nm", flag, "--defined-only", "--print-file-name", folder / library)
        assert [line.split()[-1] for line in listing.splitlines()] == ["only_api"]

    needed = set(re.findall(r"NEEDED +([a-z_+]+)", run("objdump", "-p", folder / "libonly.so")))
    assert needed <= {
        "ld",
        "libc",
        "libdl",
        "libgcc_s",
        "libgomp",
        "libm",
        "libpthread",
        "libstdc++",
    }
    imported = set(re.findall(r" (\w+)@", run("nm", "--dynamic", "-u", folder / "libonly.so")))
    ends_or_prints = (
        r"^abort|^(_|quick_)?exit|_Exit|assert|raise|terminate|puts|perror|write|std(out|err)|St4c"
    )
    ends_or_prints += r"|^_*v?[fd]?printf"
    assert not [name for name in imported if re.search(ends_or_prints, name)]


def test_header_takes_any_names_in_c_and_cpp(tmp_path):
    text = small_models.PAIR.replace('"a"', '"x/y */"').replace('"b"', '"X.Y ??"')
    folder = small_models.build(tmp_path, text, name="odd")
    source = tmp_path / "use.c"
    source.write_text(
        '#include "odd.h"\n#include "odd.h"\n'
        "typedef char apart[ODD_MAIN_INPUT_X_Y___ == 0 && ODD_MAIN_INPUT_X_Y____ == 1 ? 1 : -1];\n"
    )
    for language, standard in (("c", "c99"), ("c++", "c++11")):
        flags = ["-fsyntax-only", "-Wall", "-Wpedantic", "-Werror", f"-I{folder}"]
        run("cc", *flags, "-x", language, f"-std={standard}", source)


def test_driver_declarations_match_the_toolkit(tmp_path):
    """Frit declares the driver's functions itself. NVIDIA's header comes with PyTorch."""
    (header,) = Path(sysconfig.get_path("purelib")).glob("nvidia/*/include/cuda.h")
    flags = ["-std=c++20", "-fsyntax-only", f"-I{header.parent}", f"-I{harness.ROOT / 'src'}"]
    run("c++", *flags, "-x", "c++", PROGRAMS / "driver_declarations.h")
