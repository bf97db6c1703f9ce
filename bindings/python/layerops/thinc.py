"""A thinc backend on the op table: `use_ops("layerops")`, or `model.ops = LayerOps()`."""

# Every `get_ops` of thinc imports this module, so it must stay quick and import no spaCy.
import functools
import math
import operator
import weakref
from typing import Any

import numpy as np
from thinc.backends.cupy_ops import CupyOps
from thinc.backends.numpy_ops import NumpyOps
from thinc.config import registry

import layerops

from ._adapter import trusting

__all__ = ["LayerOps", "LayerOpsCuda"]


def _one_float_type(first: Any, *others: Any) -> bool:
    """Whether the table takes these as they are. thinc also allows integers and mixed types."""
    dtype = first.dtype
    for other in others:  # a generator would cost as much as a small op
        if other.dtype != dtype:
            return False
    return dtype.char in "fde"


class _TableMethods:
    """The methods of thinc's `Ops` that the table covers, under thinc's names."""

    _replaced: Any = None  # the backend whose place it took in an accelerated pipeline

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self._replaced:  # which is what a pickle of that pipeline holds
            return operator.getitem, ([self._replaced], 0)
        return super().__reduce_ex__(protocol)

    def gemm(
        self, x: Any, y: Any, out: Any = None, trans1: bool = False, trans2: bool = False
    ) -> Any:
        if x.ndim != 2 or y.ndim != 2 or not _one_float_type(x, y):
            return super().gemm(x, y, out=out, trans1=trans1, trans2=trans2)  # type: ignore[misc]
        if (
            trans2 and not trans1
        ):  # a layer's forward product, whose rows must not depend on the batch
            return layerops.affine(x, y, out=out)
        return layerops.gemm(x, y, trans1, trans2, out=out)

    def affine(self, X: Any, W: Any, b: Any) -> Any:
        if X.ndim != 2 or b.shape != W.shape[:1] or not _one_float_type(X, W, b):
            return super().affine(X, W, b)  # type: ignore[misc]
        return layerops.affine(X, W, b)

    def relu(self, X: Any, inplace: bool = False) -> Any:
        if not _one_float_type(X):
            return super().relu(X, inplace)  # type: ignore[misc]
        return layerops.relu(X, out=X if inplace else None)

    def backprop_relu(self, dY: Any, Y: Any, inplace: bool = False) -> Any:
        if dY.shape != Y.shape or not _one_float_type(dY, Y):
            return super().backprop_relu(dY, Y, inplace)  # type: ignore[misc]
        return layerops.relu_backward(
            dY, Y.copy() if inplace and Y is dY else Y, out=dY if inplace else None
        )

    def mish(self, X: Any, threshold: float = 20.0, inplace: bool = False) -> Any:
        if not _one_float_type(X):
            return super().mish(X, threshold, inplace)  # type: ignore[misc]
        return layerops.mish(X, threshold, out=X if inplace else None)

    def backprop_mish(self, dY: Any, X: Any, threshold: float = 20.0, inplace: bool = False) -> Any:
        if dY.shape != X.shape or not _one_float_type(dY, X):
            return super().backprop_mish(dY, X, threshold, inplace)  # type: ignore[misc]
        return layerops.mish_backward(
            dY, X.copy() if inplace and X is dY else X, threshold, out=dY if inplace else None
        )

    def backprop_maxout(self, dY: Any, which: Any, P: int) -> Any:
        return layerops.maxout_backward(dY, which, P)

    def seq2col(self, seq: Any, nW: int, *, lengths: Any = None) -> Any:
        return layerops.seq2col(seq, nW, lengths)

    def backprop_seq2col(self, dY: Any, nW: int, *, lengths: Any = None) -> Any:
        return layerops.seq2col_backward(dY, nW, lengths)

    def backprop_reduce_sum(self, d_sums: Any, lengths: Any) -> Any:
        return layerops.reduce_sum_backward(d_sums, lengths)

    def backprop_reduce_mean(self, d_means: Any, lengths: Any) -> Any:
        return layerops.reduce_mean_backward(d_means, lengths)

    def backprop_reduce_max(self, d_maxes: Any, which: Any, lengths: Any) -> Any:
        return layerops.reduce_max_backward(d_maxes, which, lengths)

    def softmax_sequences(
        self, Xs: Any, lengths: Any, *, inplace: bool = False, axis: int = -1
    ) -> Any:
        if Xs.ndim != 2 or not _one_float_type(Xs):
            return super().softmax_sequences(Xs, lengths, inplace=inplace, axis=axis)  # type: ignore[misc]
        return layerops.ragged_softmax(Xs.clip(-20, 20), lengths)  # thinc's own limits

    def backprop_softmax_sequences(self, dY: Any, Y: Any, lengths: Any) -> Any:
        if dY.shape != Y.shape or not _one_float_type(dY, Y):
            return super().backprop_softmax_sequences(dY, Y, lengths)  # type: ignore[misc]
        return layerops.ragged_softmax_backward(dY, Y, lengths)

    def gather_add(self, table: Any, indices: Any) -> Any:
        return layerops.gather_add(table, indices)

    def scatter_add(self, table: Any, indices: Any, values: Any) -> Any:
        is_by_rows = (
            table.ndim == 2 and indices.ndim == 1 and values.shape == (len(indices), table.shape[1])
        )
        # NumpyOps skips a negative int32. Any other negative index counts from the end.
        is_plain = (indices.dtype == np.int32 and isinstance(self, NumpyOps)) or (
            indices.dtype.kind in "iu" and indices.itemsize >= 4 and not (indices < 0).any()
        )
        if not (is_by_rows and is_plain and _one_float_type(table, values)):
            return super().scatter_add(table, indices, values)  # type: ignore[misc]
        return layerops.scatter_add(table, indices, values, out=table)


def _over_sequences(reduce: Any, X: Any, lengths: Any) -> Any:
    """NumpyOps ignores rows after the last sequence, as `extract_spans` makes them for no spans."""
    try:
        return reduce(X, lengths)
    except ValueError:
        return reduce(X[: max(np.sum(lengths, dtype=int), 0)], lengths)


def _has_nan(Y: Any) -> bool:
    return bool(Y.size) and math.isnan(Y.max())


@registry.ops("layerops")
class LayerOps(_TableMethods, NumpyOps):
    """`NumpyOps`, with every method that the table covers sent to it."""

    name = "layerops"

    # thinc's maxima pass over a NaN unless it comes first, where the table's always give it.

    def maxout(self, X: Any) -> Any:
        Y, which = layerops.maxout(X)
        return NumpyOps.maxout(self, X) if _has_nan(Y) else (Y, which)

    def reduce_max(self, X: Any, lengths: Any) -> Any:
        Y, which = _over_sequences(layerops.reduce_max, X, lengths)
        return NumpyOps.reduce_max(self, X, lengths) if _has_nan(Y) else (Y, which)

    def reduce_sum(self, X: Any, lengths: Any) -> Any:
        return _over_sequences(layerops.reduce_sum, X, lengths)

    def reduce_mean(self, X: Any, lengths: Any) -> Any:
        return _over_sequences(layerops.reduce_mean, X, lengths)


# The integers that forward passes on a GPU have made or checked, by id, for as long as they live.
# Each has what it fitted: the number of rows or of pieces, or the id of its lengths.
_known: dict[int, tuple[weakref.ref[Any], int]] = {}


def _remember(integers: Any, fit: int) -> None:
    if not isinstance(integers, list | tuple | np.ndarray | None):
        key = id(integers)
        _known[key] = weakref.ref(integers, functools.partial(_known.pop, key)), fit


def _fit_of(array: Any) -> int | None:
    return _known.get(id(array), (None, None))[1]


def _spread(name: str, dY: Any, lengths: Any) -> Any:
    n_rows = _fit_of(lengths)
    return (getattr(layerops, name) if n_rows is None else trusting(name))(dY, lengths, n_rows)


@registry.ops("layerops_cuda")
class LayerOpsCuda(_TableMethods, CupyOps):
    """`CupyOps`, with every method that the table covers sent to it.

    A backward does not wait to check the very arrays that a forward has seen.
    """

    name = "layerops_cuda"

    def maxout(self, X: Any) -> Any:
        Y, which = layerops.maxout(X)
        _remember(which, X.shape[-1])
        return Y, which

    def backprop_maxout(self, dY: Any, which: Any, P: int) -> Any:
        if _fit_of(which) == P:
            return trusting("maxout_backward")(dY, which, P)
        return super().backprop_maxout(dY, which, P)

    def seq2col(self, seq: Any, nW: int, *, lengths: Any = None) -> Any:
        Y = layerops.seq2col(seq, nW, lengths)
        _remember(lengths, len(seq))
        return Y

    def backprop_seq2col(self, dY: Any, nW: int, *, lengths: Any = None) -> Any:
        if _fit_of(lengths) == len(dY):
            return trusting("seq2col_backward")(dY, nW, lengths)
        return super().backprop_seq2col(dY, nW, lengths=lengths)

    def reduce_sum(self, X: Any, lengths: Any) -> Any:
        Y = layerops.reduce_sum(X, lengths)
        _remember(lengths, len(X))
        return Y

    def backprop_reduce_sum(self, d_sums: Any, lengths: Any) -> Any:
        return _spread("reduce_sum_backward", d_sums, lengths)

    def reduce_mean(self, X: Any, lengths: Any) -> Any:
        Y = layerops.reduce_mean(X, lengths)
        _remember(lengths, len(X))
        return Y

    def backprop_reduce_mean(self, d_means: Any, lengths: Any) -> Any:
        return _spread("reduce_mean_backward", d_means, lengths)

    def reduce_max(self, X: Any, lengths: Any) -> Any:
        Y, which = layerops.reduce_max(X, lengths)
        _remember(lengths, len(X))
        _remember(which, id(lengths))
        return Y, which

    def backprop_reduce_max(self, d_maxes: Any, which: Any, lengths: Any) -> Any:
        if _fit_of(which) == id(lengths):
            return trusting("reduce_max_backward")(d_maxes, which, lengths, _fit_of(lengths))
        return super().backprop_reduce_max(d_maxes, which, lengths)
