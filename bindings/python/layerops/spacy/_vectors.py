"""Searching a table of word vectors."""

from typing import Any

import numpy as np
from spacy.vectors import Vectors
from thinc.api import get_array_module
from thinc.util import to_numpy

import layerops


def most_similar(vectors: Vectors, queries: Any, n: int = 1) -> tuple[Any, Any, Any]:
    """What `vectors.most_similar(queries, n=n)` gives: keys, rows and scores, each [queries, n].

    The queries are left as they are, and the lowest row wins a tie.
    """
    if vectors.mode == "floret":
        raise ValueError("most_similar: floret vectors have no words to find")
    xp, count = get_array_module(vectors.data), len(vectors.key2row)
    queries = xp.asarray(queries, dtype=vectors.data.dtype)
    if queries.ndim != 2:
        raise ValueError(f"most_similar: queries must have two axes, but have {queries.ndim}")
    # spaCy names a row by the last key that it was given.
    last = np.full(len(vectors.data), -1)
    np.maximum.at(last, np.fromiter(vectors.key2row.values(), np.int64, count), np.arange(count))
    filled = np.flatnonzero(last >= 0)
    table = vectors.data if len(filled) == len(last) else vectors.data[xp.asarray(filled)]
    scores, places = layerops.nearest(queries, table, n)
    rows = filled[to_numpy(places)]
    keys = np.fromiter(vectors.key2row, np.uint64, count)[last[rows]]
    return xp.asarray(keys), xp.asarray(rows, dtype="i"), xp.around(scores.astype("f"), 4)
