"""to_arrow beside a loop over tokens that fills a data frame: tables.py TREEBANK.conllu[.gz]"""

import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import spacy
from spacy.tokens import Doc
from timing import machine, print_header, print_row, race

from layerops._compare.texts import conllu_documents, read_lines
from layerops.spacy import accelerate, to_arrow

ATTRS = ["text", "lemma", "pos", "dep", "ent_type"]


def by_tokens(docs: Iterable[Doc]) -> Any:
    rows = [(t.text, t.lemma_, t.pos_, t.dep_, t.ent_type_) for doc in docs for t in doc]
    return pd.DataFrame(rows, columns=ATTRS)


def by_arrow(docs: Iterable[Doc]) -> Any:
    return to_arrow(docs, ATTRS).to_pandas()


def measure(title: str, docs: list[Doc]) -> None:
    times = race(
        {
            "loop": partial(by_tokens, docs),
            "list": partial(by_arrow, docs),
            "iterator": lambda: by_arrow(iter(docs)),
        }
    )
    loop, *ours = (1e6 * seconds / sum(map(len, docs)) for seconds in times.values())
    print_row(title, f"{loop:.2f}", *(f"{each:.2f}, {loop / each:.1f}×" for each in ours))


def main() -> None:
    parts = conllu_documents(read_lines(Path(sys.argv[1])))
    nlp = accelerate(spacy.load("en_core_web_sm"))
    print(f"{machine()}; pandas {pd.__version__}")
    print_header(
        "µs a word, for five attributes in a data frame",
        ["texts", "the loop", "a list", "an iterator"],
    )
    measure("documents", list(nlp.pipe(map(" ".join, parts))))
    measure("sentences", list(nlp.pipe(sentence for part in parts for sentence in part)))


if __name__ == "__main__":
    main()
