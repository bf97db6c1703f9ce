"""The low-rank ops on rows that are spread over the processes of an mpi4py communicator.

Every process makes the same call with its own rows, which may be none. If it fails in one, it
raises in all.
"""

from typing import Any

import numpy as np

import layerops

from . import _adapter

try:
    from mpi4py import MPI
except (ImportError, RuntimeError) as error:  # mpi4py's wheel brings no MPI library
    raise ImportError(
        "layerops.mpi needs mpi4py and an MPI library: pip install mpi4py mpich, "
        "or on a cluster, install mpi4py and load the cluster's own MPI"
    ) from error

__all__ = ["capacitance", "incomplete_cholesky", "woodbury_solve"]

_SHARED_ERRORS = (TypeError, IndexError, ValueError, MemoryError)
_CONSTANTS = (MPI.IN_PLACE, MPI.DOUBLE, MPI.SUM, MPI.MAX)


def incomplete_cholesky(
    comm: MPI.Intracomm,
    X: Any,
    max_rank: int,
    labels: Any = None,
    kernel: str = "rbf",
    gamma: float = 1.0,
    coef0: float = 0.0,
    degree: int = 3,
    threshold: float = 0.0,
    row_ids: Any = None,
    pivoting: str = "random",
    seed: int = 0,
    *,
    out: Any = None,
) -> Any:
    """This process's rows of H, the pivots among all the rows, and the rank.

    `row_ids` gives each row's number among all; by default they follow the processes' order.
    """
    inputs = (X, max_rank, labels, kernel, gamma, coef0, degree, threshold, pivoting, seed)
    return _call(comm, "incomplete_cholesky", inputs, out, row_ids)


def capacitance(comm: MPI.Intracomm, H: Any, d: Any, *, out: Any = None) -> Any:
    """I + H.T @ diag(d) @ H over all the rows, in every process."""
    return _call(comm, "capacitance", (H, d), out)


def woodbury_solve(comm: MPI.Intracomm, H: Any, diagonal: Any, B: Any, *, out: Any = None) -> Any:
    """This process's rows of X, where (diag(diagonal) + H @ H.T) @ X = B over all the rows."""
    return _call(comm, "woodbury_solve", (H, diagonal, B), out)


def _as_ids(row_ids: Any) -> Any:
    ids = np.asarray(row_ids)
    if ids.size and ids.dtype.kind not in "iu":
        raise TypeError(f"incomplete_cholesky: row_ids must hold integers, but holds {ids.dtype}")
    if ids.ndim != 1:
        raise ValueError(f"incomplete_cholesky: row_ids must have one axis, but has {ids.ndim}")
    return ids.astype(np.int64)


def _call(
    comm: MPI.Intracomm, name: str, inputs: tuple[Any, ...], out: Any, row_ids: Any = None
) -> Any:
    if not isinstance(comm, MPI.Intracomm):
        raise TypeError(f"{name}: comm must be an mpi4py intracommunicator, but is {comm!r:.60}")
    has_joined: list[bool] = []
    try:
        entry = layerops.table()[name]
        outs = (
            (None,) * len(entry._results) if out is None else out if type(out) is tuple else (out,)
        )
        if len(outs) != len(entry._results):
            raise TypeError(
                f"{name}: out must have {len(entry._results)} arrays, but has {len(outs)}"
            )
        ids = None if row_ids is None else _as_ids(row_ids)
        run = _adapter.prepare(entry, getattr(layerops, name).__self__, inputs, outs)
        methods = (comm.Allreduce, comm.Allgather, comm.allgather)
        return run((methods, _CONSTANTS, comm.rank, comm.size, ids, has_joined))
    except BaseException as error:
        if not has_joined:  # the others are waiting for this process
            kind = next((kind for kind in _SHARED_ERRORS if isinstance(error, kind)), RuntimeError)
            cause = str(error) or type(error).__name__
            comm.allgather(kind(f"{name}: process {comm.rank} failed: {cause}"))
        raise
