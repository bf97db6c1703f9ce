"""Takes batches from a stream of documents, without reading any sooner than spaCy would.

spaCy's rule-based components take one document at a time, and the user's code may run between any
two: to make the next text, to wait for it, or to add a rule. So ours take more at once only where
no such code can run, which is between two of our own components. They take the documents that the
one before has finished, as far as the one after is sure to ask for them.
"""

import weakref
from collections.abc import Callable, Iterator
from itertools import islice
from operator import length_hint
from types import GeneratorType
from typing import Any

from spacy.tokens import Doc


class Outlet:
    """What one of our components and the next know of each other."""

    def __init__(self) -> None:
        self.finished: Iterator[Doc] = iter(())  # and not yet passed on
        self.n_wanted = 0  # after those, before any other code runs

    def hold(self, docs: list[Doc]) -> Iterator[Doc]:
        self.finished, self.n_wanted = iter(docs), self.n_wanted - len(docs)
        return self.finished


_outlets: weakref.WeakKeyDictionary[Iterator[Doc], Outlet] = weakref.WeakKeyDictionary()


def with_outlet(make_generator: Callable[[Outlet], Iterator[Doc]]) -> Iterator[Doc]:
    generator = make_generator(outlet := Outlet())
    _outlets[generator] = outlet
    return generator


def _outlet_of(stream: Any) -> Outlet | None:
    """spaCy joins components by `yield from`, which runs no code between two documents."""
    while stream is not None:
        if type(stream) is GeneratorType and (outlet := _outlets.get(stream)):
            return outlet
        stream = getattr(stream, "gi_yieldfrom", None)
    return None


def _take(stream: Iterator[Doc], count: int, n_wanted: int) -> list[Doc]:
    if outlet := _outlet_of(stream):
        outlet.n_wanted = n_wanted - length_hint(outlet.finished)
    return list(islice(stream, count))


def take_batch(stream: Iterator[Doc], size: int) -> list[Doc]:
    """The first is taken alone, since only a generator that has started shows its source."""
    first = _take(stream, 1, size)
    return first and first + _take(stream, size - 1, size - 1)


def take_finished(stream: Iterator[Doc], n_wanted: int) -> list[Doc]:
    """The next document, and as many of those that are wanted as are finished already."""
    docs = _take(stream, 1, n_wanted)
    if n_wanted > 1 and (outlet := _outlet_of(stream)):
        docs += islice(stream, min(n_wanted - 1, length_hint(outlet.finished)))
    return docs
