"""Run under mpiexec: layerops.mpi gives what one process gets, and raises everywhere or nowhere."""

import signal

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
    greedy = layerops.mpi.incomplete_cholesky(comm, X[rows], 80, row_ids=row_ids, pivoting="greedy")
    assert_array_equal(greedy[0], layerops.incomplete_cholesky(X, 80, pivoting="greedy")[0][rows])
    assert_allclose(
        layerops.mpi.capacitance(comm, H, 1.0 + rows), layerops.capacitance(whole, 1.0 + everything)
    )
    solved = layerops.mpi.woodbury_solve(comm, torch.from_numpy(H), 1.0 + rows, X[rows])
    assert_allclose(
        solved.numpy(), layerops.woodbury_solve(whole, 1.0 + everything, X)[rows], atol=1e-13
    )
    noise = np.where(everything % 401 == 0, 1e-18, 1.0)
    assert_allclose(
        layerops.mpi.woodbury_solve(comm, H, noise[rows], X[rows]),
        np.linalg.solve(np.diag(noise) + whole @ whole.T, X)[rows],
        atol=1e-11,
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
    (MemoryError, "allocate|no memory for the result H", {"max_rank": 2**45}),
]
for error, words, changes in faults:
    with pytest.raises(error, match=words):
        layerops.mpi.incomplete_cholesky(
            comm, **{"X": own, "max_rank": 5} | (changes if comm.rank == 1 else {})
        )
with pytest.raises(ValueError, match="two distinct values"):
    layerops.mpi.incomplete_cholesky(comm, own, 5, np.full(len(own), comm.rank))

# The signal finds the process in its own work, and then waiting for a slower one.
signal.signal(signal.SIGALRM, signal.default_int_handler)
for n_rows in (20_000, 20_000 * (comm.rank != 1)):
    inputs = np.ones((n_rows, 1000)), np.ones(n_rows), np.ones(n_rows)
    comm.Barrier()
    signal.setitimer(signal.ITIMER_REAL, 0.05 * (comm.rank == 1))
    with pytest.raises(KeyboardInterrupt if comm.rank == 1 else RuntimeError):
        layerops.mpi.woodbury_solve(comm, *inputs)

# A pass that outlasts several check-ins, in one process only. Then the same with a bad input in
# another, which the first hears of at a check-in.
n_rows = 40_000 if comm.rank == 0 else 1
H, ones = np.ones((n_rows, 1000), np.float32), np.ones(n_rows, np.float32)
assert layerops.mpi.capacitance(comm, H, ones)[0, 1] == 40_000 + comm.size - 1
with pytest.raises(ValueError, match=r"diagonal\[0\] is not"):
    layerops.mpi.woodbury_solve(comm, H, ones * (comm.rank != 1), ones)
if sum(comm.allgather(1)) == comm.size and comm.rank == 0:
    print("checked")
