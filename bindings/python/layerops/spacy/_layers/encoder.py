"""Encoder blocks, stacks of them, and layer normalization alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import layerops

from ..._adapter import coarse, trusting
from .._batches.batch import split_rows
from .._batches.devices import at_once
from .._patching.fusion import (
    Forwarded,
    Fusion,
    add_gradients,
    is_matrix,
    kind_of,
    links_of,
)
from .._patching.insides import Node
from .dropout import dropout_mask

EPS = 1e-8  # thinc's
PIECE_ROWS = 8192  # that are encoded at once, which bounds the working memory
MOST_BLOCKS = 4  # that maxout_window_encoder takes


@dataclass
class Block:
    """[residual(] [expand_window >>] maxout >> layernorm [>> dropout] [)]"""

    window: int
    residual: bool
    maxout: Node
    norm: Node
    dropout: Node | None

    @classmethod
    def match(cls, node: Node) -> "Block | None":
        residual = kind_of(node) == "residual"
        kinds, links = links_of(node.layers[0] if residual else node)
        start = kinds[:1] == ["window"]
        if kinds[start:] not in (["maxout", "layer_norm"], ["maxout", "layer_norm", "dropout"]):
            return None
        window = links[0].attrs["window_size"] if start else 0
        return cls(
            window,
            residual,
            links[start],
            links[start + 1],
            links[-1] if kinds[-1] == "dropout" else None,
        )

    @cached_property
    def weights(self) -> tuple[Any, ...]:
        of_maxout, of_norm = self.maxout.get_param, self.norm.get_param
        return of_maxout("W"), of_maxout("b"), of_norm("G"), of_norm("b")

    def takes(self, X: Any) -> bool:
        """Errors are left to the stock layers, whose messages users know."""
        W = self.weights[0]
        return (
            is_matrix(X, W)
            and W.shape[2] == (2 * self.window + 1) * X.shape[1]
            and (len(W) == X.shape[1] or not self.residual)
        )

    def draw_mask(self, n_rows: int, is_train: bool) -> Any:
        if not (is_train and self.dropout and self.dropout.attrs["is_enabled"]):
            return None
        return dropout_mask(
            self.dropout.ops,
            (n_rows, self.maxout.get_dim("nO")),
            self.dropout.attrs["dropout_rate"],
        )

    def forward(self, X: Any, mask: Any, is_train: bool) -> Forwarded:
        maxout, norm = self.maxout, self.norm
        W, b, gain, shift = self.weights
        inputs = X, W, b, gain, shift, self.window, self.residual, mask, None, EPS
        saved: list[Any] = []
        if not is_train:
            Y = layerops.encoder_block(*inputs)
        elif self.window == 1 and X.dtype.char in "fd":
            Y, *saved = layerops.winograd_training_block(*inputs[:5], *inputs[6:])
        else:
            Y, *saved = layerops.encoder_block(*inputs, True)

        def backprop(dY: Any) -> Any:
            # thinc allows a backward after predicting, for which nothing was kept.
            which, normalized, inverse_std = saved or layerops.encoder_block(*inputs, True)[1:]
            dX, dW, db, dgain, dshift = trusting("encoder_block_backward")(
                dY.astype(X.dtype, copy=False),
                X,
                W,
                gain,
                which,
                normalized,
                inverse_std,
                self.window,
                self.residual,
                mask,
            )
            add_gradients(maxout, W=dW, b=db)
            add_gradients(norm, G=dgain, b=dshift)
            return dX

        return Y, backprop


class EncoderBlock(Fusion):
    label = "encoder block"
    kinds = ("residual", "chain")

    def match(self, node: Node) -> Block | None:
        return Block.match(node)

    def run(self, layers: Block, X: Any, is_train: bool) -> Forwarded | None:
        return (
            layers.forward(X, layers.draw_mask(len(X), is_train), is_train)
            if layers.takes(X)
            else None
        )


class Encoder(Fusion):
    """with_array over residual blocks with a window of 1, for annotating.

    spaCy puts rows of zeros between the documents once, before the first block. The blocks then
    treat them like any rows, so the result depends on them. Here each document gets its own.
    """

    label = "encoder"
    kinds = ("with_array",)
    needs = frozenset({"padding"})

    def match(self, node: Node) -> "Stack | None":
        blocks = [Block.match(link) for link in links_of(node.layers[0])[1]]
        matched = [block for block in blocks if block and block.residual and block.window == 1]
        is_known = matched and len(matched) == len(blocks) and node.attrs["pad"] >= len(blocks)
        return Stack(node, matched) if is_known else None

    def run(self, layers: "Stack", X: Any, is_train: bool) -> Forwarded | None:
        if is_train or type(X) is not list or {layers.takes(x) for x in X if len(x)} != {True}:
            return None
        lengths = list(map(len, X))
        Y = layers.predict(layers.node.ops.xp.concatenate([*filter(len, X)]), lengths)
        return split_rows(Y, lengths), lambda dYs: self.stock(layers.node, X, False)[1](dYs)


@dataclass
class Stack:
    node: Node
    blocks: list[Block]

    @cached_property
    def weights(self) -> list[Any]:
        """Those of one block after another, or none if they do not fit together."""
        weights = [block.weights for block in self.blocks]
        first = weights[0][0]
        fit = all(W.shape[::2] == (len(first), 3 * len(first)) for W, *_ in weights)
        return list(chain(*weights)) if fit and first.dtype.char in "fd" else []

    @cached_property
    def _inputs(self) -> tuple[Any, ...]:
        """What follows the lengths in maxout_window_encoder, or nothing if it cannot take them."""
        n_spare = MOST_BLOCKS - len(self.blocks)
        fit = n_spare >= 0 and len({W.shape for W in self.weights[::4]}) == 1
        return (*self.weights, *[None] * 4 * n_spare, EPS) if fit else ()

    def takes(self, X: Any) -> bool:
        weights = self.weights
        return bool(weights) and is_matrix(X, weights[0]) and X.shape[1] == len(weights[0])

    def predict(self, X: Any, lengths: list[int]) -> Any:
        xp = self.node.ops.xp
        if len(X) <= (most := at_once(xp, PIECE_ROWS)):
            return self._encode(X, lengths)
        Y, start = xp.empty_like(X), 0
        for piece in _pieces(lengths, most):
            rows = slice(start, start := start + sum(piece))
            if piece[0] > most:
                self._encode_in_pieces(X[rows], most, Y[rows])
            else:
                self._encode(X[rows], piece, Y[rows])
        return Y

    def _encode_in_pieces(self, X: Any, most: int, Y: Any) -> None:
        """Each piece is encoded with as many rows on either side as its windows reach."""
        reach = len(self.blocks)
        for start in range(0, len(X), most):
            before, end = min(start, reach), min(start + most, len(X))
            rows = X[start - before : end + reach]
            Y[start:end] = self._encode(rows, [len(rows)])[before : before + end - start]

    def _encode(self, X: Any, lengths: list[int], out: Any = None) -> Any:
        if self._inputs:
            return coarse("maxout_window_encoder")(X, lengths, *self._inputs, out=out)
        padding = len(self.blocks)
        for n_left, block in zip(reversed(range(padding)), self.blocks, strict=True):
            inputs: tuple[Any, ...] = (X, *block.weights, lengths, padding, True, EPS)
            X = coarse("winograd_encoder_block")(*inputs, out=None if n_left else out)
            lengths, padding = [length + 2 * (padding - 1) for length in lengths], 0
        return X


def _pieces(lengths: list[int], most: int) -> Iterator[list[int]]:
    """Runs of documents with at most that many rows in all. A longer document comes alone."""
    first = n_rows = 0
    for i, length in enumerate(lengths):
        n_rows += length
        if n_rows > most and i > first:
            yield lengths[first:i]
            first, n_rows = i, length
    yield lengths[first:]


class LayerNorm(Fusion):
    label = "layer norm"
    kinds = ("layer_norm",)

    def match(self, node: Node) -> Node:
        return node

    def run(self, layers: Node, X: Any, is_train: bool) -> Forwarded | None:
        gain = layers.get_param("G")
        if not is_matrix(X, gain) or X.shape[1:] != gain.shape:
            return None

        def backprop(dY: Any) -> Any:
            dX, dgain, dshift = layerops.layer_norm_backward(
                dY.astype(X.dtype, copy=False), X, gain, EPS
            )
            add_gradients(layers, G=dgain, b=dshift)
            return dX

        return layerops.layer_norm(X, gain, layers.get_param("b"), EPS), backprop
