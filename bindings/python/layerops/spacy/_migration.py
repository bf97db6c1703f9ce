"""Opens the pipelines that 0.1.0 and 0.2.0 pickled. This module answers for all that they name."""

import sys
from collections.abc import Callable
from typing import Any

from spacy.language import Language
from spacy.pipeline import DependencyParser, EntityRecognizer

from . import _pipelines
from ._components import ANNOTATORS, FUSIONS, TRAINERS, stand_ins_for, with_confidence
from ._patching.fingerprints import stock_forward
from ._patching.fusion import Fusion
from ._patching.takeover import StandIns, accelerated_class, take_over
from ._training.optimizer import AcceleratedModel

MODULES = "decoding embedding encoder following greedy lemmatizer optimizer parser ruler taggers"
MODULES += " takeover tok2vec"
MIXINS = "Analysing EditTrees Lemmatizing Parsing Recognizing Ruling Segmenting Sharing Tagging"


def _stand_ins(cls: type) -> StandIns:
    return stand_ins_for(cls, (*ANNOTATORS, *TRAINERS))


def _unpickle(has_confidence: bool, make: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    component = make(*args)
    stand_ins = _stand_ins(type(component))
    take_over(component, with_confidence(stand_ins) if has_confidence else stand_ins)
    return component


def _becoming(fusion: type[Fusion]) -> type:
    """A fusion was pickled with the kind of its layer, in place of that layer's function."""

    def set_state(old: Any, state: dict[str, str]) -> None:
        old.__class__, old.stock = fusion, stock_forward(state["kind"])

    return type(fusion.__name__, (fusion,), {"__setstate__": set_state})


class Mark(_pipelines.Mark):
    """It names no components, and those releases left some to spaCy that are ours now."""

    def __post_init__(self) -> None:
        super().__post_init__()
        Language.__setstate__ = _set_state  # which pickle calls once it has all of the state


def _set_state(nlp: Language, state: dict[str, Any]) -> None:
    vars(nlp).update(state)
    if type(old := _pipelines.mark_of(nlp)) is Mark:
        parts = nlp.tokenizer, *(component for _, component in nlp.components)
        mark = _pipelines.reaccelerate(parts, old.confidence, old.is_from_switch)
        setattr(nlp, _pipelines.MARK, mark)


globals().update(
    {fusion.__name__: _becoming(fusion) for fusion in FUSIONS},
    ParserTraining=_becoming(Fusion),  # which never applies
    **dict.fromkeys(MIXINS.split(), False),  # a mixin comes to _unpickle as has_confidence
    RecognizingWithConfidence=True,
    AcceleratedParser=accelerated_class(DependencyParser, _stand_ins(DependencyParser)),
    AcceleratedRecognizer=accelerated_class(EntityRecognizer, _stand_ins(EntityRecognizer)),
)
__all__ = ["AcceleratedModel"]

# Pickle imports a module's package first, and then finds the module here.
sys.modules.update({f"{__package__}._{name}": sys.modules[__name__] for name in MODULES.split()})
