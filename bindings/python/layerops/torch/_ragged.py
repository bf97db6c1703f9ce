"""The forms in which PyTorch's users hold a batch, and the rows that the ops take of each."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import _host


class Rows:
    """Rows end to end, which is the ops' own form. Every form has these members."""

    def __init__(self, X: Any, lengths: Any) -> None:
        self.rows, self.lengths = X, lengths

    def from_rows(self, Y: Tensor) -> Any:
        """A result with a row for each of `rows`, in the form that was given."""
        return Y

    def from_sequences(self, Y: Tensor) -> Tensor:
        """The same for a result with a row for each of `lengths`."""
        return Y


def _scattered(Y: Tensor, axis: int, places: Tensor, n_places: int) -> Tensor:
    shape = *Y.shape[:axis], n_places, *Y.shape[axis + 1 :]
    return Y.new_zeros(shape).index_copy(axis, places, Y)


def _refuse_overlaps(places: Tensor, n_places: int) -> None:
    """A result in that form would have one row for two sequences."""
    n_uses = places.new_zeros(n_places).index_add(0, places, torch.ones_like(places))
    message = "the sequences of a nested X must not overlap: pass X.contiguous()"
    if torch.compiler.is_compiling():
        _host.assert_in_graph((n_uses <= 1).all(), message)
    elif (n_uses > 1).any():
        raise ValueError(message)


class _Jagged(Rows):
    def __init__(self, X: Any) -> None:
        self.options = _host.jagged_options(X)
        self.axis = self.options["jagged_dim"] - 1  # of the values
        offsets, self.rows, self.lengths = X.offsets(), X.values(), X.lengths()
        self.n_places, self.places = self.rows.shape[self.axis], None
        if self.lengths is None:
            self.lengths = offsets.diff()
        else:  # it has gaps, as one from torch.nested.narrow does
            gaps = offsets[:-1] - (self.lengths.cumsum(0) - self.lengths)
            shifts = gaps.repeat_interleave(self.lengths)
            self.places = torch.arange(len(shifts), device=X.device) + shifts
            self.rows = self.rows.index_select(self.axis, self.places)

    def from_rows(self, Y: Tensor) -> Any:
        if self.places is not None:
            _refuse_overlaps(self.places, self.n_places)
            Y = _scattered(Y, self.axis, self.places, self.n_places)
        return torch.nested.nested_tensor_from_jagged(Y, **self.options)


def _is_row(X: Tensor, lengths: Tensor) -> Tensor:
    return torch.arange(X.shape[1], device=X.device) < lengths.to(X.device, torch.int64)[:, None]


class _Padded(Rows):
    """The op refuses lengths that are negative or not integers, and long ones by their sum."""

    def __init__(self, X: Tensor, lengths: Tensor) -> None:
        longest, is_readable = X.shape[1], lengths.is_cpu and not torch.compiler.is_compiling()
        if is_readable and (lengths.long() > longest).any():
            raise IndexError(
                f"lengths must be at most X's {longest} rows, but one is {lengths.long().max()}"
            )
        self.shape = X.shape[:2]
        self.places = _is_row(X, lengths).flatten().nonzero()[:, 0]
        self.rows, self.lengths = X.flatten(0, 1).index_select(0, self.places), lengths

    def from_rows(self, Y: Tensor) -> Any:
        n_places = self.shape[0] * self.shape[1]
        return _scattered(Y, 0, self.places, n_places).unflatten(0, self.shape)


class _MappedPadded(Rows):
    """Under `vmap` no shape may depend on the lengths. So the padding stays, as a sequence of zeros
    after each real one. One more row keeps that from being empty, which a maximum would refuse."""

    def __init__(self, X: Tensor, lengths: Tensor) -> None:
        if lengths.is_floating_point() or lengths.dtype == torch.bool:
            raise TypeError(f"lengths must be integers, but are {lengths.dtype}")
        self.is_row = _is_row(X, lengths)[..., None]
        self.rows = F.pad(X.where(self.is_row, 0), (0, 0, 0, 1)).flatten(0, 1)
        lengths, longest = lengths.long(), X.shape[1]
        self.lengths = torch.stack([lengths, longest + 1 - lengths.clamp(0, longest)], 1).flatten()

    def from_rows(self, Y: Tensor) -> Any:
        n_sequences, longest, _ = self.is_row.shape
        return Y.unflatten(0, (n_sequences, longest + 1))[:, :-1].where(self.is_row, 0)

    def from_sequences(self, Y: Tensor) -> Tensor:
        return Y[::2]


class _Unbatched(Rows):
    """One padded sequence, which is what `vmap` makes of a padded batch."""

    def __init__(self, X: Tensor, length: Tensor) -> None:
        self.batch = _padded(X[None], length[None])
        self.rows, self.lengths = self.batch.rows, self.batch.lengths

    def from_rows(self, Y: Tensor) -> Any:
        return self.batch.from_rows(Y)[0]

    def from_sequences(self, Y: Tensor) -> Tensor:
        return self.batch.from_sequences(Y)[0]


def _padded(X: Tensor, lengths: Any) -> Rows:
    n_sequences, longest, _ = X.shape
    lengths = [longest] * n_sequences if lengths is None else lengths
    if not isinstance(lengths, Tensor):
        lengths = torch.tensor(lengths.tolist() if hasattr(lengths, "tolist") else lengths)
    if lengths.shape != (n_sequences,):
        raise ValueError(
            f"lengths must have one item for each of X's {n_sequences} sequences, "
            f"but has the shape {list(lengths.shape)}"
        )
    lengths = lengths if lengths.numel() else lengths.long()
    return _MappedPadded(X, lengths) if _host.is_mapped(lengths) else _Padded(X, lengths)


def _is_jagged(X: Any) -> bool:
    if not (isinstance(X, Tensor) and X.is_nested):
        return False
    if X.layout != torch.jagged:
        raise ValueError("a nested tensor must be jagged: make it with layout=torch.jagged")
    return True


def read_rows(X: Any, has_width: bool) -> Rows:
    """For a layer that takes each row by itself, and so any leading axes."""
    if not _is_jagged(X):
        return Rows(X, None)
    batch = _Jagged(X)
    if has_width and batch.axis == batch.rows.ndim - 1:
        raise ValueError(f"the last axis of X must not be jagged, but X has the shape {X.shape}")
    return batch


def read_sequences(X: Any, lengths: Any) -> Rows:
    if _is_jagged(X):
        if lengths is not None:
            raise TypeError("a nested X has its own lengths, so give no others")
        batch = _Jagged(X)
        if X.ndim != 3 or batch.axis != 0:
            raise ValueError("a nested X must be jagged, with the shape [sequences, rows, width]")
        return batch
    if isinstance(X, Tensor) and X.ndim == 3:
        return _padded(X, lengths)
    if isinstance(X, Tensor) and X.ndim == 2 and isinstance(lengths, Tensor) and lengths.ndim == 0:
        return _Unbatched(X, lengths)
    return Rows(X, lengths)
