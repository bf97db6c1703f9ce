"""The speed of token patterns and lemmas: rules.py TREEBANK.conllu[.gz]

Each component is loaded anew, warms up on every fourth document, and is timed on the others, which
have the annotations of the components before it. Patterns are drawn from the warm-up, so they match
as often as real ones do.
"""

import gc
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import spacy
from spacy.language import Language
from spacy.matcher import Matcher
from spacy.tokens import Doc
from timing import machine, print_header, print_row

from layerops._compare.texts import conllu_documents, read_lines
from layerops.spacy import accelerate

MODEL = "en_core_web_sm"
ROUNDS = 3
STOCK_STEPS = (
    3 * 10**7
)  # of patterns times words: stock is timed on fewer documents if they are more

Patterns = list[dict[str, Any]]


def name_patterns(docs: list[Doc], count: int) -> Patterns:
    """Two or three words each."""
    words = [[token.lower_ for token in doc] for doc in docs]
    names = {tuple(x[i : i + n]) for x in words for n in (2, 3) for i in range(len(x) - n)}
    chosen = random.Random(0).sample(sorted(names), count)
    return [
        {"label": f"LABEL{i % 10}", "pattern": [{"LOWER": word} for word in name]}
        for i, name in enumerate(chosen)
    ]


def noun_patterns(docs: list[Doc], count: int) -> Patterns:
    """The commonest nouns, each after any number of adjectives."""
    nouns = Counter(token.lemma_ for doc in docs for token in doc if token.pos_ == "NOUN")
    return [
        {"label": "THING", "pattern": [{"POS": "ADJ", "OP": "*"}, {"LEMMA": noun}]}
        for noun, _ in nouns.most_common(count)
    ]


def seconds_of(work: Callable[..., Any], *inputs: Any) -> float:
    start = time.perf_counter()
    work(*inputs)
    return time.perf_counter() - start


def micros_a_word(component: Callable[[Doc], Any], warm_up: list[Doc], timed: list[Doc]) -> float:
    for doc in warm_up:
        component(doc.copy())
    docs = [doc.copy() for doc in timed]
    gc.collect()
    return 1e6 * seconds_of(list, map(component, docs)) / sum(map(len, docs))


def print_ratio(title: str, *rounds: list[float]) -> None:
    stock, ours = map(min, rounds)
    print_row(title, f"{stock:.2f}", f"{ours:.2f}", f"{stock / ours:.1f}")


def measure_patterns(name: str, patterns: Patterns, warm_up: list[Doc], timed: list[Doc]) -> None:
    matching: list[list[float]] = [[], []]
    adding: list[list[float]] = [[], []]
    share = max(len(patterns) * sum(map(len, timed)) // STOCK_STEPS, 1)
    for is_ours in [False, True] * ROUNDS:
        nlp = spacy.blank("en", vocab=timed[0].vocab)
        if name == "Matcher":
            matcher = Matcher(nlp.vocab)
            component = accelerate(matcher) if is_ours else matcher
            seconds = sum(seconds_of(matcher.add, x["label"], [x["pattern"]]) for x in patterns)
        else:
            component = (accelerate(nlp) if is_ours else nlp).add_pipe(name)
            seconds = seconds_of(component.add_patterns, patterns)
        adding[is_ours].append(1e6 * seconds / len(patterns))
        if is_ours:
            matching[is_ours].append(micros_a_word(component, warm_up, timed))
        elif not matching[is_ours]:  # which has no cache, and takes seconds
            matching[is_ours].append(micros_a_word(component, warm_up[:1], timed[::share]))
    print_ratio(f"`{name}`, {len(patterns):,} patterns", *matching)
    print_ratio("adding a pattern", *adding)


def measure_component(nlp: Language, name: str, warm_up: list[Doc], timed: list[Doc]) -> None:
    times: list[list[float]] = [[], []]
    saved = nlp.get_pipe(name).to_bytes(exclude=["vocab"])
    for is_ours in [False, True] * ROUNDS:
        fresh = spacy.blank("en", vocab=nlp.vocab)
        component = (accelerate(fresh) if is_ours else fresh).add_pipe(name)
        times[is_ours].append(micros_a_word(component.from_bytes(saved), warm_up, timed))
    print_ratio(f"`{MODEL}`'s `{name}`", *times)


def main() -> None:
    nlp = accelerate(spacy.load(MODEL, exclude=["ner"]))
    texts = list(map(" ".join, conllu_documents(read_lines(Path(sys.argv[1])))))
    rules = ["attribute_ruler", "lemmatizer"]
    docs = list(nlp.pipe(texts, disable=rules))
    warm_up, timed = docs[::4], [doc for i, doc in enumerate(docs) if i % 4]
    print(f"{machine()}; spaCy {spacy.about.__version__}")
    print_header("µs a word, or a pattern", ["work", "stock", "layerops", "× stock"])
    for name in rules:
        measure_component(nlp, name, warm_up, timed)
        list(map(nlp.get_pipe(name), docs))
    for name in "entity_ruler", "Matcher":
        for count in 1000, 20_000:
            measure_patterns(name, name_patterns(warm_up, count), warm_up, timed)
    measure_patterns("span_ruler", noun_patterns(warm_up, 300), warm_up, timed)


if __name__ == "__main__":
    main()
