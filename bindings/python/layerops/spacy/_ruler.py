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
from spacy.attrs import DEP, IDS, LEMMA, MORPH, POS, TAG
from spacy.matcher import Matcher
from spacy.pipeline import AttributeRuler
from spacy.strings import get_string_id
from spacy.tokens import Doc

from ._arrays import Batched, read, write
from ._snapshot import Snapshot

# What the matcher reads as `Doc.to_array` does, and what a rule sets as `Doc.from_array` does.
STRINGS = {"ORTH", "LOWER", "NORM", "LEMMA", "SHAPE", "PREFIX", "SUFFIX", "TAG", "DEP", "ENT_TYPE"}
READABLE = (
    STRINGS | {"POS", "LENGTH", "SPACY"} | {name for name in IDS if name[:3] in ("IS_", "LIK")}
)
WRITABLE = (TAG, POS, MORPH, LEMMA, DEP)
MOST_REMEMBERED = 100_000

Condition = Callable[[int], bool]


class NotCompilable(Exception):
    """A pattern or a rule that is left to spaCy."""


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

    def add(self, bit: int, name: str, wanted: Any) -> None:
        operators = wanted if type(wanted) is dict else {"IN": [wanted]}
        if len(operators) != 1:
            raise NotCompilable
        ((test, operand),) = operators.items()
        if test == "REGEX" and type(operand) is str and name in STRINGS:
            self.regexes.append((bit, re.compile(operand)))
        elif test in ("IN", "NOT_IN") and isinstance(operand, list | tuple):
            if not all(isinstance(value, str | int) for value in operand):
                raise NotCompilable
            self.unlisted &= ~bit if test == "IN" else -1
            for value in set(map(get_string_id, operand)):
                self.listed[value] = self.listed.get(value, 0) | bit
        else:
            raise NotCompilable

    def satisfied_by(self, value: int, strings: Any) -> int:
        bits = self.unlisted ^ self.listed.get(value, 0)
        for bit, regex in self.regexes:
            bits &= -1 if regex.search(strings[value]) else ~bit
        return bits


class CompiledRules:
    def __init__(self, ruler: Any) -> None:
        self.firsts = self.n_bits = 0  # the bit of each pattern's first token
        self.lasts: dict[int, int] = {}  # of its last, by how far before that its target is
        self.attrs_at: dict[int, dict[int, int]] = {}  # by the place of a last token's bit
        columns: dict[int, Column] = {}
        for rule, (attrs, index) in enumerate(zip(ruler.attrs, ruler.indices, strict=True)):
            on_match, patterns = ruler.matcher.get(str(rule), (None, ()))
            if on_match or not attrs.keys() <= set(WRITABLE):
                raise NotCompilable
            for pattern in patterns:
                self._add(pattern, index, columns)
                self.attrs_at[self.n_bits - 1] = dict(attrs)
        for column in columns.values():
            column.unlisted &= (1 << self.n_bits) - 1
        self.written = [key for key in WRITABLE if any(key in attrs for attrs in ruler.attrs)]
        self.read = [*columns, *self.written]
        strings = ruler.vocab.strings
        self.tests = [
            Memo(lambda value, column=column: column.satisfied_by(value, strings))  # type: ignore[misc]
            for column in columns.values()
        ]
        self.effects = Memo(self._effect_of)
        if self.n_bits and not (self.tests and self.written):
            raise NotCompilable

    def _add(self, pattern: list[dict[Any, Any]], index: int, columns: dict[int, Column]) -> None:
        if not -len(pattern) <= index < len(pattern):
            raise NotCompilable
        self.firsts |= 1 << self.n_bits
        for conditions in pattern:
            names = [str(key).upper().replace("TEXT", "ORTH") for key in conditions]
            if len(set(names) & READABLE) < len(names):
                raise NotCompilable
            for name, wanted in zip(names, conditions.values(), strict=True):
                columns.setdefault(IDS[name], Column()).add(1 << self.n_bits, name, wanted)
            self.n_bits += 1
        back = len(pattern) - 1 - index % len(pattern)
        self.lasts[back] = self.lasts.get(back, 0) | 1 << self.n_bits - 1

    def _effect_of(self, matches: int) -> bytes:
        """What these rules do to a token, the later over the earlier: for each written attribute,
        a mask of whether it stays, and its new value."""
        merged: dict[int, int] = {}
        for place, attrs in self.attrs_at.items():
            merged |= attrs if matches >> place & 1 else {}
        rows = [[0, merged[key]] if key in merged else [2**64 - 1, 0] for key in self.written]
        return np.array(rows, np.uint64).tobytes()

    def _matches_by_target(self, satisfied: list[int], lengths: list[int]) -> list[int]:
        firsts, matches, end = self.firsts, [0] * len(satisfied), 0
        own, others = self.lasts.get(0, 0), [item for item in self.lasts.items() if item[0]]
        any_other = reduce(operator.or_, (lasts for _, lasts in others), 0)
        for length in lengths:
            state = 0
            for token in range(end, end := end + length):
                state = (state << 1 | firsts) & satisfied[token]
                matches[token] = state & own
                if state & any_other:
                    for back, lasts in others:
                        matches[token - back] |= state & lasts
        return matches

    def apply(self, docs: list[Doc]) -> None:
        tokens, n_tests = read(docs, self.read), len(self.tests)
        columns = zip(self.tests, tokens[:, :n_tests].T.tolist(), strict=True)
        passed: Any = [map(test.__getitem__, values) for test, values in columns]
        matches = list(reduce(partial(map, operator.and_), passed))
        if not any(matches):
            return
        if self.firsts.bit_count() < self.n_bits:  # some pattern has several tokens
            matches = self._matches_by_target(matches, list(map(len, docs)))
        effects = np.frombuffer(b"".join(map(self.effects.__getitem__, matches)), np.uint64)
        effects = effects.reshape(len(tokens), len(self.written), 2)
        write(docs, self.written, tokens[:, n_tests:] & effects[..., 0] | effects[..., 1])


def _compile(ruler: Any) -> tuple[Snapshot, CompiledRules | None]:
    matcher, patterns = ruler.matcher, ruler.matcher._patterns
    watched = vars(ruler), patterns, *patterns.values(), ruler.attrs, *ruler.attrs, ruler.indices
    # spaCy's matcher may also have been given rules of other names, or a filter.
    names = {get_string_id(str(rule)) for rule in range(len(ruler.attrs))}
    is_plain = patterns.keys() <= names and not any(matcher._filter.values())
    try:
        return Snapshot(watched), CompiledRules(ruler) if is_plain else None
    except NotCompilable:
        return Snapshot(watched), None


_compiled: weakref.WeakKeyDictionary[Any, tuple[Snapshot, CompiledRules | None]]
_compiled = weakref.WeakKeyDictionary()


class Ruling(Batched):
    __slots__ = ()

    _label = "compiled rules"
    _stock = AttributeRuler
    _needs = frozenset({"attribute_ruler", "matcher"})
    _replaces = frozenset({"__call__", "pipe", "match", "set_annotations"})

    def _obstacle(self: Any) -> str:
        if obstacle := super()._obstacle():
            return obstacle
        if type(self.matcher) is not Matcher:
            return "it has a matcher of its own"
        compiled = _compiled.get(self)
        if not (compiled and compiled[0].is_current()):
            compiled = _compiled[self] = _compile(self)
        return "one of its rules is not simple" if compiled[1] is None else ""

    def _annotate(self: Any, docs: list[Doc]) -> bool:
        rules = _compiled[self][1]
        if rules and rules.n_bits:
            rules.apply(docs)
        else:
            self.match(docs[0])  # for spaCy's warning that there are no patterns
        return True
