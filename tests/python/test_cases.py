"""Small inputs that trip other libraries, with their right values."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import layerops as lo

NAN, INF = float("nan"), float("inf")


@pytest.fixture(params=[np.float32, np.float64, np.float16, bfloat16])
def floats(request):
    return lambda values: np.array(values, np.float64).astype(request.param)


def same(got, wanted):
    assert_array_equal(got.astype(np.float64), np.array(wanted, np.float64), strict=True)


def test_an_empty_sequence_has_mean_zero(floats):
    same(lo.reduce_mean(floats([[2], [4], [9]]), [2, 0, 1]), [[3], [0], [9]])


def test_no_rows_sum_to_zeros(floats):
    same(lo.reduce_sum(floats(np.zeros((0, 2))), [0, 0]), np.zeros((2, 2)))


def test_sums_accumulate_in_float32(floats):
    same(lo.reduce_sum(floats(np.ones((1000, 1))), [1000]), [[1000]])


def test_nan_wins_a_maximum(floats):
    for Y, which in (
        lo.maxout(floats([[[1, NAN, 3]]])),
        lo.reduce_max(floats([[1], [NAN], [3]]), [3]),
    ):
        same(Y, [[NAN]])
        same(which, [[1]])


def test_an_empty_sequence_has_a_maximum_only_on_request(floats):
    X = floats([[-5]])
    Y, which = lo.reduce_max(X, [0, 1], allow_empty=True)
    same(Y, [[0], [-5]])
    same(which, [[-1], [0]])
    same(lo.reduce_max_backward(floats([[7], [8]]), which, [0, 1], allow_empty=True), [[8]])
    with pytest.raises(ValueError, match=r"at least 1 .*allow_empty.*, but lengths\[0\] is 0"):
        lo.reduce_max(X, [0, 1])


def test_a_softmax_of_huge_and_masked_rows(floats):
    X = floats([[60000, -INF], [60000, -INF], [-INF, 0], [3, NAN]])
    same(lo.ragged_softmax(X, [2, 0, 2]), [[0.5, 0], [0.5, 0], [0, NAN], [1, NAN]])


@pytest.mark.parametrize("padding", [-1, -100, 1, 2**40])
def test_padding_adds_nothing(floats, padding):
    table, indices = floats([[1], [NAN], [4]]), [[0, padding, 2], [padding] * 3]
    same(lo.gather_add(table, indices, padding), [[5], [0]])
    same(lo.gather_add_backward(floats([[7], [NAN]]), indices, 3, padding), [[7], [0], [7]])
    with pytest.raises(IndexError, match="indices"):
        lo.gather_add(table, [[-2]], padding)


def test_seq2col_stops_at_the_end_of_a_sequence(floats):
    same(lo.seq2col(floats([[1], [2], [3]]), 1, [2, 1]), [[0, 1, 2], [1, 2, 0], [0, 3, 0]])


def test_mish_far_from_zero(floats):
    assert_allclose(lo.mish(np.float32([-17])), -7.037894e-7, rtol=1e-6)
    same(lo.mish(floats([-INF, INF])), [0, INF])
    same(lo.mish_backward(floats([3, 3]), floats([INF, 23]), threshold=50), [3, 3])


def test_relu_in_place_on_a_column(floats):
    matrix = floats([[-1, -2], [-3, 4]])
    lo.relu(matrix[:, 1], out=matrix[:, 1])
    same(matrix, [[-1, 0], [-3, 4]])


def test_relu_in_place_on_a_read_only_map(tmp_path):
    np.float32([-1, 2]).tofile(tmp_path / "values")
    mapped = np.memmap(tmp_path / "values", np.float32, "r")
    with pytest.raises(ValueError, match="read-only"):
        lo.relu(mapped, out=mapped)
    same(lo.relu(mapped), [0, 2])


def test_a_bad_index_leaves_the_table_alone(floats):
    table = floats([[1], [2], [3]])
    with pytest.raises(IndexError, match=r"indices\[1\] is 3"):
        lo.scatter_add(table, [0, 3], [[1], [1]], out=table)
    same(table, [[1], [2], [3]])
    same(lo.scatter_add(table, [2, -1, 2], [[1], [50], [1]], out=table), [[1], [2], [5]])


ROWS = np.ones((3, 2), np.float32)
HUGE = np.uint64([2**64 - 1] * 3)


@pytest.mark.parametrize(
    ("op", "args", "error", "message"),
    [
        ("reduce_sum", (ROWS, [1, 1]), ValueError, "lengths add up to 2, but X has 3 rows$"),
        ("reduce_sum", (ROWS, [2, 2]), IndexError, "lengths add up to 4, but X has 3 rows$"),
        (
            "reduce_sum",
            (ROWS, [9, -1]),
            ValueError,
            r"lengths must be at least 0, but lengths\[1\] is -1",
        ),
        ("reduce_sum", (ROWS, [2**62] * 4 + [3]), IndexError, "lengths add up to at least"),
        ("reduce_sum", (ROWS, HUGE), IndexError, "lengths add up to at least"),
        ("reduce_max", (ROWS, [2**40]), IndexError, "lengths add up to 1099511627776"),
        ("reduce_sum", (ROWS, [1.5, 1.5]), TypeError, "lengths must hold integers"),
        (
            "reduce_sum",
            (ROWS, np.int8([3])),
            TypeError,
            "lengths must be int32, int64, uint32 or uint64, but is int8",
        ),
        (
            "reduce_sum",
            (ROWS[0], [2]),
            ValueError,
            r"X must have the shape \[n_rows, width\], but has \[2\]",
        ),
        (
            "reduce_sum_backward",
            (ROWS, [1, 1, 1, 1]),
            ValueError,
            "lengths must have .* while dY has 3 rows",
        ),
        (
            "reduce_sum_backward",
            (ROWS, [1, 1, 1], 4),
            ValueError,
            "lengths add up to 3, but n_rows is 4",
        ),
        ("reduce_sum_backward", (ROWS, [1, 1, 1], -1), ValueError, "n_rows must be at least 0"),
        ("reduce_sum_backward", (ROWS, HUGE), ValueError, "dX would have the impossible shape"),
        ("reduce_sum_backward", (ROWS, [2**52, 0, 0]), MemoryError, None),
        (
            "reduce_max_backward",
            (ROWS[:1], [[0, 2]], [2]),
            IndexError,
            r"which must be from 0 to 1 .*which\[0, 1\] is 2",
        ),
        (
            "maxout",
            (ROWS[:, :0],),
            ValueError,
            "a maximum needs at least one value, but X has 0 columns",
        ),
        (
            "maxout_backward",
            ([1.0], [-1], 3),
            IndexError,
            r"which must be from 0 to 2, but which\[0\] is -1",
        ),
        ("maxout_backward", ([1.0], [2**32], 3), IndexError, "which .* is 4294967296"),
        ("gather_add", (ROWS, [[3]]), IndexError, "indices must be from 0 to 2"),
        ("gather_add", (ROWS, [[-1]]), IndexError, "indices must be from 0 to 2"),
        ("scatter_add", (ROWS, HUGE, ROWS), IndexError, "indices .* is 18446744073709551615"),
        (
            "scatter_add",
            (ROWS, HUGE.astype(np.uint32), ROWS),
            IndexError,
            "indices .* is 4294967295",
        ),
        ("seq2col", (ROWS, -1), ValueError, "window must be at least 0, but is -1"),
        ("seq2col", (ROWS, 1.5), TypeError, "window must be an integer"),
        ("seq2col", (ROWS, 2**70), ValueError, "window cannot be"),
        (
            "seq2col_backward",
            (ROWS, 1),
            ValueError,
            "dX.* no whole number, as dY has 2 columns and window is 1",
        ),
        ("mish", (ROWS, NAN), ValueError, "threshold must be a number, but is NaN"),
        ("mish", (ROWS, "high"), TypeError, "threshold must be a number"),
        (
            "relu",
            (ROWS.astype(int),),
            TypeError,
            "X must be float32, float64, float16 or bfloat16, but is int64",
        ),
        (
            "relu_backward",
            (ROWS, ROWS.astype(float)),
            TypeError,
            "Y must be float32 as dY is, but is float64",
        ),
        (
            "relu_backward",
            (ROWS, ROWS[:1]),
            ValueError,
            r"Y .* while the batch axes of dY are \[3, 2\]",
        ),
        ("gemm", (ROWS, ROWS), ValueError, "B must have the shape .* A has 2 columns"),
        ("affine", (ROWS, ROWS, [1, 2]), ValueError, "b must have the shape .* W has 3 rows"),
    ],
)
def test_errors_name_their_cause(op, args, error, message):
    with pytest.raises(error, match=message and f"^{op}: {message}"):
        getattr(lo, op)(*args)


def test_a_label_beyond_int32_is_not_cut_to_fit():
    network = [np.ones(shape) for shape in [(2, 1), (1, 1, 1, 1), (1, 1), (1, 1, 1), (1, 1), 1]]
    with pytest.raises(IndexError, match=r"labels .* is 4294967297"):
        lo.biluo_decode(*network, [4], [2**32 + 1])


@pytest.mark.parametrize("lengths", [[64, 65, 66, 300], [128], [129], [300]])
def test_a_parser_still_sees_a_head_that_is_far_behind(lengths):
    """The biases attach every token to the first, with the move that their two vectors choose."""
    X = np.random.default_rng(0).standard_normal((sum(lengths), 8))
    W = np.stack([np.eye(8), 9 * np.eye(8)])[:, :, None]
    network = X, W, np.zeros((8, 1)), np.zeros((2, 8, 1)), np.eye(10, 8), [0] * 8 + [-99, 99]
    heads, arcs = lo.arc_eager_decode(*network, [3] * 8 + [0, 1], lengths, None, [-1] * len(X))
    firsts = np.repeat(np.cumsum(lengths) - lengths, lengths)
    is_root = firsts == np.arange(len(X))
    assert_array_equal(heads, np.where(is_root, -1, 0))
    assert_array_equal(arcs, np.where(is_root, -1, (X + 9 * X[firsts]).argmax(1)))


def test_dropout_drops_independently_at_its_rate():
    ones = np.ones((256, 1024), np.float32)
    kept, other = (lo.dropout(ones, 0.2, seed) for seed in (0, 1))
    assert np.unique(kept).tolist() == [0, 1.25]
    assert abs(kept.mean() - 1) < 0.004  # four standard errors
    for neighbour in other, np.roll(kept, 1, 0), np.roll(kept, 1, 1), np.roll(kept, 96, 1):
        assert abs(np.corrcoef(kept.ravel(), neighbour.ravel())[0, 1]) < 0.008
    assert_array_equal(lo.dropout(ones, 0, 0), ones)
    assert lo.dropout([INF, NAN, 1], 1, 0).tolist() == [0, 0, 0]


@pytest.mark.linux
@pytest.mark.parametrize("is_warm", [False, True])
def test_a_product_with_little_address_space_never_ends_the_process(python, is_warm):
    """OpenBLAS would, if it could not map a buffer for a thread."""
    code = f"""
import resource, layerops, numpy as np
A = np.ones((300, 300), np.float32)
layerops.set_num_threads(4)
if {is_warm}:
    layerops.gemm(A[:2], A)
for megabytes in 20, 100, 1000:
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), resource.RLIM_INFINITY))
    try:
        print(layerops.gemm(A, A).min())
    except MemoryError:
        print("MemoryError")
"""
    *tight, ample = python("-c", code).stdout.split()
    assert set(tight) <= {"300.0", "MemoryError"}
    assert ample == "300.0"
