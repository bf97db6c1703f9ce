"""Puts one component on layerops, or takes it off again."""

from collections.abc import Iterator
from typing import Any

from spacy.language import Language
from spacy.pipeline.tok2vec import Tok2VecListener
from thinc.api import CupyOps, Model, NumpyOps

from ..thinc import LayerOps, LayerOpsCuda
from ._decoding import Parsing, Recognizing, RecognizingWithConfidence
from ._embedding import HashEmbed, WordEmbedding
from ._encoder import Encoder, EncoderBlock, LayerNorm
from ._fusion import Fusion, Node, kind_of
from ._internals import stock_forward
from ._lemmatizer import Lemmatizing
from ._optimizer import AcceleratedModel
from ._parser import ParserTraining
from ._ruler import Ruling
from ._taggers import Analysing, EditTrees, Segmenting, Tagging
from ._takeover import hand_back, take_over
from ._tok2vec import Sharing

FUSIONS = (WordEmbedding, Encoder, EncoderBlock, HashEmbed, LayerNorm, ParserTraining)
# A component's class may derive from that of an earlier one here, but not of a later one.
TAKEOVERS = (Tagging, Analysing, Segmenting, EditTrees, Ruling, Lemmatizing, Parsing, Recognizing)


def components_of(nlp: Language) -> list[tuple[str, Any]]:
    if not isinstance(nlp, Language):
        raise TypeError(f"nlp must be a spaCy pipeline, as spacy.load returns, but is {nlp!r:.60}")
    return list(nlp.components)


def models_of(component: Any) -> Iterator[Node]:
    """Its model, and the copy that `resume_training` keeps."""
    for name in "model", "_rehearsal_model":
        if isinstance(model := getattr(component, name, None), Model):
            yield model


def _standing_in_for(ops: Any) -> Any:
    if isinstance(ops, LayerOps | LayerOpsCuda) or not isinstance(ops, NumpyOps | CupyOps):
        return ops
    ours: Any = (LayerOps if isinstance(ops, NumpyOps) else LayerOpsCuda)(
        ops.device_type, ops.device_id
    )
    ours._replaced = ops
    return ours


def _stock_ops(ops: Any) -> Any:
    if not isinstance(ops, LayerOps | LayerOpsCuda):
        return ops
    plain = NumpyOps if isinstance(ops, LayerOps) else CupyOps
    return getattr(ops, "_replaced", None) or plain(ops.device_type, ops.device_id)


def _fuse(node: Node) -> None:
    kind = kind_of(node)
    for fusion in FUSIONS:
        if kind and kind in fusion.kinds and fusion(kind).applies_to(node):
            node._func = fusion(kind)
            return


def accelerate_component(component: Any, confidence: bool) -> None:
    for model in models_of(component):
        for node in model.walk():
            node.ops = _standing_in_for(node.ops)
            _fuse(node)
        if type(model) is Model:
            model.__class__ = AcceleratedModel
    is_confident = confidence or isinstance(component, RecognizingWithConfidence)
    for mixin in (*TAKEOVERS, RecognizingWithConfidence) if is_confident else TAKEOVERS:
        take_over(component, mixin)
    if any(isinstance(model.ops, LayerOpsCuda) for model in models_of(component)):
        take_over(component, Sharing)


def restore_component(component: Any) -> None:
    for node in (node for model in models_of(component) for node in model.walk()):
        node.ops = _stock_ops(node.ops)
        if isinstance(node._func, Fusion):
            node._func = stock_forward(node._func.kind)
        if type(node) is AcceleratedModel:
            node.__class__ = Model
        if isinstance(node, Tok2VecListener):  # it still holds our backward of the last batch
            node.receive(None, None, None)
    hand_back(component)
