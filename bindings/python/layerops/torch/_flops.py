"""What `FlopCounterMode` counts. As for PyTorch's own ops, that is only the matrix products, by
their definition, with two operations for each multiply-add."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from .._imports import when_imported

Shape = tuple[int, ...]  # the counter passes that in place of each tensor


def _gemm(A: Shape, B: Shape, trans_a: bool = False, trans_b: bool = False, **_: Any) -> int:
    return 2 * math.prod(A) * B[0 if trans_b else 1]


def _affine(X: Shape, W: Shape, *_: Any, **__: Any) -> int:
    """Every weight meets every row. So it does in an encoder's block."""
    return 2 * math.prod(X[:-1]) * math.prod(W)


def _winograd_block(X: Shape, W: Shape, *_: Any, out_shape: Shape) -> int:
    return _affine(out_shape, W)


def _window_encoder(X: Shape, lengths: Shape, *parameters: Any, **_: Any) -> int:
    weights = [W for W in parameters[0:16:4] if W is not None]
    return sum(_affine(X, W) for W in weights)


def _multi_hash_embed(W: Shape, *_: Any, out_shape: Shape) -> int:
    return _affine(out_shape, W)


def _backward_of(forward: Callable[..., int]) -> Callable[..., int]:
    """It takes dY and the forward's inputs, and makes one such product for each factor."""
    return lambda dY, *inputs, **options: 2 * forward(*inputs, **options)


FORMULAS: dict[str, Callable[..., int]] = {
    "gemm": _gemm,
    "gemm_backward": _backward_of(_gemm),
    "affine": _affine,
    "affine_backward": _backward_of(_affine),
    "encoder_block": _affine,
    "encoder_block_backward": _backward_of(_affine),
    "_encoder_block_backward": _backward_of(_affine),
    "winograd_encoder_block": _winograd_block,
    "winograd_training_block": _affine,
    "maxout_window_encoder": _window_encoder,
    "multi_hash_embed": _multi_hash_embed,
}


def _tell(counter: ModuleType) -> None:
    for name, formula in FORMULAS.items():
        counter.register_flop_formula(getattr(torch.ops.layerops, name))(formula)


def register() -> None:
    when_imported("torch.utils.flop_counter", _tell)  # which imports Triton, and that is slow
