"""Finds the annotations in which two runs over the same texts differ."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from spacy.tokens import Doc, Span, Token

SCORE_TOLERANCE = 1e-4
CONTEXT_WORDS = 5
DIFFERENCES_SHOWN = 10
# Each annotation's columns in `Doc.to_array`, and how to show a token's value.
OF_TOKENS = {
    "tags": (["TAG"], "{0.tag_}"),
    "POS": (["POS"], "{0.pos_}"),
    "morphology": (["MORPH"], "{0.morph}"),
    "lemmas": (["LEMMA"], "{0.lemma_}"),
    "norms": (["NORM"], "{0.norm_}"),
    "parses": (["DEP", "HEAD"], "{0.dep_} of {0.head.text} (word {0.head.i})"),
    "sentence starts": (["SENT_START"], "{0.is_sent_start}"),
    "entities": (
        ["ENT_IOB", "ENT_TYPE", "ENT_KB_ID", "ENT_ID"],
        "{0.ent_iob_} {0.ent_type_} {0.ent_kb_id_} {0.ent_id_}",
    ),
}


class Difference(NamedTuple):
    document: int
    annotation: str
    context: str
    stock: str
    layerops: str


def _in_context(doc: Doc, start: int, end: int) -> str:
    before, after = doc[max(start - CONTEXT_WORDS, 0) : start], doc[end : end + CONTEXT_WORDS]
    return " ".join(f"{before.text} [{doc[start:end].text}] {after.text}".split())


def _agree(a: Any, b: Any) -> bool:
    """Numbers may differ by rounding. Objects that are not plain data cannot be compared."""
    if type(a) is not type(b):
        return False
    if isinstance(a, float | np.floating | np.ndarray):
        if np.asarray(a).dtype.kind != "f" or np.shape(a) != np.shape(b):
            return np.array_equal(a, b)
        return np.allclose(a, b, SCORE_TOLERANCE, SCORE_TOLERANCE, equal_nan=True)
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(_agree(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(_agree, a, b))
    if isinstance(a, Token):
        return bool(a.idx == b.idx)
    if isinstance(a, Span):
        return (a.start_char, a.end_char, a.label) == (b.start_char, b.end_char, b.label)
    return not isinstance(a, str | bytes | int | np.generic | set | frozenset) or bool(a == b)


def _spans_of(doc: Doc) -> dict[Any, Any]:
    """Each span's score, or True if it has none. A group may hold the same span several times."""
    found = {}
    seen: Counter[Any] = Counter()
    for key, group in doc.spans.items():
        scores = group.attrs.get("scores", ())
        for i, span in enumerate(group):
            place = span.start, span.end, f"{key} {span.label_} {span.kb_id_} {span.id_}"
            seen[place] += 1
            found[*place, seen[place]] = float(scores[i]) if len(scores) == len(group) else True
    return found


def _unequal(a: dict[Any, Any], b: dict[Any, Any]) -> Iterator[tuple[Any, Any, Any]]:
    for key in a | b:
        if not _agree(a.get(key), b.get(key)):
            yield key, a.get(key), b.get(key)


def _differences_in(a: Doc, b: Doc) -> Iterator[tuple[str, str, Any, Any]]:
    if not np.array_equal(a.to_array("ORTH"), b.to_array("ORTH")):
        # A component may merge tokens by its annotations. Then nothing else lines up.
        first = next((x.i for x, y in zip(a, b, strict=False) if x.orth != y.orth), 0)
        yield "tokens", _in_context(a, first, first + 1), a[first : first + 1], b[first : first + 1]
        return
    for name, (columns, form) in OF_TOKENS.items():
        differ = (a.to_array(columns) != b.to_array(columns)).reshape(len(a), len(columns))
        for i in np.flatnonzero(differ.any(axis=1)).tolist():
            yield name, _in_context(a, i, i + 1), form.format(a[i]), form.format(b[i])
    for (start, end, name, _), *scores in _unequal(_spans_of(a), _spans_of(b)):
        shown = ("none" if x is None else name if x is True else f"{name} {x:.4f}" for x in scores)
        yield "spans", _in_context(a, start, end), next(shown), next(shown)
    for name, of_a, of_b in (
        ("categories", a.cats, b.cats),
        ("extensions", a.user_data, b.user_data),
    ):
        for key, x, y in _unequal(of_a, of_b):
            yield name, a[:CONTEXT_WORDS].text, f"{key} = {x!r:.60}", f"{key} = {y!r:.60}"


def find_differences(stock: Iterable[Doc], ours: Iterable[Doc]) -> Iterator[Difference]:
    for i, (a, b) in enumerate(zip(stock, ours, strict=True)):
        for name, context, *values in _differences_in(a, b):
            yield Difference(i, name, context, *(" ".join(str(x).split()) for x in values))


def count_differences(stock: Iterable[Doc], ours: Iterable[Doc]) -> Counter[str]:
    return Counter(difference.annotation for difference in find_differences(stock, ours))


def annotations_in(docs: list[Doc]) -> list[str]:
    """Those that a component has set. Every tokenizer sets norms, and a first sentence start."""
    found = {
        name: any(
            len(doc) > (column == "SENT_START") and doc.has_annotation(column) for doc in docs
        )
        for name, ((column, *_), _) in OF_TOKENS.items()
        if column != "NORM"
    }
    for name, field in ("spans", "spans"), ("categories", "cats"), ("extensions", "user_data"):
        found[name] = any(getattr(doc, field) for doc in docs)
    return [name for name, is_set in found.items() if is_set]


class Tally:
    """The differences so far, batch by batch, so that no document need be kept."""

    def __init__(self) -> None:
        self.n_docs = self.n_words = 0
        self.counts: Counter[str] = Counter()  # 0 for an annotation that is set and agrees
        self.first: list[Difference] = []

    def add(self, stock: list[Doc], ours: list[Doc]) -> None:
        self.counts.update(dict.fromkeys(annotations_in(stock), 0))
        for each in find_differences(stock, ours):
            self.counts[each.annotation] += 1
            if len(self.first) < DIFFERENCES_SHOWN:
                self.first.append(each._replace(document=self.n_docs + each.document))
        self.n_docs += len(stock)
        self.n_words += sum(map(len, stock))
