"""The components that write through arrays, and those that follow rules, against spaCy's."""

import copy
import gc
import json
import random
import weakref
from unittest.mock import Mock

import numpy as np
import pytest
import spacy
from spacy.lang.en.lemmatizer import EnglishLemmatizer
from spacy.lookups import Lookups
from spacy.pipeline import Lemmatizer
from spacy.tokens import Doc
from spacy.training import Example
from spacy_checks import assert_identical, from_spacy_3_8

from layerops._compare.sample import sample_docs
from layerops.spacy import accelerate, report
from layerops.spacy._annotating import lemmatizer as _lemmatizer
from layerops.spacy._annotating import taggers as _taggers

pytestmark = pytest.mark.usefixtures("eager_matchers")
WORDS = ["a", "A", "cats", "Cats", "ran", "7", ".", " ", "élan", "geese"]
TAGS = ["NN", "VB", "X"]
CONDITIONS = [
    {},
    {"ORTH": "a"},
    {"TEXT": "Cats"},
    {"lower": "cats"},
    {"LOWER": {"IN": ["a", "ran"]}},
    {"LOWER": {"REGEX": "^[ar]"}},
    {"TAG": "NN"},
    {"TAG": {"NOT_IN": ["VB", ""]}},
    {"TAG": "VB", "IS_ALPHA": True},
    {"POS": "NOUN"},
    {"POS": {"IN": ["VERB", "X"]}},
    {"IS_SPACE": False},
    {"LIKE_NUM": True},
    {"LENGTH": 4},
    {"SPACY": False},
    {"SHAPE": {"REGEX": "^X"}},
]
EFFECTS = [
    {"TAG": "VB"},
    {"POS": "ADJ"},
    {"LEMMA": "be", "POS": "AUX"},
    {"MORPH": "Number=Plur|Case=Nom"},
    {"MORPH": "_", "TAG": "NN"},
    {"DEP": "dep"},
]


class WithoutTokens(Doc):
    def __iter__(self):
        raise AssertionError("a component made a Token for each word")


def random_docs(nlp, seed, cls=Doc):
    rng, docs = random.Random(seed), []
    for n in [0, 1, *(rng.randrange(2, 15) for _ in range(20))]:
        doc = Doc(
            nlp.vocab,
            rng.choices(WORDS, k=n),
            spaces=rng.choices([True, False], k=n),
            tags=rng.choices(TAGS, k=n),
            pos=rng.choices(["NOUN", "VERB", "X"], k=n),
        )
        docs.append(cls(nlp.vocab).from_bytes(doc.to_bytes()))
    return docs


def assert_alike(stock, fast, seed=0):
    assert_identical(stock.pipe(random_docs(stock, seed)), fast.pipe(random_docs(fast, seed)))
    assert_identical(map(stock, random_docs(stock, seed)), map(fast, random_docs(fast, seed)))


def unshared(rules):
    return json.loads(json.dumps(rules))


def with_ruler(*rules):
    nlp = spacy.blank("en")
    nlp.add_pipe("attribute_ruler").add_patterns(unshared(rules))
    return nlp


def random_rule(rng):
    patterns = [rng.choices(CONDITIONS, k=rng.randint(1, 3)) for _ in range(rng.randint(1, 2))]
    shortest = min(map(len, patterns))
    index = rng.randrange(-shortest, shortest)
    return {"patterns": patterns, "attrs": rng.choice(EFFECTS), "index": index}


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.sampled(4)
def test_random_rules(seed):
    rng = random.Random(seed)
    rules = [random_rule(rng) for _ in range(rng.choice([3, 10, 60]))]
    fast = accelerate(with_ruler(*rules))
    assert report(fast)["attribute_ruler"] == {"compiled rules": 1}
    assert_alike(with_ruler(*rules), fast, seed)


@pytest.mark.parametrize(
    "rule",
    [
        {"patterns": [[{"TAG": "NN", "OP": "+"}, {"ORTH": "."}]], "attrs": {"POS": "SYM"}},
        {"patterns": [[{"LENGTH": {">": 3}}]], "attrs": {"POS": "SYM"}},
        {"patterns": [[{"LOWER": {"FUZZY": "cat"}}]], "attrs": {"POS": "SYM"}},
        {"patterns": [[{"IS_SENT_START": True}]], "attrs": {"POS": "SYM"}},
        {"patterns": [[{"ORTH": "a"}]], "attrs": {"NORM": "an"}},
        {"patterns": [[{"ORTH": "a"}]], "attrs": {"IDX": 99}},
        {"patterns": [[{"ORTH": "a"}, {"OP": "*"}]], "attrs": {"ENT_TYPE": "X"}, "index": -1},
        {"patterns": [[{"ORTH": "7"}, {"IS_STOP": False}]], "attrs": {"IS_STOP": 1}, "index": 1},
    ],
)
def test_rarer_rules(rule):
    rules = [rule, {"patterns": [[{"IS_STOP": True}]], "attrs": {"LEMMA": "stop"}}]
    fast = accelerate(with_ruler(*rules))
    assert report(fast)["attribute_ruler"] == {"compiled rules": 1}
    assert_alike(with_ruler(*rules), fast)


def test_an_index_outside_its_match():
    rule = {"patterns": [[{"ORTH": "a"}, {"OP": "?"}]], "attrs": {"TAG": "X"}, "index": 1}
    with pytest.raises(ValueError, match="E1001"):
        accelerate(with_ruler(rule))("a b")


def test_rules_that_change_later_take_effect():
    rng = random.Random(0)
    rules = [random_rule(rng) for _ in range(12)]
    pipelines = stock, fast = with_ruler(*rules[:4]), accelerate(with_ruler(*rules[:4]))
    saved = stock.get_pipe("attribute_ruler").to_bytes()
    for change in (
        lambda ruler: ruler.add(**copy.deepcopy(rules[4])),
        lambda ruler: ruler.load_from_tag_map({"NN": {"POS": "PROPN"}}),
        lambda ruler: ruler.attrs[-1].update(ruler.attrs[0]),
        lambda ruler: ruler.clear() or ruler.add_patterns(copy.deepcopy(rules[5:])),
        lambda ruler: ruler.clear() or ruler.from_bytes(saved),
    ):
        assert_alike(stock, fast)
        for nlp in pipelines:
            change(nlp.get_pipe("attribute_ruler"))
    assert_alike(stock, fast)


def with_lemmatizer(mode="rule", **config):
    nlp, lookups = spacy.blank("en"), Lookups()
    lookups.add_table("lemma_rules", {"noun": [["s", ""], ["ts", "r"]], "verb": [["an", "un"]]})
    lookups.add_table("lemma_index", {"noun": ["car"], "verb": ["run"]})
    lookups.add_table("lemma_exc", {"noun": {"geese": ["goose"]}})
    lookups.add_table("lemma_lookup", {"cats": "cat", "ran": ["run", "rin"]})
    nlp.add_pipe("lemmatizer", config={"mode": mode} | config).initialize(lookups=lookups)
    return nlp


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("mode", ["rule", "lookup"])
def test_lemmas(mode, overwrite):
    stock, fast = (with_lemmatizer(mode, overwrite=overwrite) for _ in range(2))
    for nlp in stock, fast:
        nlp.add_pipe("attribute_ruler", first=True).add([[{"TAG": "X"}]], {"LEMMA": "given"})
    assert_alike(stock, accelerate(fast))
    assert len(list(fast.pipe(random_docs(fast, 0, WithoutTokens)[1:]))) > 0


def test_tables_that_change_later_take_effect():
    stock, fast = with_lemmatizer(), accelerate(with_lemmatizer())
    for change in (
        lambda index: index["noun"].append("cat"),
        lambda index: index["noun"].__setitem__(1, "dog"),
        lambda index: index.set("noun", ["cat"]),
    ):
        assert_alike(stock, fast)
        for lemmatizer in stock.get_pipe("lemmatizer"), fast.get_pipe("lemmatizer"):
            change(lemmatizer.lookups.get_table("lemma_index"))
            lemmatizer.cache.clear()
    assert_alike(stock, fast)


@pytest.mark.parametrize("mode", ["rule", "lookup"])
def test_a_known_word_follows_edits_that_spacy_follows(mode):
    stock, fast = with_lemmatizer(mode), accelerate(with_lemmatizer(mode))
    for change in (
        lambda own, table: table("lemma_lookup").set("geese", "goose"),
        lambda own, table: table("lemma_lookup").set("cats", "feline"),
        lambda own, table: table("lemma_lookup")["ran"].reverse(),
        lambda own, table: table("lemma_lookup").clear(),
        lambda own, table: table("lemma_exc").set("x", {"cats": ["kitten"]}),
        lambda own, table: [lemmas.insert(0, "edited") for lemmas in own.cache.values()],
        lambda own, table: own.cache.update(dict.fromkeys(own.cache, ("other",))),
        lambda own, table: setattr(own, "cache", {}),
        lambda own, table: own.lookups.set_table("lemma_lookup", {"a": "plain"}),
        lambda own, table: table("lemma_lookup").update(a="dict"),
        lambda own, table: setattr(own, "lookups", Lookups()),
    ):
        assert_alike(stock, fast)
        for lemmatizer in stock.get_pipe("lemmatizer"), fast.get_pipe("lemmatizer"):
            change(lemmatizer, lemmatizer.lookups.get_table)
    assert_alike(stock, fast)


@from_spacy_3_8
def test_a_known_lemma_outlives_a_memory_zone():
    nlp = accelerate(with_lemmatizer("lookup"))
    nlp.get_pipe("lemmatizer").lookups.get_table("lemma_lookup")["cats"] = "unheard"
    for _ in range(2):
        with nlp.memory_zone():
            assert nlp("cats")[0].lemma_ == "unheard"
        assert "unheard" not in nlp.vocab.strings


def test_a_known_word_runs_no_python(monkeypatch):
    nlp = accelerate(with_lemmatizer())
    wanted = list(nlp.pipe(random_docs(nlp, 0)))
    monkeypatch.setattr(_lemmatizer.Reader, "lemmatize", lambda *_: pytest.fail("it was asked"))
    assert_identical(wanted, nlp.pipe(random_docs(nlp, 0)))


def test_a_cache_that_another_thread_clears_meanwhile(monkeypatch):
    nlp, lemmatize = accelerate(with_lemmatizer()), _lemmatizer.Reader.lemmatize
    cache = nlp.get_pipe("lemmatizer").cache
    monkeypatch.setattr(
        _lemmatizer.Reader, "lemmatize", lambda *x: (lemmatize(*x), cache.clear())[0]
    )
    doc = nlp(Doc(nlp.vocab, ["tables", "geese", "horses"], pos=["NOUN"] * 3))
    assert [token.lemma_ for token in doc] == ["table", "goose", "horse"]


def test_a_timeout_in_a_lemmatizer_is_not_lost(monkeypatch):
    nlp = accelerate(with_lemmatizer())
    monkeypatch.setattr(_lemmatizer.Reader, "lemmatize", Mock(side_effect=TimeoutError))
    with pytest.raises(TimeoutError):
        nlp(random_docs(nlp, 0)[2])


def test_a_lemmatizer_whose_method_has_no_source(monkeypatch):
    monkeypatch.setattr(EnglishLemmatizer, "is_base_form", eval("lambda self, token: True"))
    assert_alike(with_lemmatizer(), accelerate(with_lemmatizer()))


def test_a_pipeline_can_be_freed():
    nlp = accelerate(with_lemmatizer())
    nlp.add_pipe("attribute_ruler").add([[{}]], {"TAG": "X"})
    nlp.set_error_handler(lambda *_, owner=nlp: None)
    list(nlp.pipe(random_docs(nlp, 0)))
    is_alive = weakref.ref(nlp)
    del nlp
    gc.collect()
    assert is_alive() is None


class ByNeighbour(Lemmatizer):
    def rule_lemmatize(self, token):
        return [token.doc[token.i - 1].text]


@pytest.mark.parametrize("module", [__name__, "spacy.lang.xx"])
def test_a_lemmatizer_that_looks_at_neighbours_keeps_its_code(module, monkeypatch):
    monkeypatch.setattr(ByNeighbour.rule_lemmatize, "__module__", module)
    stock, fast = with_lemmatizer(), with_lemmatizer()
    for nlp in stock, fast:
        own = ByNeighbour(nlp.vocab, None, mode="rule")
        own.initialize(lookups=nlp.get_pipe("lemmatizer").lookups)
        nlp._components[0] = "lemmatizer", own
    assert_alike(stock, accelerate(fast))
    assert not report(fast)["lemmatizer"]


def test_what_is_remembered_is_bounded(monkeypatch):
    monkeypatch.setattr(_lemmatizer, "MOST_WORDS", 50)
    monkeypatch.setattr(_lemmatizer, "MOST_CACHED", 50)
    nlp = with_lemmatizer()
    ruler = nlp.add_pipe("attribute_ruler", first=True)
    ruler.add([[{"LOWER": {"REGEX": "s$"}}]], {"POS": "NOUN"})
    accelerate(nlp)
    assert [nlp(f"w{i}s")[0].lemma_ for i in range(200)] == [f"w{i}" for i in range(200)]
    assert 0 < len(nlp.get_pipe("lemmatizer").cache) <= 51
    assert 0 < len(_lemmatizer._memories[nlp.get_pipe("lemmatizer")].lemmas) <= 50


LABELLERS = [
    ("tagger", {"overwrite": False}),
    ("tagger", {"overwrite": True}),
    ("tagger", {"model": {"normalize": True}}),
    ("senter", {"overwrite": False}),
    ("senter", {"overwrite": True}),
    ("morphologizer", {"overwrite": False}),
    ("morphologizer", {"overwrite": True}),
    ("morphologizer", {"overwrite": False, "extend": True}),
    ("morphologizer", {"overwrite": True, "extend": True}),
    ("trainable_lemmatizer", {"min_tree_freq": 1}),
    ("trainable_lemmatizer", {"min_tree_freq": 1, "top_k": 3, "backoff": "lower"}),
    ("trainable_lemmatizer", {"min_tree_freq": 1, "backoff": None, "overwrite": True}),
]


@pytest.mark.parametrize(("name", "config"), LABELLERS)
@pytest.mark.sampled(6)
def test_labels_are_written_as_spacy_writes_them(name, config, monkeypatch):
    monkeypatch.setattr(_taggers, "SCORES_AT_ONCE", 200)
    stock, golds, rng = spacy.blank("en"), sample_docs(8, 0), np.random.default_rng(0)
    for token in (token for doc in golds for token in doc):
        token.lemma_, token.pos_ = token.lower_.removesuffix("s"), ["NOUN", "X"][token.i % 2]
        token.set_morph(["", "Case=Nom", "Case=Acc|Number=Plur"][token.i % 3])
    model = stock.add_pipe(name, config=config).model
    stock.initialize(lambda: [Example(stock.make_doc(doc.text), doc) for doc in golds])
    for node in model.walk():
        for key in filter(node.has_param, node.param_names):
            node.set_param(key, rng.normal(0, 0.4, node.get_param(key).shape).astype("f"))

    def partly_annotated(nlp):
        docs = [nlp.make_doc(text) for text in ["", *(doc.text for doc in golds)]]
        for token in (token for doc in docs for token in [*doc][1::3]):
            token.tag_, token.lemma_, token.is_sent_start = "OLD", "old", token.i % 2 == 0
        for token in (token for doc in docs for token in [*doc][::4]):
            token.pos_ = "SYM"
        for token in (token for doc in docs for token in [*doc][::5]):
            token.set_morph(["", "Old=Yes|Case=Gen,Dat"][token.i % 2])
        return docs

    fast = accelerate(copy.deepcopy(stock))
    assert "bulk annotation" in report(fast)[name]
    wanted = list(stock.pipe(partly_annotated(stock)))
    assert_identical(wanted, fast.pipe(partly_annotated(fast)))
    assert_identical(wanted, map(fast, partly_annotated(fast)))
