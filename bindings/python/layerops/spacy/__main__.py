"""python -m layerops.spacy ...: spaCy's own command line, with every pipeline accelerated."""

import sys
from typing import Any

from spacy.cli import setup_cli
from spacy.language import Language

import layerops

from . import enable
from ._pipelines import followed_by
from ._reports import work_of


def _announce(nlp: Language, _: Any) -> None:
    left = [
        f"{name}'s {work.name}"
        for name, component in nlp.pipeline
        for work in work_of(component)
        if work.obstacle and work.is_in_training
    ]
    print(
        f"layerops {layerops.__version__} is on (threads: {layerops.get_num_threads()}). "
        f"Left to spaCy: {', '.join(['tokenization', 'scoring', *left])}."
    )


def main() -> None:
    enable()
    if sys.argv[1:2] == ["train"]:
        Language.initialize = followed_by(_announce, Language.initialize)
    setup_cli()


if __name__ == "__main__":
    main()
