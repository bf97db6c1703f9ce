"""Keeps a pipeline accelerated while it changes, and reaches those that other code makes.

spaCy has no callbacks for this that stay out of a saved config, so a few methods of `Language` are
wrapped. The wrappers do nothing to a pipeline that has no mark.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from spacy.language import Language

import layerops

from ..thinc import LayerOps, LayerOpsCuda
from ._components import accelerate_component, models_of

MARK = "_layerops"
is_enabled = False


@dataclass(frozen=True)
class Mark:
    confidence: bool = False
    is_from_switch: bool = False  # then new components are taken only while it is on

    def __post_init__(self) -> None:
        wrap_methods()

    def __reduce__(self) -> Any:
        return Mark, (self.confidence, self.is_from_switch)  # so that a new process wraps them too


def mark_of(nlp: Language) -> Mark | None:
    return getattr(nlp, MARK, None)


def _after_creating(nlp: Language, _: None) -> None:
    if is_enabled:
        setattr(nlp, MARK, Mark(is_from_switch=True))


def _after_adding(nlp: Language, component: Any) -> None:
    if (mark := mark_of(nlp)) and (is_enabled or not mark.is_from_switch):
        accelerate_component(component, mark.confidence)


def _after_changing_layers(nlp: Language, _: Any) -> None:
    for _, component in nlp.components if mark_of(nlp) else ():
        if any(isinstance(model.ops, LayerOps | LayerOpsCuda) for model in models_of(component)):
            accelerate_component(component, False)


def followed_by(after: Callable[[Language, Any], None], method: Any) -> Any:
    @functools.wraps(method)
    def wrapper(self: Language, *args: Any, **options: Any) -> Any:
        result = method(self, *args, **options)
        after(self, result)
        return result

    return wrapper


def _use_threads(n_threads: int, docs: Any) -> Any:
    layerops.set_num_threads(n_threads)
    return docs


def _sharing_cores(method: Any) -> Any:
    """Puts a step in front of the components that each child of `n_process` runs."""

    @functools.wraps(method)
    def wrapper(self: Language, texts: Any, pipes: Any, n_process: int, batch_size: int) -> Any:
        if mark_of(self):
            pipes = [
                functools.partial(_use_threads, layerops.threads_per_process(n_process)),
                *pipes,
            ]
        return method(self, texts, pipes, n_process, batch_size)

    return wrapper


@functools.cache
def wrap_methods() -> None:
    for name, after in [
        ("__init__", _after_creating),
        ("add_pipe", _after_adding),
        ("replace_listeners", _after_changing_layers),
        ("initialize", _after_changing_layers),
    ]:
        setattr(Language, name, followed_by(after, getattr(Language, name)))
    Language._multiprocessing_pipe = _sharing_cores(Language._multiprocessing_pipe)
