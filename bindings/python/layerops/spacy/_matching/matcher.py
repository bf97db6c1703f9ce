"""A `Matcher` that searches in C. It keeps spaCy's own methods for adding, removing and saving."""

import functools
from collections import defaultdict
from typing import Any

from spacy.matcher import Matcher
from spacy.tokens import Doc, Span

from .._batches.batch import LeftToSpacy, require
from .._patching.insides import callbacks_of, filters_of
from .._patching.takeover import Takeover, hand_back, set_class
from .finder import Match, require_annotations, state_of

# The order in which the matches of a `greedy` rule claim their tokens.
PREFERENCES = {
    "FIRST": lambda match: (match[1], -match[2]),
    "LONGEST": lambda match: (match[1] - match[2], match[1]),
}


def _filtered(matches: list[Match], filters: dict[int, str | None], n_tokens: int) -> list[Match]:
    """The matches of the plain rules, and then what each greedy one keeps."""
    kept: list[Match] = []
    rivals: dict[int, list[Match]] = defaultdict(list)
    for match in matches:
        (rivals[match[0]] if filters.get(match[0]) else kept).append(match)
    for key, of_rule in rivals.items():
        is_claimed = bytearray(n_tokens)
        for match in sorted(of_rule, key=PREFERENCES[filters[key]]):  # type: ignore[index]
            _, start, end = match
            if is_claimed.find(1, start, end) < 0:
                is_claimed[start:end] = b"\1" * (end - start)
                kept.append(match)
    return kept


class AcceleratedMatcher(Matcher):
    __slots__ = ()
    __doc__ = Matcher.__doc__

    def __call__(
        self,
        doclike: Doc | Span,
        *,
        as_spans: bool = False,
        allow_missing: bool = False,
        with_alignments: bool = False,
    ) -> Any:
        try:
            require(isinstance(doclike, (Doc, Span)))
            finder = state_of(self).finder_for(self, len(doclike))
            require(len(self) and (as_spans or not with_alignments))
            doc, offset = (doclike, 0) if isinstance(doclike, Doc) else (doclike.doc, doclike.start)
            if not allow_missing:
                require_annotations(self, [doc])
            (matches,) = finder.find([doclike])
        except LeftToSpacy:
            matches = None
        if matches is None:
            return super().__call__(
                doclike,
                as_spans=as_spans,
                allow_missing=allow_missing,
                with_alignments=with_alignments,
            )
        if not matches:
            return matches
        results = matches = _filtered(matches, filters_of(self), len(doclike))
        if as_spans:
            results = [Span(doc, offset + start, offset + end, key) for key, start, end in matches]
        callbacks = callbacks_of(self)
        for i, match in enumerate(matches):  # a callback may change either
            if (on_match := callbacks.get(match[0])) is not None:
                on_match(self, doc, i, matches)
        return results


@functools.cache
def _accelerated(cls: type) -> type:
    """A subclass keeps its methods, and finds ours through `super()`."""
    if cls is Matcher:
        return AcceleratedMatcher
    return type(cls.__name__, (Takeover, cls, AcceleratedMatcher), {"__slots__": ()})


def accelerate_matcher(matcher: Matcher) -> None:
    if not isinstance(matcher, AcceleratedMatcher):
        set_class(matcher, _accelerated(matcher.__class__))


def restore_matcher(matcher: Matcher) -> None:
    if type(matcher) is AcceleratedMatcher:
        set_class(matcher, Matcher)
    hand_back(matcher)
