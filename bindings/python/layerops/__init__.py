"""Neural-network layer ops as forward/backward pairs, on any DLPack array.

Every entry of `table()` is a function of this module.
"""

import importlib
from types import ModuleType

from . import _adapter, _core, _table
from ._core import get_num_threads, set_num_threads
from ._deferred import deferred_checks
from ._table import Entry, table

__version__ = _core.version
__all__ = ["Entry", "deferred_checks", "get_num_threads", "set_num_threads", "table"]


def __getattr__(name: str) -> ModuleType:
    """Imports an adapter, and with it its framework, on first mention."""
    if name in ("spacy", "thinc", "torch"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _define_functions() -> None:
    for name, entry in table().items():
        globals()[name] = _core.make_function(name, _table.docstring(entry), _adapter.adapt(entry))
        __all__.append(name)


_define_functions()
