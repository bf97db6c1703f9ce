"""Arguments as users have them, results, and the module itself."""

import inspect
import os
import pickle
import re
import sys
import threading
import time
from pathlib import Path

import array_api_strict
import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal

import layerops as lo

X = np.float32([[1, -2], [-3, 4], [5, -6]])
RELU = np.maximum(X, 0)


def test_the_table_describes_every_function():
    for name, entry in lo.table().items():
        function = getattr(lo, name)
        assert function.__name__ == name
        assert pickle.loads(pickle.dumps(function)) is function
        assert list(inspect.signature(function).parameters)[-1] == "out"
        assert entry.doc.split()[0] in function.__doc__
        assert entry.backward in (None, f"{name}_backward")
        is_low_rank = re.search("pivoted|incomplete|capacitance|woodbury", name)
        is_spacys = re.search("decode|explore|learn|feature_|winograd|_encoder|multi_", name)
        is_wide = is_low_rank or is_spacys
        assert entry.dtypes == ("float32", "float64", "float16", "bfloat16")[: 2 if is_wide else 4]
        assert "cpu" in entry.devices
    assert (
        str(inspect.signature(lo.reduce_max_backward))
        == "(dY, which, lengths, n_rows=None, allow_empty=False, *, out=None)"
    )


def test_arguments_go_by_position_or_name():
    assert_array_equal(
        lo.seq2col(lengths=[1, 2], window=np.int64(1), X=X), lo.seq2col(X, 1, [1, 2])
    )
    assert_array_equal(lo.gemm(X, X, np.True_), X.T @ X)
    for call, message in [
        (lambda: lo.relu(), "X must be a tensor, but is missing"),
        (lambda: lo.relu(X, X), "up to 1 arguments"),
        (lambda: lo.relu(X, X=X), "X is given twice"),
        (lambda: lo.relu(X, inplace=True), "no argument inplace"),
        (lambda: lo.relu("text"), "X must be an array or a list of numbers"),
        (lambda: lo.relu(X.astype(object)), "X must hold numbers"),
        (lambda: lo.relu(np.ma.array(X, mask=X < 0)), "masked"),
        (lambda: lo.relu([[np.ma.array(X, mask=X < 0)]]), "masked"),
        (lambda: lo.relu(X, out=[0]), "Y must be an array"),
        (lambda: lo.relu(X, out=X.astype(float)), "Y must be float32"),
        (lambda: lo.maxout(X, out=X[:, 0].copy()), "each of the 2 results"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


def test_lists_take_the_type_that_is_needed():
    assert_array_equal(lo.relu([[1, -2]]), np.float64([[1, 0]]), strict=True)
    assert_array_equal(lo.relu_backward([[1, 1]] * 3, X), np.float32(X > 0), strict=True)
    assert lo.relu([1], out=np.empty(1, np.float16)) == 1
    assert lo.relu(np.float32(-1)).shape == lo.relu(2.0).shape == ()
    assert lo.reduce_sum(X[:0], []).shape == (0, 2)
    with pytest.raises(ValueError, match="X must have rows of one length"):
        lo.relu([[1], [2, 3]])


def record_field():
    records = np.zeros(X.shape, [("tag", "u1"), ("value", "f4")])
    records["value"] = X
    return records["value"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.asfortranarray(X),
        lambda: X[::-1, ::-1].copy()[::-1, ::-1],
        lambda: np.repeat(X, 2, 1)[:, ::2],
        lambda: X.astype(">f4"),
        lambda: np.frombuffer(bytearray(b"\0" + X.tobytes()), np.float32, offset=1).reshape(3, 2),
        lambda: X.copy().view(np.recarray),
        record_field,
    ],
)
def test_any_layout_reads_and_writes_as_the_clean_one(make):
    array = make()
    assert_array_equal(lo.relu(array), RELU, strict=True)
    assert lo.relu(array, out=array) is array
    assert_array_equal(array, RELU)


def test_out_is_returned_and_may_be_partly_given():
    Y = np.empty(3, np.float32)
    results = lo.maxout(X, out=(Y, None))
    assert results[0] is Y
    assert_array_equal(results, [[1, 4, 5], [0, 1, 0]])


def test_overlap_is_refused_but_interleaving_is_not():
    A = X.copy()
    for call in [
        lambda: lo.relu(A[:2], out=A[1:]),
        lambda: lo.relu(A, out=A[::-1]),
        lambda: lo.seq2col(A, 0, out=A),
        lambda: lo.scatter_add(A, [0, 1, 2], A, out=A),
        lambda: lo.relu(X, out=np.lib.stride_tricks.as_strided(A, strides=(0, 4))),
        lambda: lo.maxout(X, out=(A[:, 0], A[:, 0].view(np.int32))),
    ]:
        with pytest.raises(ValueError, match="overlaps"):
            call()
    assert_array_equal(A, X)
    lo.relu(A[:, 0], out=A[:, 1])
    assert_array_equal(A[:, 1], RELU[:, 0])


@pytest.mark.torch
@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_results_are_of_the_first_inputs_library(name):
    import torch

    dtype = getattr(torch, name)
    x = torch.tensor(X, dtype=dtype)
    Y, which = lo.reduce_max(x.T, np.int32([2]))
    assert torch.equal(Y, torch.tensor([[1, 4, 5]], dtype=dtype))
    assert torch.equal(which, torch.tensor([[0, 1, 0]], dtype=torch.int32))
    assert torch.equal(lo.affine(x, [[1, 1]]), x.sum(1, keepdim=True))
    assert lo.reduce_sum(x[:0], [0]).tolist() == [[0, 0]]
    assert isinstance(lo.reduce_sum(X, torch.tensor([3])), np.ndarray)


def test_another_dlpack_producer():
    Y = lo.relu_backward(array_api_strict.asarray(X), [[1, 0]] * 3)
    assert Y.__array_namespace__() is array_api_strict
    wanted = array_api_strict.asarray(X * np.float32([1, 0]))
    assert (Y.shape, Y.dtype) == (wanted.shape, wanted.dtype)
    assert array_api_strict.all(wanted == Y)


def test_another_producers_read_only_array_is_not_written():
    frozen = X.copy()
    frozen.flags.writeable = False
    # Before NumPy 2.1 the producer itself refuses.
    with pytest.raises((ValueError, BufferError), match=r"read-?only"):
        lo.relu(X, out=array_api_strict.asarray(frozen))
    assert_array_equal(frozen, X)


@pytest.mark.torch
def test_what_dlpack_drops_from_a_torch_tensor_is_not_lost():
    import torch

    x = torch.tensor(X)
    assert torch.equal(lo.relu(torch._neg_view(x)), torch.relu(-x))
    assert torch.equal(lo.relu(x, out=torch._neg_view(torch.zeros(3, 2))), torch.relu(x))
    with pytest.raises(TypeError, match="X requires a gradient"):
        lo.relu(x.clone().requires_grad_())
    loss = (torch.ones(3, 2, requires_grad=True) * x).sum()
    lo.relu(x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_calls_keep_no_references():
    lengths, out = np.int32([3]), np.empty((1, 2), np.float32)
    before = [sys.getrefcount(a) for a in (X, lengths, out)]
    for _ in range(100):
        lo.reduce_max(X, lengths, out=(out, None))
        lo.reduce_sum(X, [3], out=out)
        with pytest.raises(ValueError, match="add up to 3"):
            lo.reduce_max(np.vstack([X, X]), lengths, out=(out, None))
    assert [sys.getrefcount(a) for a in (X, lengths, out)] == before


def test_a_call_releases_the_gil():
    """With switching all but off, the main thread runs again only if a call lets go."""
    big, seen, deadline = np.ones((500, 500)), threading.Event(), time.monotonic() + 30

    def work():
        while not seen.is_set() and time.monotonic() < deadline:
            lo.affine(big, big)

    interval, worker = sys.getswitchinterval(), threading.Thread(target=work)
    sys.setswitchinterval(100)
    try:
        worker.start()
        assert worker.is_alive()
    finally:
        seen.set()
        sys.setswitchinterval(interval)
        worker.join()


def test_set_num_threads():
    lo.set_num_threads(3)
    assert lo.get_num_threads() == 3
    with pytest.raises(ValueError, match="n must be from 1"):
        lo.set_num_threads(0)
    for function in (lo.set_num_threads, lo.threads_per_process):
        for n in (2**31, -(2**70)):
            with pytest.raises(ValueError, match="must be a positive number below"):
                function(n)


@pytest.mark.linux
def test_jax(python):
    """In a process of its own, since JAX's threads do not survive other tests' forks."""
    python("-m", "pytest", "-q", Path(__file__).parent / "plugins/jax_checks.py", "--noconftest")


def test_a_thread_needs_no_more_stack_than_the_manual_says(python):
    code = """import threading, numpy as np, layerops as lo
A = 200 * np.eye(200) + 1
def work():
    lo.cholesky_backward(A, lo.cholesky(A)), lo.gather_add_backward(A, [[0]] * 200, 9)
    print(lo.triangular_inverse([A.tolist()]).shape)
threading.stack_size(128 << 10)
threading.Thread(target=work).start()"""
    assert python("-c", code).stdout == "(1, 200, 200)\n"


@pytest.mark.linux
@pytest.mark.parametrize(
    ("own", "openmp", "wanted"), [(None, None, 1), ("5", "3", 5), ("", "3,2", 3), (None, "many", 1)]
)
def test_default_threads(python, own, openmp, wanted):
    """The setting comes after NumPy has loaded, since LLVM's OpenMP may abort on a bad one."""
    code = f"""import os, numpy; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])
os.environ.update({ ({"OMP_NUM_THREADS": openmp} if openmp else {}) })
import layerops; print(layerops.get_num_threads())"""
    assert int(python("-c", code, LAYEROPS_NUM_THREADS=own, OMP_NUM_THREADS=None).stdout) == wanted


UNSET = {"LAYEROPS_NUM_THREADS": None, "OMP_NUM_THREADS": None}
PRINT_COUNT = "import layerops; print(layerops.get_num_threads())"


@pytest.fixture
def n_cores(python):
    return int(python("-c", PRINT_COUNT, **UNSET).stdout)


def test_processes_share_the_cores_unless_a_count_is_set(python, n_cores):
    code = """import layerops as lo
print(lo.threads_per_process(1), lo.threads_per_process(2), lo.threads_per_process(9999))
lo.set_num_threads(lo.get_num_threads())
print(lo.threads_per_process(2))"""
    shares = [n_cores, max(n_cores // 2, 1), 1, n_cores]
    assert list(map(int, python("-c", code, **UNSET).stdout.split())) == shares
    assert python("-c", code, LAYEROPS_NUM_THREADS="5").stdout.split() == ["5"] * 4
    with pytest.raises(ValueError, match="at least 1"):
        lo.threads_per_process(0)


@pytest.mark.linux
def test_mpi_ranks_share_the_cores_unless_a_count_is_set(python, n_cores):
    for setting, wanted in (None, max(n_cores // 2, 1)), ("3", 3):
        shown = python(
            "-c", PRINT_COUNT, processes=2, **UNSET | {"OMP_NUM_THREADS": setting}
        ).stdout
        assert "".join(shown.split()) == str(wanted) * 2


@pytest.mark.linux
def test_openmps_binding_of_the_main_thread_does_not_bind_ours(python, n_cores):
    code = """import os, pathlib, torch, layerops
print(len(os.sched_getaffinity(0)), layerops.get_num_threads())
layerops.set_num_threads(2)
layerops.relu(torch.ones(1 << 20).numpy())
for task in pathlib.Path("/proc/self/task").iterdir():
    if (task / "comm").read_text() == "layerops\\n":
        print(len(os.sched_getaffinity(int(task.name))))"""
    shown = python("-c", code, OMP_PROC_BIND="true", **UNSET).stdout
    assert list(map(int, shown.split())) == [1, n_cores, len(os.sched_getaffinity(0))]


@pytest.mark.parametrize("variable", ["LAYEROPS_ISA", "LAYEROPS_NUM_THREADS"])
def test_a_bad_setting_fails_calls_but_not_stock_thinc(python_without_torch, variable):
    code = "import thinc.api, layerops; thinc.api.get_ops('cpu'); print('fine'); layerops.relu([1])"
    done = python_without_torch("-c", code, check=False, **{variable: "plenty"})
    assert done.stdout == "fine\n"
    assert f"ValueError: {variable}: " in done.stderr


@pytest.mark.linux
def test_only_work_starts_threads_and_only_ours(python):
    code = """import os, numpy as np
count = lambda: len(os.listdir('/proc/self/task'))
before = count()
import layerops
print(count() - before)
layerops.gemm(np.ones((500, 500)), np.ones((500, 500)))
print(count() - before)"""
    assert python("-c", code, LAYEROPS_NUM_THREADS="2").stdout.split() == ["0", "1"]


def test_threadpoolctl_limits_our_threads():
    lo.set_num_threads(3)
    with threadpoolctl.threadpool_limits(1, user_api="layerops"):
        assert lo.get_num_threads() == 1
    assert lo.get_num_threads() == 3


def test_limits_for_other_libraries_blas_change_no_bits():
    A = np.random.default_rng(0).standard_normal((300, 3001), np.float32)
    wanted, pools = lo.gemm(A, A, trans_b=True), threadpoolctl.threadpool_info()
    assert not any(
        "liblayerops" in pool["filepath"] for pool in pools if pool["user_api"] == "blas"
    )
    with threadpoolctl.threadpool_limits(3):
        assert_array_equal(lo.gemm(A, A, trans_b=True), wanted)
