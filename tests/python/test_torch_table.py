"""What holds for every entry as a PyTorch function, found by walking the table."""

import inspect

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close
from torch_samples import (
    FORWARD_OF,
    SAMPLES,
    TABLE,
    as_tuple,
    differentiable,
    float_names,
    floats,
    sample,
)

import layerops.torch

every_entry = pytest.mark.parametrize("name", TABLE)
every_pair = pytest.mark.parametrize("name", FORWARD_OF.values())


def ours(name):
    return getattr(layerops.torch, name)


def assert_same(got, wanted):
    assert_close(as_tuple(got), as_tuple(wanted), check_dtype=False, rtol=1e-10, atol=1e-10)


def over(function, args, names):
    """The first result as a function of the named inputs, and those as leaves."""

    def first(*values):
        return as_tuple(function(**args | dict(zip(names, values, strict=True))))[0]

    return first, tuple(args[key].clone().requires_grad_() for key in names)


def along_symmetric(name, function):
    """A factor's gradient is symmetric, so finite differences must be too."""
    return (
        (lambda A: function((A + A.mT) / 2)) if name in ("cholesky", "try_cholesky") else function
    )


def gradients(function, leaves):
    return torch.autograd.grad(function(*leaves).sin().sum(), leaves)


@every_entry
def test_it_equals_plain_pytorch(name):
    args, plain = sample(name)
    assert_same(ours(name)(**args), plain(**args))
    assert inspect.signature(ours(name)) == inspect.signature(getattr(layerops, name))


@pytest.mark.parametrize("name", ["mish", "affine", "reduce_sum", "gather_add", "seq2col"])
def test_an_entry_needs_no_sample_of_its_own(name, monkeypatch):
    monkeypatch.delitem(SAMPLES, name)
    assert gradcheck(*over(ours(name), sample(name)[0], differentiable(name)))
    test_it_equals_plain_pytorch(f"{name}_backward")


@every_entry
@pytest.mark.sampled(20)
def test_opcheck(name):
    args, _ = sample(name)
    for key in differentiable(name):
        args[key].requires_grad_()
    torch.library.opcheck(getattr(torch.ops.layerops, name).default, (), args)


@every_pair
def test_gradcheck(name):
    args, plain = sample(name)
    function, leaves = over(ours(name), args, differentiable(name))
    assert gradcheck(along_symmetric(name, function), leaves, check_batched_grad=False)
    assert_same(gradients(function, leaves), gradients(*over(plain, args, differentiable(name))))


@every_entry
@pytest.mark.parametrize("check", ["first", "second", "forward"])
@pytest.mark.thorough
def test_a_derivative_is_right_or_raises(name, check):
    args, _ = sample(name)
    if name == "relu_backward":
        args["Y"] = args["Y"] - 1e-3  # off the step, where finite differences mean nothing
    refusals = []
    for key in float_names(name, args):
        function, leaves = over(ours(name), args, [key])
        function = along_symmetric(name, function)
        if not function(*leaves).is_floating_point():
            continue
        try:
            if check == "second":
                assert gradgradcheck(function, leaves, check_fwd_over_rev=True)
            else:
                assert gradcheck(function, leaves, check_forward_ad=check == "forward")
        except RuntimeError as error:
            refusals.append(str(error))
    assert all("derivative" in message and "layerops.torch." in message for message in refusals), (
        refusals
    )
    is_differentiable = name in FORWARD_OF or TABLE[name].backward
    assert not is_differentiable or all(message.endswith("for mask") for message in refusals)


@every_entry
@pytest.mark.sampled(8)
def test_compiled_once_for_all_sizes(name):
    torch.compiler.reset()
    function = ours(name)
    compiled = torch.compile(
        lambda **args: function(**args), fullgraph=True, dynamic=True, backend="aot_eager"
    )
    for n, stance in [(11, "default"), (13, "fail_on_recompile")]:
        args, plain = sample(name, n)
        with torch.compiler.set_stance(stance):
            if names := differentiable(name):
                assert_same(
                    gradients(*over(compiled, args, names)), gradients(*over(plain, args, names))
                )
            else:
                assert_same(compiled(**args), plain(**args))


@every_entry
@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.sampled(12)
def test_exported(name, strict):
    args, plain = sample(name)
    tensors = {key: value for key, value in args.items() if torch.is_tensor(value)}

    class Model(torch.nn.Module):
        def forward(self, tensors):
            return function(**{**args, **tensors})

    function = ours(name)
    program = torch.export.export(Model(), (tensors,), strict=strict)
    assert f"layerops.{name}" in str(program.graph)
    assert_same(program.module()(tensors), plain(**args))


@every_entry
def test_vmap(name):
    args, _ = sample(name)
    function, (leaf,) = over(ours(name), args, float_names(name, args)[:1])
    stacked = torch.stack([leaf, 2 * leaf, 3 * leaf], -1).detach()
    assert_same(
        torch.vmap(function, -1)(stacked), torch.stack([function(x) for x in stacked.unbind(-1)])
    )


@every_pair
def test_gradients_for_each_sample(name):
    args, plain = sample(name)
    (function, (leaf,)), (twin, _) = (
        over(f, args, differentiable(name)[:1]) for f in (ours(name), plain)
    )
    stacked = torch.stack([leaf, 2 * leaf]).detach()
    got = torch.vmap(torch.func.grad(lambda x: function(x).sin().sum()))(stacked)
    assert_same(
        got, torch.stack([gradients(twin, [x.requires_grad_()])[0] for x in stacked.clone()])
    )


@every_pair
@pytest.mark.parametrize("outer", ["jacfwd", "jacrev"])
@pytest.mark.parametrize("inner", ["jacfwd", "jacrev"])
@pytest.mark.sampled(20)
def test_hessians(name, outer, inner):
    args, plain = sample(name, 2)
    (function, (leaf,)), (twin, _) = (
        over(f, args, differentiable(name)[:1]) for f in (ours(name), plain)
    )
    function, twin = along_symmetric(name, function), along_symmetric(name, twin)
    gradient = getattr(torch.func, inner)(lambda x: function(x + x.sin() / 9).sin().sum())
    assert_same(
        getattr(torch.func, outer)(gradient)(leaf.detach()),
        torch.autograd.functional.hessian(lambda x: twin(x + x.sin() / 9).sin().sum(), leaf),
    )


LAYOUTS = {
    "negated": lambda x: torch.complex(x, -x).conj().imag,
    "transposed": lambda x: x.transpose(0, -1).contiguous().transpose(0, -1),
    "sliced": lambda x: torch.stack([x, x], -1)[..., 1],
}


@every_entry
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(name, layout):
    args, _ = sample(name)
    views = {key: LAYOUTS[layout](args[key]) for key in float_names(name, args)}
    assert layout != "negated" or all(view.is_neg() for view in views.values())
    with torch.inference_mode():
        assert_same(ours(name)(**args | views), ours(name)(**args))


@every_pair
def test_an_expanded_gradient(name):
    args, plain = sample(name)
    (function, leaves), (twin, _) = (
        over(f, args, differentiable(name)) for f in (ours(name), plain)
    )
    assert_same(
        torch.autograd.grad(function(*leaves).sum(), leaves),
        torch.autograd.grad(twin(*leaves).sum(), leaves),
    )


@pytest.mark.parametrize("name", [name for name in TABLE if "reduce_max" not in name])
def test_empty_tensors(name):
    args, plain = sample(name, 0)
    wanted = [x.nan_to_num() for x in as_tuple(plain(**args))]  # PyTorch's mean of nothing is NaN
    assert_same(ours(name)(**args), tuple(wanted))
    if names := differentiable(name):
        function, leaves = over(ours(name), args, names)
        assert [x.shape for x in gradients(function, leaves)] == [x.shape for x in leaves]


def test_vmap_over_vectors():
    T, B = sample("cholesky_solve", 3)[0]["L"], floats(3, 3)
    assert_same(
        torch.vmap(layerops.torch.cholesky_solve)(T, B),
        layerops.torch.cholesky_solve(T, B[..., None])[..., 0],
    )


@pytest.mark.parametrize("shapes", [[(3,), (3,)], [(3,), (4, 3)], [(4, 3), (3,)]])
def test_compiled_without_an_axis(shapes):
    torch.compiler.reset()
    function, leaves = (
        layerops.torch.euclidean_distance,
        [floats(*shape).requires_grad_() for shape in shapes],
    )
    compiled = torch.compile(lambda A, B: function(A, B), fullgraph=True, backend="aot_eager")
    assert_same(gradients(compiled, leaves), gradients(lambda A, B: (A - B).norm(dim=-1), leaves))


def test_an_expanded_input():
    X = floats(1, 3).expand(4, 3)
    assert_same(layerops.torch.reduce_sum(X, [3, 1]), torch.stack([3 * X[0], X[0]]))
