"""layerops.torch among PyTorch's other features."""

import pickle

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch_samples import definite, floats

import layerops
import layerops.torch as lt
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


@pytest.mark.parametrize(
    ("n_threads", "wanted"), [(1, "False False\n"), (3, f"True {torch.__version__ < '2.10'}\n")]
)
@pytest.mark.thorough
def test_loops_run_on_pytorchs_threads(python, n_threads, wanted):
    assert python("-c", THREADS_AFTER_A_CALL.format(n_threads)).stdout == wanted


OLD_PYTORCH = """
import ctypes, torch
torch.Tensor.__dlpack_c_exchange_api__ = None
del torch._C._len_torch_dispatch_stack
ctypes.CDLL = lambda path: None
import layerops.torch
X = torch.arange(-2.0, 1 << 20, requires_grad=True)
layerops.torch.relu(X).sum().backward()
print(X.grad[:5].tolist())
"""


@pytest.mark.thorough
def test_without_pytorchs_newer_and_private_hooks(python):
    assert python("-c", OLD_PYTORCH).stdout == "[0.0, 0.0, 0.0, 1.0, 1.0]\n"


def pooled(items):
    return lt.reduce_sum(torch.ones(1 << 18, 4) * items[0], [1 << 18])


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.thorough
def test_dataloader_workers(start):
    pooled([1])  # so that the parent's threads are running
    loader = torch.utils.data.DataLoader(
        [1, 2], num_workers=2, collate_fn=pooled, multiprocessing_context=start, timeout=300
    )
    assert [int(batch[0, 0]) for batch in loader] == [1 << 18, 2 << 18]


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


# ---- Like built-in ops ----


@pytest.mark.parametrize("kind", [torch.linalg.LinAlgError, np.linalg.LinAlgError])
def test_a_linear_algebra_error_is_both_libraries(kind):
    with pytest.raises(kind, match="not positive definite") as caught:
        lt.cholesky(-torch.eye(2))
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), kind)


@pytest.mark.parametrize("records", [False, True])
@pytest.mark.thorough
def test_compiled_code_keeps_the_check_of_an_unused_result(records):
    def run(A):
        lt.cholesky(A)
        return A.sin()

    compiled = torch.compile(run, fullgraph=True)
    assert_close(compiled(torch.eye(2, requires_grad=records)), torch.eye(2).sin())
    with pytest.raises(torch.linalg.LinAlgError):
        compiled((-torch.eye(2)).requires_grad_(records))


@pytest.mark.parametrize("kind", [float, torch.tensor])
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
@pytest.mark.thorough
def test_a_new_learning_rate_does_not_recompile(kind, backend):
    def step(W, rate):
        return lt.adam(W, W, 0 * W, 0 * W, rate)[0]

    torch.compiler.reset()
    compiled, W = torch.compile(step, fullgraph=True, backend=backend), floats(5)
    for i in range(12):
        with torch.compiler.set_stance("default" if i < 2 else "fail_on_recompile"):
            rate = kind(0.1 * 0.9**i)
            assert torch.equal(compiled(W, rate), step(W, float(rate)))


def calls_kept_out_of_cuda_graphs(function, *inputs):
    graph = make_fx(function)(*inputs).graph
    ops = [node.target for node in graph.nodes if str(node.target).startswith("layerops.")]
    return [torch.Tag.cudagraph_unsafe in op.tags for op in ops]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_no_cuda_graph_keeps_lengths_from_the_cpu(device):
    def there_and_back(X, lengths):
        return lt.reduce_sum_backward(lt.reduce_sum(X, lengths), lengths, 5)

    with FakeTensorMode():
        inputs = torch.empty(5, 3, device="cuda"), torch.empty(2, dtype=torch.int64, device=device)
        assert calls_kept_out_of_cuda_graphs(there_and_back, *inputs) == [device == "cpu"] * 2


def test_no_cuda_graph_keeps_an_option_that_changes():
    with FakeTensorMode():
        X, threshold = torch.empty(5, device="cuda"), torch.empty(())
        assert calls_kept_out_of_cuda_graphs(lambda X, t: lt.mish(X, t), X, threshold) == [True]
        assert calls_kept_out_of_cuda_graphs(lambda X: lt.mish(X, 2.0), X) == [False]


def test_an_option_in_a_tensor_is_the_forwards_in_the_backward():
    X, threshold = ROWS.clone().requires_grad_(), torch.tensor(2.0)
    wanted = torch.autograd.grad(lt.mish(X, 2.0).sum(), X)
    assert_close(torch.autograd.grad(lt.mish(X, threshold).sum(), X), wanted)
    Y = lt.mish(X, threshold)
    threshold += 9
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        Y.sum().backward()


@pytest.mark.parametrize("name", ["cholesky", "cholesky_solve", "euclidean_distance"])
def test_autocast_keeps_sensitive_ops_in_float32(name):
    A = definite(1)[0].bfloat16()
    args = (A,) if name == "cholesky" else (A, A + 1)
    with torch.autocast("cpu", torch.bfloat16):
        got = getattr(lt, name)(*args)
    assert_close(got, getattr(lt, name)(*[x.float() for x in args]), rtol=0, atol=0)


def test_a_negated_view_is_recorded():
    X = torch.complex(ROWS, ROWS).requires_grad_()
    lt.mish(X.conj().imag).sum().backward()
    assert_close(X.grad.imag, -layerops.mish_backward(torch.ones(3, 2), -ROWS))


def check_every_derivative(function, *values):
    leaves = [x.requires_grad_() for x in values]
    assert gradcheck(function, leaves, check_forward_ad=True, fast_mode=True)
    assert gradgradcheck(function, leaves, check_fwd_over_rev=True, fast_mode=True)
    torch.compiler.reset()
    compiled = torch.compile(lambda *xs: function(*xs), fullgraph=True, backend="aot_eager")
    got, wanted = (
        torch.autograd.grad(f(*leaves).sin().sum(), leaves) for f in (compiled, function)
    )
    assert_close(got, wanted)


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("name", ["triangular_solve", "cholesky_solve"])
@pytest.mark.parametrize(
    ("batch", "sides"),
    [((), (4, 3, 2)), ((3,), (3,)), ((), (3,)), ((4,), (3, 2)), ((2, 1), (4, 3, 2))],
)
@pytest.mark.sampled(3)
def test_derivatives_of_solves_that_broadcast(name, upper, batch, sides):
    T = definite(torch.Size(batch).numel()).view(*batch, 3, 3)
    check_every_derivative(lambda T, B: getattr(lt, name)(T, B, upper), T, floats(*sides))


@pytest.mark.parametrize("name", ["euclidean_distance", "cosine_similarity"])
@pytest.mark.parametrize("shapes", [[(2, 3), (2, 4)], [(2, 1, 3), (5, 4)], [(), (2, 4)], [(), ()]])
@pytest.mark.sampled(2)
def test_derivatives_of_batched_distances_and_their_weights(name, shapes):
    A, B = (floats(*shape, 18) for shape in shapes)
    check_every_derivative(getattr(lt, name), A, B, floats(18).abs() + 0.1)


@pytest.mark.parametrize("shape", [(3,), (2, 4, 3)])
def test_derivatives_of_affine_with_leading_axes(shape):
    check_every_derivative(lt.affine, floats(*shape), floats(2, 3), floats(2))


@pytest.mark.parametrize("flag", [False, True])
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.sampled(1)
def test_formulas_follow_the_options(upper, flag):
    T, dY = definite(2), floats(2, 3, 3)
    check_every_derivative(lambda T: lt.triangular_inverse(T, upper, flag), T)
    check_every_derivative(lambda dL, L: lt.cholesky_backward(dL, L, upper, flag), dY, T)
    check_every_derivative(lambda A, B: lt.gemm(A, B, upper, flag), floats(3, 3), floats(3, 3))


@pytest.mark.parametrize(
    "kernel", ["linear", "polynomial", "rbf", "laplacian", "matern32", "matern52"]
)
def test_derivatives_of_each_kernel(kernel):
    check_every_derivative(
        lambda A, B: lt.kernel_matrix(A, B, kernel, 0.1, 0.5), floats(3, 18), floats(4, 18)
    )


@pytest.mark.parametrize("kernel", ["polynomial", "matern32", "rbf"])
@pytest.mark.parametrize(
    "shapes", [((2, 1, 3, 2), (2, 1, 2)), ((2, 3, 2), (2, 2, 2)), ((2,), (2, 3, 2)), ((3, 2), (2,))]
)
@pytest.mark.sampled(4)
def test_derivatives_of_a_batch_of_kernel_matrices(kernel, shapes):
    check_every_derivative(
        lambda A, B: lt.kernel_matrix(A, B, kernel, 0.1, 0.5), *(floats(*x) for x in shapes)
    )


@pytest.mark.parametrize("kernel", ["rbf", "matern52"])
def test_derivatives_of_a_smooth_kernel_at_equal_rows(kernel):
    check_every_derivative(lambda X: lt.kernel_matrix(X, X, kernel), floats(3, 2))


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.sampled(1)
def test_derivatives_of_a_downdate_and_an_inverse(upper):
    check_every_derivative(
        lambda L, v: lt.cholesky_update(L, v, upper, True), definite(1)[0], floats(3) / 4
    )
    check_every_derivative(lambda L, v: lt.cholesky_update(L, v, upper), definite(3), floats(3))
    check_every_derivative(lambda L: lt.cholesky_inverse(L, upper), definite(2))


def test_a_low_rank_gaussian_process_has_a_likelihood():
    H, noise, y = floats(9, 3).requires_grad_(), floats(9).exp().requires_grad_(), floats(9)
    L, K = lt.cholesky(lt.capacitance(H, 1 / noise)), H @ H.T + noise.diag()
    got = y @ lt.woodbury_solve(H, noise, y) + 2 * L.diagonal().log().sum() + noise.log().sum()
    wanted = y @ torch.linalg.solve(K, y) + K.logdet()
    assert_close(*((x, *torch.autograd.grad(x, (H, noise))) for x in (got, wanted)))


def test_second_derivatives_at_the_corners():
    """Equal rows, a zero vector, a failed factor and a huge activation all have finite ones."""
    cases = [
        (lambda X: lt.euclidean_distance(X, X), floats(3, 2)),
        (
            lambda X: lt.cosine_similarity(X, X),
            floats(3, 2) * torch.tensor([[0], [1], [1e100]], dtype=torch.float64),
        ),
        (
            lambda A: lt.try_cholesky(A)[0].nan_to_num(),
            definite(2) * torch.tensor([1, -1])[:, None, None],
        ),
        (lt.mish, torch.tensor([-1e30, 0, 1e30])),
    ]
    for function, X in cases:
        hessian = torch.autograd.functional.hessian(lambda X: function(X).sum(), X)  # noqa: B023
        assert hessian.isfinite().all()
        assert hessian.any()


def test_the_hessian_of_a_gaussian_processs_likelihood():
    X, y = floats(6, 2), floats(6, 1)

    def likelihood(distance, factor, solve, theta):
        K = (-distance(X, X, theta[:2].exp()).square()).exp() + theta[2].exp() * torch.eye(6)
        L = factor(K)
        return (y * solve(L, y)).sum() / 2 + L.diagonal().log().sum()

    def plain_distance(A, B, w):
        return ((A[:, None] - B).square() @ w + 1e-300).sqrt()

    theta = floats(3)
    got = torch.func.hessian(
        lambda t: likelihood(lt.euclidean_distance, lt.cholesky, lt.cholesky_solve, t)
    )(theta)
    wanted = torch.autograd.functional.hessian(
        lambda t: likelihood(
            plain_distance, torch.linalg.cholesky, lambda L, B: torch.cholesky_solve(B, L), t
        ),
        theta,
    )
    assert_close(got, wanted)


def test_vmap_shares_one_factor():
    L, B = definite(2), floats(5, 2, 3, 4)
    for factor in L, L[0]:
        got = torch.vmap(lambda B: lt.cholesky_solve(factor, B))(B)  # noqa: B023
        assert_close(got, torch.cholesky_solve(B, factor.tril()))


def test_padding_gets_no_gradient():
    table, indices = floats(4, 2), torch.tensor([[0, -1], [3, 0], [-1, -1]])
    check_every_derivative(lambda table: lt.gather_add(table, indices, -1), table)
    (dtable,) = torch.autograd.grad(lt.gather_add(table, indices.abs(), 1).sum(), table)
    assert dtable[:, 0].tolist() == [2, 0, 0, 1]


def test_a_pullback_is_differentiable_after_its_transform_has_ended():
    T, B = definite(1).requires_grad_(), floats(1, 3, 2)
    solves = lt.triangular_solve, lambda T, B: torch.linalg.solve_triangular(T, B, upper=False)
    pulled = [torch.func.vjp(solve, T, B)[1](B)[0] for solve in solves]
    assert_close(*(torch.autograd.grad(dT.sum(), T) for dT in pulled))
