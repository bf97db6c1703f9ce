"""Shortcuts for the functions that give a new lexeme its attributes.

They would take half of the time of tokenizing. The vocab still makes each lexeme, from its own
table of getters, and any getter that is not listed here stays in that table.
"""

import sys
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from types import BuiltinFunctionType, SimpleNamespace
from typing import Any, NamedTuple

from spacy.lang.en import lex_attrs as english
from spacy.vocab import Vocab

from .. import _native
from .._patching.fingerprints import PARTS, current_findings
from .._patching.methods import is_spacys

SAME_AS, FALSE_IF, FALSE_IF_UNLISTED, SHAPE = range(4)  # as getters.c has them
STR_TESTS = "alpha", "ascii", "digit", "lower", "space", "title", "upper"
MARKS = "punct", "left_punct", "right_punct", "bracket", "quote", "currency"
# By fingerprinted part and function: the kind of shortcut, and its value.
SHORTCUTS: dict[str, dict[str, tuple[int, Any]]] = {
    "getters": {
        "lower": (SAME_AS, str.lower),
        "prefix": (SAME_AS, itemgetter(0)),
        "suffix": (SAME_AS, itemgetter(slice(-3, None))),
        **{f"is_{test}": (SAME_AS, getattr(str, f"is{test}")) for test in STR_TESTS},
        **{f"is_{mark}": (FALSE_IF, str.isalnum) for mark in MARKS},
        "like_email": (FALSE_IF, str.isalnum),
        "like_url": (FALSE_IF, str.isalnum),
        "like_num": (FALSE_IF, str.isalpha),
        "word_shape": (SHAPE, None),
    },
    "english_numbers": {
        "like_num": (FALSE_IF_UNLISTED, (vars(english), "_num_words", "_ordinal_words")),
    },
}


class Bound(NamedTuple):
    stock: Callable[[str], Any]
    value: Any

    def __reduce__(self) -> Any:
        """So a pickle or a copy of the shortcut is spaCy's function."""
        return SimpleNamespace, (), {"stock": self.stock}


def _stock_of(getter: Any) -> Any:
    is_shortcut = type(getter) is BuiltinFunctionType and type(getter.__self__) is Bound
    return getter.__self__.stock if is_shortcut else getter


def _replace_getters(vocab: Vocab, replace: Callable[[Any], Any]) -> None:
    if type(getters := vocab.lex_attr_getters) is dict:
        getters.update({attr: replace(_stock_of(each)) for attr, each in getters.items()})


def _is_stock(getter: Any) -> bool:
    if type(getter) is partial:
        given = getter.func, *getter.args, *getter.keywords.values()
        return all(map(_is_stock, filter(callable, given)))
    return is_spacys(_stock_of(getter))


def has_users_getter(vocab: Vocab) -> bool:
    return not all(map(_is_stock, filter(None, vocab.lex_attr_getters.values())))


def accelerate_getters(vocab: Vocab) -> None:
    shortcuts = {}
    for part in SHORTCUTS.keys() & current_findings().trusted:
        for name, (kind, value) in SHORTCUTS[part].items():
            stock = getattr(sys.modules[PARTS[part].module], name)
            shortcuts[id(stock)] = _native.make_shortcut(kind, Bound(stock, value))
    _replace_getters(vocab, lambda getter: shortcuts.get(id(getter), getter))


def restore_getters(vocab: Vocab) -> None:
    _replace_getters(vocab, lambda getter: getter)
