"""The components that give each token one of their labels, working through arrays."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from spacy.attrs import IDS, LEMMA, MORPH, ORTH, POS, SENT_START, TAG
from spacy.morphology import Morphology
from spacy.pipeline import EditTreeLemmatizer, Morphologizer, SentenceRecognizer, Tagger
from spacy.strings import get_string_id

import layerops

from .._batches.batch import STRUCTS, Batch
from .._batches.devices import to_host
from .._layers.outputs import outputs_in_blocks
from .annotator import Annotator

SCORES_AT_ONCE = 1 << 20  # which stay in cache; a lemmatizer has thousands for each word
SENTENCE_STARTS = np.array([-1, 1], np.int64)  # for each of a senter's classes


@functools.lru_cache(maxsize=32)
def _hashes_of(labels: tuple[str, ...]) -> Any:
    return np.fromiter(map(get_string_id, labels), np.uint64)


class _Classifying(Annotator):
    label = "bulk annotation"

    def best_classes(self, batch: Batch, count: int) -> Sequence[Any]:
        """On the host: each token's best class, then each one's second best, and so on."""
        model, blocks = self.component.model, []
        xp = model.ops.xp
        for scores in outputs_in_blocks(model, batch, SCORES_AT_ONCE):
            top, *best = layerops.maxout(scores)
            while len(best) < min(count, scores.shape[1]):
                scores[xp.arange(len(scores)), best[-1]] = np.finfo(np.float32).min
                best.append(layerops.maxout(scores)[1])
            blocks.append((top, *best))
        joined = map(xp.concatenate, zip(*blocks, strict=True)) if len(blocks) > 1 else blocks[0]
        top, *classes = to_host(*joined)
        if not math.isfinite(sum(top.tolist())):  # a NaN wins every maximum
            raise ValueError(
                f"in the component {self.component.name!r}: the scores are not finite, "
                "so its weights or its input hold a NaN or an infinity"
            )
        return classes


class _Labelling(_Classifying):
    replaces = ("__call__", "pipe", "predict", "_scores2guesses", "set_annotations")

    def values_of(self, guesses: Any) -> tuple[list[int], Any]:
        """The attributes that it sets, and a row of values for each class that is guessed."""
        raise NotImplementedError

    def annotate(self, batch: Batch) -> None:
        (guesses,) = self.best_classes(batch, 1)
        columns, table = self.values_of(guesses)
        batch.set_labels(columns, guesses, table, self.component.cfg["overwrite"])


class Tagging(_Labelling):
    stock = Tagger
    needs = STRUCTS | {"tagger"}

    def values_of(self, guesses: Any) -> tuple[list[int], Any]:
        return [TAG], _hashes_of(tuple(self.component.labels))


class Segmenting(_Labelling):
    stock = SentenceRecognizer
    needs = STRUCTS | {"tagger", "senter"}

    def values_of(self, guesses: Any) -> tuple[list[int], Any]:
        return [SENT_START], SENTENCE_STARTS


@functools.lru_cache(maxsize=1 << 14)
def _merged(under: str, over: str) -> str:
    features = Morphology.feats_to_dict(under) | Morphology.feats_to_dict(over)
    return Morphology.dict_to_feats(features)  # type: ignore[no-any-return]


class Analysing(_Labelling):
    stock = Morphologizer
    needs = STRUCTS | {"tagger", "morphologizer"}

    def annotate(self, batch: Batch) -> None:
        if not self.component.cfg["extend"]:
            return super().annotate(batch)
        cfg, labels, vocab = self.component.cfg, self.component.labels, self.component.vocab

        @functools.cache
        def extended(old: int, guess: int) -> Any:
            both = vocab.strings[old], cfg["labels_morph"].get(labels[guess], "")
            return vocab.morphology.add(
                _merged(*both) if cfg["overwrite"] else _merged(*both[::-1])
            )

        (guesses,) = self.best_classes(batch, 1)
        analyses = map(extended, batch.read([MORPH]).ravel().tolist(), guesses.tolist())
        parts = [cfg["labels_pos"].get(label, 0) for label in labels]
        batch.set_labels([MORPH], None, np.fromiter(analyses, np.uint64), True)
        batch.set_labels([POS], guesses, np.array(parts, np.uint64), cfg["overwrite"])

    def values_of(self, guesses: Any) -> tuple[list[int], Any]:
        labels, cfg = self.component.labels, self.component.cfg
        add, morphs, parts = (
            self.component.vocab.morphology.add,
            cfg["labels_morph"],
            cfg["labels_pos"],
        )
        values = np.zeros((len(labels), 2), np.uint64)
        for guess in set(guesses.tolist()):
            values[guess] = add(morphs.get(labels[guess], 0)), parts.get(labels[guess], 0)
        return [MORPH, POS], values


class EditTrees(_Classifying):
    """Tries the likeliest edit trees on each word, until one applies to it."""

    stock = EditTreeLemmatizer
    needs = STRUCTS | {"edit_trees"}
    replaces = (
        "__call__",
        "pipe",
        "predict",
        "_scores2guesses_top_k_equals_1",
        "_scores2guesses_top_k_greater_1",
        "set_annotations",
    )

    def obstacle(self) -> str:
        if (backoff := self.component.backoff) not in (None, "orth", "lower", "norm"):
            return f"it backs off to {backoff}"
        if not 1 <= self.component.top_k <= 20:  # spaCy then breaks ties in another way
            return "its top_k is not from 1 to 20"
        return super().obstacle()

    def annotate(self, batch: Batch) -> None:
        lemmatizer, strings = self.component, batch.vocab.strings
        backoff = IDS[lemmatizer.backoff.upper()] if lemmatizer.backoff else LEMMA
        tokens = batch.read([LEMMA, ORTH, backoff])
        lemmas, words, backoffs = tokens.T
        trees, apply = lemmatizer.cfg["labels"], lemmatizer.trees.apply

        @functools.cache
        def lemma_of(guess: int, word: int) -> int | None:
            lemma = apply(trees[guess], strings[word])
            return None if lemma is None else strings.add(lemma)

        is_wanted = (lemmas == 0) | bool(lemmatizer.overwrite)
        found = _try_trees(lemma_of, self.best_classes(batch, lemmatizer.top_k), words, is_wanted)
        chosen = [a if a is not None else b for a, b in zip(found, backoffs.tolist(), strict=True)]
        np.copyto(lemmas, np.array(chosen, np.uint64), where=is_wanted)
        batch.set_lemmas(tokens[:, :1])


def _try_trees(lemma_of: Any, guesses: Any, words: Any, is_wanted: Any) -> list[Any]:
    """Each wanted word's lemma, or None if none of its guessed trees applies."""
    found, pending = np.full(len(words), None), np.flatnonzero(is_wanted)
    for trees in guesses:
        found[pending] = list(map(lemma_of, trees[pending].tolist(), words[pending].tolist()))
        pending = pending[np.equal(found[pending], None)]  # type: ignore[call-overload]
    return list(found)
