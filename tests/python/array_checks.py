from numpy.testing import assert_allclose


def assert_alike(got, wanted, *args, **tolerances):
    """In shape and type too. assert_allclose has `strict` only from NumPy 2 on."""
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    assert_allclose(got, wanted, *args, **tolerances)
