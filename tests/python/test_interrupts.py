"""Ctrl-C stops long calls."""

import signal

import numpy as np
import pytest
import torch

import layerops


def points(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def repeated(matrix, count):
    return np.repeat(matrix[None], count, 0)


def decoder_inputs():
    network = points(60_000, 512), points(8, 256, 2, 512), points(256, 2), points(8, 256, 2)
    return *network, points(4, 256), points(4), np.arange(4), np.array([29_000, 29_000, 2000])


# Each takes several times longer than the wait between two looks for a signal.
LONG_CALLS = {
    "cholesky": lambda: (repeated(np.eye(3000), 12),),
    "triangular_inverse": lambda: (repeated(np.eye(1500), 40),),
    "pivoted_cholesky": lambda: (repeated(np.eye(1000, dtype=np.float32), 60), 1000),
    "incomplete_cholesky": lambda: (points(50_000, 16), 1200),
    "euclidean_distance": lambda: (points(5000, 4000),) * 2,
    "nearest": lambda: (points(20_000, 256),) * 2 + (1,),
    "woodbury_solve": lambda: (points(30_000, 1500), np.ones(30_000, np.float32), points(30_000)),
    "arc_eager_decode": decoder_inputs,
}
UNWRITTEN = -77


@pytest.mark.parametrize("name", LONG_CALLS)
@pytest.mark.sampled(3)
def test_a_signal_stops_it_midway(name):
    """A handler that ran only after the call would find the results complete."""
    op, inputs = getattr(layerops, name), LONG_CALLS[name]()
    on_meta = [torch.from_numpy(x).to("meta") if isinstance(x, np.ndarray) else x for x in inputs]
    shapes = getattr(layerops.torch, name)(*on_meta)
    out = tuple(
        torch.full(x.shape, UNWRITTEN, dtype=x.dtype).numpy()
        for x in (shapes if isinstance(shapes, tuple) else [shapes])
    )

    def interrupt(*_):
        raise KeyboardInterrupt

    layerops.set_num_threads(2)
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            op(*inputs, out=out)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert any((x == UNWRITTEN).any() for x in out)
