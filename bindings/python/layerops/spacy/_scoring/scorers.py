"""Stand-ins for the `score` of a component that has spaCy's own scorer."""

import contextlib
from typing import Any, ClassVar

from spacy.pipeline import (
    DependencyParser,
    EntityRecognizer,
    SentenceRecognizer,
    SpanCategorizer,
    Tagger,
)
from spacy.pipeline.dep_parser import parser_score
from spacy.pipeline.ner import ner_score
from spacy.pipeline.senter import senter_score
from spacy.pipeline.spancat import spancat_score
from spacy.pipeline.tagger import tagger_score
from spacy.tokenizer import Tokenizer
from spacy.training import Example

from .._batches.alignment import ALIGNING, is_batch_of_examples
from .._batches.batch import LeftToSpacy, require
from .._patching.takeover import StandIn
from . import measures

NEEDS = ALIGNING | {"scorers", "pipe_score"}
# A component hands its `cfg` to its scorer, where these would change the scores.
OPTIONS = frozenset(
    {
        "attr",
        "getter",
        "has_annotation",
        "head_attr",
        "head_getter",
        "ignore_labels",
        "labeled",
        "missing_values",
    }
)


class _Scoring(StandIn):
    label = "scoring"
    forwarded = replaces = ("score",)

    def measure(self, examples: list[Example]) -> measures.Scores:
        raise NotImplementedError

    def score(self, examples: Any, **options: Any) -> Any:
        if not options and is_batch_of_examples(examples) and not self.obstacle():
            with contextlib.suppress(LeftToSpacy):
                return self.measure(list(examples))
        return self.spacys.score(examples, **options)


class TokenScoring(_Scoring):
    stock = Tokenizer
    needs = NEEDS | {"token_score"}
    measure = staticmethod(measures.of_tokens)


class _ComponentScoring(_Scoring):
    scorer: ClassVar[Any]

    def obstacle(self) -> str:
        is_stock = self.component.scorer is self.scorer and OPTIONS.isdisjoint(self.component.cfg)
        return super().obstacle() if is_stock else "it has a scorer of its own"


class TagScoring(_ComponentScoring):
    stock, scorer = Tagger, staticmethod(tagger_score)
    needs = NEEDS | {"tagger_score"}
    measure = staticmethod(measures.of_tags)


class SentenceScoring(_ComponentScoring):
    stock, scorer = SentenceRecognizer, staticmethod(senter_score)
    needs = NEEDS | {"senter_score"}
    measure = staticmethod(measures.of_sentences)


class ParseScoring(_ComponentScoring):
    stock, scorer = DependencyParser, staticmethod(parser_score)
    needs = NEEDS | {"parser_score"}

    def measure(self, examples: list[Example]) -> measures.Scores:
        return measures.of_sentences(examples) | measures.of_arcs(examples)


class EntityScoring(_ComponentScoring):
    stock, scorer = EntityRecognizer, staticmethod(ner_score)
    needs = NEEDS | {"ner_score"}
    measure = staticmethod(measures.of_entities)


class SpanScoring(_ComponentScoring):
    stock, scorer = SpanCategorizer, staticmethod(spancat_score)
    needs = NEEDS | {"spancat_score"}

    def measure(self, examples: list[Example]) -> measures.Scores:
        key, cfg = self.component.key, self.component.cfg
        # Otherwise spaCy drops a span that overlaps an earlier one, which we do not.
        require(cfg.get("allow_overlap", True))
        return measures.of_spans(examples, f"spans_{key}", lambda doc: doc.spans.get(key), True)
