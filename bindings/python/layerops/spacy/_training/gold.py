"""An example's gold annotation as arrays, with a value for each of the predicted tokens.

The two documents may be tokenized differently. A value that cannot be carried over is unknown.
"""

from typing import Any

import numpy as np
from spacy.attrs import DEP, ENT_IOB, HEAD, IS_SPACE, ORTH, SENT_START
from spacy.errors import Errors
from spacy.strings import get_string_id
from spacy.training import Example

from .._batches.moves import ENTITY_KINDS, PARSE_KINDS, MoveTable
from .._patching.insides import LIFT_DELIMITER, projectivize

OUTSIDE = 2


def is_batch_of_examples(examples: Any) -> bool:
    """Anything else is for spaCy: an iterator, a subclass with its own alignment, or a mistake."""
    return isinstance(examples, list | tuple) and {*map(type, examples)} == {Example}


class Links:
    """For each token of one document, the tokens of the other that share characters with it."""

    def __init__(self, lengths: Any, others: Any) -> None:
        self.lengths, self.others = lengths, others
        self.starts = lengths.cumsum() - lengths
        self.first = np.append(others, -1)[self.starts]

    def only(self) -> Any:
        """Each token's one counterpart, or -1."""
        return np.where(self.lengths == 1, self.first, -1)


class Gold:
    def __init__(self, example: Example) -> None:
        self.example, self.x, self.y = example, example.predicted, example.reference
        self.has_same_words = np.array_equal(self.x.to_array(ORTH), self.y.to_array(ORTH))
        if self.has_same_words:
            self.x2y = self.y2x = Links(np.ones(len(self.x), int), np.arange(len(self.x)))
        else:
            # spaCy can add an empty entry at the end, for trailing whitespace that is half aligned.
            x2y, y2x = example.alignment.x2y, example.alignment.y2x
            self.x2y = Links(x2y.lengths[: len(self.x)], x2y.data.ravel())
            self.y2x = Links(y2x.lengths[: len(self.y)], y2x.data.ravel())

    def values(self, attribute: int) -> tuple[Any, Any]:
        """The values, and which are known: those on which all of a token's counterparts agree."""
        links, gold = self.x2y, np.append(self.y.to_array(attribute), np.uint64(0))
        values, is_known = gold[links.first], links.lengths > 0
        owners = np.repeat(np.arange(len(values)), links.lengths)
        is_known[owners[gold[links.others] != values[owners]]] = False
        return values, is_known

    def parse(self, table: MoveTable) -> tuple[Any, Any, Any]:
        """The heads, labels and sentence starts, as arc_eager_explore takes them."""
        heads, labels = self._projective_tree()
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
        return heads, labels, self._sentence_starts()

    def _projective_tree(self) -> tuple[Any, Any]:
        """An arc that crosses another is lifted, and its label notes where it came from."""
        offsets, labels = self.y.to_array([HEAD, DEP]).T
        heads = np.arange(len(labels)) + offsets.view(np.int64) * (labels != 0)
        lifted = np.array(projectivize(heads.tolist(), [""] * len(heads))[0], int)
        strings, decorated = self.y.vocab.strings, labels.copy()
        for i in np.flatnonzero(lifted != heads):
            own, of_head = strings[labels[i]], strings[labels[heads[i]]]
            decorated[i] = get_string_id(own + LIFT_DELIMITER + of_head)
        return lifted, decorated

    def _sentence_starts(self) -> Any:
        """All are unknown if a token reaches into two sentences."""
        starts = np.zeros(len(self.x), np.int32)
        if self.y.has_annotation("SENT_START"):
            sentences = (self.y.to_array(SENT_START) == 1).cumsum().repeat(self.y2x.lengths)
            tokens, later = self.y2x.others, np.flatnonzero(np.diff(sentences)) + 1
            if not (tokens[later] == tokens[later - 1]).any():
                starts[:] = -1
                starts[tokens[:1]] = starts[tokens[later]] = 1
        return starts

    def entities(self, table: MoveTable, negatives_key: str | None) -> tuple[Any, Any, Any]:
        """The kinds, labels and negative examples, as biluo_explore takes them."""
        kinds, labels, found = np.zeros(len(self.x), np.int32), np.zeros(len(self.x), np.uint64), []
        if self.y.has_annotation("ENT_IOB"):
            iob, is_known = self.values(ENT_IOB)
            kinds[is_known & (iob == OUTSIDE) | (self.x.to_array(IS_SPACE) == 1)] = ENTITY_KINDS[
                "O"
            ]
            found = self._spans(self.y.ents, allow_overlap=False)
        for first, last, label in found:
            if (name := self.y.vocab.strings[label]).startswith("!"):  # spaCy 2's negative examples
                raise ValueError(
                    Errors.E869.format(label=f"{'U' if first == last else 'B'}-{name}")
                )
            kinds[first:last], labels[first : last + 1] = ENTITY_KINDS["I"], label
            kinds[first] = ENTITY_KINDS["B"]
            kinds[last] = ENTITY_KINDS["U" if first == last else "L"]
        negatives = self._spans(self.y.spans.get(negatives_key, []), allow_overlap=True)
        for first, last, label in set(found) & set(negatives):
            span = self.x[first : last + 1]
            culprit = span.start_char, span.end_char, self.y.vocab.strings[label]
            raise ValueError(Errors.E868.format(span=culprit))
        spans = np.array(negatives, np.uint64).reshape(-1, 3)
        spans[:, 2] = table.places_of(spans[:, 2])
        return kinds, table.places_of(labels), spans[spans[:, 2] > 0].astype(np.int64)

    def _spans(self, spans: Any, allow_overlap: bool) -> list[tuple[int, int, int]]:
        if not self.has_same_words:
            spans = self.example.get_aligned_spans_y2x(spans, allow_overlap)
        return [(span.start, span.end - 1, span.label) for span in spans if len(span)]
