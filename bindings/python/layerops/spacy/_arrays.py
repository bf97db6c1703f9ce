"""A batch of documents as one array, with a row for each token and a column for each attribute."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from spacy.tokens import Doc
from spacy.util import minibatch

from ._takeover import Takeover


def read(docs: Sequence[Doc], columns: list[Any]) -> Any:
    arrays = [doc.to_array(columns) for doc in docs]
    return (arrays[0] if len(arrays) == 1 else np.concatenate(arrays)).reshape(-1, len(columns))


def write(docs: Sequence[Doc], columns: list[int], values: Any) -> None:
    end = 0
    for doc in docs:
        if length := len(doc):
            doc.from_array(columns, values[end : (end := end + length)])


class Batched(Takeover):
    """A takeover that annotates a batch at a time, in `_annotate`."""

    __slots__ = ()

    _batch_size: ClassVar[int] = 128

    def _annotate(self, docs: list[Doc]) -> bool:
        """False, having changed no document, leaves the batch to spaCy's code."""
        raise NotImplementedError

    def __call__(self: Any, doc: Doc) -> Any:
        try:
            if isinstance(doc, Doc) and not self._obstacle() and self._annotate([doc]):
                return doc
        except Exception as error:
            return self.get_error_handler()(self.name, self, [doc], error)
        return super().__call__(doc)  # type: ignore[misc]

    def pipe(self: Any, stream: Iterable[Doc], *, batch_size: int | None = None) -> Iterator[Doc]:
        batch_size = batch_size or self._batch_size
        for docs in minibatch(stream, size=batch_size):
            try:
                is_done = not self._obstacle() and self._annotate(docs)
            except Exception as error:
                self.get_error_handler()(self.name, self, docs, error)
                continue
            yield from docs if is_done else super().pipe(docs, batch_size=batch_size)  # type: ignore[misc]
