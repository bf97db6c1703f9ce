"""Alignments and scores against stock spaCy's, which they must equal exactly."""

from itertools import pairwise

import numpy as np
import pytest
import spacy
from spacy.tokens import Doc, Span
from spacy.training import Alignment as GivenAlignment
from spacy.training import Example
from spacy_checks import attempt
from test_spacy_oracles import random_examples, random_tree

from layerops.spacy import accelerate, explain
from layerops.spacy._batches.alignment import Alignment
from layerops.spacy._patching.takeover import StandIn

COMPONENTS = ["tagger", "senter", "parser", "ner", "spancat"]
GAPS = ["", "misaligned", "missing", "missing misaligned spaces"]


def cut_at_random(rng, text):
    cuts = [0, *np.flatnonzero(rng.random(len(text) - 1) < 0.4) + 1, len(text)]
    return [text[start:end] for start, end in pairwise(cuts)]


def awkward_example(vocab, rng):
    """The sides may differ in case or in whitespace, and "İ" grows in lower case."""
    text = "".join(rng.choice([*"aaabİß", *"\n " * rng.integers(2)], rng.integers(1, 14)))
    other = [text, text, text, text.replace("a", "A"), text.replace("\n", "") or text][
        rng.integers(5)
    ]
    return Example(
        *(Doc(vocab, cut_at_random(rng, each)) for each in rng.permutation([text, other]).tolist())
    )


def pairs_of(links, first, other_first):
    return [(first + i, other_first + j) for i in range(len(links.lengths)) for j in links[i]]


@pytest.mark.parametrize("seed", range(4))
def test_alignments_and_the_spans_that_they_carry(seed):
    rng, vocab = np.random.default_rng(seed), spacy.blank("xx").vocab
    examples = [awkward_example(vocab, rng) for _ in range(200)]
    batch = Alignment(examples)
    assert 40 < batch.is_spacys.sum() < 160
    for way, side, other in ("x2y", batch.x, batch.y), ("y2x", batch.y, batch.x):
        links, pairs, spans = getattr(batch, way), [], []
        groups = [
            [Span(doc, i, j, "A") for j in range(len(doc) + 1) for i in range(j + 1)]
            for doc in side.docs
        ]
        for example, group, *firsts in zip(
            examples, groups, side.firsts, other.firsts, strict=True
        ):
            pairs += pairs_of(getattr(example.alignment, way), *firsts)
            carried = getattr(example, f"get_aligned_spans_{way}")(group, True)
            spans += [
                (firsts[1] + span.start, firsts[1] + span.end, span.label) for span in carried
            ]
        assert list(zip(links.owners, links.others, strict=True)) == pairs
        assert sorted(batch.carry(way, side.spans_of(groups), True).as_tuples()) == sorted(spans)


def test_a_given_alignment_counts_and_another_text_is_refused():
    vocab, crossed = spacy.blank("xx").vocab, GivenAlignment.from_indices([[1], [0]], [[1], [0]])
    example = Example(Doc(vocab, ["a", "b"]), Doc(vocab, ["a", "b"]), alignment=crossed)
    assert Alignment([example]).x2y.only().tolist() == [1, 0]
    for words in ["a", "c"], ["a"], []:
        with pytest.raises(ValueError, match="E949"):
            Alignment([Example(Doc(vocab, ["a", "b"]), Doc(vocab, words))])


def with_predictions(nlp, seed, gaps):
    """Where the tokens are the same, many of the predictions are right."""
    rng, examples = np.random.default_rng(seed), []
    for example in random_examples(nlp, seed, f"negatives {gaps}"):
        gold, words = example.y, [token.text for token in example.x]
        n, labels = len(words), ["nsubj", "Obj", "PUNCT", "other"]
        heads = (
            [token.head.i for token in gold]
            if n == len(gold) and rng.random() < 0.6
            else random_tree(rng, n)
        )
        doc = Doc(
            nlp.vocab,
            words,
            [False] * n,
            tags=rng.choice(["N", "V", ""], n).tolist(),
            heads=heads,
            deps=rng.choice(labels, n).tolist(),
            ents=rng.choice(["O", "O", "B-A", "B-C"], n).tolist(),
        )
        if rng.random() < 0.8:
            doc.spans["wrong"] = [
                Span(doc, i, i + 2, str(rng.choice(["A", "D"]))) for i in range(n - 1)
            ]
        if rng.random() < 0.2:
            del gold.spans["wrong"]
        gold.has_unknown_spaces = rng.random() < 0.2
        examples.append(Example(doc, gold))
    return examples


@pytest.fixture(scope="module")
def pipelines():
    both = spacy.blank("en"), accelerate(spacy.blank("en"))
    for nlp in both:
        for name in COMPONENTS:
            nlp.add_pipe(name, config={"spans_key": "wrong"} if name == "spancat" else {})
    return both


def scores_of(nlp, examples):
    return attempt(lambda: spacy.scorer.Scorer(nlp).score(examples, per_component=True))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("gaps", GAPS)
def test_scores_are_spacys(pipelines, gaps, seed, monkeypatch):
    if not gaps:
        monkeypatch.delattr(StandIn, "spacys")  # so nothing is left to spaCy
    wanted, got = (scores_of(nlp, with_predictions(nlp, seed, gaps)) for nlp in pipelines)
    assert got == wanted
    assert 0 < wanted["parser"]["dep_uas"] < 1
    assert list(got["parser"]["dep_las_per_type"]) == list(wanted["parser"]["dep_las_per_type"])
    assert all(list(got[name]) == list(wanted[name]) for name in wanted)


@pytest.mark.parametrize("text", ["", " ", "a b"])
def test_examples_without_annotation(pipelines, text):
    wanted, got = (
        scores_of(nlp, [Example(nlp.make_doc(text), nlp.make_doc(text))]) for nlp in pipelines
    )
    assert got == wanted
    assert wanted["tagger"] == {"tag_acc": None}


def test_options_and_a_scorer_of_the_users_own(pipelines, monkeypatch):
    examples = with_predictions(pipelines[1], 0, "")
    stock, parser = (nlp.get_pipe("parser") for nlp in pipelines)
    scores = parser.score(examples, ignore_labels=["obj"])
    assert scores == stock.score(examples, ignore_labels=["obj"]) != parser.score(examples)
    monkeypatch.setattr(parser, "scorer", lambda examples, **options: {"mine": 1})
    assert parser.score(examples) == {"mine": 1}
    assert "it has a scorer of its own" in explain(pipelines[1])


@pytest.mark.parametrize("case", ["sigma", "empty spans"])
def test_spans_that_rows_alone_would_get_wrong(pipelines, case):
    found = []
    for nlp in pipelines:
        spancat, examples = nlp.get_pipe("spancat"), []
        for place in 2, 0:
            spaces = [False, False], [case == "sigma", False]
            x, y = (Doc(nlp.vocab, ["ΘΣ", "Δ"], each) for each in spaces)
            x.spans[spancat.key], y.spans[spancat.key] = [Span(x, 0, 2, "A")], [Span(y, 0, 2, "A")]
            if case == "empty spans":
                y.spans[spancat.key].append(Span(y, place, place, "A"))
            examples.append(Example(x, y))
        found.append(spancat.score(examples))
    assert found[1] == found[0]
    assert found[0][f"spans_{spancat.key}_r"] == (0 if case == "sigma" else 0.5)
