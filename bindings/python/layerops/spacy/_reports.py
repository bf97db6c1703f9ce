"""What runs on layerops in a pipeline, what does not, and why."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import wasabi
from spacy.language import Language
from spacy.pipeline import Tok2Vec

from ..thinc import LayerOps, LayerOpsCuda
from ._components import TAKEOVERS, components_of, models_of
from ._embedding import WordEmbedding
from ._encoder import EncoderBlock
from ._fusion import Fusion, Node
from ._internals import PARTS, findings
from ._takeover import Takeover, overrides

NOT_ACCELERATED = "it is not accelerated"
UNKNOWN = "layerops has nothing for this kind of component"


def _layers_that_run(node: Node, seen: set[int]) -> Iterator[tuple[Node, Fusion | None]]:
    if id(node) in seen:
        return
    seen.add(id(node))
    fusion = node._func if isinstance(node._func, Fusion) and node._func.applies_to(node) else None
    yield node, fusion
    if not isinstance(fusion, WordEmbedding | EncoderBlock):  # these leave no layer to run itself
        for layer in node.layers:
            yield from _layers_that_run(layer, seen)


def _layers_of(component: Any) -> list[tuple[Node, Fusion | None]]:
    model = next(models_of(component), None)
    return list(_layers_that_run(model, set())) if model else []


def report(nlp: Language) -> dict[str, dict[str, int]]:
    """For each component, what runs fused and how many of each, such as {"encoder block": 4}.

    A component with nothing that layerops recognises has an empty entry.
    """
    found = {}
    for name, component in components_of(nlp):
        counts = Counter(fusion.label for _, fusion in _layers_of(component) if fusion)
        if isinstance(component, TAKEOVERS) and not component._obstacle():
            counts[component._label] = 1
        found[name] = dict(counts)
    return found


class Work(NamedTuple):
    name: str
    obstacle: str = ""  # why spaCy does it
    is_in_training: bool = True


def _work_in_layers(component: Any) -> Iterator[Work]:
    counts: Counter[Work] = Counter()
    for node, fusion in _layers_of(component):
        if fusion:
            counts[Work(fusion.label)] += 1
        elif node.shims:
            counts[Work(f"{node.name} layer", "another framework runs it")] += 1
        elif node.param_names and not isinstance(node.ops, LayerOps | LayerOpsCuda):
            counts[Work("layer", NOT_ACCELERATED)] += 1
        elif node.name in ("linear", "softmax", "precomputable_affine"):
            counts[Work("matrix product")] += 1
        elif node.param_names:
            reason = "it is not fused, though any matrix product in it is ours"
            counts[Work(f"{node.name} layer", reason)] += 1
    for work, count in counts.items():
        yield work._replace(name=f"{work.name} × {count}") if count > 1 else work


def work_of(component: Any) -> Iterator[Work]:
    yield from _work_in_layers(component)
    if isinstance(component, Tok2Vec):  # which has no loop of its own
        return
    mixin = next((each for each in TAKEOVERS[::-1] if isinstance(component, each._stock)), None)
    if isinstance(component, Takeover):
        annotating, training = component._obstacle(), component._training_obstacle()
    elif mixin:
        annotating = training = overrides(component, mixin, mixin._replaces) or NOT_ACCELERATED
    else:
        annotating = training = UNKNOWN
    yield Work(mixin._label if mixin else "annotation", annotating, False)
    if getattr(component, "is_trainable", False):
        yield Work(mixin._training_label if mixin else "loss", training)


def explain(nlp: Language) -> str:
    """A table to print: for each component, what runs on layerops, what does not, and why."""
    rows = [("tokenizer", "tokenization", "spaCy", UNKNOWN)]
    for name, component in components_of(nlp):
        for work in work_of(component):
            rows.append((name, work.name, "spaCy" if work.obstacle else "layerops", work.obstacle))
    header = "component", "work", "runs on", "why"
    table = wasabi.table(rows, header=header, divider=True, max_col=100, spacing=2)
    lines = [line.rstrip() for line in table.strip().splitlines()]
    if modules := sorted({PARTS[name].module for name in PARTS.keys() - findings().trusted}):
        lines.append(
            f"Nothing stands in for code that layerops does not know, in: {', '.join(modules)}"
        )
    return "\n".join(lines)
