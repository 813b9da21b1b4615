from collections.abc import Callable
from typing import Any, NewType

Session = NewType("Session", object)

TYPE_CODES: dict[str, int]

class Error(RuntimeError): ...

def load(
    library: bytes,
    name: bytes,
    is_cuda: bool,
    weights_path: bytes | None,
    weights_data: bytes | None,
    /,
) -> Session: ...
def run(
    session: Session,
    entry: int,
    # Contiguous arrays or tensors, each with its type's code.
    inputs: list[tuple[Any, int]],
    # Each output's rank, and a function that allocates it from its shape.
    outputs: tuple[tuple[int, Callable[[tuple[int, ...]], Any]], ...],
    # The stream for tensors on the GPU, or None for tensors on the host.
    stream: int | None,
    /,
) -> tuple[Any, ...]: ...
def fork(session: Session, /) -> Session: ...
def reset(session: Session, /) -> None: ...
def wait(session: Session, /) -> None: ...
