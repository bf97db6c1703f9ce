"""Training the parser and the entity recognizer, with all their transitions in one call.

spaCy cuts a long document into stretches of the oracle's moves, and starts a walk from the gold
state at each. A walk may run on past its stretch, so it is given the whole document.
"""

import random
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
from spacy.attrs import ENT_IOB, ENT_TYPE, IS_SPACE, SENT_START
from spacy.errors import Errors
from spacy.pipeline import DependencyParser, EntityRecognizer
from spacy.training import Example
from thinc.api import set_dropout_rate

import layerops

from .._batches.alignment import ALIGNING, is_batch_of_examples
from .._batches.batch import read
from .._batches.devices import to_host
from .._batches.moves import PARSE_KINDS, MoveTable
from .._layers import transitions
from .._layers.dropout import draws_own_masks, dropout_mask
from .._patching.insides import add_missing_labels, has_further_objectives
from .._patching.takeover import StandIn
from .gold import Gold
from .network import Network

NEEDS = ALIGNING | {"parser_affine", "parser_state", "parser_steps", "parser_update", "parser_loss"}
STEP_DROPOUT = 0.1  # spaCy's, whatever the training's rate
NO_LIMIT = 2**31 - 1
MOST_MOVES_PER_TOKEN = 7  # of a parse
NO_STATE = -2


class Walk(NamedTuple):
    doc: int
    skips: int
    most_steps: int


class Explorer:
    """One batch, with all that the table's entry needs to know of it."""

    needs_free_move: ClassVar[bool] = False  # in every state, or spaCy raises an error

    def __init__(self, component: Any, examples: list[Example], table: MoveTable) -> None:
        self.component, self.examples, self.table = component, examples, table
        self.docs = [example.predicted for example in examples]
        self.lengths = np.fromiter(map(len, self.docs), np.int64)
        self.firsts = self.lengths.cumsum() - self.lengths
        self.trained = [i for i in range(len(examples)) if self.lengths[i] and self.has_gold(i)]
        self.trained_rows = self._rows_of(self.trained)
        self.unseen = table.flags_of(component.model.attrs["unseen_classes"])

    def has_gold(self, doc: int, start: int = 0, end: int | None = None) -> bool:
        return bool(self.component.moves.has_gold(self.examples[doc], start, end))

    def read_gold(self, gold: Gold) -> None:
        """Of the trained examples."""
        raise NotImplementedError

    def oracle_fronts(self, network: Network, docs: list[int]) -> list[Any]:
        """The next token to read, or -1, before each of the oracle's moves and after the last."""
        raise NotImplementedError

    def most_steps(self, doc: int, skips: int) -> int:
        raise NotImplementedError

    def explore(self, network: Network, mask: Any, walks: list[Walk], n_rounds: int) -> Any:
        raise NotImplementedError

    def plan_walks(self, network: Network, cut: int) -> list[Walk]:
        long = [doc for doc in self.trained if self.lengths[doc] >= cut]
        starts = [(doc, 0) for doc in self.trained if self.lengths[doc] < cut]
        for doc, fronts in zip(
            long, self.oracle_fronts(network, long) if long else [], strict=True
        ):
            for start, end in pairwise([*range(0, len(fronts) - 1, cut), len(fronts) - 1]):
                if self.has_gold(doc, int(fronts[start]), int(fronts[end])):
                    starts.append((doc, start))
        return [
            Walk(doc, skips, min(self.most_steps(doc, skips), cut + 1)) for doc, skips in starts
        ]

    def _rows_of(self, docs: Any) -> Any:
        lengths = self.lengths[docs]
        shifts = self.firsts[docs] - lengths.cumsum() + lengths
        return np.arange(lengths.sum()) + shifts.repeat(lengths)

    def _inputs(
        self, network: Network, mask: Any, walks: list[Walk], n_rounds: int
    ) -> tuple[Any, Any]:
        """The arguments that both entries start with, and the batch's row for each token."""
        docs, skips, _ = np.array(walks).T
        rows, moves = self._rows_of(docs), (self.table.kinds, self.table.labels)
        return (*network.inputs, mask, rows, self.lengths[docs], skips, n_rounds, *moves), rows


class ParseExplorer(Explorer):
    needs_free_move = True

    def read_gold(self, gold: Gold) -> None:
        self.gold = np.zeros((3, self.lengths.sum()), np.int32)
        self.gold[:, self.trained_rows] = gold.parse(self.table)
        self.starts = read(self.docs, [SENT_START]).view(np.int64)[:, 0]

    def most_steps(self, doc: int, skips: int) -> int:
        return MOST_MOVES_PER_TOKEN * int(self.lengths[doc]) - skips

    def _call(self, *inputs: Any, with_fronts: bool = False) -> Any:
        common, rows = self._inputs(*inputs)
        own = *self.gold[:, rows], self.unseen, self.starts[rows], with_fronts
        return transitions.call(self.component, layerops.arc_eager_learn, *common, *own)

    def oracle_fronts(self, network: Network, docs: list[int]) -> list[Any]:
        walks = [Walk(doc, NO_LIMIT, 0) for doc in docs]
        (fronts,) = to_host(self._call(network, _ones(network, 0), walks, 0, with_fronts=True)[-1])
        ends = MOST_MOVES_PER_TOKEN * self.lengths[docs].cumsum()
        return [of_doc[of_doc != NO_STATE] for of_doc in np.split(fronts, ends[:-1])]

    def explore(self, network: Network, mask: Any, walks: list[Walk], n_rounds: int) -> Any:
        return self._call(network, mask, walks, n_rounds)


class EntityExplorer(Explorer):
    def has_gold(self, doc: int, start: int = 0, end: int | None = None) -> bool:
        iob = self.examples[doc].reference.to_array(ENT_IOB)  # spaCy's own answer compares texts
        return bool(iob.size and iob.all()) or super().has_gold(doc, start, end)

    def read_gold(self, gold: Gold) -> None:
        self.gold = np.zeros((2, self.lengths.sum()), np.int32)
        *moves, self.negatives = gold.entities(self.table, self.component.moves.neg_key)
        self.gold[:, self.trained_rows] = moves
        self.negatives[:, :2] = self.trained_rows[self.negatives[:, :2]]
        self.presets = read(self.docs, [SENT_START, IS_SPACE, ENT_IOB, ENT_TYPE]).T
        self.presets[-1] = self.table.places_of(self.presets[-1])

    def most_steps(self, doc: int, skips: int) -> int:
        return int(self.lengths[doc]) - skips

    def oracle_fronts(self, network: Network, docs: list[int]) -> list[Any]:
        """Each token takes one move. A step is left only if the oracle finds no way to the end."""
        walks = [Walk(doc, NO_LIMIT, 1) for doc in docs]
        if self.explore(network, _ones(network, 1), walks, 1)[0][0] >= 0:
            raise ValueError(Errors.E024)
        return [np.append(np.arange(self.lengths[doc]), -1) for doc in docs]

    def explore(self, network: Network, mask: Any, walks: list[Walk], n_rounds: int) -> Any:
        common, rows = self._inputs(network, mask, walks, n_rounds)
        presets = self.presets.view(np.int64)[:, rows]
        own = *self.gold[:, rows], self.unseen, *presets, self.negatives
        return transitions.call(self.component, layerops.biluo_learn, *common, *own)


def _ones(network: Network, n_steps: int) -> Any:
    """A mask that drops nothing."""
    return network.xp.ones((n_steps, network.n_hidden), network.X.dtype)


def _explore_with_dropout(
    explorer: Explorer, network: Network, walks: list[Walk], n_rounds: int, drop: float
) -> tuple[Any, ...]:
    """The mask and the entry's results, for the steps that were taken.

    A GPU keeps the others too, which have no gradient: to learn their number would take a wait.

    spaCy drops hidden units even if `drop` is 0. That is the setting in which two runs on the CPU
    can be compared, so then the mask is the very one that spaCy would draw.
    """
    model = explorer.component.model
    shape = sum(walk.most_steps for walk in walks), network.n_hidden
    is_on_cpu, random_state = model.ops.xp is np, None
    if not model.attrs["has_upper"]:
        mask = _ones(network, shape[0])
    elif (drop and draws_own_masks()) or not is_on_cpu:
        mask = dropout_mask(model.ops, shape, STEP_DROPOUT)
    else:
        random_state = np.random.get_state()
        mask = model.ops.get_dropout_mask(shape, STEP_DROPOUT)
    sequences, *results = explorer.explore(network, mask, walks, n_rounds)
    n_taken = np.count_nonzero(sequences >= 0) if is_on_cpu else len(mask)
    if random_state:  # give back the numbers that were not used
        np.random.set_state(random_state)
        model.ops.get_dropout_mask((n_taken, mask.shape[1]), STEP_DROPOUT)
    return tuple(array[:n_taken] for array in (mask, sequences, *results))


class _Exploring(StandIn):
    label = "oracle and training loop"
    forwarded = ("update",)
    replaces = (
        "update",
        "get_batch_loss",
        "transition_states",
        "_init_gold_batch",
        "_ensure_labels_are_added",
    )
    explorer: ClassVar[type[Explorer]]

    def obstacle(self) -> str:
        return (
            super().obstacle()
            or transitions.obstacle(self.component)
            or ("it has further objectives" if has_further_objectives(self.component) else "")
        )

    def update(
        self,
        examples: Iterable[Example],
        *,
        drop: float = 0.0,
        sgd: Any = None,
        losses: dict[str, float] | None = None,
    ) -> Any:
        if not is_batch_of_examples(examples) or self.obstacle():
            return self.spacys.update(examples, drop=drop, sgd=sgd, losses=losses)
        parser, losses = self.component, {} if losses is None else losses
        losses.setdefault(parser.name, 0.0)
        docs = [doc for each in examples for doc in (each.x, each.y)]
        if transitions.lacks_labels_of(parser, docs):
            add_missing_labels(parser, docs)
        explorer = self.explorer(parser, list(examples), transitions.move_table_of(parser))
        if explorer.trained and (loss := self._learn_from(explorer, drop)) is not None:
            losses[parser.name] += loss
            if sgd not in (None, False):
                parser.finish_update(sgd)
        return losses

    def _learn_from(self, explorer: Explorer, drop: float) -> float | None:
        """Adds to the gradients and returns the loss, or None if there is nothing to learn."""
        model = self.component.model
        set_dropout_rate(model, drop)
        size = self.component.cfg["update_with_oracle_cut_size"]
        cut = int(random.uniform(size // 2, size * 2)) if size >= 1 else NO_LIMIT
        explorer.read_gold(Gold([explorer.examples[doc] for doc in explorer.trained]))
        network = Network(self.component, explorer.docs)
        if not (walks := explorer.plan_walks(network, cut)):
            return None
        mask, sequences, features, costs, dscores, hidden, which = _explore_with_dropout(
            explorer, network, walks, cut + 1, drop
        )
        loss, worst_cost = (dscores * dscores).sum(), (costs.min(axis=1) * (sequences >= 0)).max()
        least_costs = costs.min(axis=0)  # of each move
        if explorer.unseen is not None:
            dscores[:, np.flatnonzero(explorer.unseen)] = 0
        dhidden, *of_upper = network.backprop_upper(dscores, hidden)
        dhidden *= mask
        loss, worst_cost, least_costs, *of_upper = to_host(loss, worst_cost, least_costs, *of_upper)
        if worst_cost > 0 and explorer.needs_free_move:
            raise ValueError(Errors.E1031)
        model.attrs["unseen_classes"].difference_update(np.flatnonzero(least_costs <= 0))
        network.backprop(dhidden, which, features, *of_upper)
        return float(loss)


class ParserTraining(_Exploring):
    stock = DependencyParser
    needs = NEEDS | {"arc_eager", "arc_eager_oracle", "projectivize"}
    explorer = ParseExplorer

    def obstacle(self) -> str:
        """spaCy's oracle takes such an arc to have any label that is wanted."""
        labels = self.component.moves.labels
        has_blank_arc = any("" in labels.get(PARSE_KINDS[side], ()) for side in "LR")
        return "one of its arcs has no label" if has_blank_arc else super().obstacle()


class RecognizerTraining(_Exploring):
    stock = EntityRecognizer
    needs = NEEDS | {"biluo", "biluo_oracle"}
    explorer = EntityExplorer
