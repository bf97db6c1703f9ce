"""Makes a spaCy pipeline faster, with the same results: `layerops.spacy.accelerate(nlp)`."""

from typing import TypeVar

from spacy.language import Language
from spacy.matcher import Matcher

from . import _components, _migration, _pipelines  # noqa: F401
from ._annotating.confidence import register as _register_confidence
from ._matching import matcher as _matcher
from ._patching import fingerprints as _fingerprints
from ._pipelines import reaccelerate
from ._reports import explain, report
from ._tables import to_arrow
from ._tokenizing import getters as _getters
from ._tokenizing import tokenizer as _tokenizer
from ._vectors import most_similar

__all__ = [
    "accelerate",
    "disable",
    "enable",
    "explain",
    "most_similar",
    "reaccelerate",
    "report",
    "restore",
    "to_arrow",
]

_Pipeline = TypeVar("_Pipeline", bound=Language | Matcher)


def accelerate(nlp: _Pipeline, *, confidence: bool = False) -> _Pipeline:
    """Puts the pipeline on layerops, in place, and returns it.

    Layers that it recognises are fused, and the others keep their own code. Components that are
    added later are accelerated too. Nothing that is saved changes, nor does any other pipeline.

    With `confidence`, each entity that a model finds has `ent._.confidence`: the product of the
    probabilities of its moves. That is not calibrated. A later call leaves the option on.

    It also takes a `Matcher`, which then finds the same matches, in the same order.
    """
    if isinstance(nlp, Matcher):
        if confidence:
            raise ValueError("accelerate: confidence=True is for a pipeline, and not for a Matcher")
        _matcher.accelerate_matcher(nlp)
        return nlp
    components, mark = _components.components_of(nlp), _pipelines.mark_of(nlp)
    confidence = confidence or bool(mark and mark.confidence)
    if confidence:
        _register_confidence()
    _fingerprints.findings.cache_clear()
    _tokenizer.accelerate_tokenizer(nlp.tokenizer)
    for _, component in components:
        _components.accelerate_component(component, confidence)
    setattr(nlp, _pipelines.MARK, _pipelines.Mark(confidence))
    return nlp


def restore(nlp: _Pipeline) -> _Pipeline:
    """Makes a pipeline or a `Matcher` stock again, and returns it. Its pickle needs no layerops."""
    if isinstance(nlp, Matcher):
        _matcher.restore_matcher(nlp)
        return nlp
    for _, component in _components.components_of(nlp):
        _components.restore_component(component)
    _tokenizer.restore_tokenizer(nlp.tokenizer)
    _getters.restore_getters(nlp.vocab)
    vars(nlp).pop(_pipelines.MARK, None)
    return nlp


def enable() -> None:
    """Accelerates every pipeline that this process loads or creates from now on."""
    _pipelines.wrap_methods()
    _pipelines.is_enabled = True


def disable() -> None:
    """Ends `enable`. What is accelerated stays so, until `restore`."""
    _pipelines.is_enabled = False
