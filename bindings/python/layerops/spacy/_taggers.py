"""The components that give each token one of their labels, writing through arrays."""

import functools
from typing import Any

import numpy as np
from spacy.attrs import IDS, LEMMA, MORPH, ORTH, POS, SENT_START, TAG
from spacy.pipeline import EditTreeLemmatizer, Morphologizer, SentenceRecognizer, Tagger
from spacy.strings import get_string_id
from spacy.tokens import Doc
from thinc.util import to_numpy

import layerops

from ._arrays import Batched, read, write
from ._outputs import outputs_in_blocks

SCORES_AT_ONCE = 1 << 20  # which stay in cache; a lemmatizer has thousands for each word


@functools.lru_cache(maxsize=32)
def _hashes_of(labels: tuple[str, ...]) -> Any:
    return np.fromiter(map(get_string_id, labels), np.uint64)


class _Labelling(Batched):
    __slots__ = ()

    _label = "bulk annotation"
    _replaces = frozenset({"__call__", "pipe", "predict", "_scores2guesses", "set_annotations"})

    def _write(self, docs: list[Doc], guesses: Any) -> None:
        raise NotImplementedError

    def _annotate(self: Any, docs: list[Doc]) -> bool:
        if not (n_tokens := sum(map(len, docs))):
            return False
        blocks = outputs_in_blocks(self.model, docs, SCORES_AT_ONCE)
        guesses = np.concatenate([to_numpy(layerops.argmax(scores)) for scores in blocks])
        if len(guesses) != n_tokens:
            return False
        self._write(docs, guesses)
        return True

    def _fill(self: Any, docs: list[Doc], columns: list[int], values: Any) -> None:
        """Keeps what the tokens have already, unless the component is set to overwrite it."""
        if not self.cfg["overwrite"]:
            old = read(docs, columns)
            values = np.where(old, old, values)
        write(docs, columns, values)


class Tagging(_Labelling):
    __slots__ = ()

    _stock = Tagger
    _needs = frozenset({"tagger"})

    def _write(self: Any, docs: list[Doc], guesses: Any) -> None:
        self._fill(docs, [TAG], _hashes_of(self.labels)[guesses, None])


class Segmenting(_Labelling):
    __slots__ = ()

    _stock = SentenceRecognizer
    _needs = frozenset({"tagger", "senter"})

    def _write(self, docs: list[Doc], guesses: Any) -> None:
        self._fill(docs, [SENT_START], np.where(guesses[:, None] == 1, 1, -1).view(np.uint64))


class Analysing(_Labelling):
    __slots__ = ()

    _stock = Morphologizer
    _needs = frozenset({"tagger", "morphologizer"})

    def _applies(self: Any) -> bool:
        return super()._applies() and not self.cfg["extend"]

    def _write(self: Any, docs: list[Doc], guesses: Any) -> None:
        labels, add = self.labels, self.vocab.morphology.add
        morphs, parts = self.cfg["labels_morph"], self.cfg["labels_pos"]
        values = np.zeros((len(labels), 2), np.uint64)
        for guess in set(guesses.tolist()):
            values[guess] = add(morphs.get(labels[guess], 0)), parts.get(labels[guess], 0)
        self._fill(docs, [MORPH, POS], values[guesses])


class EditTrees(Batched):
    """Tries the likeliest edit trees on each word, until one applies to it."""

    __slots__ = ()

    _label = "bulk annotation"
    _stock = EditTreeLemmatizer
    _needs = frozenset({"edit_trees"})
    _replaces = frozenset({"__call__", "pipe", "predict", "set_annotations"})

    def _applies(self: Any) -> bool:
        # For a larger top_k, spaCy breaks ties in another way.
        has_column = self.backoff in (None, "orth", "lower", "norm")
        return super()._applies() and has_column and 1 <= self.top_k <= 20

    def _annotate(self: Any, docs: list[Doc]) -> bool:
        tokens = read(docs, [LEMMA, ORTH, IDS[self.backoff.upper()] if self.backoff else LEMMA])
        if not len(tokens):
            return False
        lemmas, words, backoffs = tokens.T
        trees, strings = self.cfg["labels"], self.vocab.strings

        @functools.cache
        def lemma_of(guess: int, word: int) -> int | None:
            lemma = self.trees.apply(trees[guess], strings[word])
            return None if lemma is None else strings.add(lemma)

        found: list[int | None] = []
        is_wanted = (lemmas == 0) | self.overwrite
        for scores in map(to_numpy, outputs_in_blocks(self.model, docs, SCORES_AT_ONCE)):
            block = slice(len(found), len(found) + len(scores))
            found += _try_trees(lemma_of, scores, words[block], is_wanted[block], self.top_k)
        if len(found) != len(tokens):
            return False
        chosen = [a if a is not None else b for a, b in zip(found, backoffs.tolist(), strict=True)]
        np.copyto(lemmas, np.array(chosen, np.uint64), where=is_wanted)
        write(docs, [LEMMA], tokens[:, :1])
        return True


def _try_trees(lemma_of: Any, scores: Any, words: Any, is_wanted: Any, top_k: int) -> list[Any]:
    """Each wanted word's lemma, or None if none of its best `top_k` trees applies."""
    found, pending = np.full(len(words), None), np.flatnonzero(is_wanted)
    for _ in range(min(top_k, scores.shape[1])):
        guesses = layerops.argmax(scores)[pending]
        found[pending] = list(map(lemma_of, guesses.tolist(), words[pending].tolist()))
        missed = np.equal(found[pending], None)  # type: ignore[call-overload]
        pending = pending[missed]
        scores[pending, guesses[missed]] = np.finfo(np.float32).min
    return list(found)
