"""Makes a spaCy pipeline faster, with the same results: `layerops.spacy.accelerate(nlp)`."""

from typing import TypeVar

from spacy.language import Language

from . import _components, _confidence, _following, _internals
from ._reports import explain, report
from ._vectors import most_similar

__all__ = ["accelerate", "disable", "enable", "explain", "most_similar", "report", "restore"]

_Pipeline = TypeVar("_Pipeline", bound=Language)


def accelerate(nlp: _Pipeline, *, confidence: bool = False) -> _Pipeline:
    """Puts the pipeline on layerops, in place, and returns it.

    Layers that it recognises are fused, and the others keep their own code. Components that are
    added later are accelerated too. Nothing that is saved changes, nor does any other pipeline.

    With `confidence`, each entity that a model finds has `ent._.confidence`: the product of the
    probabilities of its moves. That is not calibrated. A later call leaves the option on.
    """
    components, mark = _components.components_of(nlp), _following.mark_of(nlp)
    confidence = confidence or bool(mark and mark.confidence)
    if confidence:
        _confidence.register()
    _internals.findings.cache_clear()
    for _, component in components:
        _components.accelerate_component(component, confidence)
    setattr(nlp, _following.MARK, _following.Mark(confidence))
    return nlp


def restore(nlp: _Pipeline) -> _Pipeline:
    """Makes the pipeline stock again, in place, and returns it. Its pickle needs no layerops."""
    for _, component in _components.components_of(nlp):
        _components.restore_component(component)
    vars(nlp).pop(_following.MARK, None)
    return nlp


def enable() -> None:
    """Accelerates every pipeline that this process loads or creates from now on."""
    _following.wrap_methods()
    _following.is_enabled = True


def disable() -> None:
    """Ends `enable`. What is accelerated stays so, until `restore`."""
    _following.is_enabled = False
