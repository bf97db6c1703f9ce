"""What a release stored opens with this build."""

import gzip
import pickle
from pathlib import Path

import pytest
import record
import torch
from spacy_checks import from_spacy_3_8

import layerops

RELEASES = sorted(path.parent for path in Path(record.__file__).parent.glob("*/modules.pt"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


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
