"""`HashEmbed`'s lookup, whose seed may be a tensor: its four bytes, as a checkpoint has them."""

import operator
from typing import Any

import torch
from torch import Tensor

import layerops

from ._functions import as_tensor
from ._operators import library

_IDS = layerops.table()["hash_rows"]._inputs[1]


def seed_to_bytes(seed: int, device: Any) -> Tensor:
    """Bytes survive a tool that casts or averages every tensor of a checkpoint."""
    if not 0 <= seed < 2**32:
        raise ValueError(f"seed must be at least 0 and below 2**32, but is {seed}")
    return torch.tensor(list(operator.index(seed).to_bytes(4, "little")), device=device)


def seed_from_bytes(stored: Tensor) -> int:
    if stored.shape != (4,):
        raise ValueError(f"_extra_state must be a seed's 4 bytes, but has {list(stored.shape)}")
    return int.from_bytes(map(round, stored.tolist()), "little")


# An operator, so that compilers and transforms pass the bytes on and do not read them.
library.define(
    "_hash_rows_by_bytes(Tensor ids, Tensor seed, SymInt n_rows) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe],
)
_rows_by_bytes = torch.ops.layerops._hash_rows_by_bytes.default


def _kernel(ids: Tensor, seed: Tensor, n_rows: int) -> Any:
    table = torch.empty(n_rows, 0, device=ids.device)
    return layerops.hash_rows(table, ids, seed_from_bytes(seed))


def _fake(ids: Tensor, seed: Tensor, n_rows: int) -> Tensor:
    return ids.new_empty(*ids.shape, 4, dtype=torch.int64)


def _vmap(info: Any, in_dims: Any, ids: Tensor, seed: Tensor, n_rows: int) -> tuple[Tensor, int]:
    ids_dim, seed_dim, _ = in_dims
    ids = ids.expand(info.batch_size, *ids.shape) if ids_dim is None else ids.movedim(ids_dim, 0)
    if seed_dim is None:
        return _rows_by_bytes(ids, seed, n_rows), 0
    samples = zip(ids, seed.unbind(seed_dim), strict=True)
    return torch.stack([_rows_by_bytes(*sample, n_rows) for sample in samples]), 0


library.impl("_hash_rows_by_bytes", _kernel, "CompositeExplicitAutograd")
torch.library.register_fake(_rows_by_bytes, _fake, lib=library)
torch.library.register_vmap(_rows_by_bytes, _vmap, lib=library)


def embed(weight: Tensor, ids: Any, seed: int | Tensor, sparse: bool) -> Any:
    sparse = sparse and weight.requires_grad and torch.is_grad_enabled()
    if isinstance(seed, Tensor):
        ids = ids if isinstance(ids, Tensor) else as_tensor(ids, _IDS, weight)
        rows = _rows_by_bytes(ids.to(weight.device), seed, weight.shape[0])
    elif sparse:
        rows = layerops.torch.hash_rows(weight.detach(), ids, seed)
    else:
        return layerops.torch.hash_embed(weight, ids, seed)
    if sparse:
        Y = torch.nn.functional.embedding_bag(rows.view(-1, 4), weight, mode="sum", sparse=True)
    else:
        Y = layerops.torch.gather_add(weight, rows.reshape(-1, 4))
    return Y.view(*rows.shape[:-1], weight.shape[1])
