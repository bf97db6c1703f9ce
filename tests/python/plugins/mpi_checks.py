"""Run under mpiexec: layerops.mpi gives what one process gets, and raises everywhere or nowhere."""

import numpy as np
import pytest
import torch
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal

import layerops.mpi

comm = MPI.COMM_WORLD
X, everything = np.random.default_rng(0).standard_normal((900, 4)), np.arange(900)
whole, pivots, _ = layerops.incomplete_cholesky(X, 80, everything % 2)
dealings = {
    "blocks": np.array_split(everything, comm.size)[comm.rank],
    "round-robin": everything[comm.rank :: comm.size],
    "all in the last": everything[: 900 * (comm.rank == comm.size - 1)],
}
for name, rows in dealings.items():
    row_ids = None if name == "blocks" else rows.tolist()
    H, found, rank = layerops.mpi.incomplete_cholesky(comm, X[rows], 80, rows % 2, row_ids=row_ids)
    assert rank == 80
    assert_array_equal(found, pivots)
    assert_array_equal(H, whole[rows])
    assert_allclose(
        layerops.mpi.capacitance(comm, H, 1.0 + rows), layerops.capacitance(whole, 1.0 + everything)
    )
    solved = layerops.mpi.woodbury_solve(comm, torch.from_numpy(H), 1.0 + rows, X[rows])
    assert_allclose(
        solved.numpy(), layerops.woodbury_solve(whole, 1.0 + everything, X)[rows], atol=1e-13
    )

own = X[dealings["blocks"]]
faults = [
    (ValueError, "has a NaN", {"X": own * np.nan}),
    (ValueError, "must have the shape", {"X": own[0]}),
    (ValueError, "the processes differ", {"X": own.astype(np.float32)}),
    (ValueError, "the processes differ", {"gamma": 2}),
    (ValueError, "row_ids", {"row_ids": np.arange(len(own))}),
    (ValueError, "read-only", {"out": (np.broadcast_to(0.0, (len(own), 5)), None, None)}),
    (TypeError, "list of numbers", {"X": "text"}),
    (MemoryError, "allocate", {"max_rank": 2**45}),
]
for error, words, changes in faults:
    with pytest.raises(error, match=words):
        layerops.mpi.incomplete_cholesky(
            comm, **{"X": own, "max_rank": 5} | (changes if comm.rank == 1 else {})
        )
if sum(comm.allgather(1)) == comm.size and comm.rank == 0:
    print("checked")
