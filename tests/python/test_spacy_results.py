"""An accelerated pipeline annotates as the stock one does, however it is run."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import spacy
from numpy.testing import assert_allclose, assert_array_equal
from spacy.attrs import IDS
from spacy.tokens import Doc
from spacy.training import Example
from spacy.vectors import Vectors
from spacy_checks import assert_same, from_spacy_3_8
from thinc.api import Model, NumpyOps, get_current_ops

import layerops
from layerops._compare.sample import sample_docs
from layerops.spacy import _native, accelerate, report
from layerops.spacy._batches.batch import Batch, read
from layerops.spacy._layers.floret import floret_vectors

OTHER_LANGUAGES = [
    "Gestern hat uns die Nachbarin ein Buch geliehen, das sie in Köln gekauft hatte.",
    "Najstarsze mosty w Krakowie nie zostały jeszcze odnowione, choć obiecywano to mieszkańcom.",
    "Emme olleet nähneet Helsingin satamassa yhtään laivaa, vaikka odotimme koko päivän.",
    "Les enfants qu'elle avait emmenés à Lyon n'ont pas voulu rentrer aujourd'hui.",
]
NO_RULES = ["attribute_ruler", "lemmatizer"]
ENCODER = {"word embedding": 1, "encoder": 1, "encoder block": 4}
BULK = {"bulk annotation": 1}
PARSER = {"parser loop": 1}


@pytest.fixture(scope="module")
def stock(load_model):
    return load_model(exclude=NO_RULES)


@pytest.fixture(scope="module")
def fast(load_model):
    return accelerate(load_model(exclude=NO_RULES))


@pytest.mark.parametrize(
    "name",
    ["en_core_web_sm"]
    + [
        pytest.param(name, marks=pytest.mark.thorough)
        for name in ("en_core_web_md", "de_core_news_sm")
    ]
    + [
        pytest.param(f"{code}_core_news_md", marks=pytest.mark.large) for code in ("pl", "fi", "fr")
    ],
)
def test_the_whole_pipeline(load_model, texts, name):
    fast, texts = accelerate(load_model(name)), [*texts, *OTHER_LANGUAGES]
    assert_same(load_model(name).pipe(texts), fast.pipe(texts))
    assert all(report(fast).values())


def test_the_report(stock, fast):
    assert accelerate(fast) is fast  # a second time
    assert report(fast) == {
        "tok2vec": ENCODER | BULK,
        "tagger": BULK,
        "parser": PARSER,
        "senter": ENCODER | BULK | {"encoder block": 2},
        "ner": ENCODER | PARSER,
    }
    assert not any(report(stock).values())
    with pytest.raises(TypeError, match="must be a spaCy pipeline"):
        accelerate("en_core_web_sm")


def test_nothing_else_is_changed(load_model):
    nlp, other = load_model(), load_model()
    parser = nlp.get_pipe("parser")
    accelerate(nlp)
    assert nlp.get_pipe("parser") is parser
    assert isinstance(parser, spacy.pipeline.DependencyParser)
    assert type(get_current_ops()) is NumpyOps
    assert type(other.get_pipe("parser")) is spacy.pipeline.DependencyParser
    assert {type(node.ops) for node in other.get_pipe("ner").model.walk()} == {NumpyOps}
    assert nlp.to_bytes() == other.to_bytes()
    assert nlp.config.to_str() == other.config.to_str()


def test_a_tensor_has_the_same_bits_alone_in_a_batch_and_on_any_threads(fast, texts):
    some = [*texts[:98], "a", "a b"]
    batched = list(fast.pipe(some))
    layerops.set_num_threads(3)
    for text, doc in zip(some, batched, strict=True):
        assert_array_equal(fast(text).tensor, doc.tensor)


@pytest.mark.parametrize("batch", [[""], ["", ""], ["", "One.", "", " ", "Two more.", ""], []])
def test_empty_documents(stock, fast, batch):
    assert_same(stock.pipe(batch), fast.pipe(batch))


@pytest.mark.parametrize("n_words", [17_000, pytest.param(100_000, marks=pytest.mark.large)])
def test_a_long_document(stock, fast, texts, n_words):
    words = " ".join(texts).split()
    words = (words * (n_words // len(words) + 1))[:n_words]
    assert_same(*([nlp(Doc(nlp.vocab, words))] for nlp in (stock, fast)))


def test_given_entities_and_sentence_starts_are_kept(stock, fast):
    def prepared(nlp):
        doc = nlp.make_doc("The old harbour sold Lisbon a map of Peru on Monday")
        doc.ents = [spacy.tokens.Span(doc, 1, 3, "ORG")]
        doc[5].is_sent_start = True
        return [nlp(doc)]

    assert_same(prepared(stock), prepared(fast))


@from_spacy_3_8
@pytest.mark.thorough
def test_memory_zones_free_their_strings(load_model, texts):
    stock, fast, sizes = load_model(), accelerate(load_model()), []
    for _ in range(2):
        for nlp in stock, fast:
            nlp("The first call adds the labels' strings.")
        with stock.memory_zone(), fast.memory_zone():
            assert_same(stock.pipe(texts[:20]), fast.pipe(texts[:20]))
        sizes.append((len(stock.vocab.strings), len(fast.vocab.strings)))
    assert all(ours <= theirs for theirs, ours in sizes)


def test_weights_that_change_are_followed(load_model, texts):
    pipelines = load_model(exclude=NO_RULES), accelerate(load_model(exclude=NO_RULES))
    saved, before = pipelines[0].to_bytes(exclude=["vocab"]), pipelines[1](texts[0])
    docs = []
    for nlp in pipelines:
        nodes = [node for _, component in nlp.pipeline for node in component.model.walk()]
        params = {
            (node.id, name): node.get_param(name) for node in nodes for name in node.param_names
        }
        with nlp.use_params({key: param * np.float32(0.9) for key, param in params.items()}):
            swapped = nlp(texts[0])
        for param in params.values():
            param[..., ::2] *= 0.8
        docs.append([swapped, nlp(texts[0]), nlp.from_bytes(saved)(texts[0])])
    assert_same(*docs)
    assert [np.array_equal(doc.tensor, before.tensor) for doc in docs[1]] == [False, False, True]


def test_a_layer_that_is_swapped_in_later_is_run(load_model, texts):
    docs = []
    for nlp in load_model(exclude=NO_RULES), accelerate(load_model(exclude=NO_RULES)):
        model = nlp.get_pipe("tok2vec").model
        for dropout in [node for node in model.walk() if node.name == "dropout"][::2]:
            model.replace_node(dropout, Model("dropout", lambda _, X, is_train: (X / 2, None)))
        docs.append([nlp(texts[0])])
    assert_same(*docs)


def tok2vec_alone(embed=(), encode=()):
    model = {
        "@architectures": "spacy.Tok2Vec.v2",
        "embed": {
            "@architectures": "spacy.MultiHashEmbed.v2",
            "width": 12,
            "attrs": ["NORM", "SHAPE"],
            "rows": [50, 20],
            "include_static_vectors": False,
        }
        | dict(embed),
        "encode": {
            "@architectures": "spacy.MaxoutWindowEncoder.v2",
            "width": 12,
            "depth": 4,
            "window_size": 1,
            "maxout_pieces": 3,
        }
        | dict(encode),
    }
    nlp = spacy.blank("en")
    nlp.vocab.vectors = Vectors(data=np.float32([[1, 2, 3], [-2, 0, 1]]), keys=["the", "of"])
    nlp.add_pipe("tok2vec", config={"model": model})
    nlp.initialize()
    return nlp


WHOLE = ["multi_hash_embed", "maxout_window_encoder"]


@pytest.mark.parametrize(
    ("embed", "encode", "wanted"),
    [
        ({}, {}, WHOLE),
        ({"include_static_vectors": True}, {"depth": 1}, WHOLE),
        ({}, {"depth": 5}, ["multi_hash_embed", *["winograd_encoder_block"] * 5]),
        ({"attrs": ["NORM"] * 9, "rows": [7] * 9}, {}, ["encoder_block", WHOLE[1]]),
    ],
)
def test_what_a_tok2vec_calls(texts, monkeypatch, embed, encode, wanted):
    stock, calls = tok2vec_alone(embed, encode), []
    fast = accelerate(copy.deepcopy(stock))

    def spy_on(name):
        op = getattr(layerops, name)
        return lambda *args, **options: calls.append(op.__name__) or op(*args, **options)

    monkeypatch.setattr(layerops, "encoder_block", spy_on("encoder_block"))
    for module in "embedding", "encoder":
        monkeypatch.setattr(f"layerops.spacy._layers.{module}.coarse", spy_on)
    assert_same(stock.pipe(texts[:9]), fast.get_pipe("tok2vec").pipe(map(fast.make_doc, texts[:9])))
    assert calls == wanted
    monkeypatch.setattr("layerops.spacy._layers.encoder.PIECE_ROWS", 10)
    monkeypatch.setattr("layerops.spacy._layers.embedding.WORDS_AT_ONCE", 7)
    in_pieces = ["a b c", "", *texts[:3], "d e"]
    assert_same(stock.pipe(in_pieces), fast.pipe(in_pieces))


def test_a_feature_that_is_changed_in_place_is_followed(texts):
    stock = tok2vec_alone()
    fast = accelerate(copy.deepcopy(stock))
    before = fast(texts[0]).tensor
    for nlp in stock, fast:
        nodes = nlp.get_pipe("tok2vec").model.walk()
        next(node for node in nodes if "columns" in node.attrs).attrs["columns"][0] = "SUFFIX"
    assert_same([stock(texts[0])], [fast(texts[0])])
    assert not np.allclose(fast(texts[0]).tensor, before)


def test_attributes_are_read_as_spacy_reads_them(load_model, texts):
    docs = list(load_model().pipe([*texts[:3], "", "Ada Lovelace won't go."]))
    docs[0][1].ent_kb_id_, docs[0][2].ent_id_, docs[0][0].norm_ = "Q1", "own", "normal"
    known = []
    for name, attribute in IDS.items():
        values = np.zeros(sum(map(len, docs)), np.uint64)
        wanted = np.concatenate([doc.to_array(attribute) for doc in docs])
        if _native.read_tokens(Doc, tuple(docs), 0, [attribute], values):
            known.append(name)
            assert_array_equal(values, wanted, name)
        assert_array_equal(read(docs, [attribute])[:, 0], wanted, name)
    assert set(IDS) - set(known) == {"ID", "LANG"}


@pytest.mark.parametrize("choices", [[0, 2], [0, -1], [0], [0, 0, 0]])
def test_choices_that_do_not_fit_change_nothing(choices):
    doc = Doc(spacy.blank("en").vocab, ["a", "b"])
    with pytest.raises(ValueError, match="do not fit"):
        Batch([doc]).set_labels([IDS["TAG"]], np.int32(choices), np.uint64([5, 6]), True)
    assert not doc.has_annotation("TAG")


@pytest.mark.parametrize(("least", "most", "count"), [(4, 5, 2), (0, 0, 1), (1, 20, 4)])
def test_floret_vectors(least, most, count):
    data = np.random.default_rng(0).standard_normal((101, 5)).astype("f")
    options = {"minn": least, "maxn": most, "hash_count": count, "hash_seed": 2166136261}
    vectors = Vectors(data=data, mode="floret", bow="<", eow="»", **options)
    words = [
        "a",
        "öö",
        "語🙂",
        *("epäjärjestelmällistyttämättömyydellänsä"[:n] for n in range(1, 40)),
    ]
    for batch in words, [*words, ""]:
        keys = np.array(list(map(vectors.strings.add, batch)), np.uint64)
        assert_allclose(floret_vectors(vectors, keys), vectors.get_batch(keys), atol=1e-6)


def test_weights_from_a_proxy_are_fetched_on_every_call(load_model):
    nlp = accelerate(load_model(enable="tok2vec"))
    before, scale = nlp("A cat").tensor, np.float32(1)
    norm = [node for node in nlp.get_pipe("tok2vec").model.walk() if node.name == "layernorm"][-1]
    own = {name: norm.get_param(name) for name in norm.param_names}
    norm._params.proxy = SimpleNamespace(get_param=lambda _, name: own[name] * scale)
    assert_array_equal(nlp("A cat").tensor, before)
    scale = np.float32(2)
    assert not np.allclose(nlp("A cat").tensor, before)


@pytest.mark.parametrize("clone", [lambda nlp: pickle.loads(pickle.dumps(nlp)), copy.deepcopy])
def test_a_copy_stays_accelerated(fast, texts, clone):
    cloned = clone(fast)
    assert report(cloned) == report(fast)
    assert_same(fast.pipe(texts[:5]), cloned.pipe(texts[:5]))


def test_a_copy_while_listeners_hold_a_batch(load_model, texts):
    nlp = accelerate(load_model())
    nlp.update([Example(nlp.make_doc(doc.text), doc) for doc in sample_docs(2, 0)], sgd=False)
    assert_same(nlp.pipe(texts[:5]), copy.deepcopy(nlp).pipe(texts[:5]))


def test_several_threads(fast, texts):
    wanted = list(map(fast, texts[:24]))
    with ThreadPoolExecutor(4) as pool:
        assert_same(wanted, pool.map(fast, texts[:24]))


@pytest.mark.parametrize("method", [pytest.param("fork", marks=pytest.mark.linux), "spawn"])
@pytest.mark.usefixtures("fast")
@pytest.mark.sampled(1)
def test_several_processes(python_without_torch, tmp_path, texts, method):
    (tmp_path / "script.py").write_text(
        f"""
import multiprocessing, spacy, layerops
from layerops._compare.differences import count_differences
if __name__ == "__main__":
    multiprocessing.set_start_method({method!r})
    nlp, texts = layerops.spacy.accelerate(spacy.load("en_core_web_sm")), {texts[:12]!r}
    alone = list(nlp.pipe(texts))
    print(count_differences(alone, nlp.pipe(texts, n_process=2, batch_size=3)).total())
""",
        encoding="utf-8",
    )
    assert python_without_torch("script.py", LAYEROPS_NUM_THREADS="2").stdout == "0\n"


def test_code_that_differs_is_left_to_run_with_one_warning(load_model, texts, monkeypatch):
    def other_moments(ops, X):
        return ops.asarray_f([X.shape[1]]), X.mean(1, keepdims=True), X.var(1, keepdims=True) + 0.5

    nlp = load_model(exclude=NO_RULES)
    with monkeypatch.context() as patch:
        patch.setattr("thinc.layers.layernorm._get_moments", other_moments)
        wanted = [nlp(texts[0])]
        with pytest.warns(UserWarning, match="thinc.layers.layernorm") as caught:
            accelerate(accelerate(nlp))
        assert len(caught) == 1
        assert report(nlp)["ner"] == {"hash embedding": 4} | PARSER
        assert_same(wanted, [nlp(texts[0])])
    assert report(accelerate(nlp))["ner"] == ENCODER | PARSER
