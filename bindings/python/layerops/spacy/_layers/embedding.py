"""Hash embeddings, alone and as spaCy's MultiHashEmbed."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, repeat
from typing import Any

import numpy as np
from spacy.attrs import IDS, ORTH
from spacy.tokens import Doc
from spacy.vectors import Vectors

import layerops

from ..._adapter import coarse
from .._batches.batch import read, split_rows
from .._batches.devices import at_once
from .._patching.fusion import (
    Backprop,
    Forwarded,
    Fusion,
    add_gradients,
    kind_of,
    links_of,
)
from .._patching.insides import Node, has_remote_weights
from .dropout import dropout_mask
from .encoder import EPS, Block
from .floret import floret_vectors

FEWEST_WORDS_TO_SHARE = 64
WORDS_AT_ONCE = 4096  # when annotating, which bounds the working memory
MOST_TABLES = 8  # that multi_hash_embed takes


def _masked(node: Node, Y: Any, is_train: bool, backprop: Backprop) -> Forwarded:
    """An embedding's dropout, which drops the same columns for every word."""
    mask = dropout_mask(node.ops, Y.shape[1:], node.attrs.get("dropout_rate")) if is_train else None
    if mask is None:
        return Y, backprop
    Y *= mask
    return Y, lambda dY: backprop(dY * mask)


def embed_hashes(node: Node, ids: Any, is_train: bool) -> Forwarded:
    table, seed = node.get_param("E"), node.attrs["seed"]

    def backprop(dY: Any) -> Any:
        dY = dY.astype(table.dtype, copy=False)
        if node.has_grad("E") and not has_remote_weights(node) and node.ops.xp is np:
            # A batch touches few rows, so adding to them in place spares passes over the table.
            rows = node.ops.hash(np.ascontiguousarray(ids), seed) % len(table)
            gradient = node.get_grad("E")
            layerops.scatter_add(gradient, rows.ravel(), dY.repeat(rows.shape[1], 0), out=gradient)
        else:
            add_gradients(node, E=layerops.hash_embed_backward(dY, ids, len(table), seed))
        return node.ops.alloc1i(len(ids))

    return _masked(node, layerops.hash_embed(table, ids, seed), is_train, backprop)


def embed_vectors(node: Node, vectors: Any, keys: Any, is_train: bool) -> Forwarded:
    rows = vectors.find(keys=keys) if vectors.mode == "default" else None
    V = floret_vectors(vectors, keys) if rows is None else vectors.data[rows]
    Y = layerops.affine(V, node.get_param("W"))
    if rows is not None:
        # As in spaCy, an unknown word's gradient still counts, for the last row.
        node.ops.xp.copyto(Y, 0, where=rows[:, None] < 0)
    return _masked(node, Y, is_train, lambda dY: add_gradients(node, W=layerops.gemm(dY, V, True)))


def _vectors_of(vectors: Any, keys: Any) -> tuple[Any, Any]:
    """A table, and each key's row in it or -1. `Vectors.find` is several times slower."""
    if vectors.mode != "default":
        keys, rows = np.unique(keys, return_inverse=True)
        return floret_vectors(vectors, keys), rows
    found = map(vectors.key2row.get, keys.tolist(), repeat(-1))
    return vectors.data, np.fromiter(found, np.int64, len(keys))


class HashEmbed(Fusion):
    label = "hash embedding"
    kinds = ("hash_embed",)
    needs = frozenset({"hash"})

    def match(self, node: Node) -> Node:
        return node

    def run(self, layers: Node, X: Any, is_train: bool) -> Forwarded | None:
        if type(X) is not layers.ops.xp.ndarray or X.ndim != 1 or not len(X):
            return None
        return embed_hashes(layers, X.astype("uint64", copy=False), is_train)


def distinct_rows(features: Any) -> tuple[Any, Any]:
    """The distinct rows, and which of them each row is; or all the rows, and None."""
    if len(features) < FEWEST_WORDS_TO_SHARE:
        return features, None
    weights = np.uint64(0x9E3779B97F4A7C15) ** np.arange(1, features.shape[1] + 1, dtype=np.uint64)
    digests, copies = np.unique(features @ weights, return_inverse=True)
    distinct = np.empty((len(digests), features.shape[1]), features.dtype)
    distinct[copies] = features
    return (distinct, copies) if np.array_equal(distinct[copies], features) else (features, None)


@dataclass
class Embedder:
    """The layers of a MultiHashEmbed. A word is a row of features."""

    node: Node
    features: Node
    tables: list[tuple[int, Node]]  # each with its column of the features
    static_vectors: Node | None
    mix: Block

    @cached_property
    def columns(self) -> list[Any]:
        """The attribute of each table, by its number if it has one, which is quicker."""
        names = [self.features.attrs["columns"][column] for column, _ in self.tables]
        return [IDS.get(name, name) for name in names]

    @cached_property
    def _inputs(self) -> tuple[Any, ...]:
        """The seeds and the tables for multi_hash_embed, or nothing if it cannot take them."""
        tables = [node.get_param("E") for _, node in self.tables]
        seeds = np.array([node.attrs["seed"] for _, node in self.tables])
        fit = (
            len(tables) <= MOST_TABLES
            and len({table.shape[1] for table in tables}) == 1
            and tables[0].dtype.char in "fd"
            and 0 <= seeds.min() <= seeds.max() < 2**31
        )
        if self.static_vectors and len(self.static_vectors.get_param("W")) != tables[0].shape[1]:
            return ()
        return (
            (seeds.astype(np.int32), *tables, *[None] * (MOST_TABLES - len(tables))) if fit else ()
        )

    def words_of(self, docs: list[Doc]) -> Any:
        """Each table's feature, and then any key of a vector. None if we cannot use the vectors."""
        if not self.static_vectors:
            return read(docs, self.columns)
        vectors, W = docs[0].vocab.vectors, self.static_vectors.get_param("W")
        if type(vectors) is not Vectors or not vectors.size or not _is_like(vectors.data, W):
            return None
        return read(docs, [*self.columns, getattr(vectors, "attr", ORTH)])

    def predict(self, words: Any, vectors: Any) -> Any:
        xp = self.node.ops.xp
        if len(words) <= (most := at_once(xp, WORDS_AT_ONCE)):
            return self._embed(words, vectors)
        W = self.mix.weights[0]
        Y = xp.empty((len(words), len(W)), W.dtype)
        for start in range(0, len(words), most):
            Y[start : start + most] = self._embed(words[start : start + most], vectors)
        return Y

    def _embed(self, words: Any, vectors: Any) -> Any:
        if not self._inputs:
            words, copies = distinct_rows(words)
            Y = self.forward(words, vectors, False)[0]
            return Y if copies is None else layerops.gather_add(Y, copies[:, None])
        last: tuple[Any, ...] = False, None, None, None, EPS
        if self.static_vectors:
            W = self.static_vectors.get_param("W")
            words, last = words[:, :-1], (True, *_vectors_of(vectors, words[:, -1]), W, EPS)
        inputs: tuple[Any, ...] = (*self.mix.weights, words, *self._inputs, *last)
        return coarse("multi_hash_embed")(*inputs)

    def forward(self, words: Any, vectors: Any, is_train: bool) -> Forwarded:
        """Layer by layer, and without the last dropout."""
        parts = [
            embed_hashes(table, words[:, i], is_train) for i, (_, table) in enumerate(self.tables)
        ]
        if self.static_vectors:
            parts.append(embed_vectors(self.static_vectors, vectors, words[:, -1], is_train))
        Ys, backprops = zip(*parts, strict=True)
        xp, ends = self.node.ops.xp, list(accumulate(Y.shape[1] for Y in Ys[:-1]))
        Y, backprop_mix = self.mix.forward(xp.concatenate(Ys, axis=1), None, is_train)

        def backprop(dY: Any) -> None:
            dparts = xp.split(backprop_mix(dY), ends, axis=1)
            for backprop_part, dpart in zip(backprops, dparts, strict=True):
                backprop_part(dpart)

        return Y, backprop


def _match_tables(node: Node) -> list[tuple[int, Node]]:
    tables = []
    for branch in node.layers if kind_of(node) == "concatenate" else [node]:
        kinds, links = links_of(branch)
        match links[0].attrs["index"] if kinds == ["getitem", "hash_embed"] else None:
            case (slice(start=0 | None, stop=None, step=None), int(column)) if column >= 0:
                tables.append((column, links[1]))
            case _:
                return []
    return tables


class WordEmbedding(Fusion):
    """All of MultiHashEmbed. It depends on the word alone, so each distinct word is done once."""

    label = "word embedding"
    kinds = ("chain",)
    needs = frozenset({"hash", "padding", "vector_rows"})

    def match(self, node: Node) -> Embedder | None:
        if len(node.layers) < 3 or kind_of(node.layers[-1]) != "ragged2list":
            return None
        kinds, links = links_of(node)
        static_vectors = None
        if kinds[0] == "concatenate" and len(links[0].layers) == 2:
            hashed, static_vectors = links[0].layers
            first_kinds, first_links = links_of(hashed)
            kinds[:1], links[:1] = first_kinds, first_links
        if kinds != ["features", "list2ragged", "with_array", "with_array", "ragged2list"]:
            return None
        tables, mix = _match_tables(links[2].layers[0]), Block.match(links[3].layers[0])
        if not tables or not mix or mix.window or mix.residual:
            return None
        if max(column for column, _ in tables) >= len(links[0].attrs["columns"]):
            return None
        if static_vectors and kind_of(static_vectors) != "static_vectors":
            return None
        return Embedder(node, links[0], tables, static_vectors, mix)

    def run(self, layers: Embedder, X: Any, is_train: bool) -> Forwarded | None:
        if (
            type(X) is not list
            or not all(isinstance(doc, Doc) for doc in X)
            or not any(map(len, X))
        ):
            return None
        if (words := layers.words_of(X)) is None:
            return None
        vectors = X[0].vocab.vectors
        if not is_train:  # thinc allows a backward even so, but nothing is kept for it
            Ys = split_rows(layers.predict(words, vectors), map(len, X))
            return Ys, lambda dYs: self.stock(layers.node, X, False)[1](dYs)

        words, copies = distinct_rows(words)
        Y, backprop_words = layers.forward(words, vectors, True)
        if copies is not None:
            Y = layerops.gather_add(Y, copies[:, None])
        mask, dtype = layers.mix.draw_mask(len(Y), True), Y.dtype
        if mask is not None:
            Y *= mask

        def backprop(dYs: list[Any]) -> Any:
            dY = layers.node.ops.xp.concatenate([d for d in dYs if d.size], dtype=dtype)
            if mask is not None:
                dY *= mask
            if copies is not None:
                dY = layerops.gather_add_backward(dY, copies[:, None], len(words))
            backprop_words(dY)
            return []

        return split_rows(Y, map(len, X)), backprop


def _is_like(vectors: Any, W: Any) -> bool:
    return (
        isinstance(vectors, np.ndarray) == isinstance(W, np.ndarray)
        and vectors.dtype == W.dtype
        and vectors.shape[1] == W.shape[1]
    )
