"""A batch's gold annotation as arrays, with a value for each of the predicted tokens.

The two sides may be tokenized differently. A value that cannot be carried over is unknown.
"""

from typing import Any

import numpy as np
from spacy.attrs import ENT_IOB, IS_SPACE, SENT_START
from spacy.errors import Errors
from spacy.strings import get_string_id

from .._batches.alignment import Alignment, Spans
from .._batches.moves import ENTITY_KINDS, PARSE_KINDS, MoveTable
from .trees import projective_trees

OUTSIDE = 2


class Gold(Alignment):
    def values(self, attribute: int) -> tuple[Any, Any]:
        """The values, and which are known: those on which all of a token's counterparts agree."""
        links, gold = self.x2y, np.append(self.y.read(attribute), np.uint64(0))
        values, is_known = gold[links.first], links.lengths > 0
        is_known[links.owners[gold[links.others] != values[links.owners]]] = False
        return values, is_known

    def _docs_with(self, annotation: str) -> Any:
        return np.array([doc.has_annotation(annotation) for doc in self.y.docs], bool)

    def parse(self, table: MoveTable) -> tuple[Any, Any, Any]:
        """The heads, labels and sentence starts, as arc_eager_learn takes them."""
        heads, labels, _ = projective_trees(self.y)
        counterparts = self.x2y.only()
        heads = np.append(self.y2x.only()[heads], -1)[counterparts]
        labels = table.places_of(np.append(labels, np.uint64(0))[counterparts])
        # An arc whose label no move on its side has is learned as "dep".
        has_move = np.zeros((2, len(table.hashes)), bool)
        for side, name in enumerate("LR"):
            is_arc = (table.kinds == PARSE_KINDS[name]) | (
                table.kinds == PARSE_KINDS[f"{name}-subtok"]
            )
            has_move[side, table.labels[is_arc]] = True
        sides = (heads < np.arange(len(heads))).view(np.int8)
        labels[~has_move[sides, labels]] = table.places_of(np.uint64(get_string_id("dep")))
        heads = np.where(heads < 0, -1, heads - self.x.firsts[self.x.doc_of])
        return heads, labels, self._sentence_starts()

    def _sentence_starts(self) -> Any:
        """All those of a document are unknown if a token reaches into two sentences."""
        sentences = (self.y.read(SENT_START)[0] == 1).cumsum() + self.y.doc_of
        tokens = self.y2x.others
        changes = np.flatnonzero(np.diff(sentences[self.y2x.owners], prepend=-1))
        shared = tokens[changes[1:]][tokens[changes[1:]] == tokens[changes[1:] - 1]]
        is_known = self._docs_with("SENT_START")
        is_known[self.x.doc_of[shared]] = False
        starts = np.full(len(self.x), -1)
        starts[tokens[changes]] = 1
        return starts * is_known[self.x.doc_of]

    def entities(self, table: MoveTable, negatives_key: str | None) -> tuple[Any, Any, Any]:
        """The kinds, labels and negative examples, as biluo_learn takes them."""
        kinds, labels = np.zeros(len(self.x), np.int32), np.zeros(len(self.x), np.uint64)
        iob, is_known = self.values(ENT_IOB)
        is_outside = is_known & (iob == OUTSIDE) | (self.x.read(IS_SPACE)[0] == 1)
        kinds[is_outside & self._docs_with("ENT_IOB")[self.x.doc_of]] = ENTITY_KINDS["O"]
        found = self.carry("y2x", self.y.spans_of(doc.ents for doc in self.y.docs), False)
        for doc, (start, end, label) in zip(found.docs, found.as_tuples(), strict=True):
            name = self.y.docs[doc].vocab.strings[label]
            if name.startswith("!"):  # spaCy 2's negative examples
                raise ValueError(Errors.E869.format(label=f"{'BU'[end - start == 1]}-{name}"))
            kinds[start:end], labels[start:end] = ENTITY_KINDS["I"], label
        kinds[found.starts], kinds[found.ends - 1] = ENTITY_KINDS["B"], ENTITY_KINDS["L"]
        kinds[found.starts[found.ends - found.starts == 1]] = ENTITY_KINDS["U"]
        return kinds, table.places_of(labels), self._negatives(table, negatives_key, found)

    def _negatives(self, table: MoveTable, key: str | None, entities: Spans) -> Any:
        if not any(groups := [doc.spans.get(key, []) for doc in self.y.docs]):
            return np.zeros((0, 3), int)
        spans = self.carry("y2x", self.y.spans_of(groups), True)
        for start, end, label in sorted(set(entities.as_tuples()) & set(spans.as_tuples())):
            first = self.x.firsts[doc := self.x.doc_of[start]]
            span = self.x.docs[doc][start - first : end - first]
            culprit = span.start_char, span.end_char, self.y.docs[doc].vocab.strings[label]
            raise ValueError(Errors.E868.format(span=culprit))
        places = table.places_of(spans.labels)
        return np.stack([spans.starts, spans.ends - 1, places], axis=1)[places > 0]
