"""spaCy's speed and peak memory when annotating: annotating.py TREEBANK.conllu[.gz]"""

import multiprocessing
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import spacy
from contenders import CONTENDERS, use_threads
from spacy.language import Language
from spacy.tokens import Doc
from timing import machine, peak_megabytes, print_header, print_row, race, record

from layerops._compare import count_differences
from layerops._compare.texts import conllu_documents, read_lines

RULE_BASED = ["attribute_ruler", "lemmatizer"]
Work = Callable[[Language], list[Doc]]


def measure(title: str, model: str, exclude: list[str], work: Work) -> None:
    pipelines = {
        name: prepare(spacy.load(model, exclude=exclude)) for name, prepare in CONTENDERS.items()
    }
    docs = {name: work(nlp) for name, nlp in pipelines.items()}  # fills spaCy's caches too
    n_words, n_differences = (
        sum(map(len, docs["stock"])),
        count_differences(docs["stock"], docs["layerops"]).total(),
    )
    for n_threads in (2, 1):
        use_threads(n_threads)
        times = race({name: partial(work, nlp) for name, nlp in pipelines.items()}, rounds=3)
        *peers, ours = times.values()
        if n_threads == 2:
            record(f"spaCy: {title}", "the faster spaCy backend", min(peers) / ours)
        print_row(
            title,
            str(n_threads),
            *(f"{n_words / time:,.0f}" for time in times.values()),
            *(f"{peer / ours:.1f}" for peer in peers),
            f"{n_differences} in {n_words:,}",
        )


def memory_to_annotate(name: str, texts: list[str]) -> float:
    use_threads(2)
    list(CONTENDERS[name](spacy.load("en_core_web_sm")).pipe(texts))
    return peak_megabytes()


def main() -> None:
    documents = conllu_documents(read_lines(Path(sys.argv[1])))
    texts = [" ".join(document) for document in documents]
    sentences = [sentence for document in documents for sentence in document][::4]
    print(f"{machine()}; spaCy {spacy.about.__version__}")
    print_header(
        "Words a second",
        ["work", "threads", *CONTENDERS, "× stock", "× use_blis=False", "differences"],
    )
    measure("sm, no rules", "en_core_web_sm", RULE_BASED, lambda nlp: list(nlp.pipe(texts)))
    measure("md, no rules", "en_core_web_md", RULE_BASED, lambda nlp: list(nlp.pipe(texts)))
    measure("sm, whole", "en_core_web_sm", [], lambda nlp: list(nlp.pipe(texts)))
    measure(
        "sm, no rules, by sentence",
        "en_core_web_sm",
        RULE_BASED,
        lambda nlp: list(map(nlp, sentences)),
    )

    print_header("Peak memory of a process that runs sm, whole", ["", "MB"])
    for name in CONTENDERS:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print_row(name, f"{pool.apply(memory_to_annotate, (name, texts)):.0f}")


if __name__ == "__main__":
    main()
