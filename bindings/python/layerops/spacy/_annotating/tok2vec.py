"""The component that gives each document its tensor."""

from spacy.pipeline import Tok2Vec

from .._batches.batch import Batch, split_rows
from .._layers.outputs import plan_of
from .annotator import Annotator


class Encoding(Annotator):
    stock = Tok2Vec
    label = "bulk annotation"
    replaces = ("__call__", "pipe", "predict", "set_annotations")
    needs = frozenset({"tok2vec"})

    def annotate(self, batch: Batch) -> None:
        component, docs = self.component, batch.docs
        plan = plan_of(component.model)
        Y = None if plan.last else plan.fused_rows(batch)
        tensors = component.model.predict(docs) if Y is None else split_rows(Y, batch.lengths)
        batch.is_changed = True
        component.set_annotations(docs, tensors)
