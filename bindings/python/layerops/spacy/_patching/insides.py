"""What we need of spaCy and thinc, and they offer only under private names."""

import functools
import gc
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import spacy.tokens.doc
from spacy.language import Language
from spacy.matcher import PhraseMatcher
from spacy.pipeline._parser_internals import nonproj
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc
from spacy.training import Example
from thinc.api import Model

Node: TypeAlias = Model[Any, Any]
Step: TypeAlias = Callable[[Iterator[Doc]], Iterator[Doc]]

LIFT_DELIMITER: str = nonproj.DELIMITER
SET_CHILDREN = getattr(spacy.tokens.doc, "__pyx_capi__", {}).get("set_children_from_heads")
projectivize, deprojectivize = nonproj.projectivize, nonproj.deprojectivize


class Replacement:
    """Takes the place of one of spaCy's objects, which is what a pickle or a copy then holds."""

    def __init__(self, stock: Any) -> None:
        self.stock = stock

    def __reduce__(self) -> Any:
        return operator.getitem, ([self.stock], 0)


def stock_of(value: Any) -> Any:
    return value.stock if isinstance(value, Replacement) else value


def models_of(component: Any) -> Iterator[Node]:
    """Its model, and the copy that `resume_training` keeps."""
    for name in "model", "_rehearsal_model":
        if isinstance(model := getattr(component, name, None), Model):
            yield model


def weights_of(node: Node, *names: str) -> list[Any]:
    """Without `get_param`'s checks, which one sentence would notice. A lack is still a KeyError."""
    return [node._params.get_param(node.id, name) for name in names]


def has_remote_weights(node: Node) -> bool:
    return node._params.proxy is not None


def has_further_objectives(parser: Any) -> bool:
    return bool(parser._multitasks)


def add_missing_labels(parser: Any, docs: list[Doc]) -> None:
    parser._ensure_labels_are_added(docs)


def has_alignment(example: Example) -> bool:
    """One that it was given, or has worked out."""
    return example._cached_alignment is not None


def has_checked_its_tables(lemmatizer: Any) -> bool:
    return bool(lemmatizer._validated)


# Of a Matcher: the attributes that its patterns test by value, the functions for their other tests,
# each extension's number by its name, and each rule's `greedy` and `on_match` by its key.
attributes_of = operator.attrgetter("_seen_attrs")
predicates_of = operator.attrgetter("_extra_predicates")
extensions_of = operator.attrgetter("_extensions")
filters_of = operator.attrgetter("_filter")
callbacks_of = operator.attrgetter("_callbacks")

labels_of_keys = operator.attrgetter("_match_label_id_map")  # of a span ruler
tables_of = operator.attrgetter("_tables")  # of Lookups, by name


def has_callbacks(phrase_matcher: PhraseMatcher) -> bool:
    """A subclass counts as one."""
    if type(phrase_matcher) is not PhraseMatcher:
        return True
    _, (_, _, callbacks, _), *_ = phrase_matcher.__reduce__()
    return any(callbacks.values())


def ensure_doc(nlp: Language, given: Any) -> Doc:
    """From a text, a Doc or a Doc's bytes."""
    return nlp._ensure_doc(given)


def context_of(doc: Doc) -> Any:
    """What came with its text, under `as_tuples`."""
    return doc._context


def set_context(doc: Doc, context: Any) -> None:
    doc._context = context


def _hidden_fields(instance: object, class_name: str) -> list[Any]:
    """A compiled class shows them only to the garbage collector."""
    return [each for each in gc.get_referents(instance) if type(each).__name__ == class_name]


def has_cached(tokenizer: Tokenizer, chunk_hash: int) -> bool:
    cache, _specials = _hidden_fields(tokenizer, "PreshMap")
    return chunk_hash in cache


def special_case_hashes(tokenizer: Tokenizer) -> set[int]:
    """Of the texts that it has compiled."""
    _cache, specials = _hidden_fields(tokenizer, "PreshMap")
    return set(specials.keys())


def special_case_phrases(tokenizer: Tokenizer) -> list[tuple[int, ...]]:
    """The sequences of orths that its last pass looks for."""
    (matcher,) = _hidden_fields(tokenizer, "PhraseMatcher")
    _vocab, phrases, *_ = matcher.__reduce__()[1]
    return [phrase for of_case in phrases.values() for phrase in of_case]


def wrap_n_process(around: Callable[..., Iterator[Doc]]) -> None:
    """`around(run, nlp, steps, n_process)` may change the steps that each child runs on a batch."""
    stock = Language._multiprocessing_pipe

    @functools.wraps(stock)
    def wrapper(self: Language, texts: Any, pipes: Any, n_process: int, batch_size: int) -> Any:
        run = functools.partial(stock, self, texts, n_process=n_process, batch_size=batch_size)
        return around(run, self, list(pipes), n_process)

    Language._multiprocessing_pipe = wrapper
