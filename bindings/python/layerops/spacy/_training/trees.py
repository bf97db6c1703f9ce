"""Gold dependency trees, in the projective form that a parser can learn."""

from typing import Any

import numpy as np
from spacy.attrs import DEP, HEAD
from spacy.strings import get_string_id

from .._batches.alignment import Tokens
from .._patching.insides import LIFT_DELIMITER, projectivize


def _crossed(heads: Any) -> Any:
    """The tokens whose arc passes over a root, or over a token with a head beyond it."""
    rows = np.arange(len(heads))
    arcs = np.flatnonzero(abs(heads - rows) > 1)
    lefts, rights = np.minimum(heads, rows)[arcs], np.maximum(heads, rows)[arcs]
    between = np.stack([lefts + 1, rights], axis=1).ravel()
    least = np.minimum.reduceat(np.where(heads == rows, -1, heads), between)[::2]
    return arcs[(least < lefts) | (np.maximum.reduceat(heads, between)[::2] > rights)]


def _stretches_around(heads: Any, tokens: Any) -> set[tuple[int, int]]:
    """The shortest that no arc leaves or enters, which are usually sentences."""
    rows = np.arange(1, len(heads))
    is_cut = np.maximum.accumulate(heads)[:-1] < rows
    is_cut &= np.minimum.accumulate(heads[::-1])[-2::-1] >= rows
    cuts = np.concatenate([[0], rows[is_cut], [len(heads)]])
    after = cuts.searchsorted(tokens, side="right")
    return set(zip(cuts[after - 1].tolist(), cuts[after].tolist(), strict=True))


def projective_trees(tokens: Tokens) -> tuple[Any, Any, dict[int, str]]:
    """Each row's head and label. An arc that crosses another is lifted, and gets a new label that
    notes where it came from (Nivre and Nilsson, 2005). Those labels' texts come last."""
    offsets, labels = tokens.read(HEAD, DEP)
    heads = np.arange(len(labels)) + offsets.view(np.int64) * (labels != 0)
    if not len(crossed := _crossed(heads)):
        return heads, labels, {}
    lifted, decorated, texts = heads.copy(), labels.copy(), {}
    for start, end in _stretches_around(heads, crossed):
        own = projectivize((heads[start:end] - start).tolist(), [""] * (end - start))[0]
        lifted[start:end] = np.add(own, start)
    for i in np.flatnonzero(lifted != heads):
        strings = tokens.docs[tokens.doc_of[i]].vocab.strings
        text = strings[labels[i]] + LIFT_DELIMITER + strings[labels[heads[i]]]
        decorated[i] = key = get_string_id(text)
        texts[key] = text
    return lifted, decorated, texts
