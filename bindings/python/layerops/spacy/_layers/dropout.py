"""Dropout masks, drawn in a kernel from a seed that thinc's own generator gives."""

from typing import Any

import numpy as np

import layerops

from .._patching.fingerprints import findings


def draws_own_masks() -> bool:
    return "masks" in findings().trusted


def dropout_mask(ops: Any, shape: tuple[int, ...], rate: float | None) -> Any:
    """None stands for a mask of ones."""
    if rate is None or rate <= 0:
        return None
    if rate >= 1 or not draws_own_masks():
        return ops.get_dropout_mask(shape, rate)
    mask = ops.xp.ones(shape, np.float32)
    seed = np.random.randint(1 << 62, dtype=np.int64)  # Windows would take 32 bits
    return layerops.dropout(mask, rate, int(seed), out=mask)
