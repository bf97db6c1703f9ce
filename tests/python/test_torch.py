"""layerops.torch among PyTorch's other features, its modules, and the example."""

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

import layerops
import layerops.torch as lt
from layerops._compare.sample import sample_docs
from layerops.torch import nn

ROWS = torch.tensor([[1.0, -2], [-3, 4], [5, -6]])


def test_plain_functions_do_not_cut_the_graph():
    X = ROWS.clone().requires_grad_()
    with pytest.raises(TypeError, match=r"relu: X requires a gradient.*layerops\.torch"):
        layerops.relu(X)
    with pytest.raises(TypeError, match="requires a gradient"):
        lt.relu(X, out=torch.empty(3, 2))
    with torch.no_grad():
        assert_close(layerops.relu(X), ROWS.relu())
    with pytest.raises(TypeError, match="tangent"), torch.autograd.forward_ad.dual_level():
        layerops.relu(torch.autograd.forward_ad.make_dual(ROWS, ROWS))


@pytest.mark.parametrize("module", [layerops, lt])
def test_lists_and_options_do_not_cut_the_graph(module):
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(TypeError, match="A requires a gradient"):
        module.euclidean_distance([x[0], x[1]], ROWS)
    with pytest.raises(TypeError, match="gamma requires a gradient"):
        module.incomplete_cholesky(ROWS, 2, gamma=x[0])
    with pytest.raises(TypeError, match="W is a masked array"):
        module.affine(ROWS, np.ma.array(ROWS.numpy(), mask=ROWS.numpy() < 0))


def test_an_option_has_no_silent_zero_for_a_gradient():
    with pytest.raises(TypeError, match="threshold requires a gradient"):
        torch.func.grad(lambda t: lt.mish(ROWS, t).sum())(torch.tensor(1.0))


def test_a_meta_tensor_does_not_mix_with_real_ones():
    with pytest.raises(TypeError, match="W is on meta, but X is on cpu"):
        nn.Maxout(2, 4, device="meta")(ROWS)
    with pytest.raises(TypeError, match="lengths is on meta"):
        lt.reduce_sum(ROWS, torch.tensor([3], device="meta"))


def test_subclasses():
    class Marked(torch.Tensor):
        pass

    class Weight(torch.nn.Parameter):
        pass

    W = Weight(torch.ones(1, 2))
    Y = lt.affine(ROWS.as_subclass(Marked), W)
    Y.sum().backward()
    assert (type(Y), Y.tolist(), W.grad.tolist()) == (Marked, [[-1], [1], [-1]], [[3, -4]])


def test_ids_of_64_bits_in_a_list():
    embed = nn.HashEmbed(50, 2)
    assert torch.equal(embed([2**63 + 5, 1]), embed(torch.tensor([5 - 2**63, 1])))


def test_compiled_with_a_list_and_none():
    def run(X):
        return lt.mish(lt.reduce_sum(X, [2, 1]), None)

    assert torch.equal(torch.compile(run, fullgraph=True, backend="aot_eager")(ROWS), run(ROWS))


def test_vmap_over_no_samples():
    assert torch.vmap(lambda X: lt.reduce_sum(X, [2, 1]))(torch.ones(0, 3, 4)).shape == (0, 2, 4)


def test_autograd_notices_a_write_over_what_it_saved():
    Y = ROWS.clone().requires_grad_().exp()
    lt.relu(ROWS, out=Y.detach())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        Y.sum().backward()


def test_lists_arrays_and_errors():
    X = ROWS.clone().requires_grad_()
    for lengths in ([2, 1], np.int32([1, 2])[::-1], torch.tensor([2, 1], dtype=torch.int32)):
        assert_close(
            torch.autograd.grad(lt.reduce_mean(X, lengths).sum(), X)[0][:, 0],
            torch.tensor([0.5, 0.5, 1]),
        )
    with pytest.raises(IndexError, match="lengths add up to 4, but X has 3 rows"):
        lt.reduce_sum(X, [4])
    with pytest.raises(TypeError, match="W must be float32 as X is"):
        lt.affine(X, ROWS.double())
    assert lt.reduce_sum(ROWS.to("meta"), [2, 1]).shape == (2, 2)


@pytest.mark.parametrize(
    "run", [lambda f: f, lambda f: torch.compile(f, fullgraph=True, backend="aot_eager")]
)
def test_autocast(run):
    W = torch.ones(4, 2, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        Y = run(lambda X, W: lt.affine(X, W))(ROWS, W)
        normed = run(lambda X, gain: lt.layer_norm(X, gain, gain))(Y, torch.ones(4))
        H = run(lambda X: lt.incomplete_cholesky(X, 2)[0])(Y.detach())
    assert (Y.dtype, normed.dtype, H.dtype) == (torch.bfloat16, torch.float32, torch.float32)
    Y.sum().backward()
    assert_close(W.grad, ROWS.sum(0).expand(4, 2))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_the_profiler_sees_the_call():
    with torch.profiler.profile() as profile:
        lt.mish(ROWS)
    assert "layerops::mish" in {event.name for event in profile.events()}


THREADS_AFTER_A_CALL = """
import glob, torch, layerops.torch
torch.set_num_threads({})
X = torch.empty(1 << 22)
before = len(glob.glob("/proc/self/task/*"))
layerops.torch.relu(X)
names = [open(path).read() for path in glob.glob("/proc/self/task/*/comm")]
print(len(names) > before or torch.get_num_threads() > 1, "layerops\\n" in names)
"""


@pytest.mark.parametrize(("n_threads", "wanted"), [(1, "False False\n"), (3, "True False\n")])
def test_loops_run_on_pytorchs_threads(python, n_threads, wanted):
    assert python("-c", THREADS_AFTER_A_CALL.format(n_threads)).stdout == wanted


OLD_PYTORCH = """
import ctypes, torch
del torch.Tensor.__dlpack_c_exchange_api__
del torch._C._len_torch_dispatch_stack
ctypes.CDLL = lambda path: None
import layerops.torch
X = torch.arange(-2.0, 1 << 20, requires_grad=True)
layerops.torch.relu(X).sum().backward()
print(X.grad[:5].tolist())
"""


def test_without_pytorchs_newer_and_private_hooks(python):
    assert python("-c", OLD_PYTORCH).stdout == "[0.0, 0.0, 0.0, 1.0, 1.0]\n"


def pooled(items):
    return lt.reduce_sum(torch.ones(1 << 18, 4) * items[0], [1 << 18])


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_dataloader_workers(start):
    pooled([1])  # so that the parent's threads are running
    loader = torch.utils.data.DataLoader(
        [1, 2], num_workers=2, collate_fn=pooled, multiprocessing_context=start, timeout=300
    )
    assert [int(batch[0, 0]) for batch in loader] == [1 << 18, 2 << 18]


# ---- Modules ----

STORED_FORMAT = {
    "Maxout(in_features=2, out_features=4, n_pieces=3, bias=True)": (
        lambda **to: nn.Maxout(2, 4, **to),
        {"weight": (4, 3, 2), "bias": (4, 3)},
    ),
    "HashEmbed(10, 4, seed=7)": (lambda **to: nn.HashEmbed(10, 4, 7, **to), {"weight": (10, 4)}),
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
    assert torch.equal(copy.deepcopy(loaded)(X), module(X))
    loaded.reset_parameters()
    assert not torch.equal(loaded(X), module(X))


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


def test_the_tagger_example(python, treebank):
    printed = python(train_tagger.__file__, treebank, "--epochs", 3).stdout
    assert float(printed.split()[-1]) > 0.8
    assert "No such file" in python(train_tagger.__file__, "absent.conllu", check=False).stderr


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_states_are_float32_beside_16_bit_tensors(device):
    half, single = (
        torch.ones(2, 2, dtype=torch.half, device=device),
        torch.ones(2, 2, device=device),
    )
    for autocasts in (False, True):
        with torch.autocast("cpu", torch.half, enabled=autocasts):
            stepped = layerops.torch.adam(half, half, single, single, 0.1)
            saved = layerops.torch.encoder_block(
                half, half[:, None], half[:, :1], *half, for_backward=True
            )
        assert [x.dtype for x in stepped] == [torch.half, torch.float, torch.float]
        assert [x.dtype for x in saved] == [torch.half, torch.int32, torch.half, torch.float]


def test_a_float16_encoder_has_a_gradient_beside_a_constant_row():
    X, ones = torch.tensor([[1, 2], [0, 0]]).half(), torch.ones(3).half()
    W = torch.tensor([[[0, 1]], [[2, 3]], [[1, 9]]]).half().requires_grad_()
    layerops.torch.encoder_block(X, W, 0 * ones[:, None], ones, 0 * ones, eps=1e-12)[
        0, 0
    ].backward()
    assert W.grad[1, 0].tolist() == pytest.approx([-0.0596, -0.119], rel=5e-3)
