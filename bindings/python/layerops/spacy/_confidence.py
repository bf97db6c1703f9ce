"""`ent._.confidence`: the product of the probabilities of the moves that made an entity."""

from typing import Any

import numpy as np
from spacy.tokens import Doc, Span

NAME = "confidence"
INSIDE, START = 1, 3


def _key(span: Span) -> tuple[Any, ...]:
    """Keys of this form follow their span through `Doc.from_docs` and `Span.as_doc`."""
    return "._.", f"layerops_{NAME}", span.start_char, span.end_char


def confidence_of(span: Span) -> float | None:
    label, confidence = span.doc.user_data.get(_key(span), (None, None))
    return confidence if label == span.label_ else None


def register() -> None:
    if not Span.has_extension(NAME):
        Span.set_extension(NAME, getter=confidence_of)
    elif Span.get_extension(NAME)[2] is not confidence_of:
        raise ValueError(
            f"accelerate: confidence=True needs the extension Span._.{NAME}, which other code has "
            "already registered"
        )


def store(docs: list[Doc], preset_iob: Any, probabilities: Any) -> None:
    """For documents that have their entities. One that has a preset token is a rule's."""
    register()  # the pipeline may have been unpickled in a new process
    is_preset = ((preset_iob == INSIDE) | (preset_iob == START)).tolist()
    probabilities, first = probabilities.astype(np.float64), 0
    for doc in docs:
        for ent in doc.ents:
            tokens = slice(first + ent.start, first + ent.end)
            if any(is_preset[tokens]):
                continue
            doc.user_data[_key(ent)] = ent.label_, float(probabilities[tokens].prod())
        first += len(doc)
