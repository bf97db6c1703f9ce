"""A least-squares kernel classifier for scikit-learn's digits, on a low-rank factor of the kernel.

python kernel_classifier.py, or mpiexec -n 3 python kernel_classifier.py
"""

import zlib

import numpy as np
from mpi4py import MPI
from sklearn.datasets import load_digits
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import train_test_split

import layerops.mpi

GAMMA, RIDGE, RANK = 1e-3, 0.1, 400

if __name__ == "__main__":
    comm = MPI.COMM_WORLD
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    targets, rows = 2 * np.eye(10)[y] - 1, np.arange(comm.rank, len(X), comm.size)

    H, pivots, rank = layerops.mpi.incomplete_cholesky(
        comm, X[rows], RANK, gamma=GAMMA, row_ids=rows
    )
    dual = layerops.mpi.woodbury_solve(comm, H, np.full(len(rows), RIDGE), targets[rows])
    weights = comm.allreduce(H[:, :rank].T @ dual)

    if comm.rank == 0:
        # A new point's row of H follows from its kernel values at the pivots.
        landmarks = X[pivots[:rank]]
        L = layerops.cholesky(rbf_kernel(landmarks, gamma=GAMMA))
        H_test = layerops.triangular_solve(L, rbf_kernel(landmarks, X_test, gamma=GAMMA)).T
        predicted = (H_test @ weights).argmax(1)
        exact = (
            KernelRidge(RIDGE, kernel="rbf", gamma=GAMMA).fit(X, targets).predict(X_test).argmax(1)
        )
        print(f"rank {rank} of {len(X)}: {np.mean(predicted == y_test):.2%} right")
        print(f"the exact kernel: {np.mean(exact == y_test):.2%} right")
        print(f"checksum of the predictions: {zlib.crc32(predicted):08x}")
