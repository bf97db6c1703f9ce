"""thinc's Adam in one pass over the weights. Its optimizer ignores the layers' backend."""

import math
from typing import Any

import numpy as np
from thinc.api import Model, Optimizer
from thinc.backends import get_array_ops
from thinc.util import is_cupy_array

import layerops

from .._patching.fingerprints import current_findings

NEEDS = frozenset({"optimizer", "clipping", "adam"})


def _is_plain(a: Any) -> bool:
    is_whole = (
        a.flags.carray if type(a) is np.ndarray else is_cupy_array(a) and a.flags.c_contiguous
    )
    return bool(is_whole and a.dtype == np.float32 and a.size > 0)


class _FusedAdam:
    """Steps for an optimizer, and keeps all of the state there."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer

    def __call__(self, key: Any, weights: Any, gradient: Any) -> tuple[Any, Any]:
        o: Any = self.optimizer
        if not (_is_plain(weights) and _is_plain(gradient) and weights.shape == gradient.shape):
            return o(key, weights, gradient)  # type: ignore[no-any-return]
        o.nr_update[key] += 1
        step = o.nr_update[key]
        if o.L2 and not o.L2_is_weight_decay:
            gradient += o.L2 * weights
        ops, flat, norm = get_array_ops(weights), gradient.reshape(-1), 0.0
        if o.grad_clip and ops.xp is np:
            # NumPy's own norm would wake its BLAS's threads, which then spin on our cores.
            norm = math.sqrt(layerops.gemm(flat[None], flat[:, None]).item())
        elif o.grad_clip:  # there, so that the host need not wait for the norm
            flat = ops.clip_gradient(flat, o.grad_clip)
        for moments in (o.mom1, o.mom2):
            if key not in moments:
                moments[key] = ops.xp.zeros(weights.size, np.float32)
        state = weights.reshape(-1), o.mom1[key], o.mom2[key]
        layerops.adam(
            state[0],
            flat,
            *state[1:],
            learn_rate=o.learn_rate * (1 - o.b2**step) ** 0.5 / (1 - o.b1**step),
            beta1=float(np.float32(o.b1)),
            beta2=float(np.float32(o.b2)),
            eps=o.eps,
            gradient_scale=o.grad_clip / norm if o.grad_clip and norm >= o.grad_clip else 1,
            weight_decay=o.learn_rate * o.L2 if o.L2_is_weight_decay else 0,
            out=state,
        )
        gradient.view(np.uint8).fill(0)  # which is memset, and twice as fast
        if o.averages is not None:
            if key not in o.averages:
                o.averages[key] = ops.xp.zeros_like(weights)
            ops.update_averages(o.averages[key], weights, step)
        return weights, gradient


class AcceleratedModel(Model[Any, Any]):
    """The class of a component's outermost layer, through which every update passes."""

    __slots__ = ()

    def finish_update(self, optimizer: Optimizer) -> None:
        o: Any = optimizer
        is_adam = type(o) is Optimizer and not o.use_radam and o.b1 > 0 and o.b2 > 0
        # A shim reads the optimizer's settings itself.
        can_fuse = is_adam and not any(node.shims for node in self.walk())
        is_known = current_findings().trusted >= NEEDS
        super().finish_update(_FusedAdam(o) if can_fuse and is_known else o)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle or a copy holds a plain Model."""
        return object.__new__, (Model,), self.__getstate__()
