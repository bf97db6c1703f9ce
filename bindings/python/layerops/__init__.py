"""Neural-network layer ops as forward/backward pairs, on any DLPack array.

Every entry of `table()` is a function of this module.
"""

import importlib as _importlib
from types import ModuleType as _ModuleType

from . import _adapter, _core, _plugins, _threadpoolctl  # noqa: F401
from ._core import get_num_threads, set_num_threads, threads_per_process
from ._deferred import deferred_checks
from ._plugins import get_include, load_plugin
from ._table import Entry, table

__version__ = _core.version
__all__ = [
    "Entry",
    "deferred_checks",
    "get_include",
    "get_num_threads",
    "load_plugin",
    "set_num_threads",
    "table",
    "threads_per_process",
]


def __getattr__(name: str) -> _ModuleType:
    """Imports an adapter, and with it its framework, on first mention."""
    if name in ("gpy", "mpi", "sklearn", "spacy", "thinc", "torch"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def load_ipython_extension(shell: object) -> None:
    """`%load_ext layerops` calls this."""
    from ._unchanged import cover_this_process

    cover_this_process()


_plugins.mirror_table(globals(), _adapter.make_function)
