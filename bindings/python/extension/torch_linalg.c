/* PyTorch's own Cholesky factorization and solves, for layerops.torch.enable(). Their results lie
 * by columns, as LAPACK leaves them. They decline a call that PyTorch would refuse. */
#include "extension.h"

#include "base/sizes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
# include <cpuid.h>
#endif

#define DECLINED (PyErr_Occurred() ? NULL : Py_NewRef(Py_None))

/* _core.pyi says what they are. */
static struct {
    PyObject *factor_and_info, *check_info;
    int has_mkl;
} torch;

PyObject *meet_torch_linalg(PyObject *module, PyObject *args, PyObject *keywords) {
    static char *names[] = {"factor_and_info", "check_info", "has_mkl", NULL};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!Op", names, &PyType_Type,
                                     &torch.factor_and_info, &torch.check_info, &torch.has_mkl))
        return NULL;
    Py_INCREF(torch.factor_and_info);
    Py_INCREF(torch.check_info);
    return Py_NewRef(Py_None);
}

/* ---- Batches of matrices ---- */

static int64_t rows_in(const borrowed *m) {
    return m->shape[m->dl.ndim - 2];
}

static int64_t columns_in(const borrowed *m) {
    return m->shape[m->dl.ndim - 1];
}

static int64_t matrices_in(const borrowed *m) {
    int64_t count = 1;
    for (int axis = 0; axis < m->dl.ndim - 2; axis++)
        count *= m->shape[axis];
    return count;
}

static int item_bytes(const borrowed *m) {
    return m->dl.dtype.bits / 8;
}

static lops_dtype dtype_of(const borrowed *m) {
    return item_bytes(m) == sizeof(float) ? LOPS_FLOAT32 : LOPS_FLOAT64;
}

static bool view_matrices(PyObject *object, borrowed *m) {
    return view_cpu_tensor(object, m) && m->dl.dtype.code == kDLFloat && m->dl.dtype.bits >= 32 &&
           m->dl.ndim >= 2 && m->dl.ndim <= LOPS_MAX_RANK && m->count > 0 && m->dl.strides;
}

static bool view_squares(PyObject *object, borrowed *m) {
    return view_matrices(object, m) && rows_in(m) == columns_in(m);
}

static void swap_last_two(int64_t *values, int count) {
    int64_t last = values[count - 1];
    values[count - 1] = values[count - 2];
    values[count - 2] = last;
}

static void transpose(borrowed *m) {
    swap_last_two(m->shape, m->dl.ndim);
    swap_last_two(m->strides, m->dl.ndim);
}

/* Transposes a triangle that lies by columns, since ours are read by rows. Tells whether it did. */
static bool turn_to_rows(borrowed *T) {
    bool turns = T->strides[T->dl.ndim - 2] < T->strides[T->dl.ndim - 1];
    if (turns)
        transpose(T);
    return turns;
}

static char *entry_of(const borrowed *m, int64_t index, int64_t row, int64_t column) {
    int64_t offset = row * m->strides[m->dl.ndim - 2] + column * m->strides[m->dl.ndim - 1];
    for (int axis = m->dl.ndim - 3; axis >= 0; index /= m->shape[axis--])
        offset += index % m->shape[axis] * m->strides[axis];
    return (char *)m->dl.data + m->dl.byte_offset + offset * item_bytes(m);
}

static void set_entry(const borrowed *m, char *place, double value) {
    float narrow = (float)value;
    memcpy(place, dtype_of(m) == LOPS_FLOAT32 ? (void *)&narrow : &value, item_bytes(m));
}

static double value_of(const borrowed *m, const char *place) {
    union {
        float narrow;
        double wide;
    } value;
    memcpy(&value, place, item_bytes(m));
    return dtype_of(m) == LOPS_FLOAT32 ? value.narrow : value.wide;
}

/* ---- Results and calls ---- */

static lops_shape shape_of(const borrowed *m, int ndim, lops_dtype dtype) {
    lops_shape shape = {.dtype = dtype, .ndim = ndim};
    memcpy(shape.dims, m->shape, ndim * sizeof *shape.dims);
    return shape;
}

static PyObject *new_result(PyObject *like, lops_shape shape, bool by_columns, borrowed *view) {
    PyObject *result = new_torch_tensor(like, true, &shape, by_columns);
    if (result && !view_torch_tensor(result, view))
        Py_CLEAR(result);
    return result;
}

static PyObject *new_matrices(PyObject *like, const borrowed *form, borrowed *view) {
    return new_result(like, shape_of(form, form->dl.ndim, dtype_of(form)), true, view);
}

static const lops_op *op_for(linalg_function function) {
    static const char *const names[] = {[CHOLESKY] = "try_cholesky",
                                        [CHOLESKY_EX] = "try_cholesky",
                                        [SOLVE_TRIANGULAR] = "triangular_solve",
                                        [CHOLESKY_SOLVE] = "cholesky_solve",
                                        [CHOLESKY_INVERSE] = "cholesky_inverse"};
    static const lops_op *found[N_LINALG_FUNCTIONS]; /* under the GIL */
    if (!found[function])
        found[function] = lops_op_find(names[function]);
    return found[function];
}

/* False if the op has failed, and then only a signal's handler has set an exception. */
static bool run(linalg_function function, const lops_value *inputs, int n_inputs,
                const DLTensor *const *results, int n_results, int64_t n_elements) {
    const lops_op *op = op_for(function);
    call c;
    c.context = (lops_context){.size = sizeof c.context, .user = &c, .progress = heed_signals};
    c.n_elements = n_elements;
    c.paused = NULL;
    if (!lend_torch_threads(&c.context))
        return false;
    pause_python_if_worthwhile(&c);
    lops_status status = lops_call(op, inputs, n_inputs, results, n_results, &c.context);
    if (c.paused)
        PyEval_RestoreThread(c.paused);
    return status == LOPS_OK;
}

/* ---- What stays with PyTorch ---- */

/* A large factorization or solve is nearly all matrix products. At those, PyTorch's library is as
 * fast as ours or faster, and is known to lose only in one case: MKL on a few of AMD's cores. */
static bool loses_at_products(void) {
    enum { FEW_THREADS = 4 };
    bool is_amd = false;
#ifdef __x86_64__
    static unsigned vendor; /* under a hypervisor, asking takes microseconds */
    if (!vendor)
        __get_cpuid_max(0, &vendor);
    is_amd = vendor == signature_AMD_ebx;
#endif
    lops_context context = {0};
    return !(torch.has_mkl && is_amd && lend_torch_threads(&context) &&
             context.n_threads <= FEW_THREADS);
}

static bool leaves_factor(int64_t n) {
    return n > 512 && loses_at_products();
}

/* Only a call that is long enough not to notice the way through here. */
static bool leaves_products(int64_t count, int64_t n, int64_t k) {
    return n > 128 && k > 32 && (double)(count * n) * (double)(n * k) >= 0x1p25 &&
           loses_at_products();
}

static bool leaves_solve(const linalg_call *c, const borrowed *T, const borrowed *B) {
    int64_t count = matrices_in(B), n = rows_in(T), k = c->left ? columns_in(B) : rows_in(B);
    bool is_one_from_left = c->function == SOLVE_TRIANGULAR && c->left;
    /* OpenBLAS would pack the triangle for next to nothing. */
    bool is_thin = is_one_from_left && n >= 256 && k > 1 && k <= n / 32;
    /* With a tiny triangle, moving B is most of the work: to fold a batch, or to turn columns. */
    bool folds = matrices_in(T) < count && k >= 1024;
    bool turns = is_one_from_left && dtype_of(B) == LOPS_FLOAT64 && k >= 32768 &&
                 B->strides[B->dl.ndim - 2] == 1;
    return is_thin || (n <= 16 && (folds || turns)) || leaves_products(count, n, k);
}

/* ---- Factors ---- */

/* LAPACKs differ on whether a NaN or an infinity is a failure. It would be ours in that very row.
 */
static bool fails_on_finite_values(const borrowed *A, bool upper, int64_t index, int64_t row) {
    const char *place = upper ? entry_of(A, index, 0, row) : entry_of(A, index, row, 0);
    int64_t step = A->strides[A->dl.ndim - (upper ? 2 : 1)] * item_bytes(A);
    for (int64_t j = 0; j <= row; j++)
        if (!isfinite(value_of(A, place + j * step)))
            return false;
    return true;
}

/* Programs mask a failed factor by its info, and a NaN would get through that into the gradients.
 * So it is finite as PyTorch's is: the identity, with a negative pivot where it failed. */
static void replace_failed_factor(const borrowed *L, bool upper, int64_t index, int64_t row) {
    int64_t n = rows_in(L), bytes = item_bytes(L);
    char *start = entry_of(L, index, 0, 0);
    for (int64_t i = 0; i < n; i++, start += n * bytes) { /* the other triangle is 0 already */
        memset(start + (upper ? i * bytes : 0), 0, (upper ? n - i : i) * bytes);
        set_entry(L, start + i * bytes, i == row ? -1 : 1);
    }
}

static bool factor(const linalg_call *c, borrowed *A, borrowed *L, const borrowed *info) {
    double first = value_of(A, entry_of(A, 0, 0, 0));
    if (A->count == 1 && first > 0 && first < INFINITY) { /* PyTorch has this shortcut too */
        set_entry(L, entry_of(L, 0, 0, 0), sqrt(first));
        *(int32_t *)info->dl.data = 0;
        return true;
    }
    int64_t count = matrices_in(A);
    DLTensor added = info->dl;
    added.dtype = A->dl.dtype;
    added.data = malloc(count * item_bytes(A));
    transpose(A);
    transpose(L);
    lops_value inputs[] = {lops_tensor(&A->dl), lops_integer(!c->upper)};
    const DLTensor *results[] = {&L->dl, &info->dl, &added};
    bool is_done = added.data && run(c->function, inputs, LOPS_COUNT(inputs), results,
                                     LOPS_COUNT(results), 2 * A->count);
    free(added.data);
    const int32_t *failures = info->dl.data;
    for (int64_t i = 0; is_done && i < count; i++) {
        if (!failures[i])
            continue;
        is_done = fails_on_finite_values(A, !c->upper, i, failures[i] - 1);
        replace_failed_factor(L, !c->upper, i, failures[i] - 1);
    }
    return is_done;
}

static bool has_failures(const borrowed *info) {
    for (int64_t i = 0; i < info->count; i++)
        if (((const int32_t *)info->dl.data)[i])
            return true;
    return false;
}

static PyObject *return_factors(const linalg_call *c, PyObject *L, PyObject *info,
                                bool has_failed) {
    if (has_failed && (c->function == CHOLESKY || c->check_errors)) /* it raises, or declines */
        return PyObject_CallFunction(torch.check_info, "Os", info,
                                     c->function == CHOLESKY ? "linalg.cholesky"
                                                             : "linalg.cholesky_ex");
    if (c->function == CHOLESKY)
        return Py_NewRef(L);
    PyObject *pair = PyStructSequence_New((PyTypeObject *)torch.factor_and_info);
    if (pair) {
        PyStructSequence_SetItem(pair, 0, Py_NewRef(L));
        PyStructSequence_SetItem(pair, 1, Py_NewRef(info));
    }
    return pair;
}

static PyObject *factorize(linalg_call *c) {
    PyObject *input = c->tensors[0];
    borrowed *A = &c->matrices, L, info;
    if (leaves_factor(rows_in(A))) /* only now, since its gradient is ours at any size */
        return DECLINED;
    PyObject *factors = new_matrices(input, A, &L);
    PyObject *failures =
        factors ? new_result(input, shape_of(A, A->dl.ndim - 2, LOPS_INT32), false, &info) : NULL;
    PyObject *results = failures && factor(c, A, &L, &info)
                            ? return_factors(c, factors, failures, has_failures(&info))
                            : DECLINED;
    Py_XDECREF(failures);
    Py_XDECREF(factors);
    return results;
}

static PyObject *invert(linalg_call *c) {
    borrowed *L = &c->matrices, Y;
    PyObject *inverses = new_matrices(c->tensors[0], L, &Y);
    if (!inverses)
        return NULL;
    transpose(&Y); /* it is symmetric */
    lops_value inputs[] = {lops_tensor(&L->dl), lops_integer(c->upper != turn_to_rows(L))};
    if (run(c->function, inputs, LOPS_COUNT(inputs), (const DLTensor *[]){&Y.dl}, 1, 2 * L->count))
        return inverses;
    Py_DECREF(inverses);
    return DECLINED;
}

/* ---- Solves ---- */

static void prepend_axes(borrowed *m, int ndim) {
    for (int axis = ndim - 1, from = m->dl.ndim - 1; axis >= 0; axis--, from--) {
        m->shape[axis] = from < 0 ? 1 : m->shape[from];
        m->strides[axis] = from < 0 ? 0 : m->strides[from];
    }
    m->dl.ndim = ndim;
}

/* Expands B to the whole batch, and takes the expansion out of T, whose repeats thus become one
 * solve with more columns. False if they do not fit. */
static bool broadcast(borrowed *T, borrowed *B) {
    int ndim = (int)larger(T->dl.ndim, B->dl.ndim);
    prepend_axes(T, ndim);
    prepend_axes(B, ndim);
    for (int axis = 0; axis < ndim - 2; axis++) {
        if (B->shape[axis] == 1) {
            B->shape[axis] = T->shape[axis];
            B->strides[axis] = 0;
        } else if (T->shape[axis] != 1 && T->shape[axis] != B->shape[axis]) {
            return false;
        }
        T->shape[axis] = T->strides[axis] == 0 ? 1 : T->shape[axis];
    }
    return true;
}

/* X·T = B is solved as Tᵀ·Xᵀ = Bᵀ. */
static bool substitute(const linalg_call *c, borrowed *T, borrowed *B, borrowed *X) {
    if (!c->left) {
        transpose(B);
        transpose(X);
    }
    bool is_turned = turn_to_rows(T), upper = c->upper != is_turned;
    lops_value inputs[] = {lops_tensor(&T->dl), lops_tensor(&B->dl), lops_integer(upper),
                           lops_integer(c->left == is_turned)};
    return run(c->function, inputs, c->function == SOLVE_TRIANGULAR ? 4 : 3,
               (const DLTensor *[]){&X->dl}, 1, T->count + 2 * X->count);
}

/* False unless the system is well formed and ours to solve. */
static bool view_system(const linalg_call *c, borrowed *T, borrowed *B) {
    bool has_sides_first = c->function == CHOLESKY_SOLVE;
    return view_squares(c->tensors[has_sides_first], T) &&
           view_matrices(c->tensors[!has_sides_first], B) && dtype_of(T) == dtype_of(B) &&
           rows_in(T) == (c->left ? rows_in(B) : columns_in(B)) && broadcast(T, B) &&
           !leaves_solve(c, T, B);
}

static PyObject *solve(linalg_call *c) {
    borrowed X;
    PyObject *solutions = new_matrices(c->tensors[0], &c->sides, &X);
    if (!solutions || substitute(c, &c->matrices, &c->sides, &X))
        return solutions;
    Py_DECREF(solutions);
    return DECLINED;
}

/* ---- By function ---- */

static bool is_solve(const linalg_call *c) {
    return c->function == SOLVE_TRIANGULAR || c->function == CHOLESKY_SOLVE;
}

bool view_linalg(linalg_call *c) {
    borrowed *m = &c->matrices;
    if (is_solve(c))
        return view_system(c, m, &c->sides);
    return view_squares(c->tensors[0], m) &&
           !(c->function == CHOLESKY_INVERSE &&
             leaves_products(matrices_in(m), rows_in(m), rows_in(m)));
}

PyObject *compute_linalg(linalg_call *c) {
    return is_solve(c) ? solve(c) : c->function == CHOLESKY_INVERSE ? invert(c) : factorize(c);
}

/* A gradient in Python starts behind PyTorch's. One op for a triangle's gradient makes up for
 * that at any size, but the right-hand side's alone takes a long solve. */
bool is_worth_recording(const linalg_call *c) {
    enum { LEAST_WORK = 1 << 18 };
    if (!is_solve(c))
        return true;
    int64_t n = rows_in(&c->matrices),
            count = matrices_in(&c->sides) * rows_in(&c->sides) * columns_in(&c->sides);
    return needs_gradient(&c->tensors[c->function == CHOLESKY_SOLVE], 1) ||
           (n > 4 && count >= LEAST_WORK / (n + 16));
}
