"""layerops.torch.nn, and the example that is built from it."""

import copy
import io
import os
from pathlib import Path

import numpy as np
import pytest
import torch
import train_tagger
from plain_tagger import PlainTagger
from torch.testing import assert_close

import layerops.torch
from layerops._compare.sample import sample_docs
from layerops.torch import nn

ROWS = torch.tensor([[1.0, -2], [-3, 4], [5, -6]])
FIRST_RELEASE = Path(__file__).parents[1] / "releases/0.1.0/modules.pt"

STORED_FORMAT = {
    "Maxout(in_features=2, out_features=4, n_pieces=3, bias=True)": (
        lambda **to: nn.Maxout(2, 4, **to),
        {"weight": (4, 3, 2), "bias": (4, 3)},
    ),
    "HashEmbed(10, 4, seed=7)": (
        lambda **to: nn.HashEmbed(10, 4, 7, **to),
        {"weight": (10, 4), "_extra_state": (4,)},
    ),
    "AttentionPool(width=2)": (lambda **to: nn.AttentionPool(2, **to), {"query": (2,)}),
    "width=2, depth=1, window=2, n_pieces=3": (
        lambda **to: nn.MaxoutWindowEncoder(2, 1, 2, **to),
        {
            "layers.0.weight": (2, 3, 10),
            "layers.0.bias": (2, 3),
            "layers.0.gain": (2,),
            "layers.0.shift": (2,),
        },
    ),
}


@pytest.mark.parametrize("text", STORED_FORMAT)
def test_modules_have_pytorchs_habits(text):
    make, shapes = STORED_FORMAT[text]
    module, file = make(dtype=torch.float64), io.BytesIO()
    assert text in repr(module)
    assert {key: value.shape for key, value in module.state_dict().items()} == shapes
    torch.save(module.state_dict(), file)
    loaded = make(device="meta", dtype=torch.float64).to_empty(device="cpu")
    loaded.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    X = torch.arange(3) if "Hash" in text else ROWS.double()
    args = (X, [3]) if "Pool" in text else (X,)
    assert torch.equal(copy.deepcopy(loaded)(*args), module(*args))
    loaded.reset_parameters()
    assert not torch.equal(loaded(*args), module(*args))


def test_modules_without_parameters():
    pools = [
        nn.RaggedPool(mode, allow_empty=True)(ROWS, [2, 0, 1])[:, 1].tolist()
        for mode in ("sum", "mean", "max")
    ]
    assert pools == [[2, 0, -6], [1, 0, -6], [4, 0, -6]]
    assert_close(nn.Mish()(ROWS), torch.nn.functional.mish(ROWS))
    with pytest.raises(ValueError, match="mode must be"):
        nn.RaggedPool("min")


def test_dropout_acts_only_in_training():
    encoder, X = nn.MaxoutWindowEncoder(8, depth=1, dropout=0.25), torch.randn(4000, 8)
    dropped, whole = encoder(X) - X, encoder.eval()(X) - X
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.02)
    assert_close(dropped[dropped != 0], whole[dropped != 0] / 0.75)


def test_attention_pool():
    pool, X = nn.AttentionPool(2), ROWS.clone().requires_grad_()
    got = pool(X, [2, 0, 1])
    wanted = torch.stack([(rows @ pool.query).softmax(0) @ rows for rows in X.split([2, 0, 1])])
    assert_close(got, wanted)
    assert_close(*(torch.autograd.grad(Y.sin().sum(), (X, pool.query)) for Y in (got, wanted)))


# ---- HashEmbed ----


@pytest.mark.parametrize("cast", [lambda x: x, torch.Tensor.bfloat16])
def test_a_checkpoint_has_the_seed(cast):
    saved, loaded = (torch.nn.Sequential(nn.HashEmbed(20, 8, seed)) for seed in (2**32 - 3, 1))
    saved[0].weight.data = cast(saved[0].weight.data).float()
    loaded.load_state_dict({key: cast(x) for key, x in saved.state_dict().items()})
    assert loaded[0].seed == 2**32 - 3
    assert torch.equal(loaded(torch.arange(9)), saved(torch.arange(9)))


def test_a_checkpoint_of_the_first_release_keeps_the_modules_seed():
    pickled, state, inputs, wanted = torch.load(FIRST_RELEASE, weights_only=False)[3]
    for module in pickled, copy.deepcopy(pickled), nn.HashEmbed(20, 4, seed=3):
        module.load_state_dict(state, strict=True)
        assert_close(module(*inputs), wanted)
    assert list(state) == ["weight"]


def test_a_sparse_gradient():
    dense, sparse = nn.HashEmbed(50, 3, 7), nn.HashEmbed(50, 3, sparse=True)
    sparse.load_state_dict(dense.state_dict())
    results = [embed([[5, 2**40], [5, -1]]) for embed in (dense, sparse)]
    assert_close(*results)
    sum(results).sin().sum().backward()
    assert sparse.weight.grad.is_sparse
    assert_close(sparse.weight.grad.to_dense(), dense.weight.grad)
    torch.optim.SparseAdam(sparse.parameters()).step()
    assert torch.equal((sparse.weight != dense.weight).any(1), dense.weight.grad.any(1))


# ---- Padded and nested batches ----

LENGTHS = [3, 0, 4, 1]
every_module = pytest.mark.parametrize(
    "make",
    [
        lambda: nn.RaggedPool("mean"),
        lambda: nn.RaggedPool("max", allow_empty=True),
        lambda: nn.AttentionPool(2),
        lambda: nn.MaxoutWindowEncoder(2, depth=2),
    ],
)


def padded(rows, padding):
    return torch.nn.utils.rnn.pad_sequence(rows.split(LENGTHS), True, padding)


@every_module
@pytest.mark.parametrize("form", ["padded", "compiled", "nested", "narrowed"])
def test_other_forms_of_a_batch(make, form):
    module, rows, lengths = make(), torch.randn(8, 2, requires_grad=True), torch.tensor(LENGTHS)
    wanted = module(rows, lengths)
    is_encoder = len(wanted) == len(rows)
    if form in ("padded", "compiled"):
        run = torch.compile(module, backend="aot_eager") if form == "compiled" else module
        got = run(padded(rows, torch.nan), LENGTHS if form == "compiled" else np.uint64(LENGTHS))
        wanted = padded(wanted, 0) if is_encoder else wanted
    else:
        X = torch.nested.nested_tensor_from_jagged(rows, torch.tensor([0, 3, 3, 7, 8]))
        if form == "narrowed":
            values = padded(rows, torch.nan).flatten(0, 1)
            X = torch.nested.nested_tensor_from_jagged(values, 4 * torch.arange(5), lengths)
        got = module(X)
        if is_encoder:
            assert got.shape == X.shape
            got = got.values()
            wanted = padded(wanted, 0).flatten(0, 1) if form == "narrowed" else wanted
    assert_close(got, wanted)
    assert_close(*(torch.autograd.grad(Y.sin().sum(), rows) for Y in (got, wanted)))


@every_module
@pytest.mark.parametrize(
    ("lengths", "error"),
    [([5, 3], IndexError), ([-1, 3], ValueError), ([2], ValueError), ([1.0, 2.0], TypeError)],
)
def test_bad_lengths_for_a_padded_batch(make, lengths, error):
    with pytest.raises(error, match="lengths"):
        make()(torch.ones(2, 4, 2), lengths)


# ---- The example ----


@pytest.fixture
def treebank(tmp_path):
    if path := os.environ.get("LAYEROPS_TREEBANK"):
        return Path(path)
    lines = [
        f"{word.i + 1}\t{word}\t_\t{word.tag_}\r\n" for doc in sample_docs(600, 1) for word in doc
    ]
    (tmp_path / "sample.conllu").write_text("".join(lines), encoding="utf-8-sig")
    return tmp_path / "sample.conllu"


def losses_of(kind, treebank, dtype, n_steps, prepare=lambda model: model):
    batches, _, n_tags = train_tagger.read_corpus(treebank)
    torch.manual_seed(0)
    model = kind(n_tags).to(dtype)
    run, optimizer = prepare(model), train_tagger.make_optimizer(model)
    return [
        train_tagger.train_step(run, optimizer, batches[i % len(batches)]) for i in range(n_steps)
    ]


def test_the_taggers_loss_follows_plain_pytorchs(treebank):
    ours, plain = (
        losses_of(kind, treebank, torch.float64, 20) for kind in (train_tagger.Tagger, PlainTagger)
    )
    assert ours == pytest.approx(plain, rel=1e-8)
    assert ours[-1] < ours[0] / 2


@pytest.mark.thorough
def test_the_tagger_compiles_whole(treebank):
    compiled = losses_of(
        train_tagger.Tagger,
        treebank,
        torch.float32,
        3,
        lambda model: torch.compile(model, fullgraph=True, dynamic=True),
    )
    assert compiled == pytest.approx(
        losses_of(train_tagger.Tagger, treebank, torch.float32, 3), rel=1e-4
    )


@pytest.mark.thorough
def test_the_tagger_example(python, treebank):
    printed = python(train_tagger.__file__, treebank, "--epochs", 3).stdout
    assert float(printed.split()[-1]) > 0.8
    assert "No such file" in python(train_tagger.__file__, "absent.conllu", check=False).stderr


@pytest.mark.parametrize(
    "make", [lambda: nn.Mish(True), lambda: nn.Mish(False), lambda: nn.Maxout(4, 3, True)]
)
def test_pytorchs_flags_are_not_taken_for_numbers(make):
    with pytest.raises(TypeError, match="must be a number, but is"):
        make()


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_nor_are_they_in_a_function(device):
    with pytest.raises(TypeError, match="mish: threshold cannot be True"):
        layerops.torch.mish(torch.ones(2, device=device), True)
