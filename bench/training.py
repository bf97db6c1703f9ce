"""Training a tagger and parser with spaCy's efficiency config: training.py TREEBANK.conllu[.gz]"""

import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from contenders import CONTENDERS, use_threads
from spacy.cli.init_config import init_config
from spacy.tokens import DocBin
from spacy.training import Example
from spacy.training.converters import conllu_to_docs
from timing import SETTLING_SECONDS, machine, print_header, print_row, record

import spacy
from layerops._compare.texts import read_lines

N_STEPS, STEPS_A_TURN = 200, 20
RUNS = [
    ("stock", 0, 2),
    ("stock", 1, 2),
    ("stock", 2, 2),
    ("use_blis=False", 0, 2),
    ("layerops", 0, 2),
    ("layerops", 1, 2),
    ("layerops", 2, 2),
    ("use_blis=False", 0, 1),
    ("layerops", 0, 1),
]


class Run:
    """spaCy's own batches, dropout and optimizer, timed without its evaluations."""

    def __init__(self, corpus: DocBin, name: str, seed: int, n_threads: int) -> None:
        spacy.util.fix_random_seed(seed)
        config = init_config(lang="en", pipeline=["tagger", "parser"], optimize="efficiency")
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
        self.n_threads, self.n_words, self.seconds = n_threads, 0, 0.0

    def shuffled_batches(self, rng: random.Random) -> Iterator[list[Example]]:
        while True:
            yield from self.settings["batcher"](rng.sample(self.examples, len(self.examples)))

    def take_turn(self) -> None:
        use_threads(self.n_threads)
        time.sleep(SETTLING_SECONDS)
        start = time.perf_counter()
        for _ in range(STEPS_A_TURN):
            batch = next(self.batches)
            self.nlp.update(batch, drop=self.dropout, sgd=self.settings["optimizer"])
            self.n_words += sum(map(len, batch))
        self.seconds += time.perf_counter() - start


def read_corpus(path: Path) -> DocBin:
    return DocBin(docs=conllu_to_docs("\n".join(read_lines(path)), n_sents=10, no_print=True))


def main() -> None:
    print(f"{machine()}; spaCy {spacy.about.__version__}")
    corpus = read_corpus(Path(sys.argv[1]))
    runs = [Run(corpus, *settings) for settings in RUNS]
    for turn in range(N_STEPS // STEPS_A_TURN):
        for (_, seed, _), run in zip(RUNS, runs, strict=True):
            spacy.util.fix_random_seed(1000 * seed + turn)
            run.take_turn()
    print_header(
        f"{N_STEPS} steps", ["", "seed", "threads", "words a second", "tags", "UAS", "LAS"]
    )
    for settings, run in zip(RUNS, runs, strict=True):
        scores = run.nlp.evaluate(run.held_out)
        print_row(
            *map(str, settings),
            f"{run.n_words / run.seconds:,.0f}",
            *(f"{100 * scores[key]:.1f}" for key in ("tag_acc", "dep_uas", "dep_las")),
        )
    speeds = [
        (name, run.n_words / run.seconds)
        for (name, _, n), run in zip(RUNS, runs, strict=True)
        if n == 2
    ]
    peer = max(speed for name, speed in speeds if name != "layerops")
    record("spaCy: training", "the faster spaCy backend", dict(speeds)["layerops"] / peer)


if __name__ == "__main__":
    main()
