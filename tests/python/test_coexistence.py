"""layerops in a process that has other things to do."""

import itertools

import pytest
import threadpoolctl

import layerops

PRODUCTS = {
    "layerops": "layerops.gemm(A, A)",
    "scipy.linalg": "scipy.linalg.blas.dgemm(1, A, A)",
    "torch": "torch.tensor(A).mm(torch.tensor(A))",
}

CALLING = """
import gc, resource, sys, numpy as np, layerops as lo, layerops.torch, torch
X, lengths, T = np.ones((3, 2)), np.int32([3]), torch.ones(3, 2, requires_grad=True)
good = [lambda: lo.relu(X), lambda: lo.reduce_max(X, lengths),
        lambda: lo.nearest(X, X, k=1, metric="cosine"), lambda: lo.torch.mish(T)]
bad = [lambda: lo.cholesky(X[:2]), lambda: lo.reduce_sum(X[:2], lengths), lambda: lo.mish(X, X),
       lambda: lo.relu(X, nothing=1), lambda: lo.torch.cholesky(T)]
adapted = [lambda: lo.reduce_sum(X, [3]), lambda: lo.relu("text")]

def call(rounds):
    for work in (good + bad) * 10 + adapted:
        for _ in range(rounds):
            try:
                work()
            except (ValueError, IndexError, TypeError):
                assert work not in good
    sys._clear_type_cache(), gc.collect()  # and with that, the free lists
    held = [sys.getrefcount(x) for x in (X, lengths, T, X.dtype)]
    pages = int(open("/proc/self/statm").read().split()[1])
    return held, sys.getallocatedblocks(), pages * resource.getpagesize()

before, after = call(100), call(11_000)
print(after[0] == before[0], after[1] - before[1] < 100, after[2] - before[2] < 1 << 20)
"""


@pytest.mark.parametrize("order", list(itertools.permutations(PRODUCTS))[::2], ids=" ".join)
@pytest.mark.sampled(1)
def test_each_library_keeps_its_own_blas(python, order):
    steps = [f"import {name}; assert {PRODUCTS[name]}[0, 0] == 300" for name in order]
    counts = (
        "{i['filepath']: i['num_threads'] "
        "for i in threadpoolctl.threadpool_info() if i['user_api'] == 'blas'}"
    )
    code = [
        "import numpy, threadpoolctl; A = numpy.ones((300, 300))",
        f"before = {counts}",
        *steps,
        *steps,
        f"print(before.items() <= {counts}.items())",
    ]
    assert python("-c", "\n".join(code)).stdout == "True\n"


def test_another_copy_of_our_openblas_keeps_its_threads(python):
    """That package loads its library with global symbols, which are named as in ours."""
    code = """import scipy_openblas32 as host, layerops, numpy
host.dll.scipy_openblas_set_num_threads(3)
print(layerops.gemm(*numpy.ones((2, 300, 300)))[0, 0], host.dll.scipy_openblas_get_num_threads())"""
    assert python("-c", code).stdout == "300.0 3\n"


def test_threadpoolctl_sees_and_limits_the_pool():
    layerops.set_num_threads(5)
    assert [
        info["num_threads"]
        for info in threadpoolctl.threadpool_info()
        if info["user_api"] == "layerops"
    ] == [5]
    with threadpoolctl.threadpool_limits(1):
        assert layerops.get_num_threads() == 1
    assert layerops.get_num_threads() == 5


def test_importing_starts_no_thread_and_loads_no_framework(python):
    code = """import numpy, os, sys
before = os.listdir("/proc/self/task")
import layerops
print(os.listdir("/proc/self/task") == before,
      {"torch", "spacy", "thinc", "mpi4py"} & set(sys.modules),
      "layerops_blas" in open("/proc/self/maps").read())"""
    assert python("-c", code).stdout == "True set() False\n"


@pytest.mark.thorough
def test_a_million_calls_leak_nothing(python):
    assert python("-c", CALLING).stdout == "True True True\n"
