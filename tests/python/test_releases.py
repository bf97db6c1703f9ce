"""Programs written against a release, and what they stored, work with this build."""

import gzip
import json
import pickle
import pkgutil
from pathlib import Path

import pytest
import record
import torch
from spacy_checks import from_spacy_3_8

import layerops

RELEASES = sorted(path.parent for path in Path(record.__file__).parent.glob("*/abi.txt"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def accepts_every_call(now, then):
    """Old parameters keep their order, kind and any default, and new ones may be left out."""
    now = [required if (required := word.partition("=")[0]) in then else word for word in now]
    positional = [word for word in then if word.startswith("POSITIONAL")]
    return (
        now[: len(positional)] == positional
        and set(then) <= set(now)
        and all("=" in word or "*" in word for word in set(now) - set(then))
    )


def test_signatures(release):
    lines = [line.split(" ", 1) for line in (release / "signatures.txt").read_text().splitlines()]
    assert len(lines) > 100
    for name, then in lines:
        now = record.parameters_of(pkgutil.resolve_name(name))
        assert accepts_every_call(now, json.loads(then)), name


def test_pickled_modules_and_their_state_dicts(release):
    saved = torch.load(release / "modules.pt", weights_only=False)
    for (pickled, state, inputs, wanted), (fresh, _) in zip(
        saved, record.modules_with_inputs(), strict=False
    ):
        fresh.load_state_dict(state)
        torch.testing.assert_close(fresh(*inputs), wanted)
        torch.testing.assert_close(pickled(*inputs), wanted)


@from_spacy_3_8
def test_a_pickled_pipeline(release):
    nlp, annotations = pickle.loads(gzip.decompress((release / "pipeline.pickle.gz").read_bytes()))
    assert {text: nlp(text).to_array(record.ANNOTATIONS).tolist() for text in annotations} == (
        annotations
    )
    report = layerops.spacy.report(nlp)
    assert report["tok2vec"]["encoder block"] == 1
    assert report["parser"]["parser loop"] == report["ner"]["parser loop"] == 1
