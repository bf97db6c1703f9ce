"""A text classifier's bag of n-grams, and the hashed linear layer on it. Both are for the CPU."""

from typing import Any

import numpy as np
from spacy.tokens import Doc

import layerops

from .._batches.batch import read
from .._patching.fusion import Forwarded, Fusion, add_gradients
from .._patching.insides import Node, has_remote_weights

FEWEST_DOCS = 8  # for which one sort of the whole batch is quicker than spaCy's of each


class Ngrams(Fusion):
    label = "n-grams"
    kinds = ("ngrams",)
    needs = frozenset({"ngram_keys"})

    def match(self, node: Node) -> Node | None:
        return node if node.ops.xp is np else None

    def run(self, layers: Node, X: Any, is_train: bool) -> Forwarded | None:
        is_batch = type(X) is list and len(X) >= FEWEST_DOCS and {*map(type, X)} == {Doc}
        if not (is_batch and all(lengths := list(map(len, X)))):
            return None
        words, doc_of = read(X, [layers.attrs["attr"]]).ravel(), np.arange(len(X)).repeat(lengths)
        parts = [(words, doc_of)]
        for n in range(2, min(layers.attrs["ngram_size"], len(words)) + 1):
            is_within = doc_of[n - 1 :] == doc_of[: 1 - n]
            parts.append((layers.ops.ngrams(n, words)[is_within], doc_of[n - 1 :][is_within]))
        keys, docs = map(np.concatenate, zip(*parts, strict=True))
        distinct, ranks = np.unique(keys, return_inverse=True)
        pairs, counts = np.unique(docs * len(distinct) + ranks, return_counts=True)
        docs, ranks = np.divmod(pairs, len(distinct))
        bags = distinct[ranks], counts.astype(np.float32), np.bincount(docs).astype(np.int32)
        return bags, lambda dY: []


def _rotated(bits: Any, by: int) -> Any:
    return bits << np.uint32(by) | bits >> np.uint32(32 - by)


def _hashes_of(keys: Any) -> Any:
    """MurmurHash3 of 32 bits (Appleby, 2011), with the seeds 0 and 1: a row for each."""
    u, halves = np.uint32, np.stack([keys, keys >> np.uint64(32)]).astype(np.uint32)
    bits = np.arange(2, dtype=u)[:, None]
    for half in _rotated(halves * u(0xCC9E2D51), 15) * u(0x1B873593):
        bits = _rotated(bits ^ half, 13) * u(5) + u(0xE6546B64)
    bits ^= u(keys.itemsize)
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):
        bits = (bits ^ bits >> u(shift)) * u(factor)
    return bits


class SparseLinear(Fusion):
    """A batch touches few weights, so its gradient goes to those in place. thinc fills a new array
    of them all, and adds that."""

    label = "sparse gradient"
    kinds = ("sparse_linear",)

    def match(self, node: Node) -> Node | None:
        return node if node.ops.xp is np else None

    def run(self, layers: Node, X: Any, is_train: bool) -> Forwarded | None:
        keys, values, lengths = X
        is_plain = type(keys) is np.ndarray and keys.dtype == np.uint64 and keys.ndim == 1
        if not (is_train and is_plain and layers.has_grad("W")) or has_remote_weights(layers):
            return None

        def backprop(dY: Any) -> Any:
            n_slots, classes = layers.get_dim("length"), np.arange(dY.shape[1])
            hashes = _hashes_of(keys).astype(np.int64)[..., None]
            if layers.attrs["v1_indexing"]:
                places = (hashes & (n_slots - 1)) + classes
            else:
                places = hashes % n_slots + classes * n_slots
            terms = np.broadcast_to(dY.repeat(lengths, axis=0) * values[:, None], places.shape)
            gradient = layers.get_grad("W")[:, None]
            layerops.scatter_add(gradient, places.ravel(), terms.reshape(-1, 1), out=gradient)
            add_gradients(layers, b=dY.sum(axis=0))
            return X

        return self.stock(layers, X, is_train)[0], backprop
