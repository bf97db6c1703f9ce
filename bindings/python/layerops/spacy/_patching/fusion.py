"""How a fusion takes a layer's place.

Only the layer's forward function is swapped, so the tree, its weights and all that is saved stay
as they are. The pattern is matched once, and again whenever a layer below has changed or has been
given other arrays. So nothing goes stale when the tree is edited, copied or trained.
"""

import math
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, ClassVar, TypeAlias

import numpy as np
from thinc.api import Model

from .backend import is_ours
from .fingerprints import current_findings, findings
from .insides import Node, Replacement, has_remote_weights, stock_of
from .methods import is_function
from .snapshot import Snapshot

Backprop: TypeAlias = Callable[[Any], Any]
Forwarded: TypeAlias = tuple[Any, Backprop]


class _Match:
    """What a fusion matched, and all that the match depends on."""

    def __init__(self, root: Node, fusion: "Fusion") -> None:
        self.root, self.findings, self.layers = root, current_findings(), fusion.applies_to(root)
        nodes = list(root.walk())
        code = self.findings.namespaces_of(fusion.needs.union(filter(None, map(kind_of, nodes))))
        self.has_remote_weights = any(map(has_remote_weights, nodes))
        stores = [node._params for node in nodes if node.param_names]
        # A layer does not read a list of layers, or attributes, that it was made without.
        parts = [part for node in nodes for part in (node.layers, node.attrs) if part]
        lists = [value for node in nodes for value in node.attrs.values() if type(value) is list]
        weights = [*map(vars, stores), *(store._params for store in stores)]
        self.snapshot = Snapshot([*code, *nodes, *parts, *lists, *weights])

    def is_current(self, root: Node) -> bool:
        is_same = self.findings is findings() and self.root is root
        return is_same and not self.has_remote_weights and self.snapshot.is_current()


class Fusion(Replacement):
    """A layer's forward function, which calls the stock one where it cannot help."""

    label: ClassVar[str]  # in reports
    kinds: ClassVar[tuple[str, ...]] = ()  # of the layers that it can stand in for
    needs: ClassVar[frozenset[str]] = frozenset()  # the other parts of thinc whose work it does

    _match: _Match | None = None

    def match(self, node: Node) -> Any:
        """The layers that it fuses, or None."""
        raise NotImplementedError

    def run(self, layers: Any, X: Any, is_train: bool) -> Forwarded | None:
        """None, before any side effect, for an input that it does not handle."""
        raise NotImplementedError

    def applies_to(self, node: Node) -> Any:
        is_known = kind_of(node) in self.kinds and self.needs <= findings().trusted
        return self.match(node) if is_known and is_ours(node.ops) else None

    def matched(self, node: Node) -> Any:
        """What `applies_to` gives now."""
        match = self._match
        if not (match and match.is_current(node)):
            match = self._match = _Match(node, self)
        return match.layers

    def __call__(self, model: Node, X: Any, is_train: bool) -> Any:
        layers = self.matched(model)
        fused = layers and self.run(layers, X, is_train)
        if fused and (is_train or not starts_with_nan(fused[0])):
            return fused
        return self.stock(model, X, is_train)


class Planner(Fusion):
    """Replaces nothing. It keeps a component's plan on its model, which has no other place."""

    def __call__(self, model: Node, X: Any, is_train: bool) -> Any:
        return self.stock(model, X, is_train)

    @classmethod
    def plan_of(cls, model: Node) -> Any:
        forward = model._func
        if type(forward) is FunctionType and kind_of(model) in cls.kinds:
            forward = model._func = cls(forward)
        return forward.matched(model) if type(forward) is cls else None


def starts_with_nan(Y: Any) -> bool:
    """thinc's maxout can pass over a NaN in its weights. Ours cannot, so it reaches every row."""
    first = next(filter(len, Y), None) if type(Y) is list else Y
    return type(first) is np.ndarray and first.size > 0 and math.isnan(first.item(0))


def fuse(node: Node, fusions: Iterable[type[Fusion]]) -> None:
    """Gives the layer the first that applies to it, or else its own forward function."""
    stock = stock_of(node._func)
    candidates = (fusion(stock) for fusion in fusions)
    node._func = next((each for each in candidates if each.applies_to(node)), stock)


def fusion_of(node: Node) -> Fusion | None:
    forward = node._func
    is_fusion = isinstance(forward, Fusion) and not isinstance(forward, Planner)
    return forward if is_fusion and forward.applies_to(node) else None


def kind_of(node: Node) -> str | None:
    """What the layer computes, if that is known for sure. Its name proves nothing."""
    cls, forward = type(node), node._func
    if type(forward) is not FunctionType:
        forward = stock_of(forward)
    if cls is not Model and (cls.__call__, cls.predict) != (Model.__call__, Model.predict):
        return None
    return findings().kinds.get(forward) if is_function(forward) else None


def links_of(node: Node) -> tuple[list[str | None], list[Node]]:
    """The kinds and the layers that run one after the other, however the chains nest."""
    kinds, links, pending = [], [], [node]
    while pending:
        link = pending.pop()
        kind = kind_of(link)
        if kind == "chain":
            pending += link.layers[::-1]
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
