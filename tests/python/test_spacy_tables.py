"""to_arrow gives what `Token` gives."""

import pyarrow as pa
import pytest
import spacy
from spacy.tokens import Doc
from spacy.vocab import Vocab
from spacy_checks import from_spacy_3_8

from layerops.spacy import _tables, to_arrow


def value_of(token, name):
    if name == "head":
        return token.head.i
    if name == "morph":
        return str(token.morph)
    return getattr(token, f"{name}_" if hasattr(token, f"{name}_") else name)


def rows_of(docs, names=_tables.DEFAULT):
    return [
        {"doc": number, "i": token.i} | {name: value_of(token, name) for name in names}
        for number, doc in enumerate(docs)
        for token in doc
    ]


@pytest.fixture(scope="module")
def docs(load_model, texts):
    """Annotated, empty and bare ones, the last of another vocab."""
    nlp = load_model()
    return [
        *nlp.pipe([*texts[:20], "", "Naïve 😀  x\0y"]),
        spacy.blank("de")("Größe, zählt."),
        nlp.make_doc("Bare"),
    ]


@pytest.mark.parametrize("form", [list, iter])
def test_the_default_columns(docs, form):
    table = to_arrow(form(docs))
    table.validate(full=True)
    assert " ".join(table.column_names) == (
        "doc i idx text lemma pos tag morph dep head is_sent_start ent_iob ent_type"
    )
    assert table.to_pylist() == rows_of(docs)
    assert sum(map(pa.types.is_dictionary, table.schema.types)) == 8
    for column in table.columns:  # pandas refuses categories that repeat
        words = getattr(column.chunk(0), "dictionary", pa.array([]))
        assert len(words.unique()) == len(words)


@pytest.mark.parametrize("names", [_tables.DEFAULT, _tables.NAMES])
@pytest.mark.parametrize("n_rows", [1, 50])
def test_several_chunks(docs, monkeypatch, names, n_rows):
    monkeypatch.setattr(_tables, "CHUNK_ROWS", n_rows)
    table = to_arrow(iter(docs), names)
    assert table["i"].num_chunks > 2
    assert table.to_pylist() == rows_of(docs, names)


def test_an_iterator_that_changes_its_document():
    def versions(doc):
        for lemma in "one", "two", "three":
            doc[0].lemma_ = lemma
            yield doc

    table = to_arrow(versions(Doc(Vocab(), ["word"])))
    assert table["lemma"].to_pylist() == ["one", "two", "three"]


def test_without_our_reader_of_structs(docs, monkeypatch):
    for module in "_batches.batch", "_tables":
        monkeypatch.setattr(f"layerops.spacy.{module}.knows_structs", lambda: False)
    for names in _tables.NAMES, ["head"], []:
        assert to_arrow(docs, names).to_pylist() == rows_of(docs, names)


def test_nothing_has_the_same_schema(docs):
    for empty in [], [Doc(docs[0].vocab)]:
        assert (to_arrow(empty).schema, len(to_arrow(empty))) == (to_arrow(docs).schema, 0)
    assert to_arrow(docs, []).to_pylist() == rows_of(docs, [])


def test_names_as_users_write_them(docs):
    table = to_arrow(docs, ["i", "lemma_", "POS", "POS"])
    assert table.column_names == ["doc", "i", "lemma_", "POS"]
    assert table.columns == to_arrow(docs, ("lemma", "pos")).columns
    assert to_arrow(docs, "text").column_names == ["doc", "i", "text"]


@from_spacy_3_8
def test_strings_outlive_their_memory_zones():
    nlp = spacy.blank("en")

    def annotate():
        for word in "flimzor", "blarghy", "flimzor":
            with nlp.memory_zone():
                yield nlp(f"a {word}")
        yield nlp("zork")

    assert (
        " ".join(to_arrow(annotate())["text"].to_pylist()) == "a flimzor a blarghy a flimzor zork"
    )


def test_vocabs_that_do_not_outlive_their_documents():
    words = [f"word{i}" for i in range(50)]
    assert to_arrow(Doc(Vocab(), [word]) for word in words)["text"].to_pylist() == words


def test_what_it_refuses(docs):
    with pytest.raises(TypeError, match=r"pass \[doc\]"):
        to_arrow(docs[0])
    for items in ["text"], [*docs[:2], None]:
        with pytest.raises(TypeError, match=f"has a {type(items[-1]).__name__}"):
            to_arrow(items)
    with pytest.raises(IndexError):
        to_arrow(docs[i] for i in (0, 1, len(docs)))
    with pytest.raises(ValueError, match="cannot have 'vector', only text, lemma"):
        to_arrow(docs, ["vector"])
