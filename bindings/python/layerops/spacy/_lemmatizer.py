"""The rule and lookup lemmatizers, run once for each distinct word of a batch.

The language's own code still finds each lemma. In place of a token it gets a `Word`, which has
only what the word's text, POS and morphology determine. Code that asks for more, such as a
neighbour, fails on it, and then spaCy does the batch token by token.
"""

import weakref
from typing import Any

import numpy as np
from spacy.attrs import LEMMA, MORPH, ORTH, POS
from spacy.parts_of_speech import NAMES
from spacy.pipeline import Lemmatizer
from spacy.tokens import Doc, MorphAnalysis

from ._arrays import Batched, read, write

MOST_CACHED = 200_000


class Word:
    __slots__ = ("morph", "orth", "pos", "pos_", "text")

    def __init__(self, orth: int, text: str, pos: int, morph: MorphAnalysis) -> None:
        self.orth, self.text, self.pos, self.pos_, self.morph = orth, text, pos, NAMES[pos], morph

    @property
    def orth_(self) -> str:
        return self.text


class IndexedList(list[Any]):
    """A copy of a list of known lemmas, in which `in` does not scan. English has 57,528 nouns."""

    def __init__(self, source: list[Any]) -> None:
        super().__init__(source)
        self.source, self.members = source, frozenset(source)

    def __contains__(self, item: object) -> bool:
        return item in self.members


class Tables:
    """Stands in for the lemmatizer's `lookups`, and for the table "lemma_index" among them."""

    def __init__(self) -> None:
        self.lookups: Any = None
        self.indexed: dict[Any, IndexedList] = {}
        self.needs_tokens = False  # whether the lemmatizer has asked for more than a Word has

    def __contains__(self, name: str) -> bool:
        return name in self.lookups

    def has_table(self, name: str) -> bool:
        return name in self.lookups

    def get_table(self, name: str, *default: Any) -> Any:
        is_index = name == "lemma_index" and name in self.lookups
        return self if is_index else self.lookups.get_table(name, *default)

    def get(self, pos: Any, default: Any = None) -> Any:
        lemmas = self.lookups.get_table("lemma_index").get(pos, default)
        if type(lemmas) is not list or not lemmas:
            return lemmas
        kept = self.indexed.get(pos)
        if kept is None or kept.source is not lemmas or len(kept) != len(lemmas):
            kept = self.indexed[pos] = IndexedList(lemmas)
        return kept


_tables: weakref.WeakKeyDictionary[Any, Tables] = weakref.WeakKeyDictionary()


class Lemmatizing(Batched):
    __slots__ = ()

    _label = "bulk annotation"
    _stock = Lemmatizer
    _needs = frozenset({"lemmatizer"})
    _replaces = frozenset({"__call__", "pipe"})

    def _obstacle(self: Any) -> str:
        # Only spaCy's own code is known to give one word the same lemma every time.
        methods = getattr(self.lemmatize, "__func__", None), type(self).is_base_form
        if not (
            getattr(self.lemmatize, "__self__", None) is self
            and all(getattr(method, "__module__", "").startswith("spacy.") for method in methods)
            and "is_base_form" not in vars(self)
        ):
            return "its rules are not spaCy's own"
        if _tables.setdefault(self, Tables()).needs_tokens:
            return "it looks at more than a word's text, POS and morphology"
        return super()._obstacle()

    def _annotate(self: Any, docs: list[Doc]) -> bool:
        if not self._validated:
            return False
        tokens = read(docs, [ORTH, POS, MORPH, LEMMA])
        pending = slice(None) if self.overwrite else tokens[:, 3] == 0
        keys = list(zip(*tokens[pending, :3].T.tolist(), strict=True))
        try:
            lemmas = self._lemmas_of(dict.fromkeys(keys))
        except Exception as error:  # spaCy raises it again, for the document that causes it
            _tables[self].needs_tokens = isinstance(error, AttributeError)
            return False
        tokens[pending, 3] = np.fromiter(map(lemmas.__getitem__, keys), np.uint64, len(keys))
        write(docs, [LEMMA], tokens[:, 3:])
        return True

    def _lemmas_of(self: Any, keys: Any) -> dict[tuple[int, int, int], int]:
        tables, vocab, strings = _tables[self], self.vocab, self.vocab.strings
        tables.lookups = self.lookups
        if len(self.cache) > MOST_CACHED:  # spaCy's own never lets go
            self.cache.clear()
        if not self.cache:  # which is how users tell spaCy that they have edited a table
            tables.indexed.clear()
        twin = self.__new__(type(self))
        twin.__dict__ = vars(self) | {"lookups": tables}
        lemmatize = self.lemmatize.__func__
        morphs = {key: MorphAnalysis.from_id(vocab, key) for key in {key[2] for key in keys}}
        return {
            (orth, pos, morph): strings.add(
                lemmatize(twin, Word(orth, strings[orth], pos, morphs[morph]))[0]
            )
            for orth, pos, morph in keys
        }
