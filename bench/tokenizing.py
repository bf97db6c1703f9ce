"""The tokenizer alone, against stock spaCy's: tokenizing.py TREEBANK.conllu[.gz]

Every timing is of a new tokenizer and vocab, which warm up on every fourth document and are then
given the others once. The last column is the time that the vocab takes to make the new lexemes
from a list of their words, with layerops.
"""

import gc
import sys
import textwrap
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from spacy.language import Language
from spacy.tokens import Doc
from timing import machine, print_header, print_row

from layerops._compare.texts import conllu_documents, read_lines
from layerops.spacy import accelerate

ROUNDS = 3
TURNS = 10  # short ones, so that a busy machine slows both alike
TWEET_CHARS = 140


def warmed_up(nlp: Language, texts: list[str]) -> Language:
    list(nlp.tokenizer.pipe(texts))
    return nlp


def seconds_for(work: Callable[[Any], object], items: Iterable[Any]) -> float:
    start = time.perf_counter()
    for item in items:
        work(item)
    return time.perf_counter() - start


def measure_once(warm_up: list[str], texts: list[str]) -> np.ndarray:
    """The seconds a word of stock, of layerops, and of the new lexemes alone."""
    stock = warmed_up(spacy.blank("en"), warm_up)
    ours, bare = (warmed_up(accelerate(spacy.blank("en")), warm_up) for _ in range(2))
    seconds, n_words = np.zeros(3), 0
    gc.collect()
    for turn in range(TURNS):
        some = texts[turn * len(texts) // TURNS : (turn + 1) * len(texts) // TURNS]
        seconds[:2] += [seconds_for(nlp.tokenizer, some) for nlp in (stock, ours)]
        words = [token.text for text in some for token in ours.tokenizer(text)]
        new = [word for word in dict.fromkeys(words) if word not in bare.vocab]
        seconds[2] += seconds_for(partial(Doc, bare.vocab), [new])
        n_words += len(words)
    return seconds / n_words


def measure(title: str, warm_up: list[str], texts: list[str]) -> None:
    rounds = [measure_once(warm_up, texts) for _ in range(ROUNDS)]
    stock, ours, lexemes = 1e6 * min(rounds, key=sum)
    print_row(title, f"{stock:.2f}", f"{ours:.2f}", f"{stock / ours:.1f}", f"{lexemes:.2f}")


def main() -> None:
    parts = conllu_documents(read_lines(Path(sys.argv[1])))
    warm_up = list(map(" ".join, parts[::4]))
    timed = [part for i, part in enumerate(parts) if i % 4]
    documents = list(map(" ".join, timed))
    tweets = [line for text in documents for line in textwrap.wrap(text, TWEET_CHARS)]
    print(f"{machine()}; spaCy {spacy.about.__version__}")
    print_header("µs a word", ["texts", "stock", "layerops", "× stock", "new lexemes"])
    measure("documents", warm_up, documents)
    measure(f"{TWEET_CHARS} characters each", warm_up, tweets)
    measure("sentences", warm_up, [sentence for part in timed for sentence in part])


if __name__ == "__main__":
    main()
