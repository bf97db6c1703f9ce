"""A pytest plugin that accelerates each pipeline in spaCy's own tests as components are added."""

import functools

from spacy.language import Language

import layerops

add_pipe, encoder_block, n_blocks_run = Language.add_pipe, layerops.encoder_block, 0


@functools.wraps(add_pipe)
def add_accelerated_pipe(nlp, *args, **options):
    component = add_pipe(nlp, *args, **options)
    layerops.spacy.accelerate(nlp)
    return component


def counted_encoder_block(*args):
    global n_blocks_run
    n_blocks_run += 1
    return encoder_block(*args)


Language.add_pipe, layerops.encoder_block = add_accelerated_pipe, counted_encoder_block


def pytest_addoption(parser):
    for flag in ("--slow", "--issue"):  # spaCy's conftest is found too late to add them
        parser.addoption(flag, action="store_true")


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"fused blocks run: {n_blocks_run}")
