"""How a fusion takes a layer's place.

Only the layer's forward function is swapped, so the tree, its weights and all that is saved stay
as they are. The pattern is matched once, and again whenever a layer below has changed or has been
given other arrays. So nothing goes stale when the tree is edited, copied or trained.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, ClassVar, TypeAlias

from thinc.api import Model

from ..thinc import LayerOps, LayerOpsCuda
from ._internals import findings, stock_forward
from ._snapshot import Snapshot

Node: TypeAlias = Model[Any, Any]
Backprop: TypeAlias = Callable[[Any], Any]
Forwarded: TypeAlias = tuple[Any, Backprop]


class _Match:
    """What a fusion matched, and all that the match depends on."""

    def __init__(self, root: Node, layers: Any) -> None:
        self.root, self.layers, self.findings = root, layers, findings()
        nodes = list(root.walk())
        stores = [node._params for node in nodes if node.param_names]
        self.has_remote_weights = any(store.proxy is not None for store in stores)
        # A layer does not read a list of layers, or attributes, that it was made without.
        parts = [part for node in nodes for part in (node._layers, node._attrs) if part]
        self.snapshot = Snapshot([*nodes, *parts, *map(vars, stores), *(s._params for s in stores)])

    def is_current(self, root: Node) -> bool:
        is_same = self.root is root and self.findings is findings()
        return is_same and not self.has_remote_weights and self.snapshot.is_current()


@dataclass(unsafe_hash=True)
class Fusion:
    """A forward function for a layer of one kind, which is the stock one where it cannot help."""

    kind: str
    _match: _Match | None = field(default=None, repr=False, compare=False)

    label: ClassVar[str]
    kinds: ClassVar[tuple[str, ...]]  # of the layers that it can stand in for
    needs: ClassVar[frozenset[str]] = frozenset()  # other internals whose work it does

    def __getstate__(self) -> dict[str, str]:
        return {"kind": self.kind}

    def match(self, node: Node) -> Any:
        """The layers that it fuses, or None."""
        raise NotImplementedError

    def run(self, layers: Any, X: Any, is_train: bool) -> Forwarded | None:
        """None, before any side effect, for an input that it does not handle."""
        raise NotImplementedError

    def applies_to(self, node: Node) -> Any:
        trusted = findings().trusted
        is_known = self.kind in trusted and self.needs <= trusted
        return (
            self.match(node)
            if is_known and isinstance(node.ops, (LayerOps, LayerOpsCuda))
            else None
        )

    def __call__(self, model: Any, X: Any, is_train: bool) -> Any:
        match = self._match
        if not (match and match.is_current(model)):
            match = self._match = _Match(model, self.applies_to(model))
        layers = match.layers
        return (layers and self.run(layers, X, is_train)) or stock_forward(self.kind)(
            model, X, is_train
        )


def kind_of(node: Node) -> str | None:
    """What the layer computes, if that is known for sure. Its name proves nothing."""
    forward, found = node._func, findings()
    if type(node) is not Model and type(node).__call__ is not Model.__call__:
        return None
    if type(forward) is FunctionType:
        return found.kinds.get(forward)
    return forward.kind if isinstance(forward, Fusion) and forward.kind in found.trusted else None


def links_of(node: Node) -> tuple[list[str | None], list[Node]]:
    """The kinds and the layers that run one after the other, however the chains nest."""
    kinds, links, pending = [], [], [node]
    while pending:
        link = pending.pop()
        kind = kind_of(link)
        if kind == "chain":
            pending += link._layers[::-1]
        else:
            kinds.append(kind)
            links.append(link)
    return kinds, links


def is_matrix(X: Any, like: Any) -> bool:
    """Whether X has rows, and the type and library of the weights `like`."""
    return type(X) is type(like) and X.ndim == 2 and X.dtype == like.dtype and X.size > 0


def add_gradients(node: Node, **gradients: Any) -> None:
    for name, gradient in gradients.items():
        node.inc_grad(name, gradient)
