"""Puts one component on layerops, or takes it off again."""

from typing import Any

from spacy.language import Language
from spacy.pipeline.tok2vec import Tok2VecListener
from thinc.api import Model

from ._annotating.decoding import Parsing, Recognizing, RecognizingWithConfidence
from ._annotating.lemmatizer import Lemmatizing
from ._annotating.rulers import EntityRuling, Ruling, SpanRuling
from ._annotating.spans import SpanChoosing
from ._annotating.taggers import Analysing, EditTrees, Segmenting, Tagging
from ._annotating.tok2vec import Encoding
from ._layers.bag_of_words import Ngrams, SparseLinear
from ._layers.embedding import HashEmbed, WordEmbedding
from ._layers.encoder import Encoder, EncoderBlock, LayerNorm
from ._layers.spans import SpanRows
from ._matching.matcher import restore_matcher
from ._patching.backend import gpu_obstacle, is_ours, our_ops, stock_ops
from ._patching.fusion import fuse
from ._patching.insides import Node, Replacement, models_of, stock_of
from ._patching.takeover import StandIns, hand_back, stand_ins_of, take_over
from ._scoring.scorers import EntityScoring, ParseScoring, SentenceScoring, SpanScoring, TagScoring
from ._training.exploring import ParserTraining, RecognizerTraining
from ._training.labelling import ParserLabelling
from ._training.losses import MorphologizerLoss, SenterLoss, SpanLoss, TaggerLoss
from ._training.optimizer import AcceleratedModel
from ._training.tok2vec import Sharing

FUSIONS = (
    WordEmbedding,
    Encoder,
    EncoderBlock,
    HashEmbed,
    LayerNorm,
    Ngrams,
    SparseLinear,
    SpanRows,
)
RULERS = (Ruling, EntityRuling, SpanRuling)
CLASSIFIERS = (Tagging, Analysing, Segmenting, EditTrees)
ANNOTATORS = (Encoding, *CLASSIFIERS, Lemmatizing, Parsing, Recognizing, SpanChoosing, *RULERS)
LOSSES = (Sharing, TaggerLoss, MorphologizerLoss, SenterLoss, SpanLoss)
TRAINERS = (*LOSSES, ParserTraining, RecognizerTraining)
SCORERS = (TagScoring, SentenceScoring, ParseScoring, EntityScoring, SpanScoring)
RESIZE = "resize_output"  # the attribute through which a model makes room for a new label


def components_of(nlp: Language) -> list[tuple[str, Any]]:
    if not isinstance(nlp, Language):
        raise TypeError(f"nlp must be a spaCy pipeline, as spacy.load returns, but is {nlp!r:.60}")
    return list(nlp.components)


def stand_ins_for(cls: type, among: StandIns) -> StandIns:
    """Those for the nearest class that has any: a morphologizer is a tagger too."""
    found = (tuple(each for each in among if each.stock is base) for base in cls.__mro__)
    return next(filter(None, found), ())


def with_confidence(stand_ins: StandIns) -> StandIns:
    return tuple(RecognizingWithConfidence if each is Recognizing else each for each in stand_ins)


class _Resizing(Replacement):
    """Making room for a label puts in a new layer."""

    def __call__(self, model: Node, *args: Any, **options: Any) -> Any:
        resized = self.stock(model, *args, **options)
        _accelerate_layers(model)
        return resized


def _accelerate_layers(model: Node) -> None:
    for node in model.walk():
        node.ops = our_ops(node.ops)
        fuse(node, FUSIONS)


def accelerate_component(component: Any, confidence: bool) -> None:
    if gpu_obstacle(models_of(component)):
        return
    for model in models_of(component):
        _accelerate_layers(model)
        if type(model) is Model:
            model.__class__ = AcceleratedModel
        if RESIZE in model.attrs:
            model.attrs[RESIZE] = _Resizing(stock_of(model.attrs[RESIZE]))
    stand_ins = stand_ins_for(type(component), (*ANNOTATORS, *TRAINERS, *SCORERS, ParserLabelling))
    if confidence or has_confidence(component):
        stand_ins = with_confidence(stand_ins)
    if stand_ins:
        take_over(component, stand_ins)
    for stand_in in stand_ins:
        stand_in(component).begin()


def is_accelerated(component: Any) -> bool:
    return any(stand_ins_of(component)) or any(is_ours(each.ops) for each in models_of(component))


def has_confidence(component: Any) -> bool:
    return RecognizingWithConfidence in stand_ins_of(component)


def restore_component(component: Any) -> None:
    for node in (node for model in models_of(component) for node in model.walk()):
        node.ops = stock_ops(node.ops)
        fuse(node, ())
        if type(node) is AcceleratedModel:
            node.__class__ = Model
        if RESIZE in node.attrs:
            node.attrs[RESIZE] = stock_of(node.attrs[RESIZE])
        if isinstance(node, Tok2VecListener):  # it still holds our backward of the last batch
            node.receive(None, None, None)
    if set(stand_ins_of(component)).intersection(RULERS):
        restore_matcher(component.matcher)
    hand_back(component)
