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
from .._patching.fingerprints import findings
from .._patching.insides import has_checked_its_tables, tables_of
from .._patching.snapshot import Snapshot
from .annotator import RuleAnnotator
from .lemma_tables import Index, Reader

MOST_CACHED, MOST_WORDS = 200_000, 100_000
NOT_SPACYS = "its rules are not spaCy's own"
BAD_TABLES = AttributeError, LookupError, TypeError, ValueError, re.error, Warning
RULE_TABLES = "lemma_index", "lemma_exc", "lemma_rules"
COLUMNS = {"text": ORTH, "orth": ORTH, "lower": LOWER, "pos": POS, "pos_": POS}
COLUMNS |= {"morph": MORPH, "has_morph": MORPH, "is_sent_start": SENT_START}


def _language_class(cls: type) -> type:
    """The class of spaCy's that it is or derives from."""
    return next(each for each in cls.__mro__ if each.__module__.startswith("spacy."))


def _rules_of(stock: type) -> list[str]:
    return ["is_base_form", *(name for name in dir(stock) if "lemmatize" in name)]


@functools.cache
def _attributes_read(*methods: Any) -> frozenset[str]:
    try:
        source = "".join(map(inspect.getsource, methods))
    except OSError:
        source = "token.anything"
    return frozenset(re.findall(r"\btoken\.([a-z]\w*)", source))


@functools.cache
def _columns_read(cls: type, method: str) -> list[int] | str:
    """The attributes of a token that its lemma may depend on, or why they are not known."""
    stock = _language_class(cls)
    if method not in _rules_of(stock):
        return NOT_SPACYS
    # The plain lookup is the one mode that calls no other method.
    is_lookup = getattr(stock, method) is Lemmatizer.lookup_lemmatize
    methods = [method] if is_lookup else _rules_of(stock)
    names = _attributes_read(*(getattr(stock, name) for name in methods))
    if not names <= COLUMNS.keys():
        return "it looks at more than a word's text, POS and morphology"
    return [ORTH, *{COLUMNS[name] for name in names} - {ORTH}]


def _basis_of(lemmatizer: Lemmatizer, vocab: Vocab) -> tuple[Any, ...]:
    return vocab, lemmatizer.lookups, lemmatizer.cache, lemmatizer.lemmatize.__func__


def _has_plain_rules(lemmatizer: Lemmatizer) -> bool:
    """Whether it uses the rules that English has, with tables that list parts of speech."""
    return (
        lemmatizer.lemmatize.__func__ is Lemmatizer.rule_lemmatize
        and "lemma_rules" in findings().trusted
        and _attributes_read(type(lemmatizer).is_base_form) <= {"pos", "pos_", "morph"}
    )


class _Memory:
    """The lemmas of one lemmatizer and one vocab, and what they all depend on."""

    def __init__(self, lemmatizer: Lemmatizer, vocab: Vocab, columns: list[int]) -> None:
        self.vocab, self.cache, self.needs_pos = vocab, lemmatizer.cache, POS in columns
        self.basis, self.has_plain_rules = (
            _basis_of(lemmatizer, vocab),
            _has_plain_rules(lemmatizer),
        )
        tables = tables_of(lemmatizer.lookups)
        by_pos = [tables.get(name) for name in RULE_TABLES if self.has_plain_rules]
        self.tables = Snapshot([tables, *by_pos])
        self.lemmas = _native.Lemmas(MOST_WORDS)
        self.indexes: dict[Any, Index] = {}
        self.unknown_analyses: set[int] = set()  # which have no features until the vocab knows them
        # Most new words are uninflected. The plain rules tell those by POS and morphology alone,
        # and then keep or lower their text. So one such word answers for all of its kind.
        self.keeps_case: dict[tuple[int, int, bool], bool] = {}

    def is_current(self, lemmatizer: Lemmatizer, vocab: Vocab) -> bool:
        is_same = all(map(operator.is_, self.basis, _basis_of(lemmatizer, vocab)))
        is_outdated = any(map(vocab.morphology.get, self.unknown_analyses))
        return is_same and self.tables.is_current() and not is_outdated

    def find(self, reader: Reader, token: Token) -> int | tuple[Any, ...]:
        """A new word's lemma, followed by its evidence if it is to be kept."""
        cache, text = self.cache, token.text
        key = orth, pos, morph = token.orth, token.pos, token.morph.key
        kind = pos, morph, text == (lower := text.lower())
        keeps_case = self.keeps_case.get(kind)
        if keeps_case is not None and key not in cache:
            return orth if keeps_case else self.vocab.strings.add(lower), cache, key, cache

        lemma, evidence, is_cached = reader.lemmatize(token)
        number: int = self.vocab.strings.add(lemma)
        if evidence is None or (self.needs_pos and not pos):  # spaCy warns each time about that
            return number
        if morph and not self.vocab.morphology.get(morph):
            self.unknown_analyses = self.unknown_analyses | {morph}
        if self.has_plain_rules and not is_cached:
            self.keeps_case[kind] = lemma == text
        return number, *evidence


_memories: weakref.WeakKeyDictionary[Lemmatizer, _Memory] = weakref.WeakKeyDictionary()


class Lemmatizing(RuleAnnotator):
    stock = Lemmatizer
    label = "bulk annotation"
    needs = frozenset({"lemmatizer"})
    replaces = ("__call__", "pipe")

    def methods_of(self, cls: type) -> dict[str, type]:
        """Only spaCy's own code is known to give one word the same lemma every time."""
        stock = _language_class(cls)
        return super().methods_of(cls) | dict.fromkeys(_rules_of(stock), stock)

    def columns(self) -> list[int] | str:
        return _columns_read(self.component.__class__, self.component.lemmatize.__name__)

    def obstacle(self) -> str:
        lemmatizer, chosen = self.component, self.component.lemmatize
        if chosen != getattr(lemmatizer, getattr(chosen, "__name__", ""), None):
            return NOT_SPACYS
        return super().obstacle() or (why if isinstance(why := self.columns(), str) else "")

    def annotate(self, batch: Batch) -> None:
        lemmatizer, strings, columns = self.component, batch.vocab.strings, self.columns()
        assert isinstance(columns, list)
        require(has_checked_its_tables(lemmatizer) and type(lemmatizer.cache) is dict)
        if len(lemmatizer.cache) > MOST_CACHED:  # spaCy's own never lets go
            lemmatizer.cache.clear()
        memory = _memories.get(lemmatizer)
        if not (memory and memory.is_current(lemmatizer, batch.vocab)):
            memory = _memories[lemmatizer] = _Memory(lemmatizer, batch.vocab, columns)
        find = functools.partial(memory.find, Reader(lemmatizer, memory.indexes))
        tokens = batch.read([*columns, LEMMA])
        try:
            memory.lemmas.fill(tuple(batch.docs), tokens, lemmatizer.overwrite, strings, find)
        except BAD_TABLES as error:  # spaCy raises it again, for the document that causes it
            raise LeftToSpacy from error
        batch.set_lemmas(tokens[:, -1:])
