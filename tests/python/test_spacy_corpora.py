"""A corpus is read once, and still gives the examples that spaCy's reader gives."""

import pytest
import spacy
from spacy.tokens import DocBin
from spacy.training import Corpus
from spacy.training.augment import create_lower_casing_augmenter
from spacy_checks import assert_identical, from_spacy_3_8

from layerops._compare.sample import sample_docs
from layerops.spacy import accelerate
from layerops.spacy._training import corpora

SPLIT = "the", [{"ORTH": "th"}, {"ORTH": "e"}]


@pytest.fixture
def path(tmp_path):
    DocBin(docs=sample_docs(6, 0)).to_disk(tmp_path / "a.spacy")
    return tmp_path


@pytest.fixture
def pipelines():
    return spacy.blank("en"), accelerate(spacy.blank("en"))


@pytest.fixture
def readings(monkeypatch, pipelines):
    """The files that the accelerated pipeline reads."""
    seen, get_docs = [], DocBin.get_docs

    def noted(self, vocab):
        seen.extend([self] * (vocab is pipelines[1].vocab))
        return get_docs(self, vocab)

    monkeypatch.setattr(DocBin, "get_docs", noted)
    return seen


def assert_alike(pipelines, path, **options):
    stock, ours = (list(Corpus(path, **options)(nlp)) for nlp in pipelines)
    assert_identical(
        *([doc for each in side for doc in (each.x, each.y)] for side in (stock, ours))
    )
    for example in ours:  # which must not reach the next reader
        example.x[0].tag_ = example.y[0].tag_ = "CHANGED"


@pytest.mark.parametrize("options", [{}, {"max_length": 12}, {"gold_preproc": True}, {"limit": 2}])
def test_it_is_read_once(pipelines, path, readings, options):
    next(Corpus(path, **options)(pipelines[1]))
    for _ in range(3):
        assert_alike(pipelines, path, **options)
    assert len(readings) == 2


def test_changes_take_effect(pipelines, path):
    for change in (
        lambda nlp: DocBin(docs=sample_docs(6, 1)).to_disk(path / "a.spacy"),
        lambda nlp: DocBin(docs=sample_docs(2, 2)).to_disk(path / "b.spacy"),
        lambda nlp: nlp.tokenizer.add_special_case(*SPLIT),
        lambda nlp: setattr(nlp, "tokenizer", spacy.tokenizer.Tokenizer(nlp.vocab)),
    ):
        assert_alike(pipelines, path)
        list(map(change, pipelines))
    assert_alike(pipelines, path)
    assert_alike(pipelines, path, limit=1)


def test_a_tokenizer_that_changes_halfway(pipelines, path):
    assert_alike(pipelines, path)
    sides = []
    for nlp in pipelines:
        examples = Corpus(path)(nlp)
        sides.append([next(examples).x])
        nlp.tokenizer.add_special_case(*SPLIT)
        sides[-1] += [example.x for example in examples]
    assert_identical(*sides)
    assert any(token.text == "th" for token in sides[1][-1])


@pytest.mark.parametrize(
    "options", [{"shuffle": True}, {"augmenter": create_lower_casing_augmenter(0.5)}, {}]
)
def test_what_is_random_or_too_large_is_read_anew(pipelines, path, readings, monkeypatch, options):
    if not options:
        monkeypatch.setattr(corpora, "MOST_WORDS", 30)
    assert all(len(list(Corpus(path, **options)(pipelines[1]))) == 6 for _ in range(2))
    assert len(readings) == 2


@from_spacy_3_8
def test_nothing_is_kept_from_a_memory_zone(pipelines, path, readings):
    with pipelines[1].memory_zone():
        list(Corpus(path)(pipelines[1]))
    assert_alike(pipelines, path)
    assert len(readings) == 2


def test_a_missing_file_is_spacys_error(pipelines, path):
    with pytest.raises(FileNotFoundError):
        list(Corpus(path / "none.spacy")(pipelines[1]))
