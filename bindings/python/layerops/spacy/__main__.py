"""python -m layerops.spacy ...: spaCy's own command line, with every pipeline accelerated."""

import functools
from typing import Any

from spacy.cli import setup_cli
from spacy.training import initialize

from spacy import util

from . import accelerate


def main() -> None:
    # Every pipeline is built here. A callback in the config would be saved with the model.
    build = util.load_model_from_config

    @functools.wraps(build)
    def build_accelerated(*args: Any, **options: Any) -> Any:
        return accelerate(build(*args, **options))

    util.load_model_from_config = initialize.load_model_from_config = build_accelerated
    setup_cli()


if __name__ == "__main__":
    main()
