"""Doing something to a module only if the program imports it.

A starting Python loads this file by itself. So it imports nothing, not even from the standard
library: that would hide a program's own module of the same name.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def find_spec(name: str, path: "Any" = None) -> "ModuleSpec | None":
    finders = (each for each in sys.meta_path if hasattr(each, "find_spec"))
    return next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)


class _Watcher:
    def __init__(self, name: str, action: "Callable[[ModuleType], None]") -> None:
        self.name, self.action = name, action
        self.is_finding = False  # another finder's search may come back here

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name != self.name or self.is_finding:
            return None
        self.is_finding = True
        try:
            spec: Any = find_spec(name, path)
        finally:
            self.is_finding = False
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self)
        return spec


class _Loader:
    def __init__(self, own: "Any", watcher: _Watcher) -> None:
        self.own, self.watcher = own, watcher

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.own, name)

    def exec_module(self, module: "ModuleType") -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self.own
        self.own.exec_module(module)
        sys.meta_path.remove(self.watcher)
        self.watcher.action(module)


def when_imported(name: str, action: "Callable[[ModuleType], None]") -> None:
    """Calls `action` with that Python module: now if it is imported, or else once it has been."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, action))


def _import_adapter(framework: "ModuleType") -> None:
    """A framework that layerops cannot serve must not stop the program, as a warning might."""
    try:
        __import__(f"layerops.{framework.__name__}")
    except Exception as error:
        print(f"layerops cannot speed up this {framework.__name__}: {error}", file=sys.stderr)


def enable_on_import() -> None:
    """Speeds up spaCy and PyTorch, each once the program has imported it."""
    for name in "spacy", "torch":
        # In two steps, since it may be the adapter's own import that brings the framework in.
        when_imported(f"layerops.{name}", lambda adapter: adapter.enable())
        when_imported(name, _import_adapter)
