"""The manual's lines for GPy, on GPy itself."""

from unittest import mock

import numpy as np
import pytest
from array_checks import assert_alike
from test_docs import ROOT, blocks

import layerops.gpy

pytestmark = pytest.mark.gpy
rng = np.random.default_rng(0)


@pytest.fixture
def choleskies():
    """GPy's module, which gets its own functions back afterwards."""
    from GPy.util import choleskies

    with mock.patch.dict(vars(choleskies)):
        yield choleskies


def follow_the_manual():
    exec("\n".join(blocks(ROOT / "docs/gpy.md", "python")), {})


def test_a_model_has_the_same_objective_and_gradient(choleskies):
    import GPy

    X, Y = rng.standard_normal((2, 30, 2))
    model = GPy.core.SVGP(X, Y, X[:6].copy(), GPy.kern.RBF(2), GPy.likelihoods.Gaussian())
    point = model.optimizer_array + 0.1 * rng.standard_normal(model.size)

    def evaluate():
        model.optimizer_array = point
        return np.append(model.gradient, model.objective_function())

    wanted = evaluate()
    follow_the_manual()
    with (
        mock.patch("layerops.pack_triangle", wraps=layerops.pack_triangle) as pack,
        mock.patch("layerops.unpack_triangle", wraps=layerops.unpack_triangle) as unpack,
    ):
        assert_alike(evaluate(), wanted, atol=1e-11)
    assert pack.called
    assert unpack.called


@pytest.mark.parametrize("n", [1, 7, 150])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_gradient_is_gpys(choleskies, n, dtype):
    A, dL = rng.standard_normal((2, n, n))
    inputs = dL.astype(dtype), np.asfortranarray(np.linalg.cholesky(A @ A.T / n + np.eye(n)))
    wanted = choleskies.backprop_gradient(*inputs)
    follow_the_manual()
    assert choleskies.backprop_gradient is layerops.gpy.backprop_gradient
    assert_alike(choleskies.backprop_gradient(*inputs), wanted, atol=1e-12)


def test_a_length_that_is_no_triangles_is_refused():
    with pytest.raises(ValueError, match="flat must have the shape"):
        layerops.gpy.flat_to_triang(np.ones((7, 2)))
