"""The decoders against spaCy's, on random weights and presets, which reach the odd states."""

import copy
import math
import pickle
from itertools import pairwise

import numpy as np
import pytest
import spacy
from spacy.pipeline import DependencyParser, EntityRecognizer
from spacy.tokens import Doc, DocBin, Span
from spacy_checks import assert_identical
from test_spacy_training import cnn, transitions
from thinc.api import fix_random_seed

import layerops
from layerops.spacy import accelerate, report

WORDS = ["a", "b", "cat", "Dog", "ran", "7", ".", ",", " ", "\n", "of", "Élan", "the"]
LABELS = {"parser": ["dep", "nsubj", "obj", "obj||dep", "dep||nsubj"], "ner": ["A", "B", "C"]}
NETWORKS = {
    "usual": {},
    "more features": {"extra_state_tokens": True},
    "relu": {"maxout_pieces": 1},
    "three pieces": {"maxout_pieces": 3, "hidden_width": 13},
    "no upper layer": {"use_upper": False},
}


def random_pipeline(name, seed, network=None, **options):
    factory, config = transitions(name, tok2vec=cnn(depth=1), **network or {})
    fix_random_seed(seed)
    nlp, rng = spacy.blank("en"), np.random.default_rng(seed)
    component = nlp.add_pipe(factory, config=config | options)
    for label in LABELS[name] + ["subtok"] * options.get("learn_tokens", False):
        component.add_label(label)
    nlp.initialize()
    component.model.attrs["unseen_classes"].clear()
    for node in component.model.walk():
        for key in filter(node.has_param, node.param_names):
            node.set_param(key, rng.normal(0, 0.4, node.get_param(key).shape).astype("f"))
    return nlp


def random_docs(nlp, seed, presets=False, labels=LABELS["ner"]):
    rng, docs = np.random.default_rng(seed), []
    for length in [0, 1, 2, 3, 200, *rng.integers(1, 30, 40)]:
        starts = rng.choice([None, None, None, True, False], length) if presets else [None] * length
        doc = Doc(nlp.vocab, rng.choice(WORDS, length).tolist(), sent_starts=list(starts))
        if presets and length:
            cuts = np.unique([0, length, *rng.integers(0, length, length // 2)]).tolist()
            spans = {key: [] for key in ("entities", "blocked", "missing", "outside")}
            for start, end in pairwise(cuts):
                kind = rng.choice(list(spans), p=[0.2, 0.1, 0.6, 0.1])
                label, link = str(rng.choice(labels)), str(rng.choice(["", "Q1"]))
                spans[kind].append(Span(doc, start, end, label, kb_id=link))
            doc.set_ents(spans.pop("entities"), **spans)
            doc[int(rng.integers(length))].ent_kb_id_ = "Q2"  # on one token of a future entity
        docs.append(doc)
    return docs


def assert_decodes_alike(stock, make_docs):
    fast = accelerate(copy.deepcopy(stock))
    assert "parser loop" in report(fast)[fast.pipe_names[0]]
    wanted = list(stock.pipe(make_docs(stock)))
    assert_identical(wanted, fast.pipe(make_docs(fast)))
    assert_identical(wanted[:8], map(fast, make_docs(fast)[:8]))
    return wanted


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("presets", [False, True])
@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("name", LABELS)
@pytest.mark.sampled(10)
def test_random_weights(name, network, presets, seed):
    stock = random_pipeline(name, seed, NETWORKS[network])
    assert_decodes_alike(stock, lambda nlp: random_docs(nlp, seed, presets))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.sampled(2)
def test_a_parser_that_joins_tokens(seed):
    stock = random_pipeline("parser", seed, learn_tokens=True)
    assert_decodes_alike(stock, lambda nlp: random_docs(nlp, seed, seed % 2))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", LABELS)
@pytest.mark.sampled(3)
def test_unseen_classes_and_labels_added_later(name, seed):
    stock = random_pipeline(name, seed)
    fast = accelerate(copy.deepcopy(stock))
    fast("a first call")
    for nlp in stock, fast:
        nlp.get_pipe(name).add_label("LATE")
        nlp.get_pipe(name).model.attrs["unseen_classes"] |= {seed, 5 + seed, 9}
    assert_identical(
        *(nlp.pipe(random_docs(nlp, seed, True, ["A", "LATE", "NEW"])) for nlp in (stock, fast))
    )
    assert fast.get_pipe(name).labels == stock.get_pipe(name).labels


@pytest.mark.parametrize("name", LABELS)
def test_documents_that_are_annotated_already(name, monkeypatch):
    # Old and new heads can form a cycle, in which spaCy's undoing of a decorated label never ends.
    monkeypatch.setitem(LABELS, "parser", ["dep", "nsubj", "obj"])
    earlier = random_pipeline(name, 9)
    saved = DocBin(docs=earlier.pipe(random_docs(earlier, 0)))
    assert_decodes_alike(random_pipeline(name, 1), lambda nlp: list(saved.get_docs(nlp.vocab)))


@pytest.mark.parametrize("name", LABELS)
def test_a_batch_is_one_call_with_the_same_result_on_any_threads(name, monkeypatch):
    calls = []
    monkeypatch.setattr(
        "layerops.spacy._annotating.decoding.coarse",
        lambda op: lambda *args: calls.append(args) or getattr(layerops, op)(*args),
    )
    nlp, results = accelerate(random_pipeline(name, 0)), []
    for n_threads in 1, 3:
        layerops.set_num_threads(n_threads)
        results.append(list(nlp.pipe(random_docs(nlp, 0))))
    assert_identical(*results)
    assert len(calls) == 2


class PlainParser(DependencyParser):
    def describe(self):
        return "mine"


class Shouting(EntityRecognizer):
    def set_annotations(self, docs, states):
        super().set_annotations(docs, states)
        for doc in docs:
            doc.user_data["shouted"] = True


@pytest.mark.parametrize(("cls", "name"), [(PlainParser, "parser"), (Shouting, "ner")])
def test_a_subclass_gets_our_loop_unless_it_overrides_it(cls, name):
    pipelines = []
    for prepare in (lambda nlp: nlp), accelerate:
        nlp = random_pipeline(name, 0)
        old = nlp.get_pipe(name)
        nlp._components[0] = name, cls(nlp.vocab, old.model, moves=old.moves)
        pipelines.append(prepare(nlp))
    assert isinstance(nlp.get_pipe(name), cls)
    assert ("parser loop" in report(nlp)[name]) == (cls is PlainParser)
    assert_identical(*(nlp.pipe(random_docs(nlp, 0)) for nlp in pipelines))


@pytest.mark.parametrize("name", LABELS)
def test_beam_search_keeps_spacys_loop(name):
    stock = random_pipeline(name, 0)
    fast = accelerate(copy.deepcopy(stock))
    for nlp in stock, fast:
        nlp.get_pipe(name).cfg["beam_width"] = 3
    assert "parser loop" not in report(fast)[name]
    assert_identical(*(nlp.pipe(random_docs(nlp, 0)[1:12]) for nlp in (stock, fast)))


def test_an_error_goes_to_the_components_handler():
    nlp, failures = random_pipeline("parser", 0), []
    old = nlp.get_pipe("parser")  # only a subclass has a place for a handler
    nlp._components[0] = "parser", PlainParser(nlp.vocab, old.model, moves=old.moves)
    accelerate(nlp)
    old.model.layers[1].set_param("b", np.zeros((1, 1), "f"))
    with pytest.raises(ValueError, match="arc_eager_decode"):
        nlp("a cat")
    nlp.set_error_handler(lambda name, component, docs, error: failures.append((name, len(docs))))
    assert list(nlp.pipe(["a cat", "the Dog"])) == []
    assert failures == [("parser", 2)]


@pytest.fixture
def confident():
    yield accelerate(random_pipeline("ner", 2), confidence=True)
    Span.remove_extension("confidence")


def confidences(docs):
    return [ent._.confidence for doc in docs for ent in doc.ents]


def test_confidence_is_the_product_of_the_moves_probabilities(confident):
    """spaCy's own model and transition system are stepped through the same moves."""
    ner, wanted = random_pipeline("ner", 2).get_pipe("ner"), []
    names = [ner.moves.get_class_name(i) for i in range(ner.moves.n_moves)]
    for doc in random_docs(confident, 0)[1:]:
        (state,), score, chances = ner.moves.init_batch([doc]), ner.model.predict([doc]), []
        while not state.is_final():
            scores = score.predict([state])[0]
            valid = {
                name: x
                for name, x in zip(names, scores, strict=True)
                if ner.moves.is_valid(state, name)
            }
            best = max(valid, key=valid.get)
            chances.append(1 / sum(math.exp(x - valid[best]) for x in valid.values()))
            ner.moves.apply_transition(state, best)
        wanted += [math.prod(chances[ent.start : ent.end]) for ent in confident(doc).ents]
    got = confidences(confident.pipe(random_docs(confident, 0)))
    assert len(got) > 50
    assert got == pytest.approx(wanted, rel=1e-3)


def test_an_entity_that_a_rule_set_has_no_confidence(confident):
    doc = confident.make_doc("the cat ran of a Dog , 7 b cat the Élan of b")
    doc.set_ents([Span(doc, 0, 2, "A")], default="missing")
    before, found, *rest = confident(doc).ents
    assert before._.confidence is None
    assert 0 < found._.confidence <= 1
    doc.ents = [before, Span(doc, found.start, found.end, "AFTER"), *rest]
    assert doc.ents[1]._.confidence is None


def test_confidence_survives_processes_and_storage(confident):
    texts = [doc.text for doc in random_docs(confident, 0)]
    docs = list(confident.pipe(texts))
    wanted = confidences(docs)
    assert None not in wanted
    stored = DocBin().from_bytes(DocBin(docs=docs, store_user_data=True).to_bytes())
    stored.store_user_data = True
    assert confidences(stored.get_docs(confident.vocab)) == wanted
    assert confidences(confident.pipe(texts, n_process=2, batch_size=8)) == wanted
    assert confidences(pickle.loads(pickle.dumps(accelerate(confident))).pipe(texts)) == wanted
    assert confidences([Doc.from_docs(docs)]) == wanted


def test_confidence_does_not_take_another_packages_extension():
    nlp = random_pipeline("ner", 0)
    Span.set_extension("confidence", default=0.5)
    try:
        with pytest.raises(ValueError, match="already registered"):
            accelerate(nlp, confidence=True)
        assert not report(nlp)["ner"]
    finally:
        Span.remove_extension("confidence")
