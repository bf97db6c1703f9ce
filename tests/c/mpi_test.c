/* Under mpiexec: any dealing of the rows gives what one process gets, and one failure stops all. */
#include "tests/c/check.h"

#include <layerops/mpi.h>
#include <layerops/ops.h>
#include <math.h>
#include <stdlib.h>

enum { N = 700, WIDTH = 3, RANK = 40 };
typedef enum { ALL_ROWS, BLOCKS, ROUND_ROBIN, FIRST_HAS_NONE } dealing;

static MPI_Comm world;

typedef struct {
    lops_collectives group;
    lops_context context;
    int64_t n, max_rank, ids[N], labels[N], pivots[RANK], rank;
    double X[N][WIDTH], H[N][RANK], diagonal[N], b[N], x[N], threshold;
} share;

static share *deal(dealing how) {
    share *s = calloc(1, sizeof *s);
    s->group = lops_mpi_collectives(&world);
    s->context = (lops_context){.size = sizeof s->context,
                                .n_threads = 1,
                                .collectives = how == ALL_ROWS ? NULL : &s->group};
    s->max_rank = RANK;
    int64_t size = s->group.n_processes;
    for (int64_t i = 0; i < N; i++) {
        int64_t id = how == ROUND_ROBIN ? N - 1 - i : i;
        int64_t owner = how == ROUND_ROBIN           ? id % size
                        : how == BLOCKS || size == 1 ? id * size / N
                                                     : 1 + id * (size - 1) / N;
        if (how != ALL_ROWS && owner != s->group.process)
            continue;
        for (int k = 0; k < WIDTH; k++)
            s->X[s->n][k] = sin((double)(id * id * (k + 1)));
        s->labels[s->n] = (id % 2) << 40;
        s->diagonal[s->n] = 1 + s->X[s->n][0] / 2;
        s->b[s->n] = cos((double)id);
        s->ids[s->n++] = id;
    }
    s->group.row_ids = how == ROUND_ROBIN ? s->ids : NULL;
    s->group.n_row_ids = s->n;
    return s;
}

static lops_status factor(share *s) {
    DLTensor X = LOPS_CPU_TENSOR(s->X, LOPS_FLOAT64, s->n, WIDTH),
             labels = LOPS_CPU_TENSOR(s->labels, LOPS_INT64, s->n);
    DLTensor H = LOPS_CPU_TENSOR(s->H, LOPS_FLOAT64, s->n, s->max_rank),
             pivots = LOPS_CPU_TENSOR(s->pivots, LOPS_INT64, s->max_rank);
    DLTensor rank = lops_cpu_tensor(&s->rank, LOPS_INT64, 0, NULL);
    return lops_incomplete_cholesky(&X, s->max_rank, &labels, "rbf", 0.5, 0, 3, s->threshold,
                                    "greedy", 0, &H, &pivots, &rank, &s->context);
}

static lops_status solve(share *s) {
    DLTensor H = LOPS_CPU_TENSOR(s->H, LOPS_FLOAT64, s->n, RANK),
             diagonal = LOPS_CPU_TENSOR(s->diagonal, LOPS_FLOAT64, s->n);
    DLTensor b = LOPS_CPU_TENSOR(s->b, LOPS_FLOAT64, s->n),
             x = LOPS_CPU_TENSOR(s->x, LOPS_FLOAT64, s->n);
    return lops_woodbury_solve(&H, &diagonal, &b, &x, &s->context);
}

static void test_dealing(dealing how, double threshold) {
    share *whole = deal(ALL_ROWS), *own = deal(how);
    whole->threshold = own->threshold = threshold;
    CHECK(factor(whole) == LOPS_OK && solve(whole) == LOPS_OK &&
          (whole->rank < RANK) == (threshold > 0));
    CHECK(factor(own) == LOPS_OK && solve(own) == LOPS_OK);
    CHECK(own->rank == whole->rank && memcmp(own->pivots, whole->pivots, sizeof own->pivots) == 0);
    bool agrees = true;
    for (int64_t i = 0; i < own->n; i++)
        for (int k = 0; k < RANK; k++)
            agrees &= own->H[i][k] == whole->H[own->ids[i]][k] &&
                      fabs(own->x[i] - whole->x[own->ids[i]]) < 1e-11;
    CHECK(agrees);
    free(whole);
    free(own);
}

static void *allocate_until(void *user, size_t bytes) {
    return (*(int *)user)-- == 0 ? NULL : aligned_alloc(64, bytes);
}

static void release(void *user, void *memory) {
    free(memory);
}

static bool stop_midway(void *user, int64_t done, int64_t total) {
    return done == 0;
}

/* Each fault is the last process's alone. */
static void test_failures(void) {
    share *s = deal(ROUND_ROBIN);
    bool is_last = s->group.process == s->group.n_processes - 1;
    double kept = s->X[0][0];
    s->X[0][0] = is_last ? NAN : kept;
    CHECK_FAILS(factor(s), LOPS_ERROR_VALUE, "has a NaN");
    s->X[0][0] = kept;
    s->threshold = -is_last;
    CHECK_FAILS(factor(s), LOPS_ERROR_VALUE, "threshold must be at least 0");
    s->threshold = 0;
    s->max_rank -= is_last;
    if (s->group.n_processes > 1)
        CHECK_FAILS(factor(s), LOPS_ERROR_VALUE, "the processes differ");
    s->max_rank = RANK;
    s->ids[0] -= is_last;
    CHECK_FAILS(factor(s), LOPS_ERROR_VALUE, "row_ids");
    s->ids[0] += is_last;
    s->context.progress = is_last ? stop_midway : NULL;
    CHECK_FAILS(factor(s), LOPS_ERROR_CANCELLED, "cancelled");
    s->context.progress = NULL;

    int n_refused = 0, left;
    s->context.user = &left;
    s->context.allocate = allocate_until;
    s->context.release = release;
    for (; n_refused < 6; n_refused++) {
        left = is_last ? n_refused : -1;
        CHECK_FAILS(factor(s), LOPS_ERROR_MEMORY, "no scratch memory");
    }
    left = -1;
    CHECK(factor(s) == LOPS_OK);
    s->diagonal[1] = is_last ? 0 : 1;
    CHECK_FAILS(solve(s), LOPS_ERROR_VALUE, "diagonal[1]");
    free(s);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    world = MPI_COMM_WORLD;
    test_failures();
    for (dealing how = BLOCKS; how <= FIRST_HAS_NONE; how++)
        test_dealing(how, how == ROUND_ROBIN ? 20 : 0);
    MPI_Finalize();
    return report_checks();
}
