"""Doing something to a module only if the program imports it.

A starting Python loads this file by itself, so it must import nothing of layerops.
"""

import importlib.abc
import importlib.util
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Watcher(importlib.abc.MetaPathFinder):
    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self.name, self.action = name, action
        self.is_finding = False  # the search below comes back here

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name != self.name or self.is_finding:
            return None
        self.is_finding = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_finding = False
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self)
        return spec


class _Loader(importlib.abc.Loader):
    def __init__(self, own: importlib.abc.Loader, watcher: _Watcher) -> None:
        self.own, self.watcher = own, watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self.own, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self.own
        self.own.exec_module(module)
        sys.meta_path.remove(self.watcher)
        self.watcher.action(module)


def when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    """Calls `action` with that Python module: now if it is imported, or else once it has been."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, action))


def _import_adapter(framework: ModuleType) -> None:
    """A framework that layerops cannot serve must not stop the program."""
    try:
        importlib.import_module(f"layerops.{framework.__name__}")
    except Exception as error:
        warnings.warn(f"layerops cannot speed up this {framework.__name__}: {error}", stacklevel=2)


def enable_on_import() -> None:
    """Speeds up spaCy and PyTorch, each once the program has imported it."""
    for name in "spacy", "torch":
        # In two steps, since it may be the adapter's own import that brings the framework in.
        when_imported(f"layerops.{name}", lambda adapter: adapter.enable())
        when_imported(name, _import_adapter)
