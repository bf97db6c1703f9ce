"""Trains a thinc model on layerops to tell whether a sequence has a 1 directly before a 2."""

from itertools import pairwise
from typing import Any

import numpy as np
from thinc import api


def make_batch(rng: np.random.Generator, size: int) -> tuple[list[Any], Any]:
    sequences = [rng.integers(0, 4, rng.integers(2, 20), np.int32) for _ in range(size)]
    labels = [int((1, 2) in pairwise(sequence)) for sequence in sequences]
    return sequences, np.eye(2, dtype=np.float32)[labels]


def main() -> None:
    api.fix_random_seed(0)
    rng = np.random.default_rng(0)
    with api.use_ops("layerops"):  # layers keep the backend that they were built under
        model: Any = api.chain(
            api.with_array(api.Embed(nO=16, nV=4)),
            api.list2ragged(),
            api.expand_window(1),
            api.with_array(api.Maxout(nO=32, nI=48)),
            api.reduce_max(),
            api.Mish(nO=32, nI=32),
            api.Softmax(nO=2, nI=32),
        )
    model.initialize()
    optimizer = api.Adam(0.01)
    for step in range(100):
        sequences, labels = make_batch(rng, 32)
        guesses, backprop = model.begin_update(sequences)
        backprop((guesses - labels) / len(labels))
        model.finish_update(optimizer)
        if step % 20 == 0:
            print(f"step {step}: loss {-np.log(guesses[labels > 0]).mean():.4f}")
    sequences, labels = make_batch(rng, 1000)
    accuracy = np.mean(model.predict(sequences).argmax(1) == labels.argmax(1))
    print(f"accuracy on {model.ops.name}: {accuracy:.3f}")


if __name__ == "__main__":
    main()
