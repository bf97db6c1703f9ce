"""What runs on layerops in a pipeline, what does not, and why."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import wasabi
from spacy.language import Language

from ._components import ANNOTATORS, SCORERS, TRAINERS, components_of, stand_ins_for
from ._layers.embedding import WordEmbedding
from ._layers.encoder import EncoderBlock
from ._patching.backend import gpu_obstacle, is_ours
from ._patching.fingerprints import current_findings
from ._patching.fusion import Fusion, fusion_of
from ._patching.insides import Node, models_of
from ._patching.takeover import StandIns, stand_ins_of
from ._pipelines import mark_of
from ._piping.pipe import reason_for_processes
from ._tokenizing.tokenizer import Tokenizing

UNKNOWN = "layerops has nothing for this kind of component"
NO_LOSS = "layerops has no loss for this kind of component"


class Work(NamedTuple):
    name: str
    obstacle: str = ""  # why spaCy does it
    is_in_training: bool = True


def _layers_that_run(node: Node, seen: set[int]) -> Iterator[tuple[Node, Fusion | None]]:
    if id(node) in seen:
        return
    seen.add(id(node))
    fusion = fusion_of(node)
    yield node, fusion
    if not isinstance(fusion, WordEmbedding | EncoderBlock):  # these leave no layer to run itself
        for layer in node.layers:
            yield from _layers_that_run(layer, seen)


def _layers_of(component: Any) -> list[tuple[Node, Fusion | None]]:
    current_findings()
    model = next(models_of(component), None)
    return list(_layers_that_run(model, set())) if model else []


def _why_stock(component: Any) -> str:
    return gpu_obstacle(models_of(component)) or "it is not accelerated"


def _job(component: Any, among: StandIns) -> Work | None:
    for stand_in in stand_ins_for(type(component), among):
        is_taken = stand_ins_of(component)
        obstacle = stand_in(component).obstacle() if is_taken else _why_stock(component)
        return Work(stand_in.label, obstacle, among is not ANNOTATORS)
    return None


def report(nlp: Language) -> dict[str, dict[str, int]]:
    """For each component, what runs fused and how many of each, such as {"encoder block": 4}.

    A component with nothing that layerops recognises has an empty entry.
    """
    found = {}
    for name, component in components_of(nlp):
        counts = Counter(fusion.label for _, fusion in _layers_of(component) if fusion)
        if (annotating := _job(component, ANNOTATORS)) and not annotating.obstacle:
            counts[annotating.name] = 1
        found[name] = dict(counts)
    return found


def _work_in_layers(component: Any) -> Iterator[Work]:
    counts: Counter[Work] = Counter()
    why_stock = _why_stock(component)
    for node, fusion in _layers_of(component):
        if fusion:
            counts[Work(fusion.label)] += 1
        elif node.shims:
            counts[Work(f"{node.name} layer", "another framework runs it")] += 1
        elif node.param_names and not is_ours(node.ops):
            counts[Work("layer", why_stock)] += 1
        elif node.name in ("linear", "softmax", "precomputable_affine"):
            counts[Work("matrix product")] += 1
        elif node.param_names:
            reason = "it is not fused, though any matrix product in it is ours"
            counts[Work(f"{node.name} layer", reason)] += 1
    for work, count in counts.items():
        yield work._replace(name=f"{work.name} × {count}") if count > 1 else work


def work_of(component: Any) -> Iterator[Work]:
    yield from _work_in_layers(component)
    annotating = _job(component, ANNOTATORS)
    yield annotating or Work("annotation", UNKNOWN, False)
    if getattr(component, "is_trainable", False):
        yield _job(component, TRAINERS) or Work("loss", NO_LOSS if annotating else UNKNOWN)
        if getattr(component, "scorer", None):
            yield _job(component, SCORERS) or Work("scoring", UNKNOWN)


def explain(nlp: Language) -> str:
    """A table to print: for each component, what runs on layerops, what does not, and why."""
    components, of_tokenizer = components_of(nlp), Tokenizing(nlp.tokenizer).obstacles().items()
    rows = [("tokenizer", work, "spaCy" if why else "layerops", why) for work, why in of_tokenizer]
    for name, component in components:
        for work in work_of(component):
            rows.append((name, work.name, "spaCy" if work.obstacle else "layerops", work.obstacle))
    header = "component", "work", "runs on", "why"
    table = wasabi.table(rows, header=header, divider=True, max_col=100, spacing=2)
    lines = [line.rstrip() for line in table.strip().splitlines()]
    if mark_of(nlp):
        reason = reason_for_processes(nlp, nlp.pipeline)
        lines.append(
            f"n_process starts processes, since {reason}."
            if reason
            else "n_process starts no processes: threads are faster here."
        )
    if modules := current_findings().unknown_modules:
        lines.append(
            f"Nothing stands in for code that layerops does not know, in: {', '.join(modules)}"
        )
    return "\n".join(lines)
