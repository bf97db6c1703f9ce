"""GPy's spellings of the triangle ops and of the Cholesky factor's gradient, for NumPy arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import layerops

__all__ = ["backprop_gradient", "flat_to_triang", "triang_to_flat"]


def flat_to_triang(flat: ArrayLike, N: int | None = None) -> NDArray[Any]:
    """Lower triangles [D, N, N] from their packed rows [N(N+1)/2, D], whose batch is last."""
    packed = _as_floats(flat).T
    if N is None:  # the op refuses a length that is no triangle's
        N = math.isqrt(2 * np.atleast_1d(packed).shape[-1])
    L: NDArray[Any] = layerops.unpack_triangle(packed, N)
    return L


def triang_to_flat(L: ArrayLike) -> NDArray[Any]:
    """The packed rows [N(N+1)/2, D] of lower triangles [D, N, N]."""
    return np.ascontiguousarray(layerops.pack_triangle(_as_floats(L)).T)


def backprop_gradient(dL: ArrayLike, L: ArrayLike) -> NDArray[Any]:
    """The gradient for A, given that for its Cholesky factor L, all in the lower triangle."""
    dL, L = _as_floats(dL), _as_floats(L)
    if dL.dtype != L.dtype:  # GPy takes such a pair, in float64
        dL, L = dL.astype(np.float64), L.astype(np.float64)
    G: NDArray[Any] = layerops.cholesky_backward(dL, L, symmetric=False)
    return G


def _as_floats(values: ArrayLike) -> NDArray[Any]:
    array = np.asanyarray(values)
    return array.astype(np.float64) if array.dtype.kind in "iu" else array
