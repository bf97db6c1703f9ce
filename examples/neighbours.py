"""Prints each word's nearest neighbours in en_core_web_md: python neighbours.py WORD..."""

import sys

import numpy as np
import spacy

import layerops.spacy

if __name__ == "__main__":
    words = sys.argv[1:] or ["coffee", "violin"]
    vocab = spacy.load("en_core_web_md").vocab
    if unknown := [word for word in words if not vocab.has_vector(word)]:
        sys.exit(f"there is no vector for {', '.join(unknown)}")
    queries = np.stack([vocab.get_vector(word) for word in words])
    keys, rows, scores = layerops.spacy.most_similar(vocab.vectors, queries, 6)
    # Many words share a row of this table. The first to have it is the most frequent.
    owners = {row: key for key, row in reversed(vocab.vectors.key2row.items())}
    for word, found, similarities in zip(words, rows, scores, strict=True):
        names = [vocab.strings[owners[row]] for row in found]
        print(f"{word}:", ", ".join(map("{} {:.2f}".format, names, similarities)))
