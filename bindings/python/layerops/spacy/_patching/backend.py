"""Swaps a layer's backend for ours, and back."""

from collections.abc import Iterable
from typing import Any

from thinc.api import CupyOps, NumpyOps

import layerops

from ...thinc import LayerOps, LayerOpsCuda

OURS = {NumpyOps: LayerOps, CupyOps: LayerOpsCuda}


def is_ours(ops: Any) -> bool:
    return isinstance(ops, (LayerOps, LayerOpsCuda))


def gpu_obstacle(models: Iterable[Any]) -> str:
    """Why we cannot run where they do. A product tries the CUDA module, the card and cuBLAS."""
    for ops in (model.ops for model in models if type(model.ops) is CupyOps):
        one = ops.xp.ones((1, 1), "float32")
        try:
            layerops.gemm(one, one)
        except RuntimeError as error:
            return str(error).removeprefix("gemm: ")
    return ""


def our_ops(ops: Any) -> Any:
    """A backend of the user's own stays, even if it derives from one of thinc's."""
    if type(ops) not in OURS or any(callable(value) for value in vars(ops).values()):
        return ops
    ours: Any = OURS[type(ops)](ops.device_type, ops.device_id)
    ours._replaced = ops
    return ours


def stock_ops(ops: Any) -> Any:
    for stock, ours in OURS.items():
        if issubclass(type(ops), ours):
            return ops._replaced or stock(ops.device_type, ops.device_id)
    return ops
