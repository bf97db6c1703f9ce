import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import layerops

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def optional(is_there, what):
    """What a newcomer may lack, CI must have."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def texts():
    """Real text where there is some, and the built-in sample otherwise."""
    from layerops._compare import read_texts, sample_docs

    path = os.environ.get("LAYEROPS_TREEBANK")
    return read_texts(Path(path)) if path else [doc.text for doc in sample_docs(320, 2)]


@pytest.fixture(scope="session")
def load_model():
    import spacy

    def load(name="en_core_web_sm", **options):
        optional(spacy.util.is_package(name), name)
        return spacy.load(name, **options)

    return load


@pytest.fixture
def python(tmp_path):
    """Runs Python in an empty folder, with changes to the environment; None removes a variable."""

    def run(*args, check=True, **changes):
        env = {name: value for name, value in (os.environ | changes).items() if value is not None}
        done = subprocess.run(
            [sys.executable, *map(str, args)],
            env=env,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert done.returncode == 0 or not check, done.stdout[-6000:] + done.stderr[-6000:]
        return done

    return run


@pytest.fixture(autouse=True)
def _restore_threads():
    before = layerops.get_num_threads()
    yield
    layerops.set_num_threads(before)
