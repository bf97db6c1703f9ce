"""Letting GPU calls go on before their lengths and indices are known to be good."""

import contextlib
from collections.abc import Iterator

from . import _core

# Not per thread: PyTorch runs a GPU's backward passes on threads of its own.
open_blocks: list[None] = []


@contextlib.contextmanager
def deferred_checks() -> Iterator[None]:
    """Within this block, no GPU call in the process waits to have its lengths or indices checked.

    The end of the block waits for the GPU and raises the first error that a call would have raised,
    so put the block around a CUDA graph's capture and replays, not inside them.
    """
    open_blocks.append(None)
    try:
        yield
    finally:
        open_blocks.pop()
        if not open_blocks:
            _core.collect_deferred()
