"""floret's word vectors: each is the mean of the table's rows for the word's hashed n-grams."""

from itertools import groupby
from typing import Any

import numpy as np
from thinc.api import get_array_module

import layerops

from .. import _native
from .._patching.fingerprints import findings


def floret_vectors(vectors: Any, keys: Any) -> Any:
    """What `vectors.get_batch(keys)` gives."""
    if "floret" not in findings().trusted or not keys.all():  # the empty string has no n-grams
        return vectors.get_batch(keys)
    strings, table = vectors.strings, vectors.data
    words = [f"{vectors.bow}{strings[key]}{vectors.eow}" for key in keys.tolist()]
    result = get_array_module(table).empty((len(words), table.shape[1]), table.dtype)
    # Words of one length have as many n-grams, which is what gather_add needs.
    lengths = list(map(len, words))
    for _, group in groupby(
        sorted(range(len(words)), key=lengths.__getitem__), lengths.__getitem__
    ):
        places = list(group)
        alike = [words[i] for i in places]
        hashes = _native.subword_hashes(alike, vectors.minn, vectors.maxn, vectors.hash_seed)
        rows = np.frombuffer(hashes, np.uint32).reshape(-1, 4)[:, : vectors.hash_count] % len(table)
        sums = layerops.gather_add(table, rows.reshape(len(places), -1))
        result[places] = sums / (rows.size // len(places))
    return result
