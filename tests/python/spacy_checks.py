"""What it means for two lists of documents to be annotated alike."""

import pytest
import spacy
from array_checks import assert_alike

from layerops._compare.differences import count_differences

from_spacy_3_8 = pytest.mark.skipif(
    spacy.__version__.startswith("3.7."),
    reason="spaCy 3.7 has no memory zones, and cannot read a later spaCy's pickles",
)


def attempt(work):
    try:
        return work()
    except Exception as error:
        return type(error), str(error)


def structure(doc):
    """What spaCy derives from the heads, and does not store in a document's bytes."""
    return [
        (t.n_lefts, t.n_rights, t.left_edge.i, t.right_edge.i, t.is_sent_start, t.ent_kb_id)
        for t in doc
    ]


def assert_identical(stock_docs, fast_docs):
    for a, b in zip(stock_docs, fast_docs, strict=True):
        assert b.to_json() == a.to_json()
        assert b.to_bytes(exclude=["tensor"]) == a.to_bytes(exclude=["tensor"])
        assert structure(b) == structure(a)


def assert_same(stock_docs, fast_docs):
    """Identical, except for the documents in which rounding flips a near tie."""
    stock_docs, fast_docs = list(stock_docs), list(fast_docs)
    assert count_differences(stock_docs, fast_docs).total() <= sum(map(len, stock_docs)) // 10_000
    for a, b in zip(stock_docs, fast_docs, strict=True):
        assert_alike(b.tensor, a.tensor, atol=1e-4)
        if not count_differences([a], [b]).total():
            assert_identical([a], [b])
            if a.has_annotation("DEP") and a.noun_chunks_iterator:
                assert [c.text for c in b.noun_chunks] == [c.text for c in a.noun_chunks]
