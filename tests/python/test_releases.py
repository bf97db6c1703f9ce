"""What a release stored opens with this build, and gives what it gave then."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
import record
import torch
from numpy.lib import NumpyVersion
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from spacy.tokens import Span
from spacy_checks import from_spacy_3_8

from layerops.spacy import explain, report, restore


def each_stored(name):
    files = sorted(Path(record.__file__).parent.glob(f"*/{name}"))
    assert files
    return pytest.mark.parametrize("file", files, ids=lambda file: file.parent.name)


@each_stored("modules.pt")
def test_pickled_modules_and_their_state_dicts(file):
    saved = torch.load(file, weights_only=False)
    for (pickled, state, inputs, wanted), (fresh, _) in zip(
        saved, record.modules_with_inputs(), strict=False
    ):
        fresh.load_state_dict(state)
        torch.testing.assert_close(fresh(*inputs), wanted)
        torch.testing.assert_close(pickled(*inputs), wanted)
        stateless = torch.func.functional_call(pickled, fresh.state_dict(), inputs, strict=True)
        torch.testing.assert_close(stateless, wanted)


@from_spacy_3_8
@each_stored("pipeline.pickle.gz")
def test_a_pickled_pipeline(file):
    nlp, annotations = pickle.loads(gzip.decompress(file.read_bytes()))
    assert {text: nlp(text).to_array(record.ANNOTATIONS).tolist() for text in annotations} == (
        annotations
    )
    fused = report(nlp)
    assert fused["tok2vec"]["encoder block"] == 1
    assert fused["parser"]["parser loop"] == fused["ner"]["parser loop"] == 1


@from_spacy_3_8
@each_stored("every_kind.pickle.gz")
def test_a_pipeline_of_every_kind(file):
    old, wanted = pickle.loads(gzip.decompress(file.read_bytes()))
    new = pickle.loads(pickle.dumps(old))
    for nlp in old, new:
        for doc in nlp.pipe(wanted):
            assert record.exact_results(doc) == wanted[doc.text][0]
            assert record.scores_of(doc) == pytest.approx(wanted[doc.text][1], abs=1e-4)
    Span.remove_extension("confidence")
    assert explain(old) == explain(new)
    left_to_spacy = [name for name, fused in report(old).items() if not fused]
    assert left_to_spacy == ["textcat", "sentencizer"]
    assert b"layerops" not in pickle.dumps(restore(old))


@pytest.mark.skipif(
    NumpyVersion(np.__version__) < "1.26.1", reason="it cannot read NumPy 2's pickles"
)
@each_stored("estimator.pickle")
def test_a_fitted_estimator(file):
    fitted, X, wanted = pickle.loads(file.read_bytes())
    for rows in X, sparse.csr_array(X):
        assert_allclose(fitted.transform(rows), wanted, atol=1e-12)
    assert clone(fitted).get_params() == fitted.get_params()
