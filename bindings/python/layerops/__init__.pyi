# Generated from the op table by `make generate`.
from collections.abc import Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias

import numpy as np

from . import gpy as gpy
from . import mpi as mpi
from . import sklearn as sklearn
from . import spacy as spacy
from . import thinc as thinc
from . import torch as torch
from ._core import get_num_threads as get_num_threads
from ._core import set_num_threads as set_num_threads
from ._core import threads_per_process as threads_per_process
from ._deferred import deferred_checks as deferred_checks
from ._plugins import get_include as get_include
from ._plugins import load_plugin as load_plugin
from ._table import Entry as Entry
from ._table import table as table

__version__: str

class _SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...

_Tensor: TypeAlias = _SupportsDLPack | Sequence[Any] | np.generic | float

def adam(
    weights: _Tensor,
    gradient: _Tensor,
    mom1: _Tensor,
    mom2: _Tensor,
    learn_rate: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    eps: float = 1e-08,
    gradient_scale: float = 1.0,
    weight_decay: float = 0.0,
    *,
    out: tuple[Any, Any, Any] | None = None,
) -> tuple[Any, Any, Any]:
    """One step of Adam. With g = gradient * gradient_scale, the moments move toward g and g *
    g at the rates 1 - beta1 and 1 - beta2; the weights lose learn_rate * mom1 / (sqrt(mom2)
    + eps), and then the fraction weight_decay of what is left. Bias correction belongs in
    learn_rate. A subnormal moment may become 0, since such arithmetic is slow. The moments
    of 16-bit weights are float32. It is an error if mom2 has underflowed, and eps is so
    small that this would change the step.

    Args:
        weights: floats [...]
        gradient: floats [...]
        mom1: floats [...], state
        mom2: floats [...], state
        learn_rate: float
        beta1: float, at least 0, at most 1
        beta2: float, at least 0, at most 1
        eps: float, at least 0
        gradient_scale: float
        weight_decay: float
        out: where to put the results; a tuple if there are several

    Returns:
        new_weights: floats [...], may be written over weights
        new_mom1: floats [...], state, may be written over mom1
        new_mom2: floats [...], state, may be written over mom2
    """

def affine(X: _Tensor, W: _Tensor, b: _Tensor | None = None, *, out: Any = None) -> Any:
    """X @ W.T + b. On the CPU a row's result has the same bits in any batch.

    Args:
        X: floats [..., n_rows?, n_in]
        W: floats [n_out, n_in]
        b: floats [n_out]
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [..., n_rows?, n_out]
    """

def affine_backward(
    dY: _Tensor, X: _Tensor, W: _Tensor, *, out: tuple[Any, Any, Any] | None = None
) -> tuple[Any, Any, Any]:
    """The gradients of affine.

    Args:
        dY: floats [..., n_rows?, n_out]
        X: floats [..., n_rows?, n_in]
        W: floats [n_out, n_in]
        out: where to put the results; a tuple if there are several

    Returns:
        dX: floats [..., n_rows?, n_in]
        dW: floats [n_out, n_in]
        db: floats [n_out]
    """

def arc_eager_decode(
    X: _Tensor,
    W: _Tensor,
    b: _Tensor,
    padding: _Tensor,
    move_W: _Tensor,
    move_b: _Tensor,
    kinds: _Tensor,
    lengths: _Tensor | None = None,
    unseen: _Tensor | None = None,
    sentence_starts: _Tensor | None = None,
    *,
    out: tuple[Any, Any] | None = None,
) -> tuple[Any, Any]:
    """Greedy dependency parsing of each sequence of X, by spaCy's arc-eager system. A state's
    hidden layer is the maxout of b plus, for each feature f, W[f] @ X[its token], or
    padding[f] if it has none. The valid move with the highest move_W @ hidden + move_b is
    made, the first on a tie, and an unseen one only if no other is valid. The kinds are 0
    shift, 1 reduce, 2 left arc, 3 right arc, 4 sentence break, and 5 and 6 for left and
    right arcs between neighbours only. sentence_starts is 1 where one must start and -1
    where none may. heads counts from the start of the sequence, arcs has the move that
    attached each token, and both are -1 for a root. A state with several valid, seen moves
    is scored, and it is an error if a piece of its hidden layer or one of those scores is
    not finite.

    Args:
        X: floats [n_rows, width]
        W: floats [n_features, n_hidden, n_pieces, width]
        b: floats [n_hidden, n_pieces]
        padding: floats [n_features, n_hidden, n_pieces]
        move_W: floats [n_moves, n_hidden]
        move_b: floats [n_moves]
        kinds: integers [n_moves], at least 0, at most 6
        lengths: integers [n_sequences], adding up to n_rows
        unseen: integers [n_moves], at least 0, at most 1
        sentence_starts: integers [n_rows], at least -1, at most 1
        out: where to put the results; a tuple if there are several

    Returns:
        heads: int32 [n_rows]
        arcs: int32 [n_rows]
    """

def arc_eager_explore(
    added: _Tensor,
    b: _Tensor,
    padding: _Tensor,
    move_W: _Tensor,
    move_b: _Tensor,
    mask: _Tensor,
    rows: _Tensor,
    lengths: _Tensor,
    skips: _Tensor,
    n_rounds: SupportsIndex,
    kinds: _Tensor,
    labels: _Tensor,
    gold_heads: _Tensor,
    gold_labels: _Tensor,
    gold_starts: _Tensor,
    unseen: _Tensor | None = None,
    sentence_starts: _Tensor | None = None,
    with_fronts: bool = False,
    *,
    out: Any = None,
) -> Any:
    """One training pass of the parser of arc_eager_decode. A move costs the gold arcs that it
    puts out of reach, and 1 for a wrong label or break. In gold_heads a root is its own
    head and -1 is unknown, and gold_starts is 1, -1 or 0 for yes, no or unknown. Each
    sequence first makes up to skips of the oracle's moves: the first of the cheapest, while
    that costs at most 0. Then, for n_rounds or until mask has no more rows, each unfinished
    sequence in turn makes the model's move. Token i adds added[rows[i], f] as feature f,
    one piece means relu, and the step's row of mask multiplies the hidden layer. A step's
    results are its sequence, or -1 if it was not taken; the rows of its features; each
    move's cost, 2147483647 if invalid; and dscores, the softmax of all scores minus that of
    the cheapest moves, or 0 if those cost more than 1. There an unseen move has the round's
    lowest score. fronts has seven places a token: the front of the buffer, or -1, at the
    start and after each skipped move, and then -2. It is an error if a gold head is beyond
    its sequence, if gold heads form a cycle, or if a step has a score or a piece of its
    hidden layer that is not finite.

    Args:
        added: floats [n_vectors, n_features, n_hidden, n_pieces]
        b: floats [n_hidden, n_pieces]
        padding: floats [n_features, n_hidden, n_pieces]
        move_W: floats [n_moves, n_hidden]
        move_b: floats [n_moves]
        mask: floats [n_steps, n_hidden]
        rows: integers [n_rows], at least 0, at most n_vectors - 1
        lengths: integers [n_sequences], adding up to n_rows
        skips: integers [n_sequences], at least 0
        n_rounds: int, at least 0
        kinds: integers [n_moves], at least 0, at most 6
        labels: integers [n_moves], at least 0
        gold_heads: integers [n_rows], at least -1
        gold_labels: integers [n_rows], at least 0
        gold_starts: integers [n_rows], at least -1, at most 1
        unseen: integers [n_moves], at least 0, at most 1
        sentence_starts: integers [n_rows], at least -1, at most 1
        with_fronts: bool
        out: where to put the results; a tuple if there are several

    Returns:
        sequences: int32 [n_steps]
        features: int32 [n_steps, n_features]
        costs: int32 [n_steps, n_moves]
        dscores: floats [n_steps, n_moves]
        fronts: int32 [7*n_rows], only with with_fronts
    """

def arc_eager_learn(
    X: _Tensor,
    W: _Tensor,
    b: _Tensor,
    padding: _Tensor,
    move_W: _Tensor,
    move_b: _Tensor,
    mask: _Tensor,
    rows: _Tensor,
    lengths: _Tensor,
    skips: _Tensor,
    n_rounds: SupportsIndex,
    kinds: _Tensor,
    labels: _Tensor,
    gold_heads: _Tensor,
    gold_labels: _Tensor,
    gold_starts: _Tensor,
    unseen: _Tensor | None = None,
    sentence_starts: _Tensor | None = None,
    with_fronts: bool = False,
    *,
    out: Any = None,
) -> Any:
    """arc_eager_explore, where added[i, f] is W[f] @ X[i]. The CPU computes that once a step
    reads it, or ahead for the features that nearly every token takes its turn as. It also
    gives what a backward needs: each step's hidden layer, after the mask, and which piece
    won, or -1 where a relu's input is negative. Both are 0 for a step that was not taken.

    Args:
        X: floats [n_vectors, width]
        W: floats [n_features, n_hidden, n_pieces, width]
        b: floats [n_hidden, n_pieces]
        padding: floats [n_features, n_hidden, n_pieces]
        move_W: floats [n_moves, n_hidden]
        move_b: floats [n_moves]
        mask: floats [n_steps, n_hidden]
        rows: integers [n_rows], at least 0, at most n_vectors - 1
        lengths: integers [n_sequences], adding up to n_rows
        skips: integers [n_sequences], at least 0
        n_rounds: int, at least 0
        kinds: integers [n_moves], at least 0, at most 6
        labels: integers [n_moves], at least 0
        gold_heads: integers [n_rows], at least -1
        gold_labels: integers [n_rows], at least 0
        gold_starts: integers [n_rows], at least -1, at most 1
        unseen: integers [n_moves], at least 0, at most 1
        sentence_starts: integers [n_rows], at least -1, at most 1
        with_fronts: bool
        out: where to put the results; a tuple if there are several

    Returns:
        sequences: int32 [n_steps]
        features: int32 [n_steps, n_features]
        costs: int32 [n_steps, n_moves]
        dscores: floats [n_steps, n_moves]
        hidden: floats [n_steps, n_hidden]
        which: int32 [n_steps, n_hidden]
        fronts: int32 [7*n_rows], only with with_fronts
    """

def argmax(X: _Tensor, *, out: Any = None) -> Any:
    """The position of the maximum along the last axis: that of the first NaN, or else the
    first of the equal maxima.

    Args:
        X: floats [..., n_pieces]
        out: where to put the results; a tuple if there are several

    Returns:
        which: int32 [...]
    """

def biluo_decode(
    X: _Tensor,
    W: _Tensor,
    b: _Tensor,
    padding: _Tensor,
    move_W: _Tensor,
    move_b: _Tensor,
    kinds: _Tensor,
    labels: _Tensor,
    lengths: _Tensor | None = None,
    unseen: _Tensor | None = None,
    sentence_starts: _Tensor | None = None,
    is_space: _Tensor | None = None,
    preset_iob: _Tensor | None = None,
    preset_types: _Tensor | None = None,
    with_probabilities: bool = False,
    *,
    out: Any = None,
) -> Any:
    """Greedy entity recognition in each sequence of X, by spaCy's BILUO system, with moves
    scored as in arc_eager_decode. The kinds are 0 never valid, 1 begin, 2 in, 3 last, 4
    unit and 5 out, and the label 0 means none. An iob is 0 for unknown, 1 inside, 2 outside
    and 3 at an entity's start. Preset entities are kept, and a preset start with no label
    bars its token from entities. No other entity starts on whitespace or crosses a sentence
    start of 1. Where no move is valid, the rest of the sequence keeps its presets, and a
    preset inside that continues nothing starts an entity. probabilities has, for each
    token, the softmax of its move among the valid ones.

    Args:
        X: floats [n_rows, width]
        W: floats [n_features, n_hidden, n_pieces, width]
        b: floats [n_hidden, n_pieces]
        padding: floats [n_features, n_hidden, n_pieces]
        move_W: floats [n_moves, n_hidden]
        move_b: floats [n_moves]
        kinds: integers [n_moves], at least 0, at most 5
        labels: integers [n_moves], at least 0
        lengths: integers [n_sequences], adding up to n_rows
        unseen: integers [n_moves], at least 0, at most 1
        sentence_starts: integers [n_rows], at least -1, at most 1
        is_space: integers [n_rows], at least 0, at most 1
        preset_iob: integers [n_rows], at least 0, at most 3
        preset_types: integers [n_rows], at least 0
        with_probabilities: bool
        out: where to put the results; a tuple if there are several

    Returns:
        iob: int32 [n_rows]
        types: int32 [n_rows]
        probabilities: floats [n_rows], only with with_probabilities
    """

def biluo_explore(
    added: _Tensor,
    b: _Tensor,
    padding: _Tensor,
    move_W: _Tensor,
    move_b: _Tensor,
    mask: _Tensor,
    rows: _Tensor,
    lengths: _Tensor,
    skips: _Tensor,
    n_rounds: SupportsIndex,
    kinds: _Tensor,
    labels: _Tensor,
    gold_kinds: _Tensor,
    gold_labels: _Tensor,
    unseen: _Tensor | None = None,
    sentence_starts: _Tensor | None = None,
    is_space: _Tensor | None = None,
    preset_iob: _Tensor | None = None,
    preset_types: _Tensor | None = None,
    negatives: _Tensor | None = None,
    *,
    out: tuple[Any, Any, Any, Any] | None = None,
) -> tuple[Any, Any, Any, Any]:
    """What arc_eager_explore does, for the system of biluo_decode. gold_kinds and gold_labels
    give each token's right move, with the kind 0 if it is unknown. A move costs 1 if it
    opens a false entity or spoils a true one, and 1 more if it makes one of negatives, each
    a first row, a last row and a label. It is an error if a known gold move cannot follow
    the one before it.

    Args:
        added: floats [n_vectors, n_features, n_hidden, n_pieces]
        b: floats [n_hidden, n_pieces]
        padding: floats [n_features, n_hidden, n_pieces]
        move_W: floats [n_moves, n_hidden]
        move_b: floats [n_moves]
        mask: floats [n_steps, n_hidden]
        rows: integers [n_rows], at least 0, at most n_vectors - 1
        lengths: integers [n_sequences], adding up to n_rows
        skips: integers [n_sequences], at least 0
        n_rounds: int, at least 0
        kinds: integers [n_moves], at least 0, at most 5
        labels: integers [n_moves], at least 0
        gold_kinds: integers [n_rows], at least 0, at most 5
        gold_labels: integers [n_rows], at least 0
        unseen: integers [n_moves], at least 0, at most 1
        sentence_starts: integers [n_rows], at least -1, at most 1
        is_space: integers [n_rows], at least 0, at most 1
        preset_iob: integers [n_rows], at least 0, at most 3
        preset_types: integers [n_rows], at least 0
        negatives: integers [n_negatives, 3], at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        sequences: int32 [n_steps]
        features: int32 [n_steps, n_features]
        costs: int32 [n_steps, n_moves]
        dscores: floats [n_steps, n_moves]
    """

def biluo_learn(
    X: _Tensor,
    W: _Tensor,
    b: _Tensor,
    padding: _Tensor,
    move_W: _Tensor,
    move_b: _Tensor,
    mask: _Tensor,
    rows: _Tensor,
    lengths: _Tensor,
    skips: _Tensor,
    n_rounds: SupportsIndex,
    kinds: _Tensor,
    labels: _Tensor,
    gold_kinds: _Tensor,
    gold_labels: _Tensor,
    unseen: _Tensor | None = None,
    sentence_starts: _Tensor | None = None,
    is_space: _Tensor | None = None,
    preset_iob: _Tensor | None = None,
    preset_types: _Tensor | None = None,
    negatives: _Tensor | None = None,
    *,
    out: tuple[Any, Any, Any, Any, Any, Any] | None = None,
) -> tuple[Any, Any, Any, Any, Any, Any]:
    """What arc_eager_learn does, for the system of biluo_explore.

    Args:
        X: floats [n_vectors, width]
        W: floats [n_features, n_hidden, n_pieces, width]
        b: floats [n_hidden, n_pieces]
        padding: floats [n_features, n_hidden, n_pieces]
        move_W: floats [n_moves, n_hidden]
        move_b: floats [n_moves]
        mask: floats [n_steps, n_hidden]
        rows: integers [n_rows], at least 0, at most n_vectors - 1
        lengths: integers [n_sequences], adding up to n_rows
        skips: integers [n_sequences], at least 0
        n_rounds: int, at least 0
        kinds: integers [n_moves], at least 0, at most 5
        labels: integers [n_moves], at least 0
        gold_kinds: integers [n_rows], at least 0, at most 5
        gold_labels: integers [n_rows], at least 0
        unseen: integers [n_moves], at least 0, at most 1
        sentence_starts: integers [n_rows], at least -1, at most 1
        is_space: integers [n_rows], at least 0, at most 1
        preset_iob: integers [n_rows], at least 0, at most 3
        preset_types: integers [n_rows], at least 0
        negatives: integers [n_negatives, 3], at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        sequences: int32 [n_steps]
        features: int32 [n_steps, n_features]
        costs: int32 [n_steps, n_moves]
        dscores: floats [n_steps, n_moves]
        hidden: floats [n_steps, n_hidden]
        which: int32 [n_steps, n_hidden]
    """

def capacitance(H: _Tensor, d: _Tensor, *, out: Any = None) -> Any:
    """I + H.T @ diag(d) @ H.

    Args:
        H: floats [n, rank]
        d: floats [n]
        out: where to put the results; a tuple if there are several

    Returns:
        C: floats [rank, rank]
    """

def capacitance_backward(
    dC: _Tensor, H: _Tensor, d: _Tensor, *, out: tuple[Any, Any] | None = None
) -> tuple[Any, Any]:
    """The gradients of capacitance. Over several processes, each gives its own rows.

    Args:
        dC: floats [rank, rank]
        H: floats [n, rank]
        d: floats [n]
        out: where to put the results; a tuple if there are several

    Returns:
        dH: floats [n, rank]
        dd: floats [n]
    """

def cholesky(A: _Tensor, upper: bool = False, *, out: Any = None) -> Any:
    """The lower triangle L with A = L @ L.T, or with upper the upper one with A = L.T @ L.
    Only that triangle of A is read. It is an error if a matrix is not positive definite, as
    one with a NaN or an infinity is not.

    Args:
        A: floats [..., n, n]
        upper: bool
        out: where to put the results; a tuple if there are several

    Returns:
        L: floats [..., n, n], may be written over A
    """

def cholesky_backward(
    dL: _Tensor, L: _Tensor, upper: bool = False, symmetric: bool = True, *, out: Any = None
) -> Any:
    """The gradient of cholesky: symmetric, as in PyTorch, or else as in GPy, with the whole of
    it in the triangle that was read.

    Args:
        dL: floats [..., n, n]
        L: floats [..., n, n]
        upper: bool
        symmetric: bool
        out: where to put the results; a tuple if there are several

    Returns:
        dA: floats [..., n, n]
    """

def cholesky_inverse(L: _Tensor, upper: bool = False, *, out: Any = None) -> Any:
    """The inverse of A, whole and exactly symmetric, given cholesky's factor of A. A zero on
    its diagonal is an error.

    Args:
        L: floats [..., n, n]
        upper: bool
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [..., n, n]
    """

def cholesky_inverse_backward(
    dY: _Tensor, L: _Tensor, Y: _Tensor, upper: bool = False, *, out: Any = None
) -> Any:
    """The gradient of cholesky_inverse.

    Args:
        dY: floats [..., n, n]
        L: floats [..., n, n]
        Y: floats [..., n, n]
        upper: bool
        out: where to put the results; a tuple if there are several

    Returns:
        dL: floats [..., n, n]
    """

def cholesky_solve(L: _Tensor, B: _Tensor, upper: bool = False, *, out: Any = None) -> Any:
    """X with A @ X = B, given cholesky's factor of A. A zero on its diagonal is an error.

    Args:
        L: floats [...?, n, n]
        B: floats [...?, n, k?]
        upper: bool
        out: where to put the results; a tuple if there are several

    Returns:
        X: floats [..., n, k?]
    """

def cholesky_solve_backward(
    dX: _Tensor,
    L: _Tensor,
    B: _Tensor,
    X: _Tensor,
    upper: bool = False,
    *,
    out: tuple[Any, Any] | None = None,
) -> tuple[Any, Any]:
    """The gradients of cholesky_solve. dB has the shape of X: sum it over the axes along which
    B was broadcast. Where a vector B met a batch, give dX, X and B a last axis of 1.

    Args:
        dX: floats [..., n, k?]
        L: floats [...?, n, n]
        B: floats [...?, n, k?]
        X: floats [..., n, k?]
        upper: bool
        out: where to put the results; a tuple if there are several

    Returns:
        dL: floats [...?, n, n]
        dB: floats [..., n, k?]
    """

def cholesky_update(
    L: _Tensor, V: _Tensor, upper: bool = False, downdate: bool = False, *, out: Any = None
) -> Any:
    """cholesky's factor of A + V @ V.T, or with downdate of A - V @ V.T, given that of A. It
    takes time in proportion to k * n**2. It is an error if a downdate is not positive
    definite.

    Args:
        L: floats [..., n, n]
        V: floats [...?, n, k?]
        upper: bool
        downdate: bool
        out: where to put the results; a tuple if there are several

    Returns:
        M: floats [..., n, n]
    """

def cholesky_update_backward(
    dM: _Tensor,
    L: _Tensor,
    V: _Tensor,
    M: _Tensor,
    upper: bool = False,
    downdate: bool = False,
    *,
    out: tuple[Any, Any] | None = None,
) -> tuple[Any, Any]:
    """The gradients of cholesky_update. They take time in proportion to n**3. dV has L's batch
    axes: sum it over those along which V was broadcast.

    Args:
        dM: floats [..., n, n]
        L: floats [..., n, n]
        V: floats [...?, n, k?]
        M: floats [..., n, n]
        upper: bool
        downdate: bool
        out: where to put the results; a tuple if there are several

    Returns:
        dL: floats [..., n, n]
        dV: floats [..., n, k?]
    """

def cosine_similarity(
    A: _Tensor, B: _Tensor, weights: _Tensor | None = None, *, out: Any = None
) -> Any:
    """sum(w*a*b) / sqrt(sum(w*a*a) * sum(w*b*b)) for each row a of A and b of B, or 0 if
    either is a zero vector. It is never outside [-1, 1], and within 1e-5 in float32 at any
    scale. No weight may be negative.

    Args:
        A: floats [...?, n_a?, width]
        B: floats [...?, n_b?, width]
        weights: floats [width]
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [..., n_a?, n_b?]
    """

def cosine_similarity_backward(
    dY: _Tensor,
    A: _Tensor,
    B: _Tensor,
    weights: _Tensor | None = None,
    *,
    out: tuple[Any, Any] | None = None,
) -> tuple[Any, Any]:
    """The gradients of cosine_similarity for A and B. A zero vector's is 0.

    Args:
        dY: floats [..., n_a?, n_b?]
        A: floats [...?, n_a?, width]
        B: floats [...?, n_b?, width]
        weights: floats [width]
        out: where to put the results; a tuple if there are several

    Returns:
        dA: floats [...?, n_a?, width]
        dB: floats [...?, n_b?, width]
    """

def dropout(X: _Tensor, rate: float, seed: SupportsIndex, *, out: Any = None) -> Any:
    """Each element becomes 0 with the probability rate, and the others are divided by 1 -
    rate. Which ones depends only on the seed and the element's place in row-major order, on
    every device. Give each call a new seed.

    Args:
        X: floats [n_rows, width?]
        rate: float, at least 0, at most 1
        seed: int, at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [n_rows, width?], may be written over X
    """

def dropout_backward(dY: _Tensor, rate: float, seed: SupportsIndex, *, out: Any = None) -> Any:
    """The gradient of dropout, which drops the same elements.

    Args:
        dY: floats [n_rows, width?]
        rate: float, at least 0, at most 1
        seed: int, at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        dX: floats [n_rows, width?], may be written over dY
    """

def encoder_block(
    X: _Tensor,
    W: _Tensor,
    b: _Tensor,
    gain: _Tensor,
    shift: _Tensor,
    window: SupportsIndex = 0,
    residual: bool = False,
    mask: _Tensor | None = None,
    lengths: _Tensor | None = None,
    eps: float = 1e-08,
    for_backward: bool = False,
    *,
    out: Any = None,
) -> Any:
    """One layer of a maxout window encoder in one pass: seq2col, affine, maxout, layer_norm,
    times the dropout mask if there is one, plus X if residual. The mask is a constant. With
    for_backward, it also returns what its backward needs. On the CPU a row's result has the
    same bits in any batch.

    Args:
        X: floats [n_rows, width]
        W: floats [n_out, n_pieces, (2*window + 1)*width]
        b: floats [n_out, n_pieces]
        gain: floats [n_out]
        shift: floats [n_out]
        window: int, at least 0
        residual: bool
        mask: floats [n_rows, n_out]
        lengths: integers [n_sequences], adding up to n_rows
        eps: float, at least 0
        for_backward: bool
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [n_rows, n_out]
        which: int32 [n_rows, n_out], only with for_backward
        normalized: floats [n_rows, n_out], only with for_backward
        inverse_std: floats [n_rows], state, only with for_backward
    """

def encoder_block_backward(
    dY: _Tensor,
    X: _Tensor,
    W: _Tensor,
    gain: _Tensor,
    which: _Tensor,
    normalized: _Tensor,
    inverse_std: _Tensor,
    window: SupportsIndex = 0,
    residual: bool = False,
    mask: _Tensor | None = None,
    lengths: _Tensor | None = None,
    *,
    out: tuple[Any, Any, Any, Any, Any] | None = None,
) -> tuple[Any, Any, Any, Any, Any]:
    """The gradients of encoder_block.

    Args:
        dY: floats [n_rows, n_out]
        X: floats [n_rows, width]
        W: floats [n_out, n_pieces, (2*window + 1)*width]
        gain: floats [n_out]
        which: integers [n_rows, n_out], at least 0, at most n_pieces - 1
        normalized: floats [n_rows, n_out]
        inverse_std: floats [n_rows], state
        window: int, at least 0
        residual: bool
        mask: floats [n_rows, n_out]
        lengths: integers [n_sequences], adding up to n_rows
        out: where to put the results; a tuple if there are several

    Returns:
        dX: floats [n_rows, width]
        dW: floats [n_out, n_pieces, (2*window + 1)*width]
        db: floats [n_out, n_pieces]
        dgain: floats [n_out]
        dshift: floats [n_out]
    """

def euclidean_distance(
    A: _Tensor, B: _Tensor, weights: _Tensor | None = None, *, out: Any = None
) -> Any:
    """sqrt(sum(w * (a - b)**2)) for each row a of A and b of B. Every pair is within 1e-4
    relative in float32 and 1e-10 in float64, and equal rows give exactly 0. No weight may
    be negative.

    Args:
        A: floats [...?, n_a?, width]
        B: floats [...?, n_b?, width]
        weights: floats [width]
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [..., n_a?, n_b?]
    """

def euclidean_distance_backward(
    dY: _Tensor,
    A: _Tensor,
    B: _Tensor,
    weights: _Tensor | None = None,
    *,
    out: tuple[Any, Any] | None = None,
) -> tuple[Any, Any]:
    """The gradients of euclidean_distance for A and B. A pair at distance 0 adds nothing.

    Args:
        dY: floats [..., n_a?, n_b?]
        A: floats [...?, n_a?, width]
        B: floats [...?, n_b?, width]
        weights: floats [width]
        out: where to put the results; a tuple if there are several

    Returns:
        dA: floats [...?, n_a?, width]
        dB: floats [...?, n_b?, width]
    """

def feature_gradients(
    dY: _Tensor,
    X: _Tensor,
    W: _Tensor,
    features: _Tensor,
    *,
    out: tuple[Any, Any, Any, Any] | None = None,
) -> tuple[Any, Any, Any, Any]:
    """The gradients of the first layer of arc_eager_learn and biluo_learn, with its pieces
    side by side. There Y[s] is b plus, for each feature f, W[f] @ X[features[s, f]], or
    padding[f] for the row -1. On the CPU only the rows that were read are multiplied.

    Args:
        dY: floats [n_steps, n_out]
        X: floats [n_vectors, width]
        W: floats [n_features, n_out, width]
        features: integers [n_steps, n_features], at least -1, at most n_vectors - 1
        out: where to put the results; a tuple if there are several

    Returns:
        dX: floats [n_vectors, width]
        dW: floats [n_features, n_out, width]
        db: floats [n_out]
        dpadding: floats [n_features, n_out]
    """

def gather_add(
    table: _Tensor, indices: _Tensor, padding_index: SupportsIndex | None = None, *, out: Any = None
) -> Any:
    """For each row of indices, the sum of those rows of the table. An index equal to
    padding_index, which may be any integer, adds nothing and gets no gradient.

    Args:
        table: floats [n_rows, width]
        indices: integers [n_bags, bag_size], at least 0, at most n_rows - 1
        padding_index: int
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [n_bags, width]
    """

def gather_add_backward(
    dY: _Tensor,
    indices: _Tensor,
    n_rows: SupportsIndex,
    padding_index: SupportsIndex | None = None,
    *,
    out: Any = None,
) -> Any:
    """The gradient of gather_add for a table of n_rows rows.

    Args:
        dY: floats [n_bags, width]
        indices: integers [n_bags, bag_size], at least 0, at most n_rows - 1
        n_rows: int, at least 0
        padding_index: int
        out: where to put the results; a tuple if there are several

    Returns:
        dtable: floats [n_rows, width]
    """

def gemm(
    A: _Tensor, B: _Tensor, trans_a: bool = False, trans_b: bool = False, *, out: Any = None
) -> Any:
    """The matrix product of A and B, either of them transposed first.

    Args:
        A: floats [K if trans_a else M, M if trans_a else K]
        B: floats [N if trans_b else K, K if trans_b else N]
        trans_a: bool
        trans_b: bool
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [M, N]
    """

def gemm_backward(
    dY: _Tensor,
    A: _Tensor,
    B: _Tensor,
    trans_a: bool = False,
    trans_b: bool = False,
    *,
    out: tuple[Any, Any] | None = None,
) -> tuple[Any, Any]:
    """The gradients of gemm.

    Args:
        dY: floats [M, N]
        A: floats [K if trans_a else M, M if trans_a else K]
        B: floats [N if trans_b else K, K if trans_b else N]
        trans_a: bool
        trans_b: bool
        out: where to put the results; a tuple if there are several

    Returns:
        dA: floats [K if trans_a else M, M if trans_a else K]
        dB: floats [N if trans_b else K, K if trans_b else N]
    """

def hash_embed(table: _Tensor, ids: _Tensor, seed: SupportsIndex = 0, *, out: Any = None) -> Any:
    """For each id, the sum of the four rows of the table that it hashes to, as in thinc's
    HashEmbed. An id is any 64 bits.

    Args:
        table: floats [n_rows, width]
        ids: integers [...]
        seed: int, at least 0, at most 4294967295
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [..., width]
    """

def hash_embed_backward(
    dY: _Tensor, ids: _Tensor, n_rows: SupportsIndex, seed: SupportsIndex = 0, *, out: Any = None
) -> Any:
    """The gradient of hash_embed for a table of n_rows rows.

    Args:
        dY: floats [..., width]
        ids: integers [...]
        n_rows: int
        seed: int, at least 0, at most 4294967295
        out: where to put the results; a tuple if there are several

    Returns:
        dtable: floats [n_rows, width]
    """

def hash_rows(table: _Tensor, ids: _Tensor, seed: SupportsIndex = 0, *, out: Any = None) -> Any:
    """The four rows of the table that hash_embed adds for each id. Only the table's shape
    matters.

    Args:
        table: floats [n_rows, width]
        ids: integers [...]
        seed: int, at least 0, at most 4294967295
        out: where to put the results; a tuple if there are several

    Returns:
        rows: int64 [..., 4]
    """

def incomplete_cholesky(
    X: _Tensor,
    max_rank: SupportsIndex,
    labels: _Tensor | None = None,
    kernel: str = "rbf",
    gamma: float = 1.0,
    coef0: float = 0.0,
    degree: SupportsIndex = 3,
    threshold: float = 0.0,
    pivoting: str = "random",
    seed: SupportsIndex = 0,
    *,
    out: tuple[Any, Any, Any] | None = None,
) -> tuple[Any, Any, Any]:
    """pivoted_cholesky of kernel_matrix(X, X), which is never formed. Its entries are negated
    where labels differ. Pivots are random by default. gamma is 1 by default, and not 1 /
    width as in scikit-learn.

    Args:
        X: floats [n, width]
        max_rank: int, at least 0
        labels: integers [n]
        kernel: 'linear' or 'polynomial' or 'rbf' or 'laplacian' or 'matern32' or 'matern52'
        gamma: float, at least 0
        coef0: float
        degree: int, at least 1
        threshold: float, at least 0
        pivoting: 'greedy' or 'random'
        seed: int, at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        H: floats [n, max_rank]
        pivots: int64 [max_rank]
        rank: int64 []
    """

def kernel_matrix(
    A: _Tensor,
    B: _Tensor,
    kernel: str = "rbf",
    gamma: float = 1.0,
    coef0: float = 0.0,
    degree: SupportsIndex = 3,
    *,
    out: Any = None,
) -> Any:
    """The kernel's value for each row a of A and b of B. linear is a @ b, polynomial (gamma *
    a @ b + coef0)**degree, rbf exp(-gamma * sum((a - b)**2)) and laplacian exp(-gamma *
    sum(abs(a - b))). With r = gamma * norm(a - b), matern32 is (1 + s) * exp(-s) for s =
    sqrt(3) * r, and matern52 is (1 + s + s**2 / 3) * exp(-s) for s = sqrt(5) * r. Equal
    rows give exactly 1 in the last four. The defaults differ from scikit-learn's, where
    gamma is 1 / width and coef0 is 1.

    Args:
        A: floats [...?, n_a?, width]
        B: floats [...?, n_b?, width]
        kernel: 'linear' or 'polynomial' or 'rbf' or 'laplacian' or 'matern32' or 'matern52'
        gamma: float, at least 0
        coef0: float
        degree: int, at least 1
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [..., n_a?, n_b?]
    """

def kernel_matrix_backward(
    dY: _Tensor,
    A: _Tensor,
    B: _Tensor,
    kernel: str = "rbf",
    gamma: float = 1.0,
    coef0: float = 0.0,
    degree: SupportsIndex = 3,
    *,
    out: tuple[Any, Any] | None = None,
) -> tuple[Any, Any]:
    """The gradients of kernel_matrix for A and B. In laplacian, equal coordinates add nothing.

    Args:
        dY: floats [..., n_a?, n_b?]
        A: floats [...?, n_a?, width]
        B: floats [...?, n_b?, width]
        kernel: 'linear' or 'polynomial' or 'rbf' or 'laplacian' or 'matern32' or 'matern52'
        gamma: float, at least 0
        coef0: float
        degree: int, at least 1
        out: where to put the results; a tuple if there are several

    Returns:
        dA: floats [...?, n_a?, width]
        dB: floats [...?, n_b?, width]
    """

def layer_norm(
    X: _Tensor, gain: _Tensor, shift: _Tensor, eps: float = 1e-08, *, out: Any = None
) -> Any:
    """(x - mean) / sqrt(variance + eps) * gain + shift, along the last axis.

    Args:
        X: floats [..., width]
        gain: floats [width]
        shift: floats [width]
        eps: float, at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [..., width]
    """

def layer_norm_backward(
    dY: _Tensor,
    X: _Tensor,
    gain: _Tensor,
    eps: float = 1e-08,
    *,
    out: tuple[Any, Any, Any] | None = None,
) -> tuple[Any, Any, Any]:
    """The gradients of layer_norm.

    Args:
        dY: floats [..., width]
        X: floats [..., width]
        gain: floats [width]
        eps: float, at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        dX: floats [..., width]
        dgain: floats [width]
        dshift: floats [width]
    """

def maxout(X: _Tensor, *, out: tuple[Any, Any] | None = None) -> tuple[Any, Any]:
    """The maximum along the last axis, and its position as argmax gives it.

    Args:
        X: floats [..., n_pieces]
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [...]
        which: int32 [...]
    """

def maxout_backward(
    dY: _Tensor, which: _Tensor, n_pieces: SupportsIndex, *, out: Any = None
) -> Any:
    """The gradient of maxout: dY at the piece that won, and 0 at the others.

    Args:
        dY: floats [...]
        which: integers [...], at least 0, at most n_pieces - 1
        n_pieces: int
        out: where to put the results; a tuple if there are several

    Returns:
        dX: floats [..., n_pieces]
    """

def maxout_window_encoder(
    X: _Tensor,
    lengths: _Tensor,
    W1: _Tensor,
    b1: _Tensor,
    gain1: _Tensor,
    shift1: _Tensor,
    W2: _Tensor | None = None,
    b2: _Tensor | None = None,
    gain2: _Tensor | None = None,
    shift2: _Tensor | None = None,
    W3: _Tensor | None = None,
    b3: _Tensor | None = None,
    gain3: _Tensor | None = None,
    shift3: _Tensor | None = None,
    W4: _Tensor | None = None,
    b4: _Tensor | None = None,
    gain4: _Tensor | None = None,
    shift4: _Tensor | None = None,
    eps: float = 1e-08,
    *,
    out: Any = None,
) -> Any:
    """spaCy's MaxoutWindowEncoder, for inference: one to four residual blocks with a window of
    1, each given by its W, b, gain and shift. Each sequence gets a row of zeros at either
    end for every block, and the blocks treat those like any rows. The result is that of
    winograd_encoder_block with that padding, and then with none for each further block.

    Args:
        X: floats [n_rows, width]
        lengths: integers [n_sequences], adding up to n_rows
        W1: floats [width, n_pieces, 3*width]
        b1: floats [width, n_pieces]
        gain1: floats [width]
        shift1: floats [width]
        W2: floats [width, n_pieces, 3*width]
        b2: floats [width, n_pieces]
        gain2: floats [width]
        shift2: floats [width]
        W3: floats [width, n_pieces, 3*width]
        b3: floats [width, n_pieces]
        gain3: floats [width]
        shift3: floats [width]
        W4: floats [width, n_pieces, 3*width]
        b4: floats [width, n_pieces]
        gain4: floats [width]
        shift4: floats [width]
        eps: float, at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [n_rows, width]
    """

def mish(X: _Tensor, threshold: float = 20.0, *, out: Any = None) -> Any:
    """x * tanh(log(1 + exp(x))) for each element, and x itself from the threshold on.

    Args:
        X: floats [...]
        threshold: float
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [...], may be written over X
    """

def mish_backward(dY: _Tensor, X: _Tensor, threshold: float = 20.0, *, out: Any = None) -> Any:
    """The gradient of mish.

    Args:
        dY: floats [...]
        X: floats [...]
        threshold: float
        out: where to put the results; a tuple if there are several

    Returns:
        dX: floats [...], may be written over dY
    """

def multi_hash_embed(
    W: _Tensor,
    b: _Tensor,
    gain: _Tensor,
    shift: _Tensor,
    ids: _Tensor,
    seeds: _Tensor,
    table1: _Tensor,
    table2: _Tensor | None = None,
    table3: _Tensor | None = None,
    table4: _Tensor | None = None,
    table5: _Tensor | None = None,
    table6: _Tensor | None = None,
    table7: _Tensor | None = None,
    table8: _Tensor | None = None,
    with_vectors: bool = False,
    vectors: _Tensor | None = None,
    vector_rows: _Tensor | None = None,
    vector_W: _Tensor | None = None,
    eps: float = 1e-08,
    *,
    out: Any = None,
) -> Any:
    """spaCy's MultiHashEmbed, for inference. Each column of ids goes through hash_embed, with
    a table and a seed of its own. With with_vectors, one more part is vector_W @
    vectors[row], or zeros for the row -1. The parts, side by side, go through
    encoder_block. On the CPU each distinct id is multiplied once, and a word's result has
    the same bits in any batch.

    Args:
        W: floats [n_out, n_pieces, (n_tables + 1)*width if with_vectors else n_tables*width]
        b: floats [n_out, n_pieces]
        gain: floats [n_out]
        shift: floats [n_out]
        ids: integers [n_words, n_tables]
        seeds: integers [n_tables], at least 0
        table1: floats [n_rows1, width]
        table2: floats [n_rows2, width]
        table3: floats [n_rows3, width]
        table4: floats [n_rows4, width]
        table5: floats [n_rows5, width]
        table6: floats [n_rows6, width]
        table7: floats [n_rows7, width]
        table8: floats [n_rows8, width]
        with_vectors: bool
        vectors: floats [n_vectors, vector_width]
        vector_rows: integers [n_words], at least -1, at most n_vectors - 1
        vector_W: floats [width, vector_width]
        eps: float, at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [n_words, n_out]
    """

def nearest(
    A: _Tensor,
    B: _Tensor,
    k: SupportsIndex,
    metric: str = "cosine",
    allowed: _Tensor | None = None,
    *,
    out: tuple[Any, Any] | None = None,
) -> tuple[Any, Any]:
    """For each row of A, the k rows of B with the largest cosine similarity, the smallest
    Euclidean distance or the largest dot product, best first. The lowest index wins a tie,
    and NaN ranks last. It never holds all the pairs. With allowed, only the rows where it
    is true count, and places that are left over get the index -1 and the worst score, -inf
    or for distances inf.

    Args:
        A: floats [n_a?, width]
        B: floats [n_b?, width]
        k: int, at least 0
        metric: 'cosine' or 'euclidean' or 'dot'
        allowed: booleans [n_b]
        out: where to put the results; a tuple if there are several

    Returns:
        scores: floats [n_a?, k]
        indices: int64 [n_a?, k]
    """

def pack_triangle(L: _Tensor, *, out: Any = None) -> Any:
    """The lower triangle, row by row.

    Args:
        L: floats [..., n, n]
        out: where to put the results; a tuple if there are several

    Returns:
        flat: floats [..., n*(n + 1)/2]
    """

def pack_triangle_backward(dflat: _Tensor, n: SupportsIndex, *, out: Any = None) -> Any:
    """The gradient of pack_triangle, which is unpack_triangle.

    Args:
        dflat: floats [..., n*(n + 1)/2]
        n: int, at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        dL: floats [..., n, n]
    """

def pivoted_cholesky(
    Q: _Tensor,
    max_rank: SupportsIndex,
    threshold: float = 0.0,
    pivoting: str = "greedy",
    seed: SupportsIndex = 0,
    *,
    out: tuple[Any, Any, Any] | None = None,
) -> tuple[Any, Any, Any]:
    """H with H @ H.T close to the symmetric, positive semidefinite Q, column by column. A
    row's residual is Q[i, i] - H[i] @ H[i]. A greedy pivot is the row with the largest, and
    the lowest wins a tie. A random pivot is drawn in proportion to its residual, which
    usually approximates better. It stops early when the other rows' residuals add up to
    less than threshold, or each has sunk to the rounding level of its own diagonal entry.
    Columns from rank on are 0, and their pivots -1. Only the lower triangle of Q is read. A
    NaN or an infinity there is an error, and so is a residual that is clearly negative.

    Args:
        Q: floats [..., n, n]
        max_rank: int, at least 0
        threshold: float, at least 0
        pivoting: 'greedy' or 'random'
        seed: int, at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        H: floats [..., n, max_rank]
        pivots: int64 [..., max_rank]
        rank: int64 [...]
    """

def ragged_softmax(X: _Tensor, lengths: _Tensor, *, out: Any = None) -> Any:
    """The softmax down each column, over the rows of one sequence. -inf gives 0, also where
    the whole sequence is -inf. NaN or +inf makes its column NaN in that sequence.

    Args:
        X: floats [n_rows, width]
        lengths: integers [n_sequences], adding up to n_rows
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [n_rows, width]
    """

def ragged_softmax_backward(dY: _Tensor, Y: _Tensor, lengths: _Tensor, *, out: Any = None) -> Any:
    """The gradient of ragged_softmax.

    Args:
        dY: floats [n_rows, width]
        Y: floats [n_rows, width]
        lengths: integers [n_sequences], adding up to n_rows
        out: where to put the results; a tuple if there are several

    Returns:
        dX: floats [n_rows, width]
    """

def reduce_max(
    X: _Tensor, lengths: _Tensor, allow_empty: bool = False, *, out: tuple[Any, Any] | None = None
) -> tuple[Any, Any]:
    """The maximum of each sequence's rows, and its row counted from the sequence's start: that
    of the first NaN, or else the first of the equal maxima. An empty sequence is an error,
    or with allow_empty gives 0 and the row -1.

    Args:
        X: floats [n_rows, width]
        lengths: integers [n_sequences], at least 0 if allow_empty else 1, at most 2147483647,
            adding up to n_rows
        allow_empty: bool
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [n_sequences, width]
        which: int32 [n_sequences, width]
    """

def reduce_max_backward(
    dY: _Tensor,
    which: _Tensor,
    lengths: _Tensor,
    n_rows: SupportsIndex | None = None,
    allow_empty: bool = False,
    *,
    out: Any = None,
) -> Any:
    """The gradient of reduce_max: dY at the row that won, and 0 at the others. n_rows is the
    sum of the lengths; giving it saves reading them to size the result.

    Args:
        dY: floats [n_sequences, width]
        which: integers [n_sequences, width]
        lengths: integers [n_sequences], at least 0 if allow_empty else 1, at most 2147483647,
            adding up to n_rows
        n_rows: int, at least 0
        allow_empty: bool
        out: where to put the results; a tuple if there are several

    Returns:
        dX: floats [n_rows, width]
    """

def reduce_mean(X: _Tensor, lengths: _Tensor, *, out: Any = None) -> Any:
    """The mean of each sequence's rows. An empty sequence gives 0.

    Args:
        X: floats [n_rows, width]
        lengths: integers [n_sequences], adding up to n_rows
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [n_sequences, width]
    """

def reduce_mean_backward(
    dY: _Tensor, lengths: _Tensor, n_rows: SupportsIndex | None = None, *, out: Any = None
) -> Any:
    """The gradient of reduce_mean: each row of dY over its length, repeated over its sequence.
    n_rows is the sum of the lengths; giving it saves reading them to size the result.

    Args:
        dY: floats [n_sequences, width]
        lengths: integers [n_sequences], adding up to n_rows
        n_rows: int, at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        dX: floats [n_rows, width]
    """

def reduce_sum(X: _Tensor, lengths: _Tensor, *, out: Any = None) -> Any:
    """The sum of each sequence's rows. An empty sequence gives 0.

    Args:
        X: floats [n_rows, width]
        lengths: integers [n_sequences], adding up to n_rows
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [n_sequences, width]
    """

def reduce_sum_backward(
    dY: _Tensor, lengths: _Tensor, n_rows: SupportsIndex | None = None, *, out: Any = None
) -> Any:
    """The gradient of reduce_sum: each row of dY, repeated over its sequence. n_rows is the
    sum of the lengths; giving it saves reading them to size the result.

    Args:
        dY: floats [n_sequences, width]
        lengths: integers [n_sequences], adding up to n_rows
        n_rows: int, at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        dX: floats [n_rows, width]
    """

def relu(X: _Tensor, *, out: Any = None) -> Any:
    """max(x, 0) for each element.

    Args:
        X: floats [...]
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [...], may be written over X
    """

def relu_backward(dY: _Tensor, Y: _Tensor, *, out: Any = None) -> Any:
    """The gradient of relu: 0 where Y is 0 or less, and dY elsewhere.

    Args:
        dY: floats [...]
        Y: floats [...]
        out: where to put the results; a tuple if there are several

    Returns:
        dX: floats [...], may be written over dY
    """

def scatter_add(table: _Tensor, indices: _Tensor, values: _Tensor, *, out: Any = None) -> Any:
    """The table plus each row of values at the row that its index names. Repeated indices add
    up, and the index -1 is skipped. In place, only the named rows are touched.

    Args:
        table: floats [n_rows, width]
        indices: integers [n_values], at least -1, at most n_rows - 1
        values: floats [n_values, width]
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [n_rows, width], may be written over table
    """

def seq2col(
    X: _Tensor, window: SupportsIndex, lengths: _Tensor | None = None, *, out: Any = None
) -> Any:
    """Each row beside `window` neighbours on either side, left to right, with zeros past the
    ends of its sequence. Without lengths, all rows are one sequence.

    Args:
        X: floats [n_rows, width]
        window: int, at least 0
        lengths: integers [n_sequences], adding up to n_rows
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [n_rows, (2*window + 1)*width]
    """

def seq2col_backward(
    dY: _Tensor, window: SupportsIndex, lengths: _Tensor | None = None, *, out: Any = None
) -> Any:
    """The gradient of seq2col: for each row, the sum over the windows that hold it.

    Args:
        dY: floats [n_rows, n_columns]
        window: int, at least 0
        lengths: integers [n_sequences], adding up to n_rows
        out: where to put the results; a tuple if there are several

    Returns:
        dX: floats [n_rows, n_columns/(2*window + 1)]
    """

def triangular_inverse(
    T: _Tensor, upper: bool = False, transpose: bool = False, *, out: Any = None
) -> Any:
    """The inverse of the lower triangle of T, or of the upper, or with transpose the transpose
    of that. A zero on the diagonal is an error.

    Args:
        T: floats [..., n, n]
        upper: bool
        transpose: bool
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [..., n, n]
    """

def triangular_inverse_backward(
    dY: _Tensor, T: _Tensor, upper: bool = False, transpose: bool = False, *, out: Any = None
) -> Any:
    """The gradient of triangular_inverse.

    Args:
        dY: floats [..., n, n]
        T: floats [..., n, n]
        upper: bool
        transpose: bool
        out: where to put the results; a tuple if there are several

    Returns:
        dT: floats [..., n, n]
    """

def triangular_solve(
    T: _Tensor, B: _Tensor, upper: bool = False, transpose: bool = False, *, out: Any = None
) -> Any:
    """X with T @ X = B, or with transpose T.T @ X = B. Only the lower triangle of T is read,
    or the upper. A zero on its diagonal is an error.

    Args:
        T: floats [...?, n, n]
        B: floats [...?, n, k?]
        upper: bool
        transpose: bool
        out: where to put the results; a tuple if there are several

    Returns:
        X: floats [..., n, k?]
    """

def triangular_solve_backward(
    dX: _Tensor,
    T: _Tensor,
    X: _Tensor,
    upper: bool = False,
    transpose: bool = False,
    *,
    out: tuple[Any, Any] | None = None,
) -> tuple[Any, Any]:
    """The gradients of triangular_solve. dB has the shape of X: sum it over the axes along
    which B was broadcast. Where a vector B met a batch, give dX, X and B a last axis of 1.

    Args:
        dX: floats [..., n, k?]
        T: floats [...?, n, n]
        X: floats [..., n, k?]
        upper: bool
        transpose: bool
        out: where to put the results; a tuple if there are several

    Returns:
        dT: floats [...?, n, n]
        dB: floats [..., n, k?]
    """

def try_cholesky(
    A: _Tensor,
    upper: bool = False,
    tries: SupportsIndex = 0,
    jitter: float = 1e-06,
    *,
    out: tuple[Any, Any, Any] | None = None,
) -> tuple[Any, Any, Any]:
    """cholesky that never fails on values. A matrix that is not positive definite is tried
    again up to `tries` times, with jitter * mean(diagonal) * 10**k added to its diagonal
    for k = 0, 1, ...; added is the last amount. info is 0, or the order of the leading
    minor that still fails, and then the factor is NaN.

    Args:
        A: floats [..., n, n]
        upper: bool
        tries: int, at least 0
        jitter: float, at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        L: floats [..., n, n]
        info: int32 [...]
        added: floats [...], state
    """

def try_cholesky_backward(
    dL: _Tensor, L: _Tensor, upper: bool = False, symmetric: bool = True, *, out: Any = None
) -> Any:
    """The gradient of try_cholesky, with added as a constant. It is 0 for a matrix whose
    factor is NaN.

    Args:
        dL: floats [..., n, n]
        L: floats [..., n, n]
        upper: bool
        symmetric: bool
        out: where to put the results; a tuple if there are several

    Returns:
        dA: floats [..., n, n]
    """

def unpack_triangle(flat: _Tensor, n: SupportsIndex, *, out: Any = None) -> Any:
    """The lower triangular matrix whose rows pack_triangle laid end to end.

    Args:
        flat: floats [..., n*(n + 1)/2]
        n: int, at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        L: floats [..., n, n]
    """

def unpack_triangle_backward(dL: _Tensor, *, out: Any = None) -> Any:
    """The gradient of unpack_triangle, which is pack_triangle.

    Args:
        dL: floats [..., n, n]
        out: where to put the results; a tuple if there are several

    Returns:
        dflat: floats [..., n*(n + 1)/2]
    """

def winograd_encoder_block(
    X: _Tensor,
    W: _Tensor,
    b: _Tensor,
    gain: _Tensor,
    shift: _Tensor,
    lengths: _Tensor,
    padding: SupportsIndex = 1,
    residual: bool = False,
    eps: float = 1e-08,
    *,
    out: Any = None,
) -> Any:
    """encoder_block with a window of 1, for inference, which on the CPU takes half the
    multiplications. As in a convolution, each sequence gets `padding` rows of zeros at
    either end, and there is a result for every row but the outermost two. Rows are computed
    four at a time, so a row gets the rounding errors of neighbours that are up to 16 times
    its size. On the CPU a sequence has the same bits in any batch.

    Args:
        X: floats [n_rows, width]
        W: floats [n_out, n_pieces, 3*width]
        b: floats [n_out, n_pieces]
        gain: floats [n_out]
        shift: floats [n_out]
        lengths: integers [n_sequences], at least 0 if padding else 2, adding up to n_rows
        padding: int, at least 0
        residual: bool
        eps: float, at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [n_rows + 2*(padding - 1)*n_sequences, n_out]
    """

def winograd_training_block(
    X: _Tensor,
    W: _Tensor,
    b: _Tensor,
    gain: _Tensor,
    shift: _Tensor,
    residual: bool = False,
    mask: _Tensor | None = None,
    lengths: _Tensor | None = None,
    eps: float = 1e-08,
    *,
    out: tuple[Any, Any, Any, Any] | None = None,
) -> tuple[Any, Any, Any, Any]:
    """encoder_block with a window of 1 and for_backward, by the method of
    winograd_encoder_block. Its rounding can part two pieces that tie, and which is
    arbitrary if a weight or a bias is not finite. encoder_block_backward takes the results.

    Args:
        X: floats [n_rows, width]
        W: floats [n_out, n_pieces, 3*width]
        b: floats [n_out, n_pieces]
        gain: floats [n_out]
        shift: floats [n_out]
        residual: bool
        mask: floats [n_rows, n_out]
        lengths: integers [n_sequences], adding up to n_rows
        eps: float, at least 0
        out: where to put the results; a tuple if there are several

    Returns:
        Y: floats [n_rows, n_out]
        which: int32 [n_rows, n_out]
        normalized: floats [n_rows, n_out]
        inverse_std: floats [n_rows], state
    """

def woodbury_solve(H: _Tensor, diagonal: _Tensor, B: _Tensor, *, out: Any = None) -> Any:
    """X with (diag(diagonal) + H @ H.T) @ X = B, in time linear in the rows. The diagonal must
    be positive and H finite. The identity cancels, so it computes in float64 for float32
    too.

    Args:
        H: floats [n, rank]
        diagonal: floats [n]
        B: floats [n, k?]
        out: where to put the results; a tuple if there are several

    Returns:
        X: floats [n, k?]
    """

def woodbury_solve_backward(
    dX: _Tensor,
    H: _Tensor,
    diagonal: _Tensor,
    X: _Tensor,
    *,
    out: tuple[Any, Any, Any] | None = None,
) -> tuple[Any, Any, Any]:
    """The gradients of woodbury_solve.

    Args:
        dX: floats [n, k?]
        H: floats [n, rank]
        diagonal: floats [n]
        X: floats [n, k?]
        out: where to put the results; a tuple if there are several

    Returns:
        dH: floats [n, rank]
        ddiagonal: floats [n]
        dB: floats [n, k?]
    """
