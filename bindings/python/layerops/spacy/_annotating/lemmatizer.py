"""The rule and lookup lemmatizers, run once for each distinct word of a batch.

The language's own code still finds each lemma. In place of a token it gets a `Word`, which has
only what the word's text, POS and morphology determine.
"""

import functools
import inspect
import re
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np
from spacy.attrs import LEMMA, MORPH, ORTH, POS
from spacy.lookups import Lookups
from spacy.parts_of_speech import NAMES
from spacy.pipeline import Lemmatizer
from spacy.tokens import MorphAnalysis
from spacy.vocab import Vocab

from .._batches.batch import Batch, LeftToSpacy, require
from .._patching.insides import has_checked_its_tables
from .annotator import RuleAnnotator

MOST_CACHED, MOST_WORDS = 200_000, 50_000
NOT_SPACYS = "its rules are not spaCy's own"

Key = tuple[int, int, int]  # a word's ORTH, POS and MORPH


class Word:
    __slots__ = ("morph", "orth", "pos", "pos_", "text")

    def __init__(self, orth: int, text: str, pos: int, morph: MorphAnalysis) -> None:
        self.orth, self.text, self.pos, self.pos_, self.morph = orth, text, pos, NAMES[pos], morph

    @property
    def orth_(self) -> str:
        return self.text


class Words(dict[Key, Word]):
    """Those of one vocab that have been met."""

    def __init__(self, vocab: Vocab) -> None:
        self.vocab = vocab

    def __missing__(self, key: Key) -> Word:
        orth, pos, morph = key
        word = Word(orth, self.vocab.strings[orth], pos, MorphAnalysis.from_id(self.vocab, morph))
        if len(self) >= MOST_WORDS:
            self.clear()
        if word.morph.key == morph:  # or the vocab lacks that analysis, as yet
            self[key] = word
        return word


class KnownLemmas:
    """Stands in for a list of lemmas, so that `in` need not scan it. English has 57,528 nouns."""

    def __init__(self) -> None:
        self.lemmas: list[str] = []  # the table's own list, which may be edited in any way
        self.indexed: tuple[list[str], frozenset[str]] = [], frozenset()
        self.is_compared = False  # in this batch

    def __len__(self) -> int:
        return len(self.lemmas)

    def __contains__(self, lemma: str) -> bool:
        if not self.is_compared and self.indexed[0] != self.lemmas:  # which compares addresses
            self.indexed = list(self.lemmas), frozenset(self.lemmas)
        self.is_compared = True
        return lemma in self.indexed[1]


class Tables:
    """Stands in for the lemmatizer's `lookups`, and for the table "lemma_index" among them."""

    def __init__(self) -> None:
        self.lookups = Lookups()
        self.known: dict[str, KnownLemmas] = {}  # by part of speech
        self.words: Words | None = None

    def begin_batch(self, lookups: Lookups) -> None:
        self.lookups = lookups
        for known in list(self.known.values()):  # another thread may add one
            known.is_compared = False

    def __contains__(self, name: str) -> bool:
        return name in self.lookups

    def has_table(self, name: str) -> bool:
        return name in self.lookups

    def get_table(self, name: str, *default: Any) -> Any:
        is_index = name == "lemma_index" and name in self.lookups
        return self if is_index else self.lookups.get_table(name, *default)

    def get(self, pos: str, default: Any = None) -> Any:
        lemmas = self.lookups.get_table("lemma_index").get(pos, default)
        if type(lemmas) is not list:
            return lemmas
        if pos not in self.known:
            self.known[pos] = KnownLemmas()
        self.known[pos].lemmas = lemmas
        return self.known[pos]


_tables: weakref.WeakKeyDictionary[Lemmatizer, Tables] = weakref.WeakKeyDictionary()


def _language_class(cls: type) -> type:
    """The class of spaCy's that it is or derives from."""
    return next(each for each in cls.__mro__ if each.__module__.startswith("spacy."))


def _rules_of(stock: type) -> list[str]:
    return ["is_base_form", *(name for name in dir(stock) if "lemmatize" in name)]


@functools.cache
def _mode_obstacle(cls: type, method: str) -> str:
    stock = _language_class(cls)
    if method not in _rules_of(stock):
        return NOT_SPACYS
    # The plain lookup is the one mode that calls no other method.
    is_lookup = getattr(stock, method) is Lemmatizer.lookup_lemmatize
    methods = [method] if is_lookup else _rules_of(stock)
    source = "".join(inspect.getsource(getattr(stock, name)) for name in methods)
    is_enough = all(hasattr(Word, name) for name in re.findall(r"\btoken\.([a-z]\w*)", source))
    return "" if is_enough else "it looks at more than a word's text, POS and morphology"


class Lemmatizing(RuleAnnotator):
    stock = Lemmatizer
    label = "bulk annotation"
    needs = frozenset({"lemmatizer"})
    replaces = ("__call__", "pipe")

    def methods_of(self, cls: type) -> dict[str, type]:
        """Only spaCy's own code is known to give one word the same lemma every time."""
        stock = _language_class(cls)
        return super().methods_of(cls) | dict.fromkeys(_rules_of(stock), stock)

    def obstacle(self) -> str:
        lemmatizer, chosen = self.component, self.component.lemmatize
        name = getattr(chosen, "__name__", "")
        if chosen != getattr(lemmatizer, name, None):
            return NOT_SPACYS
        return super().obstacle() or _mode_obstacle(lemmatizer.__class__, name)

    def annotate(self, batch: Batch) -> None:
        require(has_checked_its_tables(self.component))
        tokens = batch.read([ORTH, POS, MORPH, LEMMA])
        pending = slice(None) if self.component.overwrite else (tokens[:, 3] == 0).nonzero()[0]
        keys = list(zip(*tokens[pending, :3].T.tolist(), strict=True))
        try:
            lemmas = self._lemmas_of(dict.fromkeys(keys), batch.vocab)
        except Exception as error:  # spaCy raises it again, for the document that causes it
            raise LeftToSpacy from error
        tokens[pending, 3] = np.fromiter(map(lemmas.__getitem__, keys), np.uint64, len(keys))
        batch.write([LEMMA], tokens[:, 3:])

    def _lemmas_of(self, keys: Iterable[Key], vocab: Vocab) -> dict[Key, int]:
        lemmatizer, strings = self.component, vocab.strings
        tables = _tables.get(lemmatizer) or _tables.setdefault(lemmatizer, Tables())
        tables.begin_batch(lemmatizer.lookups)
        if len(lemmatizer.cache) > MOST_CACHED:  # spaCy's own never lets go
            lemmatizer.cache.clear()
        twin = lemmatizer.__new__(type(lemmatizer))
        twin.__dict__ = vars(lemmatizer) | {"lookups": tables}
        lemmatize = lemmatizer.lemmatize.__func__
        words = tables.words
        if words is None or words.vocab is not vocab:
            words = tables.words = Words(vocab)
        return {key: strings.add(lemmatize(twin, words[key])[0]) for key in keys}
