"""Tells the methods that spaCy ships from those that someone has put in their place."""

import operator
from itertools import repeat
from types import FunctionType
from typing import Any

COMPILED = ("cython_function_or_method", "method_descriptor", "wrapper_descriptor")


def is_shipped(function: Any, module: str, qualified_name: str) -> bool:
    """Whether it was defined there. A wrapper may copy a function's names, but not its code's."""
    if type(function) is FunctionType:
        home = function.__globals__.get("__name__")
        return home == module and function.__code__.co_qualname == qualified_name
    return type(function).__name__ in COMPILED and function.__qualname__ == qualified_name


def _is_inherited(cls: type, stock: type, name: str) -> bool:
    owner = next((each for each in cls.__mro__ if name in vars(each)), None)
    return owner is None or (
        owner in stock.__mro__
        and is_shipped(vars(owner)[name], owner.__module__, f"{owner.__qualname__}.{name}")
    )


# For a class and some names: the methods when they were last looked at, and which were replaced.
_seen: dict[tuple[type, tuple[str, ...]], tuple[list[Any], list[str]]] = {}


def replaced_methods(instance: Any, cls: type, stock: type, names: tuple[str, ...]) -> list[str]:
    """Those that are not as `stock` ships them: in the instance, or in `cls` or a class above."""
    live, seen = list(map(getattr, repeat(cls), names, repeat(None))), _seen.get((cls, names))
    if not (seen and all(map(operator.is_, live, seen[0]))):
        replaced = [name for name in names if not _is_inherited(cls, stock, name)]
        seen = _seen[cls, names] = live, replaced
    return sorted(getattr(instance, "__dict__", {}).keys() & names | {*seen[1]})
