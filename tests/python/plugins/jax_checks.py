"""JAX arrays as arguments. test_binding.py runs these in a process of their own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import layerops

jax.config.update("jax_enable_x64", True)
X = jnp.array([[1.0, -2.0], [3.0, 4.0]])


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
def test_results_are_jax_arrays_of_the_same_type(dtype):
    Y, which = layerops.reduce_max(X.astype(dtype).T, jnp.array([2]))
    scaled = layerops.layer_norm(Y, [2, 2], [0, 0], eps=0)
    assert all(isinstance(result, jax.Array) for result in (Y, which, scaled))
    assert (Y.dtype, which.dtype, scaled.dtype) == (dtype, "int32", dtype)
    assert (Y.tolist(), which.tolist(), scaled.tolist()) == ([[1, 4]], [[0, 1]], [[-2, 2]])


def test_an_array_is_never_written():
    with pytest.raises(ValueError, match="Y must be writable, but its library's arrays are immut"):
        layerops.relu(X, out=X)
    assert X[0, 1] == -2


@pytest.mark.parametrize("transform", [jax.jit, jax.jacrev, jax.jacfwd, jax.vmap])
@pytest.mark.parametrize(
    ("subject", "call"),
    [
        ("relu: X", layerops.relu),
        ("relu: X", lambda x: layerops.relu([x, x])),
        ("affine: W", lambda x: layerops.affine(np.ones((2, 2)), x)),
        ("mish: threshold", lambda x: layerops.mish(X, x.sum())),
    ],
)
def test_transformations_are_refused(transform, subject, call):
    with pytest.raises(TypeError, match=f"{subject} is traced by JAX, .* not supported"):
        transform(call)(X)


def test_a_result_is_narrowed_only_if_its_values_fit():
    jax.config.update("jax_enable_x64", False)
    try:
        lengths = jnp.array([2])
        assert layerops.reduce_sum([[1e30, 1e-300], [1e30, 0]], lengths).dtype == "float32"
        for size in 1e300, 1e-300:
            with pytest.raises(ValueError, match=r"reduce_sum: Y .* float32 .* jax_enable_x64"):
                layerops.reduce_sum([[size], [size]], lengths)
        assert layerops.hash_rows(jax.device_put(np.zeros((2**31 - 1, 0))), [1, 2, 3]).min() >= 0
        with pytest.raises(ValueError, match=r"hash_rows: rows .* int32 .* jax_enable_x64"):
            layerops.hash_rows(jax.device_put(np.zeros((2**32, 0))), [1, 2, 3])
        with pytest.raises(ValueError, match=r"b has a number of the size 1e.300, which float32"):
            layerops.affine(jnp.ones((1, 1)), [[1]], [-1e300])
    finally:
        jax.config.update("jax_enable_x64", True)
