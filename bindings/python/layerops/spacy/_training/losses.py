"""The loss of the components that give each token one of their labels, through arrays."""

import functools
from typing import Any

import numpy as np
from spacy.attrs import MORPH, POS, SENT_START, TAG
from spacy.errors import Errors
from spacy.morphology import Morphology
from spacy.pipeline import Morphologizer, SentenceRecognizer, Tagger
from spacy.strings import get_string_id
from thinc.api import set_dropout_rate
from thinc.util import get_array_module, to_categorical

from .._batches.batch import split_rows
from .._batches.devices import to_host
from .._patching.takeover import StandIn
from .gold import Gold, is_batch_of_examples

NEEDS = frozenset({"alignment", "cross_entropy", "tagger_update"})


@functools.lru_cache(maxsize=32)
def _places_of(labels: tuple[str, ...]) -> dict[int, int]:
    return {get_string_id(label): place for place, label in enumerate(labels)}


def cross_entropy(scores: Any, classes: list[Any], n_classes: int, smoothing: float) -> Any:
    """The loss and its gradients as spaCy has them, or None for scores that it would refuse."""
    if [y.shape for y in scores] != [(len(of_doc), n_classes) for of_doc in classes]:
        return None
    xp = get_array_module(scores[0])
    gradient, wanted = xp.concatenate(scores), np.concatenate(classes)
    if not gradient.size:
        return None
    least, most = gradient.min(), gradient.max()
    gradient -= to_categorical(xp.asarray(wanted), n_classes, label_smoothing=smoothing)
    gradient[np.flatnonzero(wanted < 0)] = 0
    least, most, loss = to_host(least, most, (gradient * gradient).sum())
    if not (least >= 0 and most <= 1):
        return None
    return float(loss), split_rows(gradient, map(len, scores))


class _Loss(StandIn):
    label = "loss"
    forwarded = replaces = ("get_loss", "update")

    def gold_classes(self, gold: Gold) -> Any:
        """Each token's label as a number, or -1. None leaves the batch to spaCy's code."""
        raise NotImplementedError

    def _own_loss(self, examples: Any, scores: Any) -> Any:
        classes = [self.gold_classes(Gold(example)) for example in examples]
        if any(of_doc is None for of_doc in classes):
            return None
        smoothing = self.component.cfg.get("label_smoothing", 0.0)
        return cross_entropy(scores, classes, len(self.component.labels), smoothing)

    def get_loss(self, examples: Any, scores: Any) -> Any:
        is_ours = is_batch_of_examples(examples) and not self.obstacle()
        found = self._own_loss(examples, scores) if is_ours else None
        return found or self.spacys.get_loss(examples, scores)

    def update(
        self, examples: Any, *, drop: float = 0.0, sgd: Any = None, losses: Any = None
    ) -> Any:
        """spaCy's looks for NaN in one document at a time, and on a GPU each look is a wait."""
        tagger, model = self.component, self.component.model
        if not (is_batch_of_examples(examples) and any(map(len, examples))) or self.obstacle():
            return self.spacys.update(examples, drop=drop, sgd=sgd, losses=losses)
        set_dropout_rate(model, drop)
        scores, backprop = model.begin_update([example.predicted for example in examples])
        found, xp = self._own_loss(examples, scores), model.ops.xp
        if not found and xp.isnan(xp.concatenate(scores).sum()):
            raise ValueError(Errors.E940)
        loss, gradients = found or self.spacys.get_loss(examples, scores)
        backprop(gradients)
        if sgd not in (None, False):
            tagger.finish_update(sgd)
        losses = {} if losses is None else losses
        losses[tagger.name] = losses.get(tagger.name, 0.0) + loss
        return losses


class TaggerLoss(_Loss):
    stock = Tagger
    needs = NEEDS | {"tagger_loss"}

    def gold_classes(self, gold: Gold) -> Any:
        """A tag that says what a token is not, or that is no label, is for spaCy to deal with."""
        labels, prefix = self.component.labels, self.component.cfg["neg_prefix"]
        tags, is_known = gold.values(TAG)
        tags, places = (tags * is_known).tolist(), _places_of(labels)
        for tag in set(tags) - {0}:
            if tag not in places or (prefix and labels[places[tag]].startswith(prefix)):
                return None
        return np.array([places[tag] if tag else -1 for tag in tags], int)


class SenterLoss(_Loss):
    stock = SentenceRecognizer
    needs = NEEDS | {"senter_loss"}

    def gold_classes(self, gold: Gold) -> Any:
        starts, is_known = gold.values(SENT_START)
        return np.where(is_known, starts == 1, -1)


class MorphologizerLoss(_Loss):
    stock = Morphologizer
    needs = NEEDS | {"morphologizer_loss"}

    def gold_classes(self, gold: Gold) -> Any:
        (parts, has_part), (morphs, has_morph) = gold.values(POS), gold.values(MORPH)
        places, strings = _places_of(self.component.labels), gold.y.vocab.strings
        add = self.component.vocab.morphology.add

        @functools.cache
        def class_of(part: int, morph: int) -> int:
            features = Morphology.feats_to_dict(strings[morph])
            features |= {self.component.POS_FEAT: strings[part]} if part else {}
            return places.get(add(features), -1) if part or morph else -1

        classes = np.fromiter(map(class_of, parts.tolist(), morphs.tolist()), int)
        return np.where(has_part & has_morph, classes, -1)
