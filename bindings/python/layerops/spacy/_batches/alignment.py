"""Which predicted tokens share characters with which of the reference, for a batch of examples.

The two documents of an example mostly spell the same characters, and then the tokens' lengths say
it all. Where they differ in case or in whitespace, spaCy aligns that example.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from spacy.attrs import LENGTH, ORTH, SPACY
from spacy.tokens import Doc, Span
from spacy.training import Example

from .._patching.insides import has_alignment
from .batch import read

ALIGNING = frozenset({"alignment", "aligner", "span_alignment"})  # the parts of spaCy that it needs

SIGMA = "Σ"  # spaCy compares spans in lower case, and this letter's depends on the spaces around it


def is_batch_of_examples(examples: Any) -> bool:
    """Anything else is for spaCy: an iterator, a subclass with its own alignment, or a mistake."""
    return isinstance(examples, list | tuple) and {*map(type, examples)} == {Example}


class Tokens:
    """One side of a batch. Its tokens are numbered as rows, through all the documents."""

    def __init__(self, docs: list[Doc]) -> None:
        self.docs, self.lengths = docs, np.fromiter(map(len, docs), np.int64)
        self.firsts = self.lengths.cumsum() - self.lengths
        self.doc_of = np.arange(len(docs)).repeat(self.lengths)

    def __len__(self) -> int:
        return len(self.doc_of)

    def read(self, *columns: int) -> Any:
        """A row for each column."""
        return read(self.docs, list(columns)).T

    def text_of(self, rows: Any) -> str:
        docs = self.doc_of[rows]
        places = zip(docs.tolist(), (rows - self.firsts[docs]).tolist(), strict=True)
        return "".join(self.docs[doc][i].text for doc, i in places)

    def spans_of(self, groups: Iterable[Iterable[Span]]) -> "Spans":
        """From a group for each document."""
        found = [
            (doc, span.start, span.end, span.label)
            for doc, spans in enumerate(groups)
            for span in spans
        ]
        docs, starts, ends, labels = np.array(found, np.uint64).reshape(-1, 4).T
        firsts = self.firsts[docs := docs.astype(int)]
        return Spans(docs, firsts + starts.astype(int), firsts + ends.astype(int), labels)


class Spans(NamedTuple):
    docs: Any
    starts: Any  # as rows
    ends: Any
    labels: Any

    def select(self, where: Any) -> "Spans":
        return Spans(*(column[where] for column in self))

    def as_tuples(self) -> Iterable[tuple[int, int, int]]:
        return zip(self.starts.tolist(), self.ends.tolist(), self.labels.tolist(), strict=True)


class Links:
    """For each token of one side, the tokens of the other. They come as pairs, in order."""

    def __init__(self, owners: Any, others: Any, n_owners: int) -> None:
        self.owners, self.others = owners, others
        self.lengths = np.bincount(owners, minlength=n_owners)
        self.ends = self.lengths.cumsum()
        self.first = np.append(others, -1)[self.ends - self.lengths]

    def only(self) -> Any:
        """Each token's one counterpart, or -1."""
        return np.where(self.lengths == 1, self.first, -1)

    def covering(self, spans: Spans) -> Spans:
        """From each span's first counterpart to its last. One that has none is left out."""
        before = np.append(0, self.ends)
        spans = spans.select(before[spans.starts] < before[spans.ends])
        first, last = before[spans.starts], before[spans.ends] - 1
        return spans._replace(starts=self.others[first], ends=self.others[last] + 1)


class Alignment:
    """`x` is the predicted side, and `y` the reference."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples
        x = self.x = Tokens([example.predicted for example in examples])
        y = self.y = Tokens([example.reference for example in examples])
        x_words, x_sizes, x_spaces = x.read(ORTH, LENGTH, SPACY)
        y_words, y_sizes, y_spaces = y.read(ORTH, LENGTH, SPACY)
        totals = (
            np.bincount(x.doc_of, x_sizes, len(examples)),
            np.bincount(y.doc_of, y_sizes, len(examples)),
        )
        self.is_spacys = np.not_equal(*totals) | np.fromiter(map(has_alignment, examples), bool)

        # Each piece of text between two boundaries, of either side, links a pair of tokens.
        x_ends = self.x_ends = (x_sizes.astype(int) * ~self.is_spacys[x.doc_of]).cumsum()
        y_ends = self.y_ends = (y_sizes.astype(int) * ~self.is_spacys[y.doc_of]).cumsum()
        ends = np.sort(np.concatenate([x_ends, y_ends]), kind="stable")
        ends = ends[np.diff(ends, prepend=0) > 0]
        xs, ys = x_ends.searchsorted(ends), y_ends.searchsorted(ends)

        differ = (x_words[xs] != y_words[ys]) | (x_ends[xs] != y_ends[ys])
        self._leave_other_texts(np.unique(xs[differ]), np.unique(ys[differ]))
        x_has_gap = (x_spaces[xs] == 1) & (x_ends[xs] == ends)
        y_has_gap = (y_spaces[ys] == 1) & (y_ends[ys] == ends)
        for doc in np.unique(x.doc_of[xs[x_has_gap != y_has_gap]]):
            self.is_spacys[doc] |= SIGMA in x.docs[doc].text
        is_ours = ~self.is_spacys[x.doc_of[xs]]
        self.x2y = self._links("x2y", xs[is_ours], ys[is_ours], x, y)
        self.y2x = self._links("y2x", ys[is_ours], xs[is_ours], y, x)

    def _leave_other_texts(self, xs: Any, ys: Any) -> None:
        """Those tokens have no equal. Both sides must spell them alike, without whitespace."""

        def agree(xs: Any, ys: Any) -> bool:
            text = self.x.text_of(xs)
            return text.split() == [text] and text == self.y.text_of(ys)

        if len(xs) and not agree(xs, ys):
            x_docs, y_docs = self.x.doc_of[xs], self.y.doc_of[ys]
            for doc in np.unique(x_docs):
                self.is_spacys[doc] = not agree(xs[x_docs == doc], ys[y_docs == doc])

    def _links(self, way: str, owners: Any, others: Any, side: Tokens, other: Tokens) -> Links:
        pairs = [(owners, others)]
        for doc in np.flatnonzero(self.is_spacys).tolist():
            links = getattr(self.examples[doc].alignment, way)
            own = np.arange(len(links.lengths)).repeat(links.lengths)
            pairs.append((side.firsts[doc] + own, other.firsts[doc] + links.data.ravel()))
        if len(pairs) > 1:
            owners, others = np.concatenate(pairs, axis=1)
            order = owners.argsort(kind="stable")
            owners, others = owners[order], others[order]
        return Links(owners, others, len(side))

    def carry(self, way: str, spans: Spans, allow_overlap: bool) -> Spans:
        """The spans on the other side, where that has one with the same text.

        Without `allow_overlap`, they must not overlap.
        """
        sides = (self.x, self.x_ends), (self.y, self.y_ends)
        (source, own_ends), (target, other_ends) = sides if way == "x2y" else sides[::-1]
        ours = spans.select(~self.is_spacys[spans.docs] & (spans.starts < spans.ends))
        moved: Spans = getattr(self, way).covering(ours)
        own, other = np.append(0, own_ends), np.append(0, other_ends)
        fits = (own[ours.starts] == other[moved.starts]) & (own[ours.ends] == other[moved.ends])
        if not self.is_spacys.any():
            return moved.select(fits)

        groups: list[list[Span]] = [[] for _ in self.examples]
        spans = spans.select(self.is_spacys[spans.docs])
        for doc, (start, end, label) in zip(spans.docs, spans.as_tuples(), strict=True):
            first = source.firsts[doc]
            groups[doc].append(Span(source.docs[doc], start - first, end - first, label))
        spacys = target.spans_of(
            group and getattr(example, f"get_aligned_spans_{way}")(group, allow_overlap)
            for example, group in zip(self.examples, groups, strict=True)
        )
        return Spans(*map(np.concatenate, zip(moved.select(fits), spacys, strict=True)))
