"""A call to each library that the wheel carries. test_wheels.sh runs this."""

import os

import numpy as np
from numpy.testing import assert_allclose

import layerops

assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.28"
X = np.random.default_rng(0).standard_normal((200, 300))
A = layerops.gemm(X, X, trans_b=True)
assert_allclose(A, X @ X.T, atol=1e-10)
assert_allclose(layerops.cholesky(A), np.linalg.cholesky(A), atol=1e-10)
assert_allclose(layerops.mish(X.astype(np.float32)), X * np.tanh(np.log1p(np.exp(X))), atol=1e-6)
print(os.uname().machine, "works, with", layerops._core.cpu_isa(), layerops.table()["relu"].devices)
