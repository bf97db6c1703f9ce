"""Sorts a matcher's predicates by how little Python they need.

spaCy makes a function of a token from each set, comparison, `REGEX` and `FUZZY` in a pattern.
"""

from typing import Any, NamedTuple

from spacy.attrs import IDS, MORPH
from spacy.matcher.levenshtein import levenshtein_compare

IN_SET, NOT_IN_SET, BY_VALUE, BY_TOKEN = 1, 2, 3, 4  # as in matcher/patterns.h
STRINGS = "ORTH LOWER NORM LEMMA SHAPE PREFIX SUFFIX TAG POS MORPH DEP ENT_TYPE ENT_ID ENT_KB_ID"
STRING_ATTRIBUTES = frozenset(IDS[name] for name in STRINGS.split())
COMPARISONS = frozenset(("==", "!=", "<", "<=", ">", ">="))


class Predicate(NamedTuple):
    kind: int
    attribute: int
    function: Any
    members: tuple[int, ...] = ()

    def reads_own_vocab(self) -> bool:
        """The matcher's, and not the token's, for a string or for a morphology's features."""
        return self.kind == BY_VALUE and isinstance(self.function.value, set)

    def reads_features(self) -> bool:
        return self.reads_own_vocab() and self.attribute == MORPH


def _is_plain_set(function: Any) -> bool:
    return isinstance(function.value, set) and not function.regex and function.fuzzy is None


def _is_by_value(function: Any) -> bool:
    """Whether it runs none of the user's code, and cannot fail on a value."""
    if function.predicate in COMPARISONS:
        return type(function.value) in (int, float, bool)
    if _is_plain_set(function):
        return True
    if getattr(function, "fuzzy", None) is None:
        values = function.value if isinstance(function.value, set) else [function.value]
        is_safe = all(isinstance(getattr(each, "pattern", None), str) for each in values)
    else:
        is_safe = function.fuzzy_compare is levenshtein_compare and isinstance(
            function.value, str | set
        )
    return is_safe and function.attr in STRING_ATTRIBUTES


def describe(function: Any) -> Predicate:
    if not (
        isinstance(function.attr, int) and not function.is_extension and _is_by_value(function)
    ):
        return Predicate(BY_TOKEN, 0, function)
    if function.predicate in ("IN", "NOT_IN") and _is_plain_set(function):
        members = tuple(function.value)
        if all(type(each) is int and 0 <= each < 2**64 for each in members):
            kind = IN_SET if function.predicate == "IN" else NOT_IN_SET
            return Predicate(kind, function.attr, function, members)
    return Predicate(BY_VALUE, function.attr, function)
