"""Takes a batch through several of our components in a row, in parts, on several threads.

A thread takes one part through all of them. Kernels release the GIL, so one thread's Python runs
beside another's arithmetic. The threads end before the batch is handed on. So none of the user's
code runs beside them, and a fork or an abandoned generator finds none.
"""

import contextvars
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import length_hint
from typing import Any

import layerops

from ... import _core
from .._annotating.annotator import Annotator

TOKENIZER = "tokenizer"
CHARS_IN_A_WORD = 5
# A smaller part has too few repeated words, and a larger one holds the GIL for too long at once.
FEWEST_WORDS, MOST_WORDS = 2000, 6000

# If it is set, it gets the seconds that all threads spend in each component, by its name.
clock = contextvars.ContextVar[dict[str, float] | None]("clock", default=None)


@dataclass
class Part:
    docs: list[Any]
    make_doc: Callable[[Any], Any] | None = None  # for as long as it has texts
    n_done: int = 0  # of the components
    error: Exception | None = None


def cut(inputs: list[Any], n_threads: int) -> Iterator[list[Any]]:
    """Into parts that shrink, so that the threads finish together (Polychronopoulos and Kuck,
    "Guided Self-Scheduling", 1987)."""
    sizes = [len(x) // CHARS_IN_A_WORD if isinstance(x, str) else length_hint(x) for x in inputs]
    n_left, first, n_words = sum(sizes), 0, 0
    for end, size in enumerate(sizes, 1):
        n_words += size
        n_parts = n_left // min(max(n_left // n_threads, FEWEST_WORDS), MOST_WORDS)
        is_full = n_words * n_parts >= n_left and 2 * (n_left - n_words) >= FEWEST_WORDS
        if is_full or end == len(sizes):
            yield inputs[first:end]
            n_left, first, n_words = n_left - n_words, end, 0


def _timed(name: str, work: Callable[[Any], Any], docs: Any) -> Any:
    start, result = time.perf_counter(), work(docs)
    if (seconds := clock.get()) is not None:
        seconds[name] = seconds.get(name, 0.0) + time.perf_counter() - start
    return result


def _tokenize(part: Part) -> None:
    if part.make_doc:
        part.docs, part.make_doc = _timed(TOKENIZER, list, map(part.make_doc, part.docs)), None


def _attempt(work: Callable[[Part], None], part: Part) -> None:
    try:
        work(part)
    except Exception as error:
        part.error = error


class Stretch:
    """One batch on its way."""

    def __init__(self, annotators: dict[str, Annotator], parts: list[Part]) -> None:
        self.annotators, self.parts = annotators, parts
        self.unclaimed, self.claiming = iter(parts), threading.Lock()
        self.working: set[int] = set()
        self.is_stopped = False

    def _claim(self) -> Part | None:
        with self.claiming:  # so that the vocab meets the words in their order
            if part := next(self.unclaimed, None):
                _attempt(_tokenize, part)
        return part

    def _annotate(self, part: Part) -> None:
        """Stops at a component whose work is spaCy's."""
        is_part = len(self.parts) > 1
        for name, annotator in self.annotators.items():
            if is_part:  # the kernels get the cores that no other part has
                _core.limit_this_thread(max(layerops.get_num_threads() - len(self.working) + 1, 1))
            annotate = partial(annotator.has_annotated, is_part=is_part)
            if self.is_stopped or not _timed(name, annotate, part.docs):
                return
            part.n_done += 1

    def _work(self, worker: int) -> None:
        try:
            while not self.is_stopped and (part := self._claim()):
                if not part.error:
                    _attempt(self._annotate, part)
        finally:
            self.working.discard(worker)
            _core.limit_this_thread(0)

    def _work_side_by_side(self, n_threads: int) -> None:
        self.working = set(range(n_threads))
        threads = [
            threading.Thread(target=contextvars.copy_context().run, args=(self._work, worker))
            for worker in range(1, n_threads)
        ]
        try:
            for thread in threads:
                with suppress(RuntimeError):  # as when Python exits; the others do its share
                    thread.start()
            self._work(0)
            _join(threads)
        except BaseException:  # such as Ctrl-C
            self.is_stopped = True
            _join(threads)
            raise

    def annotate(self, n_threads: int, batch_size: int) -> list[Any]:
        """What is left, and any error, comes on the caller's thread and in spaCy's order."""
        self._work_side_by_side(min(n_threads, len(self.parts)))
        _raise_first_error(part for part in self.parts if part.make_doc)
        for n_done, annotator in enumerate(self.annotators.values()):
            for part in (each for each in self.parts if each.n_done == n_done):
                _raise_first_error([part])
                part.docs = list(annotator.component.pipe(part.docs, batch_size=batch_size))
                part.n_done += 1
        _raise_first_error(self.parts)  # a signal's handler may have raised one at any point
        return [doc for part in self.parts for doc in part.docs]


def _join(threads: list[threading.Thread]) -> None:
    for thread in filter(threading.Thread.is_alive, threads):
        thread.join()


def _raise_first_error(parts: Iterable[Part]) -> None:
    for part in parts:
        if part.error:
            raise part.error
