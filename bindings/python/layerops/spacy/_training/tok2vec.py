"""Training a shared tok2vec, with one matrix of gradients for all documents."""

from typing import Any

from spacy.pipeline import Tok2Vec
from spacy.pipeline.tok2vec import Tok2VecListener
from thinc.api import set_dropout_rate

from .._batches.alignment import is_batch_of_examples
from .._batches.batch import split_rows
from .._patching.takeover import StandIn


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
        xp, lengths = tok2vec.model.ops.xp, list(map(len, vectors))
        total = xp.zeros((sum(lengths), vectors[0].shape[1]), "float32")

        # Listeners keep these two. A deepcopy passes over functions, but would copy an object.
        def add(of_docs: list[Any]) -> list[Any]:
            nonlocal total
            rows = xp.concatenate(of_docs)
            total += rows
            losses[tok2vec.name] += float((rows * rows).sum())
            return split_rows(xp.zeros_like(total), lengths)

        def add_and_learn(of_docs: list[Any]) -> Any:
            add(of_docs)
            of_input = backprop(split_rows(total, lengths))
            if sgd is not None:
                tok2vec.finish_update(sgd)
            return of_input

        batch, listeners = Tok2VecListener.get_batch_id(docs), tok2vec.listeners
        for listener in listeners:
            listener.receive(batch, vectors, add_and_learn if listener is listeners[-1] else add)
        return losses
