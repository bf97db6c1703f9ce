"""spaCy's training speed and scores: training.py TREEBANK.conllu[.gz] [WORK ...]

The treebank has tags and parses. Its entities and spans are model-labelled, by en_core_web_sm, and
a document's category is the first word of its sentences' ids, which in EWT is the genre.
"""

import random
import re
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import spacy
from contenders import CONTENDERS, use_threads
from spacy.cli.init_config import init_config
from spacy.tokens import Doc, DocBin, Span
from spacy.training import Example
from spacy.training.converters import conllu_to_docs
from timing import SETTLING_SECONDS, machine, print_header, print_row, record

from layerops._compare.texts import read_lines

STEPS_A_TURN, SENTENCES_A_DOC = 20, 10


class Work(NamedTuple):
    pipeline: list[str]
    optimize: str
    n_steps: int
    scores: tuple[str, ...] = ()  # with any, there are three seeds


WORKS = {
    "tagger and parser": Work(
        ["tagger", "parser"], "efficiency", 200, ("tag_acc", "dep_uas", "dep_las")
    ),
    "NER": Work(["ner"], "efficiency", 400, ("ents_f",)),
    "tagger and parser, accuracy config": Work(["tagger", "parser"], "accuracy", 40),
    "textcat": Work(["textcat"], "efficiency", 100),
    "textcat, accuracy config": Work(["textcat"], "accuracy", 40),
    "spancat": Work(["spancat"], "efficiency", 100),
}


class Run:
    """spaCy's own batches, dropout and optimizer, timed without its evaluations."""

    def __init__(self, corpus: DocBin, work: Work, name: str, seed: int, n_threads: int) -> None:
        spacy.util.fix_random_seed(seed)
        config = init_config(lang="en", pipeline=work.pipeline, optimize=work.optimize)
        if config["paths"]["vectors"]:
            config["paths"]["vectors"] = "en_core_web_md"
        self.nlp = CONTENDERS[name](spacy.util.load_model_from_config(config, auto_fill=True))
        examples = [
            Example(self.nlp.make_doc(doc.text), doc) for doc in corpus.get_docs(self.nlp.vocab)
        ]
        self.held_out, self.examples = examples[::5], [e for i, e in enumerate(examples) if i % 5]
        self.settings = spacy.registry.resolve(
            {key: config.interpolate()["training"][key] for key in ("batcher", "optimizer")}
        )
        self.dropout = config["training"]["dropout"]
        self.nlp.initialize(lambda: self.examples, sgd=self.settings["optimizer"])
        self.batches = self.shuffled_batches(random.Random(seed))
        self.name, self.seed, self.n_threads = name, seed, n_threads
        self.n_words, self.seconds = 0, 0.0

    def shuffled_batches(self, rng: random.Random) -> Iterator[list[Example]]:
        while True:
            yield from self.settings["batcher"](rng.sample(self.examples, len(self.examples)))

    def take_turn(self, turn: int) -> None:
        spacy.util.fix_random_seed(1000 * self.seed + turn)
        use_threads(self.n_threads)
        time.sleep(SETTLING_SECONDS)
        start = time.perf_counter()
        for _ in range(STEPS_A_TURN):
            batch = next(self.batches)
            self.nlp.update(batch, drop=self.dropout, sgd=self.settings["optimizer"])
            self.n_words += sum(map(len, batch))
        self.seconds += time.perf_counter() - start


def read_corpus(path: Path) -> DocBin:
    text, labeller = "\n".join(read_lines(path)), spacy.load("en_core_web_sm", enable=["ner"])
    docs = list(conllu_to_docs(text, n_sents=SENTENCES_A_DOC, no_print=True))
    genres = re.findall(r"^# sent_id = (\w+)", text, re.MULTILINE)[::SENTENCES_A_DOC]
    for doc, genre in zip(docs, genres, strict=True):
        words, spaces = [token.text for token in doc], [bool(token.whitespace_) for token in doc]
        found = labeller(Doc(labeller.vocab, words, spaces)).ents
        doc.spans["sc"] = doc.ents = [Span(doc, ent.start, ent.end, ent.label_) for ent in found]
        doc.cats = {each: float(each == genre) for each in sorted(set(genres))}
    return DocBin(docs=docs)


def train_in_turns(corpus: DocBin, work: Work) -> dict[tuple[str, int], list[Run]]:
    seeds = range(3 if work.scores else 1)
    plan = {
        ("stock", 2): seeds,
        ("use_blis=False", 2): [0],
        ("layerops", 2): seeds,
        ("layerops", 1): [0],
    }
    runs = {
        (name, n_threads): [Run(corpus, work, name, seed, n_threads) for seed in of_contender]
        for (name, n_threads), of_contender in plan.items()
    }
    for turn in range(work.n_steps // STEPS_A_TURN):
        for run in (run for group in runs.values() for run in group):
            run.take_turn(turn)
    return runs


def main() -> None:
    print(f"{machine()}; spaCy {spacy.about.__version__}")
    corpus, score_rows = read_corpus(Path(sys.argv[1])), []
    columns = (
        "steps",
        "stock",
        "use_blis=False",
        "layerops",
        "on one thread",
        "× stock",
        "× use_blis=False",
    )
    print_header("Words a second", ["work", *columns])
    for title in sys.argv[2:] or WORKS:
        runs = train_in_turns(corpus, work := WORKS[title])
        speeds = [
            sum(run.n_words for run in group) / sum(run.seconds for run in group)
            for group in runs.values()
        ]
        *peers, ours, _ = speeds
        ratios = (f"{ours / peer:.1f}" for peer in peers)
        print_row(title, str(work.n_steps), *(f"{speed:,.0f}" for speed in speeds), *ratios)
        if work.scores:
            record(f"training: {title}", ours / peers[0])
            found = [
                [run.nlp.evaluate(run.held_out) for run in runs[name, 2]]
                for name in ("stock", "layerops")
            ]
            score_rows += [
                (key, [[100 * each[key] for each in side] for side in found]) for key in work.scores
            ]
    print_header("Scores over three seeds: the mean, and each", ["score", "stock", "layerops"])
    for key, sides in score_rows:
        shown = (
            f"{statistics.mean(side):.1f} ({', '.join(f'{x:.1f}' for x in side)})" for side in sides
        )
        print_row(key, *shown)


if __name__ == "__main__":
    main()
