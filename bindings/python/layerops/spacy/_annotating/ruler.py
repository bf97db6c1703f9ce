"""The attribute ruler, with its patterns compiled into sets of bits.

Each token of each pattern has a bit, in the order of the rules. Every condition is on one
attribute, so an attribute's value determines a set of pattern tokens that it satisfies, and a
token's set is the intersection of those. Patterns of several tokens then match by the Shift-And
method (Baeza-Yates and Gonnet, "A New Approach to Text Searching", 1992).
"""

import operator
import re
import weakref
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from spacy.attrs import DEP, LEMMA, MORPH, POS, TAG
from spacy.matcher import Matcher
from spacy.pipeline import AttributeRuler
from spacy.strings import StringStore, get_string_id

from .._batches.batch import Batch, require, require_strings
from .._patching.insides import filters_matches, patterns_of
from .._patching.snapshot import Snapshot
from .annotator import RuleAnnotator
from .patterns import AddedPatterns, Condition, NotCompilable, Pattern

WRITABLE = (TAG, POS, MORPH, LEMMA, DEP)  # what a rule sets as `Doc.from_array` does
MOST_REMEMBERED = 100_000


class Memo(dict[int, Any]):
    """A function's results, of which it keeps a bounded number."""

    def __init__(self, function: Callable[[int], Any]) -> None:
        self.function = function

    def __missing__(self, key: int) -> Any:
        if len(self) >= MOST_REMEMBERED:
            self.clear()
        result = self[key] = self.function(key)
        return result


class Column:
    """The conditions that the patterns put on one attribute."""

    def __init__(self) -> None:
        self.unlisted = -1  # the bits that a value satisfies if no condition names it
        self.listed: dict[int, int] = {}  # the bits in which a value differs from that
        self.regexes: list[tuple[int, re.Pattern[str]]] = []
        self.remembered: dict[int, int] = {}  # a hash means one string in every vocab

    def add(self, bit: int, condition: Condition) -> None:
        if condition.test == "REGEX":
            self.regexes.append((bit, condition.operand))
            return
        self.unlisted &= ~bit if condition.test == "IN" else -1
        for value in condition.operand:
            self.listed[value] = self.listed.get(value, 0) | bit

    def _satisfied_by(self, value: int, strings: StringStore) -> int:
        bits = self.unlisted ^ self.listed.get(value, 0)
        for bit, regex in self.regexes:
            bits &= -1 if regex.search(strings[value]) else ~bit
        return bits

    def satisfied_by_each(self, values: list[int], strings: StringStore) -> list[int]:
        known = self.remembered
        try:
            return list(map(known.__getitem__, values))
        except KeyError:
            if len(known) >= MOST_REMEMBERED:  # other threads may be reading the old one
                known = self.remembered = {}
        for value in set(values).difference(known):
            known[value] = self._satisfied_by(value, strings)
        return list(map(known.__getitem__, values))


class CompiledRules:
    def __init__(self, ruler: AttributeRuler, added: AddedPatterns) -> None:
        self.firsts = self.n_bits = 0  # the bit of each pattern's first token
        self.lasts: dict[int, int] = {}  # of its last, by how far before that its target is
        self.rule_at: dict[int, tuple[int, dict[int, int]]] = {}  # key and attrs, by that bit
        self.columns: dict[int, Column] = {}
        keys = [get_string_id(str(rule)) for rule in range(len(ruler.attrs))]
        # The matcher may also have been given rules of other names, a filter or a callback.
        matcher = ruler.matcher
        is_plain = patterns_of(matcher).keys() <= set(keys) and not filters_matches(matcher)
        if not is_plain or len(ruler.indices) != len(keys):
            raise NotCompilable
        for key, attrs, index in zip(keys, ruler.attrs, ruler.indices, strict=True):
            if matcher.get(key, [None])[0] or not attrs.keys() <= set(WRITABLE):
                raise NotCompilable
            for pattern in added.of_rule(matcher, key):
                self._add(pattern, index)
                self.rule_at[1 << self.n_bits - 1] = key, dict(attrs)
        for column in self.columns.values():
            column.unlisted &= (1 << self.n_bits) - 1
        self.lasts_past_target = sum(lasts for back, lasts in self.lasts.items() if back)
        self.written = [key for key in WRITABLE if any(key in attrs for attrs in ruler.attrs)]
        self.effects, self.keys = Memo(self._effect_of), Memo(self._keys_of)
        if self.n_bits and not (self.columns and self.written):
            raise NotCompilable

    def _add(self, pattern: Pattern, index: int) -> None:
        if type(index) is not int or not -len(pattern) <= index < len(pattern):
            raise NotCompilable
        self.firsts |= 1 << self.n_bits
        for conditions in pattern:
            for condition in conditions:
                column = self.columns.setdefault(condition.attribute, Column())
                column.add(1 << self.n_bits, condition)
            self.n_bits += 1
        back = len(pattern) - 1 - index % len(pattern)
        self.lasts[back] = self.lasts.get(back, 0) | 1 << self.n_bits - 1

    def _keys_of(self, matches: int) -> list[int]:
        return [key for bit, (key, _) in self.rule_at.items() if matches & bit]

    def _effect_of(self, matches: int) -> bytes:
        """What these rules do to a token, the later over the earlier: for each written attribute,
        a mask of whether it stays, and its new value."""
        merged: dict[int, int] = {}
        for bit, (_, attrs) in self.rule_at.items():
            merged |= attrs if matches & bit else {}
        rows = [[0, merged[key]] if key in merged else [2**64 - 1, 0] for key in self.written]
        return np.array(rows, np.uint64).tobytes()

    def _matches_by_target(self, satisfied: list[int], lengths: list[int]) -> list[int]:
        firsts, matches, end = self.firsts, [0] * len(satisfied), 0
        own, any_other = self.lasts.get(0, 0), self.lasts_past_target
        for length in lengths:
            state = 0
            for token in range(end, end := end + length):
                state = (state << 1 | firsts) & satisfied[token]
                matches[token] = state & own
                if state & any_other:
                    for back, lasts in self.lasts.items():
                        matches[token - back] |= state & lasts
        return matches

    def apply(self, batch: Batch, ruler: AttributeRuler) -> None:
        tokens, n_tested = batch.read([*self.columns, *self.written]), len(self.columns)
        tested = zip(self.columns.values(), tokens[:, :n_tested].T.tolist(), strict=True)
        passed: Any = [
            each.satisfied_by_each(values, batch.vocab.strings) for each, values in tested
        ]
        matches = list(reduce(partial(map, operator.and_), passed))
        if not any(matches):
            return
        if self.firsts.bit_count() < self.n_bits:  # some pattern has several tokens
            matches = self._matches_by_target(matches, batch.lengths)
        if not batch.vocab is ruler.vocab is ruler.matcher.vocab:  # which has the rules' names
            keys = set().union(*map(self.keys.__getitem__, set(matches)))
            require_strings(ruler.vocab.strings, keys)
            require_strings(batch.vocab.strings, keys)
        effects = np.frombuffer(b"".join(map(self.effects.__getitem__, matches)), np.uint64)
        effects = effects.reshape(len(tokens), len(self.written), 2)
        batch.write(self.written, tokens[:, n_tested:] & effects[..., 0] | effects[..., 1])


class _State:
    """What is kept for one ruler."""

    def __init__(self) -> None:
        self.added = AddedPatterns()
        self.broken: Matcher | None = None  # by an `add` that failed halfway
        # The rules or why there are none, and what that depends on.
        self.compiled: tuple[CompiledRules | str, Snapshot] | None = None

    def rules_of(self, ruler: AttributeRuler) -> CompiledRules | str:
        if type(ruler.matcher) is not Matcher:
            return "it has a matcher of its own"
        if ruler.matcher is self.broken:
            return "adding a rule to it has failed"
        compiled = self.compiled
        if not (compiled and compiled[1].is_current()):
            patterns = patterns_of(ruler.matcher)
            watched = [patterns, *patterns.values(), ruler.attrs, *ruler.attrs, ruler.indices]
            snapshot = Snapshot([vars(ruler), *watched])
            try:
                compiled = self.compiled = CompiledRules(ruler, self.added), snapshot
            except NotCompilable as reason:
                compiled = self.compiled = str(reason), snapshot
        return compiled[0]


_states: weakref.WeakKeyDictionary[AttributeRuler, _State] = weakref.WeakKeyDictionary()


class Ruling(RuleAnnotator):
    stock = AttributeRuler
    label = "compiled rules"
    needs = frozenset({"attribute_ruler", "matcher"})
    forwarded = (*RuleAnnotator.forwarded, "add")
    replaces = ("__call__", "pipe", "match", "set_annotations")

    rules: CompiledRules | str  # as `obstacle` found them

    def begin(self) -> None:
        state = _states.setdefault(self.component, _State())
        if type(matcher := getattr(self.component, "matcher", None)) is Matcher:
            state.added.note_earlier(matcher)
        state.compiled = None

    @property
    def state(self) -> _State:
        if self.component not in _states:  # it was unpickled with its class
            self.begin()
        return _states[self.component]

    def add(self, *args: Any, **options: Any) -> None:
        ruler, state = self.component, self.state
        try:
            self.spacys.add(*args, **options)
        except BaseException:
            state.broken = ruler.matcher
            raise
        if type(ruler.matcher) is Matcher:
            state.added.note(ruler.matcher, get_string_id(str(len(ruler.attrs) - 1)))

    def obstacle(self) -> str:
        if obstacle := super().obstacle():
            return obstacle
        self.rules = self.state.rules_of(self.component)
        return self.rules if isinstance(self.rules, str) else ""

    def annotate(self, batch: Batch) -> None:
        assert isinstance(self.rules, CompiledRules)
        require(self.rules.n_bits)  # or spaCy warns that there are no patterns
        self.rules.apply(batch, self.component)
