"""Notices any change to some objects, cheaply enough to ask before every sentence."""

import gc
from collections.abc import Iterable

from .. import _native

_BOUNDARY = (object(),)  # so that an item which moves from one list to the next is a change


class Snapshot:
    """What some objects refer to: a list's items, a dict's values, an instance's slots."""

    def __init__(self, objects: Iterable[object]) -> None:
        self.objects = [each for item in objects for each in (item, _BOUNDARY)]
        self.referents = gc.get_referents(*self.objects)

    def is_current(self) -> bool:
        return _native.refer_to(self.objects, self.referents)
