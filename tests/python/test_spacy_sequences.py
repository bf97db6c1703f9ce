"""The same random things are done to a stock pipeline and to an accelerated one.

After each, both annotate a stream, and must agree on every annotation, on any exception, and on
how much of the stream they had read when each document came out.
"""

import contextlib
import functools
import os
import pickle
import random

import numpy as np
import pytest
import record
import spacy
from spacy.language import Language
from spacy.lookups import Lookups
from spacy.tokens import Doc, Span
from spacy.training import Example
from spacy_checks import attempt
from test_spacy_rules import CONDITIONS, EFFECTS, WORDS, random_rule, unshared

from layerops._compare.sample import sample_docs
from layerops.spacy import accelerate, restore
from layerops.spacy._annotating import lemma_tables
from layerops.spacy._batches import batch
from layerops.spacy._patching import takeover
from layerops.spacy._piping import pipe, stretch

pytestmark = pytest.mark.filterwarnings("ignore")
N_SEEDS = int(os.environ.get("LAYEROPS_TEST_SEQUENCES", "20"))
N_STEPS = 14
COLUMNS = ["ORTH", "TAG", "POS", "MORPH", "LEMMA", "HEAD", "DEP", "SENT_START"]
COLUMNS += ["ENT_IOB", "ENT_TYPE", "ENT_KB_ID"]
STRINGS = ["tag_", "lemma_", "dep_", "ent_type_", "morph"]
USUAL = ["tok2vec", "tagger", "morphologizer", "parser", "attribute_ruler", "lemmatizer", "ner"]


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch, eager_matchers):
    monkeypatch.setattr(stretch, "FEWEST_WORDS", 4)


@Language.component("split_a_token")
def split_a_token(doc):
    with doc.retokenize() as retokenizer:
        for token in [token for token in doc if token.text == "geese"][:1]:
            retokenizer.split(token, ["gee", "se"], [(token, 1), (token, 1)])
    return doc


@Language.component("merge_tokens")
def merge_tokens(doc):
    with doc.retokenize() as retokenizer:
        if len(doc) > 5:
            retokenizer.merge(doc[1:3])
    return doc


def small_tables():
    lookups = Lookups()
    lookups.add_table("lemma_rules", {"noun": [["s", ""], ["ts", "r"], ["e", ""], ["se", "s"]]})
    lookups.add_table("lemma_index", {"noun": ["car", "dog", "gee"]})
    lookups.add_table("lemma_exc", {"x": {"ran": ["run"]}})
    return lookups


@functools.cache
def pickled_parts():
    nlp = restore(record.pipeline_of_every_kind()[0])
    Span.remove_extension("confidence")
    nlp.replace_pipe("lemmatizer", "lemmatizer", config={"mode": "rule"})
    nlp.get_pipe("lemmatizer").initialize(lookups=small_tables())
    for name in "beam_ner", "spancat":  # whose sums of scores have many near ties
        nlp.remove_pipe(name)
    return pickle.dumps(nlp)


def annotations(doc):
    strings = [attempt(lambda: str(getattr(t, name))) for t in doc for name in STRINGS]  # noqa: B023
    strings += [(x.start, x.end, x.label) for x in doc.spans.get("ruler", ())]
    return doc.to_array(COLUMNS).tolist(), strings, record.exact_results(doc)[1]


class Session:
    """A user's pipeline. Each public method is a step, which draws its choices from `rng`."""

    def __init__(self, seed, prepare):
        self.rng, self.pattern = random.Random(seed), [{}]
        self.nlp, self.other = pickle.loads(pickled_parts()), pickle.loads(pickled_parts())
        names = [name for name in USUAL if self.rng.random() < 0.8]
        if self.rng.random() < 0.3:
            self.nlp = spacy.blank("xx")
            for name in names:
                self.nlp.add_pipe(name, source=self.other)
        for name in self.nlp.component_names:
            if name not in names:
                self.nlp.remove_pipe(name)
        prepare(self.nlp)

    def _any_name(self):
        return self.rng.choice(self.nlp.component_names)

    def _any_place(self):
        return {"before": self._any_name()} if self.rng.random() < 0.7 else {}

    def _any_with(self, attribute):
        return self.rng.choice([c for _, c in self.nlp.components if getattr(c, attribute, None)])

    def _doc(self, vocab):
        rng, n = self.rng, self.rng.choice([0, 1, 4, 7, 9])
        words = [rng.choice([*WORDS, f"new{rng.randrange(999)}s"]) for _ in range(n)]
        doc = Doc(vocab, words)
        if n > 3 and rng.random() < 0.3:
            doc.set_ents([Span(doc, 1, 3, rng.choice(["ORG", "OWN"]))], default="missing")
            doc[0].tag_, doc[1].pos_, doc[2].lemma_, doc[3].is_sent_start = "OWN", "X", "own", True
            doc[2].set_morph("Own=Yes")
        return doc

    def _inputs(self):
        vocabs = self.rng.choice([[0], [0], [0], [1], [0, 1]])
        for _ in range(6):
            doc = self._doc([self.nlp, self.other][self.rng.choice(vocabs)].vocab)
            yield doc.text if vocabs == [0] and self.rng.random() < 0.5 else doc

    def annotate(self):
        inputs, seen = list(self._inputs()), []
        stream = (seen.append("read") or each for each in inputs)
        stream = self.rng.choice([stream, stream, inputs])
        size = self.rng.choice([None, 1, 2, 4, 1000])
        for doc in self.nlp.pipe(stream, batch_size=size) if size else map(self.nlp, stream):
            seen.append(annotations(doc))
        return seen

    def add_component(self):
        kind = self.rng.choice(["split_a_token", "split_a_token", "merge_tokens", "sentencizer"])
        self.nlp.add_pipe(kind, f"added{self.rng.random()}", **self._any_place())

    def source_component(self):
        name = self.rng.choice(self.other.pipe_names)
        new_name = f"sourced{self.rng.random()}" if name in self.nlp.component_names else name
        self.nlp.add_pipe(name, new_name, source=self.other, **self._any_place())

    def replace_component(self):
        ruler = self.nlp.replace_pipe(self._any_name(), "attribute_ruler")
        ruler.add(**unshared(random_rule(self.rng)))

    def disable_or_enable_component(self):
        name = self._any_name()
        (self.nlp.enable_pipe if name in self.nlp.disabled else self.nlp.disable_pipe)(name)

    def remove_component(self):
        self.nlp.remove_pipe(self._any_name())

    def override_method(self):
        ruler = self._any_with("load_from_tag_map")
        ruler.set_annotations = tag_all

    def add_label(self):
        self._any_with("moves").add_label(self.rng.choice(["LATE", "LATER"]))

    def add_rule(self):
        self._any_with("load_from_tag_map").add(**unshared(random_rule(self.rng)))

    def add_entity_ruler(self):
        kind, rng = self.rng.choice(["entity_ruler", "span_ruler"]), self.rng
        ruler = self.nlp.add_pipe(kind, f"added{rng.random()}", **self._any_place())
        ruler.add_patterns([{"label": x, "pattern": rng.sample(CONDITIONS, 2)} for x in "ABC"])

    def add_rules_by_refilling(self):
        ruler = self._any_with("load_from_tag_map")
        for _ in range(2):
            self.pattern[0] = unshared(self.rng.choice(CONDITIONS))
            ruler.add([self.pattern], dict(self.rng.choice(EFFECTS)))

    def edit_table(self):
        component = self._any_with("lemmatize")
        before, after = (Doc(component.vocab, ["cats"], pos=["NOUN"]) for _ in range(2))
        component(before)
        nouns = component.lookups.get_table("lemma_index")["noun"]
        nouns[0] = {"car": "cat", "cat": "car"}[nouns[0]]
        component.cache.clear()
        return before[0].lemma_, component(after)[0].lemma_

    def edit_weights(self):
        nodes = [node for node in self._any_with("model").model.walk() if node.has_param("W")]
        node, noise = self.rng.choice(nodes), np.random.default_rng(self.rng.randrange(999))
        W = node.get_param("W")
        new = noise.normal(0, 0.4, W.shape).astype("f")
        node.set_param("W", new) if self.rng.random() < 0.5 else np.copyto(W, new)

    def annotate_in_a_memory_zone(self):
        with getattr(self.nlp, "memory_zone", contextlib.nullcontext)():
            return [annotations(self.nlp(self._doc(self.other.vocab).text)) for _ in range(3)]

    def annotate_without_models(self):
        models = [name for name, each in self.nlp.pipeline if getattr(each, "model", None)]
        with self.nlp.select_pipes(disable=models):
            return self.annotate()

    def update(self):
        """The gradients are dropped, since rounding in them would soon part the two sides."""
        golds = sample_docs(2, self.rng.randrange(999))
        spacy.util.fix_random_seed(0)
        losses = self.nlp.update([Example(self.nlp.make_doc(y.text), y) for y in golds], sgd=False)
        return {name: Loss(loss) for name, loss in losses.items()}

    def pickle(self):
        try:
            self.nlp, self.other = pickle.loads(pickle.dumps((self.nlp, self.other)))
        except (AttributeError, pickle.PicklingError) as error:
            # After an update, listeners hold a local function, which each side names otherwise.
            return type(error), str(error).partition("update.<locals>")[1]


class Loss(float):
    def __eq__(self, other):
        return float(self) == pytest.approx(float(other), rel=1e-3, abs=1e-6)


def tag_all(doc, matches):
    for token in doc:
        token.tag_ = "ALL"


STEPS = [name for name in vars(Session) if not name.startswith("_")]


def check_sequence(seed):
    sessions = Session(seed, lambda nlp: nlp), Session(seed, accelerate)
    done = []
    for step in random.Random(seed).choices(STEPS, k=N_STEPS):
        for name in step, "annotate":
            done.append(name)
            wanted, got = (attempt(getattr(session, name)) for session in sessions)
            assert got == wanted, f"after {done}"


@pytest.mark.parametrize("seed", range(N_SEEDS))
@pytest.mark.sampled(8)
def test_random_steps(seed):
    check_sequence(seed)


# Each takes out one precaution.
FAULTS = {
    "any batch": (batch, "require", lambda assumption: None),
    "stale index": (
        lemma_tables._IndexView,
        "__contains__",
        lambda self, x: x in self.index.places,
    ),
    "ignored methods": (takeover.StandIn, "obstacle", lambda self: ""),
    "reading ahead": (pipe, "RuleAnnotator", ()),
}


@pytest.mark.large
@pytest.mark.parametrize("fault", FAULTS)
def test_the_steps_find_a_fault(fault, monkeypatch):
    list(map(check_sequence, range(N_SEEDS)))  # so that only the fault can fail them
    monkeypatch.setattr(*FAULTS[fault])
    with pytest.raises(AssertionError, match="after"):
        list(map(check_sequence, range(N_SEEDS)))
