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
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc
from timing import machine, print_header, print_row

import layerops.spacy
import spacy
from layerops._compare.texts import conllu_documents, read_lines

ROUNDS = 3
TWEET_CHARS = 140


def warmed_up(nlp: Language, texts: list[str]) -> Language:
    list(nlp.tokenizer.pipe(texts))
    gc.collect()
    return nlp


def seconds_for(work: Callable[[str], object], texts: Iterable[str]) -> float:
    start = time.perf_counter()
    for text in texts:
        work(text)
    return time.perf_counter() - start


def measure(title: str, language: str, warm_up: list[str], texts: list[str]) -> None:
    stock = ours = lexemes = float("inf")
    for _ in range(ROUNDS):
        theirs = warmed_up(spacy.blank(language), warm_up)
        known = {lexeme.text for lexeme in theirs.vocab}
        stock = min(stock, seconds_for(theirs.tokenizer, texts))
        nlp = warmed_up(layerops.spacy.accelerate(spacy.blank(language)), warm_up)
        ours = min(ours, seconds_for(nlp.tokenizer, texts))
        new = [lexeme.text for lexeme in theirs.vocab if lexeme.text not in known]
        vocab = warmed_up(layerops.spacy.accelerate(spacy.blank(language)), warm_up).vocab
        start = time.perf_counter()
        Doc(vocab, new)
        lexemes = min(lexemes, time.perf_counter() - start)
    n_words = sum(map(len, nlp.tokenizer.pipe(texts)))
    cells = [f"{1e6 * seconds / n_words:.2f}" for seconds in (stock, ours, lexemes)]
    print_row(title, *cells[:2], f"{stock / ours:.1f}", cells[2])


def main() -> None:
    parts = conllu_documents(read_lines(Path(sys.argv[1])))
    warm_up = list(map(" ".join, parts[::4]))
    timed = [part for i, part in enumerate(parts) if i % 4]
    documents = list(map(" ".join, timed))
    tweets = [line for text in documents for line in textwrap.wrap(text, TWEET_CHARS)]
    print(f"{machine()}; spaCy {spacy.about.__version__}")
    print_header("µs a word", ["texts", "stock", "layerops", "× stock", "new lexemes"])
    measure("documents", "en", warm_up, documents)
    measure(f"{TWEET_CHARS} characters each", "en", warm_up, tweets)
    measure("sentences", "en", warm_up, [sentence for part in timed for sentence in part])


if __name__ == "__main__":
    main()
