"""Every entry of the table as a differentiable PyTorch function, and as `torch.ops.layerops.*`."""

from collections.abc import Callable as _Callable
from typing import Any as _Any

import layerops as _layerops

from .. import _adapter, _plugins, _table
from . import _derivatives, _flops, _functions, _operators, nn
from ._routing import disable, enable

__all__ = ["disable", "enable", "nn"]


def _make_functions(entry: _table.Entry) -> _Callable[..., _Any]:
    """Returns the public one. Autograd has another for a backward whose integers it has saved."""
    name = entry.name
    public = _functions.make_function(_operators.register(entry, name, getattr(_layerops, name)))
    _derivatives.functions[name] = public
    has_integers = any(arg.is_tensor and arg.kind != _table.Kind.FLOATS for arg in entry._inputs)
    if has_integers and any(other.backward == name for other in _table.table().values()):
        operator = _operators.register(entry, f"_{name}", _adapter.trusting(name))
        _derivatives.functions[name] = _functions.make_function(operator)
    return public


_plugins.mirror_table(globals(), _make_functions)
_flops.register()
