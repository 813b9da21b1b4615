from collections.abc import Callable
from types import ModuleType
from typing import Any, NewType

Session = NewType("Session", object)
TorchTensors = NewType("TorchTensors", object)
TorchCaller = NewType("TorchCaller", object)

# Of each element type: its name, its C code, and its name in NumPy and PyTorch.
TYPES: list[tuple[str, int, str]]

class Error(RuntimeError): ...
class BadIndexError(Error, IndexError): ...

def load(
    # Its bytes, its path for messages, and the artifact's name.
    library: tuple[bytes, bytes, bytes],
    # The ordinal of a GPU, or -1 for the host.
    place: int,
    weights_path: bytes | None,
    weights_data: bytes | None,
    /,
) -> Session: ...
def load_tensors(
    library: tuple[bytes, bytes, bytes],
    place: int,
    # Contiguous arrays or tensors, each with its type's code.
    weights: list[tuple[Any, int]],
    on_device: bool,
    borrowed: bool,
    /,
) -> Session: ...

# The prepared weights and the state, which `restore` takes.
def save(session: Session, /) -> tuple[bytes, bytes]: ...
def restore(
    library: tuple[bytes, bytes, bytes], place: int, snapshot: bytes, state: bytes, /
) -> Session: ...

# Of tensors' names, types' codes, shapes and sizes in bytes. It says where each one's bytes go.
def safetensors_header(
    tensors: tuple[tuple[bytes, int, tuple[int, ...], int], ...], /
) -> bytes: ...
def run(
    session: Session,
    entry: int,
    # Contiguous arrays or tensors, each with its type's code.
    inputs: list[tuple[Any, int]],
    # Each output's rank, and a function that allocates it from its shape.
    outputs: tuple[tuple[int, Callable[[tuple[int, ...]], Any]], ...],
    # The stream for tensors on the GPU, or None for tensors on the host.
    stream: int | None,
    # On a CPU, or 0 for as many as before.
    threads: int,
    # For an entry with control flow, the positions of the outputs whose shapes the data decide.
    bounded: tuple[int, ...] | None,
    /,
) -> tuple[Any, ...]: ...
def run_list(
    session: Session,
    # As `src/runtime/multi_tensor.h` has them.
    lengths: tuple[int, ...],
    addresses: tuple[int, ...],
    stream: int,
    threads: int,
    /,
) -> None: ...
def torch_tensors(torch: ModuleType, /) -> TorchTensors: ...
def stamp(torch: TorchTensors, weights: tuple[Any, ...], /) -> int: ...
def torch_caller(
    torch: TorchTensors,
    session: Session,
    entry: int,
    # Each output's rank and dtype.
    outputs: tuple[tuple[int, Any], ...],
    # Takes a shape, strides and a dtype.
    allocate: Callable[..., Any],
    # The dtype of bytes, if each call is to allocate its arena too, and else None.
    arena_type: Any,
    /,
) -> TorchCaller: ...

# None unless the inputs are plain contiguous tensors on the artifact's device.
def call(caller: TorchCaller, inputs: tuple[Any, ...], /) -> tuple[Any, ...] | None: ...
def fork(session: Session, /) -> Session: ...
def reset(session: Session, /) -> None: ...
def seed(session: Session, seed: int, /) -> None: ...
def is_forked_child() -> bool: ...
def wait(session: Session, /) -> None: ...

# The session must be kept alive until it is given to `unwatch`.
def watch(session: Session, /) -> None: ...
def unwatch(session: Session, /) -> None: ...

# Raises a fault that a queued call of a watched session has met. If none has, it waits for nothing.
def raise_watched_faults() -> None: ...

# The address is that of a frit_transport, which must outlive the session.
def connect(
    session: Session, rank: int, ranks: int, transport: int, ranks_agree: bool, /
) -> None: ...
