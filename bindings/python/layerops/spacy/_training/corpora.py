"""Reads and tokenizes a corpus once. `spacy train` goes through it some ten times."""

import weakref
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Corpus, Example
from spacy.training.augment import dont_augment
from spacy.training.corpus import FILE_TYPE, walk_corpus

from .._patching.fingerprints import current_findings
from .._tokenizing.tokenizer import has_plain_tokenizer

MOST_WORDS = 1_000_000  # for one pipeline, which take about 570 MB


class Kept(NamedTuple):
    tokenizer_state: Any
    examples: list[Example]  # which nobody else has seen
    n_words: int


_kept: weakref.WeakKeyDictionary[Language, dict[Any, Kept]] = weakref.WeakKeyDictionary()


def _key_of(corpus: Corpus, nlp: Language) -> Any:
    """All that the examples depend on, apart from the tokenizer. None if that is not known."""
    is_plain = (
        type(corpus) is Corpus
        and corpus.augmenter is dont_augment
        and not corpus.shuffle
        and "corpus" in current_findings().trusted
        and not getattr(nlp.vocab, "in_memory_zone", False)
        and has_plain_tokenizer(nlp)
    )
    try:
        files = [path.stat() for path in walk_corpus(corpus.path, FILE_TYPE)] if is_plain else []
    except OSError:  # which spaCy meets too
        return None
    versions = tuple((each.st_dev, each.st_ino, each.st_size, each.st_ctime_ns) for each in files)
    return (*vars(corpus).items(), nlp.vocab, nlp.max_length, versions) if files else None


def _is_current(kept: Kept, nlp: Language) -> bool:
    return has_plain_tokenizer(nlp) and nlp.tokenizer.state() is kept.tokenizer_state


def _copy_of(example: Example) -> Example:
    """By pickle's protocol. The constructor would list the words again, which is slow."""
    make, arguments, state = example.__reduce__()
    copy: Example = make(*arguments)
    copy.__setstate__(tuple(part.copy() if type(part) is Doc else part for part in state))
    return copy


def examples_of(read: Callable[..., Iterator[Example]], corpus: Corpus, nlp: Language) -> Any:
    """Whoever gets them may change them, so they are copies."""
    if (key := _key_of(corpus, nlp)) is None:
        yield from read(corpus, nlp)
        return
    corpora = {k: each for k, each in _kept.get(nlp, {}).items() if _is_current(each, nlp)}
    _kept[nlp] = corpora
    if kept := corpora.get(key):
        for n_given, example in enumerate(kept.examples):
            if not _is_current(kept, nlp):
                yield from islice(read(corpus, nlp), n_given, None)
                return
            yield _copy_of(example)
        return

    state, examples, n_words = nlp.tokenizer.state(), [], 0
    n_free = MOST_WORDS - sum(each.n_words for each in corpora.values())
    for example in read(corpus, nlp):
        if (n_words := n_words + len(example.reference)) <= n_free:
            examples.append(_copy_of(example))
        else:
            examples.clear()
        yield example
    if n_words <= n_free and _key_of(corpus, nlp) == key:
        corpora[key] = Kept(state, examples, n_words)
