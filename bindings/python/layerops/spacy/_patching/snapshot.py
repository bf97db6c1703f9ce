"""Notices any change to some objects, cheaply enough to ask before every sentence."""

import gc
from collections.abc import Iterable
from functools import partial
from types import MappingProxyType

import numpy as np

from .. import _native


def _watchable(item: object) -> object:
    """A class shows its namespace through a proxy."""
    return gc.get_referents(item)[0] if type(item) is MappingProxyType else item


class Snapshot:
    """What some objects refer to: a list's items, a dict's values, an instance's slots."""

    def __init__(self, objects: Iterable[object]) -> None:
        watched = tuple(map(_watchable, objects))
        self.referents = list(map(gc.get_referents, watched))  # so that no address is reused
        addresses = [address for each in self.referents for address in (*map(id, each), 0)]
        self.is_current = partial(
            _native.refer_to, watched, np.array(addresses, np.uintp).tobytes()
        )
