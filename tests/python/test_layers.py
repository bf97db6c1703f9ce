"""tools/check_layers.py finds a use that points up, or goes round, in each language."""

import runpy
from pathlib import Path

import pytest

TOOL = runpy.run_path(Path(__file__).parents[2] / "tools/check_layers.py")
SPACY = f"{TOOL['PACKAGE']}/spacy"


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        ({"base/a.c": '#include "runtime/b.h"', "runtime/b.h": ""}, "must not use runtime/b.h"),
        ({"kernels/cuda/a.cu": '#include "kernels/cpu/b.h"', "kernels/cpu/b.h": ""}, "must not"),
        (
            {"kernels/cuda/a.cuh": '#include "b.cuh"', "kernels/cuda/b.cuh": '#include "a.cuh"'},
            "each other",
        ),
        (
            {f"{SPACY}/_batches/a.py": "from .._layers.b import c", f"{SPACY}/_layers/b.py": ""},
            "not",
        ),
        (
            {
                f"{SPACY}/a.py": "from . import b",
                f"{SPACY}/b.py": "def f(): import layerops.spacy.a",
            },
            "each other",
        ),
    ],
)
def test_a_planted_fault(tmp_path, files, fault):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (found,) = TOOL["faults_in_sources"](tmp_path)
    assert fault in found
