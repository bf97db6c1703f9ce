"""How faster methods take the place of a component's own.

The component stays the same object, so references to it stay good. Its class becomes a subclass
that adds only methods, and those hand back to spaCy's whatever they cannot do exactly.
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

from . import _native
from ._internals import findings


class Takeover:
    """A mixin with faster methods for the components of one class and its subclasses."""

    __slots__ = ()

    _label: ClassVar[str]  # in the report
    _stock: ClassVar[type]
    _replaces: ClassVar[frozenset[str]]  # methods that it overrides, or whose work it does
    _needs: ClassVar[frozenset[str]]  # the internals whose work it does

    def _applies(self) -> bool:
        """Asked on every call, since the component may have changed."""
        own = getattr(self, "__dict__", ())
        return findings().trusted >= self._needs and self._replaces.isdisjoint(own)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle cannot find a class that was made at run time, so this names its two parents."""
        mixin, base = type(self).__bases__
        reduced: Any = super().__reduce_ex__(protocol)
        make, args, *rest = reduced
        args = tuple(base if arg is type(self) else arg for arg in args)
        return _unpickle, (mixin, base if make is type(self) else make, args), *rest


def _unpickle(mixin: type[Takeover], make: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    component = make(*args)
    take_over(component, mixin)
    return component


@functools.cache
def accelerated_class(mixin: type[Takeover], base: type) -> type:
    names = {"__slots__": (), "__module__": mixin.__module__, "__doc__": base.__doc__}
    return type(f"Accelerated{base.__name__}", (mixin, base), names)


def take_over(component: Any, mixin: Any) -> None:
    """Leaves alone another kind of component, and a subclass that overrides what it replaces."""
    base: Any = type(component)
    base = base.__bases__[1] if isinstance(component, Takeover) else base
    if mixin._stock not in base.__mro__:
        return
    subclasses = [cls for cls in base.__mro__ if cls not in mixin._stock.__mro__]
    if all(mixin._replaces.isdisjoint(vars(cls)) for cls in subclasses):
        # On an instance of a Python class, the assignment also keeps the attributes' storage right.
        try:
            component.__class__ = accelerated_class(mixin, base)
        except TypeError:
            _native.set_class(component, accelerated_class(mixin, base))
