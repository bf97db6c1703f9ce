"""spaCy's speed, latency and memory: annotating.py TREEBANK.conllu[.gz] [PIPELINE=TEXT_FILE ...]

spaCy caches what it has done for each word. So every timing is of a newly loaded pipeline, which
warms up on every fourth document and is then given the others. A text file is prose in the
pipeline's language, with an empty line between paragraphs.
"""

import gc
import itertools
import multiprocessing
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, NamedTuple

import numpy as np
from contenders import CONTENDERS, use_threads
from spacy.language import Language
from spacy.tokens import Doc
from timing import machine, peak_megabytes, print_header, print_row, race, record

import spacy
from layerops._compare.differences import count_differences
from layerops._compare.runs import Side, run_in_batches
from layerops._compare.texts import conllu_documents, read_lines

SMALL = "en_core_web_sm"
ROUNDS = 3
LONG_WORDS = 100_000
N_PARAGRAPHS = 400
Work = Callable[[Language], list[Doc]]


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
        # Python's language reference lengthens the treebank without repeating it.
        words = " ".join([*documents, *topics.values()]).split()
        long = spacy.blank("en")(" ".join(words))[:LONG_WORDS].text
        sentences = [sentence for part in timed for sentence in part][::3]
        return cls(list(map(" ".join, warm_up)), documents, sentences, long)


def read_paragraphs(path: Path) -> list[str]:
    """Each one once, and without headings, tables of contents or listings."""
    runs = itertools.groupby(read_lines(path), key=lambda line: bool(line.strip()))
    texts = dict.fromkeys(" ".join(" ".join(lines).split()) for _, lines in runs)
    return [text for text in texts if text.count(" ") >= 30 and text.endswith(".")][:N_PARAGRAPHS]


def warmed_up(contender: str, model: str, warm_up: list[str]) -> Language:
    nlp = CONTENDERS[contender](spacy.load(model))
    list(nlp.pipe(warm_up))
    gc.collect()
    return nlp


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def measure(title: str, model: str, warm_up: list[str], work: Work, n_threads: int = 2) -> None:
    use_threads(n_threads)
    best, docs = dict.fromkeys(CONTENDERS, float("inf")), {}
    for name in [*CONTENDERS] * ROUNDS:
        docs[name], seconds = timed(partial(work, warmed_up(name, model, warm_up)))
        best[name] = min(best[name], seconds)
    n_words, (*peers, ours) = sum(map(len, docs["stock"])), best.values()
    if n_threads == 2:
        record(f"{model}, {title}", peers[0] / ours)
    print_row(
        f"`{model}`, {title}",
        str(n_threads),
        *(f"{n_words / seconds:,.0f}" for seconds in best.values()),
        *(f"{peer / ours:.1f}" for peer in peers),
        f"{count_differences(docs['stock'], docs['layerops']).total()} in {n_words:,}",
    )


def bare_products(component: Any) -> float:
    """The seconds a word for NumPy to do the component's matrix products, and nothing else."""
    seconds = 0.0
    for node in component.model.walk() if getattr(component, "is_trainable", False) else ():
        if "W" in node.param_names:
            W = node.get_param("W").reshape(-1, node.get_param("W").shape[-1])
            X, Y = (np.ones((2048, n), np.float32) for n in W.shape[::-1])
            repeats = 2 if component.name == "parser" and node is component.model.layers[2] else 1
            seconds += repeats * race({"": partial(np.matmul, X, W.T, Y)}, 2)[""] / len(X)
    return seconds


def profile(texts: Texts) -> None:
    use_threads(2)
    rows: dict[str, Any] = {"stock": np.inf, "layerops": np.inf}
    for _ in range(ROUNDS):
        stock, ours = (Side(warmed_up(name, SMALL, texts.warm_up)) for name in rows)
        batches = run_in_batches(stock, ours, texts.documents, ours.nlp.batch_size)
        n_words = sum(len(doc) for docs, _ in batches for doc in docs)
        for name, side in zip(rows, (stock, ours), strict=True):
            rows[name] = np.minimum(rows[name], np.array([*side.seconds.values()]) / n_words)
    nlp = ours.nlp
    rows["bare products"] = [0, *(bare_products(each) for _, each in nlp.pipeline)]
    print_header(f"µs a word in {SMALL}", ["", "tokenizer", *nlp.pipe_names, "all"])
    for name, row in rows.items():
        print_row(name, *(f"{1e6 * seconds:.1f}" for seconds in [*row, sum(row)]))


def latency(texts: Texts) -> None:
    use_threads(2)
    print_header("ms for a call on one sentence", ["", "median", "99th percentile"])
    for name in CONTENDERS:
        nlp = warmed_up(name, SMALL, texts.warm_up)
        seconds = [timed(partial(nlp, sentence))[1] for sentence in texts.sentences]
        print_row(name, *(f"{1e3 * each:.1f}" for each in np.percentile(seconds, [50, 99])))


def memory_added(contender: str, texts: Texts) -> float:
    use_threads(2)
    nlp = warmed_up(contender, SMALL, texts.warm_up[:1])
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = peak_megabytes()
    nlp(texts.long)
    return peak_megabytes() - before


def main() -> None:
    texts = Texts.read(Path(sys.argv[1]))
    print(f"{machine()}; spaCy {spacy.about.__version__}")
    print_header(
        "Words a second",
        ["work", "threads", *CONTENDERS, "× stock", "× use_blis=False", "differences"],
    )

    def pipe(documents: list[str]) -> Work:
        return lambda nlp: list(nlp.pipe(documents))

    for model in (SMALL, "en_core_web_md"):
        measure("documents", model, texts.warm_up, pipe(texts.documents))
    measure("documents", SMALL, texts.warm_up, pipe(texts.documents), n_threads=1)
    measure("one long document", SMALL, texts.warm_up, lambda nlp: [nlp(texts.long)])
    measure("a sentence a call", SMALL, texts.warm_up, lambda nlp: list(map(nlp, texts.sentences)))
    for model, _, file in (argument.partition("=") for argument in sys.argv[2:]):
        paragraphs = read_paragraphs(Path(file))
        others = [text for i, text in enumerate(paragraphs) if i % 4]
        measure("paragraphs", model, paragraphs[::4], pipe(others))
    latency(texts)
    profile(texts)

    print_header("Memory that the long document adds", ["", "MB"])
    for name in CONTENDERS:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print_row(name, f"{pool.apply(memory_added, (name, texts)):.0f}")


if __name__ == "__main__":
    main()
