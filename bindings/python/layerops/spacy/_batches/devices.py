"""What differs when a model is on a GPU.

Its floats stay there. Integers that come from documents stay on the host, where the table checks
them without waiting for the GPU.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from thinc.api import get_array_module


def at_once(xp: Any, on_cpu: int) -> int:
    """A CPU works in pieces that stay in its cache. A GPU needs far larger ones to be busy."""
    return on_cpu if xp is np else 32 * on_cpu


def to_host(*arrays: Any) -> Sequence[Any]:
    """Each copy makes the host wait, so all the arrays, which are on one device, travel in one."""
    if isinstance(arrays[0], np.ndarray | np.generic):
        return arrays
    xp = get_array_module(arrays[0])
    joined = xp.concatenate([array.ravel().view(np.uint8) for array in arrays]).get()
    parts = np.split(joined, np.cumsum([array.nbytes for array in arrays[:-1]], dtype=int))
    return [part.view(a.dtype).reshape(a.shape) for part, a in zip(parts, arrays, strict=True)]
