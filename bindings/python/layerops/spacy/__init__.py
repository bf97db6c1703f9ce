"""Makes a spaCy pipeline faster, with the same results: `layerops.spacy.accelerate(nlp)`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, TypeVar

from spacy.language import Language
from thinc.api import CupyOps, Model, NumpyOps

from ..thinc import LayerOps, LayerOpsCuda
from . import _confidence, _optimizer
from ._decoding import Parsing, Recognizing, RecognizingWithConfidence
from ._embedding import HashEmbed, WordEmbedding
from ._encoder import Encoder, EncoderBlock, LayerNorm
from ._fusion import Fusion, Node, kind_of
from ._internals import findings
from ._lemmatizer import Lemmatizing
from ._parser import ParserTraining
from ._ruler import Ruling
from ._taggers import Analysing, EditTrees, Segmenting, Tagging
from ._takeover import Takeover, take_over
from ._vectors import most_similar

__all__ = ["accelerate", "most_similar", "report"]

_FUSIONS = (WordEmbedding, Encoder, EncoderBlock, HashEmbed, LayerNorm, ParserTraining)
_TAKEOVERS = (Tagging, Analysing, Segmenting, EditTrees, Ruling, Lemmatizing, Parsing)
_Pipeline = TypeVar("_Pipeline", bound=Language)


def _components(nlp: Language) -> Iterator[tuple[str, Any, Node | None]]:
    if not isinstance(nlp, Language):
        raise TypeError(f"nlp must be a spaCy pipeline, as spacy.load returns, but is {nlp!r:.60}")
    for name, component in nlp.components:
        model = getattr(component, "model", None)
        yield name, component, model if isinstance(model, Model) else None


def _fuse(node: Node) -> None:
    kind = kind_of(node)
    for fusion in _FUSIONS:
        if kind and kind in fusion.kinds and fusion(kind).applies_to(node):
            node._func = fusion(kind)
            return


def accelerate(nlp: _Pipeline, *, confidence: bool = False) -> _Pipeline:
    """Puts the pipeline on layerops, in place, and returns it.

    Layers that it recognises are fused, and the others keep their own code. Nothing that is saved
    changes, nor does any other pipeline. Call it again after adding a component.

    With `confidence`, each entity that a model finds has `ent._.confidence`: the product of the
    probabilities of its moves. That is not calibrated. A later call leaves the option on.
    """
    components = list(_components(nlp))
    if confidence:
        _confidence.register()
    findings.cache_clear()
    ops = LayerOps()
    for _, component, model in components:
        for node in model.walk() if model else ():
            if isinstance(node.ops, NumpyOps):
                node.ops = ops
            elif isinstance(node.ops, CupyOps):
                node.ops = LayerOpsCuda(node.ops.device_type, node.ops.device_id)
            _fuse(node)
        if type(model) is Model:
            model.__class__ = _optimizer.AcceleratedModel
        is_confident = confidence or isinstance(component, RecognizingWithConfidence)
        for mixin in (*_TAKEOVERS, RecognizingWithConfidence if is_confident else Recognizing):
            take_over(component, mixin)
    return nlp


def _count_fusions(node: Node, counts: Counter[str], seen: set[int]) -> None:
    if id(node) in seen:
        return
    seen.add(id(node))
    fusion = node._func if isinstance(node._func, Fusion) and node._func.applies_to(node) else None
    if fusion:
        counts[fusion.label] += 1
    if not isinstance(fusion, WordEmbedding | EncoderBlock):  # these leave no layer to run itself
        for layer in node.layers:
            _count_fusions(layer, counts, seen)


def report(nlp: Language) -> dict[str, dict[str, int]]:
    """For each component, what runs fused and how many of each, such as {"encoder block": 4}.

    A component with nothing that layerops recognises has an empty entry.
    """
    found = {}
    for name, component, model in _components(nlp):
        counts: Counter[str] = Counter()
        if model:
            _count_fusions(model, counts, set())
        if isinstance(component, Takeover) and component._applies():
            counts[component._label] = 1
        found[name] = dict(counts)
    return found
