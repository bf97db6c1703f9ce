"""The components that give each token one of their labels, writing through arrays."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from spacy.attrs import IDS, LEMMA, MORPH, ORTH, POS, SENT_START, TAG
from spacy.pipeline import EditTreeLemmatizer, Morphologizer, SentenceRecognizer, Tagger
from spacy.strings import get_string_id
from spacy.tokens import Doc
from thinc.util import to_numpy

import layerops

from ._arrays import Batched, read, write
from ._takeover import Takeover


@functools.lru_cache(maxsize=32)
def _hashes_of(labels: tuple[str, ...]) -> Any:
    return np.fromiter(map(get_string_id, labels), np.uint64)


class _Labelling(Takeover):
    __slots__ = ()

    _label = "bulk annotation"
    _replaces = frozenset({"set_annotations"})

    def _write(self, docs: list[Doc], guesses: Any) -> None:
        raise NotImplementedError

    def set_annotations(self: Any, docs: Any, batch_tag_ids: Sequence[Any]) -> None:
        docs = [docs] if isinstance(docs, Doc) else list(docs)
        is_plain = len(docs) == len(batch_tag_ids) and all(
            type(ids) is np.ndarray and ids.shape == (len(doc),) and ids.dtype.kind == "i"
            for doc, ids in zip(docs, batch_tag_ids, strict=True)
        )
        if docs and is_plain and self._applies():
            self._write(docs, np.concatenate(batch_tag_ids))
        else:
            super().set_annotations(docs, batch_tag_ids)  # type: ignore[misc]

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
    _needs = frozenset({"senter"})

    def _write(self, docs: list[Doc], guesses: Any) -> None:
        self._fill(docs, [SENT_START], np.where(guesses[:, None] == 1, 1, -1).view(np.uint64))


class Analysing(_Labelling):
    __slots__ = ()

    _stock = Morphologizer
    _needs = frozenset({"morphologizer"})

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
        scores = np.concatenate([to_numpy(part) for part in self.model.predict(docs) if len(part)])
        pending = np.flatnonzero((lemmas == 0) | self.overwrite)
        trees, strings = self.cfg["labels"], self.vocab.strings

        @functools.cache
        def lemma_of(guess: int, word: int) -> int | None:
            lemma = self.trees.apply(trees[guess], strings[word])
            return None if lemma is None else strings.add(lemma)

        scores = scores if len(pending) == len(scores) else scores[pending]
        for _ in range(min(self.top_k, len(trees))):
            guesses = layerops.argmax(scores)
            found = list(map(lemma_of, guesses.tolist(), words[pending].tolist()))
            missed = [i for i, lemma in enumerate(found) if lemma is None]
            lemmas[pending] = np.array([lemma or 0 for lemma in found], np.uint64)
            pending, scores = pending[missed], scores[missed]
            scores[range(len(missed)), guesses[missed]] = np.finfo(np.float32).min
        lemmas[pending] = backoffs[pending]
        write(docs, [LEMMA], tokens[:, :1])
        return True
