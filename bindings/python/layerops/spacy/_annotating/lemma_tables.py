"""Runs a language's lemmatizer on stand-ins for its cache and tables, which note what it reads.

Evidence is a flat list of containers, keys and items, as `lemmas.c` checks them.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from spacy.lookups import Table
from spacy.pipeline import Lemmatizer
from spacy.strings import get_string_id
from spacy.tokens import Token

from .._patching.insides import tables_of


class Index:
    """A list of lemmas as it was last seen, so that `in` need not scan it."""

    def __init__(self, lemmas: list[str]) -> None:
        self.lemmas = list(lemmas)
        self.places = dict(zip(self.lemmas, range(len(lemmas)), strict=True))


class _IndexView:
    """Stands in for a table's own list, which may have been edited in any way before this call."""

    def __init__(self, lemmas: list[str], indexes: dict[Any, Index], key: Any) -> None:
        self.lemmas, self.indexes, self.key, self.is_compared = lemmas, indexes, key, False
        self.index = indexes.get(key) or indexes.setdefault(key, Index(lemmas))

    def __len__(self) -> int:
        return len(self.lemmas)

    def __contains__(self, lemma: str) -> bool:
        place = self.index.places.get(lemma)
        if self.is_compared:
            return place is not None
        if place is not None and self.lemmas[place : place + 1] == [lemma]:
            return True
        if self.index.lemmas != self.lemmas:  # which mostly compares addresses
            self.index = self.indexes[self.key] = Index(self.lemmas)
        self.is_compared = True
        return lemma in self.index.places


class _TableView:
    def __init__(self, table: Table, evidence: list[Any]) -> None:
        self.table, self.evidence = table, evidence

    def get(self, key: Any, default: Any = None) -> Any:
        table, key = self.table, get_string_id(key)
        item = dict.get(table, key, table)
        self.evidence += table, key, item
        return default if item is table else item

    def __contains__(self, key: Any) -> bool:
        return self.get(key, self) is not self

    def __getitem__(self, key: Any) -> Any:
        self.get(key)
        return self.table[key]


class _IndexTableView(_TableView):
    """English has 57,528 nouns in "lemma_index"."""

    def __init__(self, table: Table, evidence: list[Any], indexes: dict[Any, Index]) -> None:
        super().__init__(table, evidence)
        self.indexes = indexes
        self.views: dict[Any, _IndexView] = {}

    def get(self, key: Any, default: Any = None) -> Any:
        lemmas = super().get(key, default)
        if type(lemmas) is not list or lemmas is default:
            return lemmas
        if key not in self.views:
            self.views[key] = _IndexView(lemmas, self.indexes, key)
        return self.views[key]


class _LookupsView:
    def __init__(self, lookups: Any, evidence: list[Any], indexes: dict[Any, Index]) -> None:
        self.lookups, self.evidence = lookups, evidence
        self.views: dict[str, Any] = {}
        for name, table in tables_of(lookups).items():
            if type(table) is Table and name == "lemma_index":
                self.views[name] = _IndexTableView(table, evidence, indexes)
            elif type(table) is Table:
                self.views[name] = _TableView(table, evidence)

    def has_table(self, name: str) -> bool:
        return name in self.lookups

    __contains__ = has_table

    def get_table(self, name: str, *default: Any) -> Any:
        if name in self.views:
            return self.views[name]
        table = self.lookups.get_table(name, *default)
        if name in self.lookups:  # of another class, so all of it is an item that has been read
            self.evidence += tables_of(self.lookups), name, table
        return table


class _CacheView:
    def __init__(self, cache: dict[Any, Any]) -> None:
        self.cache = cache
        self.key: Any = None  # the last that was looked for
        self.lemmas: Any = None  # the last that were read or written

    def __contains__(self, key: Any) -> bool:
        self.key = key
        return key in self.cache

    def __getitem__(self, key: Any) -> Any:
        self.lemmas = self.cache[key]
        return self.lemmas

    def __setitem__(self, key: Any, lemmas: list[str]) -> None:
        self.lemmas = self.cache[key] = lemmas


class Found(NamedTuple):
    lemma: str
    evidence: Sequence[Any] | None  # None where it would take in whole lists of rules or words
    is_cached: bool = False


class Reader:
    """For one call of a lemmatizer."""

    def __init__(self, lemmatizer: Lemmatizer, indexes: dict[Any, Index]) -> None:
        self.lemmatizer, self.indexes = lemmatizer, indexes
        self.evidence: list[Any] = []

    @cached_property
    def twin(self) -> Any:
        own = self.lemmatizer
        twin = own.__new__(type(own))
        twin.__dict__ = vars(own).copy()
        twin.lookups = _LookupsView(own.lookups, self.evidence, self.indexes)
        twin.cache = _CacheView(own.cache)
        return twin

    def lemmatize(self, token: Token) -> Found:
        """Another thread may clear the cache at any time, so only the view says what was in it."""
        view, cache, evidence = self.twin.cache, self.lemmatizer.cache, self.evidence
        evidence.clear()
        view.key = view.lemmas = None
        lemmas = self.lemmatizer.lemmatize.__func__(self.twin, token)
        lemma = lemmas[0]
        if type(lemmas) is not list:
            return Found(lemma, None)
        if view.lemmas is lemmas:  # which spaCy would not find anew either
            return Found(lemma, (cache, view.key, lemmas, lemmas, 0, lemma), is_cached=True)
        for table, item in zip(evidence[::3], evidence[2::3], strict=True):
            if item is lemmas:
                evidence += lemmas, 0, lemma
            elif not (item is table or type(item) is str):
                return Found(lemma, None)
        return Found(lemma, evidence if view.key is None else [*evidence, cache, view.key, cache])
