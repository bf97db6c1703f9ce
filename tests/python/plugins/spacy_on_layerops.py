"""A pytest plugin that accelerates each pipeline in spaCy's own tests."""

import layerops

encoder_block, n_blocks_run = layerops.encoder_block, 0


def counted_encoder_block(*args):
    global n_blocks_run
    n_blocks_run += 1
    return encoder_block(*args)


layerops.encoder_block = counted_encoder_block
layerops.spacy.enable()


def pytest_addoption(parser):
    for flag in ("--slow", "--issue"):  # spaCy's conftest is found too late to add them
        parser.addoption(flag, action="store_true")


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"fused blocks run: {n_blocks_run}")
