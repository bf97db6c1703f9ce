"""`nlp.pipe` on several threads or processes: the same documents, errors and order of events."""

import multiprocessing
import re
import signal
import threading

import numpy as np
import pytest
import spacy
from numpy.testing import assert_array_equal
from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy_checks import assert_identical, assert_same, attempt
from thinc.api import Model

import layerops
from layerops.spacy import accelerate, explain
from layerops.spacy._annotating.annotator import Annotator
from layerops.spacy._piping import processes, stretch

RULES = [{"label": "PAIR", "pattern": [{"LOWER": "the"}, {"POS": "NOUN"}]}]
events = []


@Language.component("noting")
def noting(doc):
    events.append((doc.text, threading.current_thread(), threading.active_count()))
    return doc


@Language.component("decorating")
def decorating(doc):
    if len(doc) % 2:
        doc.cats, doc.user_data["a", 1] = {"odd": 1.0}, (1, {"b": 2.5})
        doc.spans["all"] = [Span(doc, 0, len(doc), "UNHEARD", kb_id="Q0", span_id="first")]
        doc[0].lemma_, doc[0].ent_id_, doc[0].norm_ = "unheard1", "unheard2", "unheard3"
        doc[0].set_morph("Unheard=Yes")
    return doc


def with_rules(nlp):
    nlp.add_pipe("entity_ruler", before="ner").add_patterns(RULES)
    return nlp


@pytest.fixture(scope="module")
def stock(load_model):
    return with_rules(load_model())


@pytest.fixture(scope="module")
def fast(load_model):
    return accelerate(with_rules(load_model()))


@pytest.fixture
def some(texts):
    return [text[:150] for text in texts[:30]] + [""]


@pytest.fixture(autouse=True)
def workers(monkeypatch):
    """Parts are small, and there are three cores. Gives those that have annotated."""
    seen, before, has_annotated = set(), layerops.get_num_threads(), Annotator.has_annotated

    def noted(self, docs, **options):
        seen.add(threading.current_thread())
        return has_annotated(self, docs, **options)

    monkeypatch.setattr(Annotator, "has_annotated", noted)
    monkeypatch.setattr(stretch, "FEWEST_WORDS", 20)
    layerops.set_num_threads(3)
    yield seen
    layerops.set_num_threads(before)


@pytest.fixture
def adding(stock, fast):
    """Adds a component to both pipelines, for one test."""
    before = set(stock.pipe_names)
    yield lambda name, **place: [nlp.add_pipe(name, **place) for nlp in (stock, fast)]
    for name in set(stock.pipe_names) - before:
        stock.remove_pipe(name), fast.remove_pipe(name)


@pytest.mark.parametrize("form", [list, iter, "documents"])
def test_parts_give_the_bits_of_single_texts(stock, fast, some, workers, form):
    docs = list(fast.pipe(list(map(fast.make_doc, some)) if form == "documents" else form(some)))
    assert len(workers) > 1
    assert_same(stock.pipe(some), docs)
    for doc, alone in zip(docs, map(fast, some), strict=True):
        assert_array_equal(doc.tensor, alone.tensor)


@pytest.mark.parametrize("place", [{"first": True}, {"after": "tagger"}, {"after": "lemmatizer"}])
def test_the_users_code_runs_alone_and_in_spacys_order(stock, fast, some, adding, workers, place):
    adding("noting", **place)
    outcomes = []
    for nlp in stock, fast:
        events.clear()
        stream = (noting(nlp.make_doc("read")) and text for text in some)
        for doc in nlp.pipe(stream, batch_size=12):
            noting(doc)
        outcomes.append(events.copy())
    assert outcomes[1] == outcomes[0]
    assert len(workers) > 1


def test_a_source_that_changes_the_tokenizer(load_model, some):
    nlp = accelerate(load_model(enable="ner"))

    def source():
        yield from ["gimme", *some]
        nlp.tokenizer.add_special_case("gimme", [{"ORTH": "gim"}, {"ORTH": "me"}])
        yield "gimme"

    first, *_, last = nlp.pipe(source())
    assert (len(first), len(last)) == (1, 2)


def test_a_layer_of_the_users_gets_whole_batches_on_the_callers_thread(load_model, some, workers):
    nlp, sizes = accelerate(load_model(enable="tok2vec")), []
    layer = Model("mine", lambda _, X, is_train: (sizes.append(len(X)) or X, None))
    nlp.get_pipe("tok2vec").model.layers.append(layer)
    list(nlp.pipe(some))
    assert (sizes, workers) == ([len(some)], {threading.current_thread()})


def test_a_lexemes_getter_of_the_users_runs_on_the_callers_thread(load_model, some, workers):
    nlp, threads = accelerate(load_model(enable="ner")), set()
    nlp.vocab.add_flag(lambda text: bool(threads.add(threading.current_thread())))
    list(nlp.pipe(f"{text} new{i}" for i, text in enumerate(some)))
    list(nlp.pipe([f"{text} newer{i}" for i, text in enumerate(some)]))
    assert threads == {threading.current_thread()}
    assert workers - threads


@pytest.mark.filterwarnings("ignore:.W108")
def test_a_part_that_is_left_to_spacy(stock, fast, some):
    results = []
    for nlp in stock, fast:
        docs = list(nlp.get_pipe("tok2vec").pipe(map(nlp.make_doc, some)))
        with docs[7].retokenize() as retokenizer:
            token = max(docs[7], key=len)
            retokenizer.split(token, [token.text[0], token.text[1:]], [(token, 1), (token, 1)])
        results.append(list(nlp.pipe(docs, disable=["tok2vec", "tagger", "entity_ruler"])))
    assert_same(*results)


@pytest.mark.filterwarnings("ignore:.W108")
@pytest.mark.parametrize("bad", [7, "x" * 1_000_001])
@pytest.mark.parametrize("disable", [[], ["tagger", "attribute_ruler"]])
def test_errors_are_spacys(stock, fast, some, bad, disable):
    texts = [*some, bad, *some] if not disable else some  # the ruler then lacks its POS
    wanted = attempt(lambda: list(stock.pipe(texts, disable=disable)))
    assert wanted[0] is ValueError
    assert attempt(lambda: list(fast.pipe(texts, disable=disable))) == wanted


@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_earliest_components_error_is_the_one(load_model, some):
    nlp, handled = accelerate(load_model()), []
    for name in "tagger", "ner":
        layers = [node for node in nlp.get_pipe(name).model.walk() if node.has_param("W")]
        next(node for node in layers if node.name in ("softmax", "linear")).get_param("W")[:] = (
            np.nan
        )
    with pytest.raises(ValueError, match="component 'tagger'"):
        list(nlp.pipe(some))
    docs = nlp.pipe(some, batch_size=20)
    nlp.get_pipe("tagger").set_error_handler(lambda name, _, x, e: handled.append((name, len(x))))
    assert (list(docs), handled) == ([], [("tagger", 20), ("tagger", len(some) - 20)])


def test_a_handler_that_is_set_while_the_stream_runs(load_model, some):
    nlp, handled = accelerate(load_model(enable=["tok2vec", "tagger"])), []
    docs = nlp.pipe(some, batch_size=20)
    next(docs)
    nlp.get_pipe("tagger").model.get_ref("softmax").get_param("W")[:] = np.nan
    nlp.set_error_handler(lambda name, _, docs, error: handled.append((name, len(docs))))
    assert (len(list(docs)), handled) == (19, [("tagger", len(some) - 20)])


def test_ctrl_c_and_an_abandoned_stream_leave_no_thread(fast, some, monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    n_threads, wanted, tokenize = threading.active_count(), list(fast.pipe(some)), stretch._tokenize
    next(fast.pipe(some))
    assert threading.active_count() == n_threads

    # If Thread.start is interrupted, Python may count a thread that never ran.
    have_started, work = threading.Event(), stretch.Stretch._work

    def working(self, worker):
        (have_started.wait if worker else have_started.set)()
        work(self, worker)

    def interrupting(part):
        if some[9] in part.docs:
            signal.raise_signal(signal.SIGINT)
        tokenize(part)

    with monkeypatch.context() as patch:
        patch.setattr(stretch, "_tokenize", interrupting)
        patch.setattr(stretch.Stretch, "_work", working)
        with pytest.raises(KeyboardInterrupt):
            list(fast.pipe(some))
    assert threading.active_count() == n_threads
    assert_identical(wanted, fast.pipe(some))


def test_threads_that_cannot_start(fast, some, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    wanted = list(fast.pipe(some))
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert_identical(wanted, fast.pipe(some))


def test_n_process_means_threads_where_all_is_ours(fast, some, workers, monkeypatch):
    monkeypatch.setattr(multiprocessing, "Process", None)
    layerops.set_num_threads(1)
    wanted, given = list(fast.pipe(some)), list(map(fast.make_doc, some))
    assert len(workers) == 1
    assert "n_process starts no processes" in explain(fast)
    assert_identical(wanted, fast.pipe(iter(some), n_process=2))
    assert len(workers) > 1
    assert_identical(wanted, fast.pipe(given, n_process=2))
    assert not any(doc.has_annotation("TAG") for doc in given[:-1])  # as with processes
    pairs = list(fast.pipe(zip(some, range(99), strict=False), as_tuples=True, n_process=2))
    assert [context for _, context in pairs] == list(range(len(some)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_processes_give_what_spacys_give(fast, some, adding, monkeypatch):
    adding("decorating")
    assert re.search("n_process starts processes, since decorating is not", explain(fast))
    pairs = [(text, {"number": i}) for i, text in enumerate(some)]
    ours = list(fast.pipe(pairs, as_tuples=True, n_process=2, batch_size=8))
    assert ours[0][0].vocab is fast.vocab
    assert "unheard1" in fast.vocab.strings
    monkeypatch.setattr(processes, "NEEDS", {"unknown"})
    theirs = fast.pipe(pairs, as_tuples=True, n_process=2, batch_size=8)
    for (doc, context), (wanted, its_context) in zip(ours, theirs, strict=True):
        assert_identical([wanted], [doc])
        assert_array_equal(doc.tensor, wanted.tensor)
        assert (doc.user_data, context) == (wanted.user_data, its_context)


def test_a_packed_document_needs_nothing_of_its_vocab(stock):
    doc = decorating(stock("Ada's cats ran."))
    packed = processes._pack(doc)
    assert packed.rest
    first, second = spacy.blank("en").vocab, spacy.blank("en").vocab
    assert_identical([Doc(first).from_bytes(doc.to_bytes())], [processes._unpack(second, packed)])
