"""Builds llama.cpp for this machine, from the source in `llama-cpp-python`, and runs it."""

import ctypes
import functools
import os
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

VERSION = "0.3.38"
FOLDER = Path(__file__).resolve().parents[1] / "build" / "llama"
PACKAGE = FOLDER / f"llama_cpp_python-{VERSION}"
SOURCE = PACKAGE / "vendor" / "llama.cpp"
SITE = FOLDER / "site"
_LEFT_OUT = ("COMMON", "TESTS", "EXAMPLES", "TOOLS", "SERVER", "APP")


def _run(*command: Any) -> None:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(SITE)}
    subprocess.run(list(map(str, command)), env=environment, check=True, stdout=subprocess.DEVNULL)


@functools.cache
def bindings() -> Any:
    if not SOURCE.exists():
        pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
        _run(
            *pip,
            "install",
            "--no-deps",
            "--target",
            SITE,
            "diskcache",
            "pathspec",
            "scikit-build-core",
            "sentencepiece",
        )
        _run(
            *pip,
            "download",
            "--no-deps",
            "--no-build-isolation",
            "--no-binary",
            ":all:",
            "--dest",
            FOLDER,
            f"llama-cpp-python=={VERSION}",
        )
        with tarfile.open(f"{PACKAGE}.tar.gz") as archive:
            archive.extractall(FOLDER)
    options = [
        "-DCMAKE_BUILD_TYPE=Release",
        "-DGGML_NATIVE=ON",
        *(f"-DLLAMA_BUILD_{x}=OFF" for x in _LEFT_OUT),
    ]
    _run("cmake", "-S", SOURCE, "-B", FOLDER / "build", "-G", "Ninja", *options)
    _run("cmake", "--build", FOLDER / "build", "--target", "llama", "--parallel", os.cpu_count())
    os.environ["LLAMA_CPP_LIB_PATH"] = str(FOLDER / "build" / "bin")
    sys.path += [str(SITE), str(PACKAGE)]
    import llama_cpp  # type: ignore[import-not-found]

    return llama_cpp


def converted(model: Path, kind: str) -> Path:
    """The GGUF file of a model's folder, in "F16", "Q8_0" or "Q4_0"."""
    library, file = bindings(), FOLDER / f"{model.name}.{kind}.gguf"
    if kind == "F16" and not file.exists():
        _run(
            sys.executable,
            SOURCE / "convert_hf_to_gguf.py",
            model,
            "--outtype",
            "f16",
            "--outfile",
            file,
        )
    elif not file.exists():
        settings = library.llama_model_quantize_default_params()
        settings.ftype = getattr(library, f"LLAMA_FTYPE_MOSTLY_{kind}")
        if (
            library.llama_model_quantize(
                bytes(converted(model, "F16")), bytes(file), ctypes.byref(settings)
            )
            != 0
        ):
            raise RuntimeError(f"llama.cpp cannot quantise {model}")
    return file


class Llama:
    """With the settings of `llama-bench`."""

    def __init__(self, file: Path, threads: int) -> None:
        self._library = bindings()
        self._model = self._library.Llama(
            str(file),
            n_ctx=1024,
            n_threads=threads,
            n_threads_batch=threads,
            flash_attn=True,
            verbose=False,
        )

    def read(self, tokens: Sequence[int], start: int) -> np.ndarray:
        """The scores of the token after them."""
        self._model.n_tokens = start
        self._model.eval(list(tokens))
        scores = self._library.llama_get_logits_ith(self._model.ctx, -1)
        return np.ctypeslib.as_array(scores, (self._model.n_vocab(),))
