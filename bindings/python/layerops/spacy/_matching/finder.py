"""A matcher's patterns in C, and the matrix of attributes that they are matched against."""

from array import array
from collections.abc import Sequence
from typing import Any

from spacy.attrs import DEP, LEMMA, MORPH, ORTH, POS, SENT_START, TAG
from spacy.matcher import Matcher
from spacy.strings import get_string_id
from spacy.tokens import Doc, Span

from .. import _native
from .._batches.batch import LeftToSpacy, read, require
from .._patching.fingerprints import findings
from .._patching.insides import attributes_of, extensions_of, predicates_of
from .predicates import BY_TOKEN, Predicate, describe

NEEDS = frozenset({"matcher"})
MOST_REMEMBERED = 1 << 18  # answers of Python's predicates
ANNOTATIONS = frozenset((TAG, POS, MORPH, LEMMA, DEP))  # that a Doc must have, if a pattern does

Match = tuple[int, int, int]  # the rule's key, the start and the end


class Finder:
    """For the patterns that a matcher has now."""

    def __init__(self, matcher: Matcher, described: tuple[Predicate, ...]) -> None:
        later = predicates_of(matcher)[len(described) :]  # spaCy only ever appends
        self.predicates = predicates = (*described, *map(describe, later))
        self.patterns = _native.Patterns(matcher, predicates, MOST_REMEMBERED)
        self.attributes = self.patterns.attributes()
        self.columns = [each if each >= 0 else ORTH for each in self.attributes] or [ORTH]
        self.extensions = extensions_of(matcher)
        self.has_tests_by_token = any(each.kind == BY_TOKEN for each in predicates)
        self.own_vocab = matcher.vocab if any(map(Predicate.reads_own_vocab, predicates)) else None
        self.reads_features = MORPH in self.columns and any(
            map(Predicate.reads_features, predicates)
        )

    def may_run_users_code(self) -> bool:
        return self.has_tests_by_token or bool(self.extensions)

    def read(self, docs: Sequence[Doc | Span]) -> Any:
        """They share a vocab."""
        require(self.own_vocab is None or self.own_vocab is docs[0].vocab)
        tokens = read(docs, self.columns)
        if SENT_START in self.columns:  # a matcher takes "not a start" and "unknown" for one
            tokens[:, self.columns.index(SENT_START)] = (
                tokens[:, self.columns.index(SENT_START)] == 1
            )
        if self.reads_features:  # an analysis has none until the vocab knows it
            analyses = set(tokens[:, self.columns.index(MORPH)].tolist()) - {0}
            require(all(map(docs[0].vocab.morphology.get, analyses)))
        if self.extensions:
            self._read_extensions(docs, tokens)
        return tokens

    def _read_extensions(self, docs: Sequence[Doc | Span], tokens: Any) -> None:
        spaces = (token._ for doc in docs for token in doc)
        values = [space.get(name) for space in spaces for name in self.extensions]
        numbers = array("Q", [get_string_id(x) if isinstance(x, str) else x for x in values])
        for column, attribute in enumerate(self.attributes):
            if attribute < 0:
                tokens[:, column] = numbers[~attribute :: len(self.extensions)]

    def find(self, docs: Sequence[Doc | Span]) -> list[list[Match]]:
        """An error is left for spaCy to raise in its own words."""
        try:
            return self.patterns.find(tuple(docs), self.read(docs))
        except Exception as error:
            raise LeftToSpacy from error


def finder_of(matcher: Matcher) -> Finder:
    """A Matcher has no attributes and no weak references, but its pool can own an object."""
    require(findings().trusted >= NEEDS)  # before C reads any of its memory
    pool = _native.matcher_pool(matcher, matcher.vocab)
    require(pool)
    kept: Finder | None = pool.refs[0] if pool.refs else None
    if kept is None or not kept.patterns.are_those_of(matcher):
        kept = Finder(matcher, kept.predicates if kept else ())
        pool.refs[:] = [kept]
    return kept


def require_annotations(matcher: Matcher, docs: Sequence[Doc]) -> None:
    for attribute in ANNOTATIONS.intersection(attributes_of(matcher)):
        for doc in docs:
            require(doc.has_annotation(attribute))
