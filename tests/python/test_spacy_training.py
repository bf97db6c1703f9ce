"""Fused gradients and updates against the stock layers', for each kind of component."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
import spacy
from array_checks import assert_alike
from numpy.testing import assert_array_equal
from spacy.cli.init_config import init_config
from spacy.tokens import DocBin
from spacy.training import Example
from spacy.vectors import Vectors
from thinc import api

import layerops
from layerops._compare.differences import count_differences
from layerops._compare.sample import sample_docs
from layerops.spacy import accelerate, report
from layerops.spacy._layers.embedding import distinct_rows
from layerops.spacy._patching.fingerprints import PARTS


def cnn(version=2, **changes):
    return {
        "@architectures": f"spacy.HashEmbedCNN.v{version}",
        "width": 20,
        "depth": 2,
        "embed_size": 100,
        "window_size": 1,
        "maxout_pieces": 3,
        "subword_features": True,
        "pretrained_vectors": None,
    } | changes


def tagger(tok2vec):
    return "tagger", {"model": {"@architectures": "spacy.Tagger.v2", "tok2vec": tok2vec}}


def transitions(factory, **changes):
    model = {
        "@architectures": "spacy.TransitionBasedParser.v2",
        "state_type": factory.removeprefix("beam_"),
        "extra_state_tokens": False,
        "hidden_width": 24,
        "maxout_pieces": 2,
        "use_upper": True,
        "tok2vec": cnn(),
    }
    return factory, {"model": model | changes} | (
        {"min_action_freq": 1} if "parser" in factory else {}
    )


MISH = {
    "@architectures": "spacy.Tok2Vec.v2",
    "embed": {
        "@architectures": "spacy.MultiHashEmbed.v2",
        "width": 8,
        "attrs": ["NORM"],
        "rows": [50],
        "include_static_vectors": False,
    },
    "encode": {
        "@architectures": "spacy.MishWindowEncoder.v2",
        "width": 8,
        "window_size": 1,
        "depth": 1,
    },
}
BLOCKS = "encoder block"
# A factory and its config, the kind of static vectors, and something that must be fused.
PIPELINES = {
    "tagger": (tagger(cnn()), None, "word embedding"),
    "odd sizes": (tagger(cnn(width=7, window_size=2, maxout_pieces=5, depth=1)), None, BLOCKS),
    "odd sizes, window 1": (tagger(cnn(width=7, maxout_pieces=5, depth=3)), None, "encoder"),
    "one feature": (tagger(cnn(subword_features=False, maxout_pieces=1)), None, "word embedding"),
    "vectors": (tagger(cnn(pretrained_vectors=True)), "default", "word embedding"),
    "floret": (tagger(cnn(pretrained_vectors=True)), "floret", "word embedding"),
    "legacy": (tagger(cnn(version=1)), None, BLOCKS),
    "mish": (tagger(MISH), None, "layer norm"),
    "morphologizer": (("morphologizer", {}), None, "hash embedding"),
    "senter": (("senter", {}), None, BLOCKS),
    "parser": (transitions("parser"), None, "parser loop"),
    "one piece": (
        transitions("parser", maxout_pieces=1, extra_state_tokens=True),
        None,
        "parser loop",
    ),
    "no upper": (transitions("ner", use_upper=False, maxout_pieces=3), None, "parser loop"),
    "ner": (transitions("ner"), None, "parser loop"),
    "beam": (transitions("beam_ner"), None, BLOCKS),
    "textcat": (("textcat", {}), None, BLOCKS),
    "spancat": (("spancat", {}), None, "span extraction"),
    "best spans": (("spancat", {"max_positive": 2, "threshold": 0.9}), None, "choice of spans"),
}


def labelled_docs():
    docs = sample_docs(6, 3)
    for i, doc in enumerate(docs):
        doc.cats, doc.spans["sc"] = {"odd": i % 2, "even": 1 - i % 2}, list(doc.ents)
        for token in doc:
            token.pos_ = "NOUN" if token.tag_ == "NN" else "X"
    return docs


def build(component, vectors, prepare):
    spacy.util.fix_random_seed(0)
    nlp, data = spacy.blank("en"), np.random.standard_normal((3, 5)).astype("f")
    if vectors == "floret":
        nlp.vocab.vectors = Vectors(data=data, mode="floret", minn=2, maxn=3, hash_count=2)
    elif vectors:
        nlp.vocab.vectors = Vectors(data=data, keys=["the", "map", "old"])
    model = nlp.add_pipe(component[0], config=component[1]).model
    examples = [Example(nlp.make_doc(doc.text), doc) for doc in labelled_docs()]
    prepare(nlp).initialize(lambda: examples)
    params = [
        (node, name) for node in model.walk() for name in node.param_names if node.has_param(name)
    ]
    for i, (node, name) in enumerate(
        params
    ):  # output layers start at zero, which passes nothing back
        node.set_param(
            name, np.random.default_rng(i).normal(0, 0.3, node.get_param(name).shape).astype("f")
        )
    return nlp, examples, params


def assert_close(got, wanted):
    assert_alike(got, wanted, rtol=0, atol=2e-4 * np.abs(wanted).max() + 1e-7)


@pytest.mark.parametrize("dropout", [0.0, 0.3])
@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.sampled(10)
def test_gradients_and_predictions_match_the_unfused_layers(name, dropout, monkeypatch):
    if dropout:  # both sides then draw thinc's masks
        monkeypatch.setitem(PARTS, "masks", PARTS["masks"]._replace(fingerprints=""))
        monkeypatch.setattr("layerops.spacy._patching.fingerprints._warn", lambda modules: None)
    component, vectors, fused = PIPELINES[name]
    outcomes = []
    for prepare in (lambda nlp: nlp, accelerate):
        nlp, examples, params = build(component, vectors, prepare)
        random.seed(1)
        # Under the seed 1, two of spancat's pieces are 1e-8 apart, and either may get the gradient.
        np.random.seed(2 if component[0] == "spancat" else 1)
        nlp.update(examples[:2], drop=dropout, sgd=False)  # the next adds to these gradients
        losses = nlp.update(examples, drop=dropout, sgd=False)
        gradients = [node.get_grad(name) for node, name in params if node.has_grad(name)]
        outcomes.append((losses, gradients, list(nlp.pipe([e.text for e in examples]))))
    (losses, gradients, docs), (fused_losses, fused_gradients, fused_docs) = outcomes
    assert fused in report(nlp)[component[0]]
    assert fused_losses == pytest.approx(losses, rel=1e-4)
    assert sum(gradient.any() for gradient in gradients) > 5
    for got, wanted in zip(fused_gradients, gradients, strict=True):
        assert_close(got, wanted)
    assert count_differences(docs, fused_docs).total() == 0
    for doc, fused_doc in zip(docs, fused_docs, strict=True):
        assert fused_doc.to_json().get("spans") == doc.to_json().get("spans")
        for key, group in doc.spans.items():
            assert_alike(fused_doc.spans[key].attrs["scores"], group.attrs["scores"], atol=1e-4)


@pytest.mark.parametrize(("version", "ngram_size"), [(2, 1), (3, 1), (3, 2), (3, 40)])
def test_a_bag_of_words(version, ngram_size):
    model = {
        "@architectures": f"spacy.TextCatBOW.v{version}",
        "exclusive_classes": True,
        "no_output_layer": False,
        "ngram_size": ngram_size,
    }
    outcomes = []
    for prepare in (lambda nlp: nlp, accelerate):
        nlp, examples, params = build(("textcat", {"model": model}), None, prepare)
        examples += [
            Example.from_dict(nlp.make_doc(text), {"cats": {"odd": 1}}) for text in ("a", "a a a")
        ]
        losses = [nlp.update(examples[:count], sgd=False) for count in (2, 8, 8)]
        cats = [doc.cats for doc in nlp.pipe(example.text for example in examples)]
        outcomes.append((losses, cats, [node.get_grad(name) for node, name in params]))
    assert report(nlp)["textcat"] == {"n-grams": 1, "sparse gradient": 1}
    assert outcomes[1][:2] == outcomes[0][:2]
    for got, wanted in zip(outcomes[1][2], outcomes[0][2], strict=True):
        assert_close(got, wanted)


def test_dropout_follows_thincs_seed(monkeypatch):
    seeds, dropout, losses = [], layerops.dropout, []
    monkeypatch.setattr(
        layerops,
        "dropout",
        lambda X, rate, seed, out: seeds.append(seed) or dropout(X, rate, seed, out=out),
    )
    for seed, n_threads in (1, 1), (1, 3), (2, 1):
        nlp, examples, _ = build(transitions("parser"), None, accelerate)
        layerops.set_num_threads(n_threads)
        api.fix_random_seed(seed)
        losses.append(nlp.update(examples, drop=0.3))
    assert losses[0] == losses[1] != losses[2]
    assert len(set(seeds)) == len(seeds) * 2 // 3 > 8


def test_a_backward_after_predicting():
    gradients = []
    for prepare in (lambda nlp: nlp, accelerate):
        nlp, examples, params = build(tagger(cnn()), None, prepare)
        Ys, backprop = nlp.get_pipe("tagger").model.get_ref("tok2vec")(
            [e.x for e in examples], is_train=False
        )
        backprop(Ys)
        gradients.append([node.get_grad(name) for node, name in params if name == "G"])
    for got, wanted in zip(*gradients, strict=True):
        assert_close(got, wanted)


@pytest.mark.parametrize(
    "make_optimizer",
    [
        lambda: api.Adam(0.01, L2=0.01, use_averages=True),
        lambda: api.Adam(
            0.01, L2=0.01, L2_is_weight_decay=False, grad_clip=0.0, use_averages=False
        ),
        lambda: api.Adam(api.decaying(0.01, 0.5), grad_clip=100.0),
        lambda: api.RAdam(0.01),
        lambda: api.SGD(0.01),
    ],
)
@pytest.mark.sampled(3)
def test_updates_match_the_stock_optimizer(make_optimizer):
    states = []
    for prepare in (lambda nlp: nlp, accelerate):
        nlp, _, params = build(tagger(cnn()), None, prepare)
        optimizer, rng = make_optimizer(), np.random.default_rng(0)
        for _ in range(3):
            for node, name in params:
                node.inc_grad(name, rng.standard_normal(node.get_param(name).shape, np.float32))
            nlp.get_pipe("tagger").finish_update(optimizer)
            optimizer.step_schedules()
        kept = [
            *optimizer.mom1.values(),
            *optimizer.mom2.values(),
            *(optimizer.averages or {}).values(),
        ]
        states.append([node.get_param(name) for node, name in params] + kept)
    for got, wanted in zip(*states, strict=True):
        assert_alike(got, wanted, rtol=1e-5, atol=1e-6 * np.abs(wanted).max())


def test_hash_embed_is_thincs():
    ids = np.uint64(
        [0, 1, 2**63, 2**64 - 1, *np.random.default_rng(0).integers(0, 2**64, 50, np.uint64)]
    )
    table = np.eye(97, dtype=np.float32)
    for seed in (0, 8, 2**32 - 1):
        wanted = table[api.NumpyOps().hash(ids, seed) % 97].sum(axis=1)
        for form in (ids, ids.view(np.int64), ids.tolist()):
            assert_array_equal(layerops.hash_embed(table, form, seed), wanted)


def test_words_whose_digests_collide_are_not_shared():
    features = np.zeros((100, 2), np.uint64)
    features[1], features[2] = (0x9E3779B97F4A7C15, 0), (0, 1)
    assert distinct_rows(features)[1] is None
    assert len(distinct_rows(features[2:])[0]) == 2


def test_the_command_line_trains_a_model_that_stock_spacy_loads(python_without_torch, tmp_path):
    DocBin(docs=sample_docs(40, 4)).to_disk(tmp_path / "corpus.spacy")
    init_config(lang="en", pipeline=["tagger", "parser"]).to_disk(tmp_path / "config.cfg")
    (tmp_path / "spy.py").write_text("""
import atexit, collections, layerops
calls = collections.Counter()
def counted(name, op):
    return lambda *args, **options: calls.update([name]) or op(*args, **options)
layerops.adam = counted("adam", layerops.adam)
coarse = layerops._adapter.coarse
layerops._adapter.coarse = lambda op: counted(op, coarse(op)) if "window" in op else coarse(op)
atexit.register(lambda: print("called:", *sorted(calls)))
""")
    run = ["-c", "import spy, runpy; runpy.run_module('layerops.spacy', run_name='__main__')"]
    trained = python_without_torch(
        *run,
        "train",
        "config.cfg",
        "--output",
        "out",
        "--paths.train",
        "corpus.spacy",
        "--paths.dev",
        "corpus.spacy",
        "--training.max_steps",
        "40",
    )
    assert re.fullmatch("layerops .* is on.*\n", trained.stderr)
    assert trained.stdout.endswith("called: adam maxout_window_encoder\n")
    for command in (
        ["apply", "out/model-last", "corpus.spacy", "applied.spacy"],
        ["evaluate", "out/model-last", "corpus.spacy"],
    ):
        done = python_without_torch(*run, *command)
        assert done.stdout.endswith("called: maxout_window_encoder\n")
        assert re.match("layerops .* is on", done.stderr)
    assert float(re.search(r"TAG\s+([\d.]+)", done.stdout)[1]) > 95
    assert not any(
        b"layerops" in path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()
    )


SHIPPED = [
    *(
        f"pipeline.test_{name}"
        for name in ("tok2vec", "tagger", "morphologizer", "senter", "textcat", "spancat", "models")
    ),
    *(
        f"parser.test_{name}"
        for name in ("parse", "ner", "add_label", "neural_parser", "nn_beam", "preset_sbd")
    ),
    "training.test_rehearse",
]


@pytest.mark.thorough
def test_spacys_own_suites_pass(python):
    done = python(
        "-m",
        "pytest",
        "-p",
        "spacy_on_layerops",
        "-p",
        "no:cacheprovider",
        "--pyargs",
        *(f"spacy.tests.{suite}" for suite in SHIPPED),
        PYTHONPATH=str(Path(__file__).parent / "plugins"),
    )
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) >= 200
    assert int(re.search(r"fused blocks run: (\d+)", done.stdout)[1]) > 1000
