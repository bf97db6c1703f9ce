"""Every entry of the table as a differentiable PyTorch function, and as `torch.ops.layerops.*`."""

from .. import _plugins
from . import _functions, _operators, nn

__all__ = ["nn"]

_plugins.mirror_table(globals(), lambda entry: _functions.make_function(_operators.register(entry)))
