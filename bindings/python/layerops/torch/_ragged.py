"""The forms in which PyTorch's users hold a batch of sequences."""

from typing import Any

import torch
from torch import Tensor


class Ragged:
    """The rows of all sequences end to end, and their lengths, as the ops take them."""

    def __init__(self, X: Any, lengths: Any) -> None:
        self.given, self.rows, self.lengths = X, X, lengths
        self.places: Tensor | None = None  # of the rows, among those of a padded batch
        if isinstance(X, Tensor) and X.is_nested:
            self._read_nested(X)
        elif isinstance(X, Tensor) and X.ndim == 3:
            self._read_padded(X)

    def _read_nested(self, X: Any) -> None:
        if X.layout != torch.jagged or X.ndim != 3 or X.values().shape[1] != X.shape[2]:
            raise ValueError("a nested X must be jagged, with the shape [sequences, rows, width]")
        if self.lengths is not None:
            raise TypeError("a nested X has its own lengths, so give no others")
        offsets, self.rows = X.offsets(), X.values()
        self.lengths = offsets.diff() if X.lengths() is None else X.lengths()
        if X.lengths() is not None:  # it has gaps, as one from torch.nested.narrow does
            gaps = offsets[:-1] - (self.lengths.cumsum(0) - self.lengths)
            shifts = gaps.repeat_interleave(self.lengths)
            self.places = torch.arange(len(shifts), device=X.device) + shifts
            self.rows = self.rows.index_select(0, self.places)

    def _read_padded(self, X: Tensor) -> None:
        n_sequences, longest, _ = X.shape
        lengths = [longest] * n_sequences if self.lengths is None else self.lengths
        if not isinstance(lengths, Tensor):
            lengths = torch.tensor(lengths.tolist() if hasattr(lengths, "tolist") else lengths)
        if lengths.shape != (n_sequences,):
            raise ValueError(
                f"lengths must have one item for each of X's {n_sequences} sequences, "
                f"but has the shape {list(lengths.shape)}"
            )
        # The op that gets them refuses lengths that are negative or not integers. It refuses long
        # ones too, but only by their sum.
        if (
            lengths.is_cpu
            and not torch.compiler.is_compiling()
            and (lengths.long() > longest).any()
        ):
            raise IndexError(
                f"lengths must be at most X's {longest} rows, but one is {lengths.long().max()}"
            )
        self.lengths = lengths if lengths.numel() else lengths.long()
        is_row = torch.arange(longest, device=X.device) < lengths.to(X.device, torch.int64)[:, None]
        self.places = is_row.flatten().nonzero()[:, 0]
        self.rows = X.flatten(0, 1).index_select(0, self.places)

    def in_given_form(self, rows: Tensor) -> Any:
        X = self.given
        is_nested = isinstance(X, Tensor) and X.is_nested
        if self.places is not None:
            n_places = X.values().shape[0] if is_nested else X.shape[0] * X.shape[1]
            rows = rows.new_zeros(n_places, rows.shape[1]).index_copy(0, self.places, rows)
        if is_nested:
            return torch.nested.nested_tensor_from_jagged(rows, X.offsets(), X.lengths())
        return rows if self.places is None else rows.unflatten(0, X.shape[:2])
