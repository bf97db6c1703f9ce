"""A made-up corpus, labelled by the grammar that makes it, and a pipeline trained on it.

It stands in for a real model where there is none: the work is the same, the English is not.
"""

import random
from dataclasses import dataclass, field

import spacy
from spacy.cli.init_config import init_config
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example
from tqdm import tqdm

from ..spacy import accelerate

WORDS = {
    "DT": "the a this every that another",
    "JJ": "old quiet narrow bright heavy early careful broken distant green famous wooden",
    "NN": "harbour letter engine garden bridge report teacher window market ship map plan visit",
    "VBD": "found painted described sold repaired visited ignored measured opened planned mapped",
    "IN": "near behind under beside without after",
    "RB": "slowly finally often barely twice",
    "GPE": "Lisbon Norway Kenya Osaka Peru Toronto Vienna Chile",
    "DATE": "Monday Tuesday Friday March October December",
}


@dataclass
class Sentence:
    """Each phrase appends its words and returns the position of its head."""

    rng: random.Random
    words: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    ents: list[str] = field(default_factory=list)
    heads: list[int] = field(default_factory=list)
    deps: list[str] = field(default_factory=list)

    def word(self, kind: str, text: str = "") -> int:
        is_name = kind in ("GPE", "DATE")
        self.words.append(text or self.rng.choice(WORDS[kind].split()))
        self.tags.append("NNP" if is_name else kind)
        self.ents.append(f"B-{kind}" if is_name else "O")
        self.heads.append(len(self.heads))
        self.deps.append("ROOT")
        return len(self.words) - 1

    def attach(self, child: int, dep: str, head: int) -> None:
        self.heads[child], self.deps[child] = head, dep

    def noun_phrase(self) -> int:
        if self.rng.random() < 0.2:
            return self.word("GPE")
        determiner = self.word("DT")
        adjectives = [self.word("JJ") for _ in range(self.rng.randrange(3))]
        noun = self.word("NN")
        self.attach(determiner, "det", noun)
        for adjective in adjectives:
            self.attach(adjective, "amod", noun)
        return noun

    def clause(self) -> int:
        subject = self.noun_phrase()
        adverbs = [self.word("RB")] if self.rng.random() < 0.3 else []
        verb = self.word("VBD")
        self.attach(subject, "nsubj", verb)
        for adverb in adverbs:
            self.attach(adverb, "advmod", verb)
        self.attach(self.noun_phrase(), "dobj", verb)
        while self.rng.random() < 0.45:
            is_date = self.rng.random() < 0.3
            preposition = self.word("IN", "before" if is_date else "")
            self.attach(self.word("DATE") if is_date else self.noun_phrase(), "pobj", preposition)
            self.attach(preposition, "prep", verb)
        if self.rng.random() < 0.25:
            self.attach(self.word("CC", "and"), "cc", verb)
            self.attach(self.clause(), "conj", verb)
        return verb


def sample_docs(count: int, seed: int) -> list[Doc]:
    rng, vocab, docs = random.Random(seed), spacy.blank("en").vocab, []
    for _ in range(count):
        s = Sentence(rng)
        for _ in range(rng.randint(1, 6)):
            first, root = len(s.words), s.clause()
            s.attach(s.word(".", "."), "punct", root)
            s.words[first] = s.words[first].capitalize()
        spaces = [word != "." for word in s.words[1:]] + [False]
        docs.append(
            Doc(vocab, s.words, spaces, tags=s.tags, heads=s.heads, deps=s.deps, ents=s.ents)
        )
    return docs


def train_sample_pipeline(n_steps: int = 60, batch_size: int = 4) -> Language:
    """A stock pipeline with en_core_web_sm's kind of model, whose weights layerops trained."""
    config = init_config(lang="en", pipeline=["tagger", "parser", "ner"], optimize="efficiency")
    spacy.util.fix_random_seed(0)
    nlp = accelerate(spacy.util.load_model_from_config(config, auto_fill=True))
    examples = [
        Example(nlp.make_doc(doc.text), doc) for doc in sample_docs(n_steps * batch_size, 0)
    ]
    optimizer = nlp.initialize(lambda: examples)
    for start in tqdm(
        range(0, len(examples), batch_size), "training", unit="step", leave=False, disable=None
    ):
        nlp.update(examples[start : start + batch_size], sgd=optimizer)
    return spacy.util.load_model_from_config(nlp.config).from_bytes(nlp.to_bytes())
