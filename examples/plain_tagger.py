"""train_tagger.py's model in plain PyTorch, on the same parameters, for comparison."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from train_tagger import Tagger


def _signed(bits: int) -> int:
    return bits - (bits >> 63 << 64)


def _top(bits: Tensor, count: int) -> Tensor:
    return (bits >> (64 - count)) & ((1 << count) - 1)


def _avalanche(bits: Tensor) -> Tensor:
    for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        bits = (bits ^ _top(bits, 31)) * _signed(factor)
    return bits ^ _top(bits, 31)


def hashed_rows(ids: Tensor, seed: int, n_rows: int) -> Tensor:
    """The four rows of each id, by MurmurHash3."""
    scaled, start = ids * _signed(0x87C37B91114253D5), seed ^ 8
    first = ((scaled << 31 | _top(scaled, 31)) * 0x4CF5AD432745937F ^ start) + start
    second = _avalanche(first + start)
    low = _avalanche(first) + second
    keys = [key for half in (low, low + second) for key in (half & 0xFFFFFFFF, _top(half, 32))]
    return torch.stack(keys, -1) % n_rows


def windows(X: Tensor, window: int, sequence_of_row: Tensor) -> Tensor:
    rows = F.pad(X, (0, 0, window, window))
    owners = F.pad(sequence_of_row, (window, window), value=-1)
    shifts = [slice(k, k + len(X)) for k in range(2 * window + 1)]
    return torch.cat(
        [
            X if s.start == window else rows[s] * (owners[s] == sequence_of_row)[:, None]
            for s in shifts
        ],
        1,
    )


def maxout(X: Tensor, weight: Tensor, bias: Any) -> Tensor:
    return F.linear(X, weight.flatten(0, 1), bias.flatten()).view(-1, *bias.shape).max(-1).values


class PlainTagger(Tagger):
    def forward(self, ids: Tensor, lengths: Tensor) -> Any:
        embedded = [
            F.embedding_bag(
                hashed_rows(ids[i], embed.seed, embed.num_embeddings), embed.weight, mode="sum"
            )
            for i, embed in enumerate(self.embeddings)
        ]
        X = maxout(torch.cat(embedded, 1), self.mix.weight, self.mix.bias)
        sequence_of_row = torch.repeat_interleave(lengths, output_size=len(X))
        for layer in self.encoder.layers:
            Y = maxout(windows(X, self.encoder.window, sequence_of_row), layer.weight, layer.bias)
            X = X + F.layer_norm(Y, Y.shape[1:], layer.gain, layer.shift, self.encoder.eps)
        return self.output(X)
