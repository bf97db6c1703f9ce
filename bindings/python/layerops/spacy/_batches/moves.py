"""A transition system's moves, as the arrays that the table's entries take."""

from typing import Any, NamedTuple

import numpy as np
from spacy.strings import get_string_id

from .._patching.insides import LIFT_DELIMITER

MOST_MOVE_TABLES = 64
PARSE_KINDS = {"S": 0, "D": 1, "L": 2, "R": 3, "B": 4, "L-subtok": 5, "R-subtok": 6}
ENTITY_KINDS = {"M": 0, "B": 1, "I": 2, "L": 3, "U": 4, "O": 5}


class MoveTable(NamedTuple):
    source: Any  # spaCy's own table of labels, which is a new object whenever moves are loaded
    kinds: Any
    labels: Any  # each move's, as a place in `hashes`
    hashes: Any  # of the labels, in ascending order from 0, which is none
    label_hashes: Any  # each move's
    lifts: bytes  # for each move, whether its label says that the arc was lifted

    def places_of(self, hashes: Any) -> Any:
        """0 for a label that no move has."""
        places = self.hashes.searchsorted(hashes) % len(self.hashes)
        return places * (self.hashes[places] == hashes)

    def flags_of(self, moves: set[int]) -> Any:
        if not moves:
            return None
        flags = np.zeros(len(self.kinds), np.int32)
        flags[list(moves)] = 1
        return flags


_move_tables: dict[int, MoveTable] = {}  # a compiled component has no place of its own for one


def move_table(moves: Any, kinds: dict[str, int]) -> MoveTable:
    """A move's kind is looked up by its whole name, such as "L-subtok", and then by its letter."""
    table = _move_tables.get(id(moves.labels))
    if table is None or len(table.kinds) != moves.n_moves:
        names = [moves.get_class_name(i) for i in range(moves.n_moves)]
        of_moves = np.array([0, *(get_string_id(name[2:]) for name in names)], np.uint64)
        hashes, labels = np.unique(of_moves, return_inverse=True)
        codes = np.array([kinds.get(name, kinds[name[0]]) for name in names], np.int32)
        if len(_move_tables) >= MOST_MOVE_TABLES:
            _move_tables.clear()
        lifts = bytes(LIFT_DELIMITER in name for name in names)
        places = labels[1:].astype(np.int32)
        table = MoveTable(moves.labels, codes, places, hashes, of_moves[1:], lifts)
        _move_tables[id(moves.labels)] = table
    return table
