"""Runs spaCy pipelines on layerops."""

from spacy.language import Language
from thinc.api import Model, NumpyOps

from ..thinc import LayerOps

__all__ = ["accelerate"]


def accelerate(nlp: Language) -> Language:
    """Puts the pipeline's models on layerops, in place, and returns the pipeline."""
    ops = LayerOps()
    for _, component in nlp.components:
        model = getattr(component, "model", None)
        for node in model.walk() if isinstance(model, Model) else ():
            if isinstance(node.ops, NumpyOps):
                node.ops = ops
    return nlp
