"""layerops.torch.nn, and the example that is built from it."""

import copy
import io
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
import train_tagger
from plain_tagger import PlainTagger
from torch.func import functional_call, grad, stack_module_state, vmap
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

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


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("form", ["eager", pytest.param("compiled", marks=pytest.mark.thorough)])
def test_a_functional_call_takes_a_state_dict_with_its_seed(sparse, form):
    model, other = (torch.nn.Sequential(nn.HashEmbed(20, 3, i, sparse=sparse)) for i in (1, 2**31))
    ids, before = torch.arange(6).view(2, 3), model(torch.arange(6))

    def call(state):
        return functional_call(model, state, ids, strict=True)

    call = torch.compile(call, backend="aot_eager", fullgraph=True) if form == "compiled" else call
    for source in model, other:
        assert_close(call(source.state_dict()), source(ids))
        got, wanted = call(source.state_dict(keep_vars=True)), source(ids)
        assert_close(*(torch.autograd.grad(Y.sum(), source[0].weight) for Y in (got, wanted)))
    assert torch.equal(model(torch.arange(6)), before)


def test_each_member_of_an_ensemble_has_its_seed():
    members, ids = [nn.HashEmbed(20, 3, seed) for seed in (4, 5, 6)], [7, 2**40]
    base = copy.deepcopy(members[0]).to("meta")
    got = vmap(lambda *state: functional_call(base, state, (ids,)))(*stack_module_state(members))
    assert_close(got, torch.stack([member(ids) for member in members]))


def test_the_seed_survives_moves_and_can_be_set():
    embed, ids = nn.HashEmbed(20, 3, 9, device="meta").to_empty(device="cpu"), torch.arange(5)
    embed.reset_parameters()
    for seed in 9, 10:
        wanted = layerops.torch.hash_embed(embed.weight, ids, seed)
        buffers = {name: x.clone() for name, x in embed.named_buffers()}
        assert torch.equal(embed(ids), wanted)
        assert torch.equal(functional_call(embed, buffers, ids), wanted)
        embed.seed = 10
    with pytest.raises(ValueError, match="seed must be at least 0"):
        embed.seed = -1


@pytest.mark.parametrize("strict", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_an_exported_embedding_has_a_constant_seed(strict):
    embed, ids = nn.HashEmbed(20, 3, 9), torch.arange(5)
    program = torch.export.export(embed, (ids,), strict=strict)
    assert torch.equal(program.module()(ids), embed(ids))
    assert "layerops.hash_embed" in str(program.graph)


def test_an_exported_embedding_refuses_another_seed():
    class Stateless(torch.nn.Module):
        def forward(self, state):
            return functional_call(embed, state, torch.arange(5))

    embed = nn.HashEmbed(20, 3, 9)
    program = torch.export.export(Stateless(), (dict(embed.state_dict()),), strict=False).module()
    with pytest.raises(RuntimeError, match="exported with the seed 9"):
        program(dict(nn.HashEmbed(20, 3, 8).state_dict()))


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


def jagged(rows, has_gaps):
    if not has_gaps:
        return torch.nested.nested_tensor_from_jagged(rows, torch.tensor([0, 3, 3, 7, 8]))
    values = padded(rows, torch.nan if rows.is_floating_point() else 0).flatten(0, 1)
    offsets = 4 * torch.arange(5)
    return torch.nested.nested_tensor_from_jagged(values, offsets, torch.tensor(LENGTHS))


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("inner", [(), (3,)])
@pytest.mark.parametrize("name", ["Maxout", "Mish", "HashEmbed"])
def test_the_layers_of_single_rows_take_jagged_tensors(name, inner, has_gaps):
    module = getattr(nn, name)(*{"Maxout": (2, 5), "Mish": (), "HashEmbed": (20, 5)}[name])
    rows = torch.randn(8, *inner, 2, requires_grad=True)
    leaves = [*module.parameters(), *[rows] * (name != "HashEmbed")]
    rows = torch.randint(99, (8, *inner)) if name == "HashEmbed" else rows
    X, wanted = jagged(rows, has_gaps), module(rows)
    Y = module(X)
    assert Y.shape == (*X.shape[:2], *wanted.shape[1:])
    got = torch.cat(Y.unbind())
    assert_close(got, wanted)
    assert_close(*(torch.autograd.grad(Y.sin().sum(), leaves) for Y in (got, wanted)))


def test_a_jagged_axis_in_another_place():
    X = jagged(torch.randn(8, 3, 2), False)
    for module in nn.Mish(), nn.Maxout(2, 5):
        assert_close(module(X.transpose(1, 2)).transpose(1, 2).values(), module(X).values())
    with pytest.raises(ValueError, match="last axis of X must not be jagged"):
        nn.Maxout(8, 5)(jagged(torch.randn(8, 3), False).transpose(1, 2))
    with pytest.raises(ValueError, match=r"\[sequences, rows, width\]"):
        nn.RaggedPool()(jagged(torch.randn(8, 8), False).transpose(1, 2))


class Classifier(torch.nn.Module):
    def __init__(self, pool, dropout=0.0):
        super().__init__()
        self.embed = torch.nn.Sequential(nn.HashEmbed(20, 3, 7), nn.Maxout(3, 2), nn.Mish())
        self.encode, self.pool = nn.MaxoutWindowEncoder(2, depth=2, dropout=dropout), pool

    def forward(self, ids, lengths=None):
        return layerops.torch.mish(self.pool(self.encode(self.embed(ids), lengths), lengths))


@pytest.mark.parametrize("form", ["eager", pytest.param("compiled", marks=pytest.mark.thorough)])
def test_a_whole_model_on_jagged_ids(form):
    model, ids = Classifier(nn.AttentionPool(2)), torch.randint(99, (8,))
    run = torch.compile(model, backend="aot_eager", fullgraph=True) if form == "compiled" else model
    assert_close(run(jagged(ids, False)), model(ids, LENGTHS))


@pytest.mark.parametrize("pool", ["sum", "mean", "max", "attention"])
@pytest.mark.parametrize("as_batch", [False, True])
def test_gradients_for_each_padded_sample(pool, as_batch):
    model = Classifier(nn.AttentionPool(2) if pool == "attention" else nn.RaggedPool(pool)).double()
    ids, lengths = torch.randint(99, (3, 4)), torch.tensor([4, 1 if pool == "max" else 0, 2])
    state, weights = model.state_dict(), dict(model.named_parameters())

    def loss(weights, *sample):
        sample = tuple(x[None] for x in sample) if as_batch else sample
        return functional_call(model, state | weights, sample, strict=True).sin().sum()

    got = vmap(grad(loss), (None, 0, 0))(weights, ids, lengths)
    for i, length in enumerate(lengths.tolist()):
        alone = model(ids[i, :length], [length]).sin().sum()
        assert_close([x[i] for x in got.values()], torch.autograd.grad(alone, [*weights.values()]))


@every_module
def test_vmap_over_a_padded_batch(make):
    module, X, lengths = make(), padded(torch.randn(8, 2), torch.nan), torch.tensor(LENGTHS)
    wanted = module(X, lengths)
    assert_close(vmap(module)(X, lengths), wanted)
    assert_close(vmap(module)(X.view(2, 2, 4, 2), lengths.view(2, 2)).flatten(0, 1), wanted)
    assert_close(module(X[0], lengths[0]), wanted[0])
    for bad, error in (5, IndexError), (-1, ValueError), (1.0, TypeError):
        with pytest.raises(error, match="lengths"):
            vmap(module)(X, torch.tensor([bad, 0, 1, 1]))


# ---- PyTorch's tools ----


def test_a_traced_model_keeps_its_modules():
    model, other = (Classifier(nn.RaggedPool(), dropout=0.5) for _ in range(2))
    other.embed[0].seed = 8
    traced = pickle.loads(pickle.dumps(torch.fx.symbolic_trace(model)))
    traced.load_state_dict(other.state_dict())
    ids = torch.randint(99, (8,))
    assert not torch.equal(traced(ids, LENGTHS), traced(ids, LENGTHS))
    for inputs in (ids, LENGTHS), (padded(ids, 0), LENGTHS), (jagged(ids, False),):
        assert torch.equal(traced.eval()(*inputs), other.eval()(*inputs))


@pytest.mark.parametrize(
    ("make", "inputs"),
    [
        (lambda: nn.Maxout(2, 4), (ROWS,)),
        (nn.Mish, (ROWS,)),
        (lambda: nn.HashEmbed(9, 2, 3, sparse=True), (torch.arange(4),)),
        (lambda: nn.RaggedPool("max"), (ROWS, [2, 1])),
        (lambda: nn.AttentionPool(2), (ROWS[None], [2])),
        (lambda: nn.MaxoutWindowEncoder(2, 2, dropout=0.5), (ROWS[None], [2])),
    ],
)
def test_each_module_can_be_traced_alone(make, inputs):
    module, results = make(), []
    for run in module, torch.fx.symbolic_trace(module):
        torch.manual_seed(0)
        results.append(run(*inputs))
    assert torch.equal(*results)


def flops(function, *inputs):
    with FlopCounterMode(display=False) as counter:
        Y = function(*inputs)
        forward = counter.get_total_flops()
        if Y.requires_grad:
            Y.sum().backward()
    return forward, counter.get_total_flops()


def test_flops_are_those_of_pytorchs_own_layers():
    X, lt = torch.randn(2, 5, 4, requires_grad=True), layerops.torch
    assert flops(nn.Maxout(4, 6, 3), X) == flops(torch.nn.Linear(4, 18), X) == (1440, 4320)
    convolve = torch.nn.Conv1d(4, 4 * 3, 3, padding=1)
    one_block = flops(convolve, X.mT)
    assert flops(nn.MaxoutWindowEncoder(4, depth=2), X) == tuple(2 * n for n in one_block)
    assert flops(lt.gemm, X[0], X[1, :3], False, True) == flops(torch.mm, X[0], X[1, :3].T)
    assert flops(lt.gemm, X[0], X[1], True) == flops(torch.mm, X[0].T, X[1])

    rows, block = torch.ones(10, 4), [x.detach() for x in nn.MaxoutWindowEncoder(4, 1).parameters()]
    assert flops(lt.winograd_encoder_block, rows, *block, [5, 5])[0] == one_block[0]
    assert flops(lambda: lt.winograd_training_block(rows, *block)[0])[0] == one_block[0]
    assert flops(lt.maxout_window_encoder, rows, [5, 5], *block * 2)[0] == 2 * one_block[0]
    ids, seeds = torch.ones(10, 3).long(), [1, 2, 3]
    assert flops(lt.multi_hash_embed, *block, ids, seeds, *[rows] * 3)[0] == one_block[0]


def test_sequences_that_overlap_are_pooled_and_else_refused():
    rows = torch.randn(9, 4)
    X = torch.nested.nested_tensor_from_jagged(rows, torch.tensor([0, 2, 9]), torch.tensor([5, 4]))
    wanted = torch.stack([rows[:5].sum(0), rows[2:6].sum(0)])
    assert_close(nn.RaggedPool("sum")(X), wanted)
    for module in nn.MaxoutWindowEncoder(4, 1), nn.Maxout(4, 3), nn.Mish():
        with pytest.raises(ValueError, match="must not overlap"):
            module(X)
        assert_close(module(X.contiguous()).unbind()[1], module(rows[2:6]))


def test_averaging_the_buffers_keeps_the_seed():
    module, ids, swa = nn.HashEmbed(50, 4, seed=7), torch.arange(6), torch.optim.swa_utils
    average = swa.AveragedModel(
        module, use_buffers=True, multi_avg_fn=swa.get_ema_multi_avg_fn(0.9)
    )
    for _ in range(30):
        average.update_parameters(module)
    buffers = {name: each.clone() for name, each in average.module.named_buffers()}
    assert_close(functional_call(module, buffers, ids), module(ids))


COUNTING_LATER = """
import sys, torch, layerops.torch
assert "torch.utils.flop_counter" not in sys.modules
from torch.utils.flop_counter import flop_registry
print(torch.ops.layerops.affine in flop_registry)
"""


def test_the_flop_counter_may_be_imported_later(python):
    assert python("-c", COUNTING_LATER).stdout == "True\n"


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
