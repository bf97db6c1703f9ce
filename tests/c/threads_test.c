/* The library under concurrent callers, writers and forks, and the reading of CPU quotas. */
#include "base/system/cgroups.h"
#include "runtime/pool.h"
#include "tests/c/check.h"

#include <fenv.h>
#include <layerops/ops.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = 1 << 17, N_CALLERS = 3, N_FORKS = 40 };

static float input[COUNT], expected[COUNT];
static atomic_bool is_done;

static bool mish_into(float *output, int32_t n_threads) {
    DLTensor X = LOPS_CPU_TENSOR(input, LOPS_FLOAT32, COUNT),
             Y = LOPS_CPU_TENSOR(output, LOPS_FLOAT32, COUNT);
    return lops_mish(&X, 20, &Y,
                     &(lops_context){.size = sizeof(lops_context), .n_threads = n_threads}) ==
           LOPS_OK;
}

/* On our own kernel and on OpenBLAS. */
static bool compute_into(float *output, int32_t n_threads) {
    enum { SIDE = 160 };
    DLTensor X = LOPS_CPU_TENSOR(input, LOPS_FLOAT32, SIDE, SIDE),
             Y = LOPS_CPU_TENSOR(output, LOPS_FLOAT32, SIDE, SIDE);
    return mish_into(output, n_threads) &&
           lops_gemm(&X, &X, false, true, &Y,
                     &(lops_context){.size = sizeof(lops_context), .n_threads = n_threads}) ==
               LOPS_OK;
}

static bool repeats_on_threads(void) {
    float *output = calloc(COUNT, sizeof *output);
    bool repeats = compute_into(output, 4);
    for (int i = 0; i < COUNT; i++)
        repeats &= output[i] == expected[i];
    free(output);
    return repeats;
}

static void *keep_calling(void *all_right) {
    do
        *(bool *)all_right &= repeats_on_threads();
    while (!is_done);
    return NULL;
}

static bool multiplies(void) {
    float one[] = {3}, product[] = {0};
    DLTensor X = LOPS_CPU_TENSOR(one, LOPS_FLOAT32, 1, 1),
             Y = LOPS_CPU_TENSOR(product, LOPS_FLOAT32, 1, 1);
    return lops_gemm(&X, &X, false, false, &Y, NULL) == LOPS_OK && product[0] == 9;
}

static void *start_everything(void *unused) {
    multiplies();
    lops_op_runs_on(lops_op_find("gemm"), kDLCUDA);
    return NULL;
}

static bool in_child(bool (*holds)(void)) {
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(!holds());
    }
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
}

static bool computes_on_threads(void) {
    static float output[COUNT];
    lops_op_runs_on(lops_op_find("gemm"), kDLCUDA);
    return multiplies() && compute_into(output, 2);
}

static useconds_t head_start;

static bool forks_during_first_use(void) {
    pthread_t starter;
    pthread_create(&starter, NULL, start_everything, NULL);
    usleep(head_start);
    return in_child(computes_on_threads);
}

/* Each try needs a process in which nothing has started yet. */
static void test_first_use(void) {
    for (head_start = 0; head_start < 6000; head_start += 100)
        CHECK(in_child(forks_during_first_use));
}

static void test_pool(bool may_fork) {
    for (int i = 0; i < COUNT; i++)
        input[i] = (float)(i % 1000) / 99 - 5;
    CHECK(compute_into(expected, 1));
    pthread_t callers[N_CALLERS];
    bool all_right[N_CALLERS];
    for (int i = 0; i < N_CALLERS; i++) {
        all_right[i] = true;
        pthread_create(&callers[i], NULL, keep_calling, &all_right[i]);
    }
    for (int i = 0; i < N_FORKS; i++)
        CHECK(may_fork ? in_child(repeats_on_threads) : repeats_on_threads());
    is_done = true;
    for (int i = 0; i < N_CALLERS; i++)
        CHECK(pthread_join(callers[i], NULL) == 0 && all_right[i]);
}

enum { N_INDICES = 4096 };
static int64_t wide_indices[N_INDICES];
static int32_t narrow_indices[N_INDICES];

/* The race is the point, so ThreadSanitizer must not see it. */
__attribute__((no_sanitize("thread"))) static void *flip_indices(void *unused) {
    for (int64_t turn = 0; !is_done; turn++) {
        ((volatile int64_t *)wide_indices)[N_INDICES / 2] =
            turn & 1 ? 0 : (int64_t)1 << 40 | 1 << 30;
        ((volatile int32_t *)narrow_indices)[N_INDICES / 2] = turn & 1 ? 0 : INT32_MAX;
    }
    return NULL;
}

static bool is_harmless(lops_status status) {
    return status == LOPS_OK || status == LOPS_ERROR_INDEX;
}

static void test_indices_that_change(void) {
    static float spread[N_INDICES * 5];
    pthread_t flipper;
    is_done = false;
    pthread_create(&flipper, NULL, flip_indices, NULL);
    bool are_harmless = true;
    for (int turn = 0; turn < 4000; turn++) {
        void *indices = turn % 2 ? (void *)wide_indices : narrow_indices;
        lops_dtype dtype = turn % 2 ? LOPS_INT64 : LOPS_INT32;
        DLTensor table = LOPS_CPU_TENSOR(input, LOPS_FLOAT32, N_INDICES, 1),
                 bags = LOPS_CPU_TENSOR(indices, dtype, N_INDICES, 1),
                 sums = LOPS_CPU_TENSOR(spread, LOPS_FLOAT32, N_INDICES, 1);
        DLTensor dY = LOPS_CPU_TENSOR(input, LOPS_FLOAT32, N_INDICES),
                 which = LOPS_CPU_TENSOR(indices, dtype, N_INDICES),
                 dX = LOPS_CPU_TENSOR(spread, LOPS_FLOAT32, N_INDICES, 5);
        are_harmless &= is_harmless(lops_gather_add(&table, &bags, LOPS_NO_INTEGER, &sums, NULL)) &&
                        is_harmless(lops_gather_add_backward(&table, &bags, N_INDICES,
                                                             LOPS_NO_INTEGER, &sums, NULL)) &&
                        is_harmless(lops_maxout_backward(&dY, &which, 5, &dX, NULL));
    }
    is_done = true;
    CHECK(pthread_join(flipper, NULL) == 0 && are_harmless);
}

typedef struct {
    atomic_int n_started;
    int modes[2];
} roundings;

/* Each share waits for the other, so a worker must take one of them. */
static void note_rounding(void *job, int32_t share) {
    roundings *seen = job;
    for (seen->n_started++; seen->n_started < 2;)
        sched_yield();
    seen->modes[share] = fegetround();
}

static void test_workers_round_as_the_caller_does(void) {
    for (int i = 0; i < 2; i++) {
        int mode = i ? FE_TONEAREST : FE_UPWARD;
        roundings seen = {0};
        fesetround(mode);
        run_on_pool(2, note_rounding, &seen);
        CHECK(seen.modes[0] == mode && seen.modes[1] == mode);
    }
}

static void put(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void test_quotas(void) {
    mkdir("groups", 0777);
    mkdir("groups/pod", 0777);
    mkdir("groups/pod/job", 0777);
    mkdir("groups/cpu", 0777);
    put("groups/member", "0::/pod/job\n");
    put("groups/cpu.max", "max 100000\n");
    put("groups/pod/cpu.max", "max 100000\n");
    put("groups/pod/job/cpu.max", "max 100000\n");
    CHECK(cgroup_cpu_limit("groups/member", "groups") == NO_QUOTA);
    put("groups/pod/job/cpu.max", "400000 100000\n");
    CHECK(cgroup_cpu_limit("groups/member", "groups") == 4);
    put("groups/pod/cpu.max", "250000 100000\n");
    CHECK(cgroup_cpu_limit("groups/member", "groups") == 3);

    put("groups/member", "5:cpuset:/\n4:cpu,cpuacct:/hidden/container\n");
    put("groups/cpu/cpu.cfs_period_us", "100000\n");
    put("groups/cpu/cpu.cfs_quota_us", "-1\n");
    CHECK(cgroup_cpu_limit("groups/member", "groups") == NO_QUOTA);
    put("groups/cpu/cpu.cfs_quota_us", "50000\n");
    CHECK(cgroup_cpu_limit("groups/member", "groups") == 1);
    CHECK(cgroup_cpu_limit("groups/absent", "groups") == NO_QUOTA);
}

int main(int argc, char **argv) {
    bool may_fork = argc < 2 || strcmp(argv[1], "--no-fork") != 0;
    if (may_fork)
        test_first_use();
    test_pool(may_fork);
    test_indices_that_change();
    test_workers_round_as_the_caller_does();
    test_quotas();
    return report_checks();
}
