"""How faster methods take the place of a component's own.

The component stays the same object, so references to it stay good. Its class becomes a subclass
that only forwards some methods to stand-ins, and those hand back whatever they cannot do exactly.
"""

import functools
import operator
from typing import Any, ClassVar

from .. import _native
from .fingerprints import PARTS, current_findings, findings
from .methods import is_inherited
from .snapshot import Snapshot


class Inspection:
    """What is the same for all components of a class, and the namespaces on which that depends."""

    def __init__(self, cls: type, methods: dict[str, type], needs: frozenset[str]) -> None:
        self.findings, self.methods = current_findings(), tuple(methods)
        self.snapshot = Snapshot(
            [*map(vars, cls.__mro__[:-1]), *self.findings.namespaces_of(needs)]
        )
        self.replaced = [name for name in methods if not is_inherited(cls, methods[name], name)]
        self.obstacle = f"it overrides {', '.join(self.replaced)}" if self.replaced else ""
        if unknown := needs - self.findings.trusted:
            self.obstacle = f"the code in {PARTS[min(unknown)].module} is not what layerops knows"


_inspections: dict[tuple[type, type], Inspection] = {}


class StandIn:
    """Does one job, annotating or training, for the components of one class and its subclasses.

    One is made for each call, since a compiled component has no place to keep it.
    """

    stock: ClassVar[type]
    label: ClassVar[str]  # in reports
    forwarded: ClassVar[tuple[str, ...]]  # the component's methods that come here
    replaces: ClassVar[tuple[str, ...]]  # those whose work it does
    needs: ClassVar[frozenset[str]]  # the other parts of spaCy whose work it does

    def __init__(self, component: Any) -> None:
        self.component = component

    @property
    def spacys(self) -> Any:
        """The component with its own methods."""
        return super(Takeover, self.component)

    def begin(self) -> None:
        """Notes what it will not be able to find out later."""

    def methods_of(self, cls: type) -> dict[str, type]:
        """Those whose work it does, each with the class of spaCy's from which it must come."""
        return dict.fromkeys(self.replaces, self.stock)

    def obstacle(self) -> str:
        """Why spaCy's code must do the job, if it must. Ask on every call, since things change."""
        inspection, own = self.inspection(), getattr(self.component, "__dict__", None)
        if own and not own.keys().isdisjoint(inspection.methods):
            return f"it overrides {', '.join(sorted(own.keys() & inspection.methods))}"
        return inspection.obstacle

    def inspection(self) -> Inspection:
        key = type(self), type(self.component)
        kept = _inspections.get(key)
        if not (kept and kept.findings is findings() and kept.snapshot.is_current()):
            cls = own_class(self.component)
            kept = _inspections[key] = Inspection(cls, self.methods_of(cls), self.needs)
        return kept


StandIns = tuple[type[StandIn], ...]


class Takeover:
    """The first base of a component's class, for as long as it is accelerated."""

    __slots__ = ()

    stand_ins: ClassVar[StandIns]

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A pickle or a copy holds the component under its own class."""
        reduced: Any = super().__reduce_ex__(protocol)
        make, args, *rest = reduced
        call = tuple(own_class(self) if x is type(self) else x for x in (make, *args))
        return operator.call, call, *rest


def own_class(component: Any) -> type:
    return type(component).__bases__[1] if isinstance(component, Takeover) else type(component)


def _forwarder(cls: type[StandIn], name: str, base: type) -> Any:
    """The user's own method of that name is simply called, since it may take other arguments."""

    @functools.wraps(getattr(base, name))
    def forward(component: Any, *args: Any, **options: Any) -> Any:
        stand_in = cls(component)
        target = stand_in.spacys if name in stand_in.inspection().replaced else stand_in
        return getattr(target, name)(*args, **options)

    return forward


_classes: dict[tuple[type, StandIns], type] = {}


def accelerated_class(base: type, stand_ins: StandIns) -> type:
    if (base, stand_ins) not in _classes:
        own = {name: _forwarder(each, name, base) for each in stand_ins for name in each.forwarded}
        own |= {"__slots__": (), "__doc__": base.__doc__, "stand_ins": stand_ins}
        _classes[base, stand_ins] = type(f"Accelerated{base.__name__}", (Takeover, base), own)
    return _classes[base, stand_ins]


def set_class(component: Any, cls: type) -> None:
    # On an instance of a Python class, the assignment also keeps the attributes' storage right.
    try:
        component.__class__ = cls
    except TypeError:
        _native.set_class(component, cls)


def take_over(component: Any, stand_ins: StandIns) -> None:
    set_class(component, accelerated_class(own_class(component), stand_ins))


def hand_back(component: Any) -> None:
    if isinstance(component, Takeover):
        set_class(component, own_class(component))


def stand_ins_of(component: Any) -> StandIns:
    return component.stand_ins if isinstance(component, Takeover) else ()
