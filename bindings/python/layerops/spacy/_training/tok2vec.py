"""Training a shared tok2vec, with one matrix of gradients for all documents."""

from typing import Any

from spacy.pipeline import Tok2Vec
from spacy.pipeline.tok2vec import Tok2VecListener
from thinc.api import set_dropout_rate

from .._batches.alignment import is_batch_of_examples
from .._batches.batch import split_rows
from .._patching.takeover import StandIn


class _Gradient:
    """What the listeners send back for one batch, as one matrix. Its squares count as the loss."""

    def __init__(self, component: Any, vectors: list[Any], losses: dict[str, float]) -> None:
        self.name, self.xp, self.losses = component.name, component.model.ops.xp, losses
        self.lengths = [len(of_doc) for of_doc in vectors]
        self.total = self.xp.zeros((sum(self.lengths), vectors[0].shape[1]), "float32")

    def add(self, of_docs: list[Any]) -> list[Any]:
        rows = self.xp.concatenate(of_docs)
        self.total += rows
        self.losses[self.name] += float((rows * rows).sum())
        return split_rows(self.xp.zeros_like(self.total), self.lengths)


class Sharing(StandIn):
    stock = Tok2Vec
    label = "loss"
    forwarded = replaces = ("update",)
    needs = frozenset({"tok2vec_update"})

    def update(
        self, examples: Any, *, drop: float = 0.0, sgd: Any = None, losses: Any = None
    ) -> Any:
        tok2vec = self.component
        if not (is_batch_of_examples(examples) and all(map(len, examples))) or self.obstacle():
            return self.spacys.update(examples, drop=drop, sgd=sgd, losses=losses)
        losses, docs = {} if losses is None else losses, [example.predicted for example in examples]
        losses.setdefault(tok2vec.name, 0.0)
        set_dropout_rate(tok2vec.model, drop)
        vectors, backprop = tok2vec.model.begin_update(docs)
        gradient = _Gradient(tok2vec, vectors, losses)

        def add_and_learn(of_docs: list[Any]) -> Any:
            gradient.add(of_docs)
            of_input = backprop(split_rows(gradient.total, gradient.lengths))
            if sgd is not None:
                tok2vec.finish_update(sgd)
            return of_input

        batch, listeners = Tok2VecListener.get_batch_id(docs), tok2vec.listeners
        for listener in listeners:
            listener.receive(
                batch, vectors, add_and_learn if listener is listeners[-1] else gradient.add
            )
        return losses
