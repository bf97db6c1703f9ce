"""The rule and lookup lemmatizers. The language's own code runs for new words only."""

import functools
import inspect
import operator
import re
import weakref
from typing import Any

from spacy.attrs import LEMMA, LOWER, MORPH, ORTH, POS, SENT_START
from spacy.pipeline import Lemmatizer
from spacy.tokens import Token
from spacy.vocab import Vocab

from .. import _native
from .._batches.batch import Batch, LeftToSpacy, require
from .._patching.insides import has_checked_its_tables, tables_of
from .._patching.snapshot import Snapshot
from .annotator import RuleAnnotator
from .lemma_tables import Index, Reader

MOST_CACHED, MOST_WORDS = 200_000, 100_000
NOT_SPACYS = "its rules are not spaCy's own"
COLUMNS = {"text": ORTH, "orth": ORTH, "lower": LOWER, "pos": POS, "pos_": POS}
COLUMNS |= {"morph": MORPH, "has_morph": MORPH, "is_sent_start": SENT_START}


def _language_class(cls: type) -> type:
    """The class of spaCy's that it is or derives from."""
    return next(each for each in cls.__mro__ if each.__module__.startswith("spacy."))


def _rules_of(stock: type) -> list[str]:
    return ["is_base_form", *(name for name in dir(stock) if "lemmatize" in name)]


@functools.cache
def _columns_read(cls: type, method: str) -> list[int] | str:
    """The attributes of a token that its lemma may depend on, or why they are not known."""
    stock = _language_class(cls)
    if method not in _rules_of(stock):
        return NOT_SPACYS
    # The plain lookup is the one mode that calls no other method.
    is_lookup = getattr(stock, method) is Lemmatizer.lookup_lemmatize
    methods = [method] if is_lookup else _rules_of(stock)
    source = "".join(inspect.getsource(getattr(stock, name)) for name in methods)
    names = set(re.findall(r"\btoken\.([a-z]\w*)", source))
    if not names <= COLUMNS.keys():
        return "it looks at more than a word's text, POS and morphology"
    return [ORTH, *{COLUMNS[name] for name in names} - {ORTH}]


class _Memory:
    """The lemmas of one lemmatizer and one vocab, and what they all depend on."""

    def __init__(self, lemmatizer: Lemmatizer, vocab: Vocab) -> None:
        self.basis = self._basis_of(lemmatizer, vocab)
        self.tables = Snapshot([tables_of(lemmatizer.lookups)])
        self.lemmas = _native.Lemmas(MOST_WORDS)
        self.indexes: dict[Any, Index] = {}
        self.analyses = {0}  # that have been met
        self.unknown_analyses: list[int] = []  # which have no features until the vocab knows them

    @staticmethod
    def _basis_of(lemmatizer: Lemmatizer, vocab: Vocab) -> tuple[Any, ...]:
        return vocab, lemmatizer.lookups, lemmatizer.cache, lemmatizer.lemmatize.__func__

    def is_current(self, lemmatizer: Lemmatizer, vocab: Vocab) -> bool:
        is_same = all(map(operator.is_, self.basis, self._basis_of(lemmatizer, vocab)))
        is_outdated = any(map(vocab.morphology.get, self.unknown_analyses))
        return is_same and self.tables.is_current() and not is_outdated

    def note_analysis(self, token: Token) -> None:
        if (key := token.morph.key) not in self.analyses:
            self.analyses.add(key)
            if not token.vocab.morphology.get(key):
                self.unknown_analyses.append(key)


_memories: weakref.WeakKeyDictionary[Lemmatizer, _Memory] = weakref.WeakKeyDictionary()


class Lemmatizing(RuleAnnotator):
    stock = Lemmatizer
    label = "bulk annotation"
    needs = frozenset({"lemmatizer"})
    replaces = ("__call__", "pipe")

    columns: list[int] | str  # as `obstacle` found them

    def methods_of(self, cls: type) -> dict[str, type]:
        """Only spaCy's own code is known to give one word the same lemma every time."""
        stock = _language_class(cls)
        return super().methods_of(cls) | dict.fromkeys(_rules_of(stock), stock)

    def obstacle(self) -> str:
        lemmatizer, chosen = self.component, self.component.lemmatize
        name = getattr(chosen, "__name__", "")
        if chosen != getattr(lemmatizer, name, None):
            return NOT_SPACYS
        self.columns = _columns_read(type(lemmatizer), name)
        return super().obstacle() or (self.columns if isinstance(self.columns, str) else "")

    def annotate(self, batch: Batch) -> None:
        lemmatizer, strings = self.component, batch.vocab.strings
        require(has_checked_its_tables(lemmatizer) and type(lemmatizer.cache) is dict)
        if len(lemmatizer.cache) > MOST_CACHED:  # spaCy's own never lets go
            lemmatizer.cache.clear()
        memory = _memories.get(lemmatizer)
        if not (memory and memory.is_current(lemmatizer, batch.vocab)):
            memory = _memories[lemmatizer] = _Memory(lemmatizer, batch.vocab)
        reader = Reader(lemmatizer, memory.indexes)

        def find(token: Token) -> int | tuple[Any, ...]:
            memory.note_analysis(token)
            lemma, evidence = reader.lemmatize(token)
            key: int = strings.add(lemma)
            # spaCy warns each time about a word without a part of speech.
            is_lasting = evidence is not None and (token.pos or POS not in self.columns)
            return (key, *evidence) if is_lasting else key

        tokens = batch.read([*self.columns, LEMMA])
        try:
            memory.lemmas.fill(tuple(batch.docs), tokens, lemmatizer.overwrite, strings, find)
        except Exception as error:  # spaCy raises it again, for the document that causes it
            raise LeftToSpacy from error
        batch.write([LEMMA], tokens[:, -1:])
