"""spaCy's speed, latency and memory: annotating.py TREEBANK.conllu[.gz] [PIPELINE=TEXT_FILE ...]

spaCy caches what it has done for each word. So every timing is of a newly loaded pipeline, which
warms up on every fourth document and is then given the others once. Stock spaCy does that in
thirds, and layerops does all of it after each third, for a median of three.

A text file is prose in the pipeline's language, with an empty line between paragraphs. PEER_PYTHON
may name a Python that has another spaCy, which is then timed with two processes.
"""

import gc
import itertools
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import textwrap
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import spacy
from rules import name_patterns, noun_patterns
from spacy.language import Language
from spacy.tokens import Doc
from timing import machine, peak_megabytes, print_header, print_row, record

import layerops
from layerops._compare.differences import count_differences
from layerops._compare.runs import Side, run_in_batches
from layerops._compare.texts import conllu_documents, read_lines
from layerops.spacy import accelerate

SMALL = "en_core_web_sm"
ROUNDS = 3
LONG_WORDS, TWEET_CHARS = 100_000, 140
N_PARAGRAPHS = 800
PEER = """
import json, sys, time, spacy
model, warm_up, texts = json.load(sys.stdin)
nlp = spacy.load(model)
list(nlp.pipe(warm_up))
start = time.perf_counter()
n_words = sum(map(len, nlp.pipe(texts, n_process=2, batch_size=64)))
print(spacy.__version__, n_words / (time.perf_counter() - start))
"""
Work = Callable[[Language, list[str]], list[Doc]]


class Texts(NamedTuple):
    warm_up: list[str]
    documents: list[str]
    sentences: list[str]
    long: str

    @classmethod
    def read(cls, treebank: Path) -> "Texts":
        parts = conllu_documents(read_lines(treebank))
        warm_up, timed = parts[::4], [part for i, part in enumerate(parts) if i % 4]
        documents = list(map(" ".join, timed))
        # Python's language reference lengthens a small treebank without repeating it.
        words = " ".join([*documents, *topics.values()]).split()
        long = spacy.blank("en")(" ".join(words[:LONG_WORDS]))[:LONG_WORDS].text
        sentences = [sentence for part in timed for sentence in part][::6]
        return cls(list(map(" ".join, warm_up)), documents, sentences, long)


def read_paragraphs(path: Path) -> list[str]:
    """Each one once, and without headings, tables of contents or listings."""
    runs = itertools.groupby(read_lines(path), key=lambda line: bool(line.strip()))
    texts = dict.fromkeys(" ".join(" ".join(lines).split()) for _, lines in runs)
    return [text for text in texts if text.count(" ") >= 30 and text.endswith(".")][:N_PARAGRAPHS]


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def pipe(nlp: Language, texts: list[str], **options: Any) -> list[Doc]:
    return list(nlp.pipe(texts, **options))


def one_by_one(nlp: Language, texts: list[str]) -> list[Doc]:
    return list(map(nlp, texts))


def with_rules(warm_up: list[str]) -> Callable[[], Language]:
    docs = pipe(accelerate(spacy.load(SMALL)), warm_up)
    names, nouns = name_patterns(docs, 1000), noun_patterns(docs, 300)

    def load() -> Language:
        nlp = spacy.load(SMALL)
        nlp.add_pipe("entity_ruler", before="ner").add_patterns(names)
        nlp.add_pipe("span_ruler").add_patterns(nouns)
        return nlp

    return load


class Pipeline(NamedTuple):
    name: str
    warm_up: list[str]
    load: Callable[[], Language] | None = None

    def warmed_up(self, is_ours: bool) -> Language:
        nlp = self.load() if self.load else spacy.load(self.name)
        pipe(accelerate(nlp) if is_ours else nlp, self.warm_up)
        gc.collect()
        return nlp

    def seconds_of_ours(self, work: Work, texts: list[str]) -> tuple[list[Doc], float]:
        return timed(partial(work, self.warmed_up(True), texts))

    def measure(self, title: str, work: Work, texts: list[str]) -> None:
        stock, theirs, ours = self.warmed_up(False), [], []
        wanted: list[Doc] = []
        for third in np.array_split(np.array(texts, object), ROUNDS):
            docs, seconds = timed(partial(work, stock, list(third)))
            wanted += docs
            theirs.append(seconds)
            docs, seconds = self.seconds_of_ours(work, texts)
            ours.append(seconds)
        n_words, ratio = sum(map(len, docs)), sum(theirs) / statistics.median(ours)
        record(f"{self.name}, {title}", ratio)
        print_row(
            f"`{self.name}`, {title}",
            *(f"{n_words / each:,.0f}" for each in (sum(theirs), statistics.median(ours))),
            f"{ratio:.1f}",
            f"{count_differences(wanted, docs).total()} in {n_words:,}",
        )


def scaling(small: Pipeline, texts: list[str]) -> None:
    """The serial part is one thread's time outside the table's entries, which release the GIL."""
    in_entries = [0.0]

    def timing(entry: Callable[..., Any], *args: Any, **options: Any) -> Any:
        result, seconds = timed(partial(entry, *args, **options))
        in_entries[0] += seconds
        return result

    names = [name for name, *_ in layerops._core.declarations()]
    entries = {name: partial(timing, getattr(layerops, name)) for name in names}
    rounds = []
    for _ in range(ROUNDS):
        layerops.set_num_threads(1)
        nlp, in_entries[0] = small.warmed_up(True), 0.0
        with ExitStack() as patches:
            patches.enter_context(mock.patch.dict(vars(layerops), entries))
            for module in "_layers.embedding", "_layers.encoder", "_annotating.decoding":
                patches.enter_context(mock.patch(f"layerops.spacy.{module}.coarse", entries.get))
            docs, one = timed(partial(pipe, nlp, texts))
        layerops.set_num_threads(2)
        rounds.append((one, one - in_entries[0], small.seconds_of_ours(pipe, texts)[1]))
    one, serial, two = 1e6 * np.median(rounds, axis=0) / sum(map(len, docs))
    print_header("µs a word", ["one thread", "of which serial", "two threads", "two over one"])
    print_row(*(f"{each:.2f}" for each in (one, serial, two, one / two)))


def against_peer(python: str, small: Pipeline, texts: list[str]) -> None:
    given = json.dumps([str(spacy.load(SMALL).path), small.warm_up, texts])
    ours = [small.seconds_of_ours(pipe, texts)]
    done = subprocess.run(
        [python, "-c", PEER], input=given, text=True, capture_output=True, check=True
    )
    ours.append(small.seconds_of_ours(pipe, texts))
    version, speed = done.stdout.split()
    our_speed = sum(map(len, ours[0][0])) / statistics.mean(seconds for _, seconds in ours)
    print_header("Words a second", [f"spaCy {version}, two processes", "layerops", "×"])
    print_row(f"{float(speed):,.0f}", f"{our_speed:,.0f}", f"{our_speed / float(speed):.1f}")


def profile(small: Pipeline, texts: list[str]) -> None:
    stock, ours = sides = Side(small.warmed_up(False)), Side(small.warmed_up(True))
    batches = run_in_batches(stock, ours, texts, ours.nlp.batch_size)
    n_words = sum(len(doc) for docs, _ in batches for doc in docs)
    print_header(f"µs a word in {SMALL}", ["", *stock.seconds, "all"])
    for name, side in zip(("stock", "layerops"), sides, strict=True):
        row = [*side.seconds.values(), sum(side.seconds.values())]
        print_row(name, *(f"{1e6 * seconds / n_words:.1f}" for seconds in row))


def latency(small: Pipeline, sentences: list[str]) -> None:
    print_header("ms for a call on one sentence", ["", "median", "99th percentile"])
    for name, is_ours in ("stock", False), ("layerops", True):
        nlp = small.warmed_up(is_ours)
        seconds = [timed(partial(nlp, sentence))[1] for sentence in sentences]
        print_row(name, *(f"{1e3 * each:.2f}" for each in np.percentile(seconds, [50, 99])))


def memory_added(is_ours: bool, texts: Texts) -> tuple[float, float]:
    nlp = Pipeline(SMALL, texts.warm_up[:1]).warmed_up(is_ours)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = peak_megabytes()
    seconds = timed(partial(nlp, texts.long))[1]
    return peak_megabytes() - before, seconds


def main() -> None:
    texts = Texts.read(Path(sys.argv[1]))
    layerops.set_num_threads(2)
    print(f"{machine()}; spaCy {spacy.about.__version__}")
    print_header("Words a second", ["work", "stock", "layerops", "× stock", "differences"])
    small = Pipeline(SMALL, texts.warm_up)
    tweets = [line for text in texts.documents for line in textwrap.wrap(text, TWEET_CHARS)]
    small.measure("documents", pipe, texts.documents)
    Pipeline("en_core_web_md", texts.warm_up).measure("documents", pipe, texts.documents)
    small.measure(f"{TWEET_CHARS} characters each", pipe, tweets)
    small.measure("a sentence a call", one_by_one, texts.sentences)
    small.measure("n_process=2", partial(pipe, n_process=2, batch_size=64), texts.documents)
    ruled = Pipeline(SMALL, texts.warm_up, with_rules(texts.warm_up))
    ruled.measure("with 1,300 patterns", pipe, texts.documents)
    for model, _, file in (argument.partition("=") for argument in sys.argv[2:]):
        paragraphs = read_paragraphs(Path(file))
        others = [text for i, text in enumerate(paragraphs) if i % 4]
        Pipeline(model, paragraphs[::4]).measure("paragraphs", pipe, others)
    scaling(small, texts.documents)
    if python := os.environ.get("PEER_PYTHON"):
        against_peer(python, small, texts.documents)
    latency(small, texts.sentences)
    profile(small, texts.documents)

    print_header(f"One document of {LONG_WORDS:,} words", ["", "MB added", "seconds"])
    for name, is_ours in ("stock", False), ("layerops", True):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print_row(name, *(f"{each:.1f}" for each in pool.apply(memory_added, (is_ours, texts))))


if __name__ == "__main__":
    main()
