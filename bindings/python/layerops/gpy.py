"""GPy's spellings of the triangle ops and of the Cholesky factor's gradient, for NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import layerops

__all__ = ["backprop_gradient", "flat_to_triang", "triang_to_flat"]


def flat_to_triang(flat: ArrayLike, N: int) -> NDArray[Any]:
    """Lower triangles [D, N, N] from their packed rows [N(N+1)/2, D], whose batch is last."""
    L: NDArray[Any] = layerops.unpack_triangle(_as_floats(flat).T, N)
    return L


def triang_to_flat(L: ArrayLike) -> NDArray[Any]:
    """The packed rows [N(N+1)/2, D] of lower triangles [D, N, N]."""
    return np.ascontiguousarray(layerops.pack_triangle(_as_floats(L)).T)


def backprop_gradient(dL: ArrayLike, L: ArrayLike) -> NDArray[Any]:
    """The gradient for A, given that for its Cholesky factor L, all in the lower triangle."""
    G: NDArray[Any] = layerops.cholesky_backward(_as_floats(dL), _as_floats(L), symmetric=False)
    return G


def _as_floats(values: ArrayLike) -> NDArray[Any]:
    array = np.asanyarray(values)
    return array.astype(np.float64) if array.dtype.kind in "iu" else array
