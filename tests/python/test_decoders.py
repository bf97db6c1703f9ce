"""What the _decode, _explore and _learn ops refuse, on every device."""

import numpy as np
import pytest

BEGIN, IN, LAST, UNIT, OUT = 1, 2, 3, 4, 5
INSIDE, START = 1, 3
PARSE_KINDS, ENTITY_KINDS = [0, 1, 2, 3, 4], [BEGIN, IN, LAST, UNIT, OUT]
LABELS = [1, 1, 1, 1, 0]


def network(n_tokens, dtype=np.float32):
    """One feature, and one hidden unit of two pieces, for five moves."""
    shapes = {"X": (n_tokens, 1), "W": (1, 1, 2, 1), "b": (1, 2), "padding": (1, 1, 2)}
    shapes |= {"move_W": (5, 1), "move_b": (5,)}
    return {name: np.ones(shape, dtype) for name, shape in shapes.items()}


def explore(lo, op, net, kinds, *gold):
    X, W, *upper_layers = net.values()
    with np.errstate(all="ignore"):
        first = [X, W] if op.endswith("_learn") else [X[:, :, None, None] * W[..., 0]]
    n, mask = len(X), np.ones((4 * len(X), 1), X.dtype)
    return getattr(lo, op)(
        *first, *upper_layers, mask, np.arange(n), [n], [0], 4 * n, kinds, LABELS, *gold
    )


def explore_trees(lo, net, heads=(0, 0, 1), op="arc_eager_explore"):
    unknown = [0] * len(heads)
    return explore(lo, op, net, PARSE_KINDS, list(heads), unknown, unknown)


def explore_entities(lo, net, kinds=(BEGIN, LAST, OUT), labels=(1, 1, 0), op="biluo_explore"):
    return explore(lo, op, net, ENTITY_KINDS, list(kinds), list(labels))


RUNS = {
    "arc_eager_decode": lambda lo, net: lo.arc_eager_decode(*net.values(), PARSE_KINDS),
    "biluo_decode": lambda lo, net: lo.biluo_decode(*net.values(), ENTITY_KINDS, LABELS),
    "arc_eager_explore": explore_trees,
    "biluo_explore": explore_entities,
    "arc_eager_learn": lambda lo, net: explore_trees(lo, net, op="arc_eager_learn"),
    "biluo_learn": lambda lo, net: explore_entities(lo, net, op="biluo_learn"),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("op", RUNS)
def test_scores_must_be_finite(lo, op, dtype):
    net, huge = network(3, dtype), np.finfo(dtype).max
    RUNS[op](lo, net)
    for damage in [
        {"X": huge, "W": [[2], [2]]},
        {"X": huge, "W": [[-2], [0]]},  # the maximum would hide this overflow
        {"b": [0, np.nan]},
        {"move_W": huge},
        {"move_b": [0, 0, 0, np.nan, 0]},
        {"move_b": [0, 0, 0, -np.inf, 0]},
    ]:
        damaged = {name: np.full_like(x, damage.get(name, x)) for name, x in net.items()}
        with pytest.raises(ValueError, match=f"^{op}: the scores are not finite"):
            RUNS[op](lo, damaged)


@pytest.mark.parametrize("heads", [[7, 7], [1, 0], [0, 2], [0, 2, 3, 1]])
def test_gold_heads_must_form_trees(lo, heads):
    with pytest.raises(ValueError, match="gold_heads must form trees"):
        explore_trees(lo, network(len(heads)), heads)


@pytest.mark.parametrize(
    ("kinds", "labels"),
    [
        ([OUT, LAST], [0, 1]),
        ([BEGIN, OUT], [1, 0]),
        ([OUT, BEGIN], [0, 1]),
        ([BEGIN, LAST], [1, 2]),
    ],
)
def test_gold_moves_must_form_entities(lo, kinds, labels):
    with pytest.raises(ValueError, match="must form whole entities"):
        explore_entities(lo, network(2), kinds, labels)


@pytest.mark.parametrize("place", range(3))
def test_a_preset_inside_on_a_space_never_lacks_its_start(lo, place):
    here = (np.arange(3) == place).astype(np.int32)
    presets = {"is_space": here, "preset_iob": INSIDE * here, "preset_types": here}
    iob, types = lo.biluo_decode(*network(3).values(), ENTITY_KINDS, LABELS, **presets)[:2]
    for i in np.flatnonzero(iob == INSIDE):
        assert i > 0
        assert iob[i - 1] in (INSIDE, START)
        assert types[i - 1] == types[i]
    assert types[place] == 1
