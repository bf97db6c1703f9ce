"""Encoder blocks, stacks of them, and layer normalization alone."""

from typing import Any, NamedTuple

import layerops

from ._fusion import (
    Forwarded,
    Fusion,
    Node,
    add_gradients,
    dropout_mask,
    is_matrix,
    kind_of,
    links_of,
)
from ._internals import stock_forward

EPS = 1e-8  # thinc's


class Block(NamedTuple):
    """[residual(] [expand_window >>] maxout >> layernorm [>> dropout] [)]"""

    window: int
    residual: bool
    maxout: Node
    norm: Node
    dropout: Node | None

    @classmethod
    def match(cls, node: Node) -> "Block | None":
        residual = kind_of(node) == "residual"
        kinds, links = links_of(node._layers[0] if residual else node)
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

    def takes(self, X: Any) -> bool:
        """Errors are left to the stock layers, whose messages users know."""
        W = self.maxout.get_param("W")
        return (
            is_matrix(X, W)
            and W.shape[2] == (2 * self.window + 1) * X.shape[1]
            and (len(W) == X.shape[1] or not self.residual)
        )

    def draw_mask(self, n_rows: int, is_train: bool) -> Any:
        if not (is_train and self.dropout and self.dropout.attrs["is_enabled"]):
            return None
        return dropout_mask(
            self.dropout, (n_rows, self.maxout.get_dim("nO")), self.dropout.attrs["dropout_rate"]
        )

    def forward(self, X: Any, mask: Any, is_train: bool) -> Forwarded:
        maxout, norm = self.maxout, self.norm
        W, gain = maxout.get_param("W"), norm.get_param("G")
        inputs = (
            X,
            W,
            maxout.get_param("b"),
            gain,
            norm.get_param("b"),
            self.window,
            self.residual,
            mask,
            None,
            EPS,
        )
        Y, *saved = (
            layerops.encoder_block(*inputs, True) if is_train else [layerops.encoder_block(*inputs)]
        )

        def backprop(dY: Any) -> Any:
            # thinc allows a backward after predicting, for which nothing was kept.
            which, normalized, inverse_std = saved or layerops.encoder_block(*inputs, True)[1:]
            dX, dW, db, dgain, dshift = layerops.encoder_block_backward(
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
    """with_array over residual blocks, for annotating. Rows of zeros separate the documents."""

    label = "encoder"
    kinds = ("with_array",)
    needs = frozenset({"padding"})

    def match(self, node: Node) -> tuple[Node, list[Block]] | None:
        blocks = [Block.match(link) for link in links_of(node._layers[0])[1]]
        matched = [block for block in blocks if block and block.residual]
        return (node, matched) if matched and len(matched) == len(blocks) else None

    def run(self, layers: tuple[Node, list[Block]], X: Any, is_train: bool) -> Forwarded | None:
        node, blocks = layers
        arrays = [x for x in X if len(x)] if type(X) is list and not is_train else []
        if not arrays or not all(block.takes(arrays[0]) for block in blocks):
            return None
        pad, reach = node.attrs["pad"], sum(block.window for block in blocks)
        gap = node.ops.xp.zeros((pad, arrays[0].shape[1]), arrays[0].dtype)
        Y = node.ops.xp.concatenate([piece for x in arrays for piece in (gap, x)] + [gap])
        if Y.dtype != gap.dtype:
            return None
        start = pad
        for block in blocks:
            # Outer padding that no later window reaches is not worth computing.
            if start > reach:
                Y, start = Y[start - reach : reach - start], reach
            Y = block.forward(Y, None, False)[0]
            reach -= block.window
        Ys = []
        for x in X:
            Ys.append(Y[start : start + len(x)])
            start += len(x) and len(x) + pad
        return Ys, lambda dYs: stock_forward(self.kind)(node, X, False)[1](dYs)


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
