"""`n_process`, for a pipeline that must keep its processes.

The parent rebuilds every document, so its speed limits any number of children. They send it arrays,
which spare it the decoding and the loop over tokens in `Doc.from_bytes`, with the same result.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import srsly
from spacy.attrs import IDS
from spacy.language import Language
from spacy.tokens import Doc
from spacy.vocab import Vocab

import layerops

from .._patching.fingerprints import findings
from .._patching.insides import Step, context_of, set_context

NEEDS = frozenset({"doc_bytes", "children"})
STRINGS = "ORTH", "NORM", "TAG", "DEP", "LEMMA", "ENT_TYPE", "ENT_KB_ID", "ENT_ID", "MORPH"
NUMBERS = "POS", "HEAD", "ENT_IOB", "SENT_START"
COLUMNS = [IDS[name] for name in ("SPACY", *STRINGS, *NUMBERS)]


class Packed(NamedTuple):
    tokens: Any
    strings: list[str]
    tensor: Any
    has_unknown_spaces: bool
    rest: tuple[bytes, bytes, bytes] | None  # in spaCy's encoding, which turns tuples into lists


def _pack(doc: Doc) -> Packed | bytes:
    is_plain = type(doc) is Doc and len(doc) and type(doc.tensor) is np.ndarray
    if not is_plain or doc.user_hooks or doc.user_token_hooks or doc.user_span_hooks:
        return doc.to_bytes()  # type: ignore[no-any-return]
    tokens, store, rest = doc.to_array(COLUMNS), doc.vocab.strings, None
    hashes = set(tokens[:, 1 : -len(NUMBERS)].ravel().tolist())
    if doc.spans or doc.cats or doc.user_data or doc.sentiment:
        spans = (span for group in doc.spans.values() for span in group)
        hashes.update(x for span in spans for x in (span.label, span.kb_id, span.id) if x in store)
        values = doc.cats, doc.sentiment, list(doc.user_data.values())
        keys = list(doc.user_data)
        rest = srsly.msgpack_dumps(values), srsly.msgpack_dumps(keys), doc.spans.to_bytes()
    return Packed(
        tokens, [store[each] for each in hashes], doc.tensor, doc.has_unknown_spaces, rest
    )


def _unpack(vocab: Vocab, packed: Packed | bytes) -> Doc:
    if isinstance(packed, bytes):
        return Doc(vocab).from_bytes(packed)
    tokens = packed.tokens
    for string in packed.strings:
        vocab.strings.add(string)
    doc = Doc(vocab, tokens[:, 1].tolist(), tokens[:, 0].tolist())
    doc.from_array(COLUMNS[2:], tokens[:, 2:])
    doc.tensor, doc.has_unknown_spaces = packed.tensor, packed.has_unknown_spaces
    if packed.rest:
        values, keys, spans = packed.rest
        doc.cats, doc.sentiment, data = srsly.msgpack_loads(values)
        doc.user_data.update(zip(srsly.msgpack_loads(keys, use_list=False), data, strict=True))
        doc.spans.from_bytes(spans)
    return doc


def _in_one_carrier(docs: Iterable[Doc]) -> Iterator[Doc]:
    """spaCy sends a document's context as it is, so an empty one carries a whole batch."""
    load = []
    for doc in docs:
        load.append((_pack(doc), context_of(doc)))
    if load:
        set_context(carrier := Doc(doc.vocab), load)
        yield carrier


def _use_threads(n_threads: int, docs: Iterator[Doc]) -> Iterator[Doc]:
    layerops.set_num_threads(n_threads)
    return docs


def in_processes(
    run: Callable[[list[Step]], Generator[Doc, None, None]],
    nlp: Language,
    steps: list[Step],
    n_process: int,
) -> Iterator[Doc]:
    """`run` takes each batch through some steps, in one of the children."""
    steps = [partial(_use_threads, layerops.threads_per_process(n_process)), *steps]
    if not findings().trusted >= NEEDS:
        yield from run(steps)
        return
    with closing(run([*steps, _in_one_carrier])) as carriers:  # which ends the children
        for carrier in carriers:
            for packed, context in context_of(carrier):
                set_context(doc := _unpack(nlp.vocab, packed), context)
                yield doc
