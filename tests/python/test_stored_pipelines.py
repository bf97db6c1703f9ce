"""The pipelines and estimators that a release pickled open, and give what they gave then."""

import gzip
import pickle
from pathlib import Path

import pytest
import record
from numpy.testing import assert_allclose
from spacy.tokens import Span
from spacy_checks import from_spacy_3_8

from layerops.spacy import explain, report, restore


def each_stored(name):
    files = sorted(Path(record.__file__).parent.glob(f"*/{name}"))
    assert files
    return pytest.mark.parametrize("file", files, ids=lambda file: file.parent.name)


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
    assert left_to_spacy == ["textcat", "entity_ruler", "span_ruler", "sentencizer"]
    assert b"layerops" not in pickle.dumps(restore(old))


@each_stored("estimator.pickle")
def test_a_fitted_estimator(file):
    fitted, X, wanted = pickle.loads(file.read_bytes())
    assert_allclose(fitted.transform(X), wanted, atol=1e-12)
