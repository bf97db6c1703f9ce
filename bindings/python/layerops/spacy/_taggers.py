"""The components that give each token one of their labels, working through arrays."""

import functools
from typing import Any

import numpy as np
from spacy.attrs import IDS, LEMMA, MORPH, ORTH, POS, SENT_START, TAG
from spacy.errors import Errors
from spacy.morphology import Morphology
from spacy.pipeline import EditTreeLemmatizer, Morphologizer, SentenceRecognizer, Tagger
from spacy.strings import get_string_id
from spacy.tokens import Doc
from spacy.training import validate_examples
from thinc.api import set_dropout_rate
from thinc.util import get_array_module, to_categorical

import layerops

from ._arrays import Batched, read, write
from ._devices import to_host
from ._gold import Gold
from ._outputs import outputs_in_blocks
from ._takeover import overrides

SCORES_AT_ONCE = 1 << 20  # which stay in cache; a lemmatizer has thousands for each word
LOSS_NEEDS = frozenset({"alignment", "cross_entropy", "tagger_update"})


@functools.lru_cache(maxsize=32)
def _hashes_of(labels: tuple[str, ...]) -> Any:
    return np.fromiter(map(get_string_id, labels), np.uint64)


@functools.lru_cache(maxsize=32)
def _places_of(labels: tuple[str, ...]) -> dict[int, int]:
    return {get_string_id(label): place for place, label in enumerate(labels)}


def cross_entropy(scores: Any, classes: list[Any], n_classes: int, smoothing: float) -> Any:
    """The loss and its gradients as spaCy has them, or None for scores that it would refuse."""
    if [y.shape for y in scores] != [(len(of_doc), n_classes) for of_doc in classes]:
        return None
    xp = get_array_module(scores[0])
    gradient, wanted, end = xp.concatenate(scores), np.concatenate(classes), 0
    if not gradient.size:
        return None
    least, most = gradient.min(), gradient.max()
    gradient -= to_categorical(xp.asarray(wanted), n_classes, label_smoothing=smoothing)
    gradient[np.flatnonzero(wanted < 0)] = 0
    least, most, loss = to_host(least, most, (gradient * gradient).sum())
    if not (least >= 0 and most <= 1):
        return None
    return float(loss), [gradient[end : (end := end + len(y))] for y in scores]


def best_classes(model: Any, docs: list[Doc], count: int) -> Any:
    """On the host: each token's best class, then each one's second best, and so on."""
    found = []
    for scores in outputs_in_blocks(model, docs, SCORES_AT_ONCE):
        xp, best = get_array_module(scores), [layerops.argmax(scores)]
        while len(best) < min(count, scores.shape[1]):
            scores[xp.arange(len(scores)), best[-1]] = np.finfo(np.float32).min
            best.append(layerops.argmax(scores))
        found.append(xp.stack(best) if count > 1 else best[0][None])
    return to_host(xp.concatenate(found, axis=1) if len(found) > 1 else found[0])[0]


class _Labelling(Batched):
    __slots__ = ()

    _label = "bulk annotation"
    _replaces = frozenset({"__call__", "pipe", "predict", "_scores2guesses", "set_annotations"})
    _trains = frozenset({"get_loss"})

    def _write(self, docs: list[Doc], guesses: Any) -> None:
        raise NotImplementedError

    def _gold_classes(self, gold: Gold) -> Any:
        """Each token's label as a number, or -1. None leaves the batch to spaCy's code."""
        raise NotImplementedError

    def _own_loss(self: Any, examples: Any, scores: Any) -> Any:
        classes = [self._gold_classes(Gold(example)) for example in examples]
        if any(of_doc is None for of_doc in classes):
            return None
        return cross_entropy(
            scores, classes, len(self.labels), self.cfg.get("label_smoothing", 0.0)
        )

    def get_loss(self: Any, examples: Any, scores: Any) -> Any:
        if isinstance(examples, list | tuple) and examples and not self._training_obstacle():
            validate_examples(examples, f"{self._stock.__name__}.get_loss")
            if found := self._own_loss(examples, scores):
                return found
        return super().get_loss(examples, scores)  # type: ignore[misc]

    def update(
        self: Any, examples: Any, *, drop: float = 0.0, sgd: Any = None, losses: Any = None
    ) -> Any:
        """spaCy's looks for NaN in one document at a time, and on a GPU each look is a wait."""
        is_ours = (
            self.model.ops.xp is not np
            and isinstance(examples, list | tuple)
            and not (self._training_obstacle() or overrides(self, self, frozenset({"update"})))
        )
        if is_ours:
            validate_examples(examples, "Tagger.update")
        if not (is_ours and any(map(len, examples))):
            return super().update(examples, drop=drop, sgd=sgd, losses=losses)  # type: ignore[misc]
        set_dropout_rate(self.model, drop)
        scores, backprop = self.model.begin_update([example.predicted for example in examples])
        found, xp = self._own_loss(examples, scores), self.model.ops.xp
        if not found and xp.isnan(xp.concatenate(scores).sum()):
            raise ValueError(Errors.E940)
        loss, gradients = found or super().get_loss(examples, scores)  # type: ignore[misc]
        backprop(gradients)
        if sgd not in (None, False):
            self.finish_update(sgd)
        losses = {} if losses is None else losses
        losses[self.name] = losses.get(self.name, 0.0) + loss
        return losses

    def _annotate(self: Any, docs: list[Doc]) -> bool:
        if not (n_tokens := sum(map(len, docs))):
            return False
        (guesses,) = best_classes(self.model, docs, 1)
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
    _training_needs = LOSS_NEEDS | {"tagger_loss"}

    def _gold_classes(self: Any, gold: Gold) -> Any:
        """A tag that says what a token is not, or that is no label, is for spaCy to deal with."""
        (tags, is_known), prefix = gold.values(TAG), self.cfg["neg_prefix"]
        tags, places = (tags * is_known).tolist(), _places_of(self.labels)
        for tag in set(tags) - {0}:
            if tag not in places or (prefix and self.labels[places[tag]].startswith(prefix)):
                return None
        return np.array([places[tag] if tag else -1 for tag in tags], int)

    def _write(self: Any, docs: list[Doc], guesses: Any) -> None:
        self._fill(docs, [TAG], _hashes_of(self.labels)[guesses, None])


class Segmenting(_Labelling):
    __slots__ = ()

    _stock = SentenceRecognizer
    _needs = frozenset({"tagger", "senter"})
    _training_needs = LOSS_NEEDS | {"senter_loss"}

    def _gold_classes(self, gold: Gold) -> Any:
        starts, is_known = gold.values(SENT_START)
        return np.where(is_known, starts == 1, -1)

    def _write(self, docs: list[Doc], guesses: Any) -> None:
        self._fill(docs, [SENT_START], np.where(guesses[:, None] == 1, 1, -1).view(np.uint64))


class Analysing(_Labelling):
    __slots__ = ()

    _stock = Morphologizer
    _needs = frozenset({"tagger", "morphologizer"})
    _training_needs = LOSS_NEEDS | {"morphologizer_loss"}

    def _obstacle(self: Any) -> str:
        return "it extends the tokens' morphology" if self.cfg["extend"] else super()._obstacle()

    def _gold_classes(self: Any, gold: Gold) -> Any:
        (parts, has_part), (morphs, has_morph) = gold.values(POS), gold.values(MORPH)
        places, strings = _places_of(self.labels), gold.y.vocab.strings

        @functools.cache
        def class_of(part: int, morph: int) -> int:
            features = Morphology.feats_to_dict(strings[morph])
            features |= {self.POS_FEAT: strings[part]} if part else {}
            return places.get(self.vocab.morphology.add(features), -1) if part or morph else -1

        classes = np.fromiter(map(class_of, parts.tolist(), morphs.tolist()), int)
        return np.where(has_part & has_morph, classes, -1)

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

    def _obstacle(self: Any) -> str:
        if self.backoff not in (None, "orth", "lower", "norm"):
            return f"it backs off to {self.backoff}"
        # For a larger top_k, spaCy breaks ties in another way.
        return super()._obstacle() if 1 <= self.top_k <= 20 else "its top_k is not from 1 to 20"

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

        guesses, is_wanted = (
            best_classes(self.model, docs, self.top_k),
            (lemmas == 0) | self.overwrite,
        )
        if guesses.shape[1] != len(tokens):
            return False
        found = _try_trees(lemma_of, guesses, words, is_wanted)
        chosen = [a if a is not None else b for a, b in zip(found, backoffs.tolist(), strict=True)]
        np.copyto(lemmas, np.array(chosen, np.uint64), where=is_wanted)
        write(docs, [LEMMA], tokens[:, :1])
        return True


def _try_trees(lemma_of: Any, guesses: Any, words: Any, is_wanted: Any) -> list[Any]:
    """Each wanted word's lemma, or None if none of its guessed trees applies."""
    found, pending = np.full(len(words), None), np.flatnonzero(is_wanted)
    for trees in guesses:
        found[pending] = list(map(lemma_of, trees[pending].tolist(), words[pending].tolist()))
        pending = pending[np.equal(found[pending], None)]  # type: ignore[call-overload]
    return list(found)
