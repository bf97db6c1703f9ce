"""A matcher's patterns, as they were when they were added.

spaCy compiles a pattern at once, and keeps the caller's objects only to save them. The caller may
go on to edit those, or refill them for the next rule.
"""

import operator
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from spacy.attrs import IDS
from spacy.matcher import Matcher
from spacy.strings import get_string_id

from .._patching.insides import patterns_of

# What the matcher reads as `Doc.to_array` does.
STRINGS = {"ORTH", "LOWER", "NORM", "LEMMA", "SHAPE", "PREFIX", "SUFFIX", "TAG", "DEP", "ENT_TYPE"}
FLAGS = {name for name in IDS if name.startswith(("IS_", "LIKE_"))}
READABLE = STRINGS | FLAGS | {"POS", "LENGTH", "SPACY"}


class NotCompilable(Exception):
    """A pattern or a rule that is left to spaCy, and why."""

    def __init__(self, reason: str = "one of its rules is not simple") -> None:
        super().__init__(reason)


class Condition(NamedTuple):
    attribute: int
    test: str  # "IN", "NOT_IN" or "REGEX"
    operand: Any  # a set of values, or a compiled expression


Pattern = list[list[Condition]]  # for each token


def _condition(name: str, wanted: Any) -> Condition:
    match list(wanted.items()) if type(wanted) is dict else [("IN", [wanted])]:
        case [("REGEX", str(expression))] if name in STRINGS:
            return Condition(IDS[name], "REGEX", re.compile(expression))
        case [("IN" | "NOT_IN" as test, list() | tuple() as values)]:
            if all(isinstance(value, str | int) for value in values):
                return Condition(IDS[name], test, frozenset(map(get_string_id, values)))
    raise NotCompilable


def _conditions(token: Any) -> list[Condition]:
    if not isinstance(token, dict):
        raise NotCompilable
    names = [str(key).upper().replace("TEXT", "ORTH") for key in token]
    if len(set(names) & READABLE) < len(names):
        raise NotCompilable
    return list(map(_condition, names, token.values()))


def _containers(value: Any) -> Iterator[int]:
    """The address of each list and dict in it."""
    if isinstance(value, list | dict):
        yield id(value)
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _containers(item)


class _Rule:
    def __init__(self, held: list[Any]) -> None:
        self.held, self.objects = held, tuple(held)  # the matcher's list, and what was in it
        self.patterns: list[Pattern] | None
        try:
            self.patterns = [list(map(_conditions, pattern)) for pattern in held]
        except (NotCompilable, re.error):
            self.patterns = None

    def is_in(self, held: list[Any]) -> bool:
        is_as_long = held is self.held and len(held) == len(self.objects)
        return is_as_long and all(map(operator.is_, held, self.objects))


class AddedPatterns:
    def __init__(self) -> None:
        self.rules: dict[int, _Rule] = {}

    def note(self, matcher: Matcher, key: int) -> None:
        """Right after it was added."""
        self.rules[key] = _Rule(patterns_of(matcher)[key])

    def note_earlier(self, matcher: Matcher) -> None:
        """Takes the others as they are now, unless an object in two rules hints at refilling."""
        addresses = {key: set(_containers(held)) for key, held in patterns_of(matcher).items()}
        n_rules = Counter(address for of_rule in addresses.values() for address in of_rule)
        for key, held in patterns_of(matcher).items():
            is_noted = key in self.rules and self.rules[key].held is held
            if not is_noted and all(n_rules[address] == 1 for address in addresses[key]):
                self.note(matcher, key)

    def of_rule(self, matcher: Matcher, key: int) -> list[Pattern]:
        held, rule = patterns_of(matcher).get(key), self.rules.get(key)
        if held is None:
            return []
        if not (rule and rule.is_in(held)):
            raise NotCompilable("one of its patterns may have changed since it was added")
        if rule.patterns is None:
            raise NotCompilable
        return rule.patterns
