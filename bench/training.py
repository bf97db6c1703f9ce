"""The whole of `spacy train`: training.py TRAIN.conllu[.gz] DEV.conllu[.gz] [WORK ...]

The treebank has tags and parses. Its entities and spans are model-labelled, by en_core_web_sm, and
a document's category is the first word of its sentences' ids, which in EWT is the genre.
"""

import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import spacy
from contenders import CONTENDERS
from spacy.cli.init_config import init_config
from spacy.tokens import Doc, DocBin, Span
from spacy.training import Example
from spacy.training.converters import conllu_to_docs
from timing import SETTLING_SECONDS, machine, print_header, print_row, record

from layerops._compare.texts import read_lines

SENTENCES_A_DOC, N_SEEDS = 10, 3
# A real run has batches of 1,000 words for most of its life.
SETTINGS = ["--training.batcher.size.start", "999", "--training.max_steps", "600"]
ON_OPENBLAS = """
import spacy.cli, thinc.api
thinc.api.set_current_ops(thinc.api.NumpyOps(use_blis=False))
spacy.cli.setup_cli()
"""
COMMANDS = {
    "stock": ["-m", "spacy"],
    "use_blis=False": ["-c", ON_OPENBLAS],
    "layerops": ["-m", "layerops.spacy"],
}


class Work(NamedTuple):
    pipeline: list[str]
    optimize: str
    scores: tuple[str, ...]


WORKS = {
    "tagger and parser": Work(
        ["tagger", "parser"], "efficiency", ("tag_acc", "dep_uas", "dep_las")
    ),
    "NER": Work(["ner"], "efficiency", ("ents_f",)),
    "textcat": Work(["textcat"], "efficiency", ("cats_macro_f",)),
    "textcat, accuracy config": Work(["textcat"], "accuracy", ("cats_macro_f",)),
    "spancat": Work(["spancat"], "efficiency", ("spans_sc_f",)),
}


class Run(NamedTuple):
    seconds: float
    scores: dict[str, float]  # of the best model


def read_corpus(path: Path, sentences_a_doc: int = SENTENCES_A_DOC) -> list[Doc]:
    text, labeller = "\n".join(read_lines(path)), spacy.load("en_core_web_sm", enable=["ner"])
    docs = list(conllu_to_docs(text, n_sents=sentences_a_doc, no_print=True))
    genres = re.findall(r"^# sent_id = (\w+)", text, re.MULTILINE)[::sentences_a_doc]
    bare = (
        Doc(labeller.vocab, [token.text for token in doc], [bool(t.whitespace_) for t in doc])
        for doc in docs
    )
    labelled = CONTENDERS["layerops"](labeller).pipe(bare)
    for doc, genre, found in zip(docs, genres, labelled, strict=True):
        doc.spans["sc"] = doc.ents = [Span(doc, e.start, e.end, e.label_) for e in found.ents]
        doc.cats = {each: float(each == genre) for each in sorted(set(genres))}
    return docs


def config_of(work: Work) -> spacy.util.Config:
    config = init_config(lang="en", pipeline=work.pipeline, optimize=work.optimize)
    if config["paths"]["vectors"]:
        config["paths"]["vectors"] = "en_core_web_md"
    return config


def train(corpora: Path, work: Work, contender: str, seed: int) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        config_of(work).to_disk(config := Path(folder, "config.cfg"))
        paths = [f"--paths.{split}={corpora / split}.spacy" for split in ("train", "dev")]
        options = [str(config), "--output", folder, *paths, *SETTINGS, f"--system.seed={seed}"]
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, *COMMANDS[contender], "train", *options],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        seconds = time.perf_counter() - start
        meta = json.loads(Path(folder, "model-best/meta.json").read_text())
    return Run(seconds, meta["performance"])


def time_commands(corpora: Path, titles: list[str]) -> dict[str, dict[str, Run]]:
    print_header("Seconds for the command", ["work", *COMMANDS, "× stock", "× use_blis=False"])
    runs = {}
    for title in titles:
        runs[title] = {name: train(corpora, WORKS[title], name, 0) for name in COMMANDS}
        *peers, ours = seconds = [run.seconds for run in runs[title].values()]
        print_row(title, *(f"{s:.1f}" for s in seconds), *(f"{p / ours:.1f}" for p in peers))
        record(f"spacy train: {title}", peers[0] / ours)
    return runs


def compare_scores(corpora: Path, first_runs: dict[str, dict[str, Run]]) -> None:
    """The other seeds are not timed, so they run side by side."""
    print_header("Scores: the mean, and each seed's", ["work", "score", "stock", "layerops"])
    for title, first in first_runs.items():
        with ThreadPoolExecutor(N_SEEDS - 1) as pool:
            others = {
                name: [
                    pool.submit(train, corpora, WORKS[title], name, s) for s in range(1, N_SEEDS)
                ]
                for name in ("stock", "layerops")
            }
        sides = [[first[name], *(run.result() for run in runs)] for name, runs in others.items()]
        for key in WORKS[title].scores:
            print_row(
                title, key, *(_summary([100 * r.scores[key] for r in runs]) for runs in sides)
            )


def _summary(scores: list[float]) -> str:
    return f"{statistics.mean(scores):.1f} ({', '.join(f'{score:.1f}' for score in scores)})"


def time_updates(sentences: list[Doc], n_turns: int = 4, n_steps: int = 5) -> None:
    """Of a tagger and a parser, on batches of 64 sentences. The first turn warms up."""
    config, trainers = config_of(WORKS["tagger and parser"]), {}
    for name, prepare in CONTENDERS.items():
        nlp = prepare(spacy.util.load_model_from_config(config, auto_fill=True))
        examples = [Example(nlp.make_doc(doc.text), doc) for doc in sentences]
        trainers[name] = nlp, examples, nlp.initialize(examples.__iter__)
    seconds, n_words, rng = dict.fromkeys(trainers, 0.0), 0, random.Random(0)
    for turn in range(1 + n_turns):
        batches = [rng.sample(range(len(sentences)), 64) for _ in range(n_steps)]
        n_words += sum(len(sentences[i]) for batch in batches for i in batch) if turn else 0
        for name, (nlp, examples, optimizer) in trainers.items():
            time.sleep(SETTLING_SECONDS)
            start = time.perf_counter()
            for batch in batches:
                nlp.update([examples[i] for i in batch], drop=0.1, sgd=optimizer)
            seconds[name] += time.perf_counter() - start if turn else 0
    *peers, ours = seconds.values()
    print_header("Updates alone, words a second", [*trainers, "× stock", "× use_blis=False"])
    speeds = (f"{n_words / each:,.0f}" for each in seconds.values())
    print_row(*speeds, *(f"{peer / ours:.1f}" for peer in peers))


def main() -> None:
    print(f"{machine()}; spaCy {spacy.about.__version__}")
    train_path, dev_path, *titles = sys.argv[1:]
    time_updates(read_corpus(Path(dev_path), sentences_a_doc=1))
    with tempfile.TemporaryDirectory() as folder:
        for split, path in ("train", train_path), ("dev", dev_path):
            DocBin(docs=read_corpus(Path(path))).to_disk(Path(folder, f"{split}.spacy"))
        compare_scores(Path(folder), time_commands(Path(folder), titles or list(WORKS)))


if __name__ == "__main__":
    main()
