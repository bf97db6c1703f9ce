"""One update's loss and gradients against stock spaCy's, on gold data with every kind of gap."""

import copy
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
import spacy
from spacy.pipeline import DependencyParser
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy.training.converters import conllu_to_docs
from test_spacy_decoding import NETWORKS, WORDS, random_docs, random_pipeline
from test_spacy_training import assert_close

import layerops
from layerops._compare.sample import sample_docs
from layerops._compare.texts import read_lines
from layerops.spacy import accelerate, explain
from layerops.spacy._patching.takeover import hand_back

ENTRIES = {"parser": "arc_eager_learn", "ner": "biluo_learn"}


def random_tree(rng, length):
    """Sentences of a few words, whose arcs may cross."""
    heads = []
    while (first := len(heads)) < length:
        order = first + rng.permutation(min(rng.integers(1, 12), length - first))
        head_of = {token: order[rng.integers(max(i, 1))] for i, token in enumerate(order)}
        heads += [int(head_of[token]) for token in sorted(order)]
    return heads


def retokenized(rng, words):
    """Some words are split, and some are joined to the one before."""
    tokens = []
    for word in words:
        if (chance := rng.random()) < 0.05 and tokens:
            tokens[-1] += word
        else:
            tokens += [word[:1], word[1:]] if chance > 0.9 and word[1:] else [word]
    return tokens


def random_examples(nlp, seed, gaps):
    rng, examples = np.random.default_rng(seed), []
    for length in [0, 1, 2, 90, *rng.integers(1, 30, 8)]:
        words = rng.choice([word for word in WORDS if word.strip()], length).tolist()
        heads, deps = (
            random_tree(rng, length),
            rng.choice(["nsubj", "obj", "rare"], length).tolist(),
        )
        tags, ents = rng.choice(["N", "V", "X"], length).tolist(), []
        while len(ents) < length:
            label, size = rng.choice(["A", "B", "NEW"]), rng.integers(1, 4)
            ents += [f"B-{label}", *[f"I-{label}"] * (size - 1)] if rng.random() < 0.3 else ["O"]
        if "missing" in gaps:
            for i in [*range(20, min(length, 60)), *np.flatnonzero(rng.random(length) < 0.1)]:
                heads[i], deps[i], tags[i] = None, None, ""
                ents[i] = None if ents[i] == "O" else ents[i]
        morphs = [{"N": "Number=Sing", "V": "", "X": "", "": ""}[tag] for tag in tags]
        pos = [{"N": "NOUN", "V": "VERB", "X": "", "": ""}[tag] for tag in tags]
        gold = Doc(
            nlp.vocab,
            words,
            [False] * length,
            heads=heads,
            deps=deps,
            tags=tags,
            ents=ents[:length],
            pos=pos,
            morphs=morphs,
        )
        true = {(ent.start, ent.end, ent.label_) for ent in gold.ents}
        spans = {(i, i + n, label) for i in range(length) for n in (1, 2) for label in "AC"} - true
        gold.spans["wrong"] = [
            Span(gold, *span)
            for span in sorted(spans)
            if "negatives" in gaps and span[1] <= length and rng.random() < 0.5
        ]
        tokens = retokenized(rng, words) if "misaligned" in gaps else words
        if "spaces" in gaps:
            tokens = [
                each for token in tokens for each in [token, "\n"][: 1 + (rng.random() < 0.05)]
            ]
        examples.append(Example(Doc(nlp.vocab, tokens, [False] * len(tokens)), gold))
    return examples


def outcome_of(nlp, examples):
    """The losses or the error, the gradients, and what else an update leaves changed."""
    random.seed(1)
    np.random.seed(1)
    try:
        losses = nlp.update(examples, sgd=False)
    except ValueError as error:
        return str(error), [], None
    nodes = [node for _, component in nlp.pipeline for node in component.model.walk()]
    gradients = [n.get_grad(name) for n in nodes for name in n.param_names if n.has_grad(name)]
    unseen = [set(node.attrs.get("unseen_classes", ())) for node in nodes]
    return losses, gradients, (unseen, nlp.pipe_labels, random.random(), np.random.random())


def assert_updates_alike(stock, make_examples, fast=None):
    fast = fast or accelerate(copy.deepcopy(stock))
    if "ner" in stock.pipe_names:  # a copy loses the key of the negative examples
        fast.get_pipe("ner").moves.cfg.update(stock.get_pipe("ner").moves.cfg)
    wanted, got = (outcome_of(nlp, make_examples(nlp)) for nlp in (stock, fast))
    is_refused = isinstance(wanted[0], str)
    assert got[0] == (wanted[0] if is_refused else pytest.approx(wanted[0], rel=1e-4))
    for ours, theirs in zip(got[1], wanted[1], strict=True):
        assert_close(ours, theirs)
    assert got[2] == wanted[2]
    return wanted[0]


def trainable(name, seed, network=None, cut=12, **options):
    options |= {"incorrect_spans_key": "wrong"} if name == "ner" else {}
    nlp = random_pipeline(name, seed, network, update_with_oracle_cut_size=cut, **options)
    if name == "ner":  # spaCy numbers a new label's moves in the order of a set
        nlp.get_pipe(name).add_label("NEW")
    return nlp


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("cut", [0, 12, 100])
@pytest.mark.parametrize(
    "gaps",
    ["", "missing", "misaligned", "missing negatives", "missing misaligned spaces negatives"],
)
@pytest.mark.parametrize("name", ENTRIES)
@pytest.mark.sampled(12)
def test_random_gold(name, gaps, cut, seed):
    losses = assert_updates_alike(
        trainable(name, seed, cut=cut), lambda nlp: random_examples(nlp, seed, gaps)
    )
    # spaCy cannot cut a document in which a gold entity starts on whitespace.
    assert "E024" in losses if "spaces" in gaps and isinstance(losses, str) else losses[name] > 1


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("name", ENTRIES)
@pytest.mark.sampled(4)
def test_every_network_with_unseen_moves_in_one_call(name, network, monkeypatch):
    calls, explore = [], getattr(layerops, ENTRIES[name])
    monkeypatch.setattr(layerops, ENTRIES[name], lambda *args: calls.append(args) or explore(*args))
    stock = trainable(name, 0, NETWORKS[network], cut=500)
    stock.get_pipe(name).model.attrs["unseen_classes"] |= {2, 5, 9}
    assert assert_updates_alike(stock, lambda nlp: random_examples(nlp, 0, "missing"))[name] > 1
    assert len(calls) == 1


@pytest.mark.parametrize("network", NETWORKS)
@pytest.mark.parametrize("name", ENTRIES)
@pytest.mark.sampled(4)
def test_the_linear_layer_folded_in(name, network, monkeypatch):
    monkeypatch.setattr("layerops.spacy._training.network.pays_to_fold", lambda *sizes: True)
    widths, learn = [], getattr(layerops, ENTRIES[name])
    monkeypatch.setattr(
        layerops, ENTRIES[name], lambda X, *args: widths.append(X.shape[1]) or learn(X, *args)
    )
    stock = trainable(name, 0, NETWORKS[network])
    assert assert_updates_alike(stock, lambda nlp: random_examples(nlp, 0, "missing"))[name] > 1
    linear = stock.get_pipe(name).model.layers[0].layers[-1]
    assert widths[-1] == linear.get_dim("nI") != linear.get_dim("nO")


@pytest.mark.parametrize("least", [None, 1, 9, 500])
@pytest.mark.parametrize("gaps", ["", "missing misaligned"])
@pytest.mark.sampled(4)
def test_a_parser_finds_the_moves_that_spacy_finds(gaps, least, monkeypatch):
    monkeypatch.setattr("layerops.spacy._training.labelling.DOCS_AT_ONCE", 5)
    found = []
    for nlp in spacy.blank("en"), accelerate(spacy.blank("en")):
        parser = nlp.add_pipe("parser", config={"learn_tokens": least == 1})
        parser.cfg["min_action_freq"] = least
        parser.add_label("given")
        rooted = Doc(nlp.vocab, ["a", "b"], heads=[1, 1], deps=["Root", "root"])
        examples = [*random_examples(nlp, 0, gaps)[1:], Example(rooted.copy(), rooted)]
        nlp.initialize(lambda examples=examples: examples)
        found.append([(kind, [*labels.items()]) for kind, labels in parser.moves.labels.items()])
    assert found[1] == found[0]
    assert least != 1 or "||" in str(found[0])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", ENTRIES)
@pytest.mark.sampled(4)
def test_presets_that_the_gold_may_contradict(name, seed):
    def make_examples(nlp):
        rng, examples = np.random.default_rng(seed), []
        for doc in random_docs(nlp, seed, presets=True)[:12]:
            words, heads = [token.text for token in doc], random_tree(rng, len(doc))
            ents = rng.choice(["O", "B-A", "B-B"], len(doc)).tolist()
            gold = Doc(nlp.vocab, words, heads=heads, deps=["obj"] * len(doc), ents=ents)
            examples.append(Example(doc, gold))
        return examples

    options = {"learn_tokens": seed > 3} if name == "parser" else {}
    assert_updates_alike(trainable(name, seed, cut=30 * (seed % 2), **options), make_examples)


@pytest.mark.parametrize("ends", [("\n ", "\n"), ("\n", "\n\n")])
@pytest.mark.parametrize("name", ENTRIES)
def test_trailing_whitespace_that_is_half_aligned(name, ends):
    def make_examples(nlp):
        tree = {"heads": [1, 1, 1], "deps": ["nsubj", "ROOT", "dep"]}
        gold = Doc(nlp.vocab, ["a", "b", ends[1]], ents=["B-A", "O", "O"], **tree)
        return [Example(Doc(nlp.vocab, ["a", "b", ends[0]]), gold)]

    assert assert_updates_alike(trainable(name, 0), make_examples)[name] > 0


def test_an_entity_that_is_also_a_negative_example_is_refused():
    def make_examples(nlp):
        gold = Doc(nlp.vocab, ["a", "b"], ents=["B-A", "O"])
        gold.spans["wrong"] = list(gold.ents)
        return [Example(Doc(nlp.vocab, ["a", "b"]), gold)]

    assert "E868" in assert_updates_alike(trainable("ner", 0), make_examples)


@pytest.mark.parametrize("name", ENTRIES)
def test_examples_without_gold_teach_nothing(name):
    losses = assert_updates_alike(
        trainable(name, 0), lambda nlp: [Example(nlp.make_doc("a b"), nlp.make_doc("a b"))]
    )
    assert losses == {name: 0}


@pytest.mark.parametrize("gaps", ["", "missing misaligned spaces"])
@pytest.mark.parametrize(
    ("name", "config"),
    [("tagger", {}), ("tagger", {"label_smoothing": 0.1}), ("morphologizer", {}), ("senter", {})],
)
@pytest.mark.sampled(4)
def test_the_taggers_losses(name, config, gaps, monkeypatch):
    stock = spacy.blank("en")
    model = stock.add_pipe(name, config=config).model.get_ref("softmax")
    stock.initialize(lambda: random_examples(stock, 0, ""))
    model.get_param("W")[:] = np.random.default_rng(0).normal(size=model.get_param("W").shape)
    calls, loss = [], layerops.spacy._training.losses.cross_entropy
    monkeypatch.setattr(
        "layerops.spacy._training.losses.cross_entropy",
        lambda *args: calls.append(loss(*args)) or calls[-1],
    )
    assert assert_updates_alike(stock, lambda nlp: random_examples(nlp, 1, gaps)[1:])[name] > 1
    assert calls[0] is not None


@pytest.mark.parametrize("gaps", ["", "misaligned", "misaligned spaces"])
@pytest.mark.parametrize(
    ("name", "config"), [("spancat", {}), ("spancat_singlelabel", {"negative_weight": 0.5})]
)
@pytest.mark.sampled(3)
def test_the_span_categorizers_loss(name, config, gaps):
    def make_examples(nlp):
        return random_examples(nlp, 1, f"negatives {gaps}")[1:]

    stock = spacy.blank("en")
    stock.add_pipe(name, config=config | {"spans_key": "wrong"})
    stock.initialize(lambda: make_examples(stock))
    fast = accelerate(copy.deepcopy(stock))
    assert assert_updates_alike(stock, make_examples, fast)[name] > 1
    assert re.search(f"{name} +loss +layerops", explain(fast))


def test_a_tag_that_says_what_a_token_is_not():
    stock = spacy.blank("en")
    stock.add_pipe("tagger")
    stock.initialize(lambda: random_examples(stock, 0, ""))
    assert_updates_alike(
        stock, lambda nlp: [Example.from_dict(nlp.make_doc("a b"), {"tags": ["!N", "V"]})]
    )


@pytest.mark.parametrize("first", [0, 6, 12])
@pytest.mark.sampled(1)
def test_a_trained_pipeline_on_real_examples(load_model, first):
    stock, fast = (accelerate(load_model(enable=["tok2vec", "parser", "ner"])) for _ in range(2))
    # Among a million maxouts, rounding would flip some near tie. So both sides use our encoders.
    for name in ENTRIES:
        hand_back(stock.get_pipe(name))
    docs = sample_docs(18, 0)
    if path := os.environ.get("LAYEROPS_TREEBANK"):
        sentences = "\n".join(read_lines(Path(path))).split("\n\n")[:180]
        docs = list(conllu_to_docs("\n\n".join(sentences), no_print=True))

    def gold_of(nlp, doc):
        words, spaces = [token.text for token in doc], doc.to_array("SPACY").astype(bool).tolist()
        tree = {"heads": [token.head.i for token in doc], "deps": [token.dep_ for token in doc]}
        return nlp(Doc(nlp.vocab, words, spaces, **tree), disable=["parser"])

    def make_examples(nlp):
        return [Example(nlp.make_doc(doc.text), gold_of(nlp, doc)) for doc in docs[first:][:6]]

    assert all(assert_updates_alike(stock, make_examples, fast).values())


class Counting(DependencyParser):
    def get_batch_loss(self, states, golds, scores, losses):
        losses["steps"] = losses.get("steps", 0) + 1
        return super().get_batch_loss(states, golds, scores, losses)


def test_a_subclass_with_its_own_loss_keeps_spacys_training_loop():
    nlp = trainable("parser", 0)
    old = nlp.get_pipe("parser")
    nlp._components[0] = "parser", Counting(nlp.vocab, old.model, moves=old.moves)
    assert accelerate(nlp).update(random_examples(nlp, 0, ""))["steps"] > 10
    assert "it overrides get_batch_loss" in explain(nlp)
    assert "parser loop" in layerops.spacy.report(nlp)["parser"]
