"""python -m layerops.spacy ...: spaCy's own command line, with every pipeline accelerated."""

import gc
import sys
from typing import Any

from spacy.cli import setup_cli
from spacy.language import Language

import layerops

from . import enable
from ._pipelines import followed_by
from ._reports import work_of
from ._tokenizing.tokenizer import Tokenizing


def _say_what_is_left(nlp: Language, _: Any) -> None:
    left = [work for work, why in Tokenizing(nlp.tokenizer).obstacles().items() if why]
    left += [
        f"{name}'s {work.name}"
        for name, component in nlp.pipeline
        for work in work_of(component)
        if work.obstacle and work.is_in_training
    ]
    if left:
        print(f"Left to spaCy: {', '.join(left)}.", file=sys.stderr)


def main() -> None:
    enable()
    threads = layerops.get_num_threads()
    print(f"layerops {layerops.__version__} is on (threads: {threads}).", file=sys.stderr)
    if sys.argv[1:2] == ["train"]:
        Language.initialize = followed_by(_say_what_is_left, Language.initialize)
    gc.freeze()  # or each full collection would walk through all that has been imported
    setup_cli()


if __name__ == "__main__":
    main()
