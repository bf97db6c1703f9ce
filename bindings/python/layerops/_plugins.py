"""Adding to the table, and to the modules that have a function for each of its entries."""

import os
import threading
from collections.abc import Callable
from typing import Any

from . import _core
from ._table import Entry, table

Maker = Callable[[Entry], Callable[..., Any]]

_mirrors: list[tuple[dict[str, Any], Maker]] = []
_names_by_file: dict[str, tuple[str, ...]] = {}
_changing = threading.RLock()


def _define_new_functions() -> None:
    for namespace, make in _mirrors:
        for name, entry in table().items():
            if name not in namespace["__all__"]:
                namespace[name] = make(entry)
                namespace["__all__"].append(name)


def mirror_table(namespace: dict[str, Any], make: Maker) -> None:
    """Gives a module a function for each entry, now and after every plugin."""
    with _changing:
        _mirrors.append((namespace, make))
        _define_new_functions()


def load_plugin(path: str | os.PathLike[str]) -> tuple[str, ...]:
    """Adds a shared library's ops to `layerops` and `layerops.torch`, and returns their names.

    On an error the table stays as it was. Loading the same file again only returns the names.
    """
    with _changing:
        before, file = table(), os.path.realpath(path, strict=True)
        _core.load_plugin(os.fsencode(file))
        table.cache_clear()
        _define_new_functions()
        return _names_by_file.setdefault(
            file, tuple(name for name in table() if name not in before)
        )


def get_include() -> str:
    """The folder of the C headers that a plugin needs."""
    return os.path.join(os.path.dirname(__file__), "include")
