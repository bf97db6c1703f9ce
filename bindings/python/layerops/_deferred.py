"""Letting GPU calls go on before their lengths and indices are known to be good."""

import contextlib
from collections.abc import Iterator

from . import _core


@contextlib.contextmanager
def deferred_checks() -> Iterator[None]:
    """Within this block, no GPU call in the process waits to have its lengths or indices checked.

    The end of the block waits for the GPU and raises the first error that a call would have raised.
    """
    _core.count_deferring(1)
    try:
        yield
    finally:
        if not _core.count_deferring(-1):
            _core.collect_deferred()
