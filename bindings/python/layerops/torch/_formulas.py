"""Each nonlinear backward again, in steps that PyTorch can differentiate.

The kernels give first derivatives. All others come from these: a backward's own derivatives are
its formula's, and a forward's tangent is the transpose of its backward. A formula has its entry's
name and inputs, and gives the gradients by name. It may also take or give gradients that the
kernel does not. Absent axes are put in beforehand, and broadcast axes are summed afterwards.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import layerops

Gradients = dict[str, Tensor]
FORMULAS: dict[str, Callable[..., Gradients]] = {}
COLUMNS_AT_ONCE = 16  # of the differences between all pairs of rows, which take much memory


def formula(function: Callable[..., Gradients]) -> Callable[..., Gradients]:
    FORMULAS[function.__name__] = function
    return function


def _sum_rows(X: Tensor) -> Tensor:
    return X.unsqueeze(0).flatten(0, -2).sum(0)


def _row_mean(X: Tensor) -> Tensor:
    return X.mean(-1, keepdim=True)


def _power_or_zero(X: Tensor, exponent: float) -> Tensor:
    """0 where X is 0, in every derivative too."""
    return torch.where(X == 0, 0, torch.where(X == 0, 1, X) ** exponent)


# ---- Layers ----


@formula
def mish_backward(dY: Tensor, X: Tensor, threshold: float) -> Gradients:
    x = X.clamp(-800, 40)  # the slope is 0 or 1 beyond, where infinities would make NaN of it
    gate = F.softplus(x).tanh()
    slope = gate + x * x.sigmoid() * (1 - gate * gate)
    return {"dX": torch.where(threshold <= X, dY, dY * slope)}


@formula
def ragged_softmax_backward(dY: Tensor, Y: Tensor, lengths: Tensor) -> Gradients:
    sums = layerops.torch.reduce_sum(dY * Y, lengths)
    return {"dX": Y * (dY - layerops.torch.reduce_sum_backward(sums, lengths))}


@formula
def gemm_backward(dY: Tensor, A: Tensor, B: Tensor, trans_a: bool, trans_b: bool) -> Gradients:
    dA, dB = dY @ (B if trans_b else B.T), (A if trans_a else A.T) @ dY
    return {"dA": dA.T if trans_a else dA, "dB": dB.T if trans_b else dB}


@formula
def affine_backward(dY: Tensor, X: Tensor, W: Tensor) -> Gradients:
    return {"dX": dY @ W, "dW": dY.flatten(0, -2).T @ X.flatten(0, -2), "db": _sum_rows(dY)}


def _before_norm(dnormalized: Tensor, normalized: Tensor, inverse_std: Tensor) -> Tensor:
    along = normalized * _row_mean(dnormalized * normalized)
    return (dnormalized - _row_mean(dnormalized) - along) * inverse_std


@formula
def layer_norm_backward(dY: Tensor, X: Tensor, gain: Tensor, eps: float) -> Gradients:
    centred = X - _row_mean(X)
    inverse_std = (_row_mean(centred * centred) + eps).rsqrt()
    normalized = centred * inverse_std
    return {
        "dX": _before_norm(dY * gain, normalized, inverse_std),
        "dgain": _sum_rows(dY * normalized),
        "dshift": _sum_rows(dY),
    }


@formula
def encoder_block_backward(
    dY: Tensor,
    X: Tensor,
    W: Tensor,
    gain: Tensor,
    which: Tensor,
    normalized: Tensor,
    inverse_std: Tensor,
    window: int,
    residual: bool,
    mask: Tensor | None,
    lengths: Tensor | None,
    dnormalized: Any = 0,
    dinverse_std: Tensor | None = None,
) -> Gradients:
    """Second derivatives reach X and W through the forward's saved results too."""
    dnormed, scale = dY if mask is None else dY * mask, inverse_std[:, None]
    dmaxima = _before_norm(dnormed * gain + dnormalized, normalized, scale)
    if dinverse_std is not None:
        dmaxima = dmaxima - dinverse_std[:, None] * scale * scale * normalized / len(gain)
    dpieces = layerops.torch.maxout_backward(dmaxima, which, W.shape[1]).flatten(1)
    dX = layerops.torch.seq2col_backward(dpieces @ W.flatten(0, 1), window, lengths)
    return {
        "dX": dX + dY if residual else dX,
        "dW": (dpieces.T @ layerops.torch.seq2col(X, window, lengths)).view(W.shape),
        "db": dpieces.sum(0).view(W.shape[:2]),
        "dgain": _sum_rows(dnormed * normalized),
        "dshift": _sum_rows(dnormed),
    }


# ---- The Cholesky family, after Murray, "Differentiation of the Cholesky decomposition" ----


def _flipped(T: Tensor, flips: bool) -> Tensor:
    return T.mT if flips else T


def _triangle(T: Tensor, upper: bool) -> Tensor:
    return T.triu() if upper else T.tril()


def _halved_diagonal(A: Tensor) -> Tensor:
    return (A.tril() + A.tril(-1)) / 2


def _between_inverses(L: Tensor, A: Tensor) -> Any:
    """L⁻ᵀ·A·L⁻¹."""
    half = layerops.torch.triangular_solve(L, A.mT, transpose=True)
    return layerops.torch.triangular_solve(L, half.mT, transpose=True)


@formula
def cholesky_backward(dL: Tensor, L: Tensor, upper: bool, symmetric: bool) -> Gradients:
    L, dL = _flipped(L, upper).tril(), _flipped(dL, upper).tril()
    S = _between_inverses(L, _halved_diagonal(L.mT @ dL))
    return {"dA": (S + S.mT) / 2 if symmetric else _flipped(_halved_diagonal(S + S.mT), upper)}


@formula
def try_cholesky_backward(dL: Tensor, L: Tensor, upper: bool, symmetric: bool) -> Gradients:
    has_failed = L.diagonal(0, -2, -1).isnan().any(-1)[..., None, None]
    identity = torch.eye(L.shape[-1], dtype=L.dtype, device=L.device)
    dL, L = torch.where(has_failed, 0, dL), torch.where(has_failed, identity, L)
    return cholesky_backward(dL, L, upper, symmetric)


@formula
def triangular_solve_backward(
    dX: Tensor, T: Tensor, X: Tensor, upper: bool, transpose: bool
) -> Gradients:
    dB = layerops.torch.triangular_solve(T, dX, upper, not transpose)
    return {"dT": -_triangle(_flipped(dB @ X.mT, transpose), upper), "dB": dB}


@formula
def cholesky_solve_backward(dX: Tensor, L: Tensor, B: Tensor, X: Tensor, upper: bool) -> Gradients:
    L, solve = _flipped(L, upper), layerops.torch.triangular_solve
    halfway = solve(L, dX)
    dB = solve(L, halfway, transpose=True)
    return {"dL": -_flipped((X @ halfway.mT + dB @ solve(L, B).mT).tril(), upper), "dB": dB}


@formula
def triangular_inverse_backward(dY: Tensor, T: Tensor, upper: bool, transpose: bool) -> Gradients:
    Y = layerops.torch.triangular_inverse(T, upper, True)
    return {"dT": -_triangle(Y @ _triangle(_flipped(dY, transpose), upper) @ Y, upper)}


@formula
def cholesky_inverse_backward(dY: Tensor, L: Tensor, Y: Tensor, upper: bool) -> Gradients:
    dL = layerops.torch.triangular_solve(_flipped(L, upper), (Y @ (dY + dY.mT)).tril().mT).mT
    return {"dL": -_flipped(dL.tril(), upper)}


@formula
def cholesky_update_backward(
    dM: Tensor, L: Tensor, V: Tensor, M: Tensor, upper: bool, downdate: bool
) -> Gradients:
    S = 2 * layerops.torch.cholesky_backward(dM, M, upper)
    dL = _flipped((S @ _flipped(L, upper).tril()).tril(), upper)
    return {"dL": dL, "dV": -S @ V if downdate else S @ V}


# ---- Low rank ----


@formula
def capacitance_backward(dC: Tensor, H: Tensor, d: Tensor) -> Gradients:
    both = H @ (dC + dC.T)
    return {"dH": d[:, None] * both, "dd": (both * H).sum(1) / 2}


@formula
def woodbury_solve_backward(dX: Tensor, H: Tensor, diagonal: Tensor, X: Tensor) -> Gradients:
    dB = layerops.torch.woodbury_solve(H, diagonal, dX)
    return {"dH": -dB @ (X.T @ H) - X @ (dB.T @ H), "ddiagonal": -(dB * X).sum(1), "dB": dB}


# ---- Distances and kernels ----


def _unit_rows(A: Tensor, weights: Any) -> tuple[Tensor, Tensor]:
    """And the reciprocals of their lengths. Rows are scaled first, so that no square overflows."""
    scale = _power_or_zero(A.detach().abs().sum(-1, keepdim=True), -1)
    scale = scale * _power_or_zero((weights * (A * scale) ** 2).sum(-1, keepdim=True), -0.5)
    return A * scale, scale


@formula
def cosine_similarity_backward(
    dY: Tensor, A: Tensor, B: Tensor, weights: Tensor | None
) -> Gradients:
    w = 1 if weights is None else weights
    (a, scale_a), (b, scale_b) = _unit_rows(A, w), _unit_rows(B, w)
    pull = dY * (w * a @ b.mT)
    toward_a, along_a = dY @ b, pull.sum(-1)[..., None] * a
    toward_b, along_b = dY.mT @ a, pull.sum(-2)[..., None] * b
    return {
        "dA": w * scale_a * (toward_a - along_a),
        "dB": w * scale_b * (toward_b - along_b),
        "dweights": _sum_rows(a * (toward_a - along_a / 2)) - _sum_rows(b * along_b) / 2,
    }


def _by_differences(A: Tensor, B: Tensor, of_gaps: Callable[..., Any]) -> list[Tensor]:
    """A product would cancel for points that are close. `of_gaps` gets some columns at a time."""
    parts = [
        of_gaps(a[..., :, None, :] - b[..., None, :, :])
        for a, b in zip(A.split(COLUMNS_AT_ONCE, -1), B.split(COLUMNS_AT_ONCE, -1), strict=True)
    ]
    return [torch.cat(columns, -1) for columns in zip(*parts, strict=True)]


@formula
def euclidean_distance_backward(
    dY: Tensor, A: Tensor, B: Tensor, weights: Tensor | None
) -> Gradients:
    inverse = _power_or_zero(layerops.torch.euclidean_distance(A, B, weights), -1)[..., None]

    def of_gaps(gaps: Tensor) -> tuple[Tensor, ...]:
        pull = dY[..., None] * (gaps * inverse)
        return pull.sum(-2), -pull.sum(-3), _sum_rows(pull * gaps) / 2

    dA, dB, dweights = _by_differences(A, B, of_gaps)
    w = 1 if weights is None else weights
    return {"dA": w * dA, "dB": w * dB, "dweights": dweights}


@formula
def kernel_matrix_backward(
    dY: Tensor, A: Tensor, B: Tensor, kernel: str, gamma: float, coef0: float, degree: int
) -> Gradients:
    if kernel in ("linear", "polynomial"):
        slope = (
            1 if kernel == "linear" else gamma * degree * (gamma * A @ B.mT + coef0) ** (degree - 1)
        )
        return {"dA": dY * slope @ B, "dB": (dY * slope).mT @ A}
    if kernel in ("rbf", "laplacian"):
        slope = (
            -gamma
            * (2 if kernel == "rbf" else 1)
            * layerops.torch.kernel_matrix(A, B, kernel, gamma)
        )
    elif kernel == "matern32":
        slope = -3 * gamma**2 * (-(3**0.5) * gamma * layerops.torch.euclidean_distance(A, B)).exp()
    else:
        slope = (
            -5
            / 3
            * gamma**2
            * layerops.torch.kernel_matrix(A, B, "matern32", (5 / 3) ** 0.5 * gamma)
        )

    def of_gaps(gaps: Tensor) -> tuple[Tensor, ...]:
        pull = (dY * slope)[..., None] * (gaps.sign() if kernel == "laplacian" else gaps)
        return pull.sum(-2), -pull.sum(-3)

    return dict(zip(("dA", "dB"), _by_differences(A, B, of_gaps), strict=True))
