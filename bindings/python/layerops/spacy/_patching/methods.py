"""Tells the methods that spaCy ships from those that someone has put in their place."""

from types import FunctionType
from typing import Any

COMPILED = ("cython_function_or_method", "method_descriptor", "wrapper_descriptor")


def is_spacys(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith("spacy.")


def is_function(value: Any) -> bool:
    return type(value) is FunctionType or type(value).__name__ in COMPILED


def is_shipped(function: Any, module: str, qualified_name: str) -> bool:
    """Whether it was defined there. A wrapper may copy a function's names, but not its code's."""
    if type(function) is FunctionType:
        home = function.__globals__.get("__name__")
        return home == module and function.__code__.co_qualname == qualified_name
    return type(function).__name__ in COMPILED and function.__qualname__ == qualified_name


def is_inherited(cls: type, stock: type, name: str) -> bool:
    """Whether the class has this method as `stock` ships it."""
    owner = next((each for each in cls.__mro__ if name in vars(each)), None)
    return owner is None or (
        owner in stock.__mro__
        and is_shipped(vars(owner)[name], owner.__module__, f"{owner.__qualname__}.{name}")
    )
