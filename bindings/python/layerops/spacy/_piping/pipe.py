"""Decides which stretches of a pipeline take a batch as one, and on how many threads.

In spaCy, a model reads a whole batch before it hands on any of it. So from one model to another,
with only our components between them, none of the user's code runs, and the order of the work is
free. All other components are left to spaCy's own `Language.pipe`.
"""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any

from spacy.language import Language
from spacy.pipeline.tok2vec import Tok2VecListener
from spacy.tokens import Doc
from spacy.util import minibatch, raise_error

import layerops

from ...thinc import LayerOps
from .._annotating.annotator import Annotator, RuleAnnotator, annotator_of
from .._batches.batch import Batch, LeftToSpacy, require
from .._patching.fusion import kind_of
from .._patching.insides import context_of, ensure_doc, has_remote_weights, models_of, set_context
from .._patching.takeover import stand_ins_of
from .._tokenizing.tokenizer import has_plain_tokenizer
from .stretch import Part, Stretch, cut

MOST_THREADS = 8  # in Python, beyond which they would only wait for the GIL
Pipeline = list[tuple[str, Any]]


def _free_annotator(component: Any) -> Annotator | None:
    """Its annotator, if that does all of the work and calls nothing of the user's."""
    annotator = annotator_of(component)
    is_free = annotator and not annotator.obstacle() and not annotator.may_run_users_code()
    return annotator if is_free else None


def _has_plain_layers(component: Any) -> bool:
    """Whether its model may run on any thread, and on any part of a batch."""
    return all(
        (kind_of(node) or type(node) is Tok2VecListener)
        and type(node.ops) is LayerOps
        and not has_remote_weights(node)
        for model in models_of(component)
        for node in model.walk()
    )


def reason_for_processes(nlp: Language, pipeline: Pipeline) -> str:
    """Why `n_process` cannot be served by threads, if it cannot."""
    if not has_plain_tokenizer(nlp):
        return "the tokenizer is not wholly ours"
    if nlp.default_error_handler is not raise_error:
        return "the pipeline has an error handler"
    for name, component in pipeline:
        if not (_free_annotator(component) and _has_plain_layers(component)):
            return f"{name} is not wholly ours, or not on the CPU"
    return ""


def segments_of(pipeline: Pipeline) -> Iterator[tuple[Pipeline, bool]]:
    """The pipeline in pieces, each with whether it is a stretch."""
    annotators = [_free_annotator(component) for _, component in pipeline]
    is_inside = [False] * len(pipeline)
    last_model = None
    for i, annotator in enumerate(annotators):
        if annotator is None:
            last_model = None
        elif not isinstance(annotator, RuleAnnotator):
            first = i if last_model is None else last_model
            is_inside[first : i + 1], last_model = [True] * (i + 1 - first), i
    for is_stretch, group in groupby(zip(pipeline, is_inside, strict=True), lambda each: each[1]):
        yield [named for named, _ in group], is_stretch


def has_our_models(nlp: Language) -> bool:
    kinds = (kind for _, component in nlp.components for kind in stand_ins_of(component))
    return not all(issubclass(kind, RuleAnnotator) for kind in kinds)


def _threads_for(n_cores: int) -> int:
    """One more, to take the core of a thread that waits for the GIL."""
    return min(n_cores + 1, MOST_THREADS) if n_cores > 1 else 1


def _parts_of(
    nlp: Language, pipeline: Pipeline, inputs: list[Any], make_doc: Any, n_threads: int
) -> list[Part]:
    pieces = list(cut(inputs, n_threads)) if n_threads > 1 else []
    if len(pieces) > 1 and all(_has_plain_layers(component) for _, component in pipeline):
        if make_doc and all(type(each) is str for each in inputs) and has_plain_tokenizer(nlp):
            return [Part(piece, make_doc) for piece in pieces]
        inputs, make_doc = list(map(make_doc, inputs)) if make_doc else inputs, None
        with suppress(LeftToSpacy):
            Batch(inputs)  # no document is in two parts
            # In spaCy, a tensor's spare row shifts the rows of all later documents.
            require(all(len(doc.tensor) in (0, len(doc)) for doc in inputs))
            return list(map(Part, cut(inputs, n_threads)))
    return [Part(inputs, make_doc)]


def _through_stretch(
    nlp: Language,
    pipeline: Pipeline,
    inputs: Iterable[Any],
    make_doc: Callable[[Any], Doc] | None,
    batch_size: int,
    n_process: int,
) -> Iterator[Doc]:
    # Any other source may change the tokenizer between two texts.
    if make_doc and type(inputs) not in (list, tuple) and n_process == 1:
        inputs, make_doc = map(make_doc, inputs), None
    for batch in minibatch(inputs, batch_size):
        annotators: Any = {name: _free_annotator(component) for name, component in pipeline}
        if all(annotators.values()):
            n_threads = max(_threads_for(layerops.get_num_threads()), n_process)
            parts = _parts_of(nlp, pipeline, batch, make_doc, n_threads)
            yield from Stretch(annotators, parts).annotate(n_threads, batch_size)
        else:  # something has changed since the stream began
            docs: Iterable[Doc] = map(make_doc, batch) if make_doc else batch
            for _, component in pipeline:
                docs = component.pipe(docs, batch_size=batch_size)
            yield from docs


def _own_copy(nlp: Language, given: Any) -> Any:
    """With processes, the caller's own documents stay as they are."""
    if not isinstance(given, Doc):
        return given
    copy = given.copy() if given.vocab is nlp.vocab else Doc(nlp.vocab).from_bytes(given.to_bytes())
    set_context(copy, context_of(given))
    return copy


def pipe(
    stock: Callable[..., Iterator[Any]],
    nlp: Language,
    texts: Iterable[Any],
    *,
    batch_size: Any = None,
    disable: Iterable[str] = (),
    n_process: Any = 1,
    **options: Any,
) -> Iterator[Any]:
    """`as_tuples` comes back here from spaCy, with documents."""
    size = nlp.batch_size if batch_size is None else batch_size
    n_process = multiprocessing.cpu_count() if n_process == -1 else n_process
    pipeline = [(name, component) for name, component in nlp.pipeline if name not in disable]
    is_usual = all(type(number) is int and number > 0 for number in (size, n_process))
    if (
        not is_usual
        or any(options.values())
        or (n_process > 1 and reason_for_processes(nlp, pipeline))
    ):
        options |= {"batch_size": batch_size, "disable": disable, "n_process": n_process}
        yield from stock(nlp, texts, **options)
        return
    if n_process > 1:
        texts = map(partial(_own_copy, nlp), texts)
    for i, (segment, is_stretch) in enumerate(list(segments_of(pipeline)) or [([], False)]):
        if is_stretch:
            make_doc = None if i else partial(ensure_doc, nlp)
            texts = _through_stretch(nlp, segment, texts, make_doc, size, n_process)
        else:
            others = set(nlp.pipe_names).difference(name for name, _ in segment)
            texts = stock(nlp, texts, batch_size=size, disable=others)
    yield from texts
