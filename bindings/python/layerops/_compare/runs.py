"""Runs two pipelines over the same texts in short turns, and times each component.

A machine's speed drifts, so a side that ran whole would be timed at another speed than the other.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle, groupby, islice
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import minibatch

from ..spacy._patching.takeover import stand_ins_of

TOKENIZER = "tokenizer"
DOCS_IN_A_TURN = 8


class _Timed:
    """A stream, with the time spent in it and in those that feed it."""

    def __init__(self, stream: Iterator[Any]) -> None:
        # Under a generator's name for its source, which lets our components find each other.
        self.gi_yieldfrom, self.seconds = stream, 0.0

    def __iter__(self) -> "_Timed":
        return self

    def __next__(self) -> Any:
        start = time.perf_counter()
        try:
            return next(self.gi_yieldfrom)
        finally:
            self.seconds += time.perf_counter() - start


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
        self.add_times([TOKENIZER, *self.others], times)
        self.latencies.append(times[-1] - times[0])
        return doc

    def chain(self, names: list[str], inputs: list[Any], batch_size: int) -> list[_Timed]:
        """The inputs as a stream, and then each of these components' outputs."""
        streams = [_Timed(iter(inputs))]
        for name in names:
            if name == TOKENIZER:
                stream = map(self.nlp.make_doc, streams[-1])
            elif len(names) > 1:
                stream = self.nlp.get_pipe(name).pipe(streams[-1], batch_size=batch_size)
            else:
                others = self.others[name]
                stream = self.nlp.pipe(streams[-1], batch_size=batch_size, disable=others)
            streams.append(_Timed(stream))
        return streams

    def add_times(self, names: list[str], running_totals: list[float]) -> None:
        for name, seconds in zip(names, np.diff(running_totals).tolist(), strict=True):
            self.seconds[name] += seconds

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
    """Neighbours that layerops has taken over hand each other batches, so they run together."""
    yield [TOKENIZER]
    for is_ours, group in groupby(nlp.pipeline, lambda each: bool(stand_ins_of(each[1]))):
        names = [name for name, _ in group]
        yield from [names] if is_ours else ([name] for name in names)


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
    sides = stock, ours
    for batch in minibatch(texts, batch_size):
        items = [batch, batch]
        for names in _stages(ours.nlp):
            chains = [s.chain(names, x, batch_size) for s, x in zip(sides, items, strict=True)]
            items = _in_turns([chain[-1] for chain in chains])
            for side, chain in zip(sides, chains, strict=True):
                side.add_times(names, [stream.seconds for stream in chain])
        yield items


def run_one_by_one(stock: Side, ours: Side, texts: list[str]) -> Iterator[list[list[Doc]]]:
    for some in minibatch(texts, 4 * DOCS_IN_A_TURN):
        yield _in_turns([map(stock.call, some), map(ours.call, some)])
