"""Finds a parser's moves in its training data."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
from spacy.pipeline import DependencyParser
from spacy.tokens import Doc
from spacy.training import validate_get_examples

from .._batches.alignment import Tokens
from .._batches.moves import PARSE_KINDS
from .._patching.takeover import StandIn
from .trees import projective_trees

DOCS_AT_ONCE = 256


def _count_moves(docs: Iterable[Doc]) -> Counter[tuple[int, str]]:
    """How often the trees need each kind of move with each label."""
    counts = Counter([(PARSE_KINDS["S"], ""), (PARSE_KINDS["D"], "")])  # spaCy starts these at 1
    docs = iter(docs)
    while some := [*islice(docs, DOCS_AT_ONCE)]:
        heads, labels, texts = projective_trees(tokens := Tokens(some))
        sides = np.sign(heads - np.arange(len(heads)))
        for side, name in (1, "L"), (-1, "R"), (0, "B"):
            rows = np.flatnonzero(sides == side)
            keys, places, n_uses = np.unique(labels[rows], return_index=True, return_counts=True)
            owners = tokens.doc_of[rows[places]]
            for key, doc, n in zip(keys.tolist(), owners, n_uses.tolist(), strict=True):
                label = texts.get(key) or tokens.docs[doc].vocab.strings[key]
                counts[PARSE_KINDS[name], "ROOT" if label.upper() == "ROOT" else label] += n
        # Each left child is shifted once, and each right child is reduced once.
        counts[PARSE_KINDS["S"], ""] += int((sides > 0).sum())
        counts[PARSE_KINDS["D"], ""] += int((sides < 0).sum())
    return counts


class ParserLabelling(StandIn):
    stock = DependencyParser
    label = "initialization"
    forwarded = replaces = ("initialize",)
    needs = frozenset({"alignment", "projectivize", "parser_initialize", "arc_eager_actions"})

    def initialize(self, get_examples: Any, nlp: Any = None, labels: Any = None) -> None:
        moves, cfg = self.component.moves, self.component.cfg
        if labels is None and type(moves) is self.stock.TransitionSystem and not self.obstacle():
            validate_get_examples(get_examples, "Parser.initialize")
            counts = _count_moves(example.reference for example in get_examples())
            least = cfg["min_action_freq"]
            labels = moves.get_actions(min_freq=least, learn_tokens=cfg["learn_tokens"])
            for (kind, label), count in counts.items():
                if least is None or count >= least:
                    labels[kind][label] = count
        self.spacys.initialize(get_examples, nlp, labels)
