"""PyTorch modules on layerops. The names and shapes in their `state_dict` are a stored format."""

import math
from typing import Any

import torch
from torch import Tensor

import layerops

from . import _host
from ._functions import tracer_of
from ._hashing import embed, seed_from_bytes, seed_to_bytes
from ._ragged import read_rows, read_sequences

__all__ = ["AttentionPool", "HashEmbed", "Maxout", "MaxoutWindowEncoder", "Mish", "RaggedPool"]

# These branch on their inputs, which `symbolic_trace` cannot follow when it starts at our module.
torch.fx.wrap("embed")
torch.fx.wrap("read_rows")
torch.fx.wrap("read_sequences")


class _Leaf(torch.nn.Module):
    """One node of a traced model, as PyTorch's own layers are. It keeps its state and its mode."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if tracer := tracer_of((*args, *kwargs.values()) if kwargs else args):
            return tracer.create_proxy("call_module", tracer.path_of_module(self), args, kwargs)
        return super().__call__(*args, **kwargs)


def _refuse_flags(**numbers: float) -> None:
    """PyTorch's modules have `inplace` or `bias` where some of ours have a number."""
    for name, number in numbers.items():
        if isinstance(number, bool):
            raise TypeError(f"{name} must be a number, but is {number}")


def _at_least(least: int, **sizes: int) -> None:
    _refuse_flags(**sizes)
    for name, size in sizes.items():
        if size < least:
            raise ValueError(f"{name} must be at least {least}, but is {size}")


def _parameter(*shape: int, device: Any, dtype: Any) -> torch.nn.Parameter:
    return torch.nn.Parameter(torch.empty(shape, device=device, dtype=dtype))


def _reset_pieces(weight: Tensor, bias: Tensor | None) -> None:
    """Each piece as torch.nn.Linear starts."""
    bound = 1 / math.sqrt(weight.shape[-1])
    for parameter in (weight, bias):
        if parameter is not None:
            torch.nn.init.uniform_(parameter, -bound, bound)


class Maxout(_Leaf):
    """The maximum of `n_pieces` linear layers: [..., in_features] to [..., out_features]."""

    bias: Tensor | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        n_pieces: int = 3,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        _at_least(1, in_features=in_features, out_features=out_features, n_pieces=n_pieces)
        self.in_features, self.out_features, self.n_pieces = in_features, out_features, n_pieces
        self.weight = _parameter(out_features, n_pieces, in_features, device=device, dtype=dtype)
        self.register_parameter(
            "bias", _parameter(out_features, n_pieces, device=device, dtype=dtype) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _reset_pieces(self.weight, self.bias)

    def forward(self, X: Tensor) -> Any:
        batch = read_rows(X, has_width=True)
        bias = None if self.bias is None else self.bias.flatten()
        pieces = layerops.torch.affine(batch.rows, self.weight.flatten(0, 1), bias)
        Y, _ = layerops.torch.maxout(pieces.unflatten(-1, (self.out_features, self.n_pieces)))
        return batch.from_rows(Y)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"n_pieces={self.n_pieces}, bias={self.bias is not None}"
        )


class Mish(_Leaf):
    """x * tanh(softplus(x)), and x itself from the threshold on."""

    def __init__(self, threshold: float = 20.0) -> None:
        super().__init__()
        _refuse_flags(threshold=threshold)
        self.threshold = threshold

    def forward(self, X: Tensor) -> Any:
        batch = read_rows(X, has_width=False)
        return batch.from_rows(layerops.torch.mish(batch.rows, self.threshold))

    def extra_repr(self) -> str:
        return f"threshold={self.threshold}"


class RaggedPool(_Leaf):
    """The "sum", "mean" or "max" of each sequence: [rows, width] and lengths to [sequences, width].

    It also takes a padded batch [sequences, longest, width] with its lengths, or a jagged nested
    tensor alone. An empty sequence gives 0; for "max" it is an error unless `allow_empty`.
    """

    def __init__(self, mode: str = "mean", allow_empty: bool = False) -> None:
        super().__init__()
        if mode not in ("sum", "mean", "max"):
            raise ValueError(f"mode must be 'sum', 'mean' or 'max', but is {mode!r}")
        self.mode, self.allow_empty = mode, allow_empty

    def forward(self, X: Tensor, lengths: Any = None) -> Any:
        batch = read_sequences(X, lengths)
        if self.mode == "max":
            Y, _ = layerops.torch.reduce_max(batch.rows, batch.lengths, self.allow_empty)
        else:
            reduce = layerops.torch.reduce_sum if self.mode == "sum" else layerops.torch.reduce_mean
            Y = reduce(batch.rows, batch.lengths)
        return batch.from_sequences(Y)

    def extra_repr(self) -> str:
        return f"mode={self.mode!r}" + ", allow_empty=True" * self.allow_empty


class AttentionPool(_Leaf):
    """Each sequence's rows, summed with the softmax of their products with a learned query.

    It takes what `RaggedPool` does. An empty sequence gives 0.
    """

    def __init__(self, width: int, device: Any = None, dtype: Any = None) -> None:
        super().__init__()
        _at_least(1, width=width)
        self.width = width
        self.query = _parameter(width, device=device, dtype=dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        _reset_pieces(self.query, None)

    def forward(self, X: Tensor, lengths: Any = None) -> Any:
        batch = read_sequences(X, lengths)
        scores = layerops.torch.affine(batch.rows, self.query[None])
        attention = layerops.torch.ragged_softmax(scores, batch.lengths)
        Y = layerops.torch.reduce_sum(attention * batch.rows, batch.lengths)
        return batch.from_sequences(Y)

    def extra_repr(self) -> str:
        return f"width={self.width}"


def _keep_seed_unless_stored(module: Any, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Version 0.1.0 stored none. Pickles name this function."""
    state.setdefault(f"{prefix}_extra_state", module.get_extra_state())


class HashEmbed(_Leaf):
    """An embedding for any integer ids, each the sum of four rows: [...] to [..., embedding_dim].

    The seed chooses the rows, so it is saved and loaded with the weight. With `sparse`, the weight
    gets a sparse gradient, as in `torch.nn.Embedding`.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        seed: int = 0,
        device: Any = None,
        dtype: Any = None,
        sparse: bool = False,
    ) -> None:
        super().__init__()
        _at_least(1, num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        _refuse_flags(seed=seed)
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.weight = _parameter(num_embeddings, embedding_dim, device=device, dtype=dtype)
        self.seed, self.sparse = seed, sparse
        self.register_load_state_dict_pre_hook(_keep_seed_unless_stored)
        self.reset_parameters()

    @property
    def seed(self) -> int:
        return self._own_seed[0]

    @seed.setter
    def seed(self, seed: int) -> None:
        """`functional_call` replaces only parameters and buffers, so a buffer has the name that
        the seed has in a `state_dict`. It is read only while another tensor is in its place."""
        stored = seed_to_bytes(seed, self.weight.device).float()  # averaged integers would drift
        self.register_buffer("_extra_state", stored, persistent=False)
        self._own_seed = int(seed), stored

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        super()._apply(*args, **kwargs)
        self.seed = self.seed  # the buffer has been moved, or by `to_empty` lost
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "seed" in state:  # pickled by version 0.2.0 or earlier
            self.seed = self.__dict__.pop("seed")
        if "sparse" not in state:  # by 0.1.0
            self.sparse = False
            self.register_load_state_dict_pre_hook(_keep_seed_unless_stored)

    def get_extra_state(self) -> Tensor:
        return seed_to_bytes(self.seed, "cpu")

    def set_extra_state(self, state: Tensor) -> None:
        self.seed = seed_from_bytes(state)

    def reset_parameters(self) -> None:
        torch.nn.init.normal_(self.weight, std=0.5)  # four rows then vary as one of nn.Embedding's

    def _current_seed(self) -> int | Tensor:
        seed, stored = self._own_seed
        given = self._buffers["_extra_state"]  # an attribute would take a microsecond
        if given is stored:
            return seed
        if torch.compiler.is_dynamo_compiling() or not torch.compiler.is_exporting():
            return given
        # Non-strict export fakes every buffer. A constant spares each call a wait for the GPU.
        is_own = (given == seed_to_bytes(seed, given.device)).all()
        _host.assert_in_graph(is_own, f"this HashEmbed was exported with the seed {seed}")
        return seed

    def forward(self, ids: Any) -> Any:
        batch = read_rows(ids, has_width=False)
        return batch.from_rows(embed(self.weight, batch.rows, self._current_seed(), self.sparse))

    def extra_repr(self) -> str:
        shape = f"{self.num_embeddings}, {self.embedding_dim}"
        return f"{shape}, seed={self.seed}" + ", sparse=True" * self.sparse


def _dropout_mask(X: Tensor, rate: float) -> Tensor:
    return (torch.rand_like(X) >= rate).to(X.dtype) / (1 - rate)


class _EncoderLayer(torch.nn.Module):
    def __init__(self, width: int, window: int, n_pieces: int, device: Any, dtype: Any) -> None:
        super().__init__()
        self.weight = _parameter(
            width, n_pieces, (2 * window + 1) * width, device=device, dtype=dtype
        )
        self.bias = _parameter(width, n_pieces, device=device, dtype=dtype)
        self.gain = _parameter(width, device=device, dtype=dtype)
        self.shift = _parameter(width, device=device, dtype=dtype)

    def reset_parameters(self) -> None:
        _reset_pieces(self.weight, self.bias)
        torch.nn.init.ones_(self.gain)
        torch.nn.init.zeros_(self.shift)


class MaxoutWindowEncoder(_Leaf):
    """`depth` residual layers of window, maxout, layer norm and dropout, over [rows, width].

    With lengths, windows stop at the ends of each sequence; without, all rows are one. It also
    takes what `RaggedPool` does, and returns the same form, with zeros as padding.
    """

    def __init__(
        self,
        width: int,
        depth: int = 4,
        window: int = 1,
        n_pieces: int = 3,
        dropout: float = 0.0,
        eps: float = 1e-5,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        _at_least(1, width=width, depth=depth, n_pieces=n_pieces)
        _at_least(0, window=window)
        _refuse_flags(dropout=dropout, eps=eps)
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must be at least 0 and below 1, but is {dropout}")
        self.width, self.depth, self.window, self.n_pieces, self.dropout, self.eps = (
            width,
            depth,
            window,
            n_pieces,
            dropout,
            eps,
        )
        self.layers: Any = torch.nn.ModuleList(
            _EncoderLayer(width, window, n_pieces, device, dtype) for _ in range(depth)
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for layer in self.layers:
            layer.reset_parameters()

    def forward(self, X: Tensor, lengths: Any = None) -> Tensor:
        batch = read_sequences(X, lengths)
        X, lengths = batch.rows, batch.lengths
        for layer in self.layers:
            mask = _dropout_mask(X, self.dropout) if self.training and self.dropout else None
            X = layerops.torch.encoder_block(
                X,
                layer.weight,
                layer.bias,
                layer.gain,
                layer.shift,
                self.window,
                True,
                mask,
                lengths,
                self.eps,
            )
        return batch.from_rows(X)

    def extra_repr(self) -> str:
        return (
            f"width={self.width}, depth={self.depth}, window={self.window}, "
            f"n_pieces={self.n_pieces}, dropout={self.dropout}, eps={self.eps}"
        )
