"""The tokenizer, against spaCy's own on the same rules."""

# ruff: noqa: SIM905

import copy
import gc
import importlib
import inspect
import pickle
import pkgutil
import random
import re
import signal
import sys
import time
import unicodedata
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pydoc_data.topics import topics
from types import SimpleNamespace

import pytest
import spacy
from spacy.attrs import IDX, IS_TITLE, LENGTH, NORM, ORTH, SENT_START, SPACY
from spacy.tokenizer import Tokenizer
from spacy.vocab import Vocab
from spacy_checks import from_spacy_3_8

import layerops.spacy
from layerops.spacy import accelerate, explain, restore
from layerops.spacy._patching import fingerprints
from layerops.spacy._tokenizing.tokenizer import (
    AcceleratedTokenizer,
    Tokenizing,
    accelerate_tokenizer,
)

LANGUAGES = ["en", "fr", "hu", "tr", "es", "it", "fi", "pl", "ar", "hi"]
OTHERS = {each.name for each in pkgutil.iter_modules(spacy.lang.__path__) if each.ispkg}
OTHERS -= {*LANGUAGES, "ja", "ko", "th", "vi", "zh"}  # which have other tokenizers
PIECES = [
    *"\"'’«»“”()[]<>.,;:!?…-–—_/\\+*^=&%$€°²§#@~😀©\0",
    *"... -- 's n't l' km m/s °C 1 10 3.5 1,000 12:30 2020. XIV. a I ß İ ı ſ ٣ é 中 𐐀".split(),
    *"http://a.io/b?c=d www.x.org me@x.de 10.0.0.1 8.8.8.8:80 NOUN root".split(),
    *"anti- Saint- -sur- -en-l' entr' -ban 'de".split(),
]
GAPS = [*[""] * 12, *[" "] * 8, "  ", "\n", " \n ", "\t", "\xa0", "\u2003 "]
TEXT = "(Don't) go, e.g. to :) http://a.io/b, gimme 10km... well-known  words!\n"


def outcome(tokenizer, text):
    try:
        doc = tokenizer(text)
    except Exception as error:
        return type(error), str(error)
    columns = doc.to_array([ORTH, IDX, LENGTH, SPACY, NORM, SENT_START]).tolist()
    return [token.text for token in doc], columns, doc.has_unknown_spaces


def assert_alike(stock, ours, texts, obstacle=""):
    assert type(stock) is Tokenizer
    assert Tokenizing(ours).obstacle() == obstacle  # which compiles without the usual wait
    for text in texts:
        assert outcome(ours, text) == outcome(stock, text), text


def random_texts(words, count, seed=0):
    rng = random.Random(seed)
    for _ in range(count):
        pools = rng.choices([PIECES, *words], k=rng.randrange(12))
        yield "".join(rng.choice(GAPS) + rng.choice(pool) for pool in pools) + rng.choice(GAPS)


def small_tokenizer(vocab=None):
    """Quick to make, and with a rule and a function of each kind."""
    rules = {
        "Don't": [{"ORTH": "Do", "NORM": "do"}, {"orth": "n't", "norm": "not"}],
        "e.g.": [{ORTH: "e.g."}],
        ":)": [{ORTH: ":)", NORM: "smile"}],
    }
    return Tokenizer(
        Vocab() if vocab is None else vocab,
        rules,
        prefix_search=re.compile(r"^[(:]").search,
        suffix_search=re.compile(r"[),!]$|\.+$|(?<=\d)km$").search,
        infix_finditer=re.compile(r"(?<=\w)-(?=\w)").finditer,
        token_match=re.compile(r"#\w+!$").match,
        url_match=re.compile(r"http:\S+").match,
    )


def pair(make=small_tokenizer):
    stock, ours = make(), make()
    accelerate_tokenizer(ours)
    return stock, ours


@pytest.fixture
def nlp():
    nlp = spacy.blank("xx")
    nlp.tokenizer = small_tokenizer(nlp.vocab)
    return accelerate(nlp)


def rows_of(nlp):
    rows = [re.split(r"\s{2,}", line) for line in explain(nlp).splitlines()]
    return [row[1:] for row in rows if row[0] == "tokenizer"]


ON_LAYEROPS = [["tokenization", "layerops"]]


# ---- The same tokens ----


@pytest.mark.parametrize(
    "language",
    LANGUAGES + [pytest.param(each, marks=pytest.mark.thorough) for each in sorted(OTHERS)],
)
def test_a_language(language):
    stock, ours = spacy.blank(language), accelerate(spacy.blank(language))
    sentences = []
    with suppress(ImportError):
        sentences = importlib.import_module(f"spacy.lang.{language}.examples").sentences
    words = [" ".join(sentences).split(), sorted(stock.tokenizer.rules)]
    texts = [*sentences, *random_texts(list(filter(None, words)), 500)]
    assert rows_of(ours) == ON_LAYEROPS
    assert_alike(stock.tokenizer, ours.tokenizer, [*texts, " ".join(texts)])
    assert ours.to_bytes() == stock.to_bytes()  # with the vocab's strings
    assert {(a.orth, a.flags) for a in ours.vocab} == {(a.orth, a.flags) for a in stock.vocab}


def test_real_text_and_a_trained_pipelines_rules(load_model, texts):
    components = "tok2vec tagger parser senter attribute_ruler lemmatizer ner".split()
    stock, ours = (load_model(exclude=components) for _ in range(2))
    assert_alike(stock.tokenizer, accelerate(ours).tokenizer, [*texts, *[*topics.values()][::4]])
    assert ours(TEXT).to_bytes() == stock(TEXT).to_bytes()


def test_whitespace_is_pythons():
    chars = [chr(c) for c in range(sys.maxunicode + 1) if c < 0x3100 or chr(c).isspace()]
    assert_alike(*pair(), ["", " ", "  a  ", *(f"a{c}b" for c in chars)])


def random_pattern(rng, depth=0):
    def atom():
        if depth < 2 and rng.random() < 0.3:
            kind = rng.choice(["", "?:", "?:", "?=", "?!", f"?P<g{rng.randrange(10**9)}>"])
            return f"({kind}{random_pattern(rng, depth + 1)})"
        return rng.choice(ATOMS)

    def item():
        return rng.choice(ASSERTIONS) if rng.random() < 0.2 else atom() + rng.choice(QUANTIFIERS)

    sequences = (range(rng.choice([0, 1, 1, 1, 2, 2, 2, 3])) for _ in range(rng.randint(1, 3)))
    return "|".join("".join(item() for _ in sequence) for sequence in sequences)


ATOMS = r"""a a b A é É 😀 1 - . \. \n \x61 \u00e9 \U0001F600 \d \w \W \s \S { } ] \| s k
[ab] [^a] [a-é] [^é-😀] []a] [a-] [\]\-|)] [\d.] [^\w] [A-Z] [\x41-\u00ff] [\141] [\b]""".split()
ASSERTIONS = (
    r"^ $ \A \Z \b (?<=a) (?<!é) (?<=a.|😀b) (?<=^a) (?<=a(?=b)) (?<=\b) (?<![ab]{2})".split()
)
QUANTIFIERS = [*[""] * 16, *"? * + ?? *? +? {2} {1,2} {,2} {2,} {1,3}? {,} {} {1,x}".split()]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("seed", range(40))
def test_random_patterns_match_as_in_re(seed):
    rng, vocab, n_compiled = random.Random(seed), Vocab(), 0
    for _ in range(300):
        name = rng.choice(
            ["prefix_search", "suffix_search", "token_match", *["infix_finditer"] * 3]
        )
        method = "finditer" if "infix" in name else rng.choice(["search", "match", "fullmatch"])
        flags = rng.choice(["", "", "", "(?i)", "(?a)", "(?su)"])
        functions = {"infix_finditer": re.compile("-").finditer}
        functions[name] = getattr(re.compile(flags + random_pattern(rng)), method)
        stock, ours = pair(lambda functions=functions: Tokenizer(vocab, **functions))
        chars = rng.choices(["aaabbAéÉ😀1-.{}]|ſ\u212a٣_", "aab", "\n\n\t\xa0"], [6, 3, 1], k=20)
        assert_alike(
            stock, ours, ["".join(rng.choices(each, k=rng.randint(1, 7))) for each in chars]
        )
        n_compiled += name not in Tokenizing(ours).obstacles()
    assert n_compiled > 200


@pytest.mark.parametrize(
    "pattern",
    r"""(a)\1 a++a|b (?>a|ab)c (?i:A)b (?m)a$ (?x)a#b (?#[)a \Bb (a)?(?(1)b|c) \N{HYPHEN-MINUS}
    \141 (a*)*b (?:|a)+ a{0}b (?:ab){99999}|b""".split(),
)
def test_what_only_re_can_match_is_left_to_it(pattern):
    stock, ours = pair(lambda: Tokenizer(Vocab(), infix_finditer=re.compile(pattern).finditer))
    assert_alike(stock, ours, ["éaab xabc-aAbac b"])
    assert "only `re`" in Tokenizing(ours).obstacles()["infix_finditer"]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("seed", range(40))
def test_random_special_cases_that_overlap(seed):
    rng, n_ours = random.Random(seed), 0
    for _ in range(60):
        stock, ours = pair()
        cases = [
            ["".join(rng.choices("a():.- ", k=rng.randint(1, 2))) for _ in range(rng.randint(1, 3))]
            for _ in range(6)
        ]
        is_faster = rng.random() < 0.5
        for tokenizer in stock, ours:
            tokenizer.faster_heuristics = is_faster
            for i, orths in enumerate(cases):
                tokenizer.add_special_case("".join(orths), [{ORTH: a, NORM: f"{i}"} for a in orths])
        pieces = [*map("".join, cases), *"a():.-  "]
        obstacle = Tokenizing(ours).obstacle()
        n_ours += not obstacle
        assert_alike(stock, ours, ["".join(rng.choices(pieces, k=6)) for _ in range(30)], obstacle)
    assert n_ours > 45


@pytest.mark.parametrize("text", [None, b"a", 1, type("Text", (str,), {})("a"), "a b\ud800c"])
def test_errors_are_spacys(text):
    stock, ours = pair()
    assert outcome(stock, text)[0] in (TypeError, UnicodeEncodeError)
    assert_alike(stock, ours, [text])


def test_long_tokens():
    """The dotted one is too deep for our search, which hands it to `re` half-way."""
    stock, ours = pair(lambda: spacy.blank("en").tokenizer)
    tokens = ["a" * 100_000, "é-" * 5000, "ab." * 5000 + "org", "(" * 300 + "a" + "!" * 300]
    assert_alike(stock, ours, tokens)


@pytest.mark.linux
def test_a_search_can_be_interrupted():
    _, ours = pair(lambda: Tokenizer(Vocab(), token_match=re.compile("(?:a|a|a)+b").match))
    assert Tokenizing(ours).obstacles() == {"tokenization": ""}
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = time.monotonic()
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            ours("a" * 21)  # minutes of backtracking
    finally:
        signal.signal(signal.SIGALRM, before)
    assert time.monotonic() - start < 10


# ---- New lexemes ----


def shortcuts_of(vocab):
    return [each for each in vocab.lex_attr_getters.values() if inspect.isbuiltin(each)]


@pytest.mark.parametrize("language", ["en", "xx"])
def test_shortcuts_give_what_spacys_getters_give(language):
    stock, ours = spacy.blank(language).vocab, accelerate(spacy.blank(language)).vocab
    assert len(shortcuts_of(ours)) == 20
    words = [*PIECES, *map(chr, range(0x250)), *"Ten FIRST 10th 1/2 Aaaaaa11111-----b ²".split()]
    words += ["a" * 99, "a" * 100, *"".join(random_texts([words], 500)).split()]
    for attr, getter in stock.lex_attr_getters.items():
        assert list(map(ours.lex_attr_getters[attr], words)) == list(map(getter, words)), getter


@pytest.mark.thorough
def test_no_letter_or_digit_is_a_mark():
    chars = filter(str.isalnum, map(chr, range(sys.maxunicode + 1)))
    assert {unicodedata.category(c)[0] for c in chars} == {"L", "N"}


def test_getters_follow_changes(monkeypatch):
    nlp = accelerate(spacy.blank("en"))
    monkeypatch.setattr(spacy.lang.en.lex_attrs, "_num_words", ["lakh"])
    nlp.vocab.lex_attr_getters[IS_TITLE] = lambda word: word == "dozen"
    lakh, dozen = accelerate(nlp)("Lakh dozen")
    assert (lakh.like_num, lakh.is_title, dozen.like_num, dozen.is_title) == (
        True,
        False,
        False,
        True,
    )


def test_a_pickled_or_restored_vocab_has_spacys_getters(nlp):
    assert shortcuts_of(nlp.vocab)
    assert b"layerops" not in pickle.dumps(nlp.vocab)
    for vocab in pickle.loads(pickle.dumps(nlp.vocab)), restore(nlp).vocab:
        assert vocab.lex_attr_getters[IS_TITLE] is spacy.lang.lex_attrs.is_title
        assert not shortcuts_of(vocab)


# ---- Changes ----

GIMME = [{ORTH: "gim", NORM: "give"}, {ORTH: "me"}]
OTHER = Tokenizer(Vocab(), {"gimme": GIMME}, suffix_search=re.compile("s!$").search)
CHANGES = {
    "add": lambda t: t.add_special_case("gimme", GIMME),
    "add through the class": lambda t: Tokenizer.add_special_case(t, "gimme", GIMME),
    "replace": lambda t: t.add_special_case("Don't", [{ORTH: "Don't"}]),
    "add a phrase": lambda t: t.add_special_case("gimme 10", [{ORTH: "gimme 10"}]),
    "rules": lambda t: setattr(t, "rules", None),
    "prefix": lambda t: setattr(t, "prefix_search", None),
    "suffix": lambda t: setattr(t, "suffix_search", re.compile("o").search),
    "infix": lambda t: setattr(t, "infix_finditer", re.compile("(?=o)").finditer),
    "token": lambda t: setattr(t, "token_match", re.compile(".*!").fullmatch),
    "url": lambda t: setattr(t, "url_match", re.compile("-").search),
    "from_bytes": lambda t: t.from_bytes(OTHER.to_bytes(exclude=["vocab"])),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_takes_effect(change):
    stock, ours = pair()
    assert_alike(stock, ours, [TEXT])
    before = outcome(ours, TEXT)
    for tokenizer in stock, ours:
        CHANGES[change](tokenizer)
    assert outcome(ours, TEXT) == outcome(stock, TEXT) != before
    assert_alike(stock, ours, [TEXT])


EDITS = {
    "add": lambda t: t.rules.update(gimme=GIMME),
    "remove": lambda t: t.rules.pop("Don't"),
    "norm": lambda t: t.rules["Don't"][0].update(NORM="did"),
    "spoil": lambda t: t.rules["Don't"].append(None),
    "leave a stale cache": lambda t: t.add_special_case("(Don't) x", [{ORTH: "(Don't) x"}]),
}


@pytest.mark.parametrize("edit", EDITS)
def test_rules_that_spacy_does_not_follow_are_left_to_it(edit):
    stock, ours = pair()
    for tokenizer in stock, ours:
        EDITS[edit](tokenizer)
    assert_alike(stock, ours, [TEXT], "spaCy's special cases are not what its `rules` say")


def test_rules_are_compiled_only_once_that_pays():
    _, ours = pair()
    ours(TEXT)
    assert not ours.state().rules
    ours(TEXT * 100)
    assert ours.state().rules


def match(start, end):
    return SimpleNamespace(start=lambda: start, end=lambda: end)


def refuse(word):
    if "know" in word:
        raise KeyError(word)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("token_match", lambda word: word.endswith("é!")),
        ("url_match", {"well-known"}.__contains__),
        ("prefix_search", lambda word: re.match("é", word)),
        ("suffix_search", lambda word: re.search("é.?$", word)),
        ("infix_finditer", lambda word: re.finditer("é|(?=o)", word)),
        ("url_match", re.compile("-").findall),
        # The rest misbehave.
        ("token_match", refuse),
        ("suffix_search", lambda word: match(0, 9) if word == "go" else None),
        ("prefix_search", lambda word: word == "go" or None),
        ("infix_finditer", lambda word: [match(2, 4), match(1, 3)] if word == "gimme" else []),
        ("infix_finditer", lambda word: None if word == "go" else []),
    ],
)
def test_a_users_function_is_called(name, function):
    stock, ours = pair()
    for tokenizer in stock, ours:
        setattr(tokenizer, name, function)
    texts = [TEXT, "éaéé(b éc-déé!", *TEXT.split()]
    assert_alike(stock, ours, texts, f"it calls its {name}")


def test_a_users_function_is_asked_again_where_spacy_would():
    kept = set()
    stock, ours = pair()
    stock.token_match = ours.token_match = kept.__contains__
    assert_alike(stock, ours, ["a-b e.g. c-d"], "it calls its token_match")
    kept.update(["a-b", "c-d"])
    assert [token.text for token in ours("a-b c-d")] == ["a", "-", "b", "c-d"]
    assert_alike(stock, ours, ["a-b c-d"], "it calls its token_match")


# ---- In a pipeline ----


def test_explain_and_restore(nlp):
    assert rows_of(nlp) == ON_LAYEROPS
    nlp.tokenizer.token_match = str.isupper
    assert rows_of(nlp) == [*ON_LAYEROPS, ["token_match", "spaCy", "it is no regular expression"]]
    assert type(restore(nlp).tokenizer) is Tokenizer
    assert rows_of(nlp) == [["tokenization", "spaCy", "it is not accelerated"]]
    nlp.tokenizer = small_tokenizer(nlp.vocab)
    assert type(nlp.tokenizer) is Tokenizer


def test_a_tokenizer_that_is_assigned_later(nlp):
    nlp.tokenizer = small_tokenizer(nlp.vocab)
    assert rows_of(nlp) == ON_LAYEROPS
    for other in type("Mine", (Tokenizer,), {"__slots__": ()})(nlp.vocab), str.split:
        cls, nlp.tokenizer = type(other), other
        assert rows_of(accelerate(nlp)) == [
            ["tokenization", "spaCy", "it is not spaCy's Tokenizer"]
        ]
        assert type(restore(nlp).tokenizer) is cls


def test_enable_and_saving(nlp, tmp_path):
    assert_alike(small_tokenizer(nlp.vocab), nlp.tokenizer, [TEXT])
    nlp.to_disk(tmp_path)
    layerops.spacy.enable()
    try:
        ours = spacy.load(tmp_path)
    finally:
        layerops.spacy.disable()
    assert_alike(spacy.load(tmp_path).tokenizer, ours.tokenizer, [TEXT])
    assert (tmp_path / "tokenizer").read_bytes() == restore(nlp).tokenizer.to_bytes(
        exclude=["vocab"]
    )


def test_pickles_and_copies(nlp):
    assert re.findall(rb"layerops[.\w]*\n\w+", pickle.dumps(nlp, 2)) == [
        b"layerops.spacy\nreaccelerate"
    ]
    for twin in pickle.loads(pickle.dumps(nlp)), copy.deepcopy(nlp):
        assert twin.tokenizer is not nlp.tokenizer
        assert_alike(small_tokenizer(twin.vocab), twin.tokenizer, [TEXT])
        assert shortcuts_of(twin.vocab)
    assert b"layerops" not in pickle.dumps(nlp.tokenizer)
    assert type(copy.copy(nlp.tokenizer)) is Tokenizer


def test_unknown_code_is_left_to_run(nlp, monkeypatch):
    part = fingerprints.PARTS["tokenizer"]._replace(fingerprints="")
    with monkeypatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setitem(fingerprints.PARTS, "tokenizer", part)
        assert "spacy.tokenizer is not what layerops knows" in rows_of(accelerate(nlp))[0][2]
    assert rows_of(accelerate(nlp)) == ON_LAYEROPS


@pytest.mark.parametrize(
    "method",
    [
        pytest.param("fork", marks=pytest.mark.linux),
        pytest.param("spawn", marks=pytest.mark.thorough),
    ],
)
def test_processes(nlp, method, monkeypatch):
    monkeypatch.setattr(spacy.language, "mp", spacy.language.mp.get_context(method))
    nlp.tokenizer.token_match = str.isupper  # which keeps the processes
    texts = list(random_texts([TEXT.split()], 400))
    expected = [outcome(nlp, text) for text in texts]
    assert [outcome(lambda doc: doc, doc) for doc in nlp.pipe(texts, n_process=2)] == expected


def test_threads_that_meet_inside_a_text():
    stock, ours = pair()
    stock.url_match, ours.url_match = None, lambda word: time.sleep(0)
    assert Tokenizing(ours).obstacle() == "it calls its url_match"
    texts = list(random_texts([["well-known", "(go),"]], 1000))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda text: outcome(ours, text), texts))
    assert found == [outcome(stock, text) for text in texts]


# ---- Memory ----


@from_spacy_3_8
def test_memory_zones(nlp):
    stock, n_strings = small_tokenizer(spacy.blank("xx").vocab), len(nlp.vocab.strings)
    for _ in range(2):
        with nlp.memory_zone():
            assert_alike(stock, nlp.tokenizer, [TEXT, TEXT])
            rules = nlp.tokenizer.state().rules
        assert len(nlp.vocab.strings) == n_strings
    assert outcome(nlp, TEXT) == outcome(stock, TEXT)
    assert nlp.tokenizer.state().rules is rules


@from_spacy_3_8
def test_a_zone_that_opens_during_a_text():
    stock, ours = pair()
    zone, words = ours.vocab.memory_zone(), {"open"}
    ours.url_match = lambda word: word in words and (words.clear(), zone.__enter__())[0]
    assert Tokenizing(ours).obstacle() == "it calls its url_match"
    ours("open sesame")
    zone.__exit__(None, None, None)
    assert outcome(ours, "sesame") == outcome(stock, "sesame")


@from_spacy_3_8
def test_a_full_cache_starts_again():
    (stock, ours), asked = pair(), []
    ours.url_match, ours.max_cache_size = asked.append, 10**9
    chunks = [f"{i % 400}-{i // 400}" for i in range(50_000)]
    assert_alike(stock, ours, ["a", "a", " ".join(chunks), "a"], "it calls its url_match")
    assert asked.count("a") == 2


def test_nothing_outlives_the_pipeline():
    nlp = accelerate(spacy.blank("xx"))
    nlp.tokenizer.token_match = nlp.has_pipe  # which closes a cycle
    assert Tokenizing(nlp.tokenizer).obstacle() == "it calls its token_match"
    key, reference = id(nlp.tokenizer), weakref.ref(nlp)
    del nlp
    gc.collect()
    assert reference() is None
    assert key not in AcceleratedTokenizer.states
