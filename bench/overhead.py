"""What a call costs when there is next to nothing to compute."""

import timeit

import numpy as np
from timing import machine, print_header, print_row

import layerops

CALLS = [
    "np.negative(X)",
    "relu(X)",
    "relu(X, out=X)",
    "mish(X)",
    "maxout(X)",
    "reduce_sum(X, lengths)",
    "reduce_max(X, lengths)",
    "reduce_sum_backward(X, lengths)",
    "seq2col(X, 1)",
    "gather_add(X, keys)",
    "affine(X, X)",
    "gemm(X, X, trans_b=True)",
]
REPEATS = 2000


def main() -> None:
    names = vars(layerops) | {
        "np": np,
        "X": np.ones((2, 3), np.float32),
        "lengths": np.ones(2, np.int32),
        "keys": np.ones((2, 2), np.int32),
    }
    rounds = [
        [timeit.timeit(call, number=REPEATS, globals=names) for call in CALLS] for _ in range(100)
    ]
    print(machine())
    print_header("A call on a 2×3 array", ["call", "µs"])
    for call, times in zip(CALLS, zip(*rounds, strict=True), strict=True):
        print_row(f"`{call}`", f"{1e6 * min(times) / REPEATS:.2f}")


if __name__ == "__main__":
    main()
