"""The three ways to run a spaCy pipeline that the benchmarks compare."""

from collections.abc import Callable

import threadpoolctl
from spacy.language import Language
from thinc.api import Model, NumpyOps

import layerops


def on_openblas(nlp: Language) -> Language:
    for _, component in nlp.components:
        model = getattr(component, "model", None)
        for node in model.walk() if isinstance(model, Model) else ():
            node.ops = NumpyOps(use_blis=False)
    return nlp


CONTENDERS: dict[str, Callable[[Language], Language]] = {
    "stock": lambda nlp: nlp,
    "use_blis=False": on_openblas,
    "layerops": layerops.spacy.accelerate,
}


def use_threads(n: int) -> None:
    """Stock spaCy's BLIS is built for one thread, whatever is asked of it."""
    layerops.set_num_threads(n)
    threadpoolctl.threadpool_limits(n)
