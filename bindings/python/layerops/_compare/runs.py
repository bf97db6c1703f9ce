"""Runs a pipeline over texts, and times each component."""

import time
from collections import defaultdict
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import minibatch
from tqdm import tqdm


class Run:
    """A batch size of None gives each text a call of its own."""

    def __init__(self, nlp: Language, texts: list[str], batch_size: int | None, title: str) -> None:
        self.docs: list[Doc] = []
        self.seconds: dict[str, float] = defaultdict(float)
        self.latencies: list[float] = []  # of the batches
        others = {
            name: [each for each in nlp.pipe_names if each != name] for name in nlp.pipe_names
        }
        with tqdm(desc=title, total=len(texts), leave=False, disable=None, unit="doc") as bar:
            for batch in minibatch(texts, batch_size or 1):
                times = [time.perf_counter()]
                docs = list(map(nlp.make_doc, batch))
                for disable in others.values():
                    times.append(time.perf_counter())
                    if batch_size:
                        docs = list(nlp.pipe(docs, batch_size=batch_size, disable=disable))
                    else:
                        docs = [nlp(docs[0], disable=disable)]
                times.append(time.perf_counter())
                for name, seconds in zip(["tokenizer", *others], np.diff(times), strict=True):
                    self.seconds[name] += float(seconds)
                self.latencies.append(times[-1] - times[0])
                self.docs += docs
                bar.update(len(batch))

    def figures(self, n_words: int, with_latency: bool) -> dict[str, Any]:
        seconds = sum(self.latencies)
        found = {
            "words_per_second": n_words / seconds,
            "seconds": seconds,
            "components": self.seconds,
        }
        median, worst = 1000 * np.percentile(self.latencies, [50, 99])
        return found | ({"latency_ms": {"median": median, "p99": worst}} if with_latency else {})
