"""The attribute, entity and span rulers.

What is done here is the usual case, for a whole batch. Any other goes through the ruler's own code,
which still finds its matches in C, since the ruler's matcher is accelerated too.
"""

import inspect
from typing import Any

from spacy.matcher import Matcher, PhraseMatcher
from spacy.pipeline import AttributeRuler, EntityRuler, SpanRuler
from spacy.tokens import Doc, Span
from spacy.vocab import Vocab

from .._batches.batch import (
    STRUCTS,
    Batch,
    LeftToSpacy,
    knows_structs,
    require,
    require_strings,
)
from .._matching.finder import (
    NEEDS,
    Finder,
    Match,
    may_run_users_code,
    require_annotations,
    state_of,
)
from .._matching.matcher import AcceleratedMatcher, accelerate_matcher
from .._patching.insides import (
    callbacks_of,
    filters_of,
    has_callbacks,
    labels_of_keys,
)
from .._patching.methods import is_spacys
from .._patching.snapshot import Snapshot
from .annotator import RuleAnnotator


class _Ruler(RuleAnnotator):
    label = "compiled rules"

    def begin(self) -> None:
        if isinstance(matcher := getattr(self.component, "matcher", None), Matcher):
            accelerate_matcher(matcher)

    def obstacle(self) -> str:
        if type(self.component.matcher) is not AcceleratedMatcher:
            self.begin()  # clearing and loading make a new one
        is_ours = type(self.component.matcher) is AcceleratedMatcher
        return super().obstacle() if is_ours else "it has a matcher of its own"

    def may_run_users_code(self) -> bool:
        return may_run_users_code(self.component.matcher) or super().may_run_users_code()

    def finder_for(self, batch: Batch) -> Finder:
        matcher = self.component.matcher
        require(not may_run_users_code(matcher))
        return state_of(matcher).finder_for(matcher, batch.n_tokens)


def _require_plain_rule(matcher: Matcher, key: int) -> None:
    """One that was added to a ruler's matcher directly may have options."""
    require(filters_of(matcher).get(key) is None and callbacks_of(matcher).get(key) is None)


class _Effects(dict[int, tuple[int, int, Any]]):
    """By a rule's key: its place, the index of its token in a match, and what it sets there."""

    def __init__(self, ruler: AttributeRuler, vocab: Vocab) -> None:
        self.ruler, self.vocab, matcher = ruler, vocab, ruler.matcher
        options = filters_of(matcher), callbacks_of(matcher)
        self.snapshot = Snapshot([vars(ruler), ruler.indices, ruler.attrs, *options])

    def is_current(self, ruler: AttributeRuler, vocab: Vocab) -> bool:
        return self.ruler is ruler and self.vocab is vocab and self.snapshot.is_current()

    def __missing__(self, key: int) -> tuple[int, int, Any]:
        ruler = self.ruler
        _require_plain_rule(ruler.matcher, key)
        try:
            place = int(ruler.vocab.strings[key])
            index, attrs = ruler.indices[place], ruler.attrs[place]
        except (ValueError, IndexError) as error:
            raise LeftToSpacy from error
        require(place >= 0 and type(index) is int and type(attrs) is dict)
        require_strings(self.vocab.strings, [key])
        return self.setdefault(key, (place, index, attrs))


class Ruling(_Ruler):
    stock = AttributeRuler
    needs = NEEDS | STRUCTS | {"attribute_ruler"}
    replaces = ("__call__", "pipe", "match", "set_annotations")

    def annotate(self, batch: Batch) -> None:
        ruler, finder, docs = self.component, self.finder_for(batch), tuple(batch.docs)
        require(len(ruler.matcher))  # or spaCy warns that there are no patterns
        effects = finder.effects
        if effects is None or not effects.is_current(ruler, batch.vocab):
            effects = finder.effects = _Effects(ruler, batch.vocab)
        require(knows_structs() and finder.patterns.set_tokens(docs, finder.read(docs), effects))


class _SpanMaking(_Ruler):
    """The ruler's own `set_annotations` gets what its `match` would give."""

    replaces = ("__call__", "pipe", "match")

    def has_patterns(self) -> bool:
        raise NotImplementedError

    def ranked(self, doc: Doc, matches: list[Match]) -> list[Any]:
        raise NotImplementedError

    def may_run_users_code(self) -> bool:
        ruler = self.component
        hooks = (getattr(ruler, name, None) for name in ("spans_filter", "ents_filter"))
        functions = inspect.unwrap(ruler.set_annotations), *filter(None, hooks)
        is_plain = all(map(is_spacys, functions)) and not has_callbacks(ruler.phrase_matcher)
        return not is_plain or super().may_run_users_code()

    def annotate(self, batch: Batch) -> None:
        ruler, phrases = self.component, self.component.phrase_matcher
        require(type(phrases) is PhraseMatcher and self.has_patterns())
        require_annotations(ruler.matcher, batch.docs)
        found: list[list[Match]] = [[]] * len(batch.docs)
        if len(ruler.matcher):
            found = self.finder_for(batch).find(batch.docs)
        for key in {match[0] for matches in found for match in matches}:
            _require_plain_rule(ruler.matcher, key)
        batch.is_changed = True
        for doc, matches in zip(batch.docs, found, strict=True):
            ruler.set_annotations(doc, self.ranked(doc, matches + phrases(doc)))


class EntityRuling(_SpanMaking):
    stock = EntityRuler
    needs = NEEDS | {"entity_ruler"}

    def has_patterns(self) -> bool:
        ruler = self.component
        return any(ruler.token_patterns.values()) or any(ruler.phrase_patterns.values())

    def ranked(self, doc: Doc, matches: list[Match]) -> list[Any]:
        """Longest and then leftmost first. Two labels of one span keep the order of the set."""
        return sorted(set(matches), key=lambda match: (match[1] - match[2], match[1]))


class SpanRuling(_SpanMaking):
    stock = SpanRuler
    needs = NEEDS | {"span_ruler"}

    def has_patterns(self) -> bool:
        return bool(self.component.patterns)

    def ranked(self, doc: Doc, matches: list[Match]) -> list[Any]:
        names = labels_of_keys(self.component)
        spans = (
            Span(doc, start, end, names[key]["label"], span_id=names[key]["id"])
            for key, start, end in matches
        )
        return sorted(dict.fromkeys(spans))  # which are nearly in order
