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
# Costs, in the time that spaCy takes to try one pattern at one token.
SPACYS_TOKEN, OUR_CALL, OUR_INDEX, OUR_INDEXED_PATTERN = 3, 60, 200, 5

Match = tuple[int, int, int]  # the rule's key, the start and the end


class Finder:
    """For the patterns that a matcher has now."""

    def __init__(self, matcher: Matcher, predicates: tuple[Predicate, ...]) -> None:
        try:
            self.patterns = _native.Patterns(matcher, predicates, MOST_REMEMBERED)
        except NotImplementedError as error:
            raise LeftToSpacy from error
        self.attributes = self.patterns.attributes()
        self.columns = [each if each >= 0 else ORTH for each in self.attributes] or [ORTH]
        self.extensions = extensions_of(matcher)
        self.own_vocab = matcher.vocab if any(x.reads_own_vocab() for x in predicates) else None
        self.reads_features = MORPH in self.columns and any(x.reads_features() for x in predicates)
        self.effects: Any = None  # an attribute ruler's, which must not outlive it

    def read(self, docs: Sequence[Doc | Span]) -> Any:
        """They share a vocab."""
        require(self.own_vocab is None or self.own_vocab is docs[0].vocab)
        tokens = read(docs, self.columns)
        if SENT_START in self.columns:  # a matcher takes "not a start" and "unknown" for one
            starts = tokens[:, self.columns.index(SENT_START)]
            starts[:] = starts == 1
        if self.reads_features:  # an analysis has none until the vocab knows it
            analyses = set(tokens[:, self.columns.index(MORPH)].tolist()) - {0}
            require(all(map(docs[0].vocab.morphology.get, analyses)))
        if self.extensions:
            self._read_extensions(docs, tokens)
        return tokens

    def _read_extensions(self, docs: Sequence[Doc | Span], tokens: Any) -> None:
        spaces = (token._ for doc in docs for token in doc)
        values = [space.get(name) for space in spaces for name in self.extensions]
        try:
            numbers = array("Q", [get_string_id(x) if isinstance(x, str) else x for x in values])
        except (TypeError, OverflowError) as error:
            raise LeftToSpacy from error
        for column, attribute in enumerate(self.attributes):
            if attribute < 0:
                tokens[:, column] = numbers[~attribute :: len(self.extensions)]

    def find(self, docs: Sequence[Doc | Span]) -> list[list[Match]]:
        try:
            return self.patterns.find(tuple(docs), self.read(docs))
        except NotImplementedError as error:
            raise LeftToSpacy from error


class State:
    """What we have of a matcher."""

    def __init__(self) -> None:
        self.predicates: tuple[Predicate, ...] = ()
        self.n_members, self.has_tests_by_token = 0, False
        self.version: tuple[int, int] | None = None  # the number of patterns, and the last one
        self.finder: Finder | None = None
        self.cost_so_far = 0  # of spaCy's searches since the patterns changed

    def follow(self, matcher: Matcher, version: tuple[int, int]) -> None:
        known = self.predicates  # spaCy only ever appends
        later = tuple(map(describe, predicates_of(matcher)[len(known) :]))
        self.n_members += sum(len(each.members) for each in later)
        self.has_tests_by_token |= any(each.kind == BY_TOKEN for each in later)
        self.predicates, self.version, self.finder, self.cost_so_far = (
            known + later,
            version,
            None,
            0,
        )

    def finder_for(self, matcher: Matcher, n_tokens: int) -> Finder:
        """spaCy takes a tiny search, and any until it has spent what an index would cost. So a
        program that changes its patterns all the time is no slower."""
        assert self.version
        n_patterns, _ = self.version
        cost = n_tokens * (SPACYS_TOKEN + n_patterns)
        require(cost >= OUR_CALL)
        if not (finder := self.finder):
            self.cost_so_far += cost
            of_parts = OUR_INDEXED_PATTERN * (n_patterns + len(self.predicates) + self.n_members)
            require(self.cost_so_far >= OUR_INDEX + of_parts)
            finder = self.finder = Finder(matcher, self.predicates)
        return finder


def state_of(matcher: Matcher) -> State:
    """A Matcher has no attributes and no weak references, but its pool can own an object."""
    require(findings().trusted >= NEEDS)  # before C reads any of its memory
    pool, version = _native.look_into_matcher(matcher, matcher.vocab)
    require(pool)
    if not pool.refs:
        pool.own_pyref(State())
    state: State = pool.refs[0]
    if state.version != version:
        state.follow(matcher, version)
    return state


def may_run_users_code(matcher: Matcher) -> bool:
    try:
        return bool(extensions_of(matcher)) or state_of(matcher).has_tests_by_token
    except LeftToSpacy:
        return True


def require_annotations(matcher: Matcher, docs: Sequence[Doc]) -> None:
    for attribute in ANNOTATIONS.intersection(attributes_of(matcher)):
        for doc in docs:
            require(doc.has_annotation(attribute))
