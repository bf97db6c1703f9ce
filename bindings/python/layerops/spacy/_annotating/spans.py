"""A span categorizer's choice among its candidates."""

from typing import Any

import numpy as np
from spacy.pipeline import SpanCategorizer
from thinc.api import to_numpy
from thinc.types import Ragged

from .._patching.takeover import StandIn


class SpanChoosing(StandIn):
    """spaCy looks at each label of each candidate in Python, so it gets only those that can win."""

    stock = SpanCategorizer
    label = "choice of spans"
    forwarded = ("set_annotations",)
    replaces = ("set_annotations", "_make_span_group_multilabel")
    needs = frozenset({"span_choice"})

    def set_annotations(self, docs: Any, indices_scores: Any) -> None:
        (candidates, scores), cfg = indices_scores, self.component.cfg
        if len(scores) and cfg["max_positive"] != 1 and not self.obstacle():
            scores, counts = to_numpy(scores), to_numpy(candidates.lengths)
            is_kept = (scores >= cfg["threshold"]).any(axis=1)
            # A group that had no candidate at all would lack its array of scores.
            is_kept[(counts.cumsum() - counts)[counts > 0]] = True
            docs_of = np.arange(len(counts)).repeat(counts)[is_kept]
            counts = np.bincount(docs_of, minlength=len(counts)).astype(counts.dtype)
            candidates = Ragged(to_numpy(candidates.dataXd)[is_kept], counts)
            indices_scores = candidates, scores[is_kept]
        self.spacys.set_annotations(docs, indices_scores)
