"""Takes a batch through several of our components in a row, in parts, on several threads.

A thread takes one part through all of them. Kernels release the GIL, so one thread's Python runs
beside another's arithmetic. The threads end before the batch is handed on. So none of the user's
code runs beside them, and a fork or an abandoned generator finds none.
"""

import contextvars
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from operator import length_hint
from typing import Any

import layerops

from ... import _core
from .._annotating.annotator import Annotator

TOKENIZER = "tokenizer"
CHARS_IN_A_WORD = 5
# A part repays the packing of the weights, and its activations stay in the cache.
FEWEST_WORDS, MOST_WORDS = 500, 3000

# If it is set, it gets the seconds that all threads spend in each component, by its name.
clock: contextvars.ContextVar[Counter[str] | None] = contextvars.ContextVar("clock", default=None)


@dataclass
class Part:
    docs: list[Any]
    n_done: int = 0  # of the components; -1 while it still has texts
    error: BaseException | None = None  # of the next one


def sizes_of(inputs: list[Any]) -> list[int]:
    """In words, roughly. What is neither a text nor a Doc is refused later."""
    return [
        len(x) // CHARS_IN_A_WORD if isinstance(x, str | bytes) else length_hint(x) for x in inputs
    ]


def cut(inputs: list[Any], sizes: list[int], n_threads: int) -> Iterator[list[Any]]:
    """Into parts that shrink, so that the threads finish together (Polychronopoulos and Kuck,
    "Guided Self-Scheduling", 1987)."""
    n_left, first, n_words = sum(sizes), 0, 0
    for end, size in enumerate(sizes, 1):
        n_words += size
        wanted = min(max(n_left // (2 * n_threads), FEWEST_WORDS), MOST_WORDS)
        if end == len(sizes) or (n_words >= wanted and n_left - n_words >= FEWEST_WORDS):
            yield inputs[first:end]
            n_left, first, n_words = n_left - n_words, end, 0


def _would_add(own, docs):
    from spacy.pipeline import EntityRecognizer
    return isinstance(own.component, EntityRecognizer) and not {e.label_ for d in docs for e in d.ents} <= set(own.component.labels)


class Stretch:
    """One batch on its way. `make_doc` is for parts that still have texts."""

    def __init__(
        self, annotators: dict[str, Annotator], make_doc: Callable[[Any], Any], parts: list[Part]
    ) -> None:
        self.annotators, self.make_doc, self.parts = annotators, make_doc, parts
        self.unclaimed, self.claiming = iter(parts), threading.Lock()
        self.working: set[int] = set()
        self.is_stopped = False

    def _timed(self, name: str, work: Callable[[Any], Any], docs: Any) -> Any:
        start, result = time.perf_counter(), work(docs)
        if (seconds := clock.get()) is not None:
            seconds[name] += time.perf_counter() - start  # type: ignore[assignment]
        return result

    def _tokenize(self, part: Part) -> None:
        if part.n_done < 0:
            part.docs, part.n_done = self._timed(TOKENIZER, list, map(self.make_doc, part.docs)), 0

    def _annotate(self, part: Part) -> None:
        """Stops at a component whose work is spaCy's."""
        for name, annotator in self.annotators.items():
            if len(self.parts) > 1:  # the kernels get the cores that no other part has
                _core.limit_this_thread(max(layerops.get_num_threads() - len(self.working) + 1, 1))
            own = type(annotator)(annotator.component)  # which keeps what it finds out in a call
            if len(self.parts) > 1 and _would_add(own, part.docs):
                return
            if self.is_stopped or not self._timed(name, own.has_annotated, part.docs):
                return
            part.n_done += 1

    def _work(self, worker: int) -> None:
        try:
            while not self.is_stopped:
                try:
                    with self.claiming:  # so that the vocab meets the words in their order
                        if not (part := next(self.unclaimed, None)):
                            return
                        self._tokenize(part)
                    self._annotate(part)
                except Exception as error:
                    assert part
                    part.error = error
        finally:
            self.working.discard(worker)
            _core.limit_this_thread(0)

    def _work_side_by_side(self, n_threads: int) -> None:
        threads = []
        self.working = set(range(n_threads))
        try:
            for worker in range(1, n_threads):
                context = contextvars.copy_context()
                thread = threading.Thread(target=context.run, args=(self._work, worker))
                with suppress(RuntimeError):  # as when Python exits; the others do its share
                    thread.start()
                    threads.append(thread)
            self._work(0)
            for thread in threads:
                thread.join()
        except BaseException:  # such as Ctrl-C
            self.is_stopped = True
            for thread in threads:
                thread.join()
            raise

    def annotate(self, n_threads: int, batch_size: int) -> list[Any]:
        """What is left, and any error, comes on the caller's thread and in spaCy's order."""
        self._work_side_by_side(min(n_threads, len(self.parts)))
        for n_done, annotator in enumerate([None, *self.annotators.values()], -1):
            for part in (each for each in self.parts if each.n_done == n_done):
                if part.error:
                    raise part.error
                assert annotator
                part.docs = list(annotator.component.pipe(part.docs, batch_size=batch_size))
                part.n_done += 1
        return [doc for part in self.parts for doc in part.docs]
