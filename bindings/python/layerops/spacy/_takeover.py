"""How faster methods take the place of a component's own.

The component stays the same object, so references to it stay good. Its class becomes a subclass
that adds only methods, and those hand back to spaCy's whatever they cannot do exactly.
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

from . import _native
from ._internals import PARTS, findings


class Takeover:
    """A mixin with faster methods for the components of one class and its subclasses."""

    __slots__ = ()

    _label: ClassVar[str]  # in the report
    _stock: ClassVar[type]
    _replaces: ClassVar[frozenset[str]]  # methods that it overrides, or whose work it does
    _needs: ClassVar[frozenset[str]]  # the internals whose work it does

    # The same for training.
    _training_label: ClassVar[str] = "loss"
    _trains: ClassVar[frozenset[str]] = frozenset()
    _training_needs: ClassVar[frozenset[str]] = frozenset()

    def _obstacle(self) -> str:
        """Why spaCy's code must annotate, if it must. Asked on every call, since things change."""
        return _unknown_code(self._needs) or overrides(self, self, self._replaces)

    def _training_obstacle(self) -> str:
        if not self._trains:
            return "layerops has no loss for this kind of component"
        return _unknown_code(self._training_needs) or overrides(self, self, self._trains)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle cannot find a class that was made at run time, so this names its two parents."""
        mixin, base = type(self).__bases__
        reduced: Any = super().__reduce_ex__(protocol)
        make, args, *rest = reduced
        args = tuple(base if arg is type(self) else arg for arg in args)
        return _unpickle, (mixin, base if make is type(self) else make, args), *rest


def _unknown_code(needs: frozenset[str]) -> str:
    if missing := needs - findings().trusted:
        return f"the code in {PARTS[min(missing)].module} is not what layerops knows"
    return ""


def _own_class(component: Any) -> Any:
    return type(component).__bases__[1] if isinstance(component, Takeover) else type(component)


@functools.cache
def _methods_below(stock: type, own: type) -> frozenset[str]:
    return frozenset().union(*(vars(cls) for cls in own.__mro__ if cls not in stock.__mro__))


def overrides(component: Any, mixin: Any, methods: frozenset[str]) -> str:
    """Says so if the component, or a class below the mixin's stock one, has its own such method."""
    own = methods & _methods_below(mixin._stock, _own_class(component))
    own |= methods.intersection(getattr(component, "__dict__", ()))
    return f"it overrides {', '.join(sorted(own))}" if own else ""


def _unpickle(mixin: type[Takeover], make: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    component = make(*args)
    take_over(component, mixin)
    return component


@functools.cache
def accelerated_class(mixin: type[Takeover], base: type) -> type:
    names = {"__slots__": (), "__module__": mixin.__module__, "__doc__": base.__doc__}
    return type(f"Accelerated{base.__name__}", (mixin, base), names)


def _set_class(component: Any, cls: type) -> None:
    # On an instance of a Python class, the assignment also keeps the attributes' storage right.
    try:
        component.__class__ = cls
    except TypeError:
        _native.set_class(component, cls)


def take_over(component: Any, mixin: Any) -> None:
    """Leaves alone another kind of component, and one that overrides what it replaces."""
    if isinstance(component, mixin._stock) and not overrides(component, mixin, mixin._replaces):
        _set_class(component, accelerated_class(mixin, _own_class(component)))


def hand_back(component: Any) -> None:
    if isinstance(component, Takeover):
        _set_class(component, _own_class(component))
