"""`ent._.confidence`: the product of the probabilities of the moves that made an entity."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from spacy.pipeline import EntityRuler, Pipe, SpanRuler
from spacy.tokens import Doc, Span

from .._batches.batch import Batch

NAME = "confidence"


def _key(span: Span) -> tuple[Any, ...]:
    """Keys of this form follow their span through `Doc.from_docs` and `Span.as_doc`."""
    return "._.", f"layerops_{NAME}", span.start_char, span.end_char


def confidence_of(span: Span) -> float | None:
    label, confidence = span.doc.user_data.get(_key(span), (None, None))
    return confidence if label == span.label_ else None


def _set_by_entity_ruler(ruler: EntityRuler, doc: Doc, matches: Any) -> Iterable[Span]:
    spans = (doc[start:end] for _, start, end in matches)
    return [span for span in spans if ruler.overwrite or not any(t.ent_type for t in span)]


def _set_by_span_ruler(ruler: SpanRuler, doc: Doc, matches: Any) -> Iterable[Span]:
    if not ruler.annotate_ents:
        return []
    kept = ruler.ents_filter([] if ruler.overwrite else list(doc.ents), matches)
    return [span for span in kept if any(span is match for match in matches)]


def _forgetting(method: Any, spans_set_by: Callable[[Any, Doc, Any], Iterable[Span]]) -> Any:
    @functools.wraps(method)
    def set_annotations(self: Pipe, doc: Doc, matches: Any) -> Any:
        if doc.user_data:
            matches = list(matches)
            for span in spans_set_by(self, doc, matches):
                doc.user_data.pop(_key(span), None)
        return method(self, doc, matches)

    return set_annotations


@functools.cache
def _follow_rulers() -> None:
    """A rule that sets the very entity that the model found leaves no trace in the tokens."""
    EntityRuler.set_annotations = _forgetting(EntityRuler.set_annotations, _set_by_entity_ruler)
    SpanRuler.set_annotations = _forgetting(SpanRuler.set_annotations, _set_by_span_ruler)


def register() -> None:
    if not Span.has_extension(NAME):
        Span.set_extension(NAME, getter=confidence_of)
    elif Span.get_extension(NAME)[2] is not confidence_of:
        raise ValueError(
            f"accelerate: confidence=True needs the extension Span._.{NAME}, which other code has "
            "already registered"
        )
    _follow_rulers()


def store(batch: Batch, is_preset: Any, probabilities: Any) -> None:
    """For documents that have their entities. One that has a preset token is not this model's."""
    register()  # the pipeline may have been unpickled in a new process
    is_preset, probabilities, first = is_preset.tolist(), probabilities.astype(np.float64), 0
    for doc in batch.docs:
        for ent in doc.ents:
            tokens = slice(first + ent.start, first + ent.end)
            if not any(is_preset[tokens]):
                doc.user_data[_key(ent)] = ent.label_, float(probabilities[tokens].prod())
        first += len(doc)
