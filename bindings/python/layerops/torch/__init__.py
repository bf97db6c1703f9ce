"""Every entry of the table as a differentiable PyTorch function, and as `torch.ops.layerops.*`."""

import layerops

from . import nn
from ._functions import make_function
from ._operators import register

__all__ = ["nn"]


def _define_functions() -> None:
    for name, entry in layerops.table().items():
        globals()[name] = make_function(register(entry))
        __all__.append(name)


_define_functions()
