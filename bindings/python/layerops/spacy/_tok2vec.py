"""Training a shared tok2vec on a GPU, where spaCy would wait for each document's loss."""

from typing import Any

from spacy.pipeline import Tok2Vec
from spacy.pipeline.tok2vec import Tok2VecListener
from spacy.training import validate_examples
from thinc.api import set_dropout_rate

from ._takeover import Takeover


class _Gradient:
    """What the listeners send back for one batch, as one matrix. Its squares count as the loss."""

    def __init__(self, component: Any, vectors: list[Any], losses: dict[str, float]) -> None:
        self.name, self.xp, self.losses = component.name, component.model.ops.xp, losses
        self.lengths = [len(of_doc) for of_doc in vectors]
        self.total = self.xp.zeros((sum(self.lengths), vectors[0].shape[1]), "float32")

    def by_document(self, rows: Any) -> list[Any]:
        end = 0
        return [rows[end : (end := end + length)] for length in self.lengths]

    def add(self, of_docs: list[Any]) -> list[Any]:
        rows = self.xp.concatenate(of_docs)
        self.total += rows
        self.losses[self.name] += float((rows * rows).sum())
        return self.by_document(self.xp.zeros_like(self.total))


class Sharing(Takeover):
    __slots__ = ()

    _stock = Tok2Vec
    _replaces = _trains = frozenset({"update"})
    _needs = _training_needs = frozenset({"tok2vec_update"})

    def update(
        self: Any, examples: Any, *, drop: float = 0.0, sgd: Any = None, losses: Any = None
    ) -> Any:
        is_batch = isinstance(examples, list | tuple) and examples
        if is_batch:
            validate_examples(examples, "Tok2Vec.update")
        if not (is_batch and all(map(len, examples))) or self._training_obstacle():
            return super().update(examples, drop=drop, sgd=sgd, losses=losses)  # type: ignore[misc]
        losses, docs = {} if losses is None else losses, [example.predicted for example in examples]
        losses.setdefault(self.name, 0.0)
        set_dropout_rate(self.model, drop)
        vectors, backprop = self.model.begin_update(docs)
        gradient = _Gradient(self, vectors, losses)

        def add_and_learn(of_docs: list[Any]) -> Any:
            gradient.add(of_docs)
            of_input = backprop(gradient.by_document(gradient.total))
            if sgd is not None:
                self.finish_update(sgd)
            return of_input

        batch, listeners = Tok2VecListener.get_batch_id(docs), self.listeners
        for listener in listeners:
            listener.receive(
                batch, vectors, add_and_learn if listener is listeners[-1] else gradient.add
            )
        return losses
