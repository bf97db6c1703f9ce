"""Running the same work before and after layerops.torch.enable()."""

import functools

import torch
from torch.testing import assert_close
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree
from torch_samples import floats

import layerops.torch
from layerops.torch import _host

NAMES = [
    "linalg.cholesky",
    "linalg.cholesky_ex",
    "cholesky_solve",
    "cholesky_inverse",
    "linalg.solve_triangular",
]
OPS = {op.name: op for op in op_db if op.name in NAMES}


BOOLS = False, True
KERNELS = ["linalg_cholesky_ex", "cholesky_solve", "cholesky_inverse", "linalg_solve_triangular"]


def left_to_pytorch(work):
    """The kernels of PyTorch's that the work still reaches after enable()."""
    names = set()

    def note(name, keys, *args, **options):
        names.add(name)
        keys &= _host.keys_below(torch.DispatchKey.BackendSelect)
        return getattr(torch.ops.aten, name).default.redispatch(keys, *args, **options)

    layerops.torch.enable()
    with torch.library._scoped_library("aten", "IMPL") as library:
        for name in KERNELS:
            library.impl(name, functools.partial(note, name), "BackendSelect", with_keyset=True)
        work()
    return names


def triangles(*shape):
    """Well conditioned, whichever triangle is read, and with or without the diagonal."""
    return floats(*shape, shape[-1]) / shape[-1] + 2 * torch.eye(shape[-1])


def solver(A):
    L = torch.linalg.cholesky(A)
    X = torch.linalg.solve_triangular(L, torch.cholesky_solve(A, L), upper=False)
    return X + torch.cholesky_inverse(L)


def before_and_after(work):
    layerops.torch.disable()
    before = work()
    layerops.torch.enable()
    return before, work()


def assert_alike(work, **tolerances):
    before, after = before_and_after(work)
    assert type(after) is type(before)
    assert_close(after, before, equal_nan=True, **tolerances)
    for old, new in zip(*map(_pytree.tree_leaves, (before, after)), strict=True):
        assert (new.requires_grad, new._base is None) == (old.requires_grad, old._base is None)
        assert new.stride() == old.stride()
