"""Runs two pipelines over the same texts in short turns, and times each component.

A machine's speed drifts, so a side that ran whole would be timed at another speed than the other.
"""

import contextvars
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import minibatch

from ..spacy._piping.pipe import segments_of
from ..spacy._piping.stretch import TOKENIZER, clock

DOCS_IN_A_TURN = 8


class Side:
    """One pipeline and its times."""

    def __init__(self, nlp: Language) -> None:
        self.nlp = nlp
        self.seconds: dict[str, float] = defaultdict(float)
        self.latencies: list[float] = []
        names = nlp.pipe_names
        self.others = {name: [each for each in names if each != name] for name in names}

    def call(self, text: str) -> Doc:
        times = [time.perf_counter()]
        doc = self.nlp.make_doc(text)
        for others in self.others.values():
            times.append(time.perf_counter())
            doc = self.nlp(doc, disable=others)
        times.append(time.perf_counter())
        for name, seconds in zip([TOKENIZER, *self.others], np.diff(times).tolist(), strict=True):
            self.seconds[name] += seconds
        self.latencies.append(times[-1] - times[0])
        return doc

    def stream(self, names: list[str], inputs: list[Any], batch_size: int) -> Iterator[Doc]:
        """Times these components, which share the seconds as their threads have spent them."""
        if names == [TOKENIZER]:
            docs = map(self.nlp.make_doc, inputs)
        else:
            others = set(self.others).difference(names)
            docs = self.nlp.pipe(inputs, batch_size=batch_size, disable=others)
        context, spent, seconds = contextvars.copy_context(), dict.fromkeys(names, 0.0), 0.0
        context.run(clock.set, spent)
        while True:
            start, doc = time.perf_counter(), context.run(next, docs, None)
            seconds += time.perf_counter() - start
            if doc is None:
                break
            yield doc
        shares = [spent[name] for name in names]
        for name, share in zip(names, shares, strict=True):
            self.seconds[name] += seconds * (share / sum(shares) if any(shares) else 1 / len(names))

    def figures(self, n_words: int) -> dict[str, Any]:
        seconds = sum(self.seconds.values())
        found = {
            "words_per_second": n_words / seconds,
            "seconds": seconds,
            "components": self.seconds,
        }
        if self.latencies:
            median, worst = 1000 * np.percentile(self.latencies, [50, 99])
            found["latency_ms"] = {"median": median, "p99": worst}
        return found


def _stages(nlp: Language) -> Iterator[list[str]]:
    """The components that layerops runs as one, and each of the others."""
    segments = [([name for name, _ in each], is_one) for each, is_one in segments_of(nlp.pipeline)]
    if segments and segments[0][1]:
        yield [TOKENIZER, *segments.pop(0)[0]]
    else:
        yield [TOKENIZER]
    for names, is_one in segments:
        yield from [names] if is_one else ([name] for name in names)


def _in_turns(streams: Sequence[Iterator[Doc]]) -> list[list[Doc]]:
    """The side that goes second finds warm caches, so the lead changes."""
    outputs: list[list[Doc]] = [[], []]
    n_idle = 0
    for side in cycle([0, 1, 1, 0]):
        docs = list(islice(streams[side], DOCS_IN_A_TURN))
        outputs[side] += docs
        n_idle = 0 if docs else n_idle + 1
        if n_idle == 3:  # both sides are among any three turns
            break
    return outputs


def run_in_batches(
    stock: Side, ours: Side, texts: list[str], batch_size: int
) -> Iterator[list[list[Doc]]]:
    """Each batch's documents from both sides."""
    for batch in minibatch(texts, batch_size):
        items = [batch, batch]
        for *earlier, last in _stages(ours.nlp):
            for name in earlier:
                items[0] = list(stock.stream([name], items[0], batch_size))
            theirs = stock.stream([last], items[0], batch_size)
            items = _in_turns([theirs, ours.stream([*earlier, last], items[1], batch_size)])
        yield items


def run_one_by_one(stock: Side, ours: Side, texts: list[str]) -> Iterator[list[list[Doc]]]:
    for some in minibatch(texts, 4 * DOCS_IN_A_TURN):
        yield _in_turns([map(stock.call, some), map(ours.call, some)])
