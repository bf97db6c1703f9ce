"""The one rule for annotating in a component's place.

We take a batch if the component and spaCy's code are as we know them, which `obstacle` asks, and
the documents are as arrays need them, which `Batch` asks. Any other batch goes to spaCy, whole.
"""

from collections.abc import Iterator
from typing import Any, ClassVar

from spacy.tokens import Doc
from spacy.util import minibatch, raise_error

from .._batches.batch import Batch, LeftToSpacy
from .._patching.methods import is_spacys
from .._patching.takeover import StandIn, stand_ins_of


class Annotator(StandIn):
    forwarded: ClassVar[tuple[str, ...]] = ("__call__", "pipe")
    default_batch_size: ClassVar[int] = 128  # spaCy's
    size_types: ClassVar[tuple[type, ...]] = (int,)  # that spaCy takes as a fixed batch size

    def annotate(self, batch: Batch) -> None:
        raise NotImplementedError

    def may_run_users_code(self) -> bool:
        """Apart from any in its model."""
        component = self.component
        hooks = getattr(component, "postprocesses", ())
        return component.get_error_handler() is not raise_error or not all(map(is_spacys, hooks))

    def has_annotated(self, docs: list[Doc], is_part: bool = False) -> bool:
        """False if spaCy must. A KeyError is a string that a vocab lacks, which it may not need."""
        batch = None
        try:
            if self.obstacle():
                return False
            self.annotate(batch := Batch(docs, is_part))
        except (LeftToSpacy, KeyError):
            if batch and batch.is_changed:
                raise
            return False
        return True

    def _handle(self, error: Exception, docs: list[Doc]) -> None:
        self.component.get_error_handler()(self.component.name, self.component, docs, error)

    def __call__(self, doc: Doc) -> Any:
        try:
            if self.has_annotated([doc]):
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
        return self._annotated(source, int(size))

    def _annotated(self, source: Any, batch_size: int) -> Iterator[Doc]:
        for docs in minibatch(source, batch_size):
            try:
                is_done = self.has_annotated(docs)
            except Exception as error:
                self._handle(error, docs)
                continue
            yield from docs if is_done else self.spacys.pipe(docs, batch_size=batch_size)


class RuleAnnotator(Annotator):
    """For a component that in spaCy takes one document at a time, whatever the batch size.

    The user's code may run between any two, to make the next text or to add a rule. So only
    `nlp.pipe` gives it more at once, where it lies between two models.
    """

    forwarded = ("__call__",)


def annotator_of(component: Any) -> Annotator | None:
    kinds = (each for each in stand_ins_of(component) if issubclass(each, Annotator))
    return next((kind(component) for kind in kinds), None)
