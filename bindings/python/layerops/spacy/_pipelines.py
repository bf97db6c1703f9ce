"""Keeps a pipeline accelerated while it changes or is pickled, and reaches those that others make.

spaCy has no callbacks for this that stay out of a saved config, so a few methods of `Language` are
wrapped. The wrappers do nothing to a pipeline that has no mark.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from spacy.language import Language
from spacy.training import Corpus

from ._components import accelerate_component, is_accelerated
from ._patching.insides import Step, wrap_n_process
from ._piping.pipe import has_our_models, pipe
from ._piping.processes import in_processes
from ._tokenizing.tokenizer import AcceleratedTokenizer, accelerate_tokenizer
from ._training.corpora import examples_of

MARK = "_layerops"
is_enabled = False


@dataclass(frozen=True)
class Mark:
    confidence: bool = False
    is_from_switch: bool = False  # then new components are taken only while it is on
    components: tuple[Any, ...] = ()  # only on the way into a pickle: all that is accelerated

    def __post_init__(self) -> None:
        wrap_methods()

    def __reduce__(self) -> Any:
        return reaccelerate, (self.components, self.confidence, self.is_from_switch)


def reaccelerate(components: Iterable[Any], confidence: bool, is_from_switch: bool) -> Mark:
    """Pickles call this, so programs need not. It is the only name of layerops in a pipeline's."""
    for component in components:
        accelerate_tokenizer(component)  # each of the two ignores what is not for it
        accelerate_component(component, confidence)
    return Mark(confidence, is_from_switch)


reaccelerate.__module__ = __package__


def mark_of(nlp: Language) -> Mark | None:
    return getattr(nlp, MARK, None)


def _accelerated_components(nlp: Language) -> tuple[Any, ...]:
    return tuple(component for _, component in nlp.components if is_accelerated(component))


def _after_creating(nlp: Language, _: None) -> None:
    if is_enabled:
        setattr(nlp, MARK, Mark(is_from_switch=True))
        accelerate_tokenizer(nlp.tokenizer)


def _mark_for_new_parts(nlp: Language) -> Mark | None:
    mark = mark_of(nlp)
    return mark if mark and (is_enabled or not mark.is_from_switch) else None


def _after_adding(nlp: Language, component: Any) -> None:
    if mark := _mark_for_new_parts(nlp):
        accelerate_component(component, mark.confidence)


def _after_changing_layers(nlp: Language, _: Any) -> None:
    for component in _accelerated_components(nlp) if mark_of(nlp) else ():
        accelerate_component(component, False)


def followed_by(after: Callable[[Language, Any], None], method: Any) -> Any:
    @functools.wraps(method)
    def wrapper(self: Language, *args: Any, **options: Any) -> Any:
        result = method(self, *args, **options)
        after(self, result)
        return result

    return wrapper


def _noticing_tokenizers(set_attribute: Callable[[Language, str, Any], None]) -> Any:
    def wrapper(self: Language, name: str, value: Any) -> None:
        set_attribute(self, name, value)
        if name == "tokenizer" and _mark_for_new_parts(self):
            accelerate_tokenizer(value)

    return wrapper


def _naming_components(get_state: Callable[[Language], Any]) -> Any:
    def wrapper(self: Language) -> Any:
        state, mark = get_state(self), mark_of(self)
        if mark is None:
            return state
        tokenizers = [self.tokenizer] if type(self.tokenizer) is AcceleratedTokenizer else []
        parts = *tokenizers, *_accelerated_components(self)
        return state | {MARK: replace(mark, components=parts)}

    return wrapper


def _piping(stock: Callable[..., Any]) -> Any:
    @functools.wraps(stock)
    def wrapper(self: Language, *args: Any, **options: Any) -> Any:
        theirs = stock(self, *args, **options)  # which checks the arguments
        gains = mark_of(self) and ("n_process" in options or has_our_models(self))
        return pipe(stock, self, *args, **options) if gains else theirs

    return wrapper


def _keeping_examples(stock: Callable[..., Any]) -> Any:
    @functools.wraps(stock)
    def wrapper(self: Corpus, nlp: Language) -> Any:
        return examples_of(stock, self, nlp) if mark_of(nlp) else stock(self, nlp)

    return wrapper


def _in_processes(run: Any, nlp: Language, steps: list[Step], n_process: int) -> Any:
    return in_processes(run, nlp, steps, n_process) if mark_of(nlp) else run(steps)


@functools.cache
def wrap_methods() -> None:
    for name, after in [
        ("__init__", _after_creating),
        ("add_pipe", _after_adding),
        ("replace_listeners", _after_changing_layers),
        ("initialize", _after_changing_layers),
        ("resume_training", _after_changing_layers),
    ]:
        setattr(Language, name, followed_by(after, getattr(Language, name)))
    Language.__setattr__ = _noticing_tokenizers(Language.__setattr__)
    Language.pipe = _piping(Language.pipe)
    Language.__getstate__ = _naming_components(Language.__getstate__)
    Corpus.__call__ = _keeping_examples(Corpus.__call__)
    wrap_n_process(_in_processes)
