"""Token patterns, in a `Matcher` and in the rulers, against spaCy's on random ones."""

import copy
import gc
import pickle
import random
import re
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import spacy
from spacy.matcher import Matcher
from spacy.tokens import Doc, Span, Token
from spacy_checks import assert_identical, attempt

from layerops.spacy import accelerate, explain, report, restore
from layerops.spacy._matching import finder, matcher

pytestmark = pytest.mark.usefixtures("eager_matchers")
WORDS = ["a", "a", "A", "b", "cats", "Cats", "cast", "7", ".", "élan"]
MORPHS = ["", "Case=Nom", "Case=Acc|Number=Plur", "Number=Plur"]
PLAIN = [
    {},
    {"ORTH": "a"},
    {"ORTH": "b"},
    {"TEXT": "Cats"},
    {"lower": "a"},
    {"LOWER": "cats", "TAG": "NN"},
    {"LOWER": {"IN": ["a", "cats"]}},
    {"LOWER": {"IN": ["a", "b"], "NOT_IN": ["b"]}},
    {"LOWER": {"IN": []}},
    {"NORM": "b"},
    {"LEMMA": "x"},
    {"TAG": {"NOT_IN": ["VB", ""]}},
    {"POS": "NOUN"},
    {"POS": {"IN": ["VERB", "X"]}},
    {"DEP": "ROOT"},
    {"SHAPE": "x"},
    {"PREFIX": "c", "SUFFIX": "ats"},
    {"IS_ALPHA": True},
    {"IS_PUNCT": False, "SPACY": True},
    {"LIKE_NUM": True},
    {"LENGTH": 4},
    {"LENGTH": {"IN": [1, 2]}},
    {"IS_SENT_START": True},
    {"SENT_START": False},
    {"ENT_IOB": "B"},
    {"ENT_TYPE": {"NOT_IN": ["OLD"]}},
    {"MORPH": "Number=Plur"},
    {"MORPH": {"IN": ["Number=Plur|Case=Acc", ""]}},
]
ASKED = [
    {"LENGTH": {">": 1, "<=": 4}},
    {"LENGTH": {"!=": 1.0}},
    {"LOWER": {"REGEX": "^[ac]"}},
    {"TEXT": {"REGEX": "t"}, "IS_LOWER": True},
    {"TAG": {"REGEX": {"IN": ["^N", "B$"]}}},
    {"LOWER": {"REGEX": {"NOT_IN": ["a"]}}},
    {"LOWER": {"FUZZY1": "cat"}},
    {"TEXT": {"FUZZY": {"IN": ["elans", "Casts"]}}},
    {"MORPH": {"IS_SUPERSET": ["Number=Plur"]}},
    {"MORPH": {"IS_SUBSET": ["Case=Nom", "Number=Plur"]}},
    {"MORPH": {"INTERSECTS": ["Case=Nom", "Case=Acc"]}},
]
EXTENDED = [
    {"_": {"kind": "odd"}},
    {"_": {"size": 1}, "IS_ALPHA": True},
    {"_": {"size": {">=": 2}}},
    {"_": {"kind": {"REGEX": "v"}, "size": {"IN": [1, 4]}}},
    {"_": {"letters": {"INTERSECTS": ["a"]}}},
]
OPERATORS = [None] * 7 + ["!", "?", "*", "+", "{2}", "{1,3}", "{,2}", "{2,}"]
SEEDS = range(60)


@pytest.fixture(scope="module")
def vocab():
    return spacy.blank("en").vocab


@pytest.fixture
def getter_calls():
    calls = []
    getters = {
        "kind": lambda token: ["even", "odd"][token.i % 2],
        "size": len,
        "letters": lambda token: list(token.text),
    }
    for name, getter in getters.items():
        Token.set_extension(name, getter=lambda t, n=name, f=getter: calls.append((n, t.i)) or f(t))
    yield calls
    list(map(Token.remove_extension, getters))


@pytest.fixture
def only_ours(monkeypatch):
    """Falling back to spaCy would make a comparison with it pass."""
    monkeypatch.setattr(matcher, "LeftToSpacy", ())


def random_pattern(rng, conditions):
    tokens = rng.choices(conditions, k=rng.randint(1, 4))
    return [token | ({"OP": op} if (op := rng.choice(OPERATORS)) else {}) for token in tokens]


def random_doc(rng, vocab, longest=14):
    n = rng.randint(1, longest)
    doc = Doc(
        vocab,
        rng.choices(WORDS[: rng.choice([3, 4, len(WORDS)])], k=n),
        spaces=rng.choices([True, False], k=n),
        tags=rng.choices(["NN", "VB"], k=n),
        pos=rng.choices(["NOUN", "VERB", "X"], k=n),
        morphs=rng.choices(MORPHS, k=n),
        lemmas=rng.choices("xy", k=n),
        heads=[max(i - rng.choice([0, 1, 1]), 0) for i in range(n)],
        deps=rng.choices(["ROOT", "dep"], k=n),
    )
    if n > 4:
        doc.set_ents([Span(doc, 1, 3, "OLD", kb_id="Q1")], blocked=[doc[3:4]], default="missing")
    return doc


def conditions_for(rng, *kinds):
    """A few, so that patterns share them and tie."""
    return rng.sample([each for kind in kinds for each in kind], rng.choice([3, 8, 20]))


def fill(rng, matchers, conditions, count, **options):
    for _ in range(count):
        key, patterns = rng.choice("ABCD"), [random_pattern(rng, conditions) for _ in range(2)]
        for each in matchers:
            each.add(key, patterns[: 1 + (key < "C")], **options)


def pair_of(vocab, **options):
    return Matcher(vocab, **options), accelerate(Matcher(vocab, **options))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sampled(20)
def test_the_same_matches_in_the_same_order(vocab, only_ours, seed):
    rng, n_matches = random.Random(seed), 0
    for _ in range(6):
        stock, fast = Matcher(vocab, validate=False), Matcher(vocab, validate=False)
        conditions = conditions_for(rng, PLAIN, ASKED * (seed % 2))
        fill(rng, (stock, fast), conditions, rng.choice([1, 4, 30]))
        assert accelerate(fast) is fast
        for _ in range(4):
            for doc in (random_doc(rng, vocab) for _ in range(4)):
                part = doc[rng.randrange(len(doc)) :][:8]
                assert fast(doc) == stock(doc)
                assert fast(part) == stock(part)
                assert fast(part, as_spans=True) == stock(part, as_spans=True)
                n_matches += len(fast(doc))
            if len(stock) > 1 and (key := rng.choice("ABCD")) in stock:
                stock.remove(key), fast.remove(key)
            greedy = rng.choice([None, "FIRST", "LONGEST"])
            fill(rng, (stock, fast), conditions, rng.randrange(3), greedy=greedy)
    assert n_matches


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sampled(8)
def test_the_users_code_is_called_as_spacy_calls_it(vocab, only_ours, getter_calls, seed):
    def on_match(called, doc, i, matches):
        getter_calls.append((type(called).__name__[-7:], doc, i, matches.copy()))
        if i == 2:
            matches.pop()

    def compare(text, wanted, fuzzy):
        getter_calls.append((text, wanted, fuzzy))
        return text[0] == wanted[0]

    rng = random.Random(seed)
    matchers = pair_of(vocab, validate=False, fuzzy_compare=compare)
    conditions = [*conditions_for(rng, PLAIN, ASKED), *rng.sample(EXTENDED, 2), ASKED[6]]
    fill(rng, matchers, conditions, 6, on_match=on_match)
    for doc in (random_doc(rng, vocab) for _ in range(10)):
        outcomes = []
        for each in matchers:
            outcomes.append((each(doc), getter_calls.copy()))
            getter_calls.clear()
        assert outcomes[1] == outcomes[0]


def test_more_seeds_than_are_kept(vocab, only_ours):
    rng, matchers = random.Random(0), pair_of(vocab, validate=False)
    for i in range(400):
        for each in matchers:
            each.add(str(i % 7), [[{"ORTH": "7", "OP": "!"}, {"LENGTH": {"NOT_IN": [1, i]}}]])
    doc = Doc(vocab, rng.choices(["a", "7", "b", "cats"], weights=[9, 9, 9, 1], k=300))
    assert matchers[1](doc) == matchers[0](doc) != []


def test_nested_operators_on_a_long_run(vocab, only_ours):
    """spaCy would follow each of some 10^14 ways to share out the run."""
    fast, n = accelerate(Matcher(vocab)), 200
    fast.add("A", [[{"ORTH": "a", "OP": "*"}] * 7 + [{"ORTH": "b"}]])
    found = fast(Doc(vocab, ["a"] * n + ["b"]))
    assert sorted(match[1:] for match in found) == [(start, n + 1) for start in range(n + 1)]


@pytest.mark.parametrize("is_accelerated_first", [False, True])
def test_a_pattern_counts_as_it_was_added(vocab, only_ours, is_accelerated_first):
    fast, pattern = Matcher(vocab), [{}]
    if is_accelerated_first:
        accelerate(fast)
    for word in "ab":
        pattern[0]["ORTH"] = word
        fast.add(word, [pattern])
    pattern.clear()
    fast.validate = False
    with pytest.raises(ValueError, match="E154"):  # after it has taken the first of the two
        fast.add("half", [[{"ORTH": "."}], [{"LENGTH": -1}]])
    found = accelerate(fast)(Doc(vocab, list("ab.")), as_spans=True)
    assert [span.label_ for span in found] == ["a", "b", "half"]


@pytest.mark.parametrize(
    ("pattern", "given", "options"),
    [
        ([{"TAG": "NN"}], "doc", {}),
        ([{"TAG": "NN", "OP": "!"}], "doc", {"allow_missing": True}),
        ([{"ORTH": "a"}], "text", {}),
        ([{"ORTH": "a"}], "empty", {}),
        ([{"ORTH": "a", "OP": "+"}, {}], "doc", {"with_alignments": True}),
        ([{"ORTH": "a"}], "doc", {"with_alignments": True, "as_spans": True}),
        ([{"LENGTH": {">": "x"}}, {"ORTH": "never"}], "doc", {}),
        ([{"ORTH": "never"}, {"LENGTH": {">": "x"}}], "doc", {}),
        ([{"_": {"unregistered": 1}}], "doc", {}),
        ([{"_": {"letters": 1}, "ORTH": "never"}], "doc", {}),
        ([{"NONESUCH": {"IN": [1]}}], "doc", {}),
        ([{"OP": "+"}], "doc", {}),
        ([{"LENGTH": {"IN": [1.5, 1]}}], "doc", {}),
        ([{"LOWER": {"REGEX": {"IN": ["z"]}}}], "foreign", {}),
    ],
)
def test_errors_and_odd_cases_are_spacys(vocab, getter_calls, pattern, given, options):
    inputs = {"doc": Doc(vocab, list("aab")), "text": "a", "empty": Doc(vocab)}
    inputs["foreign"] = spacy.blank("en")("unheardofz")
    stock, fast = pair_of(vocab, validate=False)
    stock.add("A", [pattern]), fast.add("A", [pattern])
    wanted = attempt(lambda: stock(inputs[given], **options))
    assert attempt(lambda: fast(inputs[given], **options)) == wanted


def test_a_matcher_without_patterns_warns(vocab):
    with pytest.warns(UserWarning, match="W036"):
        assert accelerate(Matcher(vocab))(Doc(vocab, ["a"])) == []


def test_an_index_is_made_only_once_it_pays(vocab, monkeypatch):
    monkeypatch.undo()
    fast, doc = accelerate(Matcher(vocab, validate=False)), Doc(vocab, list("ab") * 10)
    fast.add("A", [[{"ORTH": {"IN": ["a", *map(str, range(500))]}}]])
    assert len(fast(doc)) == 10
    assert not finder.state_of(fast).finder
    assert all(len(fast(doc)) == 10 for _ in range(50))
    assert finder.state_of(fast).finder


def test_an_error_that_does_not_recur_is_not_lost(vocab):
    errors = [TimeoutError()]

    def compare(*_):
        if errors:
            raise errors.pop()
        return True

    fast = accelerate(Matcher(vocab, fuzzy_compare=compare))
    fast.add("A", [[{"ORTH": {"FUZZY": "b"}}]])
    with pytest.raises(TimeoutError):
        fast(Doc(vocab, ["a"]))


class Counting(Matcher):
    def __reduce__(self):
        return type(self), (self.vocab,)

    def __call__(self, doc):
        return len(super().__call__(doc))


@pytest.mark.parametrize("cls", [Matcher, Counting])
def test_restoring_pickling_and_freeing(vocab, cls):
    def compare(*_):
        return True

    fast, doc = accelerate(accelerate(cls(vocab))), Doc(vocab, list("aba"))
    fast.add("A", [[{"ORTH": "a"}]])
    found = fast(doc)
    assert isinstance(fast, cls)
    assert finder.state_of(fast).finder
    assert b"layerops" not in pickle.dumps(fast)
    assert type(copy.copy(fast)) is cls
    assert type(restore(restore(fast))) is cls
    assert fast(doc) == found

    fast = accelerate(cls(vocab, fuzzy_compare=compare))
    fast.add("A", [[{"ORTH": {"FUZZY": "a"}}]])
    compare.cycle, is_alive = fast, weakref.ref(compare)
    assert fast(doc)
    del fast, compare
    gc.collect()
    assert is_alive() is None


def test_answers_are_remembered_by_value_within_a_bound(vocab, only_ours, monkeypatch):
    monkeypatch.setattr(finder, "MOST_REMEMBERED", 100)
    asked, fast = [], accelerate(Matcher(vocab))
    fast.add("A", [[{"ORTH": {"REGEX": "7$"}}]])
    (predicate,) = fast._extra_predicates
    predicate.value = type("Regex", (), {"pattern": "", "search": asked.append})()
    few, many = (Doc(vocab, [str(i % n) for i in range(1000)]) for n in (10, 500))
    assert fast(few) == fast(few) == []
    assert len(asked) == 10
    assert fast(many) == []
    assert len(asked) > 900


def test_threads_that_share_a_matcher(vocab, only_ours, monkeypatch):
    monkeypatch.setattr(finder, "MOST_REMEMBERED", 20)
    rng, (stock, fast) = random.Random(0), pair_of(vocab, validate=False)
    fill(rng, (stock, fast), ASKED + PLAIN[:3], 10)
    docs, interval = [random_doc(rng, vocab) for _ in range(200)], sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(fast, docs))
    finally:
        sys.setswitchinterval(interval)
    assert found == list(map(stock, docs))


def test_documents_side_by_side(vocab):
    rng, (stock, fast) = random.Random(1), pair_of(vocab, validate=False)
    fill(rng, (stock, fast), PLAIN[1:8], 4)
    docs = [random_doc(rng, vocab, 60) for _ in range(40)] + [Doc(vocab)]
    assert finder.state_of(fast).finder_for(fast, 1).find(docs * 30) == list(map(stock, docs)) * 30


def first_two(existing, spans):
    return list(spans)[:2]


spacy.registry.misc.register("first_two", func=lambda: first_two)
RULERS = [
    ("entity_ruler", {}),
    ("entity_ruler", {"overwrite_ents": True, "phrase_matcher_attr": "LOWER"}),
    ("span_ruler", {}),
    ("span_ruler", {"annotate_ents": True, "overwrite": False}),
    ("span_ruler", {"spans_filter": {"@misc": "first_two"}}),
    ("span_ruler", {"annotate_ents": True, "ents_filter": {"@misc": "first_two"}}),
    ("future_entity_ruler", {}),
]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("name", "config"), RULERS)
@pytest.mark.sampled(14)
def test_rulers(getter_calls, name, config, seed):
    rng = random.Random(seed)
    conditions = conditions_for(rng, PLAIN, ASKED) + EXTENDED[: seed % 2]
    rules = [
        {"label": rng.choice("XYZ"), "pattern": pattern} | rng.choice([{}, {"id": "one"}])
        for pattern in [*(random_pattern(rng, conditions) for _ in range(24)), "a a", "Cats", "b"]
    ]
    rng.shuffle(rules)
    stock, fast = spacy.blank("en"), spacy.blank("en")
    for nlp in stock, fast:
        nlp.add_pipe(name, "ruler", config=config).add_patterns(rules[:12])
    assert report(accelerate(fast))["ruler"] == {"compiled rules": 1}
    for change in (
        lambda ruler: ruler.add_patterns(rules[12:]),
        lambda ruler: ruler.remove("one" if name == "entity_ruler" else "X"),
        lambda ruler: ruler.from_bytes(ruler.to_bytes()),
        lambda ruler: ruler.matcher.add(next(iter(ruler.matcher._patterns)), [], greedy="FIRST"),
    ):
        for _ in range(8):
            state, outcomes = rng.getstate(), []
            for nlp in stock, fast:
                rng.setstate(state)
                outcomes.append(attempt(lambda: nlp(random_doc(rng, nlp.vocab))))  # noqa: B023
            if isinstance(outcomes[0], Doc):
                assert_identical(*([doc] for doc in outcomes))
            else:
                assert outcomes[1] == outcomes[0]
        for nlp in stock, fast:
            change(nlp.get_pipe("ruler"))
    assert re.search("ruler +compiled rules +layerops", explain(fast))
    assert type(restore(fast).get_pipe("ruler").matcher) is Matcher
