"""The exception for a matrix that is singular or not positive definite."""

import functools
import sys

import numpy as np


@functools.cache
def _shared_with_torch() -> type[Exception]:
    import torch

    bases = (np.linalg.LinAlgError, torch.linalg.LinAlgError)
    return type("LinAlgError", bases, {"__module__": __name__})


def linalg_error() -> type[Exception]:
    """NumPy's class, and in a program that has PyTorch, PyTorch's too."""
    has_torch = hasattr(sys.modules.get("torch"), "linalg")
    return _shared_with_torch() if has_torch else np.linalg.LinAlgError


def __getattr__(name: str) -> type[Exception]:
    """So that one can be unpickled."""
    if name == "LinAlgError":
        return linalg_error()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
