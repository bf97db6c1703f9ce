"""Pipelines and documents that are not as the usual ones are: spaCy's results hold there too."""

import copy
import itertools
import pickle
import pickletools

import numpy as np
import pytest
import record
import spacy
from spacy.pipeline import AttributeRuler, Tagger
from spacy.tokens import Span
from spacy_checks import assert_identical, assert_same
from test_spacy_decoding import random_pipeline

from layerops.spacy import accelerate, explain, report, restore


@pytest.fixture(scope="module")
def stock(load_model):
    return load_model()


@pytest.fixture(scope="module")
def fast(load_model):
    return accelerate(load_model())


@pytest.fixture
def every_kind():
    nlp, texts = record.pipeline_of_every_kind()
    yield nlp, texts
    Span.remove_extension("confidence")


def lemmas(doc):
    return [token.lemma_ for token in doc]


def test_a_pipeline_of_sourced_components(load_model, texts):
    pipelines = []
    for source in load_model(), load_model():
        pipelines.append(nlp := spacy.blank("en"))
        for name in source.pipe_names:
            nlp.add_pipe(name, source=source)
    wanted = list(pipelines[0].pipe(texts[:100]))
    accelerate(nlp)
    assert lemmas(nlp("We dawdled.")) == ["we", "dawdle", "."]
    assert lemmas(nlp("They are dwindling.")) == ["they", "be", "dwindle", "."]
    assert_same(wanted, nlp.pipe(texts[:100]))


def test_documents_of_another_vocab(every_kind):
    fast, texts = every_kind
    stock, results = restore(copy.deepcopy(fast)), []
    for nlp in stock, fast:
        others = [restore(copy.deepcopy(nlp)) for _ in range(2)]
        mixed = [other.make_doc(text) for text in texts for other in others]
        docs = [nlp(others[0].make_doc("Unheard words")), *nlp.pipe(mixed)]
        results.append([(record.exact_results(doc), lemmas(doc)) for doc in docs])
    assert results[1] == results[0]


def test_a_token_that_is_split_after_the_encoder(stock, fast):
    for nlp in stock, fast:
        doc = nlp.get_pipe("tok2vec")(nlp.make_doc("Farmers near Dublin were selling apples."))
        with doc.retokenize() as retokenizer:
            retokenizer.split(doc[2], ["Dub", "lin"], [(doc[2], 1), doc[1]])
        deps = [token.dep_ for token in nlp(doc, disable=["tok2vec"])]
        assert " ".join(deps) == "nsubj prep pobj appos aux ROOT dobj punct"


@pytest.mark.parametrize("is_accelerated_first", [False, True])
def test_a_pattern_that_is_refilled(is_accelerated_first):
    nlp, pattern = spacy.blank("en"), [{}]
    ruler = (accelerate(nlp) if is_accelerated_first else nlp).add_pipe("attribute_ruler")
    for word, lemma in ("nyc", "New York"), ("sf", "San Francisco"):
        pattern[0]["LOWER"] = word
        ruler.add([pattern], {"LEMMA": lemma})
    assert lemmas(accelerate(nlp)("NYC SF")) == ["New York", "San Francisco"]
    assert report(nlp)["attribute_ruler"]


def test_an_index_of_lemmas_that_is_edited_in_place(load_model):
    nlp = accelerate(load_model(exclude=["parser", "ner"]))
    nlp("The axes are here.")
    nouns = nlp.get_pipe("lemmatizer").lookups.get_table("lemma_index")["noun"]
    nouns.remove("axe")
    nouns.append("zorch")
    assert nlp("The zorches are here.")[1].lemma_ == "zorch"


@pytest.mark.filterwarnings("ignore:layerops. the code in")
@pytest.mark.parametrize("is_accelerated_first", [False, True])
@pytest.mark.parametrize("cls", [Tagger, AttributeRuler])
def test_a_method_that_is_replaced_on_its_class(fast, monkeypatch, cls, is_accelerated_first):
    calls, method = [], cls.set_annotations
    with monkeypatch.context() as patch:
        patch.setattr(cls, "set_annotations", lambda *args: calls.append(1) or method(*args))
        (fast if is_accelerated_first else accelerate(fast))("One.")
        list(fast.pipe(["Two."]))
    assert len(calls) == 2
    assert all(report(fast).values())


@pytest.mark.parametrize("batch_size", [1, 3, np.int64(4)])
@pytest.mark.parametrize(
    "enable",
    [
        ["attribute_ruler"],
        ["tok2vec", "tagger", "attribute_ruler", "lemmatizer"],
        ["attribute_ruler", "lemmatizer", "ner"],
        ["ner"],
    ],
)
@pytest.mark.filterwarnings("ignore:.W108")
def test_a_stream_is_read_no_further_than_spacy_reads_it(stock, fast, enable, batch_size):
    outcomes = []
    for nlp in stock, fast:
        read = []
        stream = (read.append(i) or f"Text {i} is here." for i in itertools.count())
        disable = set(nlp.pipe_names) - set(enable)
        docs = nlp.pipe(stream, batch_size=batch_size, disable=disable)
        try:
            outcomes.append([(doc.to_json(), len(read)) for doc in itertools.islice(docs, 9)])
        except TypeError:  # spaCy's encoder and tagger take only Python's own integers
            assert "tagger" in enable
            outcomes.append(len(read))
    assert outcomes[1] == outcomes[0]


def test_a_rule_that_is_added_between_two_documents(load_model):
    nlp = accelerate(load_model(exclude=["parser", "ner"]))
    docs = nlp.pipe(["Big cats"] * 3)
    first = next(docs)
    nlp.get_pipe("attribute_ruler").add([[{"ORTH": "cats"}]], {"LEMMA": "feline"})
    assert [doc[1].lemma_ for doc in (first, *docs)] == ["cat", "feline", "feline"]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("layer", [1, 2])
@pytest.mark.parametrize("name", ["parser", "ner"])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_decoder_with_a_damaged_weight_raises(name, layer, bad):
    nlp = accelerate(random_pipeline(name, 0))
    W = nlp.get_pipe(name).model.layers[layer].get_param("W")
    W[(0, 3, 1, 2) if layer == 1 else (slice(None), 2)] = bad
    with pytest.raises(ValueError, match=f"component '{name}'.* not finite"):
        nlp("a cat ran of the Dog")


def test_a_tagger_with_a_damaged_weight_raises(every_kind):
    nlp, texts = every_kind
    nlp.get_pipe("tagger").model.get_ref("softmax").get_param("W")[1, 2] = np.nan
    with pytest.raises(ValueError, match=r"component 'tagger'.* not finite"):
        nlp(texts[0])


@pytest.mark.parametrize(
    ("name", "config", "overwrites"),
    [
        ("entity_ruler", {"overwrite_ents": True}, True),
        ("entity_ruler", {}, False),
        ("span_ruler", {"annotate_ents": True}, True),
        ("span_ruler", {}, False),
    ],
)
def test_a_rule_that_sets_the_same_entity_takes_its_confidence(name, config, overwrites):
    nlp, text = accelerate(random_pipeline("ner", 2), confidence=True), "the cat ran of a Dog , 7"
    try:
        found = nlp(text).ents[0]
        rule = {"label": found.label_, "pattern": [{"ORTH": token.text} for token in found]}
        nlp.add_pipe(name, config=config).add_patterns([rule])
        ruled = nlp(text).ents[0]
        assert (ruled.text, ruled.label_) == (found.text, found.label_)
        assert ruled._.confidence == (None if overwrites else found._.confidence)
    finally:
        Span.remove_extension("confidence")


def test_explain_says_what_will_run(load_model):
    nlp = accelerate(load_model(enable="ner"))
    before = explain(nlp)
    nlp.get_pipe("ner").add_label("LATE")
    assert explain(nlp) == before


def test_a_pickle_has_one_name_of_ours(every_kind):
    nlp, texts = every_kind
    pickled = pickle.dumps(nlp, 3)
    names = {arg for op, arg, _ in pickletools.genops(pickled) if op.name == "GLOBAL"}
    assert {name for name in names if "layerops" in name} == {"layerops.spacy reaccelerate"}
    loaded = pickle.loads(pickled)
    assert explain(loaded) == explain(nlp)
    assert_identical(nlp.pipe(texts), loaded.pipe(texts))
