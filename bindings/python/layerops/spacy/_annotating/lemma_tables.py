"""Runs a language's lemmatizer on stand-ins for its cache and tables, which note what it reads.

Evidence is a flat list of containers, keys and items, as `lemmas.c` checks them.
"""

from functools import cached_property
from typing import Any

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
        if name in self.lookups:  # and is of a class that may do anything
            self.evidence += None, None, self
        return self.lookups.get_table(name, *default)


class _CacheView:
    key: Any = None  # the last that was looked for

    def __init__(self, cache: dict[Any, Any]) -> None:
        self.cache = cache

    def __contains__(self, key: Any) -> bool:
        self.key = key
        return key in self.cache

    def __getitem__(self, key: Any) -> Any:
        return self.cache[key]

    def __setitem__(self, key: Any, lemmas: list[str]) -> None:
        self.cache[key] = lemmas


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

    def lemmatize(self, token: Token) -> tuple[str, Any]:
        """The lemma, and its evidence unless that would take in whole lists of rules or words."""
        twin, cache, evidence = self.twin, self.lemmatizer.cache, self.evidence
        evidence.clear()
        lemmas = self.lemmatizer.lemmatize.__func__(twin, token)
        lemma, key = lemmas[0], twin.cache.key
        if type(lemmas) is not list:
            return lemma, None
        if cache.get(key) is lemmas:  # which spaCy would not find anew either
            return lemma, (cache, key, lemmas, lemmas, 0, lemma)
        for table, item in zip(evidence[::3], evidence[2::3], strict=True):
            if item is lemmas:
                evidence += lemmas, 0, lemma
            elif not (item is table or type(item) is str):
                return lemma, None
        return lemma, evidence if key is None else [*evidence, cache, key, cache]
