/* The pool under concurrent callers and forks, and the reading of CPU quotas. */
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
    return lops_mish(&X, 20, &Y, &(lops_context){sizeof(lops_context), n_threads}) == LOPS_OK;
}

/* On our own kernel and on OpenBLAS. */
static bool compute_into(float *output, int32_t n_threads) {
    enum { SIDE = 160 };
    DLTensor X = LOPS_CPU_TENSOR(input, LOPS_FLOAT32, SIDE, SIDE),
             Y = LOPS_CPU_TENSOR(output, LOPS_FLOAT32, SIDE, SIDE);
    return mish_into(output, n_threads) &&
           lops_gemm(&X, &X, false, true, &Y, &(lops_context){sizeof(lops_context), n_threads}) ==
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

static bool child_computes(void) {
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(!repeats_on_threads());
    }
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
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
        CHECK(may_fork ? child_computes() : repeats_on_threads());
    is_done = true;
    for (int i = 0; i < N_CALLERS; i++)
        CHECK(pthread_join(callers[i], NULL) == 0 && all_right[i]);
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
    CHECK(cgroup_cpu_limit("groups/member", "groups") == MAX_THREADS);
    put("groups/pod/job/cpu.max", "400000 100000\n");
    CHECK(cgroup_cpu_limit("groups/member", "groups") == 4);
    put("groups/pod/cpu.max", "250000 100000\n");
    CHECK(cgroup_cpu_limit("groups/member", "groups") == 3);

    put("groups/member", "5:cpuset:/\n4:cpu,cpuacct:/hidden/container\n");
    put("groups/cpu/cpu.cfs_period_us", "100000\n");
    put("groups/cpu/cpu.cfs_quota_us", "-1\n");
    CHECK(cgroup_cpu_limit("groups/member", "groups") == MAX_THREADS);
    put("groups/cpu/cpu.cfs_quota_us", "50000\n");
    CHECK(cgroup_cpu_limit("groups/member", "groups") == 1);
    CHECK(cgroup_cpu_limit("groups/absent", "groups") == MAX_THREADS);
}

int main(int argc, char **argv) {
    test_pool(argc < 2 || strcmp(argv[1], "--no-fork") != 0);
    test_workers_round_as_the_caller_does();
    test_quotas();
    return report_checks();
}
