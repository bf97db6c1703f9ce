"""The one rule for annotating in a component's place.

We take a batch if the component and spaCy's code are as we know them, which `obstacle` asks, and
the documents are as arrays need them, which `Batch` asks. Any other batch goes to spaCy, whole.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

from spacy.tokens import Doc

from .._batches.batch import Batch, LeftToSpacy
from .._batches.streams import Outlet, take_batch, take_finished, with_outlet
from .._patching.takeover import StandIn


class Annotator(StandIn):
    forwarded: ClassVar[tuple[str, ...]] = ("__call__", "pipe")
    default_batch_size: ClassVar[int] = 128  # spaCy's
    size_types: ClassVar[tuple[type, ...]] = (int,)  # that spaCy takes as a fixed batch size

    def annotate(self, batch: Batch) -> None:
        raise NotImplementedError

    def may_run_users_code(self) -> bool:
        return False

    def take(self, stream: Iterator[Doc], batch_size: int, outlet: Outlet) -> list[Doc]:
        return take_batch(stream, batch_size)

    def _has_annotated(self, docs: list[Doc]) -> bool:
        """False if spaCy must. A KeyError is a string that a vocab lacks, which it may not need."""
        batch = None
        try:
            if self.obstacle():
                return False
            self.annotate(batch := Batch(docs))
        except (LeftToSpacy, KeyError):
            if batch and batch.is_changed:
                raise
            return False
        return True

    def _handle(self, error: Exception, docs: list[Doc]) -> None:
        self.component.get_error_handler()(self.component.name, self.component, docs, error)

    def __call__(self, doc: Doc) -> Any:
        try:
            if self._has_annotated([doc]):
                return doc
        except Exception as error:
            return self._handle(error, [doc])
        return self.spacys.__call__(doc)

    def pipe(self, *args: Any, **options: Any) -> Iterator[Doc]:
        theirs: Iterator[Doc] = self.spacys.pipe(*args, **options)  # which checks the arguments
        size = options.pop("batch_size", self.default_batch_size)
        if not (issubclass(type(size), self.size_types) and size > 0):
            return theirs
        (source,) = *args, *options.values()  # whose name differs between components
        return with_outlet(partial(self._annotated, source, int(size)))

    def _annotated(self, source: Any, batch_size: int, outlet: Outlet) -> Iterator[Doc]:
        stream = iter(source)
        while docs := self.take(stream, batch_size, outlet):
            try:
                is_done = self._has_annotated(docs)
            except Exception as error:
                self._handle(error, docs)
                continue
            if is_done:
                yield from outlet.hold(docs)
            else:
                outlet.n_wanted -= len(docs)
                yield from self.spacys.pipe(docs, batch_size=batch_size)


class RuleAnnotator(Annotator):
    """For a component that in spaCy takes one document at a time, whatever the batch size."""

    def take(self, stream: Iterator[Doc], batch_size: int, outlet: Outlet) -> list[Doc]:
        return take_finished(stream, outlet.n_wanted)
