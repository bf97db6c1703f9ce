"""The loss of the components that give labels to tokens or to spans, through arrays."""

import functools
from typing import Any

import numpy as np
from spacy.attrs import MORPH, POS, SENT_START, TAG
from spacy.errors import Errors
from spacy.morphology import Morphology
from spacy.pipeline import Morphologizer, SentenceRecognizer, SpanCategorizer, Tagger
from spacy.strings import get_string_id
from thinc.api import set_dropout_rate, to_numpy
from thinc.util import get_array_module, to_categorical

from .._batches.alignment import ALIGNING, is_batch_of_examples
from .._batches.batch import split_rows
from .._batches.devices import to_host
from .._patching.takeover import StandIn
from .gold import Gold

NEEDS = ALIGNING | {"cross_entropy", "tagger_update"}


@functools.lru_cache(maxsize=32)
def _places_of(labels: tuple[str, ...]) -> dict[int, int]:
    return {get_string_id(label): place for place, label in enumerate(labels)}


def cross_entropy(scores: Any, classes: Any, n_classes: int, smoothing: float) -> Any:
    """The loss and its gradients as spaCy has them, or None for scores that it would refuse."""
    xp = get_array_module(scores[0])
    gradient = xp.concatenate(scores)
    if not gradient.size:
        return None
    least, most = gradient.min(), gradient.max()
    gradient -= to_categorical(xp.asarray(classes), n_classes, label_smoothing=smoothing)
    gradient[np.flatnonzero(classes < 0)] = 0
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
        n_classes = len(self.component.labels)
        if [y.shape for y in scores] != [(len(example), n_classes) for example in examples]:
            return None
        if (classes := self.gold_classes(Gold(examples))) is None:
            return None
        smoothing = self.component.cfg.get("label_smoothing", 0.0)
        return cross_entropy(scores, classes, n_classes, smoothing)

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
        if len(vocabs := {doc.vocab for doc in gold.y.docs}) > 1:
            return None
        places, strings = _places_of(self.component.labels), vocabs.pop().strings
        add = self.component.vocab.morphology.add

        @functools.cache
        def class_of(part: int, morph: int) -> int:
            features = Morphology.feats_to_dict(strings[morph])
            features |= {self.component.POS_FEAT: strings[part]} if part else {}
            return places.get(add(features), -1) if part or morph else -1

        classes = np.fromiter(map(class_of, parts.tolist(), morphs.tolist()), int)
        return np.where(has_part & has_morph, classes, -1)


class SpanLoss(StandIn):
    stock = SpanCategorizer
    label = "loss"
    forwarded = ("get_loss",)
    replaces = ("get_loss", "_get_aligned_spans")
    needs = ALIGNING | {"span_loss"}

    def _targets(self, gold: Gold, candidates: Any, shape: tuple[int, int]) -> Any:
        """1 for each gold span's label. None leaves a label that it lacks to spaCy's code."""
        spancat, n_rows = self.component, len(gold.x) + 1
        groups = (doc.spans.get(spancat.key, ()) for doc in gold.y.docs)
        spans, places = gold.carry("y2x", gold.y.spans_of(groups), True), _places_of(spancat.labels)
        bounds, counts = to_numpy(candidates.dataXd), to_numpy(candidates.lengths)
        starts, ends = bounds.T + gold.x.firsts.repeat(counts)
        row_of = dict(zip((starts * n_rows + ends).tolist(), range(len(starts)), strict=True))
        targets = np.zeros(shape, np.float32)
        for start, end, label in spans.as_tuples():
            if (row := row_of.get(start * n_rows + end)) is not None:
                if label not in places:
                    return None
                targets[row, places[label]] = 1
        return targets

    def get_loss(self, examples: Any, spans_scores: Any) -> Any:
        (candidates, scores), spancat = spans_scores, self.component
        is_ours = is_batch_of_examples(examples) and len(scores) and not self.obstacle()
        if (
            not is_ours
            or (targets := self._targets(Gold(examples), candidates, scores.shape)) is None
        ):
            return self.spacys.get_loss(examples, spans_scores)
        if spancat.add_negative_label:
            negatives = np.flatnonzero(~targets.any(axis=1))
            targets[negatives, len(spancat.labels)] = 1
        gradient = scores - spancat.model.ops.asarray(targets)
        if spancat.add_negative_label:
            gradient[negatives] *= spancat.cfg["negative_weight"]
        return float((gradient * gradient).sum()), gradient
