"""What spaCy's own scorers give for a batch of examples, to the last bit.

Each compares a set of what was found with the set of what was wanted, both in the reference's rows.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from spacy.attrs import DEP, ENT_IOB, HEAD, IDX, LENGTH, ORTH, TAG
from spacy.scorer import PRFScore
from spacy.tokens import Doc, Span
from spacy.training import Example

from .._batches.alignment import Alignment, Tokens
from .._batches.batch import require

Scores: TypeAlias = dict[str, Any]
Items: TypeAlias = set[tuple[Any, ...]]  # with any label last

PUNCTUATION = ("p", "punct")  # whose arcs do not count


def _aligned(examples: list[Example]) -> Alignment:
    require(len({doc.vocab for example in examples for doc in (example.x, example.y)}) == 1)
    return Alignment(examples)


def _by_string(tokens: Tokens, keys: Any, function: Callable[[str], Any]) -> Any:
    distinct, places = np.unique(keys, return_inverse=True)
    strings = tokens.docs[0].vocab.strings
    return np.array([function(strings[key]) for key in distinct.tolist()], object)[places]


def _is_word(tokens: Tokens) -> Any:
    return ~_by_string(tokens, tokens.read(ORTH)[0], str.isspace).astype(bool)


def _items(where: Any, *columns: Any) -> Items:
    return set(zip(*(column[where].tolist() for column in columns), strict=True))


def _compared(found: Items, wanted: Items) -> PRFScore:
    n_right = len(found & wanted)
    return PRFScore(tp=n_right, fp=len(found) - n_right, fn=len(wanted) - n_right)


def _by_label(found: Items, wanted: Items, labels: Iterable[Any]) -> dict[Any, Any]:
    tp, n_found, n_wanted = (
        Counter(item[-1] for item in each) for each in (found & wanted, found, wanted)
    )
    return {
        k: PRFScore(tp=tp[k], fp=n_found[k] - tp[k], fn=n_wanted[k] - tp[k]).to_dict()
        for k in labels
    }


def _named(name: str, score: PRFScore, is_known: bool) -> Scores:
    return {f"{name}_{key}": value if is_known else None for key, value in score.to_dict().items()}


def of_tokens(examples: list[Example]) -> Scores:
    batch = _aligned([example for example in examples if not example.y.has_unknown_spaces])
    is_word = _is_word(batch.x)
    found = _items(is_word, batch.x.doc_of, *batch.x.read(IDX, LENGTH))
    wanted = _items(_is_word(batch.y), batch.y.doc_of, *batch.y.read(IDX, LENGTH))
    n_words, n_aligned = int(is_word.sum()), int((batch.x2y.lengths[is_word] == 1).sum())
    accuracy = PRFScore(tp=n_aligned, fp=n_words - n_aligned).precision if n_words else None
    return {"token_acc": accuracy} | _named("token", _compared(found, wanted), n_words > 0)


def of_tags(examples: list[Example]) -> Scores:
    batch = _aligned(examples)
    (tags,), (gold,), rows = batch.x.read(TAG), batch.y.read(TAG), batch.x2y.only()
    counts = _is_word(batch.x) & np.append(gold != 0, False)[rows]
    score = _compared(_items(counts, rows, tags), _items(gold != 0, np.arange(len(gold)), gold))
    return {"tag_acc": score.fscore if len(score) else None}


def _arcs(tokens: Tokens) -> tuple[Any, Any, Any]:
    """Each row's head, its label in lower case, and whether that counts."""
    offsets, keys = tokens.read(HEAD, DEP)
    heads = np.arange(len(keys)) + offsets.view(np.int64) * (keys != 0)
    is_ignored = _by_string(tokens, keys, lambda label: label.lower() in PUNCTUATION)
    return heads, _by_string(tokens, keys, str.lower), ~is_ignored.astype(bool)


def of_arcs(examples: list[Example]) -> Scores:
    batch = _aligned(examples)
    require(batch.y.read(DEP).all())  # spaCy carries the places of gaps on to later documents
    (heads, labels, counts), rows = _arcs(batch.x), batch.x2y.only()
    gold_heads, gold_labels, gold_counts = _arcs(batch.y)
    counts &= _is_word(batch.x)
    is_aligned = counts & (rows >= 0) & (rows[heads] >= 0)
    found = _items(is_aligned, rows, rows[heads], labels)
    wanted = _items(gold_counts, np.arange(len(gold_heads)), gold_heads, gold_labels)
    misaligned = PRFScore(fp=int(counts.sum() - is_aligned.sum()))
    labelled = _compared(found, wanted) + misaligned
    unlabelled = _compared(*({arc[:2] for arc in arcs} for arcs in (found, wanted))) + misaligned
    if not len(unlabelled):
        return dict.fromkeys(["dep_uas", "dep_las", "dep_las_per_type"])
    docs = np.append(batch.y.doc_of[gold_counts], batch.x.doc_of[is_aligned])
    as_met = np.append(gold_labels[gold_counts], labels[is_aligned])[docs.argsort(kind="stable")]
    return {
        "dep_uas": unlabelled.fscore,
        "dep_las": labelled.fscore,
        "dep_las_per_type": _by_label(found, wanted, dict.fromkeys(as_met)),
    }


def _of_spans(
    name: str, batch: Alignment, found: Items, wanted: Items, labels: Iterable[int]
) -> Scores:
    score, strings = _compared(found, wanted), batch.y.docs[0].vocab.strings
    per_type = {strings[label]: each for label, each in _by_label(found, wanted, labels).items()}
    return _named(name, score, len(score) > 0) | {
        f"{name}_per_type": per_type if len(score) else None
    }


def of_spans(
    examples: list[Example],
    name: str,
    spans_of: Callable[[Doc], Iterable[Span] | None],
    allow_overlap: bool,
) -> Scores:
    """`spans_of` gives None for a document that is not annotated."""
    batch = _aligned([example for example in examples if spans_of(example.y) is not None])
    predicted, gold = (
        side.spans_of(spans_of(doc) or () for doc in side.docs) for side in (batch.x, batch.y)
    )
    require((gold.starts < gold.ends).all())  # two documents' empty spans may have the same rows
    found = set(batch.carry("x2y", predicted, allow_overlap).as_tuples())
    labels = np.union1d(predicted.labels, gold.labels).tolist()
    return _of_spans(name, batch, found, set(gold.as_tuples()), labels)


def of_sentences(examples: list[Example]) -> Scores:
    require(not any(doc.user_hooks for example in examples for doc in (example.x, example.y)))
    scores = of_spans(
        examples,
        "sents",
        lambda doc: doc.sents if doc.has_annotation("SENT_START") else None,
        False,
    )
    del scores["sents_per_type"]
    return scores


def of_entities(examples: list[Example]) -> Scores:
    """An entity counts as the gold tokens that it touches, unless one of those is not annotated."""
    batch = _aligned([example for example in examples if example.y.has_annotation("ENT_IOB")])
    predicted, gold = (side.spans_of(doc.ents for doc in side.docs) for side in (batch.x, batch.y))
    n_unknown = np.append(0, (batch.y.read(ENT_IOB)[0] == 0).cumsum())
    touched = batch.x2y.covering(predicted)
    found = touched.select(n_unknown[touched.starts] == n_unknown[touched.ends])

    docs = np.append(predicted.docs, gold.docs)
    as_met = np.append(predicted.labels, gold.labels)[docs.argsort(kind="stable")].tolist()
    # Two entities within one gold token are the same item, and only one of them can be right.
    require(len(items := set(found.as_tuples())) == len(found.docs))
    return _of_spans("ents", batch, items, set(gold.as_tuples()), dict.fromkeys(as_met))
